"""The figures of a study, from one pass over each run's rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fmuloop.description.report import Plot
from fmuloop.description.units import display_conversion
from fmuloop.metrics.trace import Array, NoValueError, Piece
from fmuloop.results.report.decimation import Decimator, MeanDecimator
from fmuloop.results.report.figure import (
    DASHES,
    NEUTRAL,
    PALETTE,
    Band,
    Bars,
    Event,
    Figure,
    Line,
    Panel,
    colour,
    shades,
)
from fmuloop.results.report.plan import Curve, FigurePlan, PanelPlan, Planner, measured_curve, require_known
from fmuloop.results.report.study import Run, Study
from fmuloop.results.report.wording import axis_label, listing, number, quantity, short_list, stem

POINTS_PER_REPORT = 400_000
POINTS_PER_LINE = 8000
MAX_PANELS = 5
MAX_EVENTS = 12
MAX_LEGEND_ENTRIES = 9
PERIODS_IN_DETAIL = 8
DIVERGED_BY = 100
MIN_SPECTRUM = 0.01  # per cent

_QUANTITIES = {
    "A": "current",
    "V": "voltage",
    "W": "power",
    "var": "reactive power",
    "N.m": "torque",
    "rad/s": "speed",
    "Hz": "frequency",
    "rad": "angle",
}


def study_figures(study: Study, signals: Sequence[str] | None = None) -> dict[str | None, list[Figure]]:
    """By scenario: the figures of the report, or else those of the named signals."""
    planners = {scenario: Planner(study, runs) for scenario, runs in study.scenarios.items()}
    ripples = {run.name: _Ripple(run) for run in study.runs}
    if any(ripple.periods and ripple.until == -math.inf for ripple in ripples.values()):
        study.notices.append(
            "The rows of a switched run are in step with its carrier, so they show no switching ripple. "
            "The metrics include it, and record_fine records it."
        )
    if signals is None:
        plans = {
            name: planner.figures() + _ripple_detail(planner, ripples) for name, planner in planners.items()
        }
    else:
        require_known(signals, {name for planner in planners.values() for name in planner.curves})
        plans = {name: [planner.chosen(Plot(signals=list(signals)))] for name, planner in planners.items()}
    every_plan = [plan for group in plans.values() for plan in group]
    lines = _Lines(every_plan, ripples)
    return {
        scenario: [
            *(figure for plan in plans[scenario] for figure in _time_figures(study, plan, lines)),
            *(_spectra(study, runs) if signals is None else []),
        ]
        for scenario, runs in study.scenarios.items()
    }


class _Ripple:
    """Where a switched run is recorded finely enough to show its ripple."""

    def __init__(self, run: Run) -> None:
        components = run.summary.components.items()
        self.periods = {name: 1 / part.pwm_frequency for name, part in components if part.pwm_frequency}
        self.period = max(self.periods.values(), default=0.0)
        self.until = -math.inf
        for batch in run.rows.batches([]) if self.periods and run.summary.rows else []:
            if (fine := np.flatnonzero(np.diff(batch["time"]) < 0.3 * self.period)).size > 2:
                self.until = float(batch["time"][fine[-1] + 1])

    def period_of(self, curve: Curve) -> float | None:
        return self.periods.get(curve.component) if self.until > -math.inf and curve.role != "input" else None


def _ripple_detail(planner: Planner, ripples: dict[str, _Ripple]) -> list[FigurePlan]:
    ripple = max((ripples[run.name] for run in planner.runs), key=lambda ripple: ripple.until)
    first_of_unit: dict[str, str] = {}
    for curve in planner.curves.values():
        if ripple.period_of(curve) and curve.unit in ("A", "N.m", "V") and not curve.evaluator:
            first_of_unit.setdefault(curve.unit, curve.name)
    if not first_of_unit:
        return []
    stop = ripple.until - ripple.period
    window = (stop - PERIODS_IN_DETAIL * ripple.period, stop)
    return [
        planner.chosen(Plot(signals=list(first_of_unit.values()), title="Switching ripple", window=window))
    ]


class _Lines:
    """The decimated rows of every curve of every run that the plans show."""

    def __init__(self, plans: list[FigurePlan], ripples: dict[str, _Ripple]) -> None:
        wanted: dict[Run, dict[tuple[str, tuple[float, float], float | None], Curve]] = {}
        for plan in plans:
            for curve in (curve for panel in plan.panels for curve in panel.curves):
                for run in plan.runs:
                    if run.summary.rows and set(curve.columns) <= run.summary.columns.keys():
                        for period in {None, ripples[run.name].period_of(curve)}:
                            wanted.setdefault(run, {})[curve.name, plan.window, period] = curve
        drawn = sum(
            len(panel.curves) * (1 + (ripples[run.name].until > -math.inf))
            for plan in plans
            for panel in plan.panels
            for run in plan.runs
        )
        points = max(min(POINTS_PER_REPORT // max(drawn, 1), POINTS_PER_LINE), 16)
        self._pieces: dict[tuple[str, str, tuple[float, float], bool], Piece] = {}
        for run, curves in wanted.items():
            decimators = {}
            for name, window, period in curves:
                extent = (
                    max(window[0], run.start),
                    min(window[1], run.summary.end_time),
                    run.summary.rows,
                    points,
                )
                decimators[name, window, period] = (
                    MeanDecimator(*extent, period) if period else Decimator(*extent)
                )
            for batch in run.rows.batches(
                list({name for curve in curves.values() for name in curve.columns})
            ):
                for key, curve in curves.items():
                    with np.errstate(over="ignore", invalid="ignore"):
                        decimators[key].add(batch["time"], _values(curve, batch))
            for (name, window, period), decimator in decimators.items():
                self._pieces[run.name, name, window, bool(period)] = decimator.result()

    def get(self, run: Run, curve: Curve, plan: FigurePlan, *, mean: bool = False) -> Piece | None:
        return self._pieces.get((run.name, curve.name, plan.window, mean))


def _values(curve: Curve, batch: dict[str, Array]) -> Array:
    return curve.evaluator.values(batch) if curve.evaluator else np.asarray(batch[curve.name], np.float64)


def _caption(study: Study, text: str, scenario: str | None) -> str:
    sentence = text if text.endswith((".", "?", "。")) else f"{text}."
    return f"{sentence} Scenario: {study.label(scenario)}." if scenario else sentence


def _time_figures(study: Study, plan: FigurePlan, lines: _Lines) -> Iterator[Figure]:
    start = max(plan.window[0], min(run.start for run in plan.runs))
    stop = min(plan.window[1], max(run.summary.end_time for run in plan.runs))
    if stop <= start:
        return
    scenario = plan.runs[0].summary.scenario
    panels = [(part, panel) for part in plan.panels for panel in _panels(study, plan, part, lines)]
    figures = math.ceil(len(panels) / MAX_PANELS)
    for index in range(figures):
        own = panels[
            math.ceil(index * len(panels) / figures) : math.ceil((index + 1) * len(panels) / figures)
        ]
        names = listing(
            short_list(study.signal_label(curve.name) for part, _ in own for curve in part.curves)
        )
        caption = _caption(
            study, f"{plan.title}: {names}" if plan.lists_signals else plan.title or names, scenario
        )
        if any(isinstance(mark, Line) and mark.faint for _, panel in own for mark in panel.marks):
            caption += " Pale lines are raw, and full lines are their mean over a PWM period."
        yield Figure(
            caption,
            [panel for _, panel in own],
            "time (s)",
            x_range=(start, stop),
            events=_events(study, plan.runs, start, stop),
            link=f"{scenario} {plan.window}",
            name=f"{scenario or ''} {plan.title or names}",
        )


def _panels(study: Study, plan: FigurePlan, part: PanelPlan, lines: _Lines) -> Iterator[Panel]:
    """One panel with the runs overlaid; where too many lines would overlap, one for each signal or run."""

    def draw(run: Run, curve: Curve, style: Line) -> list[Line]:
        gain, offset = display_conversion(curve.unit, part.unit)
        raw, mean = lines.get(run, curve, plan), lines.get(run, curve, plan, mean=True)
        with np.errstate(over="ignore"):
            drawn = [replace(style, x=rows[0], y=rows[1] * gain + offset) for rows in (raw, mean) if rows]
        return [replace(drawn[0], faint=True), drawn[1]] if mean else drawn

    longest = max(plan.runs, key=lambda run: run.summary.end_time)
    common = [curve for curve in part.curves if _is_common(curve, plan, lines)]
    own = [curve for curve in part.curves if curve not in common]
    runs = [run for run in plan.runs if any(lines.get(run, curve, plan) for curve in own)]
    stems = list(dict.fromkeys(stem(curve.name) for curve in own))
    if len(own) > 2 and len(runs) > 1 and 1 < len(stems) <= MAX_PANELS:
        for name in stems:
            curves = [curve for curve in own if stem(curve.name) == name]
            yield from _panels(study, plan, PanelPlan([*curves, *common], part.unit), lines)
        return
    backdrop = []
    for index, curve in enumerate(common):
        dash = DASHES[(index + bool(own)) % len(DASHES)]
        label = study.signal_label(curve.name) if len(part.curves) > 1 or study.overlays else ""
        backdrop += draw(longest, curve, Line([], [], label, NEUTRAL, dash))
    apart = len(own) > 2 or len(runs) == 1
    for overlaid in [[run] for run in runs] if apart else [runs]:
        marks, stopped = [], []
        for run in overlaid:
            present = [curve for curve in own if lines.get(run, curve, plan)]
            for index, curve in enumerate(present):
                name = (
                    study.signal_label(curve.name) if len(own) > 1 or (common and not study.overlays) else ""
                )
                label = ": ".join(filter(None, [run.label if study.overlays else "", name]))
                if len(present) > MAX_LEGEND_ENTRIES and 0 < index < len(present) - 1:
                    label = ""
                if not apart:
                    # Each run is thinner than the one beneath, so that runs which coincide all show.
                    weight = 1.75 - 0.8 * runs.index(run) / (len(runs) - 1)
                    style = Line([], [], label, run.colour, DASHES[own.index(curve)], weight=weight)
                elif study.overlays or len(present) > len(PALETTE):
                    style = Line([], [], label, shades(run.colour, len(present))[index])
                else:
                    style = Line([], [], label, colour(index))
                marks += (drawn := draw(run, curve, style))
                stopped += drawn if run.summary.status == "failed" else []
        if marks or backdrop:
            name = part.label or _axis_name(study, part, own or common)
            ordered = sorted([*backdrop, *marks], key=lambda line: not line.faint)
            bands = _bands(part, overlaid, plan.window)
            yield Panel(
                axis_label(name, part.unit),
                ordered,
                bands,
                y_range=_range_before_divergence(ordered, stopped),
            )


def _range_before_divergence(lines: list[Line], failed: list[Line]) -> tuple[float, float] | None:
    """An axis on which a failed run's last values do not flatten the other lines, or its own start."""
    values = {id(line): np.asarray(line.y)[np.isfinite(line.y)] for line in lines}
    if not (failed := [line for line in failed if _peaks_late(values[id(line)])]):
        return None
    diverged = np.concatenate([values.pop(id(line)) for line in failed])
    normal = np.concatenate([*values.values(), np.empty(0)])
    if not normal.size:
        normal = np.sort(np.abs(diverged))[: len(diverged) // 2] * [[-1], [1]]
    size = float(np.abs(normal).max(initial=0.0))
    if not 0 < size < np.abs(diverged).max(initial=0.0) / DIVERGED_BY:
        return None
    return float(normal.min()) - size, float(normal.max()) + size


def _peaks_late(values: np.ndarray) -> bool:
    """An early peak is an ordinary transient, whatever stopped the run later."""
    return bool(values.size and np.abs(values).argmax() >= 0.75 * (values.size - 1))


def _is_common(curve: Curve, plan: FigurePlan, lines: _Lines) -> bool:
    """Whether it is an applied signal that is the same in every whole run, and so is drawn once."""
    whole = [lines.get(run, curve, plan) for run in plan.runs if run.summary.status == "ok"]
    return curve.role == "signal" and all(np.array_equal(rows or (), whole[0] or ()) for rows in whole)


def _axis_name(study: Study, part: PanelPlan, curves: list[Curve]) -> str:
    stems = list(dict.fromkeys(stem(curve.name) for curve in curves))
    if len(stems) > 1:
        return _QUANTITIES.get(part.unit) or _QUANTITIES.get(curves[0].unit, "value")
    return study.signal_label(curves[0].name if len(curves) == 1 else stems[0])


def _bands(part: PanelPlan, runs: list[Run], window: tuple[float, float]) -> list[Band]:
    shown = {curve.name for curve in part.curves}
    bands: list[Band] = []
    for run, evaluator in ((each, evaluator) for each in runs for evaluator in each.evaluators.values()):
        start, stop = max(evaluator.start, run.start), min(evaluator.stop, run.summary.end_time)
        seen = min(stop, window[1]) - max(start, window[0])
        # The stub of another event's band would only stretch the axis.
        if measured_curve(evaluator) not in shown or seen < 0.2 * min(stop - start, window[1] - window[0]):
            continue
        with suppress(NoValueError):
            if limits := evaluator.band(run.rows):
                gain, offset = display_conversion(evaluator.signal_unit, part.unit)
                low, high = (limit * gain + offset for limit in limits)
                label = evaluator.metric.kind.replace("_time", " band")
                # Bands around each run's own final value nearly coincide.
                if not any(band.label == label and abs(band.low - low) < (high - low) / 4 for band in bands):
                    bands.append(Band(low, high, start, stop, label))
    return bands


def _events(study: Study, runs: list[Run], start: float, stop: float) -> list[Event]:
    names: dict[float, dict[str, None]] = {}
    for run in runs:
        for signal, times in run.summary.events.items():
            for time in times if len(times) <= MAX_EVENTS else []:
                names.setdefault(time, {})[study.signal_label(signal)] = None
        if run.summary.status != "ok":
            names.setdefault(run.summary.end_time, {})[f"{run.label} {run.summary.status}".strip()] = None
    events, free_from = [], -math.inf
    for time in sorted(time for time in names if start < time <= stop):
        label = ", ".join(names[time])
        # About a hundred letters fit across a plot; a label that would run into the one before is left out.
        half_width = len(label) * (stop - start) / 200
        events.append(Event(time, label if time - half_width >= free_from else ""))
        free_from = time + half_width if events[-1].label else free_from
    return events


def _spectra(study: Study, runs: list[Run]) -> Iterator[Figure]:
    spectra: dict[tuple[str, float, float], dict[Run, Bars]] = {}
    for index, run in enumerate(runs):
        # One spectrum serves every metric of a signal and window; that of thd has the orders asked for.
        names = {
            (measured_curve(each), max(each.start, run.start), min(each.stop, run.summary.end_time)): name
            for kind in ("distortion", "harmonic", "thd")
            for name, each in run.evaluators.items()
            if each.metric.kind == kind
        }
        for key, name in names.items():
            # A run that failed has no spectra in its summary, and neither has an older result.
            if found := run.summary.spectra.get(name) or run.evaluators[name].spectrum_to_plot(run.rows):
                label = f"{quantity(found.frequency, 'Hz', 5)}, THD {quantity(found.thd, '%', 3)}"
                sizes = 100 * np.array(found.amplitudes[2:]) / found.amplitudes[1]
                width = 0.8 / len(runs)
                orders = np.arange(len(sizes)) + 2 + width * (index - (len(runs) - 1) / 2)
                bars = Bars(orders, sizes, f"{run.label}: {label}".lstrip(": "), run.colour, width)
                spectra.setdefault(key, {})[run] = bars
    scenario = runs[0].summary.scenario
    for (signal, start, stop), by_run in spectra.items():
        # A clean sine gets an empty plot, not its rounding errors blown up.
        top = 1.05 * max(MIN_SPECTRUM, *(np.asarray(bars.y).max(initial=0) for bars in by_run.values()))
        title = f"Harmonics of {study.signal_label(signal)}, from {number(start)} s to {number(stop)} s"
        yield Figure(
            _caption(study, title, scenario),
            [Panel("share of the fundamental (%)", list(by_run.values()), y_range=(0, top))],
            "harmonic order",
            name=f"{scenario or ''} harmonics of {signal}",
        )
