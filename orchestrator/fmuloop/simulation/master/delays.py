"""Steps that keep the history of a `delay` accurate. The plant interpolates linearly between its steps."""

import math

import numpy as np

from fmuloop._support.native.intrinsics import peek
from fmuloop._support.native.kernels import kernel
from fmuloop.simulation.master.layout import Fmu

HISTORY_ERROR = 100  # times the tolerance
MAX_GROWTH, MAX_SHRINKAGE = 2.0, 0.1


@kernel
def follow_delays(fmu: Fmu) -> None:
    """After a completed step, at which the plant has stored what it delays."""
    solver = fmu.solver
    for delay in fmu.delays:
        address = fmu.functions.delayed_values + delay.offset
        value, duration = peek(address, np.float64), peek(address + 8, np.float64)
        step = solver.time - delay.last_time
        if step > 0:
            slope = (value - delay.last_value) / step
            curvature = 2 * abs(slope - delay.last_slope) / (step + delay.last_step)
            delay.peak = max(delay.peak, abs(value))
            fitting = math.sqrt(8 * HISTORY_ERROR * solver.tolerance * delay.peak / (curvature + 1e-300))
            limit = max(min(fitting, MAX_GROWTH * delay.limit), MAX_SHRINKAGE * delay.limit)
            delay.limit = max(min(limit, duration, solver.max_step), solver.limits.shortest)
            delay.last_time, delay.last_value, delay.last_slope, delay.last_step = (
                solver.time,
                value,
                slope,
                step,
            )
        solver.limits.for_delays = min(solver.limits.for_delays, delay.limit)
