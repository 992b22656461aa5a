"""One column of a CSV file against time, as spreadsheets, loggers and oscilloscopes save it.

Whatever has one reading is read; whatever has two, or a gap, is refused with its line.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.description.units import conversion, to_si

MAX_BYTES = 500_000_000
MAX_LINES_ABOVE_HEADER = 200
MAX_HEADER_LENGTH = 100_000
ROWS_PER_CHUNK = 5_000
CHARACTERS_PER_BLOCK = 1_000_000
SEPARATORS = ",;\t| "

_TIME_HEADING = re.compile(
    r"(?:t|time|timestamp|elapsed time|seconds?|x axis|zeit|temps|tiempo|tempo|时间|時間)"
    r"(?: ?[ /] ?(?:in )?(?P<unit>[muμn]?s|sec|seconds|min|h))?"
)
_BRACKETED_UNIT = re.compile(r"(?P<name>[^\[]*?)\[(?P<unit>.*)\]|(?P<name2>[^(]*?)\((?P<unit2>.*)\)")
_WIDE_BRACKETS = str.maketrans("（）［］【】", "()[][]")
# By decimal mark: a number that cannot be a whole one with a thousands separator, as "1,500" could.
_PLAINLY_DECIMAL = {
    mark: re.compile(rf"^(?! *[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}} *$).*[{mark}]", re.MULTILINE)
    for mark in ".,"
}
_THOUSANDS_SEPARATOR = {
    mark: re.compile(rf"(?<![\d{mark}])[1-9]\d{{0,2}}(?:[{others}]\d{{3}})+(?!\d)")
    for mark, others in [(".", ",'’ \xa0\u202f"), (",", ".'’ \xa0\u202f")]
}


class Samples(NamedTuple):
    times: NDArray[np.float64]
    """Seconds, never decreasing. Two rows at one time are a jump."""
    values: NDArray[np.float64]
    unit: str


class _Header(NamedTuple):
    line: int
    separator: str
    headings: list[str]
    time: int
    value: int

    @property
    def width(self) -> int:
        return max(index for index, heading in enumerate(self.headings) if heading) + 1


class _Cells(NamedTuple):
    """Some rows' line numbers, and their cells in the time column and the value column."""

    lines: list[int]
    times: list[str]
    values: list[str]
    last_line: int


