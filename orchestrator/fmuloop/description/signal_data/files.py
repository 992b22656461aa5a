"""Read one column of a file against time, with the reader that its name calls for."""

from pathlib import Path

from fmuloop._support.errors import InputError, located
from fmuloop.description.signal_data.csv_file import read_csv
from fmuloop.description.signal_data.mat_file import read_mat
from fmuloop.description.signal_data.samples import Samples, to_samples
from fmuloop.description.signal_data.workbook import read_workbook
from fmuloop.description.signals import SignalTerm

MAX_BYTES = 500_000_000

_READERS = {".mat": read_mat} | dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook)


def read_file(path: Path, term: SignalTerm) -> Samples:
    with located(path):
        if not path.is_file():
            raise InputError("there is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"a signal file holds at most {MAX_BYTES // 10**6} MB. Keep fewer rows or columns."
            )
        reader = _READERS.get(path.suffix.lower(), read_csv)
        if term.sheet is not None and reader is not read_workbook:
            raise InputError("sheet applies only to a workbook. Remove it.")
        return to_samples(reader(path, term), term)
