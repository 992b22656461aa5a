"""Tuning one variant."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.units import convert, display_conversion
from fmuloop.studies.runner.context import Choice, JobContext, Outcome, measure
from fmuloop.studies.runner.pool import Pool
from fmuloop.studies.runner.preflight import CasePreview
from fmuloop.studies.runner.worker_process import WorkerFailure
from fmuloop.studies.sweep.axes import Axis
from fmuloop.studies.tuning.goal import Goal, Score, TuneTable
from fmuloop.studies.tuning.record import Ranking, TunedValue, TunedVariant
from fmuloop.studies.tuning.search import Points, minimise

DIGITS = 5  # every trial is rounded first, so the variant that is pasted in repeats the best one exactly
NEAR_BOUND = 0.01

Scenarios = Sequence[str | None]


class Trial(NamedTuple):
    values: list[float]
    score: Score


def overrides_of(axes: Sequence[Axis], values: Sequence[float]) -> dict[str, Any]:
    return {
        path: each
        for axis, value in zip(axes, values, strict=True)
        for path, each in axis.overrides(value).items()
    }


def values_at(axes: Sequence[Axis], point: Points) -> list[float]:
    values = (axis.rounded(float(axis.at(share)), DIGITS) for axis, share in zip(axes, point, strict=True))
    return [min(max(value, axis.bounds[0]), axis.bounds[1]) for axis, value in zip(axes, values, strict=True)]


class Tuner:
    """`layouts` are those of the variant as it is, in each scenario, the tuned ones first."""

    def __init__(
        self,
        bench: JobContext,
        table: TuneTable,
        axes: Sequence[Axis],
        layouts: Sequence[CasePreview],
        tuned_on: Scenarios,
    ) -> None:
        self.bench, self.table, self.axes, self.tuned_on = bench, table, axes, tuned_on
        self.variant = layouts[0].choice.variant
        declared = {layout.choice.scenario: layout.metrics for layout in layouts}
        self.held_out = [scenario for scenario in declared if scenario not in tuned_on]
        self.goal = Goal(table, declared, tuned_on)
        document = bench.case(layouts[0].choice).document
        self.before = [_present_value(axis, layouts[0], document) for axis in axes]
        self.trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.score.rank)

    @property
    def name(self) -> str:
        name = f"{self.variant}_tuned".replace("tuned_tuned", "retuned") if self.variant else "tuned"
        while name in self.bench.experiment.description.variants:
            name += "_again"
        return name

    def overrides(self) -> dict[str, Any]:
        """The variant with the best values so far. They come last, as later overrides win."""
        own = self.bench.experiment.description.variants.get(self.variant or "", {})
        merged: dict[str, Any] = {}
        for path, value in (
            *own.items(),
            *self.bench.set.items(),
            *overrides_of(self.axes, self.best.values).items(),
        ):
            merged.pop(path, None)
            merged[path] = value
        return merged

    def run(self, pool: Pool, on_trial: Callable[[], None]) -> TunedVariant:
        def ranks(points: Points) -> list[float]:
            values = [values_at(self.axes, point) for point in points]
            outcomes = self._simulate(pool, [overrides_of(self.axes, each) for each in values], self.tuned_on)
            self.trials += map(Trial, values, map(self.goal.score, outcomes))
            on_trial()
            return [trial.score.rank for trial in self.trials[-len(points) :]]

        start = [
            0.5 if value is None else axis.share_of(value)
            for axis, value in zip(self.axes, self.before, strict=True)
        ]
        minimise(ranks, np.array(start), self.table.method, self.table.budget, self.table.seed)
        both = [{}, overrides_of(self.axes, self.best.values)]
        before, after = map(self._standing, self._simulate(pool, both, [*self.tuned_on, *self.held_out]))
        return TunedVariant(
            base=self.variant,
            name=self.name,
            values=list(map(_describe, self.axes, self.before, self.best.values)),
            overrides=self.overrides(),
            before=before,
            after=after,
            trials=len(self.trials),
            progress=self._progress(),
        )

    def _simulate(
        self, pool: Pool, candidates: Sequence[Mapping[str, Any]], scenarios: Scenarios
    ) -> list[dict[str | None, Outcome]]:
        choices = [Choice(scenario, self.variant, each) for each in candidates for scenario in scenarios]
        results = dict(pool([partial(measure, choice) for choice in choices]))
        in_order = (results[position] for position in range(len(choices)))
        outcomes = (
            Outcome(False, each.message) if isinstance(each, WorkerFailure) else each for each in in_order
        )
        return [{scenario: next(outcomes) for scenario in scenarios} for _ in candidates]

    def _standing(self, outcomes: Mapping[str | None, Outcome]) -> Ranking:
        def score(scenarios: Scenarios) -> Score:
            return self.goal.score({scenario: outcomes[scenario] for scenario in scenarios})

        return Ranking(
            tuned_on=score(self.tuned_on),
            held_out=score(self.held_out) if self.held_out else None,
            measurements={name or "": self.goal.judged(name, outcome) for name, outcome in outcomes.items()},
        )

    def _progress(self) -> list[tuple[int, float]]:
        progress: list[tuple[int, float]] = []
        for number, (_, score) in enumerate(self.trials, 1):
            if score.is_acceptable and (not progress or score.rank < progress[-1][1]):
                progress.append((number, score.rank))
        return progress


def _describe(axis: Axis, before: float | None, after: float) -> TunedValue:
    low, high = axis.bounds
    is_at_bound = not NEAR_BOUND < axis.share_of(after) < 1 - NEAR_BOUND
    return TunedValue(
        path=axis.name,
        unit=axis.unit,
        low=low,
        high=high,
        before=before,
        after=after,
        is_at_bound=is_at_bound,
    )


def _present_value(axis: Axis, layout: CasePreview, document: Any) -> float | None:
    """In the axis's unit, if it can be told: a component knows its parameters, defaults included."""
    path = next(iter(axis.overrides(None)))
    owner, _, name = path.partition(".parameters.")
    component = layout.components.get(owner.partition(".")[2])
    with contextlib.suppress(InputError, LookupError, TypeError, ValueError):
        if component and (parameter := component.parameters.get(name)):
            gain, offset = display_conversion(parameter.unit, axis.unit)
            return float(parameter.value * gain + offset)
        for step in path.split("."):
            document = document[int(step) if isinstance(document, list) else step]
        return convert(document, axis.unit)
    return None
