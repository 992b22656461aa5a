"""Running one case in this process, into memory or into a file."""

import shutil
from contextlib import nullcontext
from pathlib import Path

from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.progress import progress_bar
from fmuloop.blocks.program import Engine
from fmuloop.metrics import declared
from fmuloop.results.rows import FileRows, MemoryRows, Rows
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import RunSummary, Status
from fmuloop.simulation.account import describe_components, engine_of
from fmuloop.simulation.master.layout import NEVER
from fmuloop.simulation.simulation import Simulation
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.interruption import CtrlC
from fmuloop.studies.runner.worker_process import last_words

MAX_VALUES_IN_MEMORY = 5 * 10**8
VALUES_PER_BATCH = 2**21
MIN_ROWS_PER_BATCH = 4096
BYTES_PER_VALUE = {".csv": 28, ".mat": 16, ".parquet": 8}


class Execution(Simulation):
    """A simulation that knows its case, and so can say how it went."""

    def __init__(self, case: Case, engine: Engine, file: Path | None = None) -> None:
        self.case, self._file = case, file
        plan = case.plan(engine)
        width = len(plan.recorded) + 1
        with located(case.label):
            _require_room(plan.most_rows * width, file)
            capacity, spill = plan.most_rows, None
            if file:
                from fmuloop.results.writers import RowWriter

                self._writer = RowWriter(file, plan.columns)
                # An odd stride keeps the columns out of each other's cache lines.
                batch = max(VALUES_PER_BATCH // width, MIN_ROWS_PER_BATCH) // 16 * 16 + 8
                capacity, spill = min(capacity, batch), self._writer.append
            super().__init__(plan, capacity, spill)
        self.ctrl_c = CtrlC(self._heartbeat)

    def outcome(self, status: Status, message: str = "") -> StoredRun:
        """The rows so far and their summary. With a file this completes it, so call it once."""
        case, plan, columns = self.case, self.plan, self.plan.columns
        self._heartbeat.leave_component()
        table, file = self.rows(), None
        rows: Rows = MemoryRows(table)
        if self._file:
            self._writer.append(table)
            written = self._writer.close(status)
            rows = written if self.rows_spilled else rows
        measurements = {}
        try:
            with self.ctrl_c.allowed():
                metrics = plan.description.metrics if status == "ok" else {}
                measurements = declared.measure(metrics, rows.read, columns, case.scenario, case.variant)
                if self._file:
                    self._writer.convert(status)
        except KeyboardInterrupt:
            if status == "ok":
                status, message = "interrupted", "Interrupted after its last row."
            if self._file and not self._writer.is_slow_to_finish:
                self._writer.convert(status)
        if self._file:
            rows = FileRows(file := self._writer.finish())
            message += f" Its rows are left in {file.name}, not converted." * (file != self._file)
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
            file=file.name if file else None,
            rows=self.rows_spilled + len(table["time"]),
            end_time=self.time,
            seconds=self.seconds,
            columns=columns,
            components=components,
            connections={str(target): str(source) for target, source in plan.wiring.sources.items()},
            events={signal.name: signal.jumps for signal in plan.signals if signal.jumps},
        )
        return StoredRun(case.name, summary, rows)


def _require_room(values: int, file: Path | None) -> None:
    advice = "Shorten the run, raise record_interval, or list fewer signals in record."
    if file is None and values > MAX_VALUES_IN_MEMORY:
        raise InputError(
            f"{values * 8 / 1e9:.1f} GB of rows is too much for memory. Give out=FOLDER. Or: {advice}"
        )
    if file and (size := values * BYTES_PER_VALUE[file.suffix]) > (
        free := shutil.disk_usage(file.parent).free
    ):
        raise InputError(
            f"the rows need up to {size / 1e6:,.1f} MB, and the disk has {free / 1e6:,.1f} MB. {advice}"
        )


def run_case(
    case: Case, engine: Engine, file: Path | None = None, *, fails_at: float | None = None
) -> StoredRun:
    """Run to the end, to a failure or to Ctrl-C. Only bad input and a full disk raise.

    `fails_at` is when an earlier attempt took its process down: this one stops there, for the rows.
    """
    execution = Execution(case, engine, file)
    status: Status = "ok"
    message, ctrl_c = "", execution.ctrl_c
    # Freeing an FMU may be what crashed.
    with execution if fails_at is None else nullcontext(), ctrl_c.heeded():
        try:
            with last_words(lambda: execution.outcome("interrupted" if ctrl_c.was_pressed else "failed")):
                execution.initialise()
                if fails_at is not None:
                    execution.run_to(round(execution.plan.timebase.tick_at(fails_at)))
                    raise RunError
                with progress_bar(case.name, total=1.0) as show:
                    execution.run_to(NEVER, show)
        except RunError as error:
            status, message = "failed", str(error)
        except KeyboardInterrupt:
            status, message = "interrupted", f"Interrupted at t = {execution.time:.9g} s."
        run = execution.outcome(status, message)
    if ctrl_c.was_pressed:  # however late, or the next run would begin
        run.summary.status = "interrupted"
    return run
