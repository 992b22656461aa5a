"""The metrics of an experiment file: checked before a run, and measured after it.

Call `check_names` once for an experiment, and `check` and `measure` for each of its runs.
"""

import math
from collections.abc import Collection, Mapping

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.metrics import EVERY_RUN, Metric
from fmuloop.metrics.evaluator import TIME_SLACK, MetricEvaluator, RowSource, signals_of
from fmuloop.metrics.trace import NoValueError
from fmuloop.results.records import Measurement
from fmuloop.results.summary import Column

_BY_RUN = ("min", "max", "published")


def applying(metrics: Mapping[str, Metric], scenario: str | None, variant: str | None) -> dict[str, Metric]:
    """With no variant given, the metrics of every variant apply."""
    return {
        name: metric
        for name, metric in metrics.items()
        if (metric.scenarios is None or scenario in metric.scenarios)
        and (metric.variants is None or variant is None or variant in metric.variants)
    }


def evaluators_for(
    metrics: Mapping[str, Metric], columns: Mapping[str, Column], scenario: str | None, variant: str | None
) -> dict[str, MetricEvaluator]:
    return {
        name: MetricEvaluator(name, each, columns)
        for name, each in applying(metrics, scenario, variant).items()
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
    for evaluator in evaluators_for(metrics, columns, scenario, variant).values():
        start = start_time if evaluator.start == -math.inf else evaluator.start
        stop = stop_time if evaluator.stop == math.inf else evaluator.stop
        with evaluator.at("window"):
            if start >= stop_time or stop > stop_time + abs(stop_time) * TIME_SLACK:
                raise InputError(
                    f"it reaches {max(start, stop):g} s, but the run ends at {stop_time:g} s. "
                    "Move the window, or raise stop_time."
                )
            if start < start_time or stop <= start_time:
                raise InputError(f"it begins before the run does, at {start_time:g} s. Move the window.")
        with evaluator.at("span"):
            if evaluator.options.get("span", 0) > (stop - start) * (1 + 1e-9):
                raise InputError("it is longer than the window.")
        for key in _BY_RUN:
            with evaluator.at(key):
                for value in getattr(evaluator.metric, key).values():
                    evaluator.in_display_unit(value)
        low, high, _ = _limits_and_published(evaluator, scenario, variant)
        with evaluator.at("min"):
            if low is not None and high is not None and low > high:
                raise InputError("it is above max, so the check could never hold.")


def _limits_and_published(
    evaluator: MetricEvaluator, scenario: str | None, variant: str | None
) -> list[float | None]:
    most_specific_first = [f"{scenario}-{variant}", variant, scenario, EVERY_RUN]
    return [
        next((evaluator.in_display_unit(table[run]) for run in most_specific_first if run in table), None)
        for table in (getattr(evaluator.metric, key) for key in _BY_RUN)
    ]


def measure(
    evaluators: Mapping[str, MetricEvaluator], source: RowSource, scenario: str | None, variant: str | None
) -> dict[str, Measurement]:
    """A metric with a limit but no value has failed its check."""
    measurements = {}
    for name, evaluator in evaluators.items():
        try:
            value, note = evaluator.value(source), ""
        except NoValueError as error:
            value, note = None, str(error)
        low, high, published = _limits_and_published(evaluator, scenario, variant)
        within = value is not None and (low is None or value >= low) and (high is None or value <= high)
        passed = None if low is None and high is None else within
        measurements[name] = Measurement(
            value=value, unit=evaluator.unit, note=note, min=low, max=high, published=published, passed=passed
        )
    return measurements
