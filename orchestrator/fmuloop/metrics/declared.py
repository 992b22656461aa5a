"""The metrics of an experiment file: checked before a run, and measured after it.

Call `check_names` once for an experiment, and `check` and `measure` for each of its runs.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.metrics import EVERY_RUN, Metric
from fmuloop.metrics.evaluator import TIME_SLACK, MetricEvaluator, Read, signals_of
from fmuloop.metrics.trace import NoValueError
from fmuloop.results.records import Measurement
from fmuloop.results.summary import Column

MIN_ROWS_PER_CARRIER_PERIOD = 10
_RIPPLE_KINDS = ("ripple", "ripple_rms", "distortion")
_BY_RUN = ("min", "max", "published")


def applying(metrics: Mapping[str, Metric], scenario: str | None, variant: str | None) -> dict[str, Metric]:
    """With no variant given, the metrics of every variant apply."""
    return {
        name: metric
        for name, metric in metrics.items()
        if (metric.scenarios is None or scenario in metric.scenarios)
        and (metric.variants is None or variant is None or variant in metric.variants)
    }


def signals_used(
    metrics: Mapping[str, Metric], scenario: str | None, variant: str | None = None
) -> list[str]:
    groups = (
        names
        for metric in applying(metrics, scenario, variant).values()
        for names in signals_of(metric).values()
    )
    return list(dict.fromkeys(name for names in groups for name in names))


def check_names(metrics: Mapping[str, Metric], scenarios: Collection[str], variants: Collection[str]) -> None:
    """Refuse a misspelt scenario or variant, which would otherwise switch a check off unnoticed."""
    runs = [EVERY_RUN, *variants, *scenarios, *(f"{one}-{other}" for one in scenarios for other in variants)]
    keys = [("scenarios", "scenario", scenarios), ("variants", "variant", variants)]
    for name, metric in metrics.items():
        for key, noun, known in [*keys, *((key, "variant or scenario", runs) for key in _BY_RUN)]:
            for used in getattr(metric, key) or []:
                with located(f"metrics.{name}.{key}"):
                    require_choice(noun, used, known)


def check(
    metrics: Mapping[str, Metric],
    columns: Mapping[str, Column],
    stop_time: float,
    scenario: str | None,
    variant: str | None = None,
    start_time: float = 0.0,
) -> None:
    for name, metric in applying(metrics, scenario, variant).items():
        gauge = MetricEvaluator(name, metric, columns)
        start = start_time if gauge.start == -math.inf else gauge.start
        stop = stop_time if gauge.stop == math.inf else gauge.stop
        with gauge.at("window"):
            if start >= stop_time or stop > stop_time + abs(stop_time) * TIME_SLACK:
                raise InputError(
                    f"it reaches {max(start, stop):g} s, but the run ends at {stop_time:g} s. "
                    "Move the window, or raise stop_time."
                )
            if start < start_time or stop <= start_time:
                raise InputError(f"it begins before the run does, at {start_time:g} s. Move the window.")
        with gauge.at("span"):
            if gauge.options.get("span", 0) > (stop - start) * (1 + 1e-9):
                raise InputError("it is longer than the window.")
        for key in _BY_RUN:
            with gauge.at(key):
                for value in getattr(metric, key).values():
                    gauge.in_display_unit(value)
        low, high, _ = _limits_and_published(gauge, scenario, variant)
        with gauge.at("min"):
            if low is not None and high is not None and low > high:
                raise InputError("it is above max, so the check could never hold.")


def _limits_and_published(
    gauge: MetricEvaluator, scenario: str | None, variant: str | None
) -> list[float | None]:
    most_specific_first = [f"{scenario}-{variant}", variant, scenario, EVERY_RUN]
    return [
        next((gauge.in_display_unit(table[run]) for run in most_specific_first if run in table), None)
        for table in (getattr(gauge.metric, key) for key in _BY_RUN)
    ]


def _require_ripple_recorded(gauge: MetricEvaluator, read: Read, columns: Mapping[str, Column]) -> None:
    """Rows once a carrier period fall where the ripple crosses its mean, and would show next to none."""
    if gauge.metric.kind not in _RIPPLE_KINDS:
        return
    for name in (name for names in signals_of(gauge.metric).values() for name in names):
        if frequency := columns[name].pwm_frequency:
            gaps = np.diff(read([], gauge.start, gauge.stop)["time"])
            if len(gaps) and gaps.max() * frequency > 1.001 / MIN_ROWS_PER_CARRIER_PERIOD:
                raise NoValueError("needs record_fine over its window to see the PWM ripple")


def measure(
    metrics: Mapping[str, Metric],
    read: Read,
    columns: Mapping[str, Column],
    scenario: str | None,
    variant: str | None,
) -> dict[str, Measurement]:
    """Measure the metrics that apply to a run. One with a limit but no value has failed its check."""
    measurements = {}
    for name, metric in applying(metrics, scenario, variant).items():
        gauge = MetricEvaluator(name, metric, columns)
        try:
            _require_ripple_recorded(gauge, read, columns)
            value, note = gauge.value(read), ""
        except NoValueError as error:
            value, note = None, str(error)
        low, high, published = _limits_and_published(gauge, scenario, variant)
        within = value is not None and (low is None or value >= low) and (high is None or value <= high)
        passed = None if low is None and high is None else within
        measurements[name] = Measurement(
            value=value, unit=gauge.unit, note=note, min=low, max=high, published=published, passed=passed
        )
    return measurements
