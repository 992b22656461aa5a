"""Running an experiment's cases into a result folder, with its summary and its report."""

import functools
import importlib.metadata
import platform
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import fmuloop
from fmuloop._support.errors import require_choice
from fmuloop._support.progress import progress_bar
from fmuloop.blocks.program import Engine
from fmuloop.results.differences import signal_differences
from fmuloop.results.folder import PAGE, new_result, runs_of, save_summary
from fmuloop.results.rows import NO_ROWS
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import RunSummary, Summary
from fmuloop.simulation.master.entry import master_loop
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.execution import run_case
from fmuloop.studies.runner.verification import verify
from fmuloop.studies.runner.worker_process import WorkerFailure, last_words
from fmuloop.studies.runner.workers import DEFAULT_HANG_TIMEOUT, Workers, core_count

Format = Literal["parquet", "csv", "mat"]

_NOT_BEGUN = WorkerFailure("Interrupted before it began.", was_interrupted=True)
LIBRARIES = ("numba", "numpy", "fmpy", "pyarrow")


@dataclass(frozen=True)
class Settings:
    engine: Engine = "auto"
    format: Format = "parquet"
    report: bool = True
    figures: Literal["svg", "pdf", "png"] | None = None
    verify: bool = False
    supervised: bool = False
    """Run in worker processes, which turn a crash or a hang into a failed run."""
    hang_timeout: float = DEFAULT_HANG_TIMEOUT
    command: str = ""
    """What the report gives as the way to reproduce it."""

    def __post_init__(self) -> None:
        require_choice("engine", self.engine, get_args(Engine))
        require_choice("format", self.format, get_args(Format))


@functools.cache
def versions() -> dict[str, str]:
    own = {
        "fmuloop": fmuloop.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    return own | {name: importlib.metadata.version(name) for name in LIBRARIES}


def run_cases(
    cases: Sequence[Case], settings: Settings, summary: Summary, folder: Path | None = None
) -> list[StoredRun]:
    """Until Ctrl-C. Fills in `summary`. With no folder, the rows stay in memory."""
    paths = [folder and folder / _file_name(case, settings) for case in cases]
    runs = (_run_supervised if settings.supervised else _run_here)(cases, settings, paths)
    if _were_interrupted(runs) and not any(run.summary.rows for run in runs):
        raise KeyboardInterrupt  # there is nothing to keep, or to put in the place of an earlier result
    _complete_summary(summary, runs)
    return runs


def run_into_folder(
    cases: Sequence[Case], settings: Settings, summary: Summary, directory: Path
) -> list[StoredRun]:
    """Fills in `summary`. The folder keeps its earlier result until the new one is whole."""
    files = [_file_name(case, settings) for case in cases]
    _prepare(cases, settings)
    with new_result(directory, [*files, *[PAGE] * settings.report]) as staging:
        runs = run_cases(cases, settings, summary, staging)
        for file in set(staging.iterdir()) - {staging / run.summary.file for run in runs if run.summary.file}:
            shutil.rmtree(file) if file.is_dir() else file.unlink()  # left by a worker that died
        save_summary(staging, summary)
    # Only now, so that nothing that happens to the report can cost the runs.
    if (settings.report or settings.figures) and not _were_interrupted(runs):
        from fmuloop.results.report.page import run_page

        run_page(directory).write(page=settings.report, figures=settings.figures)
    return runs_of(summary, directory)


def _file_name(case: Case, settings: Settings) -> str:
    return f"{case.name}.{settings.format}"


def _were_interrupted(runs: Sequence[StoredRun]) -> bool:
    return any(run.summary.status == "interrupted" for run in runs)


def _complete_summary(summary: Summary, runs: Sequence[StoredRun]) -> None:
    summary.versions = dict(versions())
    summary.runs = {run.name: run.summary for run in runs}
    for run in runs:
        summary.add_hashes(run.summary.components)
    if summary.kind == "compare" and not _were_interrupted(runs):
        try:
            summary.comparison = _comparison(runs)
        except KeyboardInterrupt:
            runs[-1].summary.status = "interrupted"
            runs[-1].summary.message = "Interrupted after its last row, before the levels were compared."


def _comparison(runs: Sequence[StoredRun]) -> dict[str, Any]:
    by_case = {(run.summary.scenario, run.summary.variant): run for run in reversed(runs)}
    differences = {
        run.name: signal_differences(run, reference)
        for run in runs
        if (reference := by_case[run.summary.scenario, run.summary.variant]) is not run
    }
    return {"reference": runs[0].summary.fidelity, "differences": differences}


def _prepare(cases: Sequence[Case], settings: Settings) -> None:
    """Build, and find bad input before any case runs."""
    for case in cases:
        case.plan(settings.engine) if len(cases) > 1 else case.build_plants()
    master_loop()


def _run_here(cases: Sequence[Case], settings: Settings, paths: Sequence[Path | None]) -> list[StoredRun]:
    runs = []
    for case, path in zip(cases, paths, strict=True):
        try:
            runs.append(_run_verified(case, settings, path))
        except KeyboardInterrupt:
            runs.append(_lost_run(case, _NOT_BEGUN))
        if runs[-1].summary.status == "interrupted":
            break
    return runs


def _run_supervised(
    cases: Sequence[Case], settings: Settings, paths: Sequence[Path | None]
) -> list[StoredRun]:
    import fmuloop.results.writers  # noqa: F401  (imported once here, not in each worker)

    tasks = [partial(_run_verified, case, settings, path) for case, path in zip(cases, paths, strict=True)]
    runs = []
    may_debug = settings.engine == "python"
    count = 1 if may_debug else min(core_count(), len(cases))
    with Workers(count, hang_timeout=settings.hang_timeout, may_debug=may_debug) as workers:
        # The bar would draw over a debugger's prompt.
        with nullcontext() if may_debug else progress_bar("Simulating", total=len(tasks)) as show:
            outcomes = dict(workers.run(tasks, show))
        for index, case in enumerate(cases):
            outcome = outcomes.get(index, _NOT_BEGUN)
            if isinstance(outcome, WorkerFailure) and outcome.time is not None and not outcome.last_words:
                # Its rows died with it. Runs repeat exactly, so another that stops just short has them all.
                again = partial(run_case, case, settings.engine, paths[index], fails_at=outcome.time)
                for _, second in workers.run([again]):
                    outcome = (
                        outcome if isinstance(second, WorkerFailure) else replace(outcome, last_words=second)
                    )
            runs.append(_lost_run(case, outcome) if isinstance(outcome, WorkerFailure) else outcome)
    return runs


def _lost_run(case: Case, lost: WorkerFailure) -> StoredRun:
    known = {"scenario": case.scenario, "variant": case.variant, "experiment": case.document}
    run = lost.last_words or StoredRun(
        case.name, RunSummary.model_validate(known | {"status": "failed", "engine": "compiled"}), NO_ROWS
    )
    run.summary.status = "interrupted" if lost.was_interrupted else "failed"
    run.summary.message = lost.message
    return run


def _run_verified(case: Case, settings: Settings, path: Path | None) -> StoredRun:
    run = run_case(case, settings.engine, path)
    if settings.verify and run.summary.status == "ok":
        try:
            with last_words(lambda: run):
                verify(run, case, settings.engine, path and path.parent)
        except KeyboardInterrupt:
            run.summary.status, run.summary.message = "interrupted", "Interrupted while it was verified."
    return run
