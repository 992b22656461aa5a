import math
import re

import pytest
from fmi.probe import PLATFORMS, description, write_probe

from fmuloop import Experiment, InputError
from fmuloop.cli.overview.subjects import describe
from fmuloop.cli.scaffold import write_starter


def rows_of(subject, title, **options):
    return {
        row[0]: row[1:]
        for section in describe(str(subject), **options)
        if section.title == title
        for row in section.rows
    }


def test_a_new_experiment_holds_its_speed(tmp_path, cli):
    assert "fmuloop run 'my study/first try.toml'" in cli("new", "my study/first try").stdout
    result = Experiment.load(tmp_path / "my study/first try.toml").run(engine="compiled")
    assert result.signals["motor.speed"].iloc[-1] == pytest.approx(1000 * math.tau / 60, rel=1e-4)
    assert result.signals["motor.current"].iloc[-1] == pytest.approx(10 / 1.27744, rel=1e-3)
    assert result.summary.measurements["overshoot"].passed


@pytest.mark.parametrize("existing", ["a.toml", "a_controller.py"])
def test_new_overwrites_nothing(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        write_starter(tmp_path / "a")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("version", [2, 3])
def test_a_new_controller_is_wired_to_any_fmu(tmp_path, version):
    xml = description(version, start=2).replace(
        'name="y"', 'name="step" description="&quot;&quot;&quot;\\&#10;exit()"'
    )
    xml = xml.replace('name="u"', 'name="bus.in[1]"').replace('name="drops"', 'name="lambda"')
    xml = xml.replace('name="tau"', 'name="tau" description="one&#10;two"').replace(
        'name="ticks"', 'name="3 µ"'
    )
    fmu = write_probe(tmp_path / "models/p.fmu", version, files={"modelDescription.xml": xml})
    experiment, controller = write_starter(tmp_path / "work/p", fmu)
    controller.write_text(
        controller.read_text().replace("self.bus_in_1 = 2.0", "self.bus_in_1 = 2 + self.step_")
    )
    experiment.write_text(experiment.read_text().replace('# "tau" = 1.0', '"tau" = 0.5'))
    rows = Experiment.load(experiment).run(engine="compiled").signals
    assert rows["plant.step"].iloc[-1] == pytest.approx(8 * 2 * (1 - math.exp(-0.5)), rel=1e-5)


def test_info_shows_an_fmus_ports_parameters_platforms_and_problems(tmp_path, cli):
    files = {f"binaries/{PLATFORMS[2]}/probe.so": None, "binaries/win64/probe.dll": "MZ"}
    write_probe(tmp_path / "p.fmu", units=("V", "A"), files=files)
    text = cli("info", "p.fmu").stdout
    for line in (r"platforms: win64", r"u +Real +0 +V", r"y +Real +A", r"tau +Real +1 +s +>= 0 +\(tunable\)"):
        assert re.search(rf"(?m)^{line}", text), text
    assert "no binary for this platform" in text and 'unit "V"' in text


def test_info_lists_only_parameters_that_can_be_set(tmp_path):
    xml = description(3).replace(
        '"direct" valueReference="6" causality="parameter"',
        '"direct" valueReference="6" causality="calculatedParameter"',
    )
    parameters = rows_of(
        write_probe(tmp_path / "p.fmu", 3, files={"modelDescription.xml": xml}), "Parameters"
    )
    assert "direct" not in parameters and parameters["gains"][0] == "Float64[size]"


def test_info_describes_a_library_plant_a_block_and_a_study():
    plant = rows_of("pmsm", "Parameters", fidelity="switched")
    assert plant["Rs"][1:3] == ["0.2", "Ohm"] and "no effect" in plant["V_on"][-1]
    block = "fmuloop_controllers.foc:FieldOrientedControl"
    assert rows_of(block, "Inputs")["speed"][:3] == ["float", "required", "rad/s"]
    assert rows_of(block, "Parameters")["speed_pi.kp"][1] == "0.3"
    assert rows_of("pmsm_foc", "Controllers")["foc"][0] == block
    assert rows_of("pmsm_foc", "Connections")["foc.speed"] == ("motor.speed",)


def test_info_suggests_what_was_meant():
    with pytest.raises(InputError, match='Did you mean "dc_machine"'):
        describe("dc_machin")
