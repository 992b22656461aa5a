"""The value of a signal at an instant. It depends on the time alone, so not on how a run is divided.

The blocks that stand for signals in an exported system compile these functions too.
"""

import math

import numpy as np

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.layout import Shape, Signal, Term

# A breakpoint that rounding has put just after an instant belongs to that instant.
ROUNDING = 1e-13
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inlined
def _table(term: Term, time: float) -> float:
    times, values, last = term.times, term.values, len(term.times) - 1
    while term.cursor < last and times[term.cursor + 1] <= time + abs(time) * ROUNDING:
        term.cursor += 1
    row = term.cursor
    if term.shape == Shape.HELD_TABLE or row == last or time <= times[row]:
        return float(values[row])
    share = (time - times[row]) / (times[row + 1] - times[row])
    return float(values[row] + share * (values[row + 1] - values[row]))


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
def _gaussian(term: Term, elapsed: float) -> float:
    count = 2 * int(elapsed * term.frequency + 1e-6)
    radius = math.sqrt(-2 * math.log(_uniform(term.seed, count + 1)))
    return radius * math.cos(2 * math.pi * _uniform(term.seed, count + 2))


@inlined
def signal_value(signal: Signal, time: float) -> float:
    value = signal.constant
    for term in signal.terms:
        if term.shape <= Shape.LINEAR_TABLE:
            value += _table(term, time)
        elif term.start <= time + abs(time) * ROUNDING < term.stop:
            elapsed = time - term.start
            wave = _chirp(term, elapsed) if term.shape == Shape.CHIRP else _gaussian(term, elapsed)
            value += term.amplitude * wave
    return value
