import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmuloop_controllers.adaptive_rotors import BangBangRotor, RBFRotor
from fmuloop_controllers.neuron import NeuronPID
from fmuloop_controllers.rbf import RBFNetwork, grid


def ready(block_class, dt=1e-3, **parameters):
    block = block_class(sample_time=dt, **parameters)
    block.setup()
    return block


def test_a_neuron_that_does_not_learn_is_a_pid_on_the_measurement():
    neuron = ready(NeuronPID, kp=2, Ti=0.1, Td=0.01, rates=0, limit=1e6)
    measured = 5 + np.random.default_rng(0).normal(size=50)
    derivative = np.diff(measured, prepend=measured[0]) / 1e-3
    expected = 2 * (np.cumsum(7 - measured) * 1e-3 / 0.1 - (measured - measured[0]) - 0.01 * derivative)
    assert [neuron.update(7, value, 1e-3) for value in measured] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("error", "command", "gain"), [(2, 30, 0.025), (0.05, 30, 0), (9, 30, 0), (2, 60, 0)]
)
def test_a_neuron_learns_only_in_its_band_and_out_of_saturation(error, command, gain):
    neuron = ready(NeuronPID, leak=0, command=command)
    neuron.update(error, 0, 1e-3)
    assert neuron.weights == pytest.approx([0.1 + gain, 0.1, 0.1])


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=100))
def test_a_neuron_keeps_its_bounds_on_any_measurements(measurements):
    neuron = ready(NeuronPID, rates=1e4)
    for measured in measurements:
        assert abs(neuron.update(0, measured, 1e-3)) <= 60
        assert np.all((neuron.weights >= [0.05, 0.1, 0.05]) & (neuron.weights <= [0.3, 0.4, 0.2]))


def test_a_network_sums_its_gaussians():
    network = ready(RBFNetwork, centres=[[0, 0], [3, 4]], width=5, normalised=False)
    network.weights = [2, 10]
    network.activate((0.0, 0.0))
    assert network.output() == pytest.approx(2 + 10 * math.exp(-0.5))
    with pytest.raises(ValueError, match="one input for each column"):
        network.activate((0.0,))


def test_a_network_learns_a_function():
    network = ready(RBFNetwork, centres=grid(11, 1), width=0.2)
    for x in np.random.default_rng(0).uniform(-1, 1, 3000):
        network.activate((x,))
        network.learn(math.sin(2 * x) - network.output(), 1.0)
    for x in np.linspace(-0.9, 0.9, 20):
        network.activate((x,))
        assert network.output() == pytest.approx(math.sin(2 * x), abs=0.02)


def test_a_normalised_network_gives_the_nearest_weight_far_from_every_centre():
    network = ready(RBFNetwork, centres=grid(2, 1))
    network.weights = [3, 8]
    network.activate((1e3,))
    assert network.output() == 8


def test_the_leak_returns_projected_weights_to_rest():
    network = ready(RBFNetwork, centres=[[0]], resting=1, high=3, leak=2)
    network.activate((0.0,))
    network.learn(1e6, 1e-3)
    assert network.output() == 3
    for _ in range(1000):
        network.learn(0, 1e-3)
    assert network.output() == pytest.approx(1 + 2 * math.exp(-2), rel=1e-3)


@pytest.mark.parametrize(
    ("deviation", "surplus", "inertia"),
    [(1, 9e3, 0.45), (-1, -9e3, 0.45), (1, 1e3, 0.035), (-1, 9e3, 0.035), (0.001, 9e3, 0.3)],
)
def test_bang_bang_inertia_is_high_departing_and_low_returning(deviation, surplus, inertia):
    rotor = ready(BangBangRotor, D=10, droop=0, deviation=deviation)
    rotor.update(surplus, 0, 50, 1e-3)
    assert rotor.inertia == inertia


def swing(rotor, set_points, dt=5e-4):
    """Inertia and damping against a stiff grid, with each set point held for 50 ms."""
    angle, rows = 0.0, []
    for set_point in np.repeat(set_points, 100):
        angle += math.tau * (rotor.update(set_point, 92e3 * math.sin(angle), 50, dt) - 50) * dt
        rows.append((rotor.inertia, rotor.damping))
    return np.array(rows).T


@given(st.lists(st.floats(-4e4, 4e4), min_size=1, max_size=4))
def test_the_rbf_rotor_keeps_its_bounds_and_rate_limits(set_points):
    rotor = ready(RBFRotor, 5e-4, J=1, J_min=0.1, J_max=4, J_rate=1e4, D_rate=1e4)
    inertia, damping = swing(rotor, set_points)
    assert 0.1 <= inertia.min() <= inertia.max() <= 4
    assert 8 <= damping.min() <= damping.max() <= 40
    assert np.abs(np.diff(damping)).max() / 5e-4 <= 32 / 0.05 + 1e-6
    assert np.diff(inertia).min() / 5e-4 >= -3.9 / 0.05 - 1e-6
    assert np.all(np.diff(inertia) / 5e-4 <= 1.5 * damping[1:] + 1e-6)


def test_the_rbf_rotor_can_adapt_its_inertia_alone():
    inertia, damping = swing(ready(RBFRotor, 5e-4, J=0.2, D_rate=0), [15e3] * 4)
    assert inertia.max() > 0.22 and inertia.min() < 0.2
    assert damping == pytest.approx(34)


def test_the_rbf_rotor_learns_nothing_in_its_dead_zone():
    rotor = ready(RBFRotor, 5e-4, J=0.3)
    swing(rotor, [100, -100, 100])
    assert set(rotor.J_network.weights) == {0.3} and set(rotor.D_network.weights) == {34}
