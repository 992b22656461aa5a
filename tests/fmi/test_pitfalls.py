"""The ways in which other masters go wrong with foreign FMUs, and FMUs that must be refused."""

import json
import math
import subprocess
import sys
import zipfile

import pytest
from fmi.probe import PLATFORMS, description, write_probe, write_zip

from fmuloop import Experiment, InputError, Results, RunError
from fmuloop.fmi.model import open_fmu

BINARY = f"binaries/{PLATFORMS[2]}/probe.so"


def run(fmu, parameters=None, interface="co_simulation", plant=None, **keys):
    table = {"fmu": fmu, "interface": interface, "parameters": parameters or {}} | (plant or {})
    return Experiment({"stop_time": 0.01, "sample_time": 1e-3, "plants": {"p": table}} | keys).run().signals


@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_values_go_round_during_initialisation(tmp_path, interface):
    table = {
        "fmu": write_probe(tmp_path / "p.fmu"),
        "interface": interface,
        "parameters": {"quirk": "starts_at_input"},
    }
    rows = run(
        None,
        plants=dict.fromkeys("cba", table),
        signals={"level": 7.0},
        connections={"a.u": "level", "b.u": "a.y", "c.u": "b.y"},
    )
    assert rows["c.y"].tolist() == [7.0] * 11


