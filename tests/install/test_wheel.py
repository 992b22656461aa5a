"""The wheel, as a stranger installs it. It borrows this environment's dependencies and cache, and no more."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import fmpy
import pandas as pd
import pytest

CHECKOUT = Path(__file__).parents[2]
PLACES = {
    "orchestrator/fmuloop": "fmuloop",
    "controllers/fmuloop_controllers": "fmuloop_controllers",
    "modelica": "fmuloop/data/modelica",
    "experiments": "fmuloop/data/experiments",
}
CONTROLLERS = """from fmuloop import Block, Output


class Drive(Block):
    "恒定电压"

    level: float = 0.75
    duty: Output = 0.5

    def step(self, t: float, dt: float) -> None:
        self.duty = self.level
"""
EXPERIMENT = """title = "空载 起动"
stop_time = 2
sample_time = "1 ms"

[plants.motor]
model = "dc_machine"
parameters = { Udc = 200, K = 2, B = 0 }

[controllers.drive]
block = "controllers.py:Drive"

[connections]
"motor.duty" = "drive.duty"
"""


def call(*command, cwd=None):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def sources(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(folder) for file in files}


def site_packages(environment):
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


def change_times(folder):
    return {path: path.stat().st_ctime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "我的 环境"
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder.parent, cwd=CHECKOUT)
    [wheel] = folder.parent.glob("*.whl")
    venv.create(folder, symlinks=True)
    call(sys.executable, "-m", "pip", "--python", folder, "install", "--no-index", "--no-deps", wheel)
    site = site_packages(folder)
    # Python reads no .pth file in a folder that is added so, which leaves out the editable checkout.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for path in site.rglob("*"):
        path.chmod(0o555)
    installed = change_times(site)
    yield folder
    assert change_times(site) == installed, (
        "the package was written to, which its permissions do not keep root from"
    )


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "我的 项目 (2)").mkdir()
    # As Windows editors save them.
    for name, text in [("controllers.py", CONTROLLERS), ("起动 试验.toml", EXPERIMENT)]:
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    return folder


def test_the_wheel_holds_every_source_and_claims_no_other_name(environment):
    site = site_packages(environment)
    expected = {place / file for source, place in PLACES.items() for file in sources(CHECKOUT / source)}
    assert {file for file in sources(site) if file.parts[0].isidentifier()} == expected


def test_the_checkout_is_out_of_sight(environment, project):
    code = (
        "import sys, fmuloop._support.files as f; print(f.MODELICA_LIBRARY, f.STUDIES, *sys.path, sep='\\n')"
    )
    library, studies, *path = map(
        Path, call(environment / "bin/python", "-c", code, cwd=project).splitlines()
    )
    assert library.is_relative_to(environment) and studies.is_relative_to(environment)
    assert not {CHECKOUT, CHECKOUT / "orchestrator", CHECKOUT / "controllers"} & set(path)


@pytest.mark.parametrize("study", sorted(file.stem for file in CHECKOUT.glob("experiments/*.toml")))
def test_every_study_passes_its_checks_beside_a_users_controllers_file(environment, project, study):
    call(environment / "bin/fmuloop", "run", study, cwd=project)
    result = project / "results" / study
    runs = json.loads((result / "summary.json").read_bytes())["runs"]
    assert {(run["status"], run["engine"]) for run in runs.values()} == {("ok", "compiled")}
    assert "Plotly" in (result / "report.html").read_text(encoding="utf-8")


def test_a_users_own_controller_runs_and_exports(environment, project):
    fmuloop = environment / "bin/fmuloop"
    call(fmuloop, "run", "起动 试验.toml", "--out", "结 果", "--no-report", cwd=project)
    rows = pd.read_parquet(project / "结 果" / "default.parquet")
    # With no load, the back-EMF K w settles at the bridge's mean voltage Udc (2 duty - 1).
    assert rows["motor.speed"].iloc[-1] == pytest.approx(200 * (2 * 0.75 - 1) / 2, rel=1e-4)

    call(fmuloop, "export", "起动 试验.toml", "--controller", "drive", "--out", "控制 器.fmu", cwd=project)
    assert fmpy.simulate_fmu(project / "控制 器.fmu", stop_time=0.01)["duty"][-1] == 0.75
