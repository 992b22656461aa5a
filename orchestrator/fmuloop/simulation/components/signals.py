"""Signals: from their description to the terms that the master adds up."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import digest
from fmuloop.description.base import Quantity
from fmuloop.description.signals import Chirp, Noise, SignalTerm, Sine
from fmuloop.description.units import conversion, convert, convert_difference, to_si
from fmuloop.simulation.components.base import Component, Port
from fmuloop.simulation.master.layout import Shape, Signal, Term
from fmuloop.simulation.timebase import positive_time

MAX_EVENTS_LISTED = 50


class Span(NamedTuple):
    start: float
    stop: float
    sample_time: float
    shortest_sample_time: float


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

    @property
    def unit(self) -> str:
        return self.ports[""].unit

    def build(self, unit: str, directory: Path, span: Span) -> None:
        self.ports = {"": Port("signal", unit=unit)}
        terms = []
        for position, term in enumerate(self.terms):
            if term.value is not None:
                self.struct.constant += self._amount(term.value, term)
            elif wave := term.sine or term.chirp or term.noise:
                self.struct.constant += self._amount(wave.offset, term, is_difference=not wave.offset)
                terms.append(self._wave(wave, term, span, position))
            elif term.file:
                terms.append(self._file(directory / term.file, term))
            else:
                terms.append(self._table(term, span))
        self.struct.terms = terms

    def conversion_to(self, unit: str) -> tuple[float, float]:
        if not self.carries_unit:
            return 1.0, 0.0
        if unit:
            return conversion(self.unit, unit)
        gain, offset = to_si(self.unit)
        return gain * self._written_to_si, offset

    def takes_whole_values(self) -> bool:
        steps_are_whole = (
            term.shape == Shape.HELD_TABLE and not np.any(term.values % 1) for term in self.struct.terms
        )
        return self.struct.constant % 1 == 0 and all(steps_are_whole)

    def extremes(self, start: float, stop: float) -> list[float]:
        """Its lowest and highest values during the run, where it is one table or a constant."""
        constant, terms = self.struct.constant, self.struct.terms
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
        self.struct.constant, self.struct.terms = convert(value, self.unit), []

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
        instants = np.ceil((np.array(times) - span.start) / span.shortest_sample_time - 1e-6)
        if len(
            unseen := np.flatnonzero((np.diff(instants) == 0) & (np.diff(times) > 0) & (instants[1:] > 0))
        ):
            logging.getLogger("fmuloop").warning(
                f"signals.{self.name}: the step at {times[unseen[0]]:g} s never acts, as another comes "
                "before the next sample. Shorten sample_time to see it."
            )
        times, values = [-math.inf, *times], [0.0, *values]
        self.jumps += [times[row + 1] for row in np.flatnonzero(np.diff(values))[:MAX_EVENTS_LISTED]]
        return Term(shape=Shape.HELD_TABLE, times=times, values=values)

    def _file(self, path: Path, term: SignalTerm) -> Term:
        from fmuloop.description.csv_file import read_column

        options: dict[str, Any] = term.model_dump(include={"time_column", "unit", "time_unit", "decimal"})
        samples = read_column(path, str(term.column), **options)
        self.carries_unit |= bool(samples.unit)
        gain, offset = conversion(samples.unit, self.unit) if self.unit else to_si(samples.unit)
        if samples.unit:
            self._written_to_si = to_si(samples.unit)[0] / gain / to_si(self.unit)[0]
        shape = Shape.HELD_TABLE if term.interpolation == "hold" else Shape.LINEAR_TABLE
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


def _frequency(key: str, value: Quantity, span: Span) -> float:
    with located(key):
        hertz = convert(value, "Hz")
        if not 0 <= hertz <= 0.5000001 / span.shortest_sample_time:
            raise InputError(
                f"{hertz:g} Hz is outside 0 to {0.5 / span.shortest_sample_time:g} Hz, all that samples "
                f"{span.shortest_sample_time:g} s apart can carry. Lower it, or shorten sample_time."
            )
    return hertz