def test_a_fixed_step_fmu_gets_its_nominal_step_and_no_other(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", stepping={"canHandleVariableCommunicationStepSize": "false"})
    rows = run(
        fmu,
        {"quirk": "only_milliseconds", "u": 1},
        start_time=100.0,
        stop_time=101.0005,
        record_interval=5e-4,
    )
    assert rows["p.x"].iloc[-1] == pytest.approx(1 - math.exp(-1), rel=1e-9)


def test_an_fmu_that_allows_any_step_is_stepped_at_the_sample_time_whatever_its_inner_step(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", 3, stepping={"fixedInternalStepSize": 1})
    x = run(fmu, {"u": 1})["p.x"]
    assert x.tolist() == pytest.approx([1 - math.exp(-time) for time in x.index])


def test_an_fmu_with_only_an_inner_step_is_stepped_at_that(tmp_path):
    stepping = {"fixedInternalStepSize": 1e-3, "canHandleVariableCommunicationStepSize": "false"}
    fmu = write_probe(tmp_path / "p.fmu", 3, stepping=stepping)
    rows = run(fmu, {"quirk": "only_milliseconds", "u": 1}, sample_time=2.5e-3)
    assert rows["p.x"].tolist() == pytest.approx([1 - math.exp(-k * 1e-3) for k in (0, 2, 5, 7, 10)])
    with pytest.raises(InputError, match=r"steps of 0\.001 s\. Use a multiple"):
        run(fmu, plant={"sample_time": 2.5e-3})


def test_an_fmus_own_complaint_is_quoted(tmp_path):
    with pytest.raises(RunError, match=r"(?s)plant p .* at t = 0 s.*exactly 1 ms"):
        run(write_probe(tmp_path / "p.fmu"), {"quirk": "only_milliseconds"}, sample_time=2e-3)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_endless_discards_are_an_error_with_the_time(tmp_path, version, interface):
    with pytest.raises(RunError, match=r"at t = 0\.00(5|49999\d*) s"):
        run(write_probe(tmp_path / "p.fmu", version), {"quirk": "discards"}, interface)


def test_early_returns_without_progress_are_an_error_with_the_time(tmp_path):
    with pytest.raises(RunError, match=r"at t = 0\.005 s"):
        run(write_probe(tmp_path / "p.fmu", 3), {"quirk": "stalls"})


def test_every_run_gets_a_fresh_instance_and_every_instance_its_own_globals(tmp_path):
    """The probe has no reset at all, and counts in a global how often it was instantiated."""
    table = {"fmu": write_probe(tmp_path / "p.fmu"), "parameters": {"u": 1}}
    first, second = (run(None, plants=dict.fromkeys("abc", table)) for _ in range(2))
    assert first.equals(second)
    assert first.filter(like="instances").iloc[0].tolist() == [1, 1, 1]


def test_an_fmu_that_allows_one_instance_a_process_runs_many_times(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", stepping={"canBeInstantiatedOnlyOncePerProcess": "true"})
    assert [run(fmu)["p.instances"].iloc[0] for _ in range(5)] == [1] * 5
    assert len(list(open_fmu(fmu).directory.glob("binaries/*/*.so"))) == 1


def test_instances_share_a_binary_that_has_no_globals(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", flags=("-DWITHOUT_GLOBALS",))
    rows = run(None, plants={f"p{k}": {"fmu": fmu, "parameters": {"u": k}} for k in range(3)})
    assert rows.filter(like=".x").iloc[-1].tolist() == pytest.approx(
        [k * -math.expm1(-0.01) for k in range(3)]
    )
    assert len(list(open_fmu(fmu).directory.glob("binaries/*/*.so"))) == 1


def test_a_stripped_binary_is_taken_to_have_globals(tmp_path):
    table = {"fmu": write_probe(tmp_path / "p.fmu", flags=("-s",))}
    assert run(None, plants=dict.fromkeys("ab", table)).filter(like="instances").iloc[0].tolist() == [1, 1]


def test_only_a_function_that_is_needed_may_be_missed(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", flags=("-DLACKS_DO_STEP",))
    assert run(fmu, {"u": 1}, "model_exchange")["p.x"].iloc[-1] == pytest.approx(1 - math.exp(-0.01))
    with pytest.raises(InputError, match="lacks the FMI function DoStep"):
        run(fmu)


def test_a_missing_binary_lists_the_platforms(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", files={BINARY: None, "binaries/win64/probe.dll": "MZ"})
    with pytest.raises(InputError, match=r"no binary for this platform \(linux64\), only for: win64"):
        run(fmu)


def test_a_missing_shared_library_is_named(tmp_path):
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libvendor.so"], check=True)
    fmu = write_probe(tmp_path / "p.fmu", flags=(f"-L{tmp_path}", "-Wl,--no-as-needed", "-lvendor"))
    with pytest.raises(InputError, match=r"cannot be loaded: libvendor\.so"):
        run(fmu)


def test_sources_that_do_not_compile_are_refused_with_the_compilers_words(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", sources=True, files={"sources/probe.c": '#include "vendor.h"'})
    with pytest.raises(InputError, match=r"(?s)do not compile.*vendor\.h"):
        run(fmu)


@pytest.mark.parametrize(("fault", "words"), [("hangs", "hung for 1 s"), ("crashes", "crashed (Aborted)")])
@pytest.mark.parametrize(
    ("moment", "time", "fewest_rows"), [("_at_start", 0, 0), ("", 0.25, 1), ("_at_end", 2, 8)]
)
def test_an_fmu_that_hangs_or_crashes_is_named(tmp_path, cli, fault, words, moment, time, fewest_rows):
    write_probe(tmp_path / "p.fmu", interfaces=["CoSimulation"])
    finished = cli("run", "p.fmu", "--set", f"plants.plant.parameters.quirk={fault}{moment}", "--timeout", 1)
    assert finished.returncode == 1
    assert f"(p.fmu) {words} at t = {time} s" in finished.stderr
    result = Results.load(tmp_path / "results/p")["default"]
    assert result.status == "failed"
    assert result.signals.index[:fewest_rows].tolist() == [row / 4 for row in range(fewest_rows)]


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "run --set variants.a={} --set variants.b={}",
        "run --engine python",
        "sweep --vary plants.plant.parameters.tau=1,2",
        "bode --at plant.u --response plant.y",
    ],
)
def test_a_binary_that_crashes_as_it_loads_is_named(tmp_path, cli, command):
    write_probe(tmp_path / "p.fmu", flags=("-DCRASHES_WHEN_LOADED",))
    finished = cli(*command.split(), "p.fmu")
    assert finished.returncode == 1
    assert "(p.fmu) crashed" in finished.stderr and "Traceback" not in finished.stderr


@pytest.mark.parametrize(
    ("version", "claims"),
    [
        (2, ["canGetAndSetFMUstate", "providesDirectionalDerivative"]),
        (3, ["canGetAndSetFMUState", "providesDirectionalDerivatives"]),
    ],
)
def test_saved_states_derivatives_and_reset_are_never_relied_on(tmp_path, version, claims):
    """The probe aborts in each of those, and here has rejected steps, events and a Jacobian to find."""
    fmu = write_probe(
        tmp_path / "p.fmu", version, flags=("-DWITH_TRAPS",), claims=dict.fromkeys(claims, "true")
    )
    tables = {
        "stiff": {"parameters": {"u": 1, "tau": 1e-9}},
        "dropping": {"parameters": {"u": 1, "tau": 0.01, "ceiling": 0.5}},
        "stepped": {"parameters": {"u": 1}, "interface": "co_simulation"},
    }
    plants = {name: {"fmu": fmu} | table for name, table in tables.items()}
    result = Experiment(stop_time=0.1, sample_time=1e-3, plants=plants).run(supervised=True, verify=True)
    work = result.summary.components["stiff"].solver
    assert work["rejected"] and work["implicit_4"]
    # It drops every tau ln 2.
    expected = [1, 0.1 // (0.01 * math.log(2)), -math.expm1(-0.1)]
    assert result.signals[["stiff.x", "dropping.drops", "stepped.x"]].iloc[-1].tolist() == pytest.approx(
        expected
    )


def test_a_compiler_that_fails_without_a_word_still_gets_a_message(tmp_path, monkeypatch):
    (tmp_path / "cc").write_text("#!/bin/sh\nexit 7")
    (tmp_path / "cc").chmod(0o755)
    fmu = write_probe(tmp_path / "p.fmu", sources=True, files={"resources/new": str(tmp_path)})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"(?s)do not compile.*exit status 7"):
        run(fmu)


PYTHON_FMU = """
from {package} import Fmi{version}Causality as Causality, Fmi{version}Slave, {real}
import helper

class Model(Fmi{version}Slave):
    def __init__(self, **options):
        super().__init__(**options)
        self.y = self.time = 0.0
        self.register_variable({real}("y", causality=Causality.output))

    def do_step(self, time, step):
        self.y = helper.VALUE + {own}
        return True
"""


@pytest.mark.parametrize(
    ("package", "version", "real"), [("pythonfmu", 2, "Real"), ("pythonfmu3", 3, "Float64")]
)
def test_python_fmus_with_the_same_file_names_keep_their_own_code(tmp_path, cli, package, version, real):
    for name, value in (("a", 1), ("b", 2)):
        (folder := tmp_path / name).mkdir()
        (folder / "model.py").write_text(
            PYTHON_FMU.format(package=package, version=version, real=real, own=value)
        )
        (folder / "helper.py").write_text(f"VALUE = {10 * value}")
        command = [sys.executable, "-m", package, "build", "-f", "model.py", "helper.py"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    plants = "".join(f'plants.{name}.fmu = "{name}/Model.fmu"\n' for name in "ab")
    metrics = "".join(f'metrics.{name} = {{ kind = "max", signal = "{name}.y" }}\n' for name in "ab")
    (tmp_path / "both.toml").write_text(f"stop_time = 1\nsample_time = 0.1\n{plants}{metrics}")
    finished = cli("run", "both.toml", "--out", "out", "--no-report")
    assert finished.returncode == 0, finished.stderr
    assert json.loads((tmp_path / "out/summary.json").read_text())["runs"]["default"]["metrics"] == {
        "a": 11,
        "b": 22,
    }


CLOCK = '<Clock name="tick" valueReference="99" causality="input" intervalVariability="triggered"/>'
FMI_1 = '<fmiModelDescription fmiVersion="1.0" modelIdentifier="m"><ModelVariables/></fmiModelDescription>'
ENTITIES = '<!DOCTYPE d [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": {"modelDescription.xml": FMI_1}}, "FMI 1"),
        ({"version": 3, "extra_variables": CLOCK}, r"has clocks \(tick\)"),
        ({"version": 3, "interfaces": ["ScheduledExecution"]}, "only Scheduled Execution"),
        ({"files": {"modelDescription.xml": None}}, "not an FMU"),
        ({"files": {"modelDescription.xml": description(2)[:500]}}, "not well-formed"),
        ({"files": {"modelDescription.xml": ENTITIES + description(2)}}, "XML entities"),
        (
            {"version": 3, "sources": True, "files": {"sources/buildDescription.xml": ENTITIES + "<d/>"}},
            "XML entities",
        ),
        ({"files": {"modelDescription.xml": description(2).replace('"probe"', '"../probe"')}}, "is no name"),
        ({"files": {"modelDescription.xml": description(2).replace('guid="0"', "")}}, "no GUID"),
        (
            {"files": {"modelDescription.xml": description(2).replace('stopTime="2"', 'stopTime="two"')}},
            "a number",
        ),
        (
            {
                "sources": True,
                "files": {
                    "modelDescription.xml": description(2, sources=True).replace("probe.c", "../../p.c")
                },
            },
            "outside the FMU",
        ),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Experiment.load(write_probe(tmp_path / "p.fmu", **options)).run()


@pytest.mark.parametrize("suffix", [".fmu", ".ssp"])
def test_a_broken_or_hostile_archive_is_refused_and_leaves_nothing(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path / "cache"))
    truncated = tmp_path / f"truncated{suffix}"
    truncated.write_bytes(write_probe(truncated).read_bytes()[:3000])
    with zipfile.ZipFile(bomb := tmp_path / f"bomb{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(101 * 10**6))
    cases = {truncated: "not a whole, readable zip", bomb: "zip bomb"}
    cases[write_zip(tmp_path / f"clash{suffix}", {"a": "a file", "a/b": "in a folder"})] = "not a whole"
    for number, name in enumerate(["../escaped", "..\\escaped", str(tmp_path / "escaped")]):
        cases[write_zip(tmp_path / f"escape{number}{suffix}", {name: "text"})] = "escapes the archive"
    for file, message in cases.items():
        with pytest.raises(InputError, match=message):
            Experiment.load(file)
    assert not [file for file in tmp_path.rglob("*") if file.name in ("escaped", "zeros")]
