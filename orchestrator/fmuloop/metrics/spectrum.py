"""Harmonics by a least-squares fit of a Fourier series whose frequency is fitted too.

Unlike an FFT's bins, the fit needs no whole number of periods, no nominal frequency and no even rows. Rows
are weighted by a Hann window, which keeps what the series leaves out (switching ripple) from leaking in.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError
from fmuloop.metrics.trace import Array, NoValueError, Signal, as_trace

DEFAULT_ORDERS = 50
MIN_PERIODS = 1.9
MAX_ROWS = 1_000_001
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
    times, values = _centred_rows(signal)
    duration, gaps = times[-1] - times[0], np.diff(times)
    weights = (np.append(gaps, 0) + np.append(0, gaps)) * np.cos(np.pi * times / duration) ** 2
    weights /= weights.sum()

    frequency = _strongest_frequency(times, values - _dot(weights, values), fundamental)
    orders = min(_resolved_orders(frequency, times), ORDERS_WHILE_TUNING)
    for _ in range(MAX_ITERATIONS):
        step = _frequency_correction(times, values, weights, frequency, orders)
        frequency += max(-0.25 / duration, min(step, 0.25 / duration))
        if abs(step) * duration < 1e-9:
            break
    if frequency * duration < MIN_PERIODS:
        raise NoValueError("the window holds fewer than two periods")
    if abs(step) * duration > 1e-3:
        raise NoValueError("the signal has no steady fundamental")

    resolved = _resolved_orders(frequency, times)
    if resolved < (max_order or 2):
        raise NoValueError(f"the rows resolve harmonics only up to order {resolved}: record more finely")
    turn = np.exp(2j * np.pi * frequency * times)
    phasors = _fit(turn, values, weights, max_order or min(resolved, DEFAULT_ORDERS))
    rest = values - (phasors[0] + phasors[1] * turn).real
    amplitudes = np.abs(phasors)
    return Harmonics(
        frequency, amplitudes, 100 * math.sqrt(2 * _dot(weights, rest**2)) / float(amplitudes[1])
    )


def thd(signal: Signal, fundamental: float | None = None, max_order: int | None = None) -> float:
    """The RMS of orders 2 to `max_order`, in per cent of the fundamental's."""
    return harmonics(signal, fundamental, max_order).thd


def _dot(one: Array, other: Array) -> float:
    # Not BLAS: its threads cost more than they save here, and would fight a sweep's workers for the cores.
    return float(np.einsum("i,i", one, other))


def _centred_rows(signal: Signal) -> tuple[Array, Array]:
    pieces: list[Array] = []
    for times, values in as_trace(signal).pieces():
        pieces.append(np.vstack([times, values])[:, bool(pieces) :])
        if sum(piece.shape[1] for piece in pieces) > MAX_ROWS:
            raise NoValueError("a spectrum takes at most a million rows: narrow the window")
    times, values = np.hstack(pieces)
    if len(times) < 8:
        raise NoValueError("the window holds too few rows for a spectrum")
    if np.ptp(values) <= 1e-12 * np.abs(values).max():
        raise NoValueError("the signal does not alternate")
    return times - (times[0] + times[-1]) / 2, values


def _strongest_frequency(times: Array, values: Array, near: float | None) -> float:
    even, interval = np.linspace(times[0], times[-1], len(times), retstep=True)
    length = 2 << len(times).bit_length()
    sizes = np.abs(np.fft.rfft(np.interp(even, times, values) * np.hanning(len(times)), length))
    frequencies = np.fft.rfftfreq(length, float(interval))
    if near is None:
        return float(frequencies[np.argmax(sizes)])
    if near * (times[-1] - times[0]) < MIN_PERIODS * (1 - SEARCH_RANGE):
        raise NoValueError("the window holds fewer than two periods")
    nearby = np.where(np.abs(frequencies - near) <= SEARCH_RANGE * near + frequencies[1], sizes, 0)
    peak = int(np.argmax(nearby))
    if nearby[peak] < sizes[max(peak - 1, 0) : peak + 2].max() or nearby[peak] < 1e-3 * sizes.max():
        raise NoValueError(f"the signal has no component near {near:g} Hz")
    return float(frequencies[peak])


def _resolved_orders(frequency: float, times: Array) -> int:
    """The highest order that lies clear of its own alias."""
    duration = times[-1] - times[0]
    if frequency * duration < 1.5:
        raise NoValueError("the window holds fewer than two periods")
    return max(1, int((0.5 / np.diff(times).max() - 1 / duration) / frequency))


def _fit(turn: Phasors, values: Array, weights: Array, orders: int) -> Phasors:
    """The phasors c for which Re Σ c[k] turn^k is nearest to the values."""
    # Over orders -n to n the normal equations are Toeplitz, so no matrix of rows by orders is ever formed.
    moments, projections = [], []
    power = weights.astype(np.complex128)
    for order in range(2 * orders + 1):
        moments.append(power.sum())
        if order <= orders:
            projections.append(complex(_dot(values, power.real), _dot(values, power.imag)))
        power *= turn
    indices = np.arange(2 * orders + 1)
    both_ways = np.concatenate([np.conj(moments[:0:-1]), moments])
    gram = both_ways[2 * orders + indices - indices[:, None]]
    solution = np.linalg.solve(gram, np.concatenate([projections[:0:-1], np.conj(projections)]))
    phasors: Phasors = np.append(solution[orders], 2 * solution[orders + 1 :])
    return phasors


def _frequency_correction(
    times: Array, values: Array, weights: Array, frequency: float, orders: int
) -> float:
    """One Gauss-Newton step on the fundamental."""
    turn = np.exp(2j * np.pi * frequency * times)
    phasors = _fit(turn, values, weights, orders)
    residual = values - np.polyval(phasors[::-1], turn).real
    slope = -2 * np.pi * times * (phasors[1] * turn).imag
    return _dot(weights * slope, residual) / _dot(weights, slope**2)
