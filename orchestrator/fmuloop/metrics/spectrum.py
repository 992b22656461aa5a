"""Harmonics by a least-squares fit of a Fourier series whose frequency is fitted too.

Unlike an FFT's bins, the fit needs no whole number of periods, no nominal frequency and no even rows. Rows
are weighted by a Hann window, which keeps what the series leaves out (switching ripple) from leaking in.
The fit only adds up sums over the rows, so a long window is read a piece at a time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError
from fmuloop.metrics.trace import Array, NoValueError, Signal, Trace, as_trace

DEFAULT_ORDERS = 50
MIN_PERIODS = 1.9
MAX_SEARCH_POINTS = 2**20 - 1
SEARCH_RANGE = 0.25
ORDERS_WHILE_TUNING = 15
MAX_ITERATIONS = 40

Phasors = NDArray[np.complex128]


class Harmonics(NamedTuple):
    frequency: float
    """Of the fundamental, in Hz."""
    amplitudes: Array
    """Peak values by order; order 0 is the size of the mean."""
    distortion: float
    """The RMS of all but the mean and the fundamental, in per cent of the fundamental's."""

    @property
    def thd(self) -> float:
        return 100 * float(np.linalg.norm(self.amplitudes[2:]) / self.amplitudes[1])


def harmonics(signal: Signal, fundamental: float | None = None, max_order: int | None = None) -> Harmonics:
    """The harmonics of the strongest component, or of the strongest within 25 % of `fundamental` Hz.

    Orders run to `max_order`: by default to 50, or as far as the rows resolve.
    """
    if (fundamental is not None and not fundamental > 0) or (max_order is not None and max_order < 1):
        raise InputError("fundamental and max_order must be above zero.")
    window = _Window(as_trace(signal))
    duration = window.duration
    frequency = _strongest_frequency(window, fundamental)
    orders = min(_resolved_orders(frequency, window), ORDERS_WHILE_TUNING)
    for _ in range(MAX_ITERATIONS):
        step = _frequency_correction(window, frequency, orders)
        frequency += max(-0.25 / duration, min(step, 0.25 / duration))
        if abs(step) * duration < 1e-9:
            break
    if frequency * duration < MIN_PERIODS:
        raise NoValueError("the window holds fewer than two periods")
    if abs(step) * duration > 1e-3:
        raise NoValueError("the signal has no steady fundamental")

    resolved = _resolved_orders(frequency, window)
    if resolved < (max_order or 2):
        raise NoValueError(f"the rows resolve harmonics only up to order {resolved}: give a shorter interval")
    phasors = _fit(window, frequency, max_order or min(resolved, DEFAULT_ORDERS))
    rest = sum(
        _dot(weights, (values - (phasors[0] + phasors[1] * turn).real) ** 2)
        for _, values, weights, turn in window.turning(frequency)
    )
    amplitudes = np.abs(phasors)
    return Harmonics(frequency, amplitudes, 100 * math.sqrt(2 * rest / window.weight) / float(amplitudes[1]))


def thd(signal: Signal, fundamental: float | None = None, max_order: int | None = None) -> float:
    """The RMS of orders 2 to `max_order`, in per cent of the fundamental's."""
    return harmonics(signal, fundamental, max_order).thd


def _dot(one: Array, other: Array) -> float:
    # Not BLAS: its threads cost more than they save here, and would fight a sweep's workers for the cores.
    return float(np.einsum("i,i", one, other))


