"""Keeping any number of rows in a fixed amount of memory: what does not fit goes to a temporary file."""

import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fmuloop._support.native.structs import WORD, Floats
from fmuloop.simulation.master.layout import Cell, MetricBuffer

VALUES_IN_MEMORY, MIN_ROWS_IN_MEMORY = 2**21, 4096


class _ScratchFile:
    """It has no name, so it is removed with this object or with the process."""

    def __init__(self, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: Floats) -> int:
        offset = self._file.seek(0, 2)
        self._file.write(values.data)
        self._file.flush()
        return offset

    def read_into(self, target: Floats, offset: int) -> None:
        self._file.seek(offset)
        self._file.readinto(target.data)


class Chunk(NamedTuple):
    """Some rows, which never change. So a saved state needs only the last chunk."""

    earlier: "Chunk | None"
    first_time: float
    last_time: float
    rows: int
    content: Floats | _ScratchFile
    """One line for each column, time first."""
    offset: int = 0

    def read_into(self, target: Floats, column: int, first_row: int) -> None:
        if isinstance(self.content, _ScratchFile):
            self.content.read_into(target, self.offset + WORD * (column * self.rows + first_row))
        else:
            target[:] = self.content[column, first_row : first_row + len(target)]

    def rows_between(self, start: float, stop: float) -> range:
        if start <= self.first_time and self.last_time <= stop:
            return range(self.rows)
        if isinstance(self.content, _ScratchFile):
            self.read_into(times := np.empty(self.rows), 0, 0)
        else:
            times = self.content[0]
        return range(times.searchsorted(start), times.searchsorted(stop, "right"))


class RowStore:
    """The compiled loop appends to `buffer`."""

    def __init__(self, columns: dict[str, Cell], expected_rows: float, folder: Path | None) -> None:
        self.names, self._folder = ["time", *columns], folder
        fitting = max(VALUES_IN_MEMORY // len(self.names), MIN_ROWS_IN_MEMORY)
        # An odd stride keeps the columns out of each other's cache lines.
        capacity = int(min(expected_rows, fitting)) // 16 * 16 + 24
        self.expected_file_size = WORD * len(self.names) * expected_rows if expected_rows > fitting else 0
        self._table = np.empty((len(self.names), capacity))
        self.buffer = MetricBuffer(columns=list(columns.values()), table=self._table, capacity=capacity)
        self._last: Chunk | None = None
        self._file: _ScratchFile | None = None

    def _with_buffer(self, content: Floats | _ScratchFile, offset: int = 0) -> Chunk | None:
        if not (rows := self.buffer.rows):
            return self._last
        return Chunk(self._last, self._table[0, 0], self._table[0, rows - 1], rows, content, offset)

    def make_room(self) -> bool:
        """Move a full buffer to the file. False if it is not full."""
        if self.buffer.rows < self.buffer.capacity:
            return False
        self._file = self._file or _ScratchFile(self._folder)
        self._last, self.buffer.rows = self._with_buffer(self._file, self._file.append(self._table)), 0
        return True

    def save(self) -> Chunk | None:
        self._last, self.buffer.rows = self._with_buffer(self._table[:, : self.buffer.rows].copy()), 0
        return self._last

    def load(self, saved: Chunk | None) -> None:
        # The present file then lasts only as long as a saved state refers to it.
        self._last, self.buffer.rows, self._file = saved, 0, None

    def reader(self) -> "RowReader":
        """Of the rows so far. It is valid until the run goes on."""
        chunks, chunk = [], self._with_buffer(self._table[:, : self.buffer.rows])
        while chunk is not None:
            chunks.append(chunk)
            chunk = chunk.earlier
        return RowReader(self.names, chunks[::-1])


class RowReader:
    def __init__(self, names: list[str], chunks: list[Chunk]) -> None:
        self.columns, self.chunks = {name: index for index, name in enumerate(names)}, chunks
        self._firsts = np.array([chunk.first_time for chunk in chunks])
        self._lasts = np.array([chunk.last_time for chunk in chunks])

    def read(self, names: Sequence[str], start: float, stop: float) -> dict[str, Floats]:
        """Time and these columns, for start <= time <= stop."""
        chunks = self.chunks[self._lasts.searchsorted(start) : self._firsts.searchsorted(stop, "right")]
        parts = [(chunk, chunk.rows_between(start, stop)) for chunk in chunks]
        if len(parts) == 1 and isinstance(content := chunks[0].content, np.ndarray):
            rows = parts[0][1]
            return {name: content[self.columns[name], rows.start : rows.stop] for name in ("time", *names)}
        table = {name: np.empty(sum(len(rows) for _, rows in parts)) for name in ("time", *names)}
        for name, column in table.items():
            filled = 0
            for chunk, rows in parts:
                chunk.read_into(
                    column[filled : (filled := filled + len(rows))], self.columns[name], rows.start
                )
        return table

    def batch_starts(self, rows_per_batch: int) -> Floats:
        """Times that cut the rows into batches of about that size, or of one chunk if that is larger."""
        batches = np.cumsum([chunk.rows for chunk in self.chunks]) // rows_per_batch
        return np.extract(np.diff(batches) > 0, self._firsts[1:])
