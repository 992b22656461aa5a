"""Fewer rows for a plot. Each bin keeps its lowest and highest row, so peaks and envelopes stay true."""

import math

import numpy as np

from fmuloop.metrics.trace import Array, Piece, moving_mean


class Decimator:
    """Takes a signal in batches, and keeps about `points` of its rows between two times."""

    def __init__(self, start: float, stop: float, rows: int, points: int) -> None:
        self._start, self._stop, self._points = start, stop, points
        self._edges = np.linspace(start, stop, points // 4)
        self._stride = 1 if rows <= points else math.ceil(4 * rows / points)
        self._kept = [(np.empty(0), np.empty(0))]

    def add(self, times: Array, values: Array) -> None:
        first, last = np.searchsorted(times, self._start), np.searchsorted(times, self._stop, "right")
        if last > first:
            rows = slice(max(first - 1, 0), last + 1)
            self._kept.append(self._extremes(times[rows], values[rows], self._stride))

    def result(self) -> Piece:
        times, values = (np.concatenate(arrays) for arrays in zip(*self._kept, strict=True))
        # Every batch adds its two ends, so many small batches call for a second pass.
        if len(times) > 1.2 * self._points:
            return self._extremes(times, values, math.ceil(4 * len(times) / self._points))
        return times, values

    def _extremes(self, times: Array, values: Array, stride: int) -> Piece:
        if stride == 1:
            return times.copy(), values.copy()
        # Bins end after a time and after a count of rows, so a finely recorded stretch keeps more detail.
        count = len(times)
        starts = np.union1d(np.searchsorted(times[:-1], self._edges), np.arange(0, count, stride))
        sizes = np.diff(starts, append=count)
        keep = np.zeros(count, bool)
        keep[[0, -1]] = True
        for extreme in (np.fmin, np.fmax):
            hits = np.append(
                np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), sizes)), count - 1
            )
            keep[hits[np.searchsorted(hits, starts)]] = True
        return times[keep], values[keep]


class MeanDecimator(Decimator):
    """As `Decimator`, of the mean over a period centred on each time."""

    def __init__(self, start: float, stop: float, rows: int, points: int, period: float) -> None:
        super().__init__(start, stop, rows, points)
        self._period = period
        self._earlier = (np.empty(0), np.empty(0))

    def add(self, times: Array, values: Array) -> None:
        known = len(self._earlier[0])
        times, values = np.append(self._earlier[0], times), np.append(self._earlier[1], values)
        super().add(times[known:] - self._period / 2, moving_mean(times, values, self._period)[known:])
        row = max(int(np.searchsorted(times, times[-1] - self._period)) - 1, 0)
        self._earlier = times[row:].copy(), values[row:].copy()
