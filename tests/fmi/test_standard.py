"""Points of the FMI standard on which a master can be wrong without an error."""

import logging
import math
import subprocess
import sys

import pytest
from fmi.probe import PLATFORMS, description, write_probe
from fmpy import fmi2

from fmuloop import Experiment, InputError, RunError

INTERFACES = ["model_exchange", "co_simulation"]
ALIAS = '<Alias name="also_u"/></Float64>'


def edited(path, old, new, version=2, flags=(), **options):
    xml = description(version, **options)
    assert old in xml
    return write_probe(path, version, files={"modelDescription.xml": xml.replace(old, new)}, flags=flags)


def run(fmu, parameters=None, interface="co_simulation", **keys):
    plant = {"fmu": fmu, "interface": interface, "parameters": parameters or {}}
    return Experiment({"stop_time": 1.0, "sample_time": 0.5, "plants": {"p": plant}} | keys).run().signals


def test_values_survive_an_fmu_that_loads_its_defaults_in_setup(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", flags=("-DLOADS_DEFAULTS_IN_SETUP",))
    assert run(fmu, {"tau": 2, "x": 3})["p.x"].iloc[-1] == pytest.approx(3 * math.exp(-0.5))


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_parameter_that_does_not_take_is_refused(tmp_path, interface):
    fmu = write_probe(tmp_path / "p.fmu", flags=("-DLOADS_DEFAULTS_IN_INITIALISATION",))
    with pytest.raises(
        InputError, match=r"plants.p.parameters.tau: it was set to 2.0, but .* starts with 1.0"
    ):
        run(fmu, {"tau": 2}, interface)


@pytest.mark.parametrize("version", [2, 3])
def test_an_initial_value_that_does_not_take_is_refused(tmp_path, version):
    with pytest.raises(InputError, match=r"parameters.x: it was set to 3.0, but the FMU starts with 7.0"):
        run(
            write_probe(tmp_path / "p.fmu", version),
            {"x": 3, "u": 7, "quirk": "starts_at_input"},
            "model_exchange",
        )


def test_a_first_guess_can_be_set_and_may_be_replaced(tmp_path, caplog):
    fmu = edited(tmp_path / "p.fmu", 'initial="exact"', 'initial="approx"')
    assert run(fmu, {"x": 3}, "model_exchange")["p.x"].iloc[0] == 3
    with caplog.at_level(logging.WARNING, "fmuloop"):
        rows = run(fmu, {"x": 3, "u": 7, "quirk": "starts_at_input"}, "model_exchange")
    assert rows["p.x"].iloc[0] == 7
    assert "only as a first guess" in caplog.text


@pytest.mark.parametrize("relative", ["degC", "K"])
def test_a_relative_quantity_gets_no_offset(tmp_path, relative):
    old = f'unit="{relative}"'
    fmu = edited(tmp_path / "p.fmu", old, f'{old} relativeQuantity="true"', units=("K", "degC"))
    plants = {
        "a": {"fmu": fmu, "parameters": {"x": 10}},
        "b": {"fmu": fmu},
        "c": {"fmu": fmu, "parameters": {"u": "18 degF"}},
    }
    row = run(fmu, plants=plants, connections={"b.u": "a.y"}).iloc[0]
    assert row["b.u"] == 10
    assert row["c.u"] == pytest.approx(10 if relative == "K" else 273.15 - 14 / 1.8)


@pytest.fixture
def aliased(tmp_path):
    return edited(tmp_path / "p.fmu", '"input" start="0"></Float64>', f'"input" start="0">{ALIAS}', 3)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", ["u", "also_u"])
@pytest.mark.parametrize("is_connected", [False, True])
def test_an_alias_of_an_input_is_that_input(aliased, interface, name, is_connected):
    keys = (
        {"signals": {"s": 2.0}, "connections": {f"p.{name}": "s"}}
        if is_connected
        else {"parameters": {name: 2}}
    )
    row = run(aliased, interface=interface, **keys).iloc[-1]
    assert row[["p.u", "p.also_u", "p.x"]].tolist() == pytest.approx([2, 2, 2 - 2 / math.e], abs=1e-5)


def test_an_input_and_its_alias_cannot_get_two_values(aliased):
    with pytest.raises(InputError, match="are one variable"):
        run(aliased, {"u": 1, "also_u": 2})
    with pytest.raises(InputError, match=r"p.also_u is an alias of p.u"):
        run(aliased, signals={"s": 1.0, "r": 2.0}, connections={"p.u": "s", "p.also_u": "r"})


def test_an_fmu_is_terminated_unless_it_has_reported_an_error(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fmi2.FMU2Slave, "terminate", lambda _: calls.append("terminate"))
    fmu = write_probe(tmp_path / "p.fmu")
    with pytest.raises(RunError, match="exactly 1 ms"):
        run(fmu, {"quirk": "only_milliseconds"})
    assert calls == []
    run(fmu)
    assert calls == ["terminate"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("Other", '"no %s","my%20stuff"'), ("Other", '"no my%%20stuff"'), ("Reference FMUs", '"no my%20stuff"')],
)
def test_a_log_message_is_formatted_once(tmp_path, caplog, tool, arguments):
    fmu = edited(
        tmp_path / "p.fmu",
        "modelName=",
        f'generationTool="{tool}" modelName=',
        flags=(f"-DWARNS={arguments}",),
    )
    with caplog.at_level(logging.WARNING, "fmuloop"):
        run(fmu)
    assert "no my%20stuff" in caplog.text


def test_sources_that_are_not_declared_are_named_as_such(tmp_path):
    files = {f"binaries/{PLATFORMS[2]}/probe.so": None, "sources/probe.c": ""}
    with pytest.raises(InputError, match="holds sources, but does not declare"):
        run(write_probe(tmp_path / "p.fmu", files=files))


def test_a_thread_key_that_the_fmu_did_not_take_is_left_alone(tmp_path):
    """Key 0 is the interpreter's."""
    fmu = edited(
        tmp_path / "p.fmu",
        "modelName=",
        'generationTool="OpenModelica" modelName=',
        flags=("-DWITH_UNUSED_THREAD_KEY",),
    )
    script = "import sys, fmuloop; print(fmuloop.Experiment.load(sys.argv[1]).run().signals.index[-1])"
    finished = subprocess.run(
        [sys.executable, "-c", script, fmu], capture_output=True, text=True, timeout=120
    )
    assert (finished.returncode, finished.stdout) == (0, "2.0\n")
