"""Exports, checked by FMPy's validation and schema, by libcosim, and by bringing them back."""

import fnmatch
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmi.probe import write_probe
from fmpy.ssp.ssd import read_ssd
from fmpy.validation import validate_fmu
from lxml import etree
from scipy.linalg import expm

from fmuloop import Block, Experiment, Input, InputError, Output, State, field
from fmuloop._support.files import cache_root
from fmuloop.description.loading import studies
from fmuloop.exports.exporting import export
from fmuloop.toolchain.patching import FMI_LAYER

DUTIES = ["duty_a", "duty_b", "duty_c"]


def in_libcosim(file, outputs, rows, **request):
    out = file.with_suffix(".json")
    request |= {"file": str(file), "outputs": outputs, "rows": rows, "out": str(out)}
    script = Path(__file__).with_name("libcosim_run.py")
    subprocess.run([sys.executable, script], input=json.dumps(request), text=True, check=True, timeout=120)
    return np.array(json.loads(out.read_text()))


def assert_valid(ssp):
    read_ssd(ssp, validate=True)
    with zipfile.ZipFile(ssp) as archive:
        fmus = [
            archive.extract(name, ssp.with_suffix("")) for name in archive.namelist() if name.endswith(".fmu")
        ]
    assert fmus and [validate_fmu(fmu) for fmu in fmus] == [[]] * len(fmus)


def shortened(study, **choice):
    """One run of a study, for 500 samples and with no metrics."""
    case = Experiment.load(study).cases(**choice)[0]
    kept = {key: value for key, value in case.document.items() if key not in ("metrics", "report", "record")}
    return Experiment(kept, directory=case.directory, stop_time=0.05)


@pytest.fixture(scope="module")
def foc():
    return shortened("pmsm_foc")


def test_libcosim_reproduces_a_study_from_its_ssp(foc, tmp_path):
    """The sample that libcosim adds to a loop is the one that a controller with delay = 1 waits anyway."""
    export(foc, ssp := tmp_path / "foc.ssp", set={"plants.motor.parameters.J": "1.5e-3 kg.m2"})
    assert_valid(ssp)
    columns = ["motor.speed", "motor.i_a", "motor.torque"]
    ours = foc.run(set={"plants.motor.parameters.J": 1.5e-3}).signals[columns].to_numpy()
    assert ours[-1, 0] > 100
    assert in_libcosim(ssp, columns, 500) == pytest.approx(ours[1:], abs=2e-4)
    assert Experiment.load(ssp).run().signals[columns].to_numpy() == pytest.approx(ours, abs=1e-9)


class Proportional(Block):
    speed: Input
    duty: Output = 0.5

    def step(self, t: float, dt: float) -> None:
        self.duty = 0.5 + 0.01 * (30 - self.speed)


def test_libcosim_delays_a_controller_that_has_no_delay_by_one_step(tmp_path):
    experiment = Experiment(
        stop_time=0.1,
        sample_time=1e-3,
        plants={"m": {"model": "dc_machine"}},
        controllers={"c": {"block": Proportional}},
        connections={"c.speed": "m.speed", "m.duty": "c.duty"},
    )
    export(experiment, ssp := tmp_path / "p.ssp")
    # Its first output acts at once, since libcosim passes values round while it initialises.
    late = {"controllers.c.delay": 1, "plants.m.parameters.duty": 0.8}
    delayed = experiment.run(set=late).signals["m.speed"].to_numpy()
    got = in_libcosim(ssp, ["m.speed"], 100)[:, 0]
    assert got == pytest.approx(delayed[1:], abs=1e-4)


def test_libcosim_reproduces_an_exported_controller(foc, tmp_path):
    export(foc, fmu := tmp_path / "foc.fmu", controller="foc")
    rows = foc.run().signals
    inputs = {
        f"foc.{name}": rows[f"foc.{name}"].tolist()
        for name in ("speed_ref", "speed", "angle", "u_dc", "i_a", "i_b", "i_c")
    }
    got = in_libcosim(fmu, [f"foc.{duty}" for duty in DUTIES], 500, name="foc", step=1e-4, inputs=inputs)
    assert got == pytest.approx(rows[[f"motor.{duty}" for duty in DUTIES]].to_numpy()[1:], abs=1e-12)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A switched DC machine whose parameters include one with a unit, and the start value of an input."""
    parameters = {"Ra": "800 mOhm", "load_torque": 5, "J": 0.02, "pwm_frequency": "2 kHz"}
    plants = {"m": {"model": "dc_machine", "fidelity": "switched", "parameters": parameters}}
    experiment = Experiment(stop_time=0.05, sample_time=5e-4, plants=plants)
    export(experiment, fmu := tmp_path_factory.mktemp("plant") / "m.fmu", plant="m")
    return fmu


def dc_step(state, gate, seconds):
    """The machine's equations, exactly. The state is current, speed and 1."""
    k, inductance, inertia = 1.27744, 5e-3, 0.02
    rates = [
        [-0.8 / inductance, -k / inductance, 220 * (2 * gate - 1) / inductance],
        [k / inertia, 0, -5 / inertia],
        [0, 0, 0],
    ]
    return expm(np.array(rates) * seconds) @ state


