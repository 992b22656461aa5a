"""The figures of one scenario of a sweep: curves, heat maps and histograms."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fmuloop.results.report.figure import (
    Figure,
    HeatMap,
    Line,
    Mark,
    Panel,
    Points,
    colour,
    histogram,
    shades,
)
from fmuloop.results.report.wording import axis_label, number, quantity
from fmuloop.results.sweep_summary import Measured, Varied

MAX_POINTS = 2000  # of a cloud; the tables count every case
MAX_LINES, MAX_NAMED_CELLS = 6, 12
MIN_FOR_HISTOGRAM = 16


@dataclass(frozen=True)
class Cases:
    """The cases of one scenario, with a "variant" column even where there are no variants."""

    table: pd.DataFrame
    varied: Sequence[Varied]
    metrics: Sequence[Measured]
    label: Callable[[str], str]
    """What the experiment calls a variant, and a short name for a path."""

    def variants(self) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """The label, the colour and the cases of each."""
        groups = self.table.groupby("variant", sort=False)
        for index, (name, cases) in enumerate(groups):
            yield self.label(name) if groups.ngroups > 1 else "", colour(index), cases

    def title(self, column: Varied | Measured) -> str:
        return axis_label(self.label(column.name) if isinstance(column, Varied) else column.name, column.unit)

    def setting(self, axis: Varied, value: Any) -> str:
        return f"{self.label(axis.name)} = {quantity(value, axis.unit) if axis.is_numeric else value}"


def _coordinates(values: pd.Series | pd.Index, axis: Varied) -> np.ndarray:
    return np.asarray(values, float if axis.is_numeric else str)


def _grouped(cases: pd.DataFrame, metric: str, *axes: Varied) -> Any:
    """No value counts as the largest, or a response that never settles would improve the median."""
    return cases[metric].fillna(np.inf).groupby([cases[axis.name] for axis in axes])


def curves(cases: Cases, axis: Varied) -> Figure:
    """Every metric against one axis."""
    others = [each for each in cases.varied if each is not axis]
    variants = list(cases.variants())
    splits = len(variants) == len(others) == 1 and cases.table[others[0].name].nunique() <= MAX_LINES
    caption = f"The metrics against {cases.label(axis.name)}"
    if axis.is_drawn or not axis.is_numeric:
        draw, caption = _cloud, f"{caption}, one point per case"
        caption += (
            f" for {MAX_POINTS:,} of the cases" if len(cases.table) > MAX_POINTS * len(variants) else ""
        )
    elif splits or not others:
        draw = _line
    else:
        draw, caption = (
            _envelope,
            f"{caption}: the median of the cases, between their pale extremes. A gap is no value",
        )
    if splits:
        groups = cases.table.groupby(others[0].name)
        colours = (
            shades(colour(0), groups.ngroups) if others[0].is_numeric else map(colour, range(groups.ngroups))
        )
        variants = [
            (cases.setting(others[0], value), shade, own)
            for (value, own), shade in zip(groups, colours, strict=True)
        ]
    panels = [
        Panel(cases.title(metric), [mark for series in variants for mark in draw(axis, metric.name, *series)])
        for metric in cases.metrics
    ]
    return Figure(f"{caption}.", panels, cases.title(axis), log_x=axis.log)


def _cloud(axis: Varied, metric: str, label: str, shade: str, cases: pd.DataFrame) -> list[Mark]:
    shown = cases.sample(MAX_POINTS, random_state=0) if len(cases) > MAX_POINTS else cases
    return [Points(_coordinates(shown[axis.name], axis), shown[metric], label, shade)]


def _line(axis: Varied, metric: str, label: str, shade: str, cases: pd.DataFrame) -> list[Mark]:
    median = _grouped(cases, metric, axis).median()
    return [Line(median.index, median, label, shade, markers=len(median) <= 40)]


def _envelope(axis: Varied, metric: str, label: str, shade: str, cases: pd.DataFrame) -> list[Mark]:
    groups = _grouped(cases, metric, axis)
    edges = [Line(edge.index, edge, label, shade, faint=True) for edge in (groups.min(), groups.max())]
    return [*edges, *_line(axis, metric, label, shade, cases)]


def heat_maps(cases: Cases) -> Iterator[Figure]:
    """Over the two axes of the grid that have the most values; again for each of a few values of a third."""
    grid = [axis for axis in cases.varied if not axis.is_drawn and cases.table[axis.name].nunique() > 1]
    if len(grid) < 2:
        return
    across, up, *others = sorted(grid, key=lambda axis: -cases.table[axis.name].nunique())
    caption = f"The metrics over {cases.label(across.name)} and {cases.label(up.name)}"
    sheets = [(label, own) for label, _, own in cases.variants()]
    splits = len(sheets) == len(others) == 1 and cases.table[others[0].name].nunique() <= MAX_LINES
    if splits:
        sheets = [
            (cases.setting(others[0], value), own) for value, own in cases.table.groupby(others[0].name)
        ]
    rest = ": the median over the other values" if len(cases.varied) > 2 + splits else ""
    for label, own in sheets:
        panels = []
        for metric in cases.metrics:
            cells = _grouped(own, metric.name, up, across).median().unstack()
            x, y = _cell_names(cells.columns, across), _cell_names(cells.index, up)
            heat = HeatMap(
                x, y, cells.to_numpy(), textwrap.fill(cases.title(metric), 20, break_long_words=False)
            )
            panels.append(Panel(cases.title(up), [heat], log_y=up.log and y.dtype.kind == "f"))
        text = f"{caption}{label and f' ({label})'}{rest}. A blank cell has no value."
        yield Figure(text, panels, cases.title(across), log_x=across.log and x.dtype.kind == "f")


def _cell_names(values: pd.Index, axis: Varied) -> np.ndarray:
    """A few values get cells of one size, however they are spaced."""
    if (
        axis.is_numeric
        and len(names := {number(value): None for value in values}) == len(values) <= MAX_NAMED_CELLS
    ):
        return np.array(list(names))
    return _coordinates(values, axis)


def histograms(cases: Cases) -> Iterator[Figure]:
    if not any(axis.is_drawn for axis in cases.varied):
        return  # a grid's counts would show only how it was laid out
    for metric in cases.metrics:
        panels = [
            Panel("cases", [histogram(own[metric.name], label, shade)])
            for label, shade, own in cases.variants()
            if own[metric.name].count() >= MIN_FOR_HISTOGRAM
        ]
        low, high = cases.table[metric.name].min(), cases.table[metric.name].max()
        if panels and high - low > 1e-9 * abs(high):
            margin = 0.03 * (high - low)
            yield Figure(
                f"The spread of {metric.name}.",
                panels,
                cases.title(metric),
                (low - margin, high + margin),
            )
