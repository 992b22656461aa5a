"""Running one case in this process, into memory or into a file."""

import shutil
from pathlib import Path

from fmuloop.blocks.program import Engine
from fmuloop.errors import InputError, RunError, located
from fmuloop.master.layout import NEVER
from fmuloop.metrics import declared
from fmuloop.progress import progress_bar
from fmuloop.results.rows import FileRows, MemoryRows, Rows
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import Column, Measurement, RunSummary, Status
from fmuloop.running.case import Case
from fmuloop.system.account import describe_components, engine_of
from fmuloop.system.simulation import Simulation

MOST_VALUES_IN_MEMORY = 5 * 10**8
VALUES_A_BATCH = 2**21
FEWEST_ROWS_A_BATCH = 4096
BYTES_A_VALUE = {".csv": 28, ".mat": 16, ".parquet": 8}


class Execution(Simulation):
    """A simulation that knows its case, and so can say how it went."""

    def __init__(self, case: Case, engine: Engine, file: Path | None = None) -> None:
        self.case, self._file = case, file
        plan = case.plan(engine)
        width = len(plan.recorded) + 1
        with located(case.label):
            _require_room(plan.most_rows * width, file)
            if file is None:
                super().__init__(plan, plan.most_rows)
                return
            from fmuloop.results.writers import RowWriter

            self._writer = RowWriter(file, plan.columns)
            # An odd stride keeps the columns out of each other's cache lines.
            capacity = max(VALUES_A_BATCH // width, FEWEST_ROWS_A_BATCH) // 16 * 16 + 8
            super().__init__(plan, min(plan.most_rows, capacity), self._writer.append)

    def outcome(self, status: Status, message: str = "") -> StoredRun:
        """The rows so far and their summary. With a file this completes it, so call it once."""
        case, plan, columns = self.case, self.plan, self.plan.columns
        rows: Rows = MemoryRows(self.rows())
        if self._file:
            is_all_in_memory = not self.rows_spilled
            self.spill_rows()
            with self._writer.closing(status) as written:
                measurements = self._measure(rows if is_all_in_memory else written, columns, status)
        else:
            measurements = self._measure(rows, columns, status)
        components = describe_components(plan)
        levels = dict.fromkeys(each.fidelity for each in components.values() if each.fidelity)
        summary = RunSummary(
            status=status,
            message=message or self.note,
            engine=engine_of(plan),
            metrics={name: each.value for name, each in measurements.items()},
            measurements=measurements,
            scenario=case.scenario,
            variant=case.variant,
            fidelity="+".join(levels) or None,
            experiment=case.document,
            file=self._file.name if self._file else None,
            rows=self.row_count,
            end_time=self.time,
            seconds=self.seconds,
            columns=columns,
            components=components,
            connections={str(target): str(source) for target, source in plan.wiring.sources.items()},
            events={signal.name: signal.jumps for signal in plan.signals if signal.jumps},
        )
        return StoredRun(case.name, summary, FileRows(self._file) if self._file else rows)

    def _measure(self, rows: Rows, columns: dict[str, Column], status: Status) -> dict[str, Measurement]:
        metrics = self.plan.description.metrics if status == "ok" else {}
        return declared.measure(metrics, rows.read, columns, self.case.scenario, self.case.variant)


def _require_room(values: int, file: Path | None) -> None:
    advice = "Shorten the run, raise record_interval, or list fewer signals in record."
    if file is None and values > MOST_VALUES_IN_MEMORY:
        raise InputError(
            f"{values * 8 / 1e9:.1f} GB of rows is too much for memory. Give out=FOLDER. Or: {advice}"
        )
    if file and (size := values * BYTES_A_VALUE[file.suffix]) > (free := shutil.disk_usage(file.parent).free):
        raise InputError(
            f"the rows need up to {size / 1e6:,.1f} MB, and the disk has {free / 1e6:,.1f} MB. {advice}"
        )


def run_case(
    case: Case, engine: Engine, file: Path | None = None, *, fails_at: tuple[float, str] | None = None
) -> StoredRun:
    """Run to the end, to a failure or to Ctrl-C. Only bad input and a full disk raise.

    `fails_at` is when and how an earlier attempt took its process down: this one stops there, for the rows.
    """
    status: Status = "ok"
    message = ""
    with Execution(case, engine, file) as execution:
        try:
            execution.initialise()
            if fails_at:
                execution.run_to(round(execution.plan.timebase.tick_at(fails_at[0])))
                raise RunError(fails_at[1])
            with progress_bar(case.name, total=1.0) as show:
                execution.run_to(NEVER, show)
        except RunError as error:
            status, message = "failed", str(error)
        except KeyboardInterrupt:
            status, message = "interrupted", f"Interrupted at t = {execution.time:.9g} s."
        return execution.outcome(status, message)