def test_an_exported_plant_starts_with_the_experiments_parameters_in_libcosim(machine):
    assert validate_fmu(str(machine)) == []
    description = fmpy.read_model_description(machine)
    assert {
        each.name: float(each.start) for each in description.modelVariables if each.name in ("Ra", "J")
    } == {"Ra": 0.8, "J": 0.02}
    assert float(description.defaultExperiment.stepSize) == 5e-4
    got = in_libcosim(
        machine, ["m.current", "m.speed"], 10, name="m", step=0.02, inputs={"m.duty": [0.9] * 10}
    )
    assert got == pytest.approx(
        np.array([dc_step([0, 0, 1], 0.9, 0.02 * k)[:2] for k in range(1, 11)]), abs=1e-4
    )


def test_a_switched_plant_can_be_driven_as_its_page_says(machine, tmp_path):
    folder = fmpy.extract(machine, tmp_path / "m")
    page = Path(folder, "documentation/index.html").read_text(encoding="utf-8")
    assert "Its inputs duty take the state of each leg" in page and "2000 Hz" in page
    description = fmpy.read_model_description(folder)
    references = {each.name: each.valueReference for each in description.modelVariables}
    fmu = fmpy.instantiate_fmu(folder, description, "CoSimulation")
    fmu.setupExperiment(startTime=0)
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    time, state = 0.0, np.array([0, 0, 1.0])
    for gate, seconds in [(0, 5e-5), (1, 4e-4), (0, 5e-5), (0, 1e-18)] * 100:
        fmu.setReal([references["duty"]], [gate])
        fmu.doStep(time, seconds)
        time, state = time + seconds, dc_step(state, gate, seconds)
    assert fmu.getReal([references["current"], references["speed"]]) == pytest.approx(state[:2], rel=1e-5)
    fmu.freeInstance()


def test_an_exported_plant_holds_its_sources_and_no_local_path(machine):
    with zipfile.ZipFile(machine) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    [layer] = fnmatch.filter(contents, FMI_LAYER)
    assert b", 0.8);" in contents[layer]
    assert len([name for name in contents if name.startswith("binaries/")]) == 1
    assert [name for name, content in contents.items() if bytes(cache_root()) in content] == []


def test_a_switched_system_carries_its_modulator(foc, tmp_path):
    export(foc, ssp := tmp_path / "foc.ssp", fidelity="switched", set={"stop_time": 0.02})
    assert_valid(ssp)
    ours = foc.run(fidelity="switched", set={"stop_time": 0.02, "record_interval": 5e-6}).signals["motor.i_b"]
    back = Experiment.load(ssp).run().signals["motor.i_b"]
    assert back.to_numpy() == pytest.approx(ours.to_numpy(), abs=1e-4)


class Gain(Block):
    u: Input = field(unit="mV")
    y: Output

    def step(self, t: float, dt: float) -> None:
        self.y = -1e-3 * self.u


