"""One trial step of any tableau."""

import math

import numpy as np

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.equations import evaluate
from fmuloop.simulation.master.error_measure import note_step, relative_error
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.lu import solve
from fmuloop.simulation.master.newton import solve_stage, update_jacobian
from fmuloop.simulation.master.solver_layout import Solver

IMPLICIT_CAUTION = 4.0  # the implicit pair's estimate leaves less margin than the explicit ones'
FAILURES_PER_JACOBIAN = 3
NEWTON_NUDGE = 1e-6
FAST_MODE_FACTOR = 16  # what is really left of a very fast mode, over the once-filtered estimate


@inlined
def _add_slopes(
    solver: Solver, weights: Floats, stages: int, step: float, start: float, result: Floats
) -> None:
    states, slopes = solver.states, solver.slopes
    count = np.uint64(len(states))  # an unsigned index needs no check for counting from the end
    for index in range(count):
        total = 0.0
        for stage in range(stages):
            total += weights[stage] * slopes[np.uint64(stage) * count + index]
        result[index] = start * states[index] + step * total


@inlined
def _combine(solver: Solver, weights: Floats, step: float, start: float, result: Floats) -> None:
    """result = start * states + step * (the slopes, weighted)."""
    # With a constant for the number of stages, the compiler unrolls the inner loop.
    if len(weights) == 1:
        _add_slopes(solver, weights, 1, step, start, result)
    elif len(weights) == 2:
        _add_slopes(solver, weights, 2, step, start, result)
    elif len(weights) == 3:
        _add_slopes(solver, weights, 3, step, start, result)
    elif len(weights) == 4:
        _add_slopes(solver, weights, 4, step, start, result)
    elif len(weights) == 5:
        _add_slopes(solver, weights, 5, step, start, result)
    else:
        _add_slopes(solver, weights, len(weights), step, start, result)


@kernel
def _implicit_stage(system: Subsystem, stage: int, time: float, step: float, slope: Floats) -> bool:
    solver, newton = system.solver, system.solver.newton
    if stage == 1:
        if not newton.has_jacobian:
            update_jacobian(system, NEWTON_NUDGE, 0.0)
        for index in range(len(solver.states)):
            solver.trial[index] = solver.states[index]
    first = stage * (stage - 1) // 2
    _combine(solver, solver.method.weights[first : first + stage], step, 1.0, newton.base)
    converged = solve_stage(system, time, step * solver.method.diagonal, slope)
    # Even a new one may be wrong: a plant's own solvers take some evaluations to recover from a wild trial.
    is_suspect = solver.rejections_in_a_row % FAILURES_PER_JACOBIAN == FAILURES_PER_JACOBIAN - 1
    newton.has_jacobian = converged or (newton.jacobian_time == solver.time and not is_suspect)
    return converged


@kernel
def _filter_errors(solver: Solver, is_last: bool) -> None:
    """Discount the fast modes, which the method damps but its embedded solution does not.

    What a step leaves of them matters only if no other follows before the plant is looked at.
    """
    errors, once = solver.errors, solver.newton.correction
    solve(solver.newton, errors)
    for index in range(len(errors)):
        once[index] = errors[index]
    solve(solver.newton, errors)
    if is_last:
        for index in range(len(errors)):
            errors[index] += FAST_MODE_FACTOR * (once[index] - errors[index])


@kernel
def attempt(system: Subsystem, end: float, is_last: bool, is_sampled: bool) -> float:
    """Try a step to `end`, leaving the plants and `solver.trial` there. An error up to 1 is acceptable."""
    solver, method = system.solver, system.solver.method
    step, last = end - solver.time, method.stages - 1
    first = 0
    for stage in range(1, last + 1):
        time = end if stage == last else min(solver.time + method.nodes[stage] * step, end)
        slope = solver.slopes[stage * len(solver.states) :]
        if method.diagonal:
            if not _implicit_stage(system, stage, time, step, slope):
                return math.inf
        else:
            _combine(solver, method.weights[first : first + stage], step, 1.0, solver.trial)
            if not evaluate(system, time, solver.trial, slope, is_sampled and stage == last):
                return math.inf
        first += stage
    _combine(solver, method.error_weights, step, 0.0, solver.errors)
    if method.diagonal:
        _filter_errors(solver, is_last)
        if not evaluate(system, end, solver.trial, solver.slopes[last * len(solver.states) :], is_sampled):
            return math.inf
    return relative_error(solver) * (IMPLICIT_CAUTION if method.diagonal else 1.0)


@inlined
def accept(solver: Solver, end: float) -> None:
    states, trial, slopes = solver.states, solver.trial, solver.slopes
    sizes, speeds = solver.sizes, solver.speeds
    note_step(solver, end - solver.time)
    last_slope = (solver.method.stages - 1) * len(states)
    for index in range(len(states)):
        states[index] = trial[index]
        sizes[index] = max(sizes[index], abs(trial[index]))
        slopes[index] = slopes[last_slope + index]
        speeds[index] = max(speeds[index], abs(slopes[index]))
    solver.method.steps += 1
    solver.time = end
