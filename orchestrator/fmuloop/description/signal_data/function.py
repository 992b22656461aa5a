"""Turn a Python function of time into a table, which the compiled master can follow between samples."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.blocks.tracebacks import describe
from fmuloop.description.signal_data.samples import Floats

MAX_CALLS = 20_000_000
PARTS_PER_SAMPLE = 4
MIN_PARTS = 20_000
_GOLDEN_SECTION = (3 - math.sqrt(5)) / 2
"""Where an interval is probed. At its middle, a wave that fits it would look like a straight line."""


def sample_instants(start: float, stop: float, periods: Iterable[Fraction]) -> Floats:
    """Each is the float nearest to its true value, so that `t >= 0.3` holds at the instant 0.3."""
    counts = {period: math.ceil((stop - start) / period) + 1 for period in periods}
    _check_calls(sum(counts.values()))
    grids = [
        np.arange(count, dtype=float) * each.numerator / each.denominator for each, count in counts.items()
    ]
    instants = np.unique(np.concatenate(grids)) + start
    instants = (
        np.round(instants, 14 - math.ceil(math.log10(max(abs(start), abs(stop))))) if start else instants
    )
    # The function may be undefined after the run, as an interpolation of data is.
    return np.append(np.unique(instants[instants < stop]), stop)


def held_table(function: Callable[[float], Any], instants: Floats) -> tuple[Floats, Floats]:
    return _without_flat_rows(instants, _evaluate(function, instants))


def linear_table(
    function: Callable[[float], Any], instants: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Exact at the instants, and within `tolerance` of the peak elsewhere. A jump has two rows."""
    parts = max(PARTS_PER_SAMPLE, math.ceil(MIN_PARTS / len(instants)))
    _check_calls(2 * parts * len(instants))
    times = np.append(
        instants[:-1, None] + np.diff(instants)[:, None] * np.arange(parts) / parts, instants[-1]
    )
    values = _evaluate(function, times)
    if not np.array_equal(values[:100], _evaluate(function, times[:100])):
        raise InputError(
            "it gives different values for the same time. Use a noise signal, or set hold = true to call it "
            "once per sample."
        )
    # A change within this time is a jump. It is longer than the master's allowance for rounding.
    shortest = max(1e-9 * np.diff(instants).max(), 4e-12 * np.abs(instants).max())
    times, values, allowed = _refine(function, times, values, tolerance / 3, shortest)
    is_jump = (np.diff(times) <= shortest) & (np.abs(np.diff(values)) > allowed)
    is_kept = np.isin(times, instants) | np.append(is_jump, False) | np.append(False, is_jump)
    _keep_what_lines_miss(times, values, is_kept, allowed)
    jumps = np.flatnonzero(is_jump & ~np.append(is_jump[1:], False) & ~np.append(False, is_jump[:-1]))
    times[jumps] = times[jumps + 1]
    return _without_flat_rows(times[is_kept], values[is_kept])


def _refine(
    function: Callable[[float], Any], times: Floats, values: Floats, tolerance: float, shortest: float
) -> tuple[Floats, Floats, float]:
    """Split each interval until a straight line fits it. Also returns the error that was allowed."""
    found, peak = [(times, values)], np.abs(values).max()
    intervals = np.array([times[:-1], times[1:], values[:-1], values[1:]])
    while intervals.size:
        _check_calls(sum(len(each) for each, _ in found) + intervals.shape[1])
        begin, end, first, last = intervals
        probes = begin + _GOLDEN_SECTION * (end - begin)
        found.append((probes, probed := _evaluate(function, probes)))
        peak = max(peak, np.abs(probed).max())
        is_bent = np.abs(probed - first - _GOLDEN_SECTION * (last - first)) > tolerance * peak
        halves = np.array([begin, probes, first, probed]), np.array([probes, end, probed, last])
        intervals = np.hstack([half[:, is_bent] for half in halves])
        intervals = intervals[:, intervals[1] - intervals[0] > shortest]
    times, values = np.hstack(found)
    times, order = np.unique(times, return_index=True)
    return times, values[order], float(tolerance * peak)


def _keep_what_lines_miss(times: Floats, values: Floats, is_kept: Any, allowed: float) -> None:
    """The Douglas-Peucker algorithm. The integrator stops at every row, so fewer rows run faster."""
    while True:
        errors = np.abs(values - np.interp(times, times[is_kept], values[is_kept]))
        worst = np.maximum.reduceat(errors, np.flatnonzero(is_kept))[np.cumsum(is_kept) - 1]
        if not (is_missed := (errors > allowed) & (errors == worst)).any():
            return
        is_kept |= is_missed


def _without_flat_rows(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    changes = np.diff(values) != 0
    is_kept = np.append(True, changes) | np.append(changes, True)
    return times[is_kept], values[is_kept]


def _evaluate(function: Callable[[float], Any], times: Floats) -> Floats:
    values = np.empty(len(times))
    for index, t in enumerate(times.tolist()):
        try:
            value = function(t)
        except Exception as error:
            raise InputError(f"its function fails at t = {t:.12g} s: {describe(error)}") from error
        if not isinstance(value, float | int) and not (
            np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
        ):
            raise InputError(f"its function gives {value!r} at t = {t:.12g} s, and not one real number.")
        values[index] = value
    if not (is_finite := np.isfinite(values)).all():
        row = is_finite.argmin()
        raise InputError(f"its function gives {values[row]} at t = {times[row]:.12g} s.")
    return values


def _check_calls(count: int) -> None:
    if count > MAX_CALLS:
        raise InputError(
            f"following its function would take over {MAX_CALLS:,} calls. Shorten the run, use a sine or a "
            "ramp signal, or set hold = true to call it only at the samples."
        )
