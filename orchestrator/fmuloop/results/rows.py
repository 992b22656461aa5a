"""A run's rows, wherever they are: in memory, or in a Parquet, CSV or .mat file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError

Table = dict[str, NDArray[Any]]

MAT_NAMES = "column_names"


def with_time(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(["time", *names]))


class Rows:
    def batches(
        self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf
    ) -> Iterator[Table]:
        """Time and these columns, some rows at a time. Batches wholly outside the window may be left out."""
        raise NotImplementedError

    def read(self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf) -> Table:
        """Time and these columns, for start <= time <= stop."""
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in with_time(names)}
        for batch in self.batches(names, start, stop):
            within = _within(batch["time"], start, stop)
            for name, part in parts.items():
                part.append(batch[name][within])
        return {name: _joined(parts.pop(name)) for name in list(parts)}


def _within(times: NDArray[Any], start: float, stop: float) -> slice:
    return slice(times.searchsorted(start), times.searchsorted(stop, "right"))


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])


class MemoryRows(Rows):
    def __init__(self, table: Mapping[str, NDArray[Any]]) -> None:
        self.table = table

    def batches(
        self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf
    ) -> Iterator[Table]:
        if len(self.table["time"]):
            yield {name: self.table[name] for name in with_time(names)}

    def read(self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf) -> Table:
        if not len(self.table["time"]):  # a run that crashed has no other column either
            return super().read(names)
        within = _within(self.table["time"], start, stop)
        return {name: self.table[name][within] for name in ("time", *names)}


NO_ROWS = MemoryRows({"time": np.empty(0)})


def _as_numpy(batch: Any) -> Table:
    return {name: _column_as_numpy(batch[name]) for name in batch.schema.names}


def _column_as_numpy(column: Any) -> NDArray[Any]:
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    # `to_numpy` imports pandas, which takes longer than most reports; only packed Booleans need it.
    return np.asarray(column) if column.type == "bool" else np.from_dlpack(column)


def spool_of(path: Path) -> Path:
    """The Parquet file that holds a run's rows while it is written, since only that format reads quickly."""
    return path if path.suffix == ".parquet" else path.with_name(f"{path.name}.parquet")


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


class FileRows(Rows):
    def __init__(self, path: Path) -> None:
        self.path, self._version = path, _version(path)

    def batches(
        self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf
    ) -> Iterator[Table]:
        if not self.path.is_file():
            raise InputError(f"{self.path}: this file of the result is missing. Run the experiment again.")
        if _version(self.path) != self._version:
            raise InputError(
                f"{self.path}: a later run has replaced these rows. Give each run its own folder."
            )
        if self.path.suffix == ".parquet":
            return self._parquet(with_time(names), start, stop)
        return (self._csv if self.path.suffix == ".csv" else self._mat)(with_time(names))

    def _parquet(self, names: list[str], start: float, stop: float) -> Iterator[Table]:
        from pyarrow import parquet

        with parquet.ParquetFile(self.path) as file:
            for group in range(file.num_row_groups):
                times = file.metadata.row_group(group).column(0).statistics
                if times is not None and times.has_min_max and times.max >= start and times.min <= stop:
                    yield _as_numpy(file.read_row_group(group, names, use_threads=False))

    def _csv(self, names: list[str]) -> Iterator[Table]:
        import pyarrow as pa
        from pyarrow import csv

        options = csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.float64()))
        with csv.open_csv(self.path, csv.ReadOptions(block_size=2**23), convert_options=options) as reader:
            yield from (_as_numpy(batch) for batch in reader if len(batch))

    def _mat(self, names: list[str]) -> Iterator[Table]:
        from scipy.io import loadmat

        pairs = loadmat(self.path, variable_names=[MAT_NAMES])[MAT_NAMES]
        variables = {column.item(): variable.item() for variable, column in pairs}
        stored = loadmat(self.path, variable_names=[variables[name] for name in names])
        yield from MemoryRows({name: stored[variables[name]].ravel() for name in names}).batches(names)
