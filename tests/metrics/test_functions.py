import math
import re
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from fmuloop import metrics
from fmuloop._support.errors import InputError
from fmuloop.metrics import NoValueError, trace

EVEN = np.linspace(0, 2, 20_001)
UNEVEN = np.union1d(EVEN[::4], np.linspace(0.01, 0.3, 50_001))
TAU = 0.05


def series(function, time=EVEN):
    return pd.Series(function(time), index=time)


@pytest.fixture(params=["even", "uneven", "in pieces"])
def time(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(trace, "ROWS_PER_PIECE", 777)
    return UNEVEN if request.param == "uneven" else EVEN


@pytest.mark.parametrize(("start", "end"), [(0, 1), (500, 200)])
def test_a_first_order_step_matches_its_closed_forms(time, start, end):
    speed = series(lambda t: end + (start - end) * np.exp(-t / TAU), time)
    speed.index += 7
    size = abs(end - start)
    assert metrics.rise_time(speed) == approx(TAU * math.log(9), rel=1e-5)
    assert metrics.settling_time(speed, end) == approx(TAU * math.log(50), rel=1e-5)
    assert metrics.settling_time(speed, tolerance=0.05) == approx(TAU * math.log(20), rel=1e-5)
    assert metrics.settling_time(speed, band=size / 10) == approx(TAU * math.log(10), rel=1e-5)
    assert metrics.overshoot(speed, end) == 0
    assert metrics.iae(speed, end) == approx(size * TAU, rel=1e-5)
    assert metrics.itae(speed, end) == approx(size * TAU**2, rel=1e-5)
    assert metrics.steady_error(speed, end + 3) == approx(3)
    assert metrics.change(speed) == approx(end - start)


@given(damping=st.floats(0.2, 0.95), gain=st.sampled_from([-3.0, 1.0, 40.0]))
def test_a_second_order_step_matches_python_control(damping, gain):
    system = control.tf([gain * 2500], [1, 100 * damping, 2500])
    root = math.sqrt(1 - damping**2)
    step = gain * (1 - np.exp(-50 * damping * EVEN) * np.sin(50 * root * EVEN + math.acos(damping)) / root)
    expected = control.step_info(step, EVEN, final_output=system.dcgain())
    assert metrics.overshoot((EVEN, step)) == approx(100 * math.exp(-math.pi * damping / root), abs=1e-3)
    assert metrics.overshoot((EVEN, step), gain) == approx(expected["Overshoot"], abs=1e-9)
    assert metrics.rise_time((EVEN, step), gain) == approx(expected["RiseTime"], abs=1e-4)
    assert metrics.settling_time((EVEN, step), gain) == approx(expected["SettlingTime"], abs=1e-4)


@given(phase=st.floats(0, math.tau))
def test_a_limit_cycle_never_settles_wherever_the_window_ends(phase):
    chatter = series(lambda t: 1 - np.exp(-t / TAU) + 0.03 * np.sin(100 * t + phase))
    assert metrics.settling_time(chatter, 1, 0) is None
    assert metrics.recovery_time(chatter, 1, band=0.02) is None


def test_a_response_that_falls_short_gets_no_number():
    short = series(lambda t: 0.8 * (1 - np.exp(-t / TAU)))
    assert metrics.rise_time(short, 1) is None
    assert metrics.settling_time(short, 1) is None
    assert metrics.settling_time(series(lambda t: t)) is None


def test_a_load_step_gives_its_dip_and_recovery(time):
    speed = series(lambda t: 100 - 8 * t / TAU * np.exp(1 - t / TAU), time)
    assert metrics.dip(speed) == metrics.peak_deviation(speed, 100) == approx(8)
    assert metrics.nadir(speed) == approx(92)
    assert metrics.dip(200 - speed) == 0
    assert metrics.recovery_time(speed, band=8 * 4 * math.exp(-3)) == approx(4 * TAU, rel=1e-5)
    assert metrics.recovery_time(speed, tolerance=0.1) == 0


def test_a_sine_gives_its_mean_rms_and_ripple(time):
    current = series(lambda t: 3 + 2 * np.sin(10 * math.pi * t), time)
    assert [metrics.mean(current), metrics.final(current)] == approx([3, 3], rel=1e-5)
    assert metrics.rms(current) == approx(math.sqrt(11), rel=1e-5)
    assert metrics.ripple(current) == approx(4)
    assert metrics.ripple_rms(current) == approx(math.sqrt(2), rel=1e-5)
    assert metrics.iae(current, series(lambda t: 3 + 0 * t, time)) == approx(8 / math.pi, rel=1e-4)


def test_rocof_is_averaged_over_its_span(time):
    frequency = series(lambda t: 50 - 0.4 * (1 - np.exp(-t / TAU)), time)
    assert metrics.rocof(frequency, 0.02) == approx(0.4 * (1 - math.exp(-0.02 / TAU)) / 0.02, rel=1e-5)
    assert metrics.rocof(series(lambda t: 1.0 * (t > 1.01), time), 0.5) == approx(2)


def test_balanced_phases_give_their_power_and_voltage():
    def phases(peak, lag):
        return pd.DataFrame({k: peak * np.cos(314 * EVEN - lag - k * math.tau / 3) for k in range(3)}, EVEN)

    v, i = phases(310, 0), phases(20, 0.5)
    assert metrics.mean(metrics.active_power(v, i)) == approx(1.5 * 310 * 20 * math.cos(0.5))
    assert metrics.mean(metrics.reactive_power(v, i)) == approx(1.5 * 310 * 20 * math.sin(0.5))
    assert metrics.minimum(metrics.line_voltage(v + 99)) == approx(310 * math.sqrt(1.5))
    assert metrics.maximum(metrics.amplitude(i)) == approx(20)


def distorted(frequency, phase=0.0):
    def wave(t):
        angle = math.tau * frequency * t + phase
        return (
            7
            + 300 * np.sin(angle)
            + 6 * np.cos(2 * angle)
            + 9 * np.sin(5 * angle + 1)
            + 2 * np.sin(37 * angle)
        )

    return wave


@given(
    frequency=st.floats(42, 65), periods=st.floats(2, 12), phase=st.floats(0, math.tau), hint=st.booleans()
)
def test_thd_is_exact_off_nominal_and_over_part_periods(frequency, periods, phase, hint):
    voltage = series(distorted(frequency, phase)).loc[: periods / frequency]
    found = metrics.harmonics(voltage, 52 if hint else None)
    assert found.frequency == approx(frequency, rel=1e-6)
    assert found.amplitudes[[0, 1, 2, 3, 5, 37]] == approx([7, 300, 6, 0, 9, 2], abs=1e-3)
    assert found.thd == approx(100 * 11 / 300, rel=1e-4)


def test_thd_holds_across_a_change_of_recording_rate(time):
    assert metrics.thd(series(distorted(9.7), time).loc[:0.57]) == approx(100 * 11 / 300, rel=1e-4)


def test_a_square_wave_has_its_textbook_harmonics():
    square = series(lambda t: np.sign(np.sin(math.tau * 49.3 * t)), np.linspace(0, 0.11, 110_001))
    found = metrics.harmonics(square)
    assert found.thd == approx(100 * math.sqrt(sum(k**-2 for k in range(3, 50, 2))), rel=1e-3)
    assert found.distortion == approx(100 * math.sqrt(math.pi**2 / 8 - 1), rel=1e-3)


def test_switching_ripple_counts_as_distortion_but_not_as_a_low_harmonic():
    voltage = series(lambda t: np.sin(314.3 * t) + 0.02 * np.sin(62_000 * t), np.linspace(0, 0.1, 20_001))
    found = metrics.harmonics(voltage)
    assert (found.thd, found.distortion) == approx((0, 2), abs=1e-3)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: metrics.overshoot(series(np.ones_like)), "no step"),
        (lambda: metrics.rms(series(lambda t: np.where(t < 1, t, np.nan))), "not finite at 1 s"),
        (lambda: metrics.mean(series(np.sin).loc[5:]), "fewer than two rows"),
        (lambda: metrics.rocof(series(np.sin), 3), "shorter than the span"),
        (lambda: metrics.recovery_time(series(np.sin)), "no width"),
        (lambda: metrics.thd(series(np.ones_like)), "does not alternate"),
        (lambda: metrics.thd(series(lambda t: t)), "two periods"),
        (lambda: metrics.thd(series(distorted(50)).loc[:0.025]), "two periods"),
        (lambda: metrics.thd(series(distorted(50)), max_order=200), "up to order 99"),
        (lambda: metrics.thd(series(distorted(50)), fundamental=20), "no component near 20 Hz"),
    ],
)
def test_a_metric_without_meaning_says_why(call, reason):
    with pytest.raises(NoValueError, match=reason):
        call()


