import math
import re
from pathlib import Path

import fmpy
import pytest
from fmpy.validation import validate_fmu
from plants.open_loop import LEVELS, experiment, run, sine_duties

from fmuloop import Experiment, InputError
from fmuloop._support.files import MODELICA_LIBRARY
from fmuloop.toolchain.library import FAMILIES, documentation, library_fmu
from fmuloop.toolchain.scripting import done, quote, run_calls

MANUAL = (Path(__file__).parents[2] / "docs" / "plants.md").read_text(encoding="utf-8")


def interface(model, level):
    variables = fmpy.read_model_description(library_fmu(model, level)).modelVariables
    return {
        each.name: (each.causality, each.unit, each.description, each.start, each.min)
        for each in variables
        if each.causality in ("input", "output", "parameter")
    }


@pytest.mark.parametrize("model", FAMILIES)
def test_every_level_has_the_same_ports_and_parameters_with_units_and_descriptions(model):
    averaged, *others = (interface(model, level) for level in LEVELS)
    assert others == [averaged, averaged]
    assert FAMILIES[model].levels["averaged"].ignored <= averaged.keys()
    for name, (causality, unit, description, _, least) in averaged.items():
        assert description and (unit or name == "pole_pairs"), name
        assert causality != "parameter" or least is not None, name


@pytest.mark.parametrize("model", FAMILIES)
def test_the_manual_names_every_port_and_parameter(model):
    missing = [name for name in interface(model, "averaged") if f"`{name.rstrip('12')}`" not in MANUAL]
    assert missing == []


@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize("level", ["averaged", "detailed"])
def test_fmu_is_valid_with_no_events_or_systems_to_solve(model, level):
    fmu = library_fmu(model, level)
    assert validate_fmu(str(fmu)) == []
    assert not fmpy.read_model_description(fmu).modelExchange.needsCompletedIntegratorStep


@pytest.mark.parametrize("model", ["pmsm", "dc_machine", "inverter", "phasor"])
@pytest.mark.parametrize("level", ["averaged", "detailed"])
def test_a_parameter_changes_the_result_unless_the_level_lists_it_as_ignored(model, level):
    inputs = {
        "pmsm": sine_duties(0.2, 10),
        "dc_machine": {"duty": 0.7, "U_field_scale": 0.5},
        "inverter": sine_duties(0.8) | {"breaker": 1, "inductive_load_scale": 1, "unbalanced_load_scale": 1},
        "phasor": {"inductive_load_scale": 1, "phase": 0.1},
    }[model]
    given = {"inverter": {"L_line": 1e-4}, "phasor": {"Lg": 2e-3}}.get(model, {})
    base = run(model, level, 0.002, inputs, given)
    without_effect = {
        name
        for name, (causality, _, _, start, _) in interface(model, level).items()
        if causality == "parameter"
        and run(model, level, 0.002, inputs, given | {name: 2 * float(start) or 1e-3}).equals(base)
    }
    assert without_effect == FAMILIES[model].levels[level].ignored


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("pmsm", "Rs", -0.1),
        ("pmsm", "Ld", 0),
        ("pmsm", "J", 0),
        ("pmsm", "pole_pairs", 0),
        ("pmsm", "pole_pairs", 2.5),
        ("pmsm", "saturation", -1),
        ("dc_machine", "La", -5e-3),
        ("dc_machine", "Udc", 0),
        ("inverter", "Cf", 0),
        ("inverter", "R_load", 0),
        ("inverter", "L_line", -1e-3),
        ("parallel_inverters", "L_line2", 0),
        ("phasor", "L_line", 0),
    ],
)
def test_unphysical_parameter_is_refused(model, name, value):
    with pytest.raises(InputError, match=rf"plants\.plant\.parameters\.{name}: "):
        experiment(model, 0.001, {}, {name: value}).run()


def test_package_checks_cleanly(tmp_path):
    classes = {level.class_name for family in FAMILIES.values() for level in family.levels.values()}
    calls = [
        done('setCommandLineOptions("--unitChecking")'),
        done(f"loadFile({quote(MODELICA_LIBRARY / 'package.mo')})"),
        *(f"checkModel({name})" for name in sorted(classes)),
    ]
    replies = run_calls(calls, tmp_path)
    assert [reply.messages for reply in replies] == [""] * len(calls)
    for reply in replies[2:]:
        assert re.search(r"has (\d+) equation\(s\) and \1 variable", reply.value)


def test_documentation_gives_the_levels_own_equations():
    averaged, detailed = documentation("pmsm", "averaged"), documentation("pmsm", "detailed")
    assert "J dω/dt = torque" in averaged and "<" not in detailed
    assert detailed.startswith(averaged)
    assert all(name in detailed and name not in averaged for name in ("V_on", "C_dc", "saturation"))


def test_build_command_hands_on_every_level(cli, tmp_path):
    assert cli("build").returncode == 0
    for model, family in FAMILIES.items():
        for name, level in family.levels.items():
            description = fmpy.read_model_description(tmp_path / "fmus" / f"{model}_{name}.fmu")
            assert description.modelName == level.class_name

    # With its own solver, and inputs that jump at every step, it must still follow the plant.
    duty = {"steps": [[k * 1e-4, 0.5 + 0.4 * math.sin(k * k)] for k in range(300)]}
    jumpy = Experiment(
        stop_time=0.03,
        sample_time=1e-4,
        plants={"p": {"model": "inverter"}},
        signals={"duty": duty},
        connections={"p.duty_a": "duty"},
    )
    expected = jumpy.run().signals["p.v_a"]
    handed_on = {"fmu": tmp_path / "fmus" / "inverter_averaged.fmu", "interface": "co_simulation"}
    error = jumpy.run(set={"plants.p": handed_on}).signals["p.v_a"] - expected
    assert error.abs().max() < 1e-5 * expected.abs().max()