def read_column(
    path: Path,
    column: str,
    *,
    time_column: str | None = None,
    unit: str | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
) -> Samples:
    """Read `column` and its times. `unit` and `time_unit` replace any that the file states."""
    with located(path):
        if decimal not in (None, ".", ","):
            raise InputError('decimal must be "." or ",".')
        if not path.is_file():
            raise InputError("there is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"a signal file holds at most {MAX_BYTES // 10**6} MB. Keep fewer rows or columns."
            )
        # Numbers are ASCII in every code page, so a stray byte can spoil only a title or a heading.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = _find_header(file, column, time_column)
            first = next(_chunks(file, header, header.line))
            stated_time_units, stated_units = _take_units(header, first)
            lines, times, values = _Numbers(header, decimal).read(first, file)
        _check_order(lines, times)
        with located(f'the unit of "{header.headings[header.time]}" (time_unit sets it)'):
            seconds, _ = conversion(time_unit or _agreed(stated_time_units), "s")
        if unit is None:
            with located(f'the unit of "{header.headings[header.value]}" (unit sets it)'):
                to_si(unit := _agreed(stated_units))
                if not unit:
                    _refuse_unit_after_slash(header.headings[header.value])
        # Dividing by 1000 is exact where multiplying by 0.001 is not.
        return Samples(times / round(1 / seconds, 3) if seconds < 1 else times * seconds, values, unit)


def _name_and_unit(heading: str) -> tuple[str, str]:
    if match := _BRACKETED_UNIT.fullmatch(heading.strip().translate(_WIDE_BRACKETS)):
        name = match["name"] or match["name2"] or ""
        return name.rstrip("/ "), (match["unit"] or match["unit2"] or "").strip()
    return heading, ""


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def _matching(headings: list[str], name: str | None) -> list[int]:
    """The columns that `name` means, by the strictest comparison that finds any. No name means time."""
    bare = [_folded(_name_and_unit(heading)[0]) for heading in headings]
    if name is None:
        found = [index for index, heading in enumerate(bare) if _TIME_HEADING.fullmatch(heading)]
        # Beside "time", a column "T" is a torque or a temperature.
        return [index for index in found if bare[index] != "t"] or [
            index for index in found if len(found) == 1 or headings[index].startswith("t")
        ]
    for spellings, wanted in [
        (headings, name),
        ([_name_and_unit(heading)[0] for heading in headings], name),
        ([_folded(heading) for heading in headings], _folded(name)),
        (bare, _folded(name)),
    ]:
        if found := [index for index, spelling in enumerate(spellings) if spelling == wanted]:
            return found
    return []


def _find_header(file: TextIO, column: str, time_column: str | None) -> _Header:
    """Read up to the first line that names both columns, whichever separator it takes."""
    with_value: list[str] = []
    with_time: list[str] = []
    text = ""
    for number in range(1, MAX_LINES_ABOVE_HEADER + 2):
        text += (line := file.readline(MAX_HEADER_LENGTH))
        for separator in SEPARATORS:
            cells = next(csv.reader([line.lstrip("#% ")], delimiter=separator, skipinitialspace=True), [])
            headings = [cell.strip() for cell in cells]
            if len(headings) < 2:
                continue
            times, values = _matching(headings, time_column), _matching(headings, column)
            if times and values and not (separator == " " and _is_title(file, headings)):
                for found, option in [(times, "time_column"), (values, "column")]:
                    if len(found) > 1:
                        both = " and ".join(f'"{headings[index]}"' for index in found[:2])
                        raise InputError(
                            f"line {number}: {both} both fit {option}. Name one exactly, or rename one."
                        )
                if times != values:
                    return _Header(number, separator, headings, times[0], values[0])
            if separator != " ":
                with_time = with_time or (headings if times else [])
                with_value = with_value or (headings if values else [])
    advice = " The file is not UTF-8 text: save it as CSV UTF-8." if re.search("[\0\ufffd]", text) else ""
    if with_value:
        problem = f'there is no column "{time_column}".' if time_column else "no column is headed time."
        raise InputError(f"{problem} Set time_column. {suggest(time_column or 'time', with_value)}{advice}")
    if with_time:
        raise InputError(f'there is no column "{column}". {suggest(column, with_time)}{advice}')
    raise InputError(
        f'none of the first {MAX_LINES_ABOVE_HEADER} lines is a header with "{time_column or "time"}" and '
        f'"{column}".{advice or " Add one, or set column and time_column."}'
    )


def _is_title(file: TextIO, words: list[str]) -> bool:
    """Whether words that name both columns ("speed over time") lack a row of as many numbers below them."""
    position = file.tell()
    below = file.readline(MAX_HEADER_LENGTH).split()
    file.seek(position)
    return len(below) != len([word for word in words if word]) or not re.match(r"[-+.]*\d", below[0])


def _chunks(text: Iterable[str], header: _Header, lines_above: int) -> Iterator[_Cells]:
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    time, value, width = header.time, header.value, header.width
    while True:
        start = reader.line_num
        lines: list[int] = []
        times, values = [], []
        try:
            for row in islice(reader, ROWS_PER_CHUNK):
                if len(row) != width or not row[time].strip():
                    if not "".join(row).strip():
                        continue
                    row = _fitted(row, width, header, lines_above + reader.line_num)
                lines.append(lines_above + reader.line_num)
                times.append(row[time])
                values.append(row[value])
        except csv.Error as error:
            line = lines[-1] if lines else lines_above + start
            raise InputError(f"after line {line}: a quotation mark is out of place ({error}).") from None
        yield _Cells(lines, times, values, lines_above + reader.line_num)
        if reader.line_num == start:
            return


def _fitted(row: list[str], width: int, header: _Header, line: int) -> list[str]:
    """A row with more or fewer cells than the header, if its cells still lie under their headings."""
    if "".join(row[width:]).strip() or (header.separator == " " and not all([*row, ""][:width])):
        advice = " With decimal commas, separate the cells by semicolons." if header.separator == "," else ""
        raise InputError(f"line {line} has {len(row)} cells, but the header has {width}.{advice}")
    return row + [""] * (width - len(row))


def _take_units(header: _Header, first: _Cells) -> tuple[list[str], list[str]]:
    """The units of time and value, from the headings and from a row below them, which is then removed."""
    time_name, time_unit = _name_and_unit(header.headings[header.time])
    if suffix := re.search(r"[ /]([muμn]?s|min|h)$", _folded(time_name)):
        time_unit = time_unit or suffix[1]
    time_units, units = [time_unit], [_name_and_unit(header.headings[header.value])[1]]
    if first.lines and re.fullmatch(
        r"(?i)[\[(]?([muµμn\ufffd]?s(ec(ond)?s?)?|min|h)[\])]?", first.times[0].strip()
    ):
        del first.lines[0]
        for stated, cell in [(time_units, first.times.pop(0)), (units, first.values.pop(0))]:
            stated.append(_name_and_unit(cell)[1] or cell.strip())
    # Headings come in any letter case, and no recording is timed in megaseconds or siemens.
    return [unit.lower() for unit in time_units], units


def _agreed(stated: list[str]) -> str:
    units = [unit for unit in stated if unit not in ("", "-")]
    if len(units) > 1 and conversion(*units) != (1, 0):
        raise InputError(f'the heading says "{units[0]}", but the row below it says "{units[1]}".')
    return units[0] if units else ""


def _refuse_unit_after_slash(heading: str) -> None:
    """In "n/rpm" the slash leads a unit, and in "di/dt" it does not."""
    unit = heading.partition("/")[2].strip()
    try:
        if to_si(unit) == (1, 0):
            return
    except InputError:
        return
    raise InputError(f'"{unit}" could be a unit or part of the name. Set unit = "{unit}" or unit = "".')


class _Numbers:
    """Turns cells into numbers, and holds the whole file to one decimal mark."""

    def __init__(self, header: _Header, decimal: str | None) -> None:
        self.header = header
        self.decimal = decimal
        self.first_use: dict[str, str] = {}
        self.certain = {"."} if header.separator == "," else set()

    def read(self, first: _Cells, rest: TextIO) -> NDArray[np.float64]:
        """Three rows: line numbers, times and values."""
        tables, line = [self._from_cells(first)], first.last_line
        while block := rest.read(CHARACTERS_PER_BLOCK) + rest.readline():
            if (plain := self._from_plain_text(block, line)) is None:
                tables += map(self._from_cells, _chunks(chain(io.StringIO(block), rest), self.header, line))
            else:
                tables.append(plain)
                line += plain.shape[1]
        table = np.hstack(tables)
        if not table.size:
            raise InputError(f"there are no rows below the header on line {self.header.line}.")
        if len(self.first_use) > 1 or set(self.first_use) - self.certain:
            uses = " and ".join(sorted(self.first_use.values()))
            raise InputError(
                f'{uses}: the mark could separate decimals or thousands. Set decimal = "." or decimal = ",".'
            )
        return table

    def _from_cells(self, cells: _Cells) -> NDArray[np.float64]:
        times = self._parse(cells.times, cells.lines, self.header.time)
        values = self._parse(cells.values, cells.lines, self.header.value)
        return np.array([cells.lines, times, values], np.float64)

    def _from_plain_text(self, block: str, lines_above: int) -> NDArray[np.float64] | None:
        """Ten times faster, for whole rows of numbers once the decimal mark is beyond doubt."""
        import pyarrow.csv

        header, marks = self.header, set(self.decimal or self.certain.intersection(self.first_use))
        if len(marks) != 1 or header.separator in (" ", *marks) or '"' in block or "\ufeff" in block:
            return None
        wanted = [str(header.time), str(header.value)]
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.py_buffer(block.encode()),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(header.width))), use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pyarrow.float64()),
                    include_columns=wanted,
                    null_values=[],
                    decimal_point=marks.pop(),
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        # Arrow's own `to_numpy` would import pandas.
        columns = [np.from_dlpack(column.combine_chunks()) for column in table.columns]
        rows = np.array([lines_above + 1 + np.arange(len(table)), *columns])
        return rows if np.isfinite(rows).all() else None

    def _parse(self, cells: list[str], lines: list[int], column: int) -> NDArray[np.float64]:
        if not cells:
            return np.empty(0)
        text = "\n".join(cells).replace("−", "-")
        if self.decimal:
            text = _THOUSANDS_SEPARATOR[self.decimal].sub(lambda match: re.sub(r"\D", "", match[0]), text)
            text = text.replace("," if self.decimal == "." else ".", "?")
        else:
            self._note_marks(text, cells, lines)
        plain = text.replace(",", ".").split("\n")
        try:
            numbers = np.array(plain, dtype=np.float64)
            if len(numbers) == len(cells) and np.isfinite(numbers).all():
                return numbers
        except ValueError:
            pass
        index = next(i for i, cell in enumerate(cells) if "\n" in cell or not _is_number(plain[i]))
        where = f'line {lines[index]}, column "{self.header.headings[column]}"'
        raise InputError(f"{where}: {self._fault(cells[index].strip())}")

    def _note_marks(self, text: str, cells: list[str], lines: list[int]) -> None:
        for mark in ".,":
            if mark in text and mark not in self.first_use:
                index = next(i for i, cell in enumerate(cells) if mark in cell)
                self.first_use[mark] = f'line {lines[index]} has "{cells[index].strip()}"'
            if mark in text and mark not in self.certain and _PLAINLY_DECIMAL[mark].search(text):
                self.certain.add(mark)

    def _fault(self, cell: str) -> str:
        if not cell:
            return "the cell is empty. Fill it in, or delete the row."
        if re.search(r"\d:\d\d|\d[-/]\d+[-/]\d", cell):
            return f'"{cell[:40]}" is a date or a clock time. Give the time since the start, as a number.'
        if re.fullmatch(r"[-+−]?\d[\d.,'’\s]+", cell):
            if self.decimal:
                return f'"{cell[:40]}" is not a number with decimal = "{self.decimal}".'
            return f'"{cell[:40]}" has a thousands separator. Set decimal = "." or decimal = ",".'
        return f'"{cell[:40]}" is not a finite number. Correct it, or delete the row.'


def _is_number(cell: str) -> bool:
    try:
        return bool(np.isfinite(float(cell)))
    except ValueError:
        return False


def _check_order(lines: NDArray[np.float64], times: NDArray[np.float64]) -> None:
    if (backwards := np.flatnonzero(times[1:] < times[:-1])).size:
        row = backwards[0] + 1
        raise InputError(
            f"line {lines[row]:.0f}: time runs backwards, from {times[row - 1]:.12g} to {times[row]:.12g}. "
            "Correct it, or sort the rows by time."
        )
    if (stuck := np.flatnonzero(times[2:] == times[:-2])).size:
        row = stuck[0] + 2
        raise InputError(
            f"line {lines[row]:.0f}: a third row at time {times[row]:.12g}. Two rows at one time "
            "make a jump; if the times were rounded, save them with more digits."
        )
