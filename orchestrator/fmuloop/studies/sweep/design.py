"""The cases of a sweep. Each follows from its number alone, so none depends on order or on the workers."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fmuloop._support.errors import InputError
from fmuloop.description.base import Table
from fmuloop.studies.axes import MAX_CASES, Axis
from fmuloop.studies.runner.context import Choice
from fmuloop.studies.table_keys import NameList, Seed

Run = tuple[str | None, str | None]


class SweepTable(Table):
    """The `[sweep]` table."""

    vary: dict[str, Any] = Field(default_factory=dict)
    samples: Annotated[int, Field(ge=1)] | None = None
    method: Literal["sobol", "random"] = "sobol"
    seed: Seed = 0
    scenarios: NameList | None = None
    variants: NameList | None = None
    traces: bool = False
    checks: bool = True
    files: list[Path] = Field(default_factory=list)


class Design:
    """Every run, at every point of the grid, with the same draws of the other axes."""

    def __init__(self, table: SweepTable, axes: Sequence[Axis], runs: Sequence[Run]) -> None:
        self.axes, self.runs = axes, runs
        self._grid = [axis for axis in axes if not axis.is_drawn]
        self._drawn = [axis for axis in axes if axis.is_drawn]
        if not axes:
            raise InputError("there is nothing to vary. Give --vary PATH=A,B,C, or a [sweep.vary] table.")
        if self._drawn and not table.samples:
            raise InputError(
                f"{self._drawn[0].name}: say how many values to draw, as in --samples 256; or make it "
                "a grid, as in LOW:HIGH:COUNT."
            )
        if table.samples and not self._drawn:
            raise InputError("samples: nothing is drawn. Give a range with no count, as in PATH=LOW:HIGH.")
        self._shape = (len(runs), *(len(axis.values or ()) for axis in self._grid), table.samples or 1)
        if (count := math.prod(self._shape)) > MAX_CASES:
            raise InputError(
                f"this would be {count:,} cases, and the limit is {MAX_CASES:,}. Use fewer values, or draw "
                "samples in place of a grid."
            )
        shares = _shares(table, len(self._drawn)) if self._drawn else np.empty((1, 0))
        self._draws = [
            np.floor(column * len(axis.values)) if axis.values else axis.at(column)
            for axis, column in zip(self._drawn, shares.T, strict=True)
        ]

    def __len__(self) -> int:
        return math.prod(self._shape)

    def point(self, case: int) -> tuple[Run, dict[str, Any]]:
        """A case's run, and its values by axis."""
        run, *places, sample = map(int, np.unravel_index(case, self._shape))
        values = {
            axis.name: (axis.values or [])[place] for axis, place in zip(self._grid, places, strict=True)
        }
        for axis, draws in zip(self._drawn, self._draws, strict=True):
            values[axis.name] = (
                axis.values[int(draws[sample])] if axis.values else axis.rounded(draws[sample])
            )
        return self.runs[run], values

    def choice(self, case: int) -> Choice:
        return self._choice(*self.point(case))

    def kinds(self) -> list[list[Choice]]:
        """For each run and each combination of the values that are not numbers, a few of its cases."""
        named = [axis for axis in self.axes if not axis.is_numeric]
        each_run = len(self) // len(self.runs)
        points = [
            self.point(case)[1] for case in dict.fromkeys([0, each_run // 2, each_run - 1, each_run // 3])
        ]
        combinations = itertools.product(*(axis.values or () for axis in named))
        fixed = [dict(zip((axis.name for axis in named), each, strict=True)) for each in combinations]
        return [[self._choice(run, point | each) for point in points] for run in self.runs for each in fixed]

    def _choice(self, run: Run, values: dict[str, Any]) -> Choice:
        overrides = (axis.overrides(values[axis.name]) for axis in self.axes)
        return Choice(*run, {path: value for each in overrides for path, value in each.items()})


def _shares(table: SweepTable, dimensions: int) -> NDArray[np.float64]:
    """One row per sample. More samples with the same seed begin with the same rows."""
    count, generator = table.samples or 1, np.random.default_rng(table.seed)
    if table.method == "random":
        return generator.random((count, dimensions))
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dimensions, seed=generator).random_base2(math.ceil(math.log2(count)))[:count])
