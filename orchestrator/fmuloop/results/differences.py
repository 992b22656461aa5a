"""How far the signals of two runs of one experiment lie apart."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fmuloop.results.rows import Table
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import Comparison, SignalDifference


def compare_levels(runs: Sequence[StoredRun]) -> Comparison:
    """Each run against the first run of the same scenario and variant."""
    by_case = {(run.summary.scenario, run.summary.variant): run for run in reversed(runs)}
    differences = {
        run.name: signal_differences(run, reference)
        for run in runs
        if (reference := by_case[run.summary.scenario, run.summary.variant]) is not run
    }
    return Comparison(reference=runs[0].summary.fidelity, differences=differences)


def signal_differences(run: StoredRun, reference: StoredRun) -> dict[str, SignalDifference]:
    """For each column of both: the largest difference, its RMS over time, and the reference's peak."""
    names = [name for name in reference.summary.columns if name in run.summary.columns]
    worst, integrals, peaks, last_squares = (np.zeros(len(names)) for _ in range(4))
    first_time = last_time = math.nan
    for ours, theirs in _paired(run.rows.batches(names), reference.rows.batches(names)):
        if math.isnan(first_time):
            first_time = last_time = ours["time"][0]
        gaps, last_time = np.diff(ours["time"], prepend=last_time), ours["time"][-1]
        weights = (gaps + np.append(gaps[1:], 0)) / 2  # the trapezoidal rule
        for index, name in enumerate(names):
            expected = theirs[name].astype(float)
            difference = ours[name] - expected
            worst[index] = max(worst[index], np.abs(difference).max())
            peaks[index] = max(peaks[index], np.abs(expected).max())
            squares = np.square(difference)
            integrals[index] += last_squares[index] * gaps[0] / 2 + np.einsum("i,i", weights, squares)
            last_squares[index] = squares[-1]
    if math.isnan(first_time):
        return {}
    rms = np.sqrt(integrals / (last_time - first_time)) if last_time > first_time else worst
    return {
        name: SignalDifference(max=worst[index], rms=rms[index], peak=peaks[index])
        for index, name in enumerate(names)
    }


def _paired(first: Iterator[Table], second: Iterator[Table]) -> Iterator[tuple[Table, Table]]:
    """Batches of equal length, until the shorter run ends."""
    left, right = next(first, None), next(second, None)
    while left and right:
        size = min(len(left["time"]), len(right["time"]))
        yield _rows(left, slice(size)), _rows(right, slice(size))
        left = _rows(left, slice(size, None)) if size < len(left["time"]) else next(first, None)
        right = _rows(right, slice(size, None)) if size < len(right["time"]) else next(second, None)


def _rows(table: Table, chosen: slice) -> Table:
    return {name: column[chosen] for name, column in table.items()}
