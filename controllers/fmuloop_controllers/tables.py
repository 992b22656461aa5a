"""Look-up tables of one and two inputs, as for a flux map, a gain schedule or a torque limit."""

from typing import Literal

import numpy as np

from fmuloop import Array, Block, Input, Output, field


class LookupTable(Block):
    outside: Literal["hold", "extrapolate"] = field(
        "hold", "", "What happens beyond the first and last points"
    )

    def locate(self, points: Array, x: float) -> tuple[int, float]:
        """The interval that holds `x`, and how far along it `x` lies, from 0 to 1."""
        low, high = 0, len(points) - 1
        while high - low > 1:
            middle = (low + high) // 2
            if points[middle] <= x:
                low = middle
            else:
                high = middle
        share = (x - points[low]) / (points[high] - points[low])
        return low, min(max(share, 0.0), 1.0) if self.outside == "hold" else share


def _check_points(name: str, points: Array) -> None:
    if points.ndim != 1 or len(points) < 2 or not (np.diff(points) > 0).all():
        raise ValueError(f"{name}: needs two or more numbers, each larger than the one before.")


def _between(first: float, second: float, share: float) -> float:
    return (1 - share) * first + share * second


class Table1D(LookupTable):
    """Linear interpolation in a table of one input.

    value = values[i] at x = points[i]
    """

    points: Array = field([0.0, 1.0], "", "The inputs at which the values are given, rising")
    values: Array = field([0.0, 1.0], "", "One for each point")
    x: Input
    value: Output

    def setup(self) -> None:
        _check_points("points", self.points)
        if self.values.shape != self.points.shape:
            raise ValueError(f"values: needs one number for each of the {len(self.points)} points.")

    def lookup(self, x: float) -> float:
        i, share = self.locate(self.points, x)
        return _between(self.values[i], self.values[i + 1], share)

    def step(self, t: float, dt: float) -> None:
        self.value = self.lookup(self.x)


class Table2D(LookupTable):
    """Bilinear interpolation in a table of two inputs.

    value = values[i, j] at x = x_points[i], y = y_points[j]
    """

    x_points: Array = field([0.0, 1.0], "", "The first input of each row, rising")
    y_points: Array = field([0.0, 1.0], "", "The second input of each column, rising")
    values: Array = field([[0.0, 0.0], [0.0, 1.0]], "", "A row for each x point")
    x: Input
    y: Input
    value: Output

    def setup(self) -> None:
        _check_points("x_points", self.x_points)
        _check_points("y_points", self.y_points)
        rows, columns = len(self.x_points), len(self.y_points)
        if self.values.shape != (rows, columns):
            raise ValueError(f"values: needs {rows} rows of {columns} numbers, a row for each x point.")

    def lookup(self, x: float, y: float) -> float:
        i, down = self.locate(self.x_points, x)
        j, across = self.locate(self.y_points, y)
        upper = _between(self.values[i, j], self.values[i, j + 1], across)
        lower = _between(self.values[i + 1, j], self.values[i + 1, j + 1], across)
        return _between(upper, lower, down)

    def step(self, t: float, dt: float) -> None:
        self.value = self.lookup(self.x, self.y)
