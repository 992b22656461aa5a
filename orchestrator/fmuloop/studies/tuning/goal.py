"""What a tuning aims for: a cost made of metrics, under limits."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.description.base import Quantity, Table
from fmuloop.description.overrides import parse_value
from fmuloop.description.units import convert
from fmuloop.results.records import Measurement
from fmuloop.results.tuning_summary import Score
from fmuloop.studies.runner.measuring import Outcome
from fmuloop.studies.table_keys import NameList, Seed, Weights

MAX_TRIALS = 10**5
DEFAULT_BUDGET = 200

Method = Literal["differential_evolution", "nelder_mead"]
ByScenario = Mapping[str | None, Mapping[str, Measurement]]


class Limit(Table):
    min: Quantity | None = None
    max: Quantity | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both, as in { max = 5 }.")
        return self


class TuneTable(Table):
    """The `[tune]` table. A metric is named alone for every scenario, or as "scenario.metric"."""

    vary: dict[str, Any] = Field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each variant to tune, with what to vary in it besides `vary`."""
    cost: Weights = Field(default_factory=dict)
    limits: dict[str, Limit] | None = None
    scenarios: NameList | None = None
    holdout: NameList | None = None
    budget: Annotated[int, Field(ge=8, le=MAX_TRIALS)] = DEFAULT_BUDGET
    method: Method = "differential_evolution"
    seed: Seed = 0
    files: list[str] = Field(default_factory=list)


def parse_limits(conditions: Iterable[str]) -> dict[str, dict[str, Any]]:
    """From `--limit METRIC<=VALUE`."""
    limits: dict[str, dict[str, Any]] = {}
    for condition in conditions:
        if not (match := re.fullmatch(r"(.+?)([<>])=?(.+)", condition)):
            raise InputError(f'--limit {condition}: write "METRIC<=VALUE" or "METRIC>=VALUE", in quotes.')
        limits.setdefault(match[1].strip(), {})["max" if match[2] == "<" else "min"] = parse_value(match[3])
    return limits


class Goal:
    """`declared` has the metrics of each scenario. With no limits in the table, their own checks count."""

    def __init__(self, table: TuneTable, declared: ByScenario, tuned_on: Sequence[str | None]) -> None:
        self.weights: dict[tuple[str | None, str], float] = {}
        self.limits: dict[tuple[str | None, str], tuple[float | None, float | None]] = {}
        if not table.cost:
            names = dict.fromkeys(name for metrics in declared.values() for name in metrics)
            raise InputError(f"say what to minimise, as in --cost METRIC. {suggest('', names)}")
        # The specific after the general, so that it wins.
        for key, weight in sorted(table.cost.items(), key=lambda item: "." in item[0]):
            with located(f"cost.{key}"):
                self.weights |= dict.fromkeys(_places(key, declared), weight)
        if not any(weight and scenario in tuned_on for (scenario, _), weight in self.weights.items()):
            raise InputError("cost: none of its metrics applies to the scenarios that are tuned on.")
        for key, limit in sorted((table.limits or {}).items(), key=lambda item: "." in item[0]):
            with located(f"limits.{key}"):
                for scenario, name in _places(key, declared):
                    unit = declared[scenario][name].unit
                    low, high = (
                        None if each is None else convert(each, unit) for each in (limit.min, limit.max)
                    )
                    self.limits[scenario, name] = low, high
        if table.limits is None:
            for scenario, metrics in declared.items():
                checked = {name: each for name, each in metrics.items() if each.passed is not None}
                self.limits |= {(scenario, name): (each.min, each.max) for name, each in checked.items()}

    def judged(self, scenario: str | None, outcome: Outcome) -> dict[str, Measurement]:
        """The measurements, with these limits in place of the metrics' own."""
        judged = {}
        for name, each in outcome.measurements.items():
            low, high = self.limits.get((scenario, name), (None, None))
            passed = None if (low, high) == (None, None) else not _excess(each.value, low, high)
            judged[name] = each.model_copy(
                update={"min": low, "max": high, "passed": passed, "published": None}
            )
        return judged

    def score(self, outcomes: Mapping[str | None, Outcome]) -> Score:
        cost, excess, problems = 0.0, 0.0, []
        for scenario, outcome in outcomes.items():
            where = f"{scenario}: " if scenario else ""
            if not outcome.ok:
                cost, excess = math.nan, excess + 1 + len(self.limits) + len(self.weights)
                problems.append(where + outcome.message)
            for name, each in self.judged(scenario, outcome).items():
                weight = self.weights.get((scenario, name), 0.0)
                cost += weight and weight * (math.nan if each.value is None else abs(each.value))
                if each.value is None and (weight or each.passed is False):
                    excess += 1
                    problems.append(f"{where}{name}: {each.note}")
                elif each.passed is False:
                    excess += _excess(each.value, each.min, each.max)
                    problems.append(f"{where}{name} is {each.value:.4g}, past its limit")
        return Score(cost=cost if math.isfinite(cost) else None, excess=excess, problems=problems)


def _places(key: str, declared: ByScenario) -> list[tuple[str | None, str]]:
    def names(scenario: str | None, name: str) -> Iterator[str]:
        yield from (name, f"{scenario}.{name}") if scenario else (name,)

    places = [(scenario, name) for scenario, metrics in declared.items() for name in metrics]
    if found := [place for place in places if key in names(*place)]:
        return found
    choices = dict.fromkeys(name for _, name in places)
    raise InputError(f"no scenario in use has this metric. {suggest(key, choices)}")


def _excess(value: float | None, low: float | None, high: float | None) -> float:
    """From 0 within the limits towards 1 far past them; 1 for no value, which is worse than any."""
    if value is None:
        return 1.0
    if low is not None and value < low:
        return (low - value) / (low - value + (abs(low) or 1))
    if high is not None and value > high:
        return (value - high) / (value - high + (abs(high) or 1))
    return 0.0
