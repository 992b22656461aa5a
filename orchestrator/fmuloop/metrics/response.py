"""Metrics in the time domain. Rows need not be evenly spaced, and durations count from the window's start.

A `target` is a number or another signal. Crossings are interpolated between rows.
"""

import math

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.metrics.trace import Array, NoValueError, Signal, Trace, as_trace

DEFAULT_TOLERANCE = 0.02


def deviation(signal: Signal, target: Signal | float | None) -> Trace:
    """The signal less its target; with no target, less its own first value."""
    trace = as_trace(signal)
    return trace.minus(trace.first() if target is None else _target(target))


def _target(target: Signal | float) -> Trace | float:
    return float(target) if isinstance(target, int | float | np.number) else as_trace(target)


def minimum(signal: Signal) -> float:
    return min(float(values.min()) for _, values in as_trace(signal).pieces())


def maximum(signal: Signal) -> float:
    return max(float(values.max()) for _, values in as_trace(signal).pieces())


def mean(signal: Signal) -> float:
    trace = as_trace(signal)
    return trace.integral() / trace.duration


def final(signal: Signal) -> float:
    """The mean over the last tenth of the window."""
    trace = as_trace(signal)
    return trace.integral(trace.tail_start) / (trace.stop - trace.tail_start)


def change(signal: Signal, initial: float | None = None) -> float:
    return final(deviation(signal, initial))


def rms(signal: Signal) -> float:
    return math.sqrt(mean(as_trace(signal).map(lambda _, values: values**2)))


def ripple(signal: Signal) -> float:
    """From peak to peak."""
    trace = as_trace(signal)
    return maximum(trace) - minimum(trace)


def ripple_rms(signal: Signal) -> float:
    """The RMS about the mean."""
    trace = as_trace(signal)
    return rms(trace.minus(mean(trace)))


def step_levels(signal: Signal, target: Signal | float | None, initial: float | None) -> tuple[float, float]:
    """Where a step starts and ends: by default the signal's first value and its `final` value."""
    trace = as_trace(signal)
    end = final(trace) if target is None else _target(target)
    if isinstance(end, Trace):
        end = end.held_until(trace.stop)
    return trace.first() if initial is None else initial, end


def _step_size(start: float, end: float) -> float:
    if math.isclose(start, end, rel_tol=1e-9):
        raise NoValueError("there is no step: the signal starts where it ends")
    return end - start


def _progress(signal: Signal, target: Signal | float | None, initial: float | None) -> Trace:
    """The response scaled to run from 0 to 1."""
    trace = as_trace(signal)
    start, end = step_levels(trace, target, initial)
    size = _step_size(start, end)
    return trace.map(lambda _, values: (values - start) / size)


def _crossing(times: Array, values: Array, row: int, level: float) -> float:
    """When the line from `row` to the next row passes `level`."""
    share = (level - values[row]) / (values[row + 1] - values[row])
    return float(times[row] + share * (times[row + 1] - times[row]))


def _first_reaches(trace: Trace, level: float) -> float | None:
    for times, values in trace.pieces():
        row = int(np.argmax(values >= level))
        if values[row] >= level:
            return _crossing(times, values, row - 1, level) if row else float(times[0])
    return None


def rise_time(
    signal: Signal, target: Signal | float | None = None, initial: float | None = None
) -> float | None:
    """From 10 % to 90 % of the step, up or down. None if it never gets there."""
    progress = _progress(signal, target, initial)
    low, high = _first_reaches(progress, 0.1), _first_reaches(progress, 0.9)
    return None if low is None or high is None else high - low


def overshoot(signal: Signal, target: Signal | float | None = None, initial: float | None = None) -> float:
    """How far the response passes its target, in per cent of the step."""
    progress = _progress(signal, target, initial)
    peak = maximum(progress)
    if target is None and peak == progress.last():
        return 0.0  # it has never turned back, and is above the tail's mean only because it still creeps
    return 100 * max(peak - 1, 0.0)


def _time_to_stay_within(error: Trace, band: float) -> float | None:
    if not band > 0:
        raise NoValueError("the band has no width: give it in the signal's unit")
    entered = error.start
    for times, values in error.pieces():
        if (outside := np.flatnonzero(np.abs(values) > band)).size:
            row = int(outside[-1])
            is_last = row == len(times) - 1
            entered = (
                times[-1] if is_last else _crossing(times, values, row, math.copysign(band, values[row]))
            )
    # An oscillation that merely passes through the band as the window ends has not settled.
    return None if entered > error.tail_start else float(entered - error.start)


def settling_time(
    signal: Signal,
    target: Signal | float | None = None,
    initial: float | None = None,
    *,
    band: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> float | None:
    """Until the response stays within ±`band` of its target, or else within `tolerance` times the step.

    None unless it then stays there for at least the last tenth of the window.
    """
    trace = as_trace(signal)
    start, end = step_levels(trace, target, initial)
    width = tolerance * abs(_step_size(start, end)) if band is None else band
    return _time_to_stay_within(trace.minus(end), width)


def recovery_time(
    signal: Signal,
    target: Signal | float | None = None,
    *,
    band: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> float | None:
    """As `settling_time`, but the target defaults to the first value and `tolerance` is a share of it."""
    trace = as_trace(signal)
    if band is None:
        band = tolerance * abs(trace.first() if target is None else step_levels(trace, target, None)[1])
    return _time_to_stay_within(deviation(trace, target), band)


def steady_error(signal: Signal, target: Signal | float) -> float:
    """The size of the mean error over the last tenth of the window."""
    return abs(final(deviation(signal, target)))


def dip(signal: Signal, target: Signal | float | None = None) -> float:
    """How far the signal falls below its target, which defaults to its first value."""
    return max(0.0, -minimum(deviation(signal, target)))


def _error_size(signal: Signal, target: Signal | float | None) -> Trace:
    return deviation(signal, target).map(lambda _, values: np.abs(values))


def peak_deviation(signal: Signal, target: Signal | float | None = None) -> float:
    """The greatest distance either way from the target, which defaults to the first value."""
    return maximum(_error_size(signal, target))


def iae(signal: Signal, target: Signal | float) -> float:
    """∫ |e| dt."""
    return _error_size(signal, target).integral()


def itae(signal: Signal, target: Signal | float) -> float:
    """∫ t |e| dt."""
    size = _error_size(signal, target)
    return size.map(lambda times, values: (times - size.start) * values).integral()


def nadir(frequency: Signal) -> float:
    """The lowest frequency reached."""
    return minimum(frequency)


def rocof(frequency: Signal, span: float) -> float:
    """The greatest rate of change either way, averaged over any `span` seconds inside the window."""
    trace = as_trace(frequency)
    if not span > 0:
        raise InputError("the span must be above zero.")
    if span > trace.duration * (1 + 1e-9):
        raise NoValueError("the window is shorter than the span")
    greatest = 0.0
    for own_times, _ in trace.pieces():
        times, values = trace.read(max(own_times[0] - 2 * span, trace.edges[0]), own_times[-1])
        # Between rows the signal is a line, so the steepest span starts or ends on a row.
        for shift in (span, -span):
            inside = (times + shift >= times[0] - 1e-9 * span) & (times + shift <= times[-1] + 1e-9 * span)
            steps = np.interp(times[inside] + shift, times, values) - values[inside]
            greatest = max(greatest, float(np.abs(steps).max(initial=0.0)))
    return greatest / span
