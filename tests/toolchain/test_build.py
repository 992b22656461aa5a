import errno
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import fmpy
import pytest
from fmpy.validation import validate_fmu
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop._support.errors import InputError, RunError
from fmuloop._support.files import cache_root
from fmuloop.toolchain import archive
from fmuloop.toolchain.build import build_fmu, build_uncached
from fmuloop.toolchain.record import FILE as RECORD
from fmuloop.toolchain.scripting import quote, run_calls
from fmuloop.toolchain.translate import Model

MODELS = Path(__file__).parents[1] / "models"
LAG = """model Lag
  output Real x(start=0, fixed=true);
  Real y(start=2, fixed=true);
  output Real b, c;
equation
  der(x) = (1 - x)/2e-5;
  der(y) = 0;
  b = 0.8*y - 0.5*x;
  c = -0.8*y - 0.5*x;
end Lag;
"""


@pytest.fixture
def lag(write):
    return build_fmu(write("Lag.mo", LAG), "Lag")


def test_fmu_is_valid_with_both_interfaces_and_sources(lag):
    description = fmpy.read_model_description(lag)
    assert validate_fmu(str(lag)) == []
    assert description.fmiVersion == "2.0"
    assert description.modelExchange and description.coSimulation
    assert "sources/Lag.c" in zipfile.ZipFile(lag).namelist()
    assert json.loads(zipfile.ZipFile(lag).read(RECORD))["left_out"] == {}


def test_co_simulation_follows_a_lag_far_shorter_than_its_step(lag, final):
    row = final(lag, fmi_type="CoSimulation", stop_time=1e-4, output_interval=1e-4)
    assert row["x"] == pytest.approx(1 - math.exp(-5), abs=1e-4)


def test_co_simulation_survives_time_events_on_its_communication_points(final):
    fmu = build_fmu(MODELS / "Events.mo", "Events")
    row = final(fmu, fmi_type="CoSimulation", stop_time=0.10005, output_interval=1e-3)
    assert row["ticks"] == 1 + math.floor(row["time"] / 1e-4 + 1e-6)


def test_co_simulation_takes_as_many_steps_as_a_long_one_needs(final):
    fmu = build_fmu(MODELS / "Smooth.mo", "Smooth")
    row = final(fmu, fmi_type="CoSimulation", output_interval=1, start_values={"omega": 1000})
    assert row["forced"] == pytest.approx(math.sin(1000), abs=1e-2)


def test_mirrored_sums_are_not_taken_for_one_another(lag, final):
    row = final(lag, fmi_type="ModelExchange")
    assert (row["b"], row["c"]) == pytest.approx((1.1, -2.1), abs=1e-4)


@pytest.mark.parametrize("name", ["Smooth", "Events"])
def test_streamlining_changes_the_code_but_no_bit_of_a_result(name, tmp_path, monkeypatch):
    source = MODELS / f"{name}.mo"
    fmus = [build_fmu(source, name), tmp_path / "plain.fmu"]
    monkeypatch.setattr(archive, "SPEED_PATCHES", ())
    build_uncached(Model(source, name, []), fmus[1])
    for file, waste in [(f"{name}.c", b"; id++)"), ("util/division.h", b"!valid_number(res)")]:
        assert [waste in zipfile.ZipFile(fmu).read(f"sources/{file}") for fmu in fmus] == [False, True]
    for interface in ("ModelExchange", "CoSimulation"):
        ours, plain = (
            fmpy.simulate_fmu(fmu, stop_time=1, solver="Euler", fmi_type=interface).tolist() for fmu in fmus
        )
        assert ours == plain


def test_fmu_names_no_folder_of_the_builder(write):
    source = write("Lag.mo", f"// {uuid.uuid4()}\n{LAG}")
    with zipfile.ZipFile(build_fmu(source, "Lag")) as fmu:
        for folder in (source.parent, cache_root(), "/fmuloop-"):
            assert [name for name in fmu.namelist() if os.fsencode(folder) in fmu.read(name)] == []


