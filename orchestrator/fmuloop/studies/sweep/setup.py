"""What sweeps, tunings and frequency responses do alike before and after their runs."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fmuloop._support.errors import InputError
from fmuloop.description.experiment import Model
from fmuloop.results.folder import PAGE, load_summary, new_result
from fmuloop.results.report.document import Page
from fmuloop.results.summary import Summary
from fmuloop.studies.runner.batch import versions
from fmuloop.studies.runner.context import JobContext
from fmuloop.studies.runner.pool import Settings
from fmuloop.studies.runner.preflight import Preflight
from fmuloop.studies.sweep.axes import Axis


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that take the place of a table's keys."""
    return {key: value for key, value in arguments.items() if value is not None and value not in ({}, [])}


def new_summary(kind: str, bench: JobContext, survey: Preflight, settings: Settings) -> Summary:
    summary = bench.experiment.summary(bench.set, bench.fidelity)
    for layout in survey.layouts:
        summary.add_hashes(layout.components)
    return summary.model_copy(
        update={"kind": kind, "command": settings.command, "versions": dict(versions())}
    )


def load_result(directory: Path, kind: str, record: type[Model]) -> tuple[Summary, Model]:
    """A folder's summary, and the part of it that belongs to its kind."""
    summary = load_summary(directory)
    try:
        return summary, record.model_validate(getattr(summary, kind))
    except ValidationError:
        raise InputError(f"{directory}: this holds no result of fmuloop {kind}, or a damaged one.") from None


def warn_of_ignored(axes: Iterable[Axis], survey: Preflight) -> None:
    """Varying a parameter that the fidelity level lacks would suggest that it does not matter."""
    ignored = [
        {
            f"plants.{name}.parameters.{key}"
            for name, each in layout.components.items()
            for key in each.ignored_parameters
        }
        for layout in survey.layouts
        if layout.choice.values
    ]
    for path in dict.fromkeys(path for axis in axes for path in axis.overrides(None)):
        if all(path in each for each in ignored):
            logging.getLogger("fmuloop").warning(
                f"{path} has no effect at this level. Choose one with --fidelity."
            )


@contextmanager
def result_folder(
    out: str | Path | None, names: list[str], report: Callable[[Path], Page] | None
) -> Iterator[Path | None]:
    """As `new_result`, if there is a folder. The report comes after, so that it cannot cost the result."""
    if out is None:
        yield None
        return
    with new_result(Path(out), [*names, *[PAGE] * bool(report)]) as staging:
        yield staging
    if report:
        report(Path(out)).write()
