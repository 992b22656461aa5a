"""Which signals a scenario's figures show, together with which, and in what units."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.description.patterns import matches
from fmuloop.description.report import Plot
from fmuloop.description.units import display_conversion
from fmuloop.metrics.evaluator import MetricEvaluator, window_of
from fmuloop.results.report.study import Run, Study
from fmuloop.results.report.wording import listing, stem

MAX_DEFAULT_PANELS = 24
MAX_CURVES_PER_PANEL = 64


@dataclass(frozen=True)
class Curve:
    """A column, or a quantity that a metric computes from three phases."""

    name: str
    unit: str
    role: str
    evaluator: MetricEvaluator | None = None

    @property
    def columns(self) -> list[str]:
        return self.evaluator.columns if self.evaluator else [self.name]

    @property
    def component(self) -> str:
        return "" if self.role == "signal" else self.columns[0].partition(".")[0]


@dataclass(frozen=True)
class PanelPlan:
    curves: list[Curve]
    unit: str
    label: str = ""


@dataclass(frozen=True)
class FigurePlan:
    title: str
    panels: list[PanelPlan]
    runs: list[Run]
    window: tuple[float, float] = (-math.inf, math.inf)
    lists_signals: bool = False
    """In its caption, after the title."""


def measured_curve(evaluator: MetricEvaluator) -> str:
    """The name of the curve that a metric measures."""
    metric = evaluator.metric
    if metric.signal is not None:
        return metric.signal
    phases = metric.voltages if metric.three_phase == "voltage" else metric.currents
    quantity = {"voltage": "RMS", "current": "peak", "active_power": "P", "reactive_power": "Q"}
    return f"{stem((phases or [''])[0])} {quantity[str(metric.three_phase)]}"


class Planner:
    def __init__(self, study: Study, runs: list[Run]) -> None:
        self.study, self.runs = study, runs
        self.report = runs[0].report
        self.curves = _curves(runs)

    def figures(self) -> list[FigurePlan]:
        everywhere = _curves(self.study.runs)
        figures = []
        for number, plot in enumerate(self.report.plots, 1):
            try:
                with located(f"report.plots, plot {number}"):
                    self._check_runs(plot)
                    if any(_shows(plot, run) for run in self.runs):
                        require_known(plot.signals, everywhere)
                        figures.append(self.chosen(plot))
            except InputError as error:
                self.study.notice(str(error))
        return [figure for figure in figures if figure.panels] or self._default()

    def _check_runs(self, plot: Plot) -> None:
        for key in ("scenarios", "variants"):
            known = self.runs[0].summary.experiment.get(key)
            for name in getattr(plot, key) or []:
                if known and name not in known:
                    raise InputError(f'"{name}" is not among the {key}. {suggest(name, known)}')

    def chosen(self, plot: Plot) -> FigurePlan:
        found = {
            curve.name: curve
            for pattern in plot.signals
            for name, curve in self.curves.items()
            if matches(pattern, name)
        }
        by_unit: dict[str, list[Curve]] = {}
        for curve in found.values():
            by_unit.setdefault(plot.unit or self._display_unit(curve), []).append(curve)
        runs = [run for run in self.runs if _shows(plot, run)]
        panels = [self._panel(curves, unit, plot.label) for unit, curves in by_unit.items()]
        return FigurePlan(plot.title, panels, runs, window_of(plot.window))

    def _default(self) -> list[FigurePlan]:
        """What the metrics measure, then the plants' outputs, the controllers', and the other signals."""
        groups: dict[str, list[Curve]] = {}
        for name, curve in self.curves.items():
            if name == curve.name and (curve.role != "input" or self._is_only_record(curve)):
                groups.setdefault(stem(curve.name), []).append(curve)
        measured: dict[str, list[Curve]] = {}
        for evaluator in (evaluator for run in self.runs for evaluator in run.evaluators.values()):
            name, target = measured_curve(evaluator), evaluator.metric.target_signal
            group = measured.setdefault(stem(name), groups.pop(stem(name), [self.curves[name]]))
            if target and all(curve.name != target for curve in group):
                group.append(self.curves[target])
        for curve in (curve for group in measured.values() for curve in group if curve.role == "signal"):
            groups.pop(curve.name, None)

        kinds = {name: part.kind for run in self.runs for name, part in run.summary.components.items()}
        figures = {"Measured signals": list(measured.values())}
        order = ["plant", "controller", "sensor", None]
        for group in sorted(groups.values(), key=lambda group: order.index(kinds.get(group[0].component))):
            owner = group[0].component
            title = f"{kinds[owner].capitalize()} “{owner}”" if owner in kinds else "Applied signals"
            figures.setdefault(title, []).append(group)
        plans, room = [], MAX_DEFAULT_PANELS
        for title, members in figures.items():
            if panels := [
                self._panel(group, self._display_unit(group[0])) for group in members[: max(room, 0)]
            ]:
                plans.append(FigurePlan(title, panels, self.runs, lists_signals=True))
            room -= len(members)
        if room < 0:
            self.study.notices.append(
                f"Only the first {MAX_DEFAULT_PANELS} panels are drawn. [[report.plots]] chooses others."
            )
        return plans

    def _is_only_record(self, curve: Curve) -> bool:
        """Whether an input is connected to something that was not recorded itself."""
        summary = self.runs[0].summary
        return summary.connections.get(curve.name, curve.name) not in self.curves

    def _panel(self, curves: list[Curve], unit: str, label: str = "") -> PanelPlan:
        if len(curves) > MAX_CURVES_PER_PANEL:
            last = curves[MAX_CURVES_PER_PANEL - 1].name
            self.study.notice(f"A panel holds {MAX_CURVES_PER_PANEL} lines, so one stops at {last}.")
        for curve in curves:
            with located(curve.name):
                display_conversion(curve.unit, unit)
        return PanelPlan(curves[:MAX_CURVES_PER_PANEL], unit, label)

    def _display_unit(self, curve: Curve) -> str:
        units = self.report.units
        by_name = (unit for pattern, unit in units.items() if matches(pattern, curve.name))
        unit = units.get(curve.name) or next(by_name, None) or units.get(curve.unit, curve.unit)
        try:
            display_conversion(curve.unit, unit)
        except InputError as error:
            self.study.notice(f"report.units: {curve.name}: {error}")
            return curve.unit
        return unit


def _shows(plot: Plot, run: Run) -> bool:
    choices = [(plot.scenarios, run.summary.scenario), (plot.variants, run.summary.variant)]
    return all(names is None or name in names for names, name in choices)


def _curves(runs: Iterable[Run]) -> dict[str, Curve]:
    """By every name that a plot may use."""
    curves: dict[str, Curve] = {}
    for run in runs:
        for name, column in run.summary.columns.items():
            if name != "time":
                curves.setdefault(name, Curve(name, column.unit, column.role))
        for name, evaluator in run.evaluators.items():
            derived = measured_curve(evaluator)
            curves.setdefault(derived, Curve(derived, evaluator.signal_unit, "output", evaluator))
            curves[f"metrics.{name}"] = curves[derived]
            # A reference often has no unit of its own, but a metric tells what follows it.
            if (target := evaluator.metric.target_signal) and not curves[target].unit:
                curves[target] = replace(curves[target], unit=evaluator.signal_unit)
    return curves


def require_known(patterns: Sequence[str], names: Iterable[str]) -> None:
    if unknown := [pattern for pattern in patterns if not any(matches(pattern, name) for name in names)]:
        quoted = listing(f'"{pattern}"' for pattern in unknown)
        raise InputError(f"no recorded signal fits {quoted}. {suggest(unknown[0], names)}")
