"""A figure, described once: `interactive` draws it in the page, and `static` with Matplotlib.

    Figure(
        "Overshoot against gain",
        [Panel(axis_label("overshoot", "%"), [Line(gains, overshoots, "PI", colour(0))])],
        x_label="kp",
        log_x=True,
    )

All text is plain: both renderers escape it. NaN leaves a gap in a line or a heat map.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours for colour-blind readers, and three of Paul Tol's; yellow is too faint for a line.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#332288", "#56b4e9", "#882255", "#999933")
NEUTRAL = "#444444"
BAND_OPACITY = 0.16
FAINT_OPACITY = 0.45

Dash: TypeAlias = Literal["solid", "dash", "dot", "dashdot"]
DASHES: tuple[Dash, ...] = ("solid", "dash", "dot", "dashdot")


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def shades(base: str, count: int) -> list[str]:
    """Colours of one hue, from dark to light."""
    channels = np.array(list(bytes.fromhex(base[1:])), float)
    mixes = np.linspace(-0.55, 0.55, count) if count > 1 else [0.0]
    mixed = (channels + (255 - channels) * mix if mix > 0 else channels * (1 + mix) for mix in mixes)
    return ["#" + shade.astype(np.uint8).tobytes().hex() for shade in mixed]


@dataclass(frozen=True)
class Mark:
    x: ArrayLike
    """Numbers, or for `Points` and `Bars` the names of categories."""
    y: ArrayLike
    label: str = ""
    """Marks with the same label share an entry in the legend; a mark with none gets no entry."""
    colour: str = PALETTE[0]


@dataclass(frozen=True)
class Line(Mark):
    dash: Dash = "solid"
    faint: bool = False
    """Thin and pale, as a raw signal is behind its mean, whose legend entry it shares."""
    markers: bool = False
    weight: float = 1.0
    """A factor on the width."""


@dataclass(frozen=True)
class Points(Mark):
    pass


@dataclass(frozen=True)
class Bars(Mark):
    width: float = 0.8
    """In the units of x."""


def histogram(values: ArrayLike, label: str = "", colour: str = PALETTE[0]) -> Bars:
    """The counts of the finite values."""
    numbers = np.asarray(values, float)
    counts, edges = np.histogram(numbers[np.isfinite(numbers)], "rice")
    return Bars((edges[1:] + edges[:-1]) / 2, counts, label, colour, width=0.94 * float(edges[1] - edges[0]))


@dataclass(frozen=True)
class HeatMap:
    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    """A row for each y. x and y are the cells' centres, or the names of categories."""
    z_label: str = ""


@dataclass(frozen=True)
class Band:
    """A shaded range of y, such as a tolerance, from x = start to x = stop."""

    low: float
    high: float
    start: float
    stop: float
    label: str = ""
    colour: str = NEUTRAL


@dataclass(frozen=True)
class Event:
    """A vertical line through every panel."""

    x: float
    label: str = ""


@dataclass(frozen=True)
class Panel:
    y_label: str
    marks: Sequence[Mark | HeatMap]
    bands: Sequence[Band] = ()
    log_y: bool = False
    y_range: tuple[float, float] | None = None

    @property
    def legend(self) -> dict[str, Mark | Band]:
        marks = (mark for mark in self.marks if isinstance(mark, Mark) and not getattr(mark, "faint", False))
        entries: list[Mark | Band] = [*marks, *self.bands]
        return {entry.label: entry for entry in entries if entry.label}


@dataclass(frozen=True)
class Figure:
    """Panels stacked over one x axis."""

    caption: str
    panels: Sequence[Panel]
    x_label: str
    x_range: tuple[float, float] | None = None
    log_x: bool = False
    events: Sequence[Event] = ()
    link: str | None = None
    """Figures with the same link zoom together."""
    name: str = ""
    """For its file; the caption serves if this is empty."""

    def wrapped(self, y_label: str) -> str:
        """In lines that fit the height of a panel."""
        return textwrap.fill(y_label, {1: 36, 2: 26}.get(len(self.panels), 21), break_long_words=False)

    def legends(self) -> list[dict[str, Mark | Band]]:
        """For each panel, the entries that no legend above it holds."""
        legends = []
        shown: dict[str, str] = {}
        for panel in self.panels:
            new = {label: entry for label, entry in panel.legend.items() if shown.get(label) != entry.colour}
            shown |= {label: entry.colour for label, entry in new.items()}
            legends.append(new)
        return legends
