"""The terms of a signal. A value depends on the time alone, so not on how a run is divided.

A term is smooth between its edges. Once a piece is selected it is valid up to and including its end, so that
a step which ends on an edge sees the value from the left.

The blocks that stand for signals in an exported system compile these functions too.
"""

import math

import numpy as np

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.layout import Shape, Term

# A breakpoint that rounding has put just after an instant belongs to that instant.
ROUNDING = 1e-13
NOISE_ROUNDING = 1e-6  # of the time for which a noise value holds
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@kernel
def _chirp(term: Term, elapsed: float) -> float:
    if term.logarithmic:
        cycles = term.frequency * math.expm1(term.sweep_rate * elapsed) / term.sweep_rate
    else:
        cycles = elapsed * (term.frequency + term.sweep_rate * elapsed / 2)
    return math.sin(2 * math.pi * cycles + term.phase)


@kernel
def _uniform(seed: int, count: int) -> float:
    """Value number `count` of the SplitMix64 sequence, in (0, 1]."""
    bits = np.uint64(seed) + np.uint64(count) * _STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_FACTOR
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_FACTOR
    return (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 1.0) * 2.0**-53


@kernel
def _gaussian(seed: int, count: int) -> float:
    radius = math.sqrt(-2 * math.log(_uniform(seed, 2 * count + 1)))
    return radius * math.cos(2 * math.pi * _uniform(seed, 2 * count + 2))


@kernel
def _select_row(term: Term, now: float) -> None:
    times, values, last = term.times, term.values, len(term.times) - 1
    while term.cursor < last and times[term.cursor + 1] <= now:
        term.cursor += 1
    row = term.cursor
    term.level, term.varies = values[row], False
    if now < times[row]:
        term.next_edge = times[row]
    elif row == last:
        term.next_edge = math.inf
    else:
        term.next_edge = times[row + 1]
        term.varies = term.shape == Shape.LINEAR_TABLE and values[row + 1] != values[row]


@kernel
def _select_wave(term: Term, now: float) -> None:
    term.level, term.varies = 0.0, False
    if not term.start <= now < term.stop:
        term.next_edge = term.start if now < term.start else math.inf
    elif term.shape == Shape.CHIRP:
        term.varies, term.next_edge = True, term.stop
    else:
        count = int((now - term.start) * term.frequency + NOISE_ROUNDING)
        term.level = term.amplitude * _gaussian(term.seed, count)
        term.next_edge = min(term.start + (count + 1) / term.frequency, term.stop)


@inlined
def select_piece(term: Term, time: float) -> None:
    """The one that is in force from `time` on. Times must not go back."""
    now = time + abs(time) * ROUNDING
    if now >= term.next_edge or term.shape == Shape.NOISE:
        if term.shape <= Shape.LINEAR_TABLE:
            _select_row(term, now)
        else:
            _select_wave(term, now)


@inlined
def piece_value(term: Term, time: float) -> float:
    if not term.varies:
        return term.level
    if term.shape == Shape.CHIRP:
        return term.amplitude * _chirp(term, time - term.start)
    times, values, row = term.times, term.values, term.cursor
    share = min(max((time - times[row]) / (times[row + 1] - times[row]), 0.0), 1.0)
    return float(values[row] + share * (values[row + 1] - values[row]))


@kernel
def relative_rate(term: Term, time: float) -> float:
    """How fast a piece that varies can change at that time, in amplitudes per second."""
    if term.shape == Shape.LINEAR_TABLE:
        row = term.cursor
        rise = term.values[row + 1] - term.values[row]
        return float(abs(rise) / term.amplitude / (term.times[row + 1] - term.times[row]))
    sweep = term.sweep_rate * (time - term.start)
    return 2 * math.pi * abs(term.frequency * math.exp(sweep) if term.logarithmic else term.frequency + sweep)


@inlined
def add_terms(value: float, terms: list[Term], time: float) -> float:
    for term in terms:
        select_piece(term, time)
        value += piece_value(term, time)
    return value
