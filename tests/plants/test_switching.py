import fmpy
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plants.open_loop import LEVELS, PERIOD, experiment, fixed_duties, run, sine_duties, worst_error
from scipy.special import jv

from fmuloop import Block, Experiment, Output, State
from fmuloop.toolchain.library import library_fmu

# With no flux, the DC machine is a resistor and an inductor: 5 Ω and 1 ms.
COIL = {"K": 0, "Ra": 5}
NO_DROPS = {"V_on": 0, "R_on": 0}
NO_EFFECTS = NO_DROPS | {"dead_time": 0, "R_dc": 0, "Udc_ripple": 0, "saturation": 0}
DRIVEN = {
    "pmsm": (sine_duties(0.1, 10), NO_EFFECTS),
    "dc_machine": ({"duty": 0.7}, NO_DROPS | {"dead_time": 0, "V_brush": 0, "T_coulomb": 0}),
    "inverter": (sine_duties(0.8) | {"breaker": 1}, NO_EFFECTS),
    "parallel_inverters": (sine_duties(0.8, unit=1) | sine_duties(0.8, shift=0.05, unit=2), NO_EFFECTS),
}


def last_period(model, fidelity, inputs, parameters, stop=0.02):
    fine = {"interval": 5e-7, "start": stop - PERIOD}
    return run(model, fidelity, stop, inputs, parameters, record_fine=fine).iloc[-201:-1]


@settings(max_examples=8)
@given(st.integers(1, 99))
def test_current_ripple_has_its_closed_form(percent):
    duty, rate = percent / 100, PERIOD * 5 / 5e-3
    ripple = 2 * 220 / 5 * np.expm1(-duty * rate) * np.expm1((duty - 1) * rate) / -np.expm1(-rate)
    current = last_period("dc_machine", "switched", {"duty": duty}, COIL)["current"]
    assert np.ptp(current) == pytest.approx(ripple, rel=1e-5)
    assert current.mean() == pytest.approx(220 * (2 * duty - 1) / 5, abs=1e-4)


@pytest.mark.parametrize("duty", [0.2, 0.7])
def test_h_bridge_loses_the_dead_time_and_drop_voltages(duty):
    lost = 2 * 220 * 3e-6 / PERIOD + 2 * 1.5 + 0.8
    parameters = COIL | {"dead_time": 3e-6, "V_on": 1.5, "R_on": 0.1, "V_brush": 0.8}
    current = last_period("dc_machine", "detailed", {"duty": duty}, parameters)["current"].mean()
    assert current == pytest.approx((220 * (2 * duty - 1) - lost * np.sign(duty - 0.5)) / 5.2, rel=1e-5)


def test_three_phase_bridge_loses_the_dead_time_and_drop_voltages():
    lost = 750 * 2e-6 / PERIOD + 1
    parameters = {"R_dc": 0, "Udc_ripple": 0}
    current = last_period("inverter", "detailed", fixed_duties(0.8, 0.3, 0.3), parameters)["i_a"].mean()
    assert current == pytest.approx(2 / 3 * (750 * 0.5 - 2 * lost) / (14.44 + 0.05 + 0.02), rel=1e-5)


@pytest.mark.parametrize("update", ["single", "double"])
def test_pwm_spectrum_has_its_bessel_sidebands(update):
    depth, fine = 0.8, {"interval": 1e-6, "start": 0.02}
    signals = run(
        "inverter",
        "switched",
        0.04,
        sine_duties(depth),
        {"pwm_update": update},
        sample_time=PERIOD / 2,
        record=["plant.i_a"],
        record_fine=fine,
    )
    spectrum = np.abs(np.fft.rfft(signals["i_a"].to_numpy()[-20001:-1])) / 10000
    for carrier, side in [(0, 1), (1, -4), (1, -2), (1, 0), (1, 1), (1, 2), (2, -1), (2, 1), (2, 3), (3, 2)]:
        order = 200 * carrier + side
        q, s = order / 200, 2j * np.pi * 50 * order
        # Regularly sampled PWM, by its double Fourier series; the star point takes the triplen sidebands.
        parity = np.sin(((q if update == "single" else carrier) + side) * np.pi / 2)
        voltage = 2 * 750 / (np.pi * q) * jv(side, q * np.pi * depth / 2) * parity * (side % 3 != 0)
        impedance = 0.05 + s * 2e-3 + 1 / (1 / 14.44 + s * 30e-6)
        assert spectrum[order] == pytest.approx(abs(voltage / impedance), rel=1e-3, abs=5e-5)


