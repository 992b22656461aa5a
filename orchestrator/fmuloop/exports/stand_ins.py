"""Blocks that do in an exported system what the master does here: make signals, and modulate."""

import math
from typing import Any, ClassVar

import numpy as np

from fmuloop._support.native.structs import Struct
from fmuloop.blocks.api import Block, Input, Output, State, field
from fmuloop.simulation.master.layout import Leg, Shape, Signal, Term
from fmuloop.simulation.master.pwm import switch_legs
from fmuloop.simulation.master.waveforms import add_terms

MAX_POINTS = 200_000  # an exported block copies its memory at every sample


def _take_numbers(block: Block, struct: Struct) -> None:
    """So that the master's functions can work on the block."""
    for name, member in struct.members.items():
        if not member.is_sequence:
            setattr(block, name, getattr(struct, name))


class _Term(Block):
    """The fields of a term of a signal, in a block's memory."""

    term: object

    def setup(self) -> None:
        term = self.term
        assert isinstance(term, Term)
        _take_numbers(self, term)
        table = (term.times, term.values) if term.shape <= Shape.LINEAR_TABLE else ([0.0], [0.0])
        self.times, self.values = (np.array(column, float) for column in table)
        if len(self.times) > MAX_POINTS:
            raise ValueError(
                f"it has {len(self.times):,} points, and the limit is {MAX_POINTS:,}. Thin it out."
            )


class SignalSource(Block):
    """A signal of an experiment."""

    KIND: ClassVar[type] = float
    signal: object

    def setup(self) -> None:
        assert isinstance(self.signal, Signal)
        terms = [*self.signal.held_terms, *self.signal.continuous_terms] or [Term(times=[0.0], values=[0.0])]
        self.constant = self.signal.constant
        self.terms = [_Term(term=term) for term in terms]

    def step(self, t: float, dt: float) -> None:
        self.value = self.KIND(add_terms(self.constant, self.terms, t))  # type: ignore[arg-type]


def signal_source(kind: type, unit: str) -> type[Block]:
    """The block whose output, `value`, has this type and unit."""
    output: Any = Output
    body = {"__annotations__": {"value": output[kind]}, "value": field(unit=unit), "__module__": __name__}
    return type(Block)("SignalSource", (SignalSource,), body | {"KIND": kind})  # type: ignore[no-any-return,misc]


class _Leg(Block):
    start: object

    def setup(self) -> None:
        assert isinstance(self.start, Leg)
        _take_numbers(self, self.start)


class PwmLeg(Block):
    """One leg of the master's modulator, which runs a whole number of times a carrier period.

    An ideal leg gives its mean over each step, so that its volt-seconds are exact. Any other has its edges
    and its dead time rounded to whole steps.
    """

    steps: int = field(20, description="Steps a carrier period", min=2)
    double_update: bool = field(False, description="Take a new duty in the middle of the period too")
    dead_steps: int = field(0, description="Steps for which both switches are off after an edge", min=0)
    is_ideal: bool = True
    takes_states: bool = field(False, description="Duties of 0 and 1 act at once, until there is another")
    duty: Input = 0.5
    gate: Output = field(description="1, 0, or 0.5 while both switches are off")
    upper: Output
    lower: Output
    position: State[int]

    def setup(self) -> None:
        # The modulator's time is counted in steps.
        self.frequency, self.dead_time = 1 / self.steps, float(self.dead_steps)
        self.origin, self.next_update, self.half_periods = 0.0, 0.0, 0
        self.legs = [_Leg(start=Leg(settles_at=-math.inf, idle_duty=0.5, takes_states=self.takes_states))]

    def step(self, t: float, dt: float) -> None:
        leg: Any = self.legs[0]
        leg.duty, self.upper, self.lower = self.duty, 0.0, 0.0
        time, end = float(self.position), self.position + 1.0
        while time < end:
            stop = switch_legs(self, time, end)  # type: ignore[arg-type]
            share = stop - time if self.is_ideal else float(time <= end - 0.5 < stop)
            self.upper += share * leg.upper
            self.lower += share * leg.lower
            time = stop
        self.gate = (1 + self.upper - self.lower) / 2
        self.position += 1
