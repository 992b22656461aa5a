"""The finished cases of an unfinished sweep: one line each, written as soon as the case finishes."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fmuloop.studies.runner.executors.executor import WorkerFailure
from fmuloop.studies.runner.measuring import Outcome

FOLDER = ".fmuloop-unfinished"
TRACES = "traces"


class Entry(NamedTuple):
    case: int
    ok: bool
    message: str
    metrics: dict[str, float | None]
    failed_checks: list[str]
    has_trace: bool
    overdue_at: list[float] | None
    """The time limits, if the case passed one of them."""


class Journal:
    """It is filed under the sweep's identity, so that no other sweep can ever read it."""

    def __init__(
        self, directory: Path, identity: str, count: int, limits: list[float], *, fresh: bool
    ) -> None:
        self._all, self._limits = directory / FOLDER, limits
        self.folder = self._all / identity
        self._digits = len(str(count - 1))
        self._offsets = np.full(count, -1)
        if fresh:
            shutil.rmtree(self.folder, ignore_errors=True)
        if not self.folder.exists() and any(self._all.glob("*")):
            logging.getLogger("fmuloop").warning(
                f"The unfinished sweep in {directory} was of another experiment or other values, so this one "
                "starts from its first case."
            )
        (self.folder / TRACES).mkdir(parents=True, exist_ok=True)
        self._file = (self.folder / "cases.jsonl").open("a+b")
        self._recover()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _recover(self) -> None:
        self._file.seek(0)
        self._end = 0
        for line in self._file:
            try:
                entry = Entry(*json.loads(line[: line.index(b"\n")]))
            except (ValueError, TypeError):
                break  # cut short by a kill or a full disk
            is_complete = not entry.has_trace or (self.folder / self.trace_name(entry.case)).exists()
            if is_complete and entry.overdue_at in (None, self._limits):
                self._offsets[entry.case] = self._end
            self._end += len(line)
        self._file.seek(self._end)
        self._file.truncate()

    def missing(self) -> list[int]:
        return list(np.flatnonzero(self._offsets < 0).tolist())

    def trace_name(self, case: int) -> str:
        return f"{TRACES}/{case:0{self._digits}}.parquet"

    def add(self, case: int, result: Outcome | WorkerFailure) -> None:
        outcome = Outcome(False, result.message) if isinstance(result, WorkerFailure) else result
        measured = outcome.measurements.items()
        notes = [f"{name}: {each.note}" for name, each in measured if each.value is None]
        entry = Entry(
            case,
            outcome.ok,
            "; ".join(filter(None, [outcome.message, *notes])),
            {name: each.value for name, each in measured},
            [name for name, each in measured if each.passed is False],
            outcome.trace is not None,
            self._limits if isinstance(result, WorkerFailure) and result.was_overdue else None,
        )
        if outcome.trace is not None:
            (self.folder / self.trace_name(case)).write_bytes(outcome.trace)
        line = json.dumps(entry).encode() + b"\n"
        self._file.write(line)
        self._file.flush()
        self._offsets[case], self._end = self._end, self._end + len(line)

    def __iter__(self) -> Iterator[Entry]:
        """In the order of the cases, once all are there."""
        for offset in self._offsets:
            self._file.seek(offset)
            yield Entry(*json.loads(self._file.readline()))

    def link_traces_into(self, target: Path) -> None:
        """As links, so that they are still here if the result cannot be published."""
        (target / TRACES).mkdir()
        for file in (self.folder / TRACES).iterdir():
            try:
                (target / TRACES / file.name).hardlink_to(file)
            except OSError:  # FAT and some network drives have none
                file.replace(target / TRACES / file.name)

    def discard(self) -> None:
        """With those of other sweeps, which a whole result has now superseded."""
        shutil.rmtree(self._all, ignore_errors=True)
