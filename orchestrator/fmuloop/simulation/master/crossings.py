"""Finding the first state event within a step."""

import math

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.fmi import check, crosses_zero
from fmuloop.simulation.master.layout import Fmu
from fmuloop.simulation.master.stepper import attempt

EPSILON = 2.0**-52
RESOLUTION = 1e-10  # of the step in which the event fell
NEAR_THE_END = 1 / 256  # of a step: there its interpolant is as good as the step itself


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@kernel
def _has_crossed_by(fmu: Fmu, time: float, end: float) -> bool:
    """Put the FMU and `solver.trial` at a time within the step to `end`, and look at the indicators."""
    solver, step = fmu.solver, end - fmu.time
    count, left = len(solver.states), (end - time) / step
    for index in range(count):
        change = solver.step_end[index] - solver.states[index]
        last = step * solver.slopes[(solver.method.stages - 1) * count + index]
        # A stiff state's first slope may be enormous, so there the curve is a parabola that ignores it.
        first = 2 * change - last if solver.method.diagonal else step * solver.slopes[index]
        curve = 2 * last + first - 3 * change + left * (2 * change - last - first)
        solver.trial[index] = solver.step_end[index] - left * (last - left * curve)
    check(fmu, call(fmu.functions.set_time, fmu.instance, time))
    if count:
        check(fmu, call(fmu.functions.set_states, fmu.instance, solver.trial, count))
    return crosses_zero(fmu)


@kernel
def _bisect(fmu: Fmu, early: float, late: float, end: float, width: float) -> tuple[float, float]:
    """Many FMUs' indicators are only signs, so nothing cleverer would help."""
    while late - early > width:
        middle = (early + late) / 2
        if _has_crossed_by(fmu, middle, end):
            late = middle
        else:
            early = middle
    return early, late


@kernel
def stop_at_crossing(fmu: Fmu, end: float) -> float:
    """Cut the trial step short just past the first zero crossing, if there is one, and return its end.

    The step is taken again, shorter, until the crossing lies near its end.
    """
    solver = fmu.solver
    resolution = RESOLUTION * (end - fmu.time) + 4 * EPSILON * abs(end)
    while crosses_zero(fmu):
        _copy(solver.trial, solver.step_end)
        width = max(NEAR_THE_END * (end - fmu.time) / 2, resolution)
        early, late = _bisect(fmu, fmu.time, end, end, width)
        if end - late > width and attempt(fmu, late + width / 2, True, False) < math.inf:
            end = late + width / 2
        else:
            _, late = _bisect(fmu, early, late, end, resolution)
            _has_crossed_by(fmu, late, end)
            fmu.event_is_pending = True
            return late
    _copy(solver.trial_indicators, solver.indicators)
    return end
