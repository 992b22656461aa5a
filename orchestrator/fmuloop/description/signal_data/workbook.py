"""A sheet of an Excel or OpenDocument workbook. Its cells are read as those of a CSV file would be."""

import csv
import io
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.signal_data.csv_file import read_table
from fmuloop.description.signal_data.csv_header import MAX_LINES_ABOVE_HEADER, find_header
from fmuloop.description.signal_data.samples import Recording
from fmuloop.description.signals import SignalTerm


def read_workbook(path: Path, term: SignalTerm) -> Recording:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            if term.sheet is not None:
                require_choice("sheet", term.sheet, names)
                names = [term.sheet]
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"this workbook cannot be opened ({error}). Save it again as .xlsx.") from None
    fitting = [name for name, rows in sheets.items() if _has_columns(rows, term)]
    if len(fitting) > 1:
        raise InputError(f'"{term.column}" is on several sheets. Choose one, as in sheet = "{fitting[0]}".')
    name = fitting[0] if fitting else max(sheets, key=lambda name: len(sheets[name]))
    with located(f'sheet "{name}"'):
        return read_table(_as_text(sheets[name], term), term, separators=",")


def _has_columns(rows: list[list[Any]], term: SignalTerm) -> bool:
    try:
        find_header(_as_text(rows[: MAX_LINES_ABOVE_HEADER + 2], term), term, ",")
    except InputError:
        return False
    return True


def _as_text(rows: list[list[Any]], term: SignalTerm) -> io.StringIO:
    """One line for each row. People also store numbers as text, in any of the ways that a CSV file has."""

    def text(cell: Any) -> str:
        if isinstance(cell, int | float):
            return repr(float(cell)).removesuffix(".0").replace(".", term.decimal or ".")
        return " ".join(str(cell).splitlines())

    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(map(text, row) for row in rows)
    file.seek(0)
    return file
