"""Find the columns of a table in text, below any title, and in the layouts of some oscilloscopes."""

import csv
import re
from typing import NamedTuple, TextIO

from fmuloop._support.errors import InputError, suggest
from fmuloop.description.signal_data.headings import matching, name_and_unit, time_unit_symbol, unit_symbol
from fmuloop.description.signals import SignalTerm

MAX_LINES_ABOVE_HEADER = 200
MAX_HEADER_LENGTH = 100_000

_TIME_UNIT_NOTE = re.compile(r"(?i)(?:\b(?:time|horizontal|x)[ _-]?(?:units?|in)|时间单位)\W+(\w+)")


class CsvHeader(NamedTuple):
    line: int
    """The last line above the numbers."""
    separator: str
    headings: list[str]
    time: int
    value: int
    time_unit: str = ""
    unit: str = ""
    start_and_increment: tuple[float, float] | None = None
    """Where the time column only counts the samples."""

    @property
    def width(self) -> int:
        return max(index for index, heading in enumerate(self.headings) if heading) + 1


def find_header(file: TextIO, term: SignalTerm, separators: str) -> CsvHeader:
    """Leaves the file at the first line of numbers."""
    lines = [file.readline(MAX_HEADER_LENGTH) for _ in range(MAX_LINES_ABOVE_HEADER + 10)]
    header = _tektronix(lines, term) or _rigol(lines, term) or _search(lines, term, separators)
    file.seek(0)
    for _ in range(header.line):
        file.readline(MAX_HEADER_LENGTH)
    return header


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.lstrip("\ufeff#% ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _search(lines: list[str], term: SignalTerm, separators: str) -> CsvHeader:
    """The first line that names both columns, with whichever separator that takes."""
    with_value: list[str] = []
    with_time: list[str] = []
    for number, line in enumerate(lines[: MAX_LINES_ABOVE_HEADER + 1], 1):
        for separator in separators:
            if len(headings := _cells(line, separator)) < 2:
                continue
            times, values = matching(headings, term.time_column), matching(headings, term.column)
            if times and values and not (separator == " " and _is_title(headings, lines[number])):
                time, value = _only(times, headings, "time_column"), _only(values, headings, "column")
                if time != value:
                    return _with_units(CsvHeader(number, separator, headings, time, value), lines)
            if separator != " ":
                with_time = with_time or (headings if times else [])
                with_value = with_value or (headings if values else [])
    is_plain = all(line.isascii() and "\0" not in line for line in lines) or len(separators) == 1
    advice = "" if is_plain else ' If the headings are garbled, set encoding, as in encoding = "gbk".'
    time_name = term.time_column or "time"
    if with_value:
        problem = f'there is no column "{time_name}".' if term.time_column else "no column is headed time."
        raise InputError(f"{problem} Set time_column. {suggest(time_name, with_value)}{advice}")
    if with_time:
        raise InputError(
            f'there is no column "{term.column}". {suggest(str(term.column), with_time)}{advice}'
        )
    raise InputError(
        f'none of the first {MAX_LINES_ABOVE_HEADER} lines is a header with "{time_name}" and '
        f'"{term.column}". Add one, or set column and time_column.{advice}'
    )


def _only(found: list[int], headings: list[str], key: str) -> int:
    if len(found) > 1:
        both = " and ".join(f'"{headings[index]}"' for index in found[:2])
        raise InputError(f"{both} both fit {key}. Name one exactly, or rename one.")
    return found[0]


def _is_title(words: list[str], next_line: str) -> bool:
    """Whether words that name both columns ("speed over time") lack a row of as many numbers below them."""
    below = next_line.split()
    return len(below) != len([word for word in words if word]) or not re.match(r"[-+.]*\d", below[0])


def _with_units(header: CsvHeader, lines: list[str]) -> CsvHeader:
    """From a row below the headings, or for the time from a note above them."""
    rows = ((number, _cells(line, header.separator)) for number, line in enumerate(lines, 1))
    number, cells = next(((n, cells) for n, cells in rows if n > header.line and any(cells)), (0, []))
    cells += [""] * header.width
    if not (time_unit := time_unit_symbol(cells[header.time])):
        note = _TIME_UNIT_NOTE.search("".join(lines[: header.line - 1]))
        return header._replace(time_unit=(note and time_unit_symbol(note[1])) or "")
    unit = name_and_unit(cells[header.value])[1] or unit_symbol(cells[header.value])
    return header._replace(line=number, time_unit=time_unit, unit=unit)


def _channel(channels: list[str], term: SignalTerm) -> int:
    if not (found := matching(channels, term.column)):
        raise InputError(f'there is no channel "{term.column}". {suggest(str(term.column), channels)}')
    return _only(found, channels, "column")


def _rigol(lines: list[str], term: SignalTerm) -> CsvHeader | None:
    """`X,CH1,Start,Increment`, and below that `Sequence,Volt` with the two numbers, in seconds."""
    headings, second = ([cell for cell in _cells(line, ",") if cell] for line in lines[:2])
    if headings[:1] + headings[-2:] != ["X", "Start", "Increment"] or len(second) != len(headings):
        return None
    try:
        start, increment = map(float, second[-2:])
    except ValueError:
        return None
    value = 1 + _channel(headings[1:-2], term)
    return CsvHeader(2, ",", headings[:-2], 0, value, "s", second[value], (start, increment))


def _tektronix(lines: list[str], term: SignalTerm) -> CsvHeader | None:
    """The TDS series: settings in the first two columns, beside the times and values in the last two."""
    rows = [_cells(line, ",") for line in lines[:20]]
    if rows[0][:1] != ["Record Length"] or len(rows[0]) < 5:
        return None
    settings = {row[0]: row[1] for row in rows if len(row) > 1}
    source = settings.get("Source", "CH1")
    _channel([source], term)
    units = settings.get("Horizontal Units", "s"), settings.get("Vertical Units", "")
    return CsvHeader(0, ",", ["", "", "", "time", source], 3, 4, *units)
