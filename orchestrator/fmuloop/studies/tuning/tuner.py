"""Tuning one variant."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.units import convert, display_conversion
from fmuloop.results.tuning_summary import Score, TunedValue, TunedVariant, VariantScores
from fmuloop.studies.axes import Axis
from fmuloop.studies.runner.context import Choice
from fmuloop.studies.runner.executors.executor import WorkerFailure
from fmuloop.studies.runner.measuring import Outcome, measure
from fmuloop.studies.runner.preflight import CasePreview
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.tuning.goal import Goal, TuneTable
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
    """`previews` are those of the variant as it is, in each scenario, the tuned ones first."""

    def __init__(
        self,
        runner: Runner,
        table: TuneTable,
        axes: Sequence[Axis],
        previews: Sequence[CasePreview],
        tuned_on: Scenarios,
    ) -> None:
        self.runner, self.table, self.axes, self.tuned_on = runner, table, axes, tuned_on
        self.variant = previews[0].choice.variant
        declared = {preview.choice.scenario: preview.metrics for preview in previews}
        self.held_out = [scenario for scenario in declared if scenario not in tuned_on]
        self.goal = Goal(table, declared, tuned_on)
        document = runner.context.case(previews[0].choice).document
        self.before = [_present_value(axis, previews[0], document) for axis in axes]
        self.trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.score.rank)

    @property
    def name(self) -> str:
        name = f"{self.variant}_tuned".replace("tuned_tuned", "retuned") if self.variant else "tuned"
        while name in self.runner.experiment.description.variants:
            name += "_again"
        return name

    def overrides(self) -> dict[str, Any]:
        """The variant with the best values so far. They come last, as later overrides win."""
        own = self.runner.experiment.description.variants.get(self.variant or "", {})
        merged: dict[str, Any] = {}
        for path, value in (
            *own.items(),
            *self.runner.settings.set.items(),
            *overrides_of(self.axes, self.best.values).items(),
        ):
            merged.pop(path, None)
            merged[path] = value
        return merged

    def run(self, on_trial: Callable[[], None]) -> TunedVariant:
        def ranks(points: Points) -> list[float]:
            values = [values_at(self.axes, point) for point in points]
            outcomes = self._simulate([overrides_of(self.axes, each) for each in values], self.tuned_on)
            self.trials += map(Trial, values, map(self.goal.score, outcomes))
            on_trial()
            return [trial.score.rank for trial in self.trials[-len(points) :]]

        start = [
            0.5 if value is None else axis.share_of(value)
            for axis, value in zip(self.axes, self.before, strict=True)
        ]
        minimise(ranks, np.array(start), self.table.method, self.table.budget, self.table.seed)
        both = [{}, overrides_of(self.axes, self.best.values)]
        before, after = map(self._scores, self._simulate(both, [*self.tuned_on, *self.held_out]))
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
        self, candidates: Sequence[Mapping[str, Any]], scenarios: Scenarios
    ) -> list[dict[str | None, Outcome]]:
        choices = [Choice(scenario, self.variant, each) for each in candidates for scenario in scenarios]
        results = dict(self.runner.run([partial(measure, choice) for choice in choices]))
        in_order = (results[position] for position in range(len(choices)))
        outcomes = (
            Outcome(False, each.message) if isinstance(each, WorkerFailure) else each for each in in_order
        )
        return [{scenario: next(outcomes) for scenario in scenarios} for _ in candidates]

    def _scores(self, outcomes: Mapping[str | None, Outcome]) -> VariantScores:
        def score(scenarios: Scenarios) -> Score:
            return self.goal.score({scenario: outcomes[scenario] for scenario in scenarios})

        return VariantScores(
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


def _present_value(axis: Axis, preview: CasePreview, document: Any) -> float | None:
    """In the axis's unit, if it can be told: a component knows its parameters, defaults included."""
    path = next(iter(axis.overrides(None)))
    owner, _, name = path.partition(".parameters.")
    component = preview.components.get(owner.partition(".")[2])
    with contextlib.suppress(InputError, LookupError, TypeError, ValueError):
        if component and (parameter := component.parameters.get(name)):
            gain, offset = display_conversion(parameter.unit, axis.unit)
            return float(parameter.value * gain + offset)
        for step in path.split("."):
            document = document[int(step) if isinstance(document, list) else step]
        return convert(document, axis.unit)
    return None
