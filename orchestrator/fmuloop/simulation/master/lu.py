"""Banded LU decomposition with partial pivoting, for Newton's method."""

from fmuloop._support.native.kernels import kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.solver_layout import Newton


@kernel
def factorise(newton: Newton, gain: float) -> None:
    """LU factors of I - gain J, within its band, which pivoting doubles above the diagonal."""
    count, factors, band = len(newton.pivots), newton.factors, newton.band
    for row in range(count):
        for entry in range(row * count + max(row - band, 0), row * count + min(row + 2 * band + 1, count)):
            factors[entry] = -gain * newton.jacobian[entry]
        factors[row * count + row] += 1.0
    for column in range(count):
        pivot, below, right = column, min(column + band + 1, count), min(column + 2 * band + 1, count)
        for row in range(column + 1, below):
            if abs(factors[row * count + column]) > abs(factors[pivot * count + column]):
                pivot = row
        newton.pivots[column] = pivot
        for other in range(column, right):
            value = factors[pivot * count + other]
            factors[pivot * count + other] = factors[column * count + other]
            factors[column * count + other] = value
        for row in range(column + 1, below):
            if factors[row * count + column] != 0:
                factor = factors[row * count + column] / factors[column * count + column]
                factors[row * count + column] = factor
                for other in range(column + 1, right):
                    factors[row * count + other] -= factor * factors[column * count + other]
    newton.factored_for = gain


@kernel
def solve(newton: Newton, vector: Floats) -> None:
    count, factors, band = len(vector), newton.factors, newton.band
    for column in range(count):
        value = vector[newton.pivots[column]]
        vector[newton.pivots[column]] = vector[column]
        vector[column] = value
        for row in range(column + 1, min(column + band + 1, count)):
            vector[row] -= factors[row * count + column] * value
    for row in range(count - 1, -1, -1):
        value = vector[row]
        for column in range(row + 1, min(row + 2 * band + 1, count)):
            value -= factors[row * count + column] * vector[column]
        vector[row] = value / factors[row * count + row]
