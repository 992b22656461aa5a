"""The stages of an implicit method: simplified Newton iteration on a finite-difference Jacobian."""

import math

from fmuloop._support.native.kernels import kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.equations import evaluate
from fmuloop.simulation.master.error_measure import note_stalled_newton
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.lu import factorise, solve

MAX_ITERATIONS = 8
CONVERGED = 0.02  # of the error allowed in a step
STALE_FACTORS = 0.02


@kernel
def update_jacobian(system: Subsystem, nudge: float, least_size: float) -> None:
    """By moving each state by the share `nudge` of its size."""
    solver, newton = system.solver, system.solver.newton
    count = len(solver.states)
    evaluate(system, solver.time, solver.states, newton.base, False)
    newton.band = 0
    for column in range(count):
        state = solver.states[column]
        solver.states[column] = state + nudge * max(solver.sizes[column], abs(state), least_size)
        accepted = evaluate(system, solver.time, solver.states, newton.correction, False)
        change = solver.states[column] - state
        solver.states[column] = state
        for row in range(count):
            slope = (newton.correction[row] - newton.base[row]) / change
            newton.jacobian[row * count + column] = slope if accepted else 0.0
            if accepted and slope != 0:
                newton.band = max(newton.band, abs(row - column))
    newton.has_jacobian = True
    newton.jacobian_time = solver.time
    newton.factored_for = 0.0


@kernel
def solve_stage(system: Subsystem, time: float, gain: float, slope: Floats) -> bool:
    """Solve x = base + gain f(time, x), from and into `solver.trial`. False if that fails."""
    solver, newton = system.solver, system.solver.newton
    trial, correction = solver.trial, newton.correction
    if abs(newton.factored_for - gain) > STALE_FACTORS * gain:
        factorise(newton, gain)
    previous = math.inf
    for _ in range(MAX_ITERATIONS):
        if not evaluate(system, time, trial, slope, False):
            return False
        for index in range(len(trial)):
            correction[index] = newton.base[index] + gain * slope[index] - trial[index]
        solve(newton, correction)
        solver.window_work -= 1  # the linear algebra costs about as much as the evaluation
        squares = 0.0
        for index in range(len(trial)):
            trial[index] += correction[index]
            slope[index] = (trial[index] - newton.base[index]) / gain
            squares += (
                correction[index] / max(solver.sizes[index], solver.noise_floors[index], abs(trial[index]))
            ) ** 2
        size = math.sqrt(squares) / solver.tolerance
        if size < CONVERGED:
            return True
        if not size < previous:
            break
        previous = size
    note_stalled_newton(solver)
    return False
