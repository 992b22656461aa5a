"""What sweeps, tunings and frequency responses do alike before they start."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from fmuloop.parallel.bench import Bench
from fmuloop.parallel.pool import Settings
from fmuloop.parallel.survey import Survey
from fmuloop.results.folder import new_result
from fmuloop.results.summary import Summary
from fmuloop.running.batch import versions


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that take the place of a table's keys."""
    return {key: value for key, value in arguments.items() if value is not None and value not in ({}, [])}


def new_summary(kind: str, bench: Bench, survey: Survey, settings: Settings) -> Summary:
    summary = bench.experiment.summary(bench.set, bench.fidelity)
    known = {"kind": kind, "command": settings.command, "versions": dict(versions())}
    return summary.model_copy(update=known | {"hashes": summary.hashes | survey.hashes})


def result_folder(
    out: str | Path | None, names: list[str], settings: Settings
) -> AbstractContextManager[Path | None]:
    """As `new_result`; with no folder, nothing is written."""
    return (
        nullcontext() if out is None else new_result(Path(out), [*names, *["report.html"] * settings.report])
    )
