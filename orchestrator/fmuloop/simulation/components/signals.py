"""Signals: from their description to the terms that the master adds up."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import digest
from fmuloop.description.base import Quantity
from fmuloop.description.signals import Chirp, Noise, SignalTerm, Sine
from fmuloop.description.units import conversion, convert, convert_difference, to_si
from fmuloop.simulation.components.base import Component, Port, Terminal
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master.layout import Shape, Signal, Term
from fmuloop.simulation.timebase import exact, positive_time, refuse_endless

MAX_EVENTS_LISTED = 50
MIN_FIXED_STEPS_PER_PERIOD = 20


class Span(NamedTuple):
    start: float
    stop: float
    sample_time: float
    shortest_sample_time: float
    """Zero for a term that nothing samples."""
    periods: frozenset[float]
    """Of everything that samples or records."""
    tolerance: float


class SignalComponent(Component):
    """It takes the unit of the first input that it drives, since that is what a plain number is in."""

    def __init__(self, name: str, terms: Sequence[SignalTerm]) -> None:
        self.name, self.kind, self.terms = name, "signal", terms
        self.ports = {"": Port("signal")}
        self.struct = Signal()
        self.addresses = {"": self.struct.address_of("value")}
        self.carries_unit = False
        self._written_to_si = 1.0  # beyond what its own unit takes: 1/2π where hertz became rad/s
        self.jumps: list[float] = []
        self.continuous_targets: list[Terminal] = []

    @property
    def unit(self) -> str:
        return self.ports[""].unit

    @property
    def all_terms(self) -> list[Term]:
        return [*self.struct.held_terms, *self.struct.continuous_terms]

    @property
    def varies(self) -> bool:
        """Between its edges."""
        return any(term.shape in (Shape.LINEAR_TABLE, Shape.CHIRP) for term in self.struct.continuous_terms)

    def build(self, targets: Sequence[Terminal], directory: Path, span: Span) -> None:
        unit = next(filter(None, (each.port.unit for each in targets)), "")
        self.ports = {"": Port("signal", unit=unit)}
        followers = [
            each
            for each in targets
            if isinstance(each.component, FmuComponent) and not each.component.asks_for_sampling
        ]
        held: list[Term] = []
        continuous: list[Term] = []
        for position, term in enumerate(self.terms):
            if term.value is not None:
                self.struct.constant += self._amount(term.value, term)
                continue
            is_held = term.hold or not followers
            is_sampled = is_held or len(followers) < len(targets)
            own_span = span if is_sampled else span._replace(shortest_sample_time=0.0)
            if wave := term.sine or term.chirp or term.noise:
                self.struct.constant += self._amount(wave.offset, term, is_difference=not wave.offset)
                built = self._wave(wave, term, own_span, position)
            else:
                if term.steps or term.ramp:
                    built = self._table(term, own_span)
                else:
                    built = self._data(term, directory, span, is_held=is_held)
                built.amplitude = float(np.ptp(built.values))
            built.next_edge = -math.inf
            (held if is_held else continuous).append(built)
        self.struct.held_terms, self.struct.continuous_terms = held, continuous
        self.continuous_targets = followers if continuous else []
        for plant in dict.fromkeys(each.component for each in self.continuous_targets):
            if plant.sample_time:
                _require_slow(continuous, plant, span)

    def conversion_to(self, unit: str) -> tuple[float, float]:
        if not self.carries_unit:
            return 1.0, 0.0
        if unit:
            return conversion(self.unit, unit)
        gain, offset = to_si(self.unit)
        return gain * self._written_to_si, offset

    def takes_whole_values(self) -> bool:
        steps_are_whole = (
            term.shape == Shape.HELD_TABLE and not np.any(term.values % 1) for term in self.all_terms
        )
        return self.struct.constant % 1 == 0 and all(steps_are_whole)

    def extremes(self, start: float, stop: float) -> list[float]:
        """Its lowest and highest values during the run, where it is one table or a constant."""
        constant, terms = self.struct.constant, self.all_terms
        if len(terms) != 1 or terms[0].shape > Shape.LINEAR_TABLE:
            return [] if terms else [constant]
        times, values = terms[0].times, terms[0].values
        first, end = np.searchsorted(times, [start, stop], "right")
        if terms[0].shape == Shape.HELD_TABLE:
            reached = values[max(first - 1, 0) : max(end, 1)]
        else:
            reached = np.append(values[first:end], np.interp([start, stop], times, values))
        return [constant + float(reached.min()), constant + float(reached.max())]

    def write(self, port: str, value: Quantity) -> None:
        self.struct.constant, self.struct.is_overridden = convert(value, self.unit), True

    def _amount(self, value: Quantity, term: SignalTerm, *, is_difference: bool = False) -> float:
        if term.unit and not isinstance(value, str):
            value = f"{value!r} {term.unit}"
        self.carries_unit |= isinstance(value, str)
        if isinstance(value, str) and (own := convert_difference(value, self.unit)):
            self._written_to_si = convert_difference(value, "") / own / to_si(self.unit)[0]
        to_unit: Callable[[Quantity, str], float] = convert_difference if is_difference else convert
        return to_unit(value, self.unit)

    def _table(self, term: SignalTerm, span: Span) -> Term:
        points = term.steps or term.ramp or []
        times = [convert(time, "s") for time, _ in points]
        values = [self._amount(value, term) for _, value in points]
        if len(backwards := np.flatnonzero(np.diff(times) < 0)):
            earlier, later = times[backwards[0] : backwards[0] + 2]
            raise InputError(
                f"time runs backwards, from {earlier:g} to {later:g} s. Put the points in order."
            )
        if term.ramp:
            return Term(shape=Shape.LINEAR_TABLE, times=times, values=values)
        if span.shortest_sample_time and (
            unseen := _unseen_steps(times, span.start, span.shortest_sample_time)
        ):
            logging.getLogger("fmuloop").warning(
                f"signals.{self.name}: the step at {unseen[0]:g} s is never sampled, as another comes "
                "before the next sample. Shorten sample_time to see it."
            )
        times, values = [-math.inf, *times], [0.0, *values]
        self.jumps += [times[row + 1] for row in np.flatnonzero(np.diff(values))[:MAX_EVENTS_LISTED]]
        return Term(shape=Shape.HELD_TABLE, times=times, values=values)

    def _data(self, term: SignalTerm, directory: Path, span: Span, *, is_held: bool) -> Term:
        from fmuloop.description.signal_data import files, function, series
        from fmuloop.description.signal_data.samples import Samples, placed_in_run

        is_stepped = term.interpolation == "hold"
        if term.function:
            instants = function.sample_instants(span.start, span.stop, map(exact, span.periods))
            times, values = (
                function.held_table(term.function, instants)
                if is_held
                else function.linear_table(term.function, instants, span.tolerance)
            )
            samples = Samples(times, values, term.unit or "")
            is_stepped = is_held or not np.any(np.diff(times) * np.diff(values))
        else:
            samples = files.read_file(directory / term.file, term) if term.file else series.read_series(term)
            with located(term.file or "series"):
                samples = placed_in_run(samples, term, span.start, span.stop)
        shape = Shape.HELD_TABLE if is_stepped else Shape.LINEAR_TABLE
        self.carries_unit |= bool(samples.unit)
        gain, offset = conversion(samples.unit, self.unit) if self.unit else to_si(samples.unit)
        if samples.unit:
            self._written_to_si = to_si(samples.unit)[0] / gain / to_si(self.unit)[0]
        return Term(shape=shape, times=samples.times, values=samples.values * gain + offset)

    def _wave(self, wave: Sine | Chirp | Noise, term: SignalTerm, span: Span, position: int) -> Term:
        start = span.start if wave.start is None else convert(wave.start, "s")
        stop = math.inf if wave.stop is None else convert(wave.stop, "s")
        if min(stop, math.inf if not isinstance(wave, Chirp) else span.stop) <= start:
            raise InputError("it stops before it starts. Move start or stop.")
        size = wave.std if isinstance(wave, Noise) else wave.amplitude
        built = Term(
            shape=Shape.CHIRP, start=start, stop=stop, amplitude=self._amount(size, term, is_difference=True)
        )
        if isinstance(wave, Noise):
            period = span.sample_time if wave.sample_time is None else wave.sample_time
            built.shape, built.frequency = Shape.NOISE, 1 / positive_time("noise.sample_time", period)
            # Unseeded noises differ by name, so that two of them are independent.
            built.seed = int(
                digest(f"{self.name} {position}" if wave.seed is None else str(wave.seed))[:15], 16
            )
        elif isinstance(wave, Sine):
            built.frequency = _frequency("sine.frequency", wave.frequency, span)
            built.phase = convert(wave.phase, "rad")
        else:
            first = built.frequency = _frequency("chirp.start_frequency", wave.start_frequency, span)
            last = _frequency("chirp.stop_frequency", wave.stop_frequency, span)
            built.logarithmic = wave.logarithmic and first != last
            if built.logarithmic and not (first and last):
                raise InputError("a logarithmic chirp needs frequencies above zero.")
            change = math.log(last / first) if built.logarithmic else last - first
            built.sweep_rate = change / ((span.stop if wave.stop is None else stop) - start)
        return built


def _unseen_steps(times: ArrayLike, start: float, sample_time: float) -> list[float]:
    times = np.asarray(times)
    instants = np.ceil((times - start) / sample_time - 1e-6)
    return list(times[:-1][(np.diff(instants) == 0) & (np.diff(times) > 0) & (instants[1:] > 0)])


def _swings_within_a_step(table: Term, span: Span, step: float) -> bool:
    """By half of its range, and back."""
    rows = np.flatnonzero((span.start <= table.times) & (table.times <= span.stop))
    changes = np.diff(table.values, prepend=table.values[0])[rows]
    _, steps = np.unique(np.floor((table.times[rows] - span.start) / step + 1e-6), return_inverse=True)
    rises, falls = (np.bincount(steps, np.maximum(sign * changes, 0)) for sign in (1, -1))
    return bool(np.any(np.minimum(rises, falls) > table.amplitude / 2))


def _require_slow(terms: Sequence[Term], plant: Component, span: Span) -> None:
    """For an FMU that takes only fixed steps, and so cannot be given its inputs more often."""
    assert plant.sample_time
    for term in terms:
        if term.shape == Shape.CHIRP:
            sweep = term.sweep_rate * (min(term.stop, span.stop) - term.start)
            last = term.frequency * math.exp(sweep) if term.logarithmic else term.frequency + sweep
            is_too_fast = (
                max(term.frequency, last) * plant.sample_time * MIN_FIXED_STEPS_PER_PERIOD > 1.000001
            )
        elif term.shape == Shape.NOISE:
            is_too_fast = term.frequency * plant.sample_time > 1.000001
        else:
            is_too_fast = _swings_within_a_step(term, span, plant.sample_time)
        if is_too_fast:
            raise InputError(
                f"it changes too fast for {plant.name}, whose FMU takes only fixed steps, here of "
                f"{plant.sample_time:g} s. Shorten sample_time, or set hold = true to sample the signal."
            )


def _frequency(key: str, value: Quantity, span: Span) -> float:
    with located(key):
        hertz = convert(value, "Hz")
        if hertz < 0:
            raise InputError(f"{hertz:g} Hz is negative. Give a phase of 180 degrees instead.")
        refuse_endless(span.stop - span.start, {"its period": 1 / hertz} if hertz else {})
        if hertz * span.shortest_sample_time > 0.5000001:
            raise InputError(
                f"{hertz:g} Hz is outside 0 to {0.5 / span.shortest_sample_time:g} Hz, all that samples "
                f"{span.shortest_sample_time:g} s apart can carry. Lower it, or shorten sample_time."
            )
    return hertz
