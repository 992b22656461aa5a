"""The tables of results, for the report and for Jupyter."""

from collections.abc import Sequence

from fmuloop.results.records import Measurement
from fmuloop.results.report.document import PageTable, Row, TableCell, template
from fmuloop.results.report.study import Run, Study
from fmuloop.results.report.wording import axis_label, duration, number, quantity, share, unit_symbol
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import Comparison, MetricShift

MAX_SIGNALS_LISTED = 24


_VERDICTS = {None: TableCell(""), True: TableCell("✓\xa0met", "good"), False: TableCell("✗\xa0missed", "bad")}


def runs_html(runs: Sequence[StoredRun]) -> str:
    study = Study(runs)
    tables = [run_table(study), *(metric_table(study, runs) for runs in study.scenarios.values())]
    grid = template("table.html").module.grid  # type: ignore[attr-defined]
    return "".join(grid(table) for table in tables if table.rows)


def _series(run: Run) -> TableCell:
    return TableCell(run.label, colour=run.colour)


def _numeric(text: str, note: str = "") -> TableCell:
    return TableCell(text, "number", note)


def _in_scenario(study: Study, runs: Sequence[Run]) -> str:
    return f" ({study.label(runs[0].summary.scenario)})" if runs[0].summary.scenario else ""


def _outcome(run: Run) -> TableCell:
    if run.summary.status != "ok":
        return TableCell(f"✗\xa0{run.summary.status}", "bad")
    verdicts = [m.passed for m in run.summary.measurements.values() if m.passed is not None]
    if not verdicts:
        return TableCell("completed")
    count = f"{sum(verdicts)} of {len(verdicts)} met"
    return TableCell(f"✓\xa0{count}", "good") if all(verdicts) else TableCell(f"✗\xa0{count}", "bad")


def run_table(study: Study) -> PageTable:
    caption = "How each run ended, and how many of its checks it met."
    if study.overlays and len(study.scenarios) > 1:
        outcomes = {(run.label, run.summary.scenario): _outcome(run) for run in study.runs}
        labels = list(dict.fromkeys(run.label for run in study.runs))
        grid: list[Row] = [
            [study.label(scenario), *(outcomes.get((label, scenario), "") for label in labels)]
            for scenario in study.scenarios
        ]
        return PageTable(caption, ["Scenario", *labels], grid)
    rows: list[Row] = [
        [
            study.label(run.summary.scenario),
            _series(run),
            _outcome(run),
            run.summary.engine,
            _numeric(duration(run.summary.end_time - run.start)),
            _numeric(f"{run.summary.rows:,}"),
        ]
        for run in study.runs
    ]
    return PageTable(
        caption, ["Scenario", study.series_heading, "Outcome", "Engine", "Simulated", "Rows"], rows
    )


def limit_text(measurement: Measurement) -> str:
    low, high = measurement.min, measurement.max
    if low is not None and high is not None:
        return f"{number(low, 6)} to {number(high, 6)}"
    if low is not None:
        return f"≥\xa0{number(low, 6)}"
    return "" if high is None else f"≤\xa0{number(high, 6)}"


def value_text(measurement: Measurement) -> str:
    """Four digits, or as many as it takes to tell the value from a limit that it misses."""
    if (value := measurement.value) is None:
        return measurement.note
    limits = [limit for limit in (measurement.min, measurement.max) if limit is not None and limit != value]
    texts = (
        number(value, digits)
        for digits in range(4, 17)
        if all(number(value, digits) != number(limit, digits) for limit in limits)
    )
    return next(texts, number(value))


def metric_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.summary.measurements))


def _judged(measurement: Measurement) -> Row:
    value, published = measurement.value, measurement.published
    limits = [limit for limit in (measurement.min, measurement.max) if limit is not None]
    margin = off = relative = ""
    if value is not None and limits:
        margin = number(min((value - limit for limit in limits), key=abs), 3, signed=True)
    if value is not None and published is not None:
        off, relative = (
            number(value - published, 3, signed=True),
            share(value - published, published, signed=True),
        )
    return [
        _numeric(limit_text(measurement)),
        _numeric(value_text(measurement)),
        _numeric(margin),
        _VERDICTS[measurement.passed],
        _numeric("" if published is None else number(published, 6)),
        _numeric(off, relative and f"({relative})"),
    ]


def metric_table(study: Study, runs: Sequence[Run]) -> PageTable:
    rows: list[Row] = []
    for name in metric_names(runs):
        heading = ""
        for run in runs:
            if measurement := run.summary.measurements.get(name):
                label = axis_label(run.metric_label(name), measurement.unit)
                if len(runs) > 1 and label != heading:
                    rows.append([heading := label])
                rows.append([_series(run) if len(runs) > 1 else label, *_judged(measurement)])
    first = study.series_heading if len(runs) > 1 else "Metric"
    headings = [first, "Target", "Measured", "Deviation", "Verdict", "Published", "Against published"]
    return PageTable(f"Metrics{_in_scenario(study, runs)}.", headings, rows)


