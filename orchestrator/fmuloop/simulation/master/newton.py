"""The stages of an implicit method: simplified Newton iteration on a finite-difference Jacobian."""

import math

from fmuloop._support.native.kernels import kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.fmi import evaluate
from fmuloop.simulation.master.layout import Fmu, Newton

MAX_ITERATIONS = 8
CONVERGED = 0.02  # of the error allowed in a step
STALE_FACTORS = 0.02
NUDGE = 1e-4  # large, so that rounding leaves the Jacobian of a linear plant all but exact


@kernel
def update_jacobian(fmu: Fmu) -> None:
    solver, newton = fmu.solver, fmu.solver.newton
    count = len(solver.states)
    evaluate(fmu, fmu.time, solver.states, newton.base, False)
    newton.band = 0
    for column in range(count):
        state = solver.states[column]
        solver.states[column] = state + NUDGE * max(solver.sizes[column], 1e-3)
        accepted = evaluate(fmu, fmu.time, solver.states, newton.correction, False)
        change = solver.states[column] - state
        solver.states[column] = state
        for row in range(count):
            slope = (newton.correction[row] - newton.base[row]) / change
            newton.jacobian[row * count + column] = slope if accepted else 0.0
            if accepted and slope != 0:
                newton.band = max(newton.band, abs(row - column))
    newton.has_jacobian = True
    newton.jacobian_time = fmu.time
    newton.factored_for = 0.0


@kernel
def _factorise(newton: Newton, gain: float) -> None:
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


@kernel
def solve_stage(fmu: Fmu, time: float, gain: float, slope: Floats) -> bool:
    """Solve x = base + gain f(time, x), from and into `solver.trial`. False if that fails."""
    solver, newton = fmu.solver, fmu.solver.newton
    trial, correction = solver.trial, newton.correction
    if abs(newton.factored_for - gain) > STALE_FACTORS * gain:
        _factorise(newton, gain)
    previous = math.inf
    for _ in range(MAX_ITERATIONS):
        if not evaluate(fmu, time, trial, slope, False):
            return False
        for index in range(len(trial)):
            correction[index] = newton.base[index] + gain * slope[index] - trial[index]
        solve(newton, correction)
        solver.window_work -= 1  # the linear algebra costs about as much as the evaluation
        squares = 0.0
        for index in range(len(trial)):
            trial[index] += correction[index]
            slope[index] = (trial[index] - newton.base[index]) / gain
            squares += (correction[index] / max(solver.sizes[index], abs(trial[index]))) ** 2
        size = math.sqrt(squares) / solver.tolerance
        if size < CONVERGED:
            return True
        if not size < previous:
            return False
        previous = size
    return False
