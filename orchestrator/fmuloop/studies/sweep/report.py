"""The report of a sweep, built from its folder alone."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fmuloop.results.folder import load_study
from fmuloop.results.report.document import (
    Block,
    Code,
    Page,
    PageSection,
    PageTable,
    Row,
    TableCell,
    Text,
    Verdict,
)
from fmuloop.results.report.labels import Label, labeller
from fmuloop.results.report.page import appendix, opening_text
from fmuloop.results.report.wording import counted, listing, number, unit_symbol
from fmuloop.results.sweep_summary import Measured, SweepSummary, Varied
from fmuloop.studies.sweep.figures import Cases, curves, heat_maps, histograms
from fmuloop.studies.sweep.table import read_cases

WORST_CASES, MAX_FAILURES_LISTED, MAX_VALUES_LISTED = 3, 20, 8
MIN_FOR_CORRELATION = 16


def sweep_page(directory: Path) -> Page:
    summary, sweep = load_study(directory, "sweep", SweepSummary)
    table = read_cases(directory, sweep)
    table = table.assign(**{key: "" for key in ("scenario", "variant") if key not in table})
    label = labeller(summary, [axis.name for axis in sweep.varied])
    verdict = Verdict(sweep.verdict, not (sweep.failed or sweep.failing_checks), list(_broken_checks(sweep)))
    sections = [PageSection("Overview", [verdict, opening_text(summary), _varied_table(sweep, table)])]
    for scenario, own in table.groupby("scenario", sort=False):
        applies = own.failed_checks.str.split(", ").explode().unique()
        metrics = [each for each in sweep.metrics if own[each.name].count() or each.name in applies]
        if metrics:
            blocks = _results(Cases(own, sweep.varied, metrics, label), sweep)
            sections.append(PageSection(label(scenario) or "Results", blocks))
    if sweep.failed:
        sections.append(PageSection("Failed cases", [_failures(table, sweep, label)]))
    subtitle = f"Sweep of {counted(sweep.cases, 'case')}"
    return Page(directory, summary.title, [*sections, appendix(summary)], subtitle)


def _broken_checks(sweep: SweepSummary) -> Iterator[str]:
    if sweep.failed:
        yield f"{counted(sweep.failed, 'case')} failed, and the statistics leave them out."
    if broken := [
        f"{each.name} in {counted(each.failing, 'case')}" for each in sweep.metrics if each.failing
    ]:
        yield f"Limits are missed by {listing(broken)}."


def _figure(value: float, digits: int = 4) -> TableCell:
    return TableCell("" if pd.isna(value) else number(value, digits), "number")


def _values(case: pd.Series, sweep: SweepSummary) -> Row:
    return [_figure(case[axis.name]) if axis.is_numeric else case[axis.name] for axis in sweep.varied]


def _varied_table(sweep: SweepSummary, table: pd.DataFrame) -> PageTable:
    def row(axis: Varied) -> Row:
        values = list(table[axis.name].unique())
        if axis.is_numeric and len(values) > MAX_VALUES_LISTED:
            text = f"{number(min(values))} to {number(max(values))}"
        else:
            text = ", ".join(map(number, sorted(values)) if axis.is_numeric else values[:MAX_FAILURES_LISTED])
        how = sweep.sampling if axis.is_drawn else counted(len(values), "value")
        return [TableCell(axis.name, "code"), text, unit_symbol(axis.unit), how]

    return PageTable(
        "What was varied.", ["Path", "Values", "Unit", "How"], [row(axis) for axis in sweep.varied]
    )


def _results(cases: Cases, sweep: SweepSummary) -> list[Block]:
    sections: dict[str, list[Block]] = {
        "Spread": [_spread(cases), *_influence(cases)],
        "Worst cases": _worst_cases(cases, sweep),
        "Heat maps": list(heat_maps(cases)),
        "Curves": [curves(cases, axis) for axis in cases.varied if cases.table[axis.name].nunique() > 1],
        "Histograms": list(histograms(cases)),
    }
    return [PageSection(title, blocks) for title, blocks in sections.items() if blocks]


def _spread(cases: Cases) -> PageTable:
    rows: list[Row] = []
    for metric in cases.metrics:
        for position, (label, colour, own) in enumerate(cases.variants()):
            finished = own[own.status == "ok"]
            values = finished[metric.name]
            missed = int((finished.failed_checks.str.split(", ").explode() == metric.name).sum())
            rows.append(
                [
                    "" if position else cases.title(metric),
                    TableCell(label, colour=colour) if label else "",
                    *map(_figure, values.quantile([0, 0.05, 0.5, 0.95, 1])),
                    _figure(values.std(), 3),
                    TableCell(f"{values.isna().sum():,}" if values.hasnans else "", "number"),
                    TableCell(f"✗\xa0{missed:,} of {len(values):,}", "bad") if missed else "",
                ]
            )
    headings = ["Metric", "Variant", "Lowest", "5 %", "Median", "95 %", "Highest", "Std. dev.", "No value"]
    return PageTable("How each metric is spread over the cases.", [*headings, "Limit missed"], rows)


def _influence(cases: Cases) -> list[PageTable]:
    axes = [axis.name for axis in cases.varied if axis.is_numeric]
    if len(axes) < 2 or not any(axis.is_drawn for axis in cases.varied):
        return []
    rows: list[Row] = []
    for metric in cases.metrics:
        for position, (label, _, own) in enumerate(cases.variants()):
            ranks = (
                own[[*axes, metric.name]].dropna().rank().corr(min_periods=MIN_FOR_CORRELATION)[metric.name]
            )
            rows.append(
                [
                    "" if position else metric.name,
                    label,
                    *(_figure(round(ranks[axis], 2)) for axis in axes),
                ]
            )
    caption = "Which values matter: the rank correlation of each metric with each, from −1 to 1."
    return [PageTable(caption, ["Metric", "Variant", *map(cases.label, axes)], rows)]


def _worst_first(table: pd.DataFrame, metric: Measured) -> pd.DataFrame:
    """Those that miss its limit; then those farthest towards the limit, or with no limit, from zero."""
    values = table[metric.name]
    if metric.has_min and metric.has_max:
        badness = (values - values.median()).abs()
    else:
        badness = -values if metric.has_min else values if metric.has_max else values.abs()
    missed = table.failed_checks.map(lambda names: metric.name in names.split(", "))
    order = pd.DataFrame({"missed": missed, "badness": badness})
    return table.loc[order.sort_values(["missed", "badness"], ascending=False, na_position="first").index]


def _worst_cases(cases: Cases, sweep: SweepSummary) -> list[Block]:
    rows: list[Row] = []
    finished = cases.table[cases.table.status == "ok"]
    worst = {metric.name: _worst_first(finished, metric).head(WORST_CASES) for metric in cases.metrics}
    for metric in cases.metrics:
        for position, (index, case) in enumerate(worst[metric.name].iterrows()):
            value = "no value" if pd.isna(case[metric.name]) else number(case[metric.name])
            missed = metric.name in case["failed_checks"].split(", ")
            rows.append(
                [
                    "" if position else cases.title(metric),
                    TableCell(f"✗\xa0{value}", "bad") if missed else TableCell(value, "number"),
                    TableCell(str(index), "number"),
                    cases.label(case["variant"]),
                    *_values(case, sweep),
                ]
            )
    caption = "The worst cases by each metric: the nearest to its limit or past it, or else the largest."
    table = PageTable(caption, ["Metric", "Value", "Case", "Variant", *map(cases.title, cases.varied)], rows)
    if not (sweep.run_arguments and rows):
        return [table]
    first = worst[cases.metrics[0].name].iloc[0]
    return [
        table,
        Text(f"This command runs case {first.name} alone, with a full report:"),
        Code(_command(first, sweep)),
    ]


def _command(case: pd.Series, sweep: SweepSummary) -> str:
    words = ["fmuloop", "run", *sweep.run_arguments]
    words += [word for key in ("scenario", "variant") if case[key] for word in (f"--{key}", case[key])]
    for axis in sweep.varied:
        value = f"{case[axis.name]:.17g}" if axis.is_numeric and case[axis.name] % 1 == 0 else case[axis.name]
        for path in (each.strip() for each in axis.name.split("+")):
            text = f"{value} {axis.unit}".rstrip()
            words += ["--fidelity", text] if path == "fidelity" else ["--set", f"{path}={text}"]
    return shlex.join(words)


def _failures(table: pd.DataFrame, sweep: SweepSummary, label: Label) -> PageTable:
    failed = table[table.status == "failed"].head(MAX_FAILURES_LISTED)
    rows: list[Row] = [
        [str(index), label(case["scenario"]), label(case["variant"]), *_values(case, sweep), case["message"]]
        for index, case in failed.iterrows()
    ]
    caption = (
        "The cases that failed."
        if len(rows) == sweep.failed
        else f"The first {len(rows)}; cases.csv has all."
    )
    return PageTable(
        caption, ["Case", "Scenario", "Variant", *(label(axis.name) for axis in sweep.varied), "Reason"], rows
    )
