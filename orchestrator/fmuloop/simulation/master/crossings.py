"""Finding the first state event within a step."""

import math

from fmuloop._support.native.kernels import kernel
from fmuloop.simulation.master.cells import copy_values
from fmuloop.simulation.master.equations import indicator_changes_sign, mark_crossings, move_to
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.stepper import attempt

EPSILON = 2.0**-52
RESOLUTION = 1e-10  # of the step in which the event fell
MAX_LOST_CROSSINGS = 8
NEAR_THE_END = 1 / 256  # of a step: there its interpolant is as good as the step itself


@kernel
def _has_crossed_by(system: Subsystem, time: float, end: float) -> bool:
    """Put the plants and `solver.trial` at a time within the step to `end`, and look at the indicators."""
    solver = system.solver
    step = end - solver.time
    count, left = len(solver.states), (end - time) / step
    for index in range(count):
        change = solver.step_end[index] - solver.states[index]
        last = step * solver.slopes[(solver.method.stages - 1) * count + index]
        # A stiff state's first slope may be enormous, so there the curve is a parabola that ignores it.
        first = 2 * change - last if solver.method.diagonal else step * solver.slopes[index]
        curve = 2 * last + first - 3 * change + left * (2 * change - last - first)
        solver.trial[index] = solver.step_end[index] - left * (last - left * curve)
    move_to(system, time, solver.trial)
    return indicator_changes_sign(system)


@kernel
def _bisect(system: Subsystem, early: float, late: float, end: float, width: float) -> tuple[float, float]:
    """Many FMUs' indicators are only signs, so nothing cleverer would help."""
    while late - early > width:
        middle = (early + late) / 2
        if _has_crossed_by(system, middle, end):
            late = middle
        else:
            early = middle
    return early, late


@kernel
def stop_at_crossing(system: Subsystem, end: float) -> float:
    """Cut the trial step short just past the first zero crossing, if there is one, and return its end.

    The step is taken again, shorter, until the crossing lies near its end.
    """
    solver, whole_step = system.solver, end
    resolution = RESOLUTION * (end - solver.time) + 4 * EPSILON * abs(end)
    while indicator_changes_sign(system):
        copy_values(solver.trial, solver.step_end)
        width = max(NEAR_THE_END * (end - solver.time) / 2, resolution)
        early, late = _bisect(system, solver.time, end, end, width)
        may_retake = end - late > width and solver.lost_crossings < MAX_LOST_CROSSINGS
        if may_retake and attempt(system, late + width / 2, True, False) < math.inf:
            end = late + width / 2
        else:
            _, late = _bisect(system, early, late, end, resolution)
            _has_crossed_by(system, late, end)
            mark_crossings(system)
            solver.lost_crossings = 0
            return late
    # An indicator that lies within rounding of zero can cross in every long step and in no short one.
    solver.lost_crossings = solver.lost_crossings + 1 if end < whole_step else 0
    copy_values(solver.trial_indicators, solver.indicators)
    return end
