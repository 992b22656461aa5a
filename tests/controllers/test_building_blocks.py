import cmath
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmuloop_controllers.filters import Divider, LowPass
from fmuloop_controllers.modulation import Modulator, h_bridge_duty
from fmuloop_controllers.pi import PI, VectorPI
from fmuloop_controllers.transforms import clarke, complex_power, inverse_clarke, inverse_park, park

angles = st.floats(-20, 20)


def balanced(peak, angle):
    return np.array([peak * math.cos(angle - k * math.tau / 3) for k in range(3)])


@given(st.floats(0, 1e3), angles, st.floats(-1e3, 1e3))
def test_balanced_phases_stand_still_in_their_own_frame_whatever_they_share(peak, angle, common):
    assert park(clarke(*balanced(peak, angle) + common), angle) == pytest.approx(peak, abs=1e-9)
    assert inverse_clarke(inverse_park(peak, angle)) == pytest.approx(balanced(peak, angle), abs=1e-9)


@given(angles, angles)
def test_power_is_that_of_the_phases_and_a_lagging_current_draws_reactive_power(angle, lag):
    voltages, currents = balanced(310, angle), balanced(20, angle - lag)
    expected = complex(voltages @ currents, 3 * 310 * 20 / 2 * math.sin(lag))
    assert complex_power(clarke(*voltages), clarke(*currents)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("method", "reach"), [("sine", 300), ("space_vector", 346.41016)])
@given(angle=angles)
def test_duties_give_the_line_voltages_up_to_the_reach_of_the_method(method, reach, angle):
    modulator = Modulator(method=method)
    assert modulator.reach(600) == pytest.approx(reach)
    duties = np.array(modulator.duties(cmath.rect(reach, angle), 600))
    assert np.diff(600 * duties) == pytest.approx(np.diff(balanced(reach, angle)), abs=1e-9)


def test_duties_saturate_and_rest_on_a_dead_bus():
    assert Modulator().duties(1000 + 0j, 600) == (1, 0, 0)
    assert Modulator().duties(100 + 0j, 0) == (0.5, 0.5, 0.5)
    assert [h_bridge_duty(voltage, 220) for voltage in (-300, 0, 110, 300)] == [0, 0.5, 0.75, 1]


def test_a_pi_ramps_on_a_constant_error():
    pi = PI(kp=2, ki=10)
    assert [pi.update(3, 0.1) for _ in range(3)] == pytest.approx([9, 12, 15])


@pytest.mark.parametrize(("anti_windup", "afterwards"), [("conditional", -1.1), ("clamped", 3.9)])
def test_a_saturated_pi_does_not_wind_up(anti_windup, afterwards):
    pi = PI(kp=1, ki=10, limit=5, anti_windup=anti_windup)
    assert {pi.update(100, 0.01) for _ in range(1000)} == {5}
    assert pi.update(-1, 0.01) == pytest.approx(afterwards)


def test_a_vector_pi_keeps_its_direction_at_the_limit_and_does_not_wind_up():
    pi = VectorPI(kp=1, ki=10)
    for _ in range(100):
        assert pi.update(30 + 40j, 0j, 5, 0.01) == pytest.approx(3 + 4j)
    assert pi.update(0j, 1j, 5, 0.01) == 1j


def test_an_integral_left_beyond_a_lowered_limit_unwinds():
    scalar, vector = PI(kp=0.1, ki=10, limit=5, integral=8), VectorPI(kp=0.1, ki=10, integral=8j)
    for _ in range(40):
        outputs = scalar.update(-1, 0.01), vector.update(-1j, 0j, 5, 0.01).imag
    assert max(outputs) < 4


def test_a_low_pass_follows_the_exponential_even_at_a_coarse_sample_time():
    low_pass = LowPass(bandwidth=200, sample_time=0.01)
    low_pass.setup()
    assert [low_pass.update(1) for _ in range(3)] == pytest.approx(1 - np.exp([-2, -4, -6]))


def test_a_divider_is_due_at_once_and_then_each_period():
    divider = Divider(period=3e-4, sample_time=1e-4)
    divider.setup()
    assert [sample for sample in range(10) if divider.is_due()] == [0, 3, 6, 9]
