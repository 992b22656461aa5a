"""The `[report]` table of the experiment file."""

from pydantic import Field

from fmuloop.description.base import Table
from fmuloop.description.metrics import WHOLE_RUN, Window


class Plot(Table):
    """One figure, with a panel for each unit among its signals."""

    signals: list[str] = Field(min_length=1)
    """Names, in which * stands for any text. An array's name stands for all its elements."""
    title: str = ""
    label: str = ""
    """Of the vertical axis, without the unit."""
    unit: str | None = None
    window: Window = WHOLE_RUN
    scenarios: list[str] | None = None
    variants: list[str] | None = None


class Report(Table):
    text: str = ""
    """Opens the overview. Like all the user's text it is plain; an empty line starts a paragraph."""
    conclusions: str = ""
    notes: dict[str, str] = Field(default_factory=dict)
    """By scenario or variant."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What to call a scenario, a variant or a signal."""
    units: dict[str, str] = Field(default_factory=dict)
    """Display units by signal (* stands for any text) or by the unit that they replace."""
    plots: list[Plot] = Field(default_factory=list)
