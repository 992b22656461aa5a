"""What summary.json says about a sweep and the columns of its cases.csv."""

from pydantic import Field

from fmuloop.results.records import Record


class Varied(Record):
    name: str
    unit: str
    is_numeric: bool
    is_drawn: bool
    log: bool


class Measured(Record):
    name: str
    """Its column: the metric's name, after "metrics." if another column has that."""
    unit: str
    has_min: bool
    has_max: bool
    lowest: float | None = None
    highest: float | None = None
    without_value: int = 0
    failing: int = 0


class SweepSummary(Record):
    """The `sweep` of summary.json."""

    identity: str
    """A digest of all that the cases depend on."""
    varied: list[Varied]
    metrics: list[Measured]
    sampling: str = ""
    run_arguments: list[str]
    """What `fmuloop run` takes to repeat a case, besides the case's own values."""
    checks: bool
    cases: int = 0
    failed: int = 0
    failing_checks: int = 0
    """The cases that ran to their end, but broke a limit."""
    first_failures: list[tuple[int, str]] = Field(default_factory=list)
    overdue_at: list[float] | None = None
    table_hash: str = ""

    @property
    def verdict(self) -> str:
        text = f"{self.cases - self.failed:,} of {self.cases:,} cases finished"
        if self.checks and any(each.has_min or each.has_max for each in self.metrics):
            text += f"; {self.cases - self.failed - self.failing_checks:,} meet every check"
        return text + "."
