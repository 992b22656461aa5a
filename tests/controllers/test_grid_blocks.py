import cmath
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop_controllers.rotor import Rotor
from fmuloop_controllers.synchronisation import PLL, Synchroniser

DT = 5e-4


def test_an_islanded_rotor_is_a_first_order_lag():
    rotor = Rotor(J=2, D=3, droop=200 * math.pi, P_ref=0, P=3000)
    for sample in range(800):
        rotor.step(sample * DT, DT)
    final = -3000 / (100 * math.pi * 5) / math.tau
    assert rotor.frequency - 50 == pytest.approx(final * (1 - math.exp(-1)), rel=1e-3)


def test_a_rotor_with_next_to_no_inertia_is_a_droop():
    rotor = Rotor(J=1e-4, D=0, droop=2000 * math.pi, P_ref=0, P=3000)
    for sample in range(800):
        rotor.step(sample * DT, DT)
    assert rotor.frequency == pytest.approx(50 - 3000 / (2000 * math.pi) / math.tau)


@pytest.mark.parametrize(("against", "power"), [("rated", 4000), ("bus", 2000), ("washout", 2000)])
def test_damping_adds_to_the_droop_only_if_it_acts_against_the_rated_speed(against, power):
    rotor, angle = Rotor(against=against, bus_frequency=49.9, bus_filter={"bandwidth": 5}), 0.0
    for sample in range(8000):
        rotor.P = 6e4 * angle
        rotor.step(sample * DT, DT)
        angle += math.tau * (rotor.frequency - 49.9) * DT
    assert pytest.approx(power, rel=1e-3) == rotor.P


@settings(max_examples=25)
@given(st.floats(45, 55), st.floats(-math.pi, math.pi), st.floats(20, 1e4))
def test_the_pll_locks_from_any_phase_at_any_voltage(frequency, phase, peak):
    pll = PLL()
    for sample in range(600):
        measured = pll.update(cmath.rect(peak, math.tau * frequency * sample * DT + phase), DT)
    assert measured == pytest.approx(frequency, abs=1e-4)
    assert cmath.rect(1, pll.angle) == pytest.approx(cmath.rect(1, math.tau * frequency * 600 * DT + phase))


def test_the_pll_holds_its_frequency_without_a_voltage():
    pll = PLL(integral=math.tau)
    assert [pll.update(0.1j, DT) for _ in range(100)] == pytest.approx([51] * 100)


def approach(phase, slip, grid):
    """The grid's voltage less the source's when the breaker closes, or None if it stays open for 6 s."""
    synchroniser = Synchroniser(sample_time=DT)
    synchroniser.setup()
    for sample in range(12_000):
        difference = slip - synchroniser.frequency_offset
        phase += math.tau * difference * DT
        source, mains = 300 + synchroniser.voltage_offset, cmath.rect(grid, phase)
        fifth_harmonic = cmath.rect(12, -6 * math.tau * 50 * sample * DT)
        if synchroniser.update(True, source + fifth_harmonic, mains, difference, DT):
            return mains - source
    return None


@settings(max_examples=25)
@given(st.floats(-math.pi, math.pi), st.floats(-0.25, 0.25), st.floats(280, 330))
def test_the_breaker_closes_on_matched_voltages_despite_harmonics(phase, slip, grid):
    assert abs(approach(phase, slip, grid)) < 0.021 * grid


def test_the_breaker_opens_on_request():
    synchroniser = Synchroniser(closed=True, sample_time=DT)
    synchroniser.setup()
    assert [synchroniser.update(connect, 300j, 300j, 0, DT) for connect in (True, False)] == [True, False]


@pytest.mark.parametrize(("slip", "grid"), [(0, 0), (0, 200), (1, 300)])
def test_the_breaker_stays_open_on_a_grid_that_is_dead_or_out_of_reach(slip, grid):
    assert approach(0, slip, grid) is None
