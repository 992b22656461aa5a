"""Running an experiment's cases into a result folder, with its summary and its report."""

import functools
import importlib.metadata
import platform
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import fmuloop
from fmuloop.blocks.program import Engine
from fmuloop.errors import InputError, located, suggest
from fmuloop.master.entry import master_loop
from fmuloop.progress import progress_bar
from fmuloop.results.differences import signal_differences
from fmuloop.results.folder import locked, new_result, runs_of, save_summary, stored_run
from fmuloop.results.rows import spool_of
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import RunSummary, Summary
from fmuloop.running.case import Case
from fmuloop.running.execution import run_case
from fmuloop.running.workers import DEFAULT_HANG_TIMEOUT, Lost, Workers, core_count
from fmuloop.system.plants import choose_plant

Format = Literal["parquet", "csv", "mat"]

TIGHTER_BY, TIGHTEST_TOLERANCE = 1e-3, 1e-13
LIBRARIES = ("numba", "numpy", "fmpy", "pyarrow")


@dataclass(frozen=True)
class Settings:
    engine: Engine = "auto"
    format: Format = "parquet"
    report: bool = True
    figures: Literal["svg", "pdf", "png"] | None = None
    verify: bool = False
    supervised: bool = False
    """Run in worker processes, which turn a crash or a hang into a failed run. It needs a folder."""
    hang_timeout: float = DEFAULT_HANG_TIMEOUT
    command: str = ""
    """What the report gives as the way to reproduce it."""

    def __post_init__(self) -> None:
        for key, choices in (("engine", get_args(Engine)), ("format", get_args(Format))):
            if getattr(self, key) not in choices:
                raise InputError(f"there is no {key} {getattr(self, key)!r}. {suggest('', choices)}")


@functools.cache
def versions() -> dict[str, str]:
    own = {
        "fmuloop": fmuloop.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    return own | {name: importlib.metadata.version(name) for name in LIBRARIES}


def run_here(
    cases: Sequence[Case], settings: Settings, paths: Sequence[Path] | None = None
) -> list[StoredRun]:
    """One after another in this process, until Ctrl-C. With no paths, the rows stay in memory."""
    runs = []
    for index, case in enumerate(cases):
        runs.append(_run_verified(case, settings, paths[index] if paths else None))
        if runs[-1].summary.status == "interrupted":
            break
    return runs


def run_into_folder(
    cases: Sequence[Case], settings: Settings, summary: Summary, directory: Path
) -> list[StoredRun]:
    """Fills in `summary`. The folder keeps its earlier result until the new one is whole."""
    files = [f"{case.name}.{settings.format}" for case in cases]
    _prepare(cases, settings)
    with new_result(directory, [*files, *["report.html"] * settings.report]) as staging:
        paths = [staging / file for file in files]
        runs = (_run_supervised if settings.supervised else run_here)(cases, settings, paths)
        complete_summary(summary, runs)
        save_summary(staging, summary)
        for path in paths:
            if path.name not in (run.summary.file for run in runs):
                path.unlink(missing_ok=True)  # left by a worker that died
                spool_of(path).unlink(missing_ok=True)
    # Only now, so that nothing that happens to the report can cost the runs.
    if all(run.summary.status != "interrupted" for run in runs):
        with locked(directory):
            _illustrate(directory, settings)
    return runs_of(summary, directory)


def complete_summary(summary: Summary, runs: Sequence[StoredRun]) -> None:
    summary.versions = dict(versions())
    summary.runs = {run.name: run.summary for run in runs}
    summary.hashes |= {
        f"{name} ({each.model}{f', {each.fidelity}' if each.fidelity else ''})": each.hash
        for run in runs
        for name, each in run.summary.components.items()
    }
    if summary.kind == "compare" and runs:
        by_case = {(run.summary.scenario, run.summary.variant): run for run in reversed(runs)}
        differences = {
            run.name: signal_differences(run, reference)
            for run in runs
            if (reference := by_case[run.summary.scenario, run.summary.variant]) is not run
        }
        summary.comparison = {"reference": runs[0].summary.fidelity, "differences": differences}


def _illustrate(directory: Path, settings: Settings) -> None:
    if settings.report:
        from fmuloop.report.page import write_report

        write_report(directory)
    if settings.figures:
        from fmuloop.report.static import save_figures

        save_figures(directory, settings.figures)


def _prepare(cases: Sequence[Case], settings: Settings) -> None:
    """Build here, where progress shows and workers inherit it, and find bad input before any case runs."""
    if len(cases) > 1:
        for case in cases:
            case.plan(settings.engine)
    else:
        description = cases[0].description()
        with located(cases[0].label):
            for name, plant in description.plants.items():
                choose_plant(name, plant, cases[0].directory)
    master_loop()


def _run_supervised(cases: Sequence[Case], settings: Settings, paths: Sequence[Path]) -> list[StoredRun]:
    import fmuloop.results.writers  # noqa: F401  (imported once here, not in each worker)

    tasks = [partial(_run_verified, case, settings, path) for case, path in zip(cases, paths, strict=True)]
    runs = []
    with Workers(min(core_count(), len(cases)), hang_timeout=settings.hang_timeout) as workers:
        with progress_bar("Simulating", total=len(tasks)) as show:
            outcomes = dict(workers.run(tasks, show))
        for index, case in enumerate(cases):
            outcome = outcomes.get(index, Lost("Interrupted before it began.", was_interrupted=True))
            if isinstance(outcome, Lost) and outcome.time is not None and not outcome.was_interrupted:
                # Its rows died with it. Runs repeat exactly, so another that stops just short has them all.
                again = partial(
                    run_case, case, settings.engine, paths[index], fails_at=(outcome.time, outcome.message)
                )
                outcome = next(
                    (each for _, each in workers.run([again]) if not isinstance(each, Lost)), outcome
                )
            summary = _lost_summary(case, outcome) if isinstance(outcome, Lost) else outcome.summary
            runs.append(stored_run(paths[index].parent, case.name, summary))
    return runs


def _lost_summary(case: Case, lost: Lost) -> RunSummary:
    return RunSummary(
        status="interrupted" if lost.was_interrupted else "failed",
        message=lost.message,
        engine="compiled",
        scenario=case.scenario,
        variant=case.variant,
        experiment=case.document,
    )


def _run_verified(case: Case, settings: Settings, path: Path | None) -> StoredRun:
    run = run_case(case, settings.engine, path)
    if settings.verify and run.summary.status == "ok":
        tolerance = max(case.description().tolerance * TIGHTER_BY, TIGHTEST_TOLERANCE)
        tight_case = replace(case, document=case.document | {"tolerance": tolerance})
        with tempfile.TemporaryDirectory(dir=path and path.parent) as scratch:
            tight = run_case(tight_case, settings.engine, path and Path(scratch, "tight.parquet"))
            if tight.summary.status == "ok":
                run.summary.verification = _verification(run, tight, tolerance)
            else:
                run.summary.status = tight.summary.status
                run.summary.message = f"At the tolerance {tolerance:g}: {tight.summary.message}"
    return run


def _verification(run: StoredRun, tight: StoredRun, tolerance: float) -> dict[str, Any]:
    differences = signal_differences(run, tight)
    return {
        "tolerance": tolerance,
        "signals": {
            name: {"difference": each["max"], "peak": each["peak"]} for name, each in differences.items()
        },
        "metrics": {
            name: {"value": value, "tight": tight.summary.metrics[name]}
            for name, value in run.summary.metrics.items()
        },
    }
