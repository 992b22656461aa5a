"""A signal over a window, read a piece at a time, so that a metric's memory does not grow with the run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError

ROWS_PER_PIECE = 500_000
TAIL = 0.1
"""The last part of a window, which stands for the steady state."""

Array: TypeAlias = NDArray[np.float64]
Piece: TypeAlias = tuple[Array, Array]
Signal: TypeAlias = Any
"""A pandas Series indexed by time in seconds, a pair of arrays (times, values), or a `Trace`."""


class NoValueError(InputError):
    """The metric has no meaning on this data; the message says why."""


@dataclass(frozen=True)
class Trace:
    read: Callable[[float, float], Piece]
    """The rows between two times, both included. They may lie outside the window."""
    edges: tuple[float, ...]
    """Times of rows that cut the window into pieces, from its first row to its last."""
    start: float
    """The instant from which durations count, at or just before the first row."""

    def pieces(self) -> Iterator[Piece]:
        """Times and values in order; each piece starts with the row that ended the one before."""
        if len(self.edges) == 2:
            yield self._only_piece
        else:
            yield from (self._finite(*pair) for pair in pairwise(self.edges))

    @cached_property
    def _only_piece(self) -> Piece:
        return self._finite(*self.edges)

    def _finite(self, start: float, stop: float) -> Piece:
        times, values = self.read(start, stop)
        if not (finite := np.isfinite(values)).all():
            raise NoValueError(f"the signal is not finite at {times[np.argmin(finite)]:.6g} s")
        return times, values

    @property
    def stop(self) -> float:
        return self.edges[-1]

    @property
    def duration(self) -> float:
        return self.stop - self.edges[0]

    @property
    def tail_start(self) -> float:
        return self.stop - TAIL * self.duration

    def first(self) -> float:
        return float(next(self.pieces())[1][0])

    def last(self) -> float:
        return float(self._finite(*self.edges[-2:])[1][-1])

    def at(self, times: Array) -> Array:
        """On a line between the rows, and level beyond the ends."""
        own_times, values = self.read(times[0], times[-1])
        if np.array_equal(own_times, times):
            return values
        if not len(own_times) or (own_times[0], own_times[-1]) != (times[0], times[-1]):
            own_times, values = self.read(-np.inf, np.inf)
        return np.interp(times, own_times, values)

    def held_until(self, time: float) -> float:
        """The last value up to `time`, unless it jumps just then: that step belongs to the next window."""
        start = max((edge for edge in self.edges[:-1] if edge < time), default=-np.inf)
        values = self._finite(start, time)[1]
        if not len(values):
            raise NoValueError("the target starts after the signal ends")
        return float(values[-2] if len(values) > 2 and values[-3] == values[-2] else values[-1])

    def map(self, function: Callable[[Array, Array], Array]) -> "Trace":
        """The trace of `function(times, values)`."""

        def read(start: float, stop: float) -> Piece:
            times, values = self._only_piece if (start, stop) == self.edges else self.read(start, stop)
            return times, function(times, values)

        return replace(self, read=read)

    def minus(self, other: "Trace | float") -> "Trace":
        if not isinstance(other, Trace):
            return self.map(lambda _, values: values - other)
        return self.map(lambda times, values: values - other.at(times))

    def integral(self, since: float = -np.inf) -> float:
        total = 0.0
        for times, values in self.pieces():
            if times[0] >= since:
                total += float(np.trapezoid(values, times))
            elif times[-1] > since:
                row = np.searchsorted(times, since, "right")
                total += float(np.trapezoid(values[row:], times[row:]))
                total += (np.interp(since, times, values) + values[row]) / 2 * (times[row] - since)
        return float(total)

    def smoothed(self, span: float) -> "Trace":
        """The mean over the last `span` seconds, or over what there is at the start of the recording."""

        def read(start: float, stop: float) -> Piece:
            times, values = self.read(start - 2 * span, stop)
            row = np.searchsorted(times, start)
            return times[row:], moving_mean(times, values, span)[row:]

        return replace(self, read=read)


def moving_mean(times: Array, values: Array, span: float) -> Array:
    area = np.concatenate([[0.0], np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2)])
    since = np.maximum(times - span, times[0])
    row = np.searchsorted(times, since, "right") - 1
    before = area[row] + (values[row] + np.interp(since, times, values)) / 2 * (since - times[row])
    mean: Array = np.divide(area - before, times - since, out=values.copy(), where=times > since)
    return mean


def piece_edges(batches: Iterable[Array]) -> tuple[float, ...]:
    """From the times of a window's rows. How those are cut into batches makes no difference."""
    edges: list[float] = []
    count, last = 0, 0.0
    for times in filter(len, batches):
        edges += times[-count % ROWS_PER_PIECE :: ROWS_PER_PIECE].tolist()
        count, last = count + len(times), float(times[-1])
    if not edges or edges[0] == last:
        raise NoValueError("the window holds fewer than two rows")
    return tuple(dict.fromkeys([*edges, last]))


def as_trace(signal: Signal) -> Trace:
    if isinstance(signal, Trace):
        return signal
    pair = signal if isinstance(signal, tuple) else (getattr(signal, "index", None), signal)
    times, values = (np.asarray(array) for array in pair)
    if times.ndim != 1 or times.shape != values.shape or times.dtype.kind not in "fium":
        raise InputError(
            "a signal is one pandas Series indexed by time, or a pair of arrays (times, values)."
        )
    if values.dtype.kind == "c":
        raise InputError("the signal is complex. Measure its size, or its real or imaginary part.")
    if hasattr(pair[0], "step") and not pair[0].name:
        raise InputError('this Series is indexed by row number. Use frame.set_index("time") first.')
    times = (
        times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times.astype(np.float64, copy=False)
    )
    if not (times[1:] >= times[:-1]).all():
        raise InputError("the signal's time runs backwards, or has a gap. Sort it, or drop those rows.")
    numbers = values.astype(np.float64, copy=False)

    def read(start: float, stop: float) -> Piece:
        rows = slice(np.searchsorted(times, start), np.searchsorted(times, stop, "right"))
        return times[rows], numbers[rows]

    edges = piece_edges([times])
    return Trace(read, edges, edges[0])