def test_a_copy_of_a_built_model_needs_no_process(lag, write, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    assert build_fmu(write("elsewhere/Lag.mo", LAG), "Lag") == lag


def test_step_notice_is_waived_only_without_memory(lag, write):
    late = write("Late.mo", "model Late output Real y = delay(time, 0.1); end Late;")
    waived = [
        b'completedIntegratorStepNotNeeded="true"' in zipfile.ZipFile(fmu).read("modelDescription.xml")
        for fmu in (lag, build_fmu(late, "Late"))
    ]
    assert waived == [True, False]


def test_editing_anything_that_a_model_uses_changes_its_result(write, home, final):
    def constant(name, value):
        return f'package {name} constant Real k = {value}; annotation(version="1.0.0"); end {name};'

    installed = home / ".openmodelica" / "libraries" / "Installed 1.0.0" / "package.mo"
    write(installed, constant("Installed", 1))
    named = write("far/away/Named.mo", constant("Named", 10))
    write("project/Sibling.mo", constant("Sibling", 100))
    write("project/Pack/package.mo", 'package Pack annotation(uses(Installed(version="1.0.0"))); end Pack;')
    write("project/Pack/Resources/Include/part.c", "double part(double t) { return 1000; }")
    source = write(
        "project/Pack/Sum.mo",
        r"""within Pack; model Sum
          function part input Real t; output Real y; external "C" annotation(Include="#include \"part.c\"");
          end part;
          output Real y = Installed.k + Named.k + Sibling.k + part(time);
        end Sum;""",
    )

    def result():
        return final(build_fmu(source, "Pack.Sum", libraries=[named]))["y"]

    assert result() == 1111
    write(installed, constant("Installed", 2))
    assert result() == 1112
    write("project/Sibling.mo", constant("Sibling", 200))
    assert result() == 1212
    write("project/Pack/Resources/Include/part.c", "double part(double t) { return 2000; }")
    assert result() == 2212
    write(named, constant("Named", 20))
    assert result() == 2222


def test_an_edit_during_the_build_is_not_lost(write, monkeypatch, final):
    def text(value):
        return f"model Gain // {mark}\n output Real y = {value}*time; end Gain;"

    def edit_then_finish(*arguments):
        monkeypatch.setattr(archive, "finish", finish)
        write("Gain.mo", text(2))
        return finish(*arguments)

    mark, finish = uuid.uuid4(), archive.finish
    monkeypatch.setattr(archive, "finish", edit_then_finish)
    assert final(build_fmu(write("Gain.mo", text(1)), "Gain"))["y"] == 2


@pytest.mark.parametrize(
    ("text", "class_name", "expected"),
    [
        ("model M\n  Real x\nequation\nend M;", "M", r"M\.mo:3:\d+: Error: Missing token: SEMICOLON"),
        ("model M\n  Real x;\nequation\n  x = y;\nend M;", "M", r"M\.mo:4:3: Error: Variable y not found"),
        ("model M\n  Real x, y;\nequation\n  x = 1;\nend M;", "M", "Too few equations"),
        ("model Motor end Motor;", "Moter", 'has no model Moter. Did you mean "Motor"'),
        ("model M end M;", 'M); system("ls"', "is not the name of a Modelica class"),
    ],
)
def test_modelica_error_says_where_and_what(write, text, class_name, expected):
    with pytest.raises(InputError, match=expected):
        build_fmu(write("M.mo", text), class_name)


@pytest.mark.parametrize(
    "body", ["Modelica.Blocks.Sources.Step step;", 'annotation(uses(Modelica(version="4.0.0")));']
)
@pytest.mark.parametrize(("forbidden", "reason"), [("1", "forbids"), ("0", "omc could not install it")])
def test_missing_library_says_how_to_supply_it(write, monkeypatch, body, forbidden, reason):
    monkeypatch.setenv("FMULOOP_NO_INSTALL", forbidden)
    source = write("M.mo", f"model M Modelica.Units.SI.Time t = time; {body} end M;")
    with pytest.raises(InputError, match=f"(?s)library Modelica.* is missing.*{reason}.*MODELICAPATH"):
        build_fmu(source, "M")


def test_missing_files_are_named(tmp_path, write):
    with pytest.raises(InputError, match=r"Gone\.mo: there is no"):
        build_fmu(tmp_path / "Gone.mo", "Gone")
    with pytest.raises(InputError, match="gone: there is no library"):
        build_fmu(write("Lag.mo", LAG), "Lag", libraries=[tmp_path / "gone"])


@settings(max_examples=5)
@given(st.text(st.sampled_from("ab \"\\;$`()电\n'")))
def test_text_reaches_omc_as_text(tmp_path, text):
    assert run_calls([quote(text)], tmp_path)[0].value == text


def test_killed_and_concurrent_builds_leave_one_whole_fmu(write, tmp_path, cli, final):
    write("Lag.mo", f"// {uuid.uuid4()}\n{LAG}")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "fmuloop", "build", "Lag.mo"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as victim:
        while victim.poll() is None and not list(scratch.glob("*/objects")):
            time.sleep(0.01)
        os.killpg(victim.pid, signal.SIGKILL)
    assert not (tmp_path / "Lag.fmu").exists()

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda name: cli("build", "Lag.mo", "--out", name), ["a.fmu", "b.fmu"]))
    assert [run.returncode for run in runs] == [0, 0]
    # Each build gets a new GUID, so equal bytes mean that only one of them built.
    assert (tmp_path / "a.fmu").read_bytes() == (tmp_path / "b.fmu").read_bytes()
    assert final(tmp_path / "a.fmu", fmi_type="ModelExchange")["x"] == pytest.approx(1, abs=1e-4)


def test_a_full_disk_is_named_and_leaves_nothing_in_the_cache(write, monkeypatch, final):
    source = write("Lag.mo", f"// {uuid.uuid4()}\n{LAG}")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        with pytest.raises(RunError, match=r"MB free in .* set TMPDIR"):
            build_fmu(source, "Lag")

    def copy_half(built, draft):
        draft.write_bytes(built.read_bytes()[:1000])
        raise OSError(errno.ENOSPC, "No space left on device", built)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", copy_half)
        with pytest.raises(OSError, match="No space") as failure:
            build_fmu(source, "Lag")
    assert list(Path(failure.value.filename).parent.iterdir()) == []
    assert build_fmu(source, "Lag") == Path(failure.value.filename)
    assert final(failure.value.filename)["x"] == pytest.approx(1, abs=1e-4)


def test_a_model_saved_as_utf_16_is_refused_with_the_cause(tmp_path):
    (tmp_path / "Lag.mo").write_text(LAG, encoding="utf-16")
    with pytest.raises(InputError, match=r"Lag\.mo:1:.*\nThe file is not UTF-8"):
        build_fmu(tmp_path / "Lag.mo", "Lag")


def test_build_command_refuses_to_write_over_the_source(write, cli):
    source = write("Lag.mo", LAG)
    run = cli("build", "Lag.mo", "--out", "Lag.mo")
    assert (run.returncode, source.read_text()) == (2, LAG)


def test_the_manuals_fan_builds_on_the_library(write):
    manual = (Path(__file__).parents[2] / "docs" / "plants.md").read_text(encoding="utf-8")
    fan = build_fmu(write("Fan.mo", manual.split("```modelica")[1].split("```")[0]), "Fan")
    assert "blades.flange.tau" in {
        variable.name for variable in fmpy.read_model_description(fan).modelVariables
    }
