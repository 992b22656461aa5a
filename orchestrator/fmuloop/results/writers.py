"""Streaming rows into a Parquet, CSV or .mat file."""

import json
import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fmuloop._support.files import replacing
from fmuloop.results.rows import MAT_NAMES, FileRows, Table, spool_of
from fmuloop.results.summary import Column, Status

MAX_MATLAB_NAME_LENGTH = 63
MAX_BYTES_CONVERTED_QUICKLY = 10**7
_MATLAB_KEYWORDS = {
    *("break", "case", "catch", "classdef", "continue", "else", "elseif", "end", "for", "function"),
    *("global", "if", "otherwise", "parfor", "persistent", "return", "spmd", "switch", "try", "while"),
}


def _arrow_array(values: Any) -> Any:
    if values.dtype == bool:
        return pa.array(values)
    # `pa.array` would import pandas, which takes longer than most runs.
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _arrow_batch(table: Table) -> Any:
    return pa.RecordBatch.from_arrays([_arrow_array(each) for each in table.values()], list(table))


class RowWriter:
    """The format is that of the path's suffix. Append at least once, if only a table of no rows."""

    def __init__(self, path: Path, columns: Mapping[str, Column]) -> None:
        self.path, self.columns, self._spool = path, columns, spool_of(path)
        self._parquet: Any = None
        self._csv: Any = None
        self._thread, self._last_write = ThreadPoolExecutor(1), Future[None]()
        self._last_write.set_result(None)

    def append(self, table: Table) -> None:
        """The rows are copied, and written while the simulation goes on. The next call raises any failure."""
        self._last_write.result()
        self._last_write = self._thread.submit(
            self._write, {name: each.copy() for name, each in table.items()}
        )

    def _write(self, table: Table) -> None:
        batch = _arrow_batch(table)
        self._parquet = self._parquet or parquet.ParquetWriter(
            self._spool, batch.schema, use_dictionary=False, write_statistics=["time"]
        )
        if len(batch):
            self._parquet.write_batch(batch)
        if self.path.suffix == ".csv":
            from pyarrow import csv

            batch = _arrow_batch(
                {name: each.view(np.uint8) if each.dtype == bool else each for name, each in table.items()}
            )
            self._csv = self._csv or csv.CSVWriter(self.path, batch.schema)
            self._csv.write_batch(batch)

    def close(self, status: Status) -> None:
        self._thread.shutdown()
        self._last_write.result()
        units = {name: column.unit for name, column in self.columns.items()}
        self._parquet.add_key_value_metadata({"fmuloop.status": status, "fmuloop.units": json.dumps(units)})
        self._parquet.close()
        if self._csv:
            self._csv.close()

    @property
    def is_slow_to_finish(self) -> bool:
        return self.path.suffix == ".mat" and self._spool.stat().st_size > MAX_BYTES_CONVERTED_QUICKLY

    def convert(self, status: Status) -> None:
        """A .mat file holds whole columns, so it cannot be written as the rows come."""
        if self.path.suffix != ".mat":
            return
        from scipy.io import savemat

        taken = {MAT_NAMES, "run_status"}
        pairs = [(_matlab_name(name, taken), name) for name in ["time", *self.columns]]
        with replacing(self.path) as draft, draft.open("wb") as file:
            savemat(file, {MAT_NAMES: np.array(pairs, dtype=object), "run_status": status})
            for variable, name in pairs:
                savemat(file, {variable: FileRows(self._spool).read([name])[name]}, oned_as="column")

    def finish(self) -> Path:
        """The file that has the rows: the one asked for, unless they were not converted."""
        if self._spool != self.path and self.path.exists():
            self._spool.unlink()
            return self.path
        return self._spool


def _matlab_name(column: str, taken: set[str]) -> str:
    stem = re.sub(r"\W+", "_", column, flags=re.ASCII).strip("_")
    if stem in _MATLAB_KEYWORDS:
        stem = f"x{stem.capitalize()}"  # as matlab.lang.makeValidName does
    stem = (stem if stem[:1].isalpha() else f"x{stem}")[: MAX_MATLAB_NAME_LENGTH - 6]
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name
