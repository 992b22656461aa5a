"""The runs of a report, and what they are called and coloured throughout it."""

import logging
from collections.abc import Collection, Sequence
from functools import cached_property

from fmuloop.description.metrics import Metric
from fmuloop.description.report import Report
from fmuloop.description.units import convert
from fmuloop.metrics.declared import applying
from fmuloop.metrics.evaluator import MetricEvaluator
from fmuloop.results.report.figure import colour
from fmuloop.results.report.wording import quoted
from fmuloop.results.run import StoredRun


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
        declared = {name: Metric.model_validate(table) for name, table in tables.items()}
        # A run that crashed has no columns to apply them to.
        return applying(declared, self.summary.scenario, self.summary.variant) if self.summary.columns else {}

    @cached_property
    def evaluators(self) -> dict[str, MetricEvaluator]:
        return {
            name: MetricEvaluator(name, metric, self.summary.columns) for name, metric in self.metrics.items()
        }

    def metric_label(self, name: str) -> str:
        return self.metrics[name].description or name[:1].upper() + name[1:].replace("_", " ")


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
        """What the experiment calls a scenario or a variant."""
        return self.runs[0].report.labels.get(name, name) if name else ""

    def signal_label(self, name: str) -> str:
        """A label under a name such as "load" belongs to the scenario, if there is one of that name."""
        tables = (self.runs[0].summary.experiment.get(key, ()) for key in ("scenarios", "variants"))
        return name if name in self.scenarios or any(name in table for table in tables) else self.label(name)

    def full_label(self, run: Run) -> str:
        return ", ".join(filter(None, [self.label(run.summary.scenario), run.label]))

    def which(self, runs: Collection[Run], among: Collection[Run] | None = None) -> str:
        """The shortest name for some runs among others; empty for all of them."""
        among = among or self.runs
        series = {run.label: None for run in runs}
        scenarios = {self.label(run.summary.scenario): None for run in runs}
        in_series = {run for run in among if run.label in series}
        in_scenarios = {run for run in among if self.label(run.summary.scenario) in scenarios}
        if len(runs) == len(among):
            return ""
        if len(runs) in (len(in_series), len(in_scenarios)):
            return quoted(series if len(runs) == len(in_series) else scenarios)
        if len(runs) == len(in_series & in_scenarios):
            return f"{quoted(scenarios)} with {quoted(series)}"
        return quoted(map(self.full_label, runs))

    def notice(self, text: str) -> None:
        """Say what could not be shown as asked. The results are already stored, so it is no error."""
        if text not in self.notices:
            self.notices.append(text)
            logging.getLogger("fmuloop").warning(text)