@pytest.mark.parametrize("model", DRIVEN)
def test_detailed_differs_from_switched_by_each_effect_and_no_other(model):
    inputs, no_effects = DRIVEN[model]
    switched = run(model, "switched", 0.02, inputs)
    assert worst_error(run(model, "detailed", 0.02, inputs, no_effects), switched) < 1e-6
    for effect in no_effects:
        others = {name: 0 for name in no_effects if name != effect}
        assert worst_error(run(model, "detailed", 0.02, inputs, others), switched) > 1e-4, effect


@pytest.mark.parametrize("fidelity", LEVELS)
def test_duties_saturate_at_zero_and_one(fidelity):
    parameters = {"R_dc": 0, "Udc_ripple": 0} | NO_DROPS
    for duties in [(1, 0, 0), (1.7, -0.2, -1e9)]:
        signals = run("inverter", fidelity, 0.02, fixed_duties(*duties), parameters)
        assert signals["i_a"].iloc[-1] == pytest.approx(2 / 3 * 750 / 14.49, rel=1e-5)
    for duty in (-3, 0, 1, 1.01):
        signals = run("dc_machine", fidelity, 0.02, {"duty": duty}, COIL | NO_DROPS | {"V_brush": 0})
        assert signals["current"].iloc[-1] == pytest.approx(np.sign(duty - 0.5) * 44, rel=1e-5)


def test_pulse_shorter_than_the_dead_time_never_turns_its_switch_on():
    # The diodes conduct from the start of the pulse until one dead time after its end.
    current = last_period("dc_machine", "detailed", {"duty": 0.01}, COIL | NO_DROPS | {"V_brush": 0})[
        "current"
    ]
    assert current.mean() == pytest.approx(220 * (2 * (0.01 + 0.02) - 1) / 5, rel=1e-5)


@pytest.mark.parametrize("model", DRIVEN)
@settings(max_examples=6)
@given(depth=st.floats(0, 0.05), offset=st.sampled_from([0.0, 0.005, 0.5, 0.99, 1.0]))
@example(depth=0.0, offset=0.5)
@example(depth=0.045, offset=0.5)
def test_currents_near_zero_do_not_crawl(model, depth, offset):
    duties = [name for name in DRIVEN[model][0] if name.startswith("duty")]
    inputs = {
        name: {"sine": {"offset": offset, "amplitude": depth / 2, "frequency": 50, "phase": 2.1 * index}}
        for index, name in enumerate(duties)
    }
    result = experiment(model, 200 * PERIOD, inputs).run(fidelity="detailed")
    # Two steps of seven evaluations between edges, and some more to follow the current through zero.
    a_sample = 14 * (4 * len(duties) + 1) + 120
    assert result.summary.components["plant"].solver["evaluations"] < 200 * a_sample


def test_another_tool_drives_the_detailed_fmu_as_the_manual_says(tmp_path):
    folder = fmpy.extract(library_fmu("dc_machine", "detailed"), tmp_path)
    description = fmpy.read_model_description(folder)
    reference = {variable.name: variable.valueReference for variable in description.modelVariables}
    fmu = fmpy.instantiate_fmu(folder, description, "CoSimulation")
    fmu.setupExperiment(startTime=0)
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    time = 0.0
    for state, duration in [(0, 10e-6), (0.5, 2e-6), (1, 78e-6), (0.5, 2e-6), (0, 8e-6)] * 100:
        fmu.setReal([reference["duty"]], [state])
        fmu.doStep(time, duration)
        time += duration
    theirs = fmu.getReal([reference["current"], reference["speed"]])
    fmu.freeInstance()
    ours = run("dc_machine", "detailed", 100 * PERIOD, {"duty": 0.8})
    assert theirs == pytest.approx(list(ours[["current", "speed"]].iloc[-1]), rel=1e-3)


class SwitchStates(Block):
    """One of 40 kHz, which turns the bridge on for one sample in five."""

    state: Output
    count: State[int]

    def step(self, t, dt):
        self.state = 1.0 if self.count % 5 == 0 else 0.0
        self.count += 1


def test_switch_states_from_a_fast_controller_act_as_they_were_set():
    def current(fidelity):
        return (
            Experiment(
                stop_time=2e-3,
                sample_time=25e-6,
                plants={"motor": {"model": "dc_machine", "fidelity": fidelity}},
                controllers={"c": {"block": SwitchStates}},
                connections={"motor.duty": "c.state"},
            )
            .run()
            .signals["motor.current"]
        )

    np.testing.assert_allclose(current("switched"), current("averaged"), atol=1e-6)
