"""One declared metric with its quantities resolved against a run's columns, ready to be applied to rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.metrics import KINDS, Metric
from fmuloop.description.units import conversion, convert, convert_difference, display_conversion
from fmuloop.metrics import response, spectrum, three_phase
from fmuloop.metrics.trace import Array, NoValueError, Piece, Trace, piece_edges
from fmuloop.results.records import Spectrum
from fmuloop.results.summary import Column


class RowSource(Protocol):
    """Where columns have different times, the rows are those of the first name."""

    def read(self, names: Sequence[str], start: float, stop: float) -> dict[str, Array]:
        """Time and the named columns, for the rows from one time to another, both included."""

    def batches(self, names: Sequence[str], start: float, stop: float) -> Iterator[dict[str, Array]]:
        """As `read`, some rows at a time. Rows outside those times may be among them."""


TIME_SLACK = 1e-12
"""Relative; a row's time is a product of rounded numbers, and may miss a window's edge by a bit or two."""

_FUNCTIONS: dict[str, Callable[..., float | None]] = {
    "min": response.minimum,
    "max": response.maximum,
    "active_power": response.mean,
    "reactive_power": response.mean,
}
_SPECTRAL: dict[str, Callable[[spectrum.Harmonics], float]] = {
    "frequency": lambda found: found.frequency,
    "harmonic": lambda found: found.amplitudes[-1],
    "thd": lambda found: found.thd,
    "distortion": lambda found: found.distortion,
}
_NEVER = {
    "rise_time": "never reaches 90 %",
    "settling_time": "never settles",
    "recovery_time": "never recovers",
}
# These state a level of the signal, or of its deviation where there is a target.
_LEVELS = {"mean", "min", "max", "final", "rms", "nadir"}
_OWN_UNITS = {
    **dict.fromkeys(_NEVER, "s"),
    **dict.fromkeys(["overshoot", "thd", "distortion"], "%"),
    "frequency": "Hz",
}
_DERIVED_UNITS = {"iae": "{}.s", "itae": "{}.s2", "rocof": "{}/s"}
_THREE_PHASE_UNITS = {"active_power": "W", "reactive_power": "var", "voltage": "V", "current": "A"}


class RowDensity(NamedTuple):
    """The rows that a switching plant gives between its edges."""

    per_period: int
    """Of a modulator's carrier. These are powers of two, so that several metrics share their rows."""
    per_event: int
    """For a plant with no modulator: between two of its events."""


# The more a kind of metric depends on the shape of the ripple, the more rows it gets.
_RESPONSE_DENSITY = RowDensity(4, 0)
_DENSITIES = {
    **dict.fromkeys(
        ["min", "max", "peak_deviation", "mean", "rms", "active_power", "reactive_power"], RowDensity(16, 4)
    ),
    **dict.fromkeys(["ripple", "ripple_rms", "harmonic", "thd", "distortion"], RowDensity(64, 32)),
}


class RowsNeeded(NamedTuple):
    """What a run must keep for one metric."""

    name: str
    columns: list[str]
    """The measured ones first, and then any target."""
    start: float
    stop: float
    interval: float | None
    """Between the rows of a plant, if the metric gives that."""
    density: RowDensity
    """Otherwise."""


def signals_of(metric: Metric) -> dict[str, list[str]]:
    """The signals that a metric reads, by the key that names them."""
    single = {"signal": metric.signal, "target": metric.target_signal}
    named = {key: [name] for key, name in single.items() if name is not None}
    return named | {"voltages": metric.voltages or [], "currents": metric.currents or []}


def window_of(window: tuple[float | str, float | str]) -> tuple[float, float]:
    start = -math.inf if window[0] == "start" else convert(window[0], "s")
    stop = math.inf if window[1] == "end" else convert(window[1], "s")
    if stop <= start:
        raise InputError("a window stops after it starts.")
    return start, stop


def _positive(value: float) -> float:
    if not value > 0:
        raise InputError("it must be above zero.")
    return value