def relative_size(difference: float, peak: float) -> float:
    """A difference as a share of its signal's peak."""
    return difference / peak if peak else float("inf") if difference else 0.0


def _largest(runs: Sequence[Run], sizes: list[dict[str, float]]) -> tuple[list[str], str]:
    """The signals to list, in their recorded order, and a sentence if that is not all of them."""
    worst: dict[str, float] = {}
    for run, signals in zip(runs, sizes, strict=True):
        for name, size in signals.items():
            column = run.summary.columns.get(name)
            is_given = column and column.role in ("signal", "input") and not size
            # An input repeats its source.
            if not is_given and run.summary.connections.get(name) not in signals:
                worst[name] = max(worst.get(name, 0.0), size)
    listed = sorted(worst, key=lambda name: -worst[name])[:MAX_SIGNALS_LISTED]
    rest = (
        f" These are the {len(listed)} signals of {len(worst)} that differ most."
        if len(listed) < len(worst)
        else ""
    )
    return [name for name in worst if name in listed], rest


def _unit(runs: Sequence[Run], signal: str) -> str:
    return next(
        (unit_symbol(run.summary.columns[signal].unit) for run in runs if signal in run.summary.columns), ""
    )


def verification_table(study: Study, scenario_runs: Sequence[Run]) -> PageTable:
    runs = [run for run in scenario_runs if run.summary.verification]
    results = [result for run in runs if (result := run.summary.verification)]
    sizes = [
        {name: relative_size(each.difference, each.peak) for name, each in result.signals.items()}
        for result in results
    ]
    signals, rest = _largest(runs, sizes)
    rows: list[Row] = []
    for name in metric_names(runs):
        first = next(run for run in runs if name in run.summary.measurements)
        cells = [_metric_shift(result.metrics.get(name)) for result in results]
        rows.append([first.metric_label(name), unit_symbol(first.summary.measurements[name].unit), *cells])
    for name in signals:
        entries = (result.signals.get(name) for result in results)
        cells = [_difference(entry.difference, entry.peak) if entry else TableCell("") for entry in entries]
        rows.append([name, _unit(runs, name), *cells])
    return PageTable(
        f"Numerical error{_in_scenario(study, scenario_runs)}: how far each metric and signal moved at "
        f"the tighter tolerance. In brackets, as a share of the metric or of the signal's peak.{rest}",
        ["Metric or signal", "Unit", *(run.label or "Moved by" for run in runs)],
        rows,
    )


def _metric_shift(entry: MetricShift | None) -> TableCell:
    if entry is None or (entry.value is None and entry.tight is None):
        return _numeric("no value" if entry else "")
    if entry.value is None or entry.tight is None:
        return TableCell("a value in one run only", "bad")
    return _difference(abs(entry.tight - entry.value), entry.tight)


def _difference(difference: float, peak: float) -> TableCell:
    relative = share(difference, peak) if difference else ""
    return _numeric(number(difference, 2), relative and f"({relative})")


def comparison_tables(study: Study, comparison: Comparison) -> list[PageTable]:
    costs: list[Row] = []
    tables = []
    for runs in study.scenarios.values():
        cheapest = min(run.summary.seconds for run in runs)
        for run in runs:
            seconds = run.summary.seconds
            pace = (
                [number((run.summary.end_time - run.start) / seconds, 3), number(seconds / cheapest, 3)]
                if cheapest
                else ["", ""]
            )
            costs.append(
                [
                    TableCell(study.full_label(run), colour=run.colour),
                    _numeric(quantity(seconds, "s", 3)),
                    *map(_numeric, pace),
                ]
            )
        others = [run for run in runs if run.name in comparison.differences]
        differences = [comparison.differences[run.name] for run in others]
        sizes = [
            {name: relative_size(each.max, each.peak) for name, each in entry.items()}
            for entry in differences
        ]
        signals, rest = _largest(others, sizes)
        rows: list[Row] = [
            [
                name,
                _unit(runs, name),
                *(
                    _difference(entry[name][key], entry[name].peak) if name in entry else ""
                    for entry in differences
                    for key in ("max", "rms")
                ),
            ]
            for name in signals
        ]
        headings = [f"{run.label}: {measure}" for run in others for measure in ("largest", "RMS")]
        caption = (
            f"Differences from the {comparison.reference} level{_in_scenario(study, runs)}. "
            f"In brackets, as a share of the signal's peak.{rest}"
        )
        tables.append(PageTable(caption, ["Signal", "Unit", *headings], rows))
    return [
        PageTable(
            "The cost of each level.",
            ["Level", "Time in the loop", "Times real time", "Relative cost"],
            costs,
        ),
        *tables,
    ]
