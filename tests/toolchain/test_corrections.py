"""The FMUs that fmuloop builds, in another importer, against closed forms."""

import json
import math
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.simulation import instantiate_fmu
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from fmuloop._support.errors import InputError
from fmuloop.toolchain import archive, record
from fmuloop.toolchain.build import build_fmu, build_uncached
from fmuloop.toolchain.translate import Model

SOURCE = Path(__file__).parents[1] / "models" / "Patched.mo"
INTERFACES = ["ModelExchange", "CoSimulation"]
WAIVER = b'completedIntegratorStepNotNeeded="true"'


@pytest.fixture
def hybrid():
    return build_fmu(SOURCE, "Patched.Hybrid")


@pytest.fixture
def started(hybrid, tmp_path):
    """An initialised co-simulation, and the value references by name."""
    description = fmpy.read_model_description(hybrid)
    fmu = instantiate_fmu(fmpy.extract(hybrid, tmp_path), description, "CoSimulation")
    fmu.setupExperiment()
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    yield fmu, {each.name: [each.valueReference] for each in description.modelVariables}
    fmu.freeInstance()


@pytest.fixture
def uncompiled(write, tmp_path, monkeypatch):
    """Build a model without its binary, and open the archive."""
    monkeypatch.setattr(archive, "compile_binary", lambda *_: None)

    def build(body):
        assert (
            build_uncached(
                Model(write("M.mo", f"model M {body} end M;"), "M", []), tmp_path / "M.fmu"
            ).omissions
            == []
        )
        return zipfile.ZipFile(tmp_path / "M.fmu")

    return build


@pytest.mark.parametrize("interface", INTERFACES)
def test_an_event_that_no_derivative_needs_is_located(hybrid, final, interface):
    row = final(hybrid, fmi_type=interface, output_interval=0.25)
    assert row["latched"] == pytest.approx(max(np.roots([0.1, 400, -20e3])), rel=1e-6)


@settings(max_examples=8)
@given(st.integers(1, 300))
def test_co_simulation_does_not_depend_on_the_communication_step(hybrid, final, steps):
    row = final(hybrid, fmi_type="CoSimulation", output_interval=1 / steps)
    assert row["on_time"] == pytest.approx(16 * (math.pi - 2 * math.asin(0.9)) / 100, rel=1e-6)
    assert row["ticks"] == 34
    assert row["tick_area"] == pytest.approx(sum(1 - 0.03 * tick for tick in range(34)), rel=1e-6)


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_clock_ticks_from_the_start_of_the_run(hybrid, final, interface):
    assert final(hybrid, fmi_type=interface, start_time=2, stop_time=2.31)["ticks"] == 11


@pytest.mark.parametrize("reads_after_setting", [False, True])
def test_co_simulation_sees_each_edge_of_a_boolean_input(started, reads_after_setting):
    fmu, references = started
    for step, is_pressed in enumerate([False, True, True, False, True]):
        fmu.setBoolean(references["press"], [is_pressed])
        if reads_after_setting:
            fmu.getReal(references["since"])
        fmu.doStep(step / 10, 0.1)
    assert fmu.getInteger(references["presses"]) == [2]
    assert fmu.getReal(references["since"]) == pytest.approx([0.1])


def test_co_simulation_handles_the_event_of_an_input_before_it_gives_outputs(started):
    fmu, references = started
    fmu.setReal(references["u"], [10])
    assert fmu.getReal(references["limited"]) == [5]


def test_only_the_last_round_of_initialisation_counts(hybrid, tmp_path):
    description = fmpy.read_model_description(hybrid)
    references = {each.name: each.valueReference for each in description.modelVariables}
    outputs = [references["ticks"], references["late"]]
    fmu = instantiate_fmu(fmpy.extract(hybrid, tmp_path), description, "CoSimulation")
    fmu.setupExperiment()
    fmu.enterInitializationMode()
    for value in (4, 3, 2):
        fmu.setReal([references["u"]], [value])
        fmu.getReal(outputs)
    fmu.exitInitializationMode()
    fmu.doStep(0, 0.1)
    assert fmu.getReal(outputs) == [4 * (1 + 2), 2]
    fmu.freeInstance()


