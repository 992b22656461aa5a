"""Events that come ever faster, as the bounces of a ball do.

A model must end such a series itself. If it does not, an event is missed once they are closer than its
indicator can tell, and the ball falls through the floor.
"""

import math

from fmuloop._support.native.kernels import kernel
from fmuloop.simulation.master.solver_layout import Solver

SHRINKAGE = 1e-3  # of the first gap of a series
MIN_GAPS = 3
GAPS_TO_WAIT = 10


@kernel
def note_event(solver: Solver) -> None:
    """`solver.trial` and `solver.step_end` hold the states and the derivatives from before the event."""
    series, has_jumped, keeps_going = solver.series, False, False
    for index in range(len(solver.states)):
        if solver.states[index] != solver.trial[index]:
            before, after = solver.step_end[index], solver.slopes[index]
            # A derivative that still drives the state back to where it came from: nothing has come to rest.
            is_opposed = after * (solver.states[index] - solver.trial[index]) < 0
            has_jumped, keeps_going = True, keeps_going or (is_opposed and abs(after) > abs(before) / 2)
    series.deadline = math.inf
    if has_jumped:
        gap = solver.time - series.last_time
        series.count = series.count + 1 if gap < series.last_gap else 1
        series.first_gap = gap if series.count == 1 or series.first_gap == math.inf else series.first_gap
        series.last_time, series.last_gap = solver.time, gap
        if keeps_going and series.count >= MIN_GAPS and gap < SHRINKAGE * series.first_gap:
            series.deadline = solver.time + GAPS_TO_WAIT * gap
