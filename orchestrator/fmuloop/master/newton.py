"""The stages of an implicit method: simplified Newton iteration on a finite-difference Jacobian."""

import math

from fmuloop.master.fmi import evaluate
from fmuloop.master.layout import Fmu, Newton
from fmuloop.native.kernels import kernel
from fmuloop.native.structs import Floats

MOST_ITERATIONS = 8
CONVERGED = 0.02  # of the error allowed in a step
STALE_FACTORS = 0.02


@kernel
def update_jacobian(fmu: Fmu) -> None:
    solver, newton = fmu.solver, fmu.solver.newton
    count = len(solver.states)
    evaluate(fmu, fmu.time, solver.states, newton.base, False)
    for column in range(count):
        state = solver.states[column]
        solver.states[column] = state + 1e-7 * max(solver.sizes[column], 1e-3)
        accepted = evaluate(fmu, fmu.time, solver.states, newton.correction, False)
        change = solver.states[column] - state
        solver.states[column] = state
        for row in range(count):
            slope = (newton.correction[row] - newton.base[row]) / change
            newton.jacobian[row * count + column] = slope if accepted else 0.0
    newton.has_jacobian = True
    newton.jacobian_time = fmu.time
    newton.factored_for = 0.0


@kernel
def _factorise(newton: Newton, gain: float) -> None:
    """LU factors of I - gain J. Zeros are skipped, so a banded plant costs little."""
    count, factors = len(newton.pivots), newton.factors
    for entry in range(count * count):
        factors[entry] = -gain * newton.jacobian[entry]
    for row in range(count):
        factors[row * count + row] += 1.0
    for column in range(count):
        pivot = column
        for row in range(column + 1, count):
            if abs(factors[row * count + column]) > abs(factors[pivot * count + column]):
                pivot = row
        newton.pivots[column] = pivot
        first = last = column
        for other in range(count):
            value = factors[pivot * count + other]
            factors[pivot * count + other] = factors[column * count + other]
            factors[column * count + other] = value
            if value != 0:
                first, last = min(first, other), max(last, other)
        newton.first_column[column], newton.last_column[column] = first, last
        for row in range(column + 1, count):
            if factors[row * count + column] != 0:
                factor = factors[row * count + column] / factors[column * count + column]
                factors[row * count + column] = factor
                for other in range(column + 1, last + 1):
                    factors[row * count + other] -= factor * factors[column * count + other]
    newton.factored_for = gain


@kernel
def solve(newton: Newton, vector: Floats) -> None:
    count, factors = len(vector), newton.factors
    for row in range(count):
        value = vector[newton.pivots[row]]
        vector[newton.pivots[row]] = vector[row]
        for column in range(newton.first_column[row], row):
            value -= factors[row * count + column] * vector[column]
        vector[row] = value
    for row in range(count - 1, -1, -1):
        value = vector[row]
        for column in range(row + 1, newton.last_column[row] + 1):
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
    for _ in range(MOST_ITERATIONS):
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
