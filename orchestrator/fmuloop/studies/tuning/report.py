"""The report of a tuning, built from its folder alone. The terminal shows its tables too."""

from collections.abc import Iterator
from pathlib import Path

from fmuloop.results.folder import load_study
from fmuloop.results.records import Measurement
from fmuloop.results.report.document import Code, Page, PageSection, PageTable, Row, TableCell, Text, Verdict
from fmuloop.results.report.figure import Figure, Line, Panel, colour
from fmuloop.results.report.labels import Label, labeller
from fmuloop.results.report.page import appendix, opening_text
from fmuloop.results.report.tables import limit_text, value_text
from fmuloop.results.report.wording import axis_label, listing, number, unit_symbol
from fmuloop.results.tuning_summary import Score, TuningSummary


def tuning_page(directory: Path) -> Page:
    summary, tuning = load_study(directory, "tune", TuningSummary)
    label = labeller(summary, dict.fromkeys(value.path for each in tuning.variants for value in each.values))
    terms = " + ".join(
        f"{number(weight)} |{name}|".removeprefix("1 ") for name, weight in tuning.cost.items()
    )
    where = f", summed over {listing(tuning.scenarios)}" if tuning.scenarios else ""
    method = (
        f"The cost is {terms}{where}. Each variant had a budget of {tuning.budget:,} trials of "
        f"{tuning.method.replace('_', ' ')}, with seed {tuning.seed}."
    )
    sections = [
        PageSection(
            "Overview",
            [verdict(tuning, label), opening_text(summary), Text(method), cost_table(tuning, label)],
        ),
        PageSection(
            "Tuned values",
            [value_table(tuning, label), Text("To paste into the experiment file:"), Code(tuning.toml)],
        ),
        PageSection("Metrics", [metric_table(tuning, label, name) for name in tuning.scenarios or [""]]),
        PageSection(
            "Scenarios kept out of the tuning", [metric_table(tuning, label, name) for name in tuning.holdout]
        ),
        PageSection("The search", list(_progress(tuning, label))),
        appendix(summary),
    ]
    return Page(directory, summary.title, [each for each in sections if each.blocks], "Tuning")


def verdict(tuning: TuningSummary, label: Label) -> Verdict:
    details = []
    for each in tuning.variants:
        who, before, after = f"{label(each.base)}: " if each.base else "", each.before, each.after
        details += [f"{who}{problem}." for problem in after.tuned_on.problems]
        if before.tuned_on.rank < after.tuned_on.rank:
            details.append(
                f"{who}no trial was as good as the present values. Raise the budget, or widen the ranges."
            )
        if after.held_out and after.held_out.problems:
            details.append(f"{who}outside the tuning, {'; '.join(after.held_out.problems)}.")
        if bounded := [label(value.path) for value in each.values if value.is_at_bound]:
            details.append(f"{who}{listing(bounded)} reached an end of the range; a wider one may do better.")
    if all(each.after.tuned_on.is_acceptable for each in tuning.variants):
        holds_elsewhere = all(
            each.after.held_out.is_acceptable for each in tuning.variants if each.after.held_out
        )
        return Verdict(
            "The tuned values keep every limit in the scenarios tuned on.", holds_elsewhere or None, details
        )
    return Verdict("No values were found that keep every limit; these come nearest.", False, details)


def _cost(score: Score | None) -> TableCell:
    if score is None:
        return TableCell("")
    text = "no value" if score.cost is None else number(score.cost)
    return TableCell(text, "number") if score.is_acceptable else TableCell(f"✗\xa0{text}", "bad")


def cost_table(tuning: TuningSummary, label: Label) -> PageTable:
    rows: list[Row] = [
        [
            label(each.base or ""),
            TableCell(f"{each.trials:,}", "number"),
            *map(
                _cost, (each.before.tuned_on, each.after.tuned_on, each.before.held_out, each.after.held_out)
            ),
        ]
        for each in tuning.variants
    ]
    headings = ["Variant", "Trials", "Cost before", "Cost after", "Held out, before", "Held out, after"]
    return PageTable("The cost before and after tuning; ✗ marks values that miss a limit.", headings, rows)


def value_table(tuning: TuningSummary, label: Label) -> PageTable:
    rows: list[Row] = [
        [
            "" if position else label(each.base or ""),
            label(value.path),
            f"{number(value.low)} to {number(value.high)}",
            TableCell("" if value.before is None else number(value.before, 5), "number"),
            TableCell(number(value.after, 5), "number"),
            unit_symbol(value.unit),
        ]
        for each in tuning.variants
        for position, value in enumerate(each.values)
    ]
    return PageTable(
        "The values that were tuned.", ["Variant", "Value", "Range", "Before", "After", "Unit"], rows
    )


def _measured(measurement: Measurement | None) -> TableCell:
    if measurement is None:
        return TableCell("–", "number")
    text = value_text(measurement)
    return TableCell(f"✗\xa0{text}", "bad") if measurement.passed is False else TableCell(text, "number")


def metric_table(tuning: TuningSummary, label: Label, scenario: str) -> PageTable:
    columns = {
        f"{label(each.base)}, {when}" if each.base else when.title(): standing.measurements[scenario]
        for each in tuning.variants
        for when, standing in (("before", each.before), ("tuned", each.after))
    }
    metrics = {name: each for column in columns.values() for name, each in column.items()}
    rows: list[Row] = [
        [
            axis_label(name, metric.unit),
            TableCell(limit_text(metric), "number"),
            *(_measured(column.get(name)) for column in columns.values()),
        ]
        for name, metric in metrics.items()
    ]
    held_out = " (kept out of the tuning)" if scenario in tuning.holdout else ""
    return PageTable(f"{label(scenario) or 'The metrics'}{held_out}.", ["Metric", "Limit", *columns], rows)


def _progress(tuning: TuningSummary, label: Label) -> Iterator[Figure]:
    lines = []
    for index, each in enumerate(tuning.variants):
        if each.progress:
            trials, costs = zip(*each.progress, strict=True)
            x = [end for span in zip(trials, [*trials[1:], each.trials], strict=True) for end in span]
            lines.append(
                Line(x, [cost for cost in costs for _ in range(2)], label(each.base or ""), colour(index))
            )
    if costs_seen := [cost for each in tuning.variants for _, cost in each.progress]:
        panel = Panel("lowest cost so far", lines, log_y=0 < 20 * min(costs_seen) < max(costs_seen))
        caption = "The best cost within the limits. A line that still falls at its end needs a larger budget."
        yield Figure(caption, [panel], "trial")
