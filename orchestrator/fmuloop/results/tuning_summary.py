"""What a tuning found, as summary.json holds it."""

from typing import Any

from fmuloop.results.records import Measurement, Record


class Score(Record):
    """How one set of values does in some scenarios."""

    cost: float | None
    """None if a run failed, or a metric in the cost has no value."""
    excess: float
    """The sum of the shares by which limits are passed."""
    problems: list[str]

    @property
    def is_acceptable(self) -> bool:
        return self.cost is not None and not self.problems

    @property
    def rank(self) -> float:
        """Lower is better. Both optimisers only compare, so limits need no weight against the cost."""
        if self.cost is None:
            return 1e60 * (1 + self.excess)
        return 1e30 * (1 + self.excess) if self.problems else min(self.cost, 1e29)


class TunedValue(Record):
    path: str
    unit: str
    low: float
    high: float
    before: float | None
    after: float
    is_at_bound: bool


class VariantScores(Record):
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
    before: VariantScores
    after: VariantScores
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
