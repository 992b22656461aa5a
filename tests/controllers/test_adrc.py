import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmuloop_controllers.adrc import ADRC, ExtendedStateObserver, LinearADRC, TrackingDifferentiator
from fmuloop_controllers.fal import fal, smooth_fal

alphas, deltas = st.floats(0.01, 0.99), st.floats(1e-4, 3)


def derivatives_from_one_side(function, at, step):
    """The value, slope and curvature in units of `step`, from points that all lie strictly on that side."""
    offsets = 2e-3 * np.arange(1, 8)
    values = [function(at + step * offset) for offset in offsets]
    polynomial = np.polynomial.Polynomial.fit(offsets, values, 5)
    return np.array([polynomial.deriv(order)(0) for order in range(3)])


def jumps_at_delta(function, alpha, delta):
    inside, outside = (
        derivatives_from_one_side(lambda e: function(e, alpha, delta) / delta**alpha, delta, side * delta)
        for side in (-1, 1)
    )
    return np.abs(inside * [1, -1, 1] - outside)


@given(alphas, deltas)
def test_the_smooth_fal_has_two_continuous_derivatives(alpha, delta):
    assert jumps_at_delta(smooth_fal, alpha, delta) == pytest.approx([0, 0, 0], abs=1e-4)


@given(alphas, deltas)
def test_the_classic_fal_is_continuous_but_its_slope_is_not(alpha, delta):
    expected = [0, 1 - alpha, alpha * (1 - alpha)]
    assert jumps_at_delta(fal, alpha, delta) == pytest.approx(expected, abs=1e-4)


@given(alphas, deltas)
def test_the_smooth_fal_is_odd_and_rises(alpha, delta):
    values = np.array([smooth_fal(delta * k / 50, alpha, delta) for k in range(-100, 101)])
    assert np.all(np.diff(values) > 0)
    assert values == pytest.approx(-values[::-1])


def test_the_fal_functions_have_their_reference_values():
    values = [smooth_fal(error, 0.5, 0.05) for error in (0.01, 0.025, 0.04, -4)]
    assert values == pytest.approx([0.06189436, 0.14259301, 0.19860756, -2], abs=1e-8)
    assert [fal(error, 0.5, 0.04) for error in (0.02, -9)] == pytest.approx([0.1, -3])


def test_the_observer_finds_a_disturbance_with_a_double_pole():
    dt, times = 1e-5, 1e-5 * np.arange(5000)
    observer = ExtendedStateObserver(bandwidth=100, sample_time=dt)
    observer.setup()
    estimates = []
    for time in times:
        estimates.append(observer.disturbance)
        observer.update((7 + 3) * time, 3, dt)
    assert estimates == pytest.approx(7 * (1 - (1 + 100 * times) * np.exp(-100 * times)), abs=0.01)


def test_the_tracking_differentiator_takes_the_least_time_for_a_step():
    differentiator = TrackingDifferentiator(acceleration=100)
    values = np.array([differentiator.update(1, 1e-4) for _ in range(3000)])
    assert values[1000] == pytest.approx(0.5, rel=0.01)
    assert values[2030:] == pytest.approx(1, abs=1e-9)
    assert values.max() < 1 + 1e-9


def test_the_tracking_differentiator_differentiates():
    differentiator = TrackingDifferentiator(acceleration=1e4)
    for sample in range(10_000):
        differentiator.update(math.sin(5e-4 * sample), 1e-4)
    assert differentiator.rate == pytest.approx(5 * math.cos(5), abs=0.02)


def close_the_loop(controller, disturbance, samples=10_000, dt=1e-5):
    """The response of dy/dt = 50 u + disturbance to a reference of 1."""
    controller.reference, outputs = 1.0, []
    for sample in range(samples):
        outputs.append(controller.measured)
        controller.step(sample * dt, dt)
        controller.measured += dt * (50 * controller.command + disturbance)
    return np.array(outputs)


def test_linear_adrc_responds_as_a_first_order_lag():
    outputs = close_the_loop(LinearADRC(b0=50, bandwidth=100), 0)
    assert outputs == pytest.approx(1 - np.exp(-1e-3 * np.arange(10_000)), abs=2e-3)


@pytest.mark.parametrize("form", ["classic", "smooth", "linear"])
def test_adrc_cancels_a_disturbance_and_leaves_saturation_without_overshoot(form):
    controller = ADRC(b0=50, limit=1, fal={"form": form})
    outputs = close_the_loop(controller, -20)
    assert outputs[2000] == pytest.approx(30 * 0.02, abs=0.01)
    assert outputs.max() == pytest.approx(1, abs=1e-6)
    assert controller.observer.disturbance == pytest.approx(-20)


def test_with_tracking_adrc_follows_the_shaped_reference():
    outputs = close_the_loop(ADRC(b0=50, tracking=True, differentiator={"acceleration": 1600}), 0)
    assert outputs[[1250, 2500, 6000]] == pytest.approx([0.125, 0.5, 1], abs=0.01)
