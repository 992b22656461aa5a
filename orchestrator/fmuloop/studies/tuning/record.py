"""What a tuning found, as summary.json holds it."""

from typing import Any

from fmuloop.results.summary import Measurement, Record
from fmuloop.studies.tuning.goal import Score

TRIALS, VARIANTS = "trials.csv", "tuned.toml"


class TunedValue(Record):
    path: str
    unit: str
    low: float
    high: float
    before: float | None
    after: float
    is_at_bound: bool


class Ranking(Record):
    """How one variant does, before or after its tuning."""

    tuned_on: Score
    held_out: Score | None
    measurements: dict[str, dict[str, Measurement]]
    """By scenario, or by "" where there is none."""


class TunedVariant(Record):
    base: str | None
    name: str
    values: list[TunedValue]
    overrides: dict[str, Any]
    """The whole variant, to paste in or to give as `set`."""
    before: Ranking
    after: Ranking
    trials: int
    progress: list[tuple[int, float]]
    """Each trial that kept the limits at a lower cost than any before it, with that cost."""


class TuningSummary(Record):
    method: str
    budget: int
    seed: int
    cost: dict[str, float]
    scenarios: list[str]
    holdout: list[str]
    variants: list[TunedVariant]
    toml: str