class MetricEvaluator:
    """For one run. It raises `InputError`, located at the key, for every fault that shows without rows."""

    def __init__(self, name: str, metric: Metric, columns: Mapping[str, Column]) -> None:
        self.name, self.metric = name, metric
        self._where = f"metrics.{name}"
        for key, names in signals_of(metric).items():
            for signal in names:
                with self.at(key):
                    require_choice("signal", signal, columns)
        phases = [*(metric.voltages or []), *(metric.currents or [])]
        self.columns = list(dict.fromkeys(phases)) if metric.signal is None else [metric.signal]
        self.signal_unit = (
            _THREE_PHASE_UNITS.get(metric.three_phase or "") or columns[str(metric.signal)].unit
        )
        self._scales = {}
        for key, unit in [("voltages", "V"), ("currents", "A"), ("target", self.signal_unit)]:
            with self.at(key):
                for signal in signals_of(metric).get(key, []):
                    self._scales[key, signal] = conversion(columns[signal].unit, unit)
        with self.at("window"):
            self.start, self.stop = window_of(metric.window)
        self.options = self._resolve_options()
        self._smooth, self._interval = self.options.pop("smooth", None), self.options.pop("interval", None)
        self.unit = self._own_unit() if metric.unit is None else metric.unit
        with self.at("unit"):
            self._gain, offset = display_conversion(self._own_unit(), self.unit)
        self._is_level = metric.kind in _LEVELS and metric.target is None
        self._offset = offset if self._is_level else 0.0
        self._harmonics: dict[int | None, spectrum.Harmonics] = {}

    def at(self, key: str) -> Any:
        return located(f"{self._where}.{key}")

    @property
    def rows_needed(self) -> RowsNeeded:
        columns = [*self.columns, *filter(None, [self.metric.target_signal])]
        density = _DENSITIES.get(self.metric.kind, _RESPONSE_DENSITY)
        start = self.start - 2 * (self._smooth or 0)
        return RowsNeeded(self.name, columns, start, self.stop, self._interval, density)

    def _own_unit(self) -> str:
        unit = self.signal_unit
        if unit and (pattern := _DERIVED_UNITS.get(self.metric.kind)):
            return pattern.format(unit if unit.isalnum() else f"({unit})")
        return _OWN_UNITS.get(self.metric.kind, unit)

    def _resolve_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for key in ["smooth", "interval", *(key.rstrip("!") for key in KINDS[self.metric.kind])]:
            if (value := getattr(self.metric, key)) is None:
                continue
            with self.at(key):
                if key in ("smooth", "interval", "span", "fundamental"):
                    options[key] = _positive(convert(value, "Hz" if key == "fundamental" else "s"))
                elif key == "band" and str(value).rstrip().endswith("%"):
                    options["tolerance"] = _positive(convert(value, "%") / 100)
                elif key == "band":
                    options[key] = _positive(convert_difference(value, self.signal_unit))
                elif key == "initial" or (key == "target" and not self.metric.target_signal):
                    options[key] = convert(value, self.signal_unit)
                elif key in ("order", "max_order"):
                    options[key] = value
        return options

    def in_display_unit(self, value: float | str) -> float:
        """A limit or a published value."""
        return (convert if self._is_level else convert_difference)(value, self.unit)

    def trace(self, source: RowSource) -> Trace:
        """What is measured, over the window."""
        early, late = self.start - abs(self.start) * TIME_SLACK, self.stop + abs(self.stop) * TIME_SLACK
        batches = (each["time"] for each in source.batches(self.columns[:1], early, late))
        edges = piece_edges(
            times[times.searchsorted(early) : times.searchsorted(late, "right")] for times in batches
        )
        if edges[-1] < self.stop - abs(self.stop) * TIME_SLACK < math.inf and self._ends_early(source, edges):
            raise NoValueError("the run ended before the window did")

        def rows(start: float, stop: float) -> Piece:
            table = source.read(self.columns, start, stop)
            return table["time"], self.values(table)

        trace = Trace(rows, edges, self.start if self.start > -math.inf else edges[0])
        return trace.smoothed(self._smooth) if self._smooth else trace

    def _ends_early(self, source: RowSource, edges: tuple[float, ...]) -> bool:
        """Whether more than the usual gap between two rows is missing at the end of the window."""
        names = self.columns[:1]
        if any(each["time"][-1] >= self.stop for each in source.batches(names, self.stop, math.inf)):
            return False
        before_last, last = source.read(names, *edges[-2:])["time"][-2:]
        return bool(self.stop - last > (last - before_last) * 1.001)

    def values(self, rows: Mapping[str, Array]) -> Array:
        """The signal, or the quantity computed from three phases."""
        metric = self.metric
        if metric.signal is not None:
            return np.asarray(rows[metric.signal], np.float64)
        voltages, currents = (
            [rows[name] * self._scales[key, name][0] for name in getattr(metric, key) or []]
            for key in ("voltages", "currents")
        )
        if metric.three_phase == "voltage":
            return np.asarray(three_phase.line_voltage(voltages))
        if metric.three_phase == "current":
            return np.asarray(three_phase.amplitude(currents))
        return np.asarray(getattr(three_phase, str(metric.three_phase))(voltages, currents))

    def _target(self, source: RowSource, trace: Trace) -> Trace | float | None:
        if not (name := self.metric.target_signal):
            return self.options.get("target")
        gain, offset = self._scales["target", name]
        jumps_at_end = self.stop < math.inf

        def rows(start: float, stop: float) -> Piece:
            table = source.read([self.columns[0], name], start, stop)
            values = table[name] * gain + offset
            if jumps_at_end and stop >= trace.stop and np.ptp(values[-3:-1]) == 0:
                # A reference that jumps just as the window ends belongs to the next window.
                values[-1] = values[-2]
            return table["time"], values

        return replace(trace, read=rows)

    def value(self, source: RowSource) -> float:
        """In the display unit. Raises `NoValueError`, with the reason, if there is none."""
        kind, trace = self.metric.kind, self.trace(source)
        options = dict(self.options)
        if (target := self._target(source, trace)) is not None:
            options["target"] = target
            if kind in _LEVELS:
                trace = trace.minus(options.pop("target"))
        with np.errstate(over="ignore", invalid="ignore"):
            if kind in _SPECTRAL:
                value: float | None = _SPECTRAL[kind](
                    self._fit(trace, options.get("order") or options.get("max_order"))
                )
            else:
                value = (_FUNCTIONS.get(kind) or getattr(response, kind))(trace, **options)
        if value is None or not math.isfinite(value):
            raise NoValueError(_NEVER.get(kind, "too large to compute"))
        return float(value * self._gain + self._offset)

    def _fit(self, trace: Trace, max_order: int | None) -> spectrum.Harmonics:
        if max_order not in self._harmonics:
            self._harmonics[max_order] = spectrum.harmonics(trace, self.options.get("fundamental"), max_order)
        return self._harmonics[max_order]

    def spectrum_to_plot(self, source: RowSource) -> Spectrum | None:
        """Of a metric of harmonics, unless it has no value."""
        if self.metric.kind in ("harmonic", "thd", "distortion"):
            with suppress(NoValueError), np.errstate(over="ignore", invalid="ignore"):
                found = self._fit(self.trace(source), self.options.get("max_order"))
                return Spectrum(
                    frequency=found.frequency, amplitudes=found.amplitudes.tolist(), thd=found.thd
                )
        return None

    def band(self, source: RowSource) -> tuple[float, float] | None:
        """The tolerance band of a settling or recovery time, in the signal's unit."""
        if "band" not in KINDS[self.metric.kind]:
            return None
        trace = self.trace(source)
        target = self._target(source, trace)
        if self.metric.kind == "settling_time":
            start, centre = response.step_levels(trace, target, self.options.get("initial"))
        else:
            start, centre = response.step_levels(trace, trace.first() if target is None else target, 0.0)
        tolerance = self.options.get("tolerance", response.DEFAULT_TOLERANCE)
        width = self.options.get("band", tolerance * abs(centre - start))
        return centre - width, centre + width
