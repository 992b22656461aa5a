"""Blocks that do in an exported system what the master does here: make signals, and modulate."""

from typing import Any

import numpy as np

from fmuloop.blocks.api import Block, Input, Output, State, field
from fmuloop.simulation.master.layout import Shape, Signal, Term
from fmuloop.simulation.master.waveforms import signal_value

MAX_POINTS = 200_000  # an exported block copies its memory at every sample


class _Term(Block):
    """The fields of a term of a signal, in a block's memory."""

    term: object

    def setup(self) -> None:
        term = self.term
        assert isinstance(term, Term)
        for name, member in Term.members.items():
            if not member.is_sequence:
                setattr(self, name, getattr(term, name))
        table = (term.times, term.values) if term.shape <= Shape.LINEAR_TABLE else ([0.0], [0.0])
        self.times, self.values = (np.array(column, float) for column in table)
        if len(self.times) > MAX_POINTS:
            raise ValueError(
                f"it has {len(self.times):,} points, and the limit is {MAX_POINTS:,}. Thin it out."
            )


class SignalSource(Block):
    """A signal of an experiment."""

    signal: object

    def setup(self) -> None:
        assert isinstance(self.signal, Signal)
        terms = list(self.signal.terms) or [Term(shape=Shape.HELD_TABLE, times=[0.0], values=[0.0])]
        self.constant = self.signal.constant
        self.terms = [_Term(term=term) for term in terms]

    def step(self, t: float, dt: float) -> None:
        self.value = signal_value(self, t)  # type: ignore[arg-type]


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
