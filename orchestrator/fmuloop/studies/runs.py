"""run and compare: the studies that keep the rows of each case."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fmuloop._support.progress import progress_bar
from fmuloop.results.differences import compare_levels
from fmuloop.results.folder import runs_of, save_summary
from fmuloop.results.result import Results
from fmuloop.results.rows import NO_ROWS
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import RunSummary, Summary
from fmuloop.simulation.master.entry import master_loop
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.context import JobContext
from fmuloop.studies.runner.execution import Execution, run_case
from fmuloop.studies.runner.executors.executor import INTERRUPTED_JOB, Executor, WorkerFailure
from fmuloop.studies.runner.executors.worker_process import partial_result
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.verification import verify


def run_cases(runner: Runner, cases: Sequence[Case]) -> Results:
    """A folder keeps its earlier result until the new one is complete. Ctrl-C keeps the rows so far."""
    settings = runner.settings
    cases = [replace(case, built=runner.context.built) for case in cases]
    files = [f"{case.name}.{settings.format}" for case in cases]
    with _each_message_once() if settings.supervised else nullcontext():
        if settings.out is not None or settings.supervised:
            _prepare(runner, cases)
        with runner.new_result(files) as staging:
            runs = _execute(runner, cases, [staging and staging / file for file in files])
            if _were_interrupted(runs) and not any(run.summary.rows for run in runs):
                raise KeyboardInterrupt  # there is nothing that could replace an earlier result
            summary = _summarise(runner, runs)
            if staging:
                _remove_unfinished_files(staging, runs)
                save_summary(staging, summary)
    if not _were_interrupted(runs):
        runner.write_report()
    return Results(summary, runs if settings.out is None else runs_of(summary, Path(settings.out)))


@contextmanager
def _each_message_once() -> Iterator[None]:
    """Every process that sets a case up would repeat the same warnings."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_seen = record.getMessage() in seen
        seen.add(record.getMessage())
        return not was_seen

    log = logging.getLogger("fmuloop")
    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _prepare(runner: Runner, cases: Sequence[Case]) -> None:
    """Build the plants, and find bad input in any case before the first one runs."""
    for case in cases:
        case.plan(runner.settings.engine) if len(cases) > 1 else case.build_plants()
    master_loop()


def _execute(runner: Runner, cases: Sequence[Case], files: Sequence[Path | None]) -> list[StoredRun]:
    settings, values = runner.settings, {}
    jobs = [partial(_run_job, case, file, settings.verify) for case, file in zip(cases, files, strict=True)]
    # A run in this process draws its own bar, and a bar would draw over a debugger's prompt.
    has_bar = settings.supervised and not runner.allows_debugger
    with runner.started() as executor, suppress(KeyboardInterrupt):
        with progress_bar("Simulating", total=len(jobs)) if has_bar else nullcontext() as show:
            for position, value in executor.run(jobs, show):
                values[position] = value
                if not settings.supervised and _were_interrupted([_as_run(cases[position], value)]):
                    break
        for position, value in values.items():
            if isinstance(value, WorkerFailure):
                values[position] = _recover_rows(executor, cases[position], files[position], value)
    listed = cases if settings.supervised else cases[: len(values)]
    return [_as_run(case, values.get(position, INTERRUPTED_JOB)) for position, case in enumerate(listed)]


def _run_job(case: Case, file: Path | None, verifies: bool, context: JobContext) -> StoredRun:
    run = run_case(Execution(case, context.engine, file))
    if verifies and run.summary.status == "ok":
        try:
            with partial_result(lambda: run):
                verify(run, case, context.engine, file and file.parent)
        except KeyboardInterrupt:
            run.summary.status, run.summary.message = "interrupted", "Interrupted while it was verified."
    return run


def _recover_rows(executor: Executor, case: Case, file: Path | None, failure: WorkerFailure) -> WorkerFailure:
    """A crash loses the rows. Runs repeat exactly, so a second run that stops just before it has them all."""
    if (time := failure.time) is None or failure.partial_result:
        return failure
    ((_, run),) = executor.run([lambda context: run_case(Execution(case, context.engine, file), time)])
    return failure if isinstance(run, WorkerFailure) else replace(failure, partial_result=run)


def _as_run(case: Case, value: StoredRun | WorkerFailure) -> StoredRun:
    if isinstance(value, StoredRun):
        run = value
    else:
        empty = RunSummary(status="failed", engine="compiled", scenario=case.scenario, variant=case.variant)
        run = value.partial_result or StoredRun(case.name, empty, NO_ROWS)
        run.summary.status = "interrupted" if value.was_interrupted else "failed"
        run.summary.message = value.message
    run.summary.experiment = case.document
    return run


def _were_interrupted(runs: Sequence[StoredRun]) -> bool:
    return any(run.summary.status == "interrupted" for run in runs)


def _summarise(runner: Runner, runs: Sequence[StoredRun]) -> Summary:
    summary = runner.summary(runs={run.name: run.summary for run in runs})
    for run in runs:
        summary.add_hashes(run.summary.components)
    if summary.kind == "compare" and not _were_interrupted(runs):
        try:
            summary.comparison = compare_levels(runs)
        except KeyboardInterrupt:
            runs[-1].summary.status = "interrupted"
            runs[-1].summary.message = "Interrupted after its last row, before the levels were compared."
    return summary


def _remove_unfinished_files(staging: Path, runs: Sequence[StoredRun]) -> None:
    """A worker that crashed may have left some."""
    for file in set(staging.iterdir()) - {staging / run.summary.file for run in runs if run.summary.file}:
        shutil.rmtree(file) if file.is_dir() else file.unlink()
