"""Tuning an experiment's variants, each with the same cost, limits and budget."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fmuloop._support.errors import InputError, located, suggest
from fmuloop._support.progress import progress_bar
from fmuloop.description.experiment import validate
from fmuloop.description.toml_text import inline, key_text
from fmuloop.results.folder import save_summary
from fmuloop.results.spreadsheet import write_csv
from fmuloop.results.summary import Summary
from fmuloop.results.tuning_summary import TunedVariant, TuningSummary
from fmuloop.studies.axes import Axis, read_axes
from fmuloop.studies.experiment import Experiment
from fmuloop.studies.runner.case import chosen
from fmuloop.studies.runner.context import Choice
from fmuloop.studies.runner.preflight import files_within
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.runner.settings import Names, ParallelOptions, Settings
from fmuloop.studies.table_keys import given
from fmuloop.studies.tuning.goal import TuneTable
from fmuloop.studies.tuning.tuner import Tuner, overrides_of, values_at

TRIALS, VARIANTS = "trials.csv", "tuned.toml"


@dataclass(frozen=True)
class Tuning:
    """A finished tuning."""

    summary: Summary
    record: TuningSummary

    @property
    def variants(self) -> dict[str | None, TunedVariant]:
        """By the variant that each was tuned from."""
        return {each.base: each for each in self.record.variants}

    @property
    def best(self) -> TunedVariant:
        """The only variant; or of several, the one that did best."""
        return min(self.record.variants, key=lambda each: each.after.tuned_on.rank)

    @property
    def toml(self) -> str:
        """The tuned variants, to paste into the experiment file."""
        return self.record.toml

    @property
    def passed(self) -> bool:
        """Whether every variant found values that keep the limits in the scenarios that it was tuned on."""
        return all(each.after.tuned_on.is_acceptable for each in self.record.variants)

    def __repr__(self) -> str:
        costs = (f"{each.name}: {each.after.tuned_on.cost}" for each in self.record.variants)
        return f"<Tuning of {self.summary.title}, with the costs {', '.join(costs)}>"


def tune(
    experiment: Experiment,
    vary: Mapping[str, Any] | None = None,
    *,
    cost: str | list[str] | Mapping[str, float] | None = None,
    limits: Mapping[str, Mapping[str, Any]] | None = None,
    holdout: Names = None,
    budget: int | None = None,
    method: str | None = None,
    seed: int | None = None,
    **options: Unpack[ParallelOptions],
) -> Tuning:
    """Minimise the sum of weight × |metric| over the scenarios. What is left out comes from `[tune]`.

    `Settings` explains the other keywords.
    """
    settings, where = Settings.for_parallel_study(options), f"{experiment.name}: tune"
    keys = given(
        cost=cost, scenarios=settings.scenario, holdout=holdout, budget=budget, method=method, seed=seed
    )
    keys |= {"vary": dict(vary)} if vary else {}
    keys |= {} if limits is None else {"limits": limits}
    with located(where):
        table = validate(TuneTable, (experiment.description.tune or {}) | keys)
        tuned_on, held_out = _split_scenarios(experiment, table)
        axes = _axes_by_variant(experiment, table, settings.variant, only_shared=bool(vary))
        files = files_within(experiment.directory / file for file in table.files)
    runner = Runner("tune", experiment, settings)
    untuned = [[Choice(each, name, {})] for name in axes for each in (*tuned_on, *held_out)]
    varied = [_some_trials(each, name, own) for name, own in axes.items() for each in (*tuned_on, *held_out)]
    runner.check(untuned + varied, files)
    runner.preflight.warn_of_ignored(
        path for own in axes.values() for axis in own for path in axis.overrides(None)
    )
    previews = runner.preflight.previews[: len(untuned)]
    with located(where):
        tuners = [
            Tuner(runner, table, own, [each for each in previews if each.choice.variant == name], tuned_on)
            for name, own in axes.items()
        ]
    with runner.new_result([TRIALS, VARIANTS]) as staging:
        with runner.started():
            results = _run(tuners)
        record = TuningSummary(
            **table.model_dump(include={"method", "budget", "seed", "cost"}),
            scenarios=list(filter(None, tuned_on)),
            holdout=list(filter(None, held_out)),
            variants=results,
            toml=_toml(tuners),
        )
        summary = runner.summary(tune=record)
        if staging:
            _write(staging, summary, tuners)
    runner.write_report()
    return Tuning(summary, record)


def _split_scenarios(experiment: Experiment, table: TuneTable) -> tuple[list[str | None], list[str | None]]:
    """Whichever of the two is not given is the rest."""
    scenarios = experiment.description.scenarios
    held_out = chosen("scenario", table.holdout, scenarios) if table.holdout else []
    tuned_on = [
        each
        for each in chosen("scenario", table.scenarios, scenarios)
        if table.scenarios or each not in held_out
    ]
    if both := [each for each in held_out if each in tuned_on]:
        raise InputError(f'holdout: "{both[0]}" is tuned on too. Keep it in one of the two.')
    if not tuned_on:
        raise InputError("holdout: this leaves no scenario to tune on. Hold out fewer.")
    rest: list[str | None] = [each for each in scenarios if each not in tuned_on]
    return tuned_on, rest if table.holdout is None else held_out


def _axes_by_variant(
    experiment: Experiment, table: TuneTable, wanted: Names, *, only_shared: bool
) -> dict[str | None, list[Axis]]:
    variants = experiment.description.variants
    chosen("variant", list(table.variants), variants)
    names = chosen("variant", wanted or list(table.variants), variants)
    if len(names) > 1 and not (wanted or table.variants):
        raise InputError(f"say which variant to tune, as in --variant NAME. {suggest('', variants)}")
    axes = {}
    for name in names:
        own = {} if only_shared else table.variants.get(name or "", {})
        axes[name] = read_axes(table.vary | own)
        if not axes[name]:
            raise InputError(
                f"there is nothing to tune{f' in {name}' if name else ''}. Give --vary PATH=LOW:HIGH."
            )
        for axis in axes[name]:
            if axis.values or axis.is_normal:
                raise InputError(f"{axis.name}: a tuning needs a range with no count, as in PATH=LOW:HIGH.")
    return axes


def _some_trials(scenario: str | None, variant: str | None, axes: Sequence[Axis]) -> list[Choice]:
    points = (np.full(len(axes), share) for share in (0.5, 0.0, 1.0))
    return [Choice(scenario, variant, overrides_of(axes, values_at(axes, point))) for point in points]


def _run(tuners: Sequence[Tuner]) -> list[TunedVariant]:
    try:
        with progress_bar("Tuning", sum(tuner.table.budget for tuner in tuners)) as show:
            return [tuner.run(lambda: show(sum(len(each.trials) for each in tuners))) for tuner in tuners]
    except KeyboardInterrupt:
        if begun := [tuner for tuner in tuners if tuner.trials]:
            logging.getLogger("fmuloop").warning(f"Interrupted. The best so far:\n\n{_toml(begun)}")
        raise


def _toml(tuners: Sequence[Tuner]) -> str:
    def lines(tuner: Tuner) -> Iterator[str]:
        note = (
            "" if tuner.best.score.is_acceptable else "  # the nearest that was found; it breaks the limits"
        )
        yield f"[variants.{key_text(tuner.name)}]{note}\n"
        yield from (f"{key_text(path)} = {inline(value)}\n" for path, value in tuner.overrides().items())

    return "\n".join("".join(lines(tuner)) for tuner in tuners)


def _write(directory: Path, summary: Summary, tuners: Sequence[Tuner]) -> None:
    headings = {
        axis.name: f"{axis.name} ({axis.unit})" if axis.unit else axis.name
        for tuner in tuners
        for axis in tuner.axes
    }

    def rows() -> Iterator[list[Any]]:
        for tuner in tuners:
            for number, (values, score) in enumerate(tuner.trials, 1):
                by_name = dict(zip((axis.name for axis in tuner.axes), values, strict=True))
                yield [
                    number,
                    tuner.variant,
                    *map(by_name.get, headings),
                    score.cost,
                    "; ".join(score.problems),
                ]

    write_csv(directory / TRIALS, ["trial", "variant", *headings.values(), "cost", "problems"], rows())
    (directory / VARIANTS).write_text(_toml(tuners), encoding="utf-8")
    save_summary(directory, summary)