@pytest.mark.parametrize("version", [2, 3])
def test_signals_sensors_units_and_rates_survive_the_round_trip(tmp_path, version):
    (tmp_path / "cycle.csv").write_text("time,level\n0,1\n0.3,2\n0.7,-1\n")
    sweep = {"amplitude": 1, "start_frequency": 1, "stop_frequency": 20}
    mixture = [
        {"value": 0.5},
        {"steps": [[0.1, 1], [0.5, 2]]},
        {"ramp": [[0.2, 0], [0.8, 1]]},
        {"sine": {"amplitude": 1, "frequency": 5, "phase": 1, "start": 0.25, "stop": 0.75}},
        {"chirp": sweep},
        {"chirp": sweep | {"logarithmic": True}},
        {"noise": {"std": 0.1, "sample_time": 0.02}},
        {"file": "cycle.csv", "column": "level", "interpolation": "linear"},
    ]
    fmu = write_probe(tmp_path / "p.fmu", version, units=(None, "V"), unit_definitions='<Unit name="V"/>')
    experiment = Experiment(
        directory=tmp_path,
        stop_time=1.0,
        sample_time=0.01,
        plants={
            "a": {"fmu": fmu, "parameters": {"tau": "200 ms", "text": "<&>"}},
            "b": {"fmu": fmu, "sample_time": 0.04},
        },
        controllers={"c": {"block": Gain, "sample_time": 0.02, "delay": 2}},
        sensors={"meter": {"at": "c.u", "noise": 5, "filter": 0.03, "quantisation": 2}},
        signals={"mixture": [term | {"hold": True} for term in mixture], "flag": {"steps": [[0.5, 1]]}},
        connections={"a.u": "mixture", "c.u": "a.y", "b.u": "c.y", "b.Boolean_in": "flag"},
    )
    export(experiment, ssp := tmp_path / "rig.ssp", fmi_version=version)
    if version == 2:  # FMPy has the schema of SSP 1 only
        assert_valid(ssp)
    columns = ["a.u", "a.y", "a.length", "c.u", "b.u", "b.y", "b.Boolean_out"]
    ours, back = (each.run().signals[columns].astype(float) for each in (experiment, Experiment.load(ssp)))
    assert (ours.abs().max() > 0.1).all()
    assert back.to_numpy() == pytest.approx(ours.to_numpy(), abs=1e-12)


def round_trip_error(experiment, folder, version):
    """The largest difference in any column, once every controller has come back as an FMU."""
    changes = {}
    for name in experiment.description.controllers:
        export(experiment, folder / f"{name}.fmu", controller=name, fmi_version=version)
        assert validate_fmu(str(folder / f"{name}.fmu")) == []
        changes[f"controllers.{name}"] = {"fmu": str(folder / f"{name}.fmu")}
    ours, back = experiment.run().signals, experiment.run(set=changes).signals
    return (back[ours.columns].astype(float) - ours.astype(float)).abs().to_numpy().max()


@pytest.mark.parametrize(("number", "study"), list(enumerate(studies())))
def test_a_studys_controllers_come_back_as_fmus_with_the_same_closed_loop(tmp_path, number, study):
    last_variant = list(Experiment.load(study).description.variants)[-1:]
    assert round_trip_error(shortened(study, variant=last_variant), tmp_path, 2 + number % 2) <= 1e-9


def test_the_command_applies_its_overrides(tmp_path, cli):
    (tmp_path / "e.toml").write_text(
        'stop_time = 1\nsample_time = 1e-3\ncontrollers.pi.block = "fmuloop_controllers.pi:PI"\n'
        'scenarios.s = { "controllers.pi.parameters.limit" = 7 }\n'
        'variants = { v = { "controllers.pi.parameters.kp" = 3 }, w = {} }\n'
    )
    change = "controllers.pi.parameters.ki=5"
    finished = cli(
        "export",
        "e.toml",
        "--controller",
        "pi",
        "--variant",
        "v",
        "--set",
        change,
        "--fmi-version",
        3,
        "--out",
        "pi.fmu",
    )
    assert finished.returncode == 0 and "No scenario applies" in finished.stderr
    description = fmpy.read_model_description(tmp_path / "pi.fmu")
    starts = {each.name: each.start for each in description.modelVariables}
    assert (description.fmiVersion, float(starts["kp"]), float(starts["ki"])) == ("3.0", 3, 5)
    assert float(starts["limit"]) != 7


