import numpy as np
import pytest
from scipy import signal

from fmuloop_controllers import tuning


def overshoot(gains, gain, denominator):
    """In %, of the PI round gain / denominator(s)."""
    forward = gain * np.array(gains)
    _, response = signal.step((forward, np.polyadd(np.polymul([1, 0], denominator), forward)), N=3000)
    return 100 * (response.max() - 1)


def test_a_type_one_current_loop_overshoots_as_the_textbook_says():
    gains = tuning.type_one(R=0.5, L=5e-3, lag=0.6e-3)
    assert gains == pytest.approx((4.17, 417), rel=1e-3)
    assert overshoot(gains, 1, np.polymul([5e-3, 0.5], [0.6e-3, 1])) == pytest.approx(4.3, abs=0.1)


@pytest.mark.parametrize(("h", "textbook"), [(3, 52.6), (5, 37.6), (10, 23.3)])
def test_a_type_two_speed_loop_overshoots_as_the_textbook_says(h, textbook):
    gains = tuning.type_two(J=0.1, K=1.3, lag=2.7e-3, h=h)
    assert overshoot(gains, 1.3, [0.1 * 2.7e-3, 0.1, 0]) == pytest.approx(textbook, abs=0.1)


def test_the_sizing_rules_give_the_values_of_the_studies():
    assert tuning.current_gains(0.2, 8.5e-3, 2000 * np.pi) == pytest.approx((53.4, 1257), rel=1e-3)
    assert tuning.pmsm_b0(4, 0.175, 1e-3) == pytest.approx(1050)
    assert tuning.virtual_inertia(2, 10e3) == pytest.approx(0.4053, rel=1e-3)
    assert tuning.virtual_damping(10e3, 0.5) == pytest.approx(10.13, rel=1e-3)


def test_a_rule_refuses_values_that_have_no_meaning():
    with pytest.raises(ValueError, match="lag must be positive"):
        tuning.type_one(0.5, 5e-3, 0)
    with pytest.raises(ValueError, match="h must be above 1"):
        tuning.type_two(0.1, 1.3, 1e-3, h=1)
