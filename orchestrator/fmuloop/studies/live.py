"""A run that the user drives from Python."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fmuloop.blocks.program import Engine
from fmuloop.results.result import Result
from fmuloop.results.rows import MemoryRows
from fmuloop.results.summary import Status
from fmuloop.simulation.simulation import Simulation
from fmuloop.simulation.snapshots import History, Snapshot
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.execution import Execution


class LiveRun(Execution):
    """A run that you drive: `advance`, `read`, `write`, `snapshot`, `restore`, and then `result`."""

    def __init__(self, case: Case, engine: Engine) -> None:
        super().__init__(case, engine)
        self._history = History(self)

    def read(self, name: str | Sequence[str]) -> Any:
        if self._history.replays:
            self._history.note(Simulation.read, name)
        return Simulation.read(self, name)

    def write(self, name: str, value: Any) -> None:
        if self._history.replays and not self.finished:
            self._history.note(Simulation.write, name, value)
        Simulation.write(self, name, value)

    def snapshot(self) -> Snapshot:
        """The run as it is now, its rows included. An FMU whose state cannot be saved is refused."""
        return self._history.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        """Go to a snapshot of this run. The same calls then give the same result, bit for bit."""
        self._history.restore(snapshot)

    def result(self) -> Result:
        """The rows so far; the metrics too, once it has finished."""
        status: Status = "failed" if self.failure else "ok" if self.has_reached_end else "interrupted"
        run = self.outcome(status, self.failure or "")
        # A restore writes over the recorder's memory.
        rows = {name: column.copy() for name, column in self.rows().items()}
        return Result.of(replace(run, rows=MemoryRows(rows)))
