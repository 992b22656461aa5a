"""Sweeps, tunings and frequency responses on the terminal."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fmuloop.cli.tables import show_table
from fmuloop.results.report.document import PageTable, Verdict
from fmuloop.results.report.wording import number

if TYPE_CHECKING:
    from fmuloop.results.bode_summary import BodeSummary
    from fmuloop.results.tuning_summary import TuningSummary
    from fmuloop.studies.sweep.api import Sweep


def _show(table: PageTable) -> None:
    columns = table.columns()
    cells = ([row[index] for index, _, _ in columns] for row in table.rows)
    rows = ([cell if isinstance(cell, str) else cell.text for cell in row] for row in cells)
    if columns:
        show_table(table.caption, [heading for _, heading, _ in columns], rows)


def _conclude(verdict: Verdict, directory: Path) -> None:
    for detail in verdict.details:
        print(detail, file=sys.stderr if verdict.good is False else sys.stdout)
    report = directory / "report.html"
    print(f"{verdict.headline} Results: {report if report.exists() else directory}")


def show_sweep(sweep: "Sweep") -> None:
    counts = sweep.counts
    rows = [
        [
            metric.name,
            metric.unit,
            *("" if value is None else number(value) for value in (metric.lowest, metric.highest)),
            *(f"{count:,}" if count else "" for count in (metric.without_value, metric.failing)),
        ]
        for metric in counts.metrics
    ]
    _show(PageTable(sweep.summary.title, ["", "unit", "lowest", "highest", "no value", "limit missed"], rows))
    failures = [f"case {case}: {message}" for case, message in counts.first_failures]
    if more := counts.failed - len(failures):
        failures.append(f"cases.csv has the reasons of {more:,} more.")
    _conclude(Verdict(counts.verdict, sweep.passed, failures), sweep.directory)


def show_tuning(tuning: "TuningSummary", directory: Path) -> None:
    from fmuloop.studies.tuning import report

    for scenario in [*(tuning.scenarios or [""]), *tuning.holdout]:
        _show(report.metric_table(tuning, str, scenario))
    _show(report.cost_table(tuning, str))
    print(tuning.toml)
    _conclude(report.verdict(tuning, str), directory)


def show_bode(bode: "BodeSummary", directory: Path) -> None:
    from fmuloop.studies.frequency import report

    _show(report.margin_table(bode, str))
    _conclude(report.verdict(bode, str), directory)
