"""One column of a CSV file against time, as spreadsheets, loggers and oscilloscopes save it.

Ambiguous files and empty cells are refused, with the line.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.signal_data.csv_header import CsvHeader, find_header
from fmuloop.description.signal_data.samples import Floats, NumberColumn, Recording
from fmuloop.description.signals import SignalTerm

ROWS_PER_CHUNK = 5_000
CHARACTERS_PER_BLOCK = 1_000_000
BYTES_FOR_ENCODING = 65_536
SEPARATORS = ",;\t| "
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")

# By decimal mark: a number that cannot be a whole one with a thousands separator, as "1,500" could.
_PLAINLY_DECIMAL = {
    mark: re.compile(rf"^(?! *[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}} *$).*[{mark}]", re.MULTILINE)
    for mark in ".,"
}
_THOUSANDS_SEPARATOR = {
    mark: re.compile(rf"(?<![\d{mark}])[1-9]\d{{0,2}}(?:[{others}]\d{{3}})+(?!\d)")
    for mark, others in [(".", ",'’ \xa0\u202f"), (",", ".'’ \xa0\u202f")]
}


class _Cells(NamedTuple):
    """Some rows' line numbers, and their cells in the time column and the value column."""

    lines: list[int]
    times: list[str]
    values: list[str]
    last_line: int


def read_csv(path: Path, term: SignalTerm) -> Recording:
    import chardet

    with path.open("rb") as binary:
        head = binary.read(BYTES_FOR_ENCODING)
    encoding = term.encoding or chardet.detect(head, include_encodings=ENCODINGS)["encoding"] or "utf-8"
    # Numbers are ASCII in each of these, so a stray byte can spoil only a title or a heading.
    with path.open(encoding=encoding.replace("ascii", "utf-8"), errors="replace") as file:
        return read_table(file, term, SEPARATORS)


def read_table(file: TextIO, term: SignalTerm, separators: str) -> Recording:
    header = find_header(file, term, separators)
    lines, times, values = _Numbers(header, term.decimal).read(file)
    if header.start_and_increment:
        start, increment = header.start_and_increment
        times = np.round(start + times * increment, 15)
    time_column = NumberColumn(header.headings[header.time], times, header.time_unit)
    return Recording(time_column, NumberColumn(header.headings[header.value], values, header.unit), lines)


def _chunks(text: Iterable[str], header: CsvHeader, lines_above: int) -> Iterator[_Cells]:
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


def _fitted(row: list[str], width: int, header: CsvHeader, line: int) -> list[str]:
    """A row with more or fewer cells than the header, if its cells still lie under their headings."""
    if "".join(row[width:]).strip() or (header.separator == " " and not all([*row, ""][:width])):
        advice = " With decimal commas, separate the cells by semicolons." if header.separator == "," else ""
        raise InputError(f"line {line} has {len(row)} cells, but the header has {width}.{advice}")
    return row + [""] * (width - len(row))


class _Numbers:
    """Turns cells into numbers, and requires one decimal mark throughout the file."""

    def __init__(self, header: CsvHeader, decimal: str | None) -> None:
        self.header = header
        self.decimal = decimal
        self.first_use: dict[str, str] = {}
        self.certain = {"."} if header.separator == "," else set()

    def read(self, rest: TextIO) -> Floats:
        """Three rows: line numbers, times and values."""
        first = next(_chunks(rest, self.header, self.header.line))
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

    def _from_cells(self, cells: _Cells) -> Floats:
        times = self._parse(cells.times, cells.lines, self.header.time)
        values = self._parse(cells.values, cells.lines, self.header.value)
        return np.array([cells.lines, times, values], np.float64)

    def _from_plain_text(self, block: str, lines_above: int) -> Floats | None:
        """Ten times faster, for whole rows of numbers once the decimal mark is certain."""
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

    def _parse(self, cells: list[str], lines: list[int], column: int) -> Floats:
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
