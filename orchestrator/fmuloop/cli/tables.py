"""Results as tables on the terminal."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fmuloop._support.errors import INTERRUPTED
from fmuloop.results.records import Measurement
from fmuloop.results.summary import RunSummary, Summary

MAX_SIGNALS_SHOWN = 12


def show_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Users' text stays text: nothing here is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 240)
    if title:
        console.print(Text(title, style="bold"))
    console.print(table, "")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _cell(measurement: Measurement | None) -> Text:
    if measurement is None:
        return Text("")
    cell = Text(measurement.note if measurement.value is None else _number(measurement.value))
    if measurement.published is not None:
        cell.append(f" (published {_number(measurement.published)})", style="dim")
    if measurement.passed:
        cell.append(" ok", style="green")
    elif measurement.passed is False:
        limits = {"min": measurement.min, "max": measurement.max}
        shown = ", ".join(f"{key} {_number(limit)}" for key, limit in limits.items() if limit is not None)
        cell.append(f" FAILS {shown}", style="bold red")
    return cell


def _show_metrics(summary: Summary) -> None:
    groups: dict[str, dict[str, RunSummary]] = {}
    for name, run in summary.runs.items():
        if summary.kind == "compare":
            group, _, column = name.rpartition("-")
        else:
            group, column = run.scenario or "", run.variant or "value"
        groups.setdefault(group, {})[column] = run
    for group, runs in groups.items():
        units = {name: each.unit for run in runs.values() for name, each in run.measurements.items()}
        rows: list[list[str | Text]] = [
            [name, unit, *(_cell(run.measurements.get(name)) for run in runs.values())]
            for name, unit in units.items()
        ]
        if summary.kind == "compare":
            rows += _comparison_rows(summary, group, runs)
        if rows:
            show_table(f"{summary.title}: {group}" if group else summary.title, ["", "unit", *runs], rows)


def _comparison_rows(summary: Summary, group: str, runs: dict[str, RunSummary]) -> list[list[str | Text]]:
    differences = summary.comparison.differences if summary.comparison else {}
    by_level = [differences.get(f"{group}-{level}" if group else level, {}) for level in runs]
    first = next(iter(runs.values()))
    plants = tuple(f"{name}." for name, each in first.components.items() if each.kind == "plant")
    outputs = [
        name for name, column in first.columns.items() if column.role == "output" and name.startswith(plants)
    ]
    rows: list[list[str | Text]] = [
        [
            f"{name}, largest (RMS) difference",
            first.columns[name].unit,
            *(
                f"{_number(each[name].max)} ({_number(each[name].rms)})" if name in each else ""
                for each in by_level
            ),
        ]
        for name in outputs[:MAX_SIGNALS_SHOWN]
    ]
    return [*rows, ["time in the loop", "s", *(f"{run.seconds:.3g}" for run in runs.values())]]


def _show_verification(name: str, run: RunSummary) -> None:
    if not run.verification:
        return
    signals = run.verification.signals
    shares = {signal: each.difference / each.peak for signal, each in signals.items() if each.peak}
    worst = sorted(shares, key=shares.__getitem__, reverse=True)[:MAX_SIGNALS_SHOWN]
    rows = [[signal, f"{signals[signal].difference:.2g}", f"{shares[signal]:.2g}"] for signal in worst]
    for metric, each in run.verification.metrics.items():
        if each.value is None or each.tight is None:
            moved = f"{_number(each.value)} to {_number(each.tight)}"
        else:
            moved = f"{abs(each.value - each.tight):.2g}"
        rows.append([metric, moved, ""])
    show_table(
        f"{name}, against tolerance {run.verification.tolerance:g}",
        ["", "moved by", "share of peak"],
        rows,
    )


def conclude(summary: Summary, directory: Path) -> None:
    """Print the outcome, and exit with the status that it calls for."""
    _show_metrics(summary)
    notes = []
    for name, run in summary.runs.items():
        _show_verification(name, run)
        if run.message:
            print(f"{name}: {run.message}", file=sys.stdout if run.status == "ok" else sys.stderr)
        notes += [
            f"At the {each.fidelity} level, {plant} ignores: {', '.join(each.ignored_parameters)}."
            for plant, each in run.components.items()
            if each.ignored_parameters
        ]
    for note in dict.fromkeys(notes):
        print(note)
    runs = list(summary.runs.values())
    checks = [each.passed for run in runs for each in run.measurements.values() if each.passed is not None]
    finished = sum(run.status == "ok" for run in runs)
    verdict = f"{finished} of {len(runs)} runs finished" if len(runs) > 1 else f"Run {runs[0].status}"
    verdict += f"; {sum(checks)} of {len(checks)} checks hold" if checks else ""
    report = directory / "report.html"
    print(f"{verdict}. Results: {report if report.exists() else directory}")
    if any(run.status == "interrupted" for run in runs):
        raise typer.Exit(INTERRUPTED)
    if finished < len(runs) or not all(checks):
        raise typer.Exit(1)
