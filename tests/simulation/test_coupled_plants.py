"""Connected Model Exchange plants are one system of equations."""

import math

import numpy as np
import pytest
from fmi.probe import write_probe
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import mixer, plant
from scipy.linalg import expm
from scipy.optimize import brentq

from fmuloop import Experiment, RunFailedError


def random_network(rng, nodes):
    """Capacitors with losses at the nodes, and R-L branches between them; the first comes from the source."""
    branches = [(None, 0), *((rng.integers(node), node) for node in range(1, nodes))]
    matrix = np.diag(-np.r_[10 ** rng.uniform(-3, 0, nodes), 10 ** rng.uniform(-2, 1, nodes)])
    for number, (start, end) in enumerate(branches, nodes):
        for node, sign in ((start, 1), (end, -1)):
            if node is not None:
                matrix[number, node], matrix[node, number] = sign, -sign
    storage = 10 ** np.r_[rng.uniform(-7, -3, nodes), rng.uniform(-6, -2, nodes)]
    return matrix / storage[:, None], np.eye(2 * nodes)[nodes] / storage


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), count=st.integers(2, 6))
def test_a_network_cut_into_plants_gives_the_uncut_result(seed, count):
    rng = np.random.default_rng(seed)
    matrix, source = random_network(rng, nodes=4)
    parts = np.array_split(rng.permutation(8), count)
    names = {state: f"p{n}.x[{place}]" for n, part in enumerate(parts) for place, state in enumerate(part, 1)}
    plants, connections = {}, {}
    for number, part in enumerate(parts):
        own, others = np.zeros((4, 4)), np.zeros((4, 9))
        own[: len(part), : len(part)] = matrix[np.ix_(part, part)]
        others[: len(part), 8] = source[part]
        connections[f"p{number}.u[9]"] = "supply"
        for state in set(range(8)) - set(part):
            if matrix[part, state].any():
                others[: len(part), state] = matrix[part, state]
                connections[f"p{number}.u[{state + 1}]"] = names[state]
        plants[f"p{number}"] = plant("Part", A=own.tolist(), B=others.tolist())
    experiment = Experiment(
        stop_time=0.01, sample_time=1e-4, plants=plants, signals={"supply": 10}, connections=connections
    )
    signals = experiment.run().signals
    final = np.linalg.solve(matrix, -10 * source)
    expected = np.array([final - expm(matrix * time) @ final for time in signals.index])
    # The peak between the rows, where the fast modes have theirs.
    peaks = np.abs([*expected, *(final - expm(matrix * t) @ final for t in np.geomspace(1e-8, 1e-4, 80))])
    errors = np.abs(signals[[names[state] for state in range(8)]].to_numpy() - expected)
    assert (errors.max(axis=0) <= 1e-5 * peaks.max(axis=0)).all()


@pytest.mark.parametrize("fidelity", ["averaged", "switched"])
def test_the_pmsm_with_its_load_as_a_second_plant_equals_the_single_model(fidelity):
    study, friction = Experiment.load("pmsm_foc"), 0.02
    shared = {"connections.motor.load_torque": False}
    single = study.run(fidelity=fidelity, set=shared | {"plants.motor.parameters.B": friction}).signals
    split = {
        "plants.motor.parameters.B": 0,
        "plants.fan": plant("Device", gain=friction),
        "connections.fan.u": "motor.speed",
        "connections.motor.load_torque": "fan.y",
    }
    coupled = study.run(fidelity=fidelity, set=shared | split).signals
    assert single["motor.speed"].max() > 10
    for name in ("motor.speed", "motor.i_a", "motor.torque"):
        assert np.abs(coupled[name] - single[name]).max() < 1e-5 * single[name].abs().max()


def test_a_plants_own_sample_time_asks_for_sampled_exchange():
    def lag(**options):
        return plant("Part", options=options, **{"A[1,1]": -1.0, "B[1,1]": 1.0})

    connections = {"a.u[1]": "one", "b.u[1]": "a.x[1]"}
    keys = {"stop_time": 2, "sample_time": 0.5, "signals": {"one": 1}, "connections": connections}
    together = Experiment(plants={"a": lag(), "b": lag()}, **keys).run().signals["b.x[1]"]
    time = together.index.to_numpy()
    np.testing.assert_allclose(together, 1 - (1 + time) * np.exp(-time), atol=1e-6)
    sampled = Experiment(plants={"a": lag(), "b": lag(sample_time=0.5)}, **keys).run().signals["b.x[1]"]
    expected = [0.0]
    for held in 1 - np.exp(-time[:-1]):
        expected.append(held + (expected[-1] - held) * math.exp(-0.5))
    np.testing.assert_allclose(sampled, expected, atol=1e-6)


@pytest.mark.parametrize("version", [2, 3])
def test_an_event_in_one_plant_acts_on_the_next_at_once(tmp_path, version):
    """a rises and drops to zero at ln 2, between samples. b filters that sawtooth."""
    fmu = write_probe(tmp_path / "probe.fmu", version, feedthrough=True)
    signals = Experiment(
        stop_time=1,
        sample_time=1,
        plants={"b": {"fmu": fmu}, "a": {"fmu": fmu, "parameters": {"u": 2, "ceiling": 1}}},
        connections={"b.u": "a.y", "b.Boolean_in": "a.drops"},
    ).run()

    def rise(time):
        return 2 - 2 * (1 + time) * math.exp(-time)

    rest = 1 - math.log(2)
    last = signals.signals.iloc[-1]
    assert last["b.x"] == pytest.approx(rise(math.log(2)) * math.exp(-rest) + rise(rest), abs=1e-7)
    assert (last["a.drops"], last["b.Boolean_out"]) == (1, True)