@pytest.mark.parametrize(
    ("out", "choice", "message"),
    [
        ("x.fmu", {}, "name an .fmu with --controller"),
        ("x.ssp", {"plant": "p"}, "name an .fmu with --controller"),
        ("x.fmu", {"plant": "p", "controller": "c"}, "Choose one"),
        ("x.fmu", {"controller": "cc"}, 'Did you mean "c"'),
        ("x.fmu", {"controller": "c"}, "an FMU already"),
        ("x.fmu", {"plant": "p", "fmi_version": 3}, "only as FMI 2"),
        ("x.fmu", {"plant": "p", "set": {"plants.p.parameters.tau": 2}}, "tau cannot become its start value"),
        ("p.fmu", {"plant": "p"}, "reads this file"),
        ("x.ssp", {"set": {"controllers.c.delay": 1}}, "no way to delay"),
        ("x.ssp", {"set": {"connections.p.u": "c.ticks"}}, "only like types"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path, out, choice, message):
    fmu = write_probe(tmp_path / "p.fmu")
    experiment = Experiment(
        stop_time=1, sample_time=0.1, plants={"p": {"fmu": fmu}}, controllers={"c": {"fmu": fmu}}
    )
    with pytest.raises(InputError, match=message):
        export(experiment, tmp_path / out, **choice)
    assert list(tmp_path.iterdir()) == [fmu]


def test_plants_of_one_model_keep_their_own_parameters(tmp_path):
    motors = {
        f"m{volts}": {"model": "dc_machine", "parameters": {"Udc": volts, "K": 2, "B": 0}}
        for volts in (100, 200)
    }
    connections = {f"{name}.duty": "duty" for name in motors}
    pair = Experiment(
        stop_time=2, sample_time=1e-3, plants=motors, signals={"duty": 0.75}, connections=connections
    )
    export(pair, ssp := tmp_path / "pair.ssp")
    last = Experiment.load(ssp).run().signals.iloc[-1]
    # With no load, the back-EMF K w settles at Udc (2 duty - 1).
    assert [last["m100.speed"], last["m200.speed"]] == pytest.approx([25, 50], rel=1e-4)


class Accumulator(Block):
    flow: Input
    mode: Input[int] = 0
    total: State
    previous: Input = 0.0
    copy: Output

    def step(self, t: float, dt: float) -> None:
        self.total += self.flow
        self.copy = self.previous


def tank(**parameters):
    source = Path(__file__).parents[1] / "models" / "Patched.mo"
    plant = {"modelica": source, "class_name": "Patched.Tank", "parameters": parameters}
    return {"stop_time": 1.0, "sample_time": 0.1, "plants": {"tank": plant}}


def test_a_state_that_is_an_output_keeps_its_initial_value(tmp_path):
    experiment = Experiment(tank(level=3))
    export(experiment, fmu := tmp_path / "tank.fmu", plant="tank")
    assert validate_fmu(str(fmu)) == []
    assert fmpy.simulate_fmu(fmu)["level"][0] == 3
    export(experiment, ssp := tmp_path / "tank.ssp")
    assert in_libcosim(ssp, ["tank.level"], 1).tolist() == [[3]]
    assert Experiment.load(ssp).run().signals["tank.level"].iloc[0] == 3


@pytest.mark.parametrize(("out", "choice"), [("tank.fmu", {"plant": "tank"}), ("tank.ssp", {})])
def test_an_export_reads_back_the_values_as_a_run_does(tmp_path, caplog, out, choice):
    export(Experiment(tank(depth=5)), tmp_path / out, **choice)
    assert "plants.tank.parameters.depth: it was set to 5.0, but the FMU starts with" in caplog.text


def test_libcosim_connects_from_a_local_variable_and_from_a_state(tmp_path):
    controllers = {name: {"block": Accumulator} for name in "ab"}
    connections = {"a.flow": "tank.outflow", "b.flow": "tank.level", "b.previous": "a.total"}
    document = tank(valve="open") | {"controllers": controllers, "connections": connections}
    export(Experiment(document), ssp := tmp_path / "tank.ssp")
    level, passed_on = in_libcosim(ssp, ["tank.level", "b.copy"], 10)[-1]
    assert level == pytest.approx(np.exp(-2), rel=1e-6)
    # libcosim reads the total before it sets the new flow, so the last flow counts twice.
    flows = 2 * np.exp(-0.2 * np.arange(9))
    assert passed_on == pytest.approx(flows.sum() + flows[-1], rel=1e-6)


def test_locals_states_and_enumerations_give_a_valid_package(tmp_path):
    controllers = {name: {"block": Accumulator} for name in "ab"}
    connections = {
        "a.flow": "tank.outflow",
        "a.mode": "tank.position",
        "b.flow": "tank.level",
        "b.previous": "a.total",
    }
    document = tank(valve="open") | {"controllers": controllers, "connections": connections}
    document["plants"]["p"] = {
        "fmu": write_probe(tmp_path / "p.fmu"),
        "parameters": {"quirk": "starts_at_input"},
    }
    experiment = Experiment(document)
    export(experiment, ssp := tmp_path / "tank.ssp")
    assert_valid(ssp)
    root = etree.XML(zipfile.ZipFile(ssp).read("SystemStructure.ssd"))
    assert root.find(".//{*}Parameter[@name='quirk']/{*}Enumeration").get("value") == "starts_at_input"
    kind = root.find(".//{*}Connector[@name='position']/{*}Enumeration").get("name")
    items = root.iterfind(f"{{*}}Enumerations/{{*}}Enumeration[@name='{kind}']/{{*}}Item")
    assert [each.get("name") for each in items] == ["shut", "half", "open"]
    total = Experiment.load(ssp).run().signals["b.copy"].iloc[-1]
    assert total == pytest.approx(sum(2 * np.exp(-0.2 * sample) for sample in range(11)), rel=1e-5)
