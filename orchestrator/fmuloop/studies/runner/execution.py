"""Running one case in this process, into memory or into a file."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from fmuloop._support import processes
from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.progress import progress_bar
from fmuloop.blocks.program import Engine
from fmuloop.metrics import declared
from fmuloop.results.records import Measurement, Spectrum
from fmuloop.results.rows import FileRows, MemoryRows, Rows, Table
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import RunSummary, Status
from fmuloop.simulation.account import describe_components, engine_of
from fmuloop.simulation.master.layout import NEVER
from fmuloop.simulation.simulation import Simulation
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.executors.worker_process import partial_result
from fmuloop.studies.runner.interruption import CtrlC

MAX_VALUES_IN_MEMORY = 5 * 10**8
VALUES_PER_BATCH = 2**21
MIN_ROWS_PER_BATCH = 4096
MAX_ROWS_DISCARDED_AT_ONCE = 2**14 + 8
BYTES_PER_VALUE = {".csv": 28, ".mat": 16, ".parquet": 8}


class Execution(Simulation):
    """The simulation of one case. Every study runs its cases through this class."""

    def __init__(self, case: Case, engine: Engine, file: Path | None = None) -> None:
        self.case, self._file = case, file
        plan = case.plan(engine)
        width = len(plan.recorded) + 1
        with located(case.label):
            capacity: int = plan.most_rows
            spill: Callable[[Table], None] | None = None
            if case.keeps_rows:
                _require_room(plan.most_rows * width, file)
            else:
                capacity, spill = min(capacity, MAX_ROWS_DISCARDED_AT_ONCE), lambda rows: None
            if file:
                from fmuloop.results.writers import RowWriter

                self._writer = RowWriter(file, plan.columns)
                # An odd stride keeps the columns out of each other's cache lines.
                batch = max(VALUES_PER_BATCH // width, MIN_ROWS_PER_BATCH) // 16 * 16 + 8
                capacity, spill = min(capacity, batch), self._writer.append
            needs = [each.rows_needed for each in case.evaluators(plan).values()]
            super().__init__(plan, capacity, spill, needs, file and file.parent)
        self.ctrl_c = CtrlC(self._heartbeat)

    def simulate(self, on_progress: Callable[[float], None] | None = None, stop_tick: int = NEVER) -> None:
        """Initialise, and run to the end. If the run fails, `failure` says why."""
        try:
            self.initialise()
            self.run_to(stop_tick, on_progress)
        except RunError as error:
            self.failure = str(error)

    def measure(self, *, with_spectra: bool = False) -> tuple[dict[str, Measurement], dict[str, Spectrum]]:
        """The metrics of a run that has finished, and the spectra that its report shows."""
        case, evaluators, rows = self.case, self.case.evaluators(self.plan), self.metric_recording.rows()
        measurements = declared.measure(evaluators, rows, case.scenario, case.variant)
        spectra = {name: each.spectrum_to_plot(rows) for name, each in evaluators.items() if with_spectra}
        return measurements, {name: each for name, each in spectra.items() if each}

    def outcome(self, status: Status, message: str = "") -> StoredRun:
        """The rows so far and their summary. With a file this completes it, so call it once."""
        case, plan, columns = self.case, self.plan, self.plan.columns
        self._heartbeat.leave_component()
        table, file = self.rows(), None
        rows: Rows = MemoryRows(table)
        if self._file:
            self._writer.append(table)
            self._writer.close(status)
        measurements: dict[str, Measurement] = {}
        spectra: dict[str, Spectrum] = {}
        try:
            with self.ctrl_c.allowed():
                if status == "ok":
                    measurements, spectra = self.measure(with_spectra=True)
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
            spectra=spectra,
            scenario=case.scenario,
            variant=case.variant,
            fidelity="+".join(levels) or None,
            # A worker leaves this to its supervisor: unpickling a copy of a class would change the original.
            experiment={} if processes.is_child else case.document,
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


def run_case(execution: Execution, crash_time: float | None = None) -> StoredRun:
    """Run to the end, to a failure or to Ctrl-C, and close the execution. Only a full disk raises.

    `crash_time` is when an earlier attempt crashed its process. This one stops there, to recover the rows.
    """
    ctrl_c, has_crashed = execution.ctrl_c, crash_time is not None
    stop_tick = NEVER if crash_time is None else round(execution.plan.timebase.tick_at(crash_time))
    # After a crash the FMUs are not freed, because freeing one may have caused it.
    with nullcontext() if has_crashed else execution, ctrl_c.handled():
        try:
            with (
                partial_result(lambda: execution.outcome("interrupted" if ctrl_c.was_pressed else "failed")),
                progress_bar(execution.case.name, total=1.0) as show,
            ):
                execution.simulate(show, stop_tick)
            status: Status = "failed" if execution.failure or has_crashed else "ok"
            message = execution.failure or ""
        except KeyboardInterrupt:
            status, message = "interrupted", f"Interrupted at t = {execution.time:.9g} s."
        run = execution.outcome(status, message)
    if ctrl_c.was_pressed:  # even after the last row, so that the next run does not begin
        run.summary.status = "interrupted"
    return run
