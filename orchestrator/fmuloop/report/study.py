"""The runs of a report, and what they are called and coloured throughout it."""

import logging
from collections.abc import Sequence
from functools import cached_property

from fmuloop.description.metrics import Metric
from fmuloop.description.report import Report
from fmuloop.metrics.gauge import Gauge
from fmuloop.report.figure import colour
from fmuloop.report.wording import listing
from fmuloop.results.run import StoredRun
from fmuloop.units import convert


class Run:
    def __init__(self, stored: StoredRun, label: str, colour: str) -> None:
        self.name, self.summary, self.rows = stored.name, stored.summary, stored.rows
        self.label = label
        """Tells it from the other runs of its scenario."""
        self.colour = colour
        self.start = convert(self.summary.experiment.get("start_time", 0.0), "s")

    @cached_property
    def report(self) -> Report:
        return Report.model_validate(self.summary.experiment.get("report") or {})

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        tables = self.summary.experiment.get("metrics", {})
        return {name: Metric.model_validate(tables[name]) for name in self.summary.measurements}

    @cached_property
    def gauges(self) -> dict[str, Gauge]:
        return {name: Gauge(name, metric, self.summary.columns) for name, metric in self.metrics.items()}

    def metric_label(self, name: str) -> str:
        return self.metrics[name].description or name.replace("_", " ")


class Study:
    """The runs of one scenario are overlaid. They differ by variant, by fidelity, or by both."""

    def __init__(self, stored: Sequence[StoredRun]) -> None:
        self.by_level = len({(run.summary.scenario, run.summary.variant) for run in stored}) < len(stored)
        self.notices: list[str] = []
        self.runs = [Run(run, "", "") for run in stored]
        self.scenarios: dict[str | None, list[Run]] = {}
        series = [(run.summary.variant, run.summary.fidelity if self.by_level else None) for run in stored]
        distinct = list(dict.fromkeys(series))
        self.overlays = len(distinct) > 1
        by_variant = not self.by_level or len({variant for variant, _ in series}) > 1
        for run, (variant, level) in zip(self.runs, series, strict=True):
            names = [name for name in (variant if by_variant else None, level) if name]
            run.label = ", ".join(map(self.label, names))
            run.colour = colour(distinct.index((variant, level)))
            self.scenarios.setdefault(run.summary.scenario, []).append(run)

    @property
    def series_heading(self) -> str:
        return "Level" if self.by_level else "Variant"

    def label(self, name: str | None) -> str:
        """What the experiment calls a scenario, a variant or a signal."""
        return self.runs[0].report.labels.get(name, name) if name else ""

    def full_label(self, run: Run) -> str:
        return ", ".join(filter(None, [self.label(run.summary.scenario), run.label]))

    def which(self, runs: Sequence[Run]) -> str:
        """The shortest name for some of the runs; empty for all of them."""
        if len(runs) == len(self.runs):
            return ""
        for key in (lambda run: run.label, lambda run: self.label(run.summary.scenario)):
            names = dict.fromkeys(map(key, runs))
            if sum(key(run) in names for run in self.runs) == len(runs):
                return listing(names)
        return "; ".join(map(self.full_label, runs))

    def notice(self, text: str) -> None:
        """Say what could not be shown as asked. The results are already stored, so it is no error."""
        if text not in self.notices:
            self.notices.append(text)
            logging.getLogger("fmuloop").warning(text)
