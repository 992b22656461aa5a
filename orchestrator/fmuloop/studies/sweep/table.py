"""Writing and reading cases.csv."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fmuloop._support.errors import InputError
from fmuloop._support.files import file_digest
from fmuloop.description.toml_text import as_text
from fmuloop.results.spreadsheet import unguarded, write_csv
from fmuloop.results.sweep_summary import Measured, SweepSummary, Varied
from fmuloop.studies.runner.preflight import Preflight
from fmuloop.studies.sweep.design import Design
from fmuloop.studies.sweep.journal import Entry, Journal

if TYPE_CHECKING:
    import pandas as pd

CASES = "cases.csv"
MAX_FAILURES_QUOTED = 5
_OWN_COLUMNS = ("case", "status", "scenario", "variant", "failed_checks", "message", "trace")


def describe_columns(design: Design, preflight: Preflight) -> tuple[list[Varied], dict[str, Measured]]:
    varied = [Varied.model_validate(axis, from_attributes=True) for axis in design.axes]
    taken = {*_OWN_COLUMNS, *(axis.name for axis in varied), *(f"{axis.name} unit" for axis in varied)}
    metrics: dict[str, Measured] = {}
    for name, each in (item for preview in preflight.previews for item in preview.metrics.items()):
        column = f"metrics.{name}" if name in taken else name
        metric = metrics.setdefault(name, Measured(name=column, unit=each.unit, has_min=False, has_max=False))
        metric.unit = each.unit if each.unit == metric.unit else ""  # runs may measure different signals
        metric.has_min |= each.min is not None
        metric.has_max |= each.max is not None
    return varied, metrics


def write_cases(
    directory: Path,
    summary: SweepSummary,
    metrics: Mapping[str, Measured],
    design: Design,
    journal: Journal,
    traces: bool,
) -> None:
    """Fills in the counts of `summary` and of `metrics`, which are its own by the metrics' names."""

    def row(entry: Entry) -> dict[str, Any]:
        entry = entry if summary.checks else entry._replace(failed_checks=[])
        _count(entry, summary, metrics)
        run, values = design.point(entry.case)
        cells: dict[str, Any] = {"case": entry.case, "status": "ok" if entry.ok else "failed"}
        cells |= {key: name for key, name in zip(("scenario", "variant"), run, strict=True) if name}
        for axis in design.axes:
            cells[axis.name] = values[axis.name] if axis.is_numeric else as_text(values[axis.name])
            cells |= {f"{axis.name} unit": axis.unit} if axis.unit else {}
        cells |= {each.name: entry.metrics.get(name) for name, each in metrics.items()}
        cells |= {"failed_checks": ", ".join(entry.failed_checks), "message": entry.message}
        return cells | (
            {"trace": journal.trace_name(entry.case) if entry.has_trace else ""} if traces else {}
        )

    rows = map(row, journal)
    first = next(rows)
    write_csv(directory / CASES, list(first), (each.values() for each in itertools.chain([first], rows)))
    summary.table_hash = file_digest(directory / CASES)


def _count(entry: Entry, summary: SweepSummary, metrics: Mapping[str, Measured]) -> None:
    summary.cases += 1
    summary.failed += not entry.ok
    summary.failing_checks += bool(entry.failed_checks)
    summary.overdue_at = summary.overdue_at or entry.overdue_at
    if not entry.ok and summary.failed <= MAX_FAILURES_QUOTED:
        summary.first_failures.append((entry.case, entry.message))
    for name, value in entry.metrics.items():
        metric = metrics[name]
        metric.failing += name in entry.failed_checks
        if value is None:
            metric.without_value += 1
        else:
            metric.lowest = value if metric.lowest is None else min(metric.lowest, value)
            metric.highest = value if metric.highest is None else max(metric.highest, value)


def is_intact(directory: Path, summary: SweepSummary) -> bool:
    return (directory / CASES).is_file() and file_digest(directory / CASES) == summary.table_hash


def read_cases(directory: Path, summary: SweepSummary) -> "pd.DataFrame":
    """Indexed by case. A missing number is NaN, and missing text is empty."""
    import pandas as pd

    if not is_intact(directory, summary):
        raise InputError(f"{directory / CASES}: this is missing, or has been edited. Run the sweep again.")
    path = directory / CASES
    names = [unguarded(name) for name in pd.read_csv(path, nrows=0).columns]
    numeric = [each.name for each in summary.metrics] + [
        each.name for each in summary.varied if each.is_numeric
    ]
    # Python's own float, as pandas' may be wrong in the last digit.
    readers = dict.fromkeys(names, unguarded) | dict.fromkeys(numeric, lambda text: float(text or "nan"))
    table = pd.read_csv(
        path, header=0, names=names, converters=readers | {"case": int}, na_filter=False
    ).set_index("case")
    columns: list[Varied | Measured] = [*summary.varied, *summary.metrics]
    table.attrs["units"] = {each.name: each.unit for each in columns}
    return table