@pytest.mark.parametrize(
    ("signal", "advice"),
    [(pd.Series([1.0, 2.0]), "set_index"), (([0, 2, 1], [1, 2, 3]), "backwards"), ([1, 2], "pair of arrays")],
)
def test_a_signal_without_proper_times_is_refused(signal, advice):
    with pytest.raises(InputError, match=advice):
        metrics.mean(signal)


def test_the_manual_s_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})


def test_a_target_may_have_other_rows_and_a_longer_span():
    time = np.linspace(0, 1, 1001)
    ramp = pd.Series(time, index=time)
    assert metrics.iae(ramp.loc[0.25:0.75], ramp.iloc[::100]) == pytest.approx(0, abs=1e-15)
    assert metrics.iae(ramp.loc[0.25:0.75], ([0, 1], [1, 2])) == pytest.approx(0.5)
    lag = pd.Series(1 - np.exp(-time / 0.02), index=time).loc[:0.4]
    reference = pd.Series(np.where(time < 0.5, 1, 0.5), index=time)
    assert metrics.overshoot(lag, reference) == 0
    assert metrics.overshoot(lag, pd.Series(np.where(lag.index < 0.4, 1, 0.5), index=lag.index)) == 0
    assert metrics.settling_time(lag, reference) == pytest.approx(0.02 * np.log(50), rel=1e-3)


def test_a_response_that_still_creeps_has_no_overshoot():
    time = np.linspace(0, 1, 1001)
    assert metrics.overshoot((time, 1 - np.exp(-time / 0.5))) == 0


def test_a_complex_signal_is_refused():
    time = np.linspace(0, 1, 101)
    with pytest.raises(InputError, match="complex"):
        metrics.rms((time, np.exp(10j * time)))
