"""Blocks that do in an exported system what the master does here: make signals, and modulate."""

import math
from typing import Any

import numpy as np

from fmuloop.blocks.api import Block, Input, Output, State, field
from fmuloop.master.layout import Shape, Signal, Term

MOST_POINTS = 200_000  # an exported block copies its memory at every sample
ROUNDING = 1e-13
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIXING = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


class _Term(Block):
    """One term of a signal, by the laws of master/waveforms.py, whose kernels a block cannot call."""

    term: object

    def setup(self) -> None:
        term = self.term
        assert isinstance(term, Term)
        self.shape, self.seed, self.is_logarithmic = int(term.shape), int(term.seed), bool(term.logarithmic)
        table = (term.times, term.values) if term.shape <= Shape.LINEAR_TABLE else ([0.0], [0.0])
        self.times, self.values = (np.array(column, float) for column in table)
        if len(self.times) > MOST_POINTS:
            raise ValueError(
                f"it has {len(self.times):,} points, and the limit is {MOST_POINTS:,}. Thin it out."
            )
        self.start, self.stop, self.amplitude = term.start, term.stop, term.amplitude
        self.frequency, self.sweep_rate, self.phase = term.frequency, term.sweep_rate, term.phase
        self.row = 0
        self.term = None  # blocks in one list may not hold different objects

    def at(self, t: float) -> float:
        now = t + abs(t) * ROUNDING
        if self.shape <= Shape.LINEAR_TABLE:
            while self.row + 1 < len(self.times) and self.times[self.row + 1] <= now:
                self.row += 1
            row = self.row
            if self.shape == Shape.HELD_TABLE or row + 1 == len(self.times) or t <= self.times[row]:
                return float(self.values[row])
            share = (t - self.times[row]) / (self.times[row + 1] - self.times[row])
            return float(self.values[row] + share * (self.values[row + 1] - self.values[row]))
        if not self.start <= now < self.stop:
            return 0.0
        age = t - self.start
        if self.shape == Shape.NOISE:
            count = 2 * int(age * self.frequency + 1e-6)
            radius = math.sqrt(-2 * math.log(self.uniform(count + 1)))
            return self.amplitude * (radius * math.cos(math.tau * self.uniform(count + 2)))
        turns = age * (self.frequency + self.sweep_rate * age / 2)
        if self.is_logarithmic:
            turns = self.frequency * math.expm1(self.sweep_rate * age) / self.sweep_rate
        return self.amplitude * math.sin(math.tau * turns + self.phase)

    def uniform(self, count: int) -> float:
        state = np.uint64(self.seed) + np.uint64(count) * _STRIDE
        for shift, factor in _MIXING:
            state = (state ^ (state >> shift)) * factor
        return (float((state ^ (state >> np.uint64(31))) >> np.uint64(11)) + 1) / 2.0**53


class SignalSource(Block):
    """A signal of an experiment."""

    signal: object

    def setup(self) -> None:
        assert isinstance(self.signal, Signal)
        terms = list(self.signal.terms) or [Term(shape=Shape.HELD_TABLE, times=[0.0], values=[0.0])]
        self.constant = self.signal.constant
        self.terms = [_Term(term=term) for term in terms]

    def step(self, t: float, dt: float) -> None:
        total = self.constant
        for term in self.terms:
            total += term.at(t)
        self.value = total


def signal_source(kind: type, unit: str) -> type[Block]:
    """The block whose output, `value`, has this type and unit."""
    output: Any = Output
    body = {"__annotations__": {"value": output[kind]}, "value": field(unit=unit), "__module__": __name__}
    return type(Block)("SignalSource", (SignalSource,), body)  # type: ignore[no-any-return,misc]


class PwmLeg(Block):
    """One leg of a centre-aligned modulator, which runs a whole number of times a carrier period.

    An ideal leg gives its mean over each step, so that its volt-seconds are exact. Any other has its edges
    and its dead time rounded to whole steps.
    """

    steps: int = field(20, description="Steps a carrier period", min=2)
    double_update: bool = field(False, description="Take a new duty in the middle of the period too")
    dead_steps: int = field(0, description="Steps for which both switches are off after an edge", min=0)
    is_ideal: bool = True
    duty: Input = 0.5
    gate: Output = field(description="1, 0, or 0.5 while both switches are off")
    upper: Output
    lower: Output
    position: State[int]
    half_width: State
    dead_steps_left: State[int]
    was_on: State[bool]

    def step(self, t: float, dt: float) -> None:
        centre = self.steps / 2
        if self.position == 0 or (self.double_update and self.position == centre):
            self.half_width = min(max(self.duty, 0.0), 1.0) * centre
        share = min(max(self.half_width - abs(self.position + 0.5 - centre) + 0.5, 0.0), 1.0)
        self.position = (self.position + 1) % self.steps
        if not self.is_ideal:
            is_on = share >= 0.5
            self.dead_steps_left = (
                self.dead_steps if is_on != self.was_on else max(self.dead_steps_left - 1, 0)
            )
            self.was_on, share = is_on, 1.0 if is_on else 0.0
        self.upper = 0.0 if self.dead_steps_left else share
        self.lower = 0.0 if self.dead_steps_left else 1 - share
        self.gate = (1 + self.upper - self.lower) / 2