def test_a_string_keeps_its_default(hybrid, started):
    fmu, references = started
    [declared] = [
        each.start for each in fmpy.read_model_description(hybrid).modelVariables if each.name == "text"
    ]
    assert declared == fmu.getString(references["text"])[0].decode() == 'a\nb\t"c" \\ é <&>'


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("limit", ["limit", "function_limit"])
def test_a_failed_assertion_is_an_error_and_no_crash(hybrid, final, interface, limit):
    with pytest.raises((FMICallException, RuntimeError)):
        final(hybrid, fmi_type=interface, start_values={limit: 30})


@pytest.mark.parametrize("interface", INTERFACES)
def test_dynamic_state_selection_keeps_the_energy(interface):
    fmu = build_fmu(SOURCE, "Patched.Pendulum")
    rows = fmpy.simulate_fmu(fmu, fmi_type=interface, stop_time=5, relative_tolerance=1e-8)
    assert rows["energy"] == pytest.approx(-9.81 * math.sqrt(1 - 0.9**2), abs=1e-3)
    assert rows["x"].min() == pytest.approx(-0.9, abs=1e-3)


def test_a_nonlinear_system_follows_each_jump_of_its_input():
    voltages = np.random.default_rng(0).uniform(-325, 325, 300)
    inputs = np.rec.fromarrays([np.arange(300) / 1024, voltages], names="time,u")
    fmu = build_fmu(SOURCE, "Patched.Diode")
    options = {"stop_time": inputs.time[-1], "output_interval": 1 / 1024, "output": ["u", "i"]}
    rows = fmpy.simulate_fmu(fmu, fmi_type="CoSimulation", input=inputs, **options)
    drops = [brentq(lambda v, u=u: v + 1e-10 * math.expm1(v / 0.026) - u, -400, 2) for u in rows["u"]]
    assert rows["i"] == pytest.approx((rows["u"] - drops) / 100, abs=1e-6)


def test_co_simulation_checks_assertions_between_communication_points(final):
    fmu = build_fmu(SOURCE, "Patched.Guarded")
    options = {"fmi_type": "CoSimulation", "stop_time": 0.3, "output_interval": 0.3}
    assert final(fmu, **options)["x"] == pytest.approx(math.sin(3), abs=1e-4)
    with pytest.raises(FMICallException):
        final(fmu, start_values={"limit": 0.9}, **options)


STATE = "parameter Real p = 1; input Real u; Real x(start=0, fixed=true), y"


@pytest.mark.parametrize(
    ("body", "is_waived"),
    [
        (f'{STATE}; equation der(x) = u; y = 2*x; assert(p*u < 3, "!");', True),
        (f"{STATE}(max=3); equation der(x) = u; y = 2*u;", True),
        (f'{STATE}; equation der(x) = u; y = 2*x; assert(y < 3, "!");', False),
        (f"{STATE}(max=3); equation der(x) = u; y = sin(time);", False),
        (f'{STATE}; equation der(x) = u; algorithm y := 2*x; assert(y < 3, "!");', False),
    ],
)
def test_the_completed_step_is_waived_only_if_no_check_varies_within_a_sample(uncompiled, body, is_waived):
    assert (WAIVER in uncompiled(body).read("modelDescription.xml")) == is_waived


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("input Real u; Real v = 2*u; output Real i = der(v);", "i needs the derivative of the input u,"),
        ("input Real u; Real x, v = u; equation der(x) = der(v) - x;", "derivative of the input u,"),
        (
            "input Real u[2, 2], w = 1; input Boolean on; Real a, b; output Real i = der(a);"
            "equation a + b = sin(u[2, 1]) + w; i = 2*der(b) + (if on then u[1, 2] else 0);",
            r"derivative of the input u\[2,1\],",
        ),
        (
            "input Real u; output Real y = delay(u, 0.2); Real x, z;"
            "equation der(x) = delay(u, 0.2); der(z) = delay(z, 0.3);",
            r"the same delay\(\) is written twice",
        ),
    ],
)
def test_what_omc_would_translate_wrongly_is_refused(uncompiled, body, cause):
    with pytest.raises(InputError, match=cause):
        uncompiled(body)


def test_a_local_variable_that_needs_the_derivative_of_an_input_is_marked(uncompiled):
    fmu = uncompiled("input Real u; Real s = 2*u, v = der(s), w = -v; output Real y = 3*s;")
    assert {"v", "w"} <= set(invalid := json.loads(fmu.read(record.FILE))["invalid_variables"])
    assert {"s", "y"}.isdisjoint(invalid)
