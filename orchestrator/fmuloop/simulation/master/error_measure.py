"""What a state's error is judged against.

That is its peak so far, so that the unit does not matter. But a peak says little of an angle that grows for
ever, or of a small ripple on a large speed, so it is at most what the state can move in a few steps.
"""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.layout import Solver

STEPS_OF_MOVEMENT = 5.0
USUAL_STEP_DECAY = 0.99
SMOOTH_ERROR, SMOOTH_STEPS = 1e-3, 3  # of a state's change in a step; and how often in a row
NOISY_REJECTIONS = 3
TINY = 1e-290


@inlined
def relative_error(solver: Solver) -> float:
    """The worst state's error as a share of what it is allowed; infinite if any is not a number."""
    states, trial, errors = solver.states, solver.trial, solver.errors
    sizes, speeds, floors = solver.sizes, solver.speeds, solver.floors
    worst = checksum = 0.0
    for index in range(len(states)):
        size = max(sizes[index], abs(trial[index]))
        movement = STEPS_OF_MOVEMENT * max(
            solver.usual_step * speeds[index], abs(trial[index] - states[index])
        )
        error = abs(errors[index]) / max(min(size, max(movement, solver.least_share * size)), floors[index])
        worst = max(worst, error)
        checksum += error + 0.0 * trial[index]
    return worst / solver.tolerance if math.isfinite(checksum) else math.inf


@kernel
def _lower_floors(solver: Solver) -> None:
    """A state far below its nominal value may be only rounding noise. If it proves smooth, it is not."""
    solver.has_small_states = False
    for index in range(len(solver.states)):
        if solver.sizes[index] <= solver.nominal_floors[index]:
            solver.has_small_states = True
            change = abs(solver.trial[index] - solver.states[index])
            is_smooth = abs(solver.errors[index]) < SMOOTH_ERROR * change
            solver.smooth_steps[index] = (solver.smooth_steps[index] + 1) * is_smooth
            if solver.smooth_steps[index] == SMOOTH_STEPS:
                solver.floors[index] = solver.sizes[index] = max(abs(solver.trial[index]), TINY)


@kernel
def note_rejection(solver: Solver) -> None:
    """Shorter steps do not help against noise, so the floors go back up."""
    solver.rejections += 1
    solver.rejections_in_a_row += 1
    if solver.rejections_in_a_row == NOISY_REJECTIONS:
        for index in range(len(solver.states)):
            if solver.floors[index] < solver.nominal_floors[index]:
                solver.floors[index], solver.smooth_steps[index] = solver.nominal_floors[index], 0
                solver.sizes[index] = max(solver.sizes[index], solver.floors[index])


@inlined
def note_step(solver: Solver, step: float) -> None:
    """Before its states replace the old ones."""
    solver.usual_step = max(step, USUAL_STEP_DECAY * solver.usual_step)
    solver.rejections_in_a_row = 0
    if solver.has_small_states and not solver.method.is_exponential:
        _lower_floors(solver)