class _Window:
    """The rows of a trace, with their times counted from its middle."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.duration = trace, trace.duration
        self._kept = list(self._weighted()) if len(trace.edges) == 2 else None
        self.rows, self.longest_gap, self.weight = 1, 0.0, 0.0
        total, lowest, highest = 0.0, math.inf, -math.inf
        for times, values, weights in self.pieces():
            self.rows += len(times) - 1
            self.longest_gap = max(self.longest_gap, float(np.diff(times).max()))
            self.weight += float(weights.sum())
            total += _dot(weights, values)
            lowest, highest = min(lowest, values.min()), max(highest, values.max())
        if self.rows < 8:
            raise NoValueError("the window holds too few rows for a spectrum")
        if highest - lowest <= 1e-12 * max(highest, -lowest):
            raise NoValueError("the signal does not alternate")
        self.mean = total / self.weight

    def _weighted(self) -> Iterator[tuple[Array, Array, Array]]:
        for own_times, values in self._trace.pieces():
            times, gaps = own_times - (self._trace.stop - self.duration / 2), np.diff(own_times)
            taper = np.cos(np.pi * times / self.duration) ** 2
            yield times, values, (np.append(gaps, 0) + np.append(0, gaps)) * taper

    def pieces(self) -> Iterator[tuple[Array, Array, Array]]:
        """Times, values and weights."""
        return iter(self._kept or self._weighted())

    def turning(self, frequency: float) -> Iterator[tuple[Array, Array, Array, Phasors]]:
        """As `pieces`, with the unit phasor of that frequency at each row."""
        for times, values, weights in self.pieces():
            yield times, values, weights, np.exp(2j * np.pi * frequency * times)

    def resampled(self, count: int) -> Array:
        """The signal less its mean, at `count` evenly spaced times."""
        even, result = np.linspace(-self.duration / 2, self.duration / 2, count), np.zeros(count)
        for times, values, _ in self.pieces():
            within = slice(even.searchsorted(times[0]), even.searchsorted(times[-1], "right"))
            result[within] = np.interp(even[within], times, values) - self.mean
        return result


def _fft_sizes(values: Array, duration: float) -> tuple[Array, Array]:
    """The frequencies and sizes in evenly spaced values."""
    length = 2 << len(values).bit_length()
    sizes = np.abs(np.fft.rfft(values * np.hanning(len(values)), length))
    return np.asarray(np.fft.rfftfreq(length, duration / (len(values) - 1)), np.float64), sizes


def _strongest_frequency(window: _Window, near: float | None) -> float:
    frequencies, sizes = _fft_sizes(window.resampled(min(window.rows, MAX_SEARCH_POINTS)), window.duration)
    if window.rows > MAX_SEARCH_POINTS:
        # That search has skipped rows, so it may see an alias. The first piece shows whether it can.
        times, values, _ = next(window.pieces())
        even = np.interp(np.linspace(times[0], times[-1], len(times)), times, values)
        all_frequencies, all_sizes = _fft_sizes(even - even.mean(), times[-1] - times[0])
        if max(all_frequencies[np.argmax(all_sizes)], near or 0) > 0.7 * frequencies[-1]:
            raise NoValueError("the window holds too many periods for a spectrum: narrow it")
    if near is None:
        return float(frequencies[np.argmax(sizes)])
    if near * window.duration < MIN_PERIODS * (1 - SEARCH_RANGE):
        raise NoValueError("the window holds fewer than two periods")
    nearby = np.where(np.abs(frequencies - near) <= SEARCH_RANGE * near + frequencies[1], sizes, 0)
    peak = int(np.argmax(nearby))
    if nearby[peak] < sizes[max(peak - 1, 0) : peak + 2].max() or nearby[peak] < 1e-3 * sizes.max():
        raise NoValueError(f"the signal has no component near {near:g} Hz")
    return float(frequencies[peak])


def _resolved_orders(frequency: float, window: _Window) -> int:
    """The highest order that lies clear of its own alias."""
    duration = window.duration
    if frequency * duration < 1.5:
        raise NoValueError("the window holds fewer than two periods")
    return max(1, int((0.5 / window.longest_gap - 1 / duration) / frequency))


def _fit(window: _Window, frequency: float, orders: int) -> Phasors:
    """The phasors c for which Re Σ c[k] turn^k is nearest to the values."""
    # Over orders -n to n the normal equations are Toeplitz, so no matrix of rows by orders is ever formed.
    moments, projections = np.zeros(2 * orders + 1, complex), np.zeros(orders + 1, complex)
    for _, values, weights, turn in window.turning(frequency):
        power = weights.astype(np.complex128)
        for order in range(2 * orders + 1):
            moments[order] += power.sum()
            if order <= orders:
                projections[order] += complex(_dot(values, power.real), _dot(values, power.imag))
            power *= turn
    indices = np.arange(2 * orders + 1)
    both_ways = np.concatenate([np.conj(moments[:0:-1]), moments])
    gram = both_ways[2 * orders + indices - indices[:, None]]
    solution = np.linalg.solve(gram, np.concatenate([projections[:0:-1], np.conj(projections)]))
    phasors: Phasors = np.append(solution[orders], 2 * solution[orders + 1 :])
    return phasors


def _frequency_correction(window: _Window, frequency: float, orders: int) -> float:
    """One Gauss-Newton step on the fundamental."""
    phasors, gradient, curvature = _fit(window, frequency, orders), 0.0, 0.0
    for times, values, weights, turn in window.turning(frequency):
        residual = values - np.polyval(phasors[::-1], turn).real
        slope = -2 * np.pi * times * (phasors[1] * turn).imag
        gradient += _dot(weights * slope, residual)
        curvature += _dot(weights, slope**2)
    return gradient / curvature
