import json
import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from rigs import driven, plant
from scipy.io import loadmat

from fmuloop import Experiment, InputError, Results
from fmuloop._support.files import cache_root
from fmuloop.simulation.master.entry import master_loop

COUNTER = """
import ctypes, time
from fmuloop import Block, Output

class Counter(Block):
    growth: float = 1.0
    y: Output = 1.0

    def step(self, t, dt):
        self.y *= self.growth
        if t > 1e6:
            raise ValueError("too late")

class Wrecker(Block):
    hangs: bool = False
    y: Output

    def step(self, t, dt):
        self.y = t
        if t >= 3:
            time.sleep(1000) if self.hangs else ctypes.string_at(0)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "blocks.py").write_text(COUNTER)
    (tmp_path / "count.toml").write_text(
        'stop_time = 5\nsample_time = 1\n[controllers.c]\nblock = "blocks.py:Counter"'
    )
    return tmp_path


def run_arguments(*assignments):
    return ["run", "count.toml", "--no-report", "--out", "out", *(f"--set={each}" for each in assignments)]


def summary_of(project):
    return json.loads((project / "out" / "summary.json").read_text())["runs"]["default"]


def visible(folder):
    return sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))


def test_the_shipped_study_runs_compiled(cli, tmp_path):
    done = cli("run", "pmsm_foc", "--no-report")
    assert (done.returncode, done.stderr) == (0, "")
    summary = json.loads((tmp_path / "results/pmsm_foc/summary.json").read_text())
    run = summary["runs"]["default"]
    assert (summary["format_version"], run["status"], run["engine"]) == (1, "ok", "compiled")
    rows = pd.read_parquet(tmp_path / "results/pmsm_foc/default.parquet")
    assert (rows.columns[0], len(rows)) == ("time", 5001)
    assert rows["motor.speed"].iloc[-1] == pytest.approx(1000 * np.pi / 30)


@pytest.mark.parametrize("format", ["parquet", "csv", "mat"])
def test_every_format_holds_the_same_numbers(tmp_path, format):
    """Long enough to be written in several batches."""
    inputs = {"u": {"noise": {"std": 1, "sample_time": 1}}, "on": {"steps": [[5, 1]]}}
    experiment = driven(plant("Events", period=1e3), 16, 1e-4, inputs=inputs)
    expected = experiment.run().signals
    experiment.run(out=tmp_path, format=format, report=False)
    assert visible(tmp_path) == [f"default.{format}", "summary.json"]
    assert np.array_equal(Results.load(tmp_path)["default"].signals.astype(float), expected.astype(float))
    readers = {
        "parquet": lambda path: pd.read_parquet(path)["p.limited"],
        "csv": lambda path: pd.read_csv(path, engine="pyarrow")["p.limited"],
        "mat": lambda path: loadmat(path)["p_limited"].ravel(),
    }
    assert np.array_equal(readers[format](tmp_path / f"default.{format}"), expected["p.limited"])


def test_bad_input_is_one_line_and_leaves_the_earlier_result(cli, project):
    assert cli(*run_arguments()).returncode == 0
    done = cli(*run_arguments("controllers.c.parameters.grwth=2"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith("count.toml: controllers.c.parameters.grwth: ")
    assert summary_of(project)["status"] == "ok"


def test_a_run_that_diverges_keeps_its_rows_marked_as_failed(cli, project):
    done = cli(*run_arguments("controllers.c.parameters.growth=1e100"))
    assert done.returncode == 1
    assert "c.y became inf at t = 3 s" in done.stderr
    assert summary_of(project)["status"] == "failed"
    file = parquet.ParquetFile(project / "out/default.parquet")
    assert (file.metadata.num_rows, file.metadata.metadata[b"fmuloop.status"]) == (3, b"failed")


def test_a_controllers_exception_points_to_its_line(cli, project):
    done = cli(*run_arguments("stop_time=3e6", "sample_time=1e6"))
    assert done.returncode == 1
    assert all(part in done.stderr for part in ("t = 2000000 s", "ValueError: too late", "blocks.py", "12"))
    assert "Traceback" not in done.stderr


def test_a_check_that_does_not_hold_sets_the_exit_status(cli, project):
    check = 'metrics.level={kind = "rms", signal = "c.y", max = %s}'
    assert [cli(*run_arguments(check % limit)).returncode for limit in (1.1, 0.9)] == [0, 1]


@pytest.mark.parametrize(
    ("hangs", "what"), [("false", "crashed (Segmentation fault)"), ("true", "hung for 1 s")]
)
def test_a_crash_or_a_hang_is_a_message_and_keeps_the_rows(cli, project, hangs, what):
    changes = ("controllers.c.block=blocks.py:Wrecker", f"controllers.c.parameters.hangs={hangs}")
    done = cli(*run_arguments(*changes), "--timeout", 1)
    assert done.returncode == 1
    assert f"controller c (Wrecker) {what} at t = 3 s" in done.stderr
    assert pd.read_parquet(project / "out/default.parquet")["c.y"].tolist() == [0, 1, 2]


def test_a_debugger_has_the_terminal_and_all_the_time_it_wants(cli, project):
    (project / "blocks.py").write_text(
        COUNTER.replace("if t > 1e6:", "if t == 2: breakpoint()\n        if t > 1e6:")
    )
    typed = "!__import__('time').sleep(0.5); self.y = 42\ncontinue\n"
    done = cli(*run_arguments(), "--engine", "python", "--timeout", 0.1, input=typed)
    assert done.returncode == 0, done.stderr
    assert pd.read_parquet(project / "out/default.parquet")["c.y"].tolist() == [1, 1, 42, 42, 42, 42]


def start_long_run(project):
    """Returns once rows are being written."""
    arguments = run_arguments("stop_time=9e5", "sample_time=1e-4", "record_interval=1e-2")
    process = subprocess.Popen([sys.executable, "-P", "-m", "fmuloop", *arguments], cwd=project)
    while process.poll() is None and not (project / "out/.fmuloop-partial/default.parquet").exists():
        time.sleep(0.05)
    return process


def test_a_kill_or_a_full_disk_leaves_the_earlier_result_whole(cli, project):
    assert cli(*run_arguments()).returncode == 0
    before = {name: (project / "out" / name).read_bytes() for name in visible(project / "out")}
    process = start_long_run(project)
    process.kill()
    process.wait()
    full = cli(
        *run_arguments("sample_time=1e-5"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    assert full.returncode == 1
    assert "File too large" in full.stderr
    assert "Traceback" not in full.stderr
    assert {name: (project / "out" / name).read_bytes() for name in visible(project / "out")} == before
    assert not (project / "out/.fmuloop-partial").exists()


@pytest.mark.parametrize("format", ["parquet", "csv", "mat"])
def test_a_hang_keeps_the_rows_without_a_second_run(cli, project, format):
    (project / "blocks.py").write_text(COUNTER + '\n    def setup(self):\n        print("set up")')
    changes = ("controllers.c.block=blocks.py:Wrecker", "controllers.c.parameters.hangs=true")
    done = cli(*run_arguments(*changes), "--timeout", 1, "--format", format)
    assert done.stdout.count("set up") == 1
    assert Results.load(project / "out")["default"].signals["c.y"].tolist() == [0, 1, 2]
    assert visible(project / "out") == [f"default.{format}", "summary.json"]


def test_two_runs_into_one_folder_leave_one_whole_result(project):
    """With a cache each, as two users would have."""
    master_loop()
    processes = []
    for stop in (10, 20):
        (project / f"cache{stop}").mkdir()
        (project / f"cache{stop}/native").symlink_to(cache_root() / "native")
        command = [
            sys.executable,
            "-P",
            "-m",
            "fmuloop",
            *run_arguments(f"stop_time={stop}", "sample_time=1e-5"),
        ]
        processes.append((command, os.environ | {"FMULOOP_CACHE": str(project / f"cache{stop}")}))
    processes = [subprocess.Popen(command, cwd=project, env=variables) for command, variables in processes]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert (
        pd.read_parquet(project / "out/default.parquet")["time"].iloc[-1] == summary_of(project)["end_time"]
    )


def test_a_folder_loses_stale_runs_but_never_a_users_file(tmp_path):
    def run(*variants):
        experiment = Experiment(
            stop_time=1, sample_time=1, signals={"s": 1}, variants={name: {} for name in variants}
        )
        experiment.run_all(out=tmp_path, format="csv", report=False)

    (tmp_path / "mine.csv").write_text("notes")
    run("a", "b", "c")
    (tmp_path / "b.csv").write_text("edited in a spreadsheet")
    run("c")
    assert visible(tmp_path) == ["b.csv", "c.csv", "mine.csv", "summary.json"]
    for name in ("mine", "b"):
        with pytest.raises(InputError, match=rf"{name}\.csv: fmuloop did not write this file"):
            run(name)
    assert (tmp_path / "mine.csv").read_text() == "notes"
    assert list(Results.load(tmp_path)) == ["c"]


def test_a_result_never_shows_the_rows_of_a_later_run(tmp_path):
    first, second = (
        Experiment(stop_time=1, sample_time=1, signals={"s": level}).run(out=tmp_path, report=False)
        for level in (1, 2)
    )
    assert second.signals["s"].tolist() == [2, 2]
    with pytest.raises(InputError, match="a later run has replaced these rows"):
        first.rows.read(["s"])


def test_an_edit_to_a_controller_or_to_what_it_imports_changes_the_next_result(cli, project):
    (project / "blocks.py").write_text(
        COUNTER.replace("self.growth\n", "GROWTH\n") + "from limits import GROWTH\n"
    )
    for growth in (2, 3):
        (project / "limits.py").write_text(f"GROWTH = {growth}")
        assert cli(*run_arguments(), "--engine", "compiled").returncode == 0
        assert pd.read_parquet(project / "out/default.parquet")["c.y"].iloc[-1] == growth**6


def test_a_column_named_as_a_matlab_keyword_gets_a_name_that_matlab_can_use(tmp_path):
    signals = {"end": 1, "switch": 2, "xEnd": 3, "End": 4}
    result = Experiment(stop_time=1, sample_time=1, signals=signals).run(
        out=tmp_path, format="mat", report=False
    )
    stored = loadmat(tmp_path / "default.mat")
    assert {name: stored[name][0, 0] for name in ("xEnd", "xSwitch", "xEnd_2", "End")} == {
        "xEnd": 1,
        "xSwitch": 2,
        "xEnd_2": 3,
        "End": 4,
    }
    assert result.signals.iloc[0].to_dict() == signals