def test_a_discrete_output_reaches_the_next_plant_at_its_own_time():
    """The ball's first bounce, at sqrt(0.2) s, starts a count in the other plant."""
    plants = {"a": plant("Events", gravity=10, period=10), "b": plant("Events", period=10, on=True)}
    experiment = Experiment(stop_time=0.8, sample_time=0.8, plants=plants, connections={"b.n": "a.bounces"})
    assert experiment.run().signals["b.counted"].iloc[-1] == pytest.approx(0.8 - math.sqrt(0.2), abs=1e-7)


def test_a_sampler_in_one_plant_sees_what_the_plant_before_it_sampled_at_that_time():
    plants = {name: plant("Events", period=0.03) for name in "cba"}
    signals = Experiment(
        stop_time=0.1,
        sample_time=0.1,
        plants=plants,
        signals={"clock": {"ramp": [[0, 0], [1, 1]]}},
        connections={"a.u": "clock", "b.u": "a.held", "c.u": "b.held"},
    ).run()
    assert signals.signals["c.held"].iloc[-1] == pytest.approx(0.09, abs=1e-12)


def ring(first, second, **keys):
    connections = {"a.u": "b.y", "b.u": "a.y"} | keys.pop("connections", {})
    plants = {"a": first, "b": second}
    return Experiment(stop_time=1, sample_time=0.25, plants=plants, connections=connections, **keys)


@pytest.mark.parametrize("sample_time", [None, 0.25])
@pytest.mark.parametrize("gain", [-2, -1e6, 0.5, 3])
def test_a_linear_algebraic_loop_is_solved_whatever_its_gain(gain, sample_time):
    options = {"sample_time": sample_time}
    signals = (
        ring(plant("Device", offset=12, gain=gain, options=options), plant("Device", gain=1)).run().signals
    )
    np.testing.assert_allclose(signals[["a.y", "b.y", "a.u", "b.u"]], 12 / (1 - gain), rtol=1e-8)


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize("volts", [1, 12, 1000])
def test_a_diode_behind_a_resistor_follows_a_sine(volts, names):
    def diode_voltage(source):
        return brentq(lambda v: source - 100e-12 * math.expm1(v / 0.026) - v, -2000, 1, xtol=1e-14)

    tables = {"a": plant("Device", gain=-100), "b": plant("Device", leakage=1e-12, thermal_voltage=0.026)}
    signals = (
        Experiment(
            stop_time=1,
            sample_time=0.05,
            plants={name: tables[name] for name in names},
            signals={"supply": {"sine": {"amplitude": volts, "frequency": 1, "phase": "90 deg"}}},
            connections={"a.u": "b.y", "b.u": "a.y", "a.v": "supply"},
        )
        .run()
        .signals
    )
    np.testing.assert_allclose(signals["a.y"], signals["supply"].map(diode_voltage), atol=1e-8)


@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_a_loop_is_solved_between_samples_too(tmp_path, interface):
    """u = 1 - 3 y and y = x + u, so that dx/dt = 1/4 - 7 x / 4."""
    fmu = write_probe(tmp_path / "probe.fmu", 3, feedthrough=True)
    lag = {"fmu": fmu, "interface": interface, "parameters": {"direct": 1}}
    x = ring(plant("Device", offset=1, gain=-3), lag).run().signals["b.x"]
    np.testing.assert_allclose(x, (1 - np.exp(-1.75 * x.index)) / 7, atol=1e-6)


def test_a_controller_acts_on_a_loop_at_once():
    keys = {"controllers": {"c": mixer(slope=4)}, "connections": {"a.v": "c.y"}}
    signals = ring(plant("Device", gain=-3), plant("Device", gain=1), **keys).run().signals
    np.testing.assert_allclose(signals["b.u"], signals.index, atol=1e-9)


def test_start_values_choose_among_the_solutions_of_a_loop():
    for start, root in ((0, 1), (5, 2)):  # y = (2 + y²) / 3
        first, second = plant("Device", offset=2 / 3, square=1 / 3, u=start), plant("Device", gain=1, u=start)
        assert ring(first, second).run().signals["a.y"].to_numpy() == pytest.approx(root)


def test_a_loop_that_loses_its_solution_fails_with_its_members_and_the_time():
    """y = t + 0.4 y² has none after t = 0.625 s."""
    keys = {"signals": {"clock": {"ramp": [[0, 0], [1, 1]]}}, "connections": {"a.v": "clock"}}
    with pytest.raises(RunFailedError, match=r"loop through a.y, b.y does not converge at t = 0.62[45]"):
        ring(plant("Device", square=0.4), plant("Device", gain=1), **keys).run()


def test_a_loop_that_never_has_a_solution_fails_at_the_start():
    with pytest.raises(RunFailedError, match=r"a.y, b.y does not converge at t = 0 s"):
        ring(plant("Device", offset=1, gain=1), plant("Device", gain=1)).run()


def test_initial_states_that_depend_on_each_other_are_solved_together():
    """Each starts at rest: a = 12 - 2 b and b = a. Passing values round would diverge."""
    plants = {"a": plant("Device", offset=12, gain=-2), "b": plant("Device", gain=1)}
    connections = {"a.u": "b.lagged", "b.u": "a.lagged"}
    signals = Experiment(stop_time=1, sample_time=0.5, plants=plants, connections=connections).run().signals
    np.testing.assert_allclose(signals[["a.lagged", "b.lagged"]], 4, rtol=1e-8)
