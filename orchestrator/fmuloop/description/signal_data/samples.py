"""From the numbers that any reader finds to a signal: units, the order of the rows, and the place in time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError, located
from fmuloop.description.signal_data.headings import (
    is_time,
    name_and_unit,
    stated_time_unit,
    time_unit_symbol,
    unit_symbol,
)
from fmuloop.description.signals import SignalTerm
from fmuloop.description.units import conversion, convert, to_si

Floats = NDArray[np.float64]

LATEST_PLAIN_TIME = 1e11
"""Larger times count from 1970, in milliseconds or something shorter."""


class NumberColumn(NamedTuple):
    heading: str
    numbers: Floats
    unit: str = ""
    """One that the source states apart from the heading."""


class Recording(NamedTuple):
    times: NumberColumn
    values: NumberColumn
    rows: Sequence[int] | Floats
    """The number by which a message names each row."""
    row_word: str = "line"


class Samples(NamedTuple):
    times: Floats
    """In seconds, and never decreasing. Two rows at one time are a jump."""
    values: Floats
    unit: str


def to_samples(recording: Recording, term: SignalTerm) -> Samples:
    """The term's `unit` and `time_unit` replace any that the source states."""
    times, values = _in_order(recording)
    with located(f'the unit of "{recording.times.heading}" (time_unit sets it)'):
        seconds, _ = conversion(term.time_unit or _time_unit(recording.times), "s")
    with located(f'the unit of "{recording.values.heading}" (unit sets it)'):
        unit = _unit(recording.values) if term.unit is None else term.unit
    # Dividing by 1000 is exact where multiplying by 0.001 is not.
    return Samples(times / round(1 / seconds, 3) if seconds < 1 else times * seconds, values, unit)


def placed_in_run(samples: Samples, term: SignalTerm, start: float, stop: float) -> Samples:
    times: Any = samples.times
    if term.time_shift is not None:
        with located("time_shift"):
            shift = start - times[0] if term.time_shift == "start" else convert(term.time_shift, "s")
        # A time such as 1700000000.002 is off in its seventh decimal, which would delay its row by a sample.
        noise = 2 * np.spacing(max(np.abs(times[[0, -1]]).max(), abs(shift), 1e-9))
        origin = start if term.time_shift == "start" else 0.0
        times = np.round(times + (shift - origin), math.floor(-math.log10(noise))) + origin
    first, last = times[[0, -1]]
    if (last <= start and first < start) or (first >= stop and last > stop):
        raise InputError(
            f"its times, {first:.15g} to {last:.15g} s, lie outside the run, {start:g} to {stop:g} s. Set "
            'time_shift = "start" to put its first row at the start, or to a time to add, such as "5 ms".'
        )
    return samples._replace(times=times)


def _time_unit(column: NumberColumn) -> str:
    if unit := _agreed(stated_time_unit(column.heading), time_unit_symbol(column.unit) or column.unit):
        return unit
    # A plain "time" is in seconds, as every plain number is in SI units.
    if not is_time(column.heading) or column.numbers[-1] > LATEST_PLAIN_TIME:
        raise InputError('none is stated. Set it, as in time_unit = "s" or time_unit = "ms".')
    return "s"


def _unit(column: NumberColumn) -> str:
    unit = _agreed(name_and_unit(column.heading)[1], column.unit)
    to_si(unit)
    if not unit and _is_scaling_unit(after_slash := column.heading.partition("/")[2].strip()):
        # In "n/rpm" the slash leads a unit, and in "di/dt" it does not.
        raise InputError(
            f'"{after_slash}" could be a unit or part of the name. Set unit = "{after_slash}" or unit = "".'
        )
    return unit


def _is_scaling_unit(text: str) -> bool:
    try:
        return to_si(unit_symbol(text)) != (1, 0)
    except InputError:
        return False


def _agreed(*stated: str) -> str:
    units = [unit for unit in stated if unit not in ("", "-")]
    if len(units) > 1 and conversion(*units) != (1, 0):
        raise InputError(f'the heading says "{units[0]}", but another line says "{units[1]}".')
    return units[0] if units else ""


def _in_order(recording: Recording) -> tuple[Floats, Floats]:
    """Without the rows that only repeat the one before."""
    times, values = recording.times.numbers, recording.values.numbers

    def where(row: int) -> str:
        return f"{recording.row_word} {recording.rows[row]:.0f}"

    if not len(times):
        raise InputError("it has no rows.")
    for column in (recording.times, recording.values):
        if not (is_finite := np.isfinite(column.numbers)).all():
            row = int(is_finite.argmin())
            raise InputError(
                f'{where(row)}: "{column.heading}" is {column.numbers[row]}. Fill it in, or delete it.'
            )
    if (times[1:] > times[:-1]).all():
        return times, values
    if (backwards := np.flatnonzero(times[1:] < times[:-1])).size:
        row = backwards[0] + 1
        raise InputError(
            f"{where(row)}: time runs backwards, from {times[row - 1]:.12g} to {times[row]:.12g}. "
            "Correct it, or sort the rows by time."
        )
    kept = np.flatnonzero(np.append(True, (times[1:] != times[:-1]) | (values[1:] != values[:-1])))
    if (stuck := np.flatnonzero(times[kept[2:]] == times[kept[:-2]])).size:
        row = kept[stuck[0] + 2]
        raise InputError(
            f"{where(row)}: a third row at time {times[row]:.12g}. Two rows at one time "
            "make a jump; if the times were rounded, save them with more digits."
        )
    return times[kept], values[kept]
