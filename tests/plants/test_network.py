"""The inverters' network and the phasor model, against nodal analysis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants.open_loop import PERIOD, THIRDS, experiment, phases, run, sine_duties

W = 2 * np.pi * 50
INDUCTIVE = 2.4 + 1j * W * 0.1532
GRID = 0.2 + 1j * W * 5e-3
FILTER = 0.05 + 1j * W * 2e-3
POSITIVE = np.exp(-1j * THIRDS)
B_TO_C = np.outer([0, 1, -1], [0, 1, -1])

loads = st.fixed_dictionaries(
    {
        "load_scale": st.sampled_from([0, 0.01, 0.5, 2]),
        "inductive_load_scale": st.sampled_from([0, 0.5, 1]),
        "unbalanced_load_scale": st.sampled_from([0, 1]),
        "breaker": st.sampled_from([0, 1]),
        "Zg_scale": st.sampled_from([0.5, 1, 3]),
        "grid_voltage": st.sampled_from([360, 380]),
        "grid_phase": st.sampled_from([0, -0.1]),
    }
)


def fundamental(signals, name, unit=""):
    cycle = signals.iloc[-200:]
    return np.exp(-1j * W * cycle.index.to_numpy()) @ phases(cycle, name, unit) / 100


def behind_filter(depth, shift, line):
    """A unit's Thevenin equivalent at the bus. A held duty lags by half a sample."""
    bridge = 375 * depth * np.exp(1j * (shift - W * PERIOD / 2)) * np.sinc(50 * PERIOD)
    divider = 1 / (1 + FILTER * 1j * W * 30e-6)
    return bridge * divider, FILTER * divider + line


def bus_voltage(sources, network):
    grid = network["grid_voltage"] * np.sqrt(2 / 3) * np.exp(1j * network["grid_phase"])
    branches = [*sources, *[(grid, GRID * network["Zg_scale"])] * network["breaker"]]
    star = network["load_scale"] / 14.44 + network["inductive_load_scale"] / INDUCTIVE
    admittance = (star + sum(1 / z for _, z in branches)) * np.eye(3)
    admittance += network["unbalanced_load_scale"] / 43.32 * B_TO_C
    return np.linalg.solve(admittance, sum(e / z for e, z in branches) * POSITIVE)


def after_others(network):
    """Each setting arrives as a step from another, so that switching is tried too."""
    return {name: {"steps": [[0, 1], [0.013, value]]} for name, value in network.items()}


@settings(max_examples=20)
@given(loads, st.sampled_from([(0, 0), (0, 0.3), (2e-3, 0.1)]))
def test_inverter_settles_to_the_circuits_solution(network, line):
    source, impedance = behind_filter(0.8, 0.05, line[1] + 1j * W * line[0])
    inputs = sine_duties(0.8, shift=0.05) | after_others(network)
    signals = run("inverter", "averaged", 1.5, inputs, {"L_line": line[0], "R_line": line[1]})
    bus = bus_voltage([(source, impedance)], network)
    assert fundamental(signals, "vb") == pytest.approx(bus, abs=0.05)
    assert fundamental(signals, "io") == pytest.approx((source * POSITIVE - bus) / impedance, abs=0.05)


@settings(max_examples=12)
@given(loads, st.sampled_from([0, 1]))
def test_parallel_units_share_by_their_lines(network, second):
    units = [behind_filter(0.8, 0.05, 0.1 + 1j * W * 1e-3), behind_filter(0.82, 0, 0.2 + 1j * W * 2e-3)]
    inputs = sine_duties(0.8, shift=0.05, unit=1) | sine_duties(0.82, unit=2)
    signals = run(
        "parallel_inverters", "averaged", 1.5, inputs | after_others(network | {"breaker2": second})
    )
    bus = bus_voltage(units[: 1 + second], network)
    for unit, (source, impedance), closed in zip((1, 2), units, (1, second), strict=True):
        expected = closed * (source * POSITIVE - bus) / impedance
        assert fundamental(signals, "io", unit) == pytest.approx(expected, abs=0.05)


@settings(max_examples=10)
@given(loads)
def test_no_load_or_breaker_state_makes_the_network_stiff(network):
    inputs = sine_duties(0.8) | after_others(network)
    result = experiment("inverter", 1000 * PERIOD, inputs, {"L_line": 2e-3, "R_line": 0.1}).run()
    assert result.summary.components["plant"].solver["evaluations"] < 40 * 1000


def test_grid_keeps_its_phase_through_a_step_of_frequency_and_its_amplitude_for_a_minute():
    inputs = {"grid_frequency": {"steps": [[0, 50], [1, 49.9]]}, "grid_phase": 0.3}
    signals = run("inverter", "averaged", 60, inputs, record_interval=0.0137)
    time = signals.index.to_numpy()[:, None]
    angle = 2 * np.pi * (50 * time - 0.1 * np.maximum(time - 1, 0)) + 0.3
    assert phases(signals, "vg") == pytest.approx(380 * np.sqrt(2 / 3) * np.cos(angle - THIRDS), abs=0.1)


def test_phasor_model_follows_the_power_angle_curve_of_a_stiff_grid():
    signals = run("phasor", "averaged", 0.5, {"frequency": 50.1})
    angle = 2 * np.pi * 0.1 * signals.index.to_numpy()
    assert signals["P"].to_numpy() == pytest.approx(380**2 * np.sin(angle) / (W * 5e-3), abs=1e-6)
    assert signals["bus_frequency"].to_numpy() == pytest.approx(50)


@settings(max_examples=15)
@given(loads)
def test_phasor_model_solves_the_same_network(network):
    network |= {"unbalanced_load_scale": 0}
    inputs = {name: value for name, value in network.items() if name != "unbalanced_load_scale"}
    inputs |= {"voltage": 390, "frequency": 50.2, "phase": 0.1}
    last = run("phasor", "averaged", 0.01, inputs, {"R_line": 0.3, "Lg": 5e-3, "Rg": 0.2}).iloc[-1]

    def source_and_bus(time):
        source = 390 * np.sqrt(2 / 3) * np.exp(1j * (0.1 + 2 * np.pi * 0.2 * time))
        return source, bus_voltage([(source, 0.3 + 1j * W * 5e-3)], network)[0]

    source, bus = source_and_bus(0.01)
    slip = np.angle(source_and_bus(0.01 + 1e-6)[1] / bus) / (2 * np.pi * 1e-6)
    power = 1.5 * source * np.conj((source - bus) / (0.3 + 1j * W * 5e-3))
    assert last["P"] + 1j * last["Q"] == pytest.approx(power, abs=1e-6)
    assert last["bus_voltage"] == pytest.approx(abs(bus) * np.sqrt(3 / 2))
    assert last["bus_frequency"] - 50 == pytest.approx(slip, abs=1e-6)
