"""Setting up the master's integrator for one FMU."""

import math

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.experiment import DEFAULT_TOLERANCE
from fmuloop.simulation.master.layout import INNER_RUNG, NEVER, Newton, PhiCache, Solver
from fmuloop.simulation.master.tableaus import new_methods

MAX_STATES = 5000
MAX_STATES_STEPPED_EXACTLY = 500
FIRST_STEP = 1e-3  # of the sample time: a long first step could pass over a whole oscillation unnoticed
# A state's error is judged against its own peak so far, but never against less than this share of its
# nominal value. A nominal of 1 is only the default and says nothing of the state's size.
DECLARED_NOMINAL_SHARE, DEFAULT_NOMINAL_SHARE = 1e-1, 1e-9
LOOKS_PER_RUN = 10_000  # at the default tolerance


def longest_blind_step(duration: float, tolerance: float) -> float:
    """For a plant whose error control cannot see everything: short events, or the history of a delay."""
    return float(duration / LOOKS_PER_RUN * (tolerance / DEFAULT_TOLERANCE) ** (1 / 3))


def make_solver(
    nominals: list[float],
    indicators: int,
    *,
    tolerance: float,
    max_step: float,
    start: float,
    sample_time: float,
    ignores_time: bool,
) -> Solver:
    count = len(nominals)
    if count > MAX_STATES:
        raise InputError(
            f'it has {count} states, and the limit is {MAX_STATES}. Set interface = "co_simulation".'
        )
    # An exact step may span many oscillations, and so pass over a pair of zero crossings.
    may_step_exactly = 0 < count <= MAX_STATES_STEPPED_EXACTLY and not indicators and max_step > sample_time
    # On a large plant its set-up is worth a trial only once the run has proved long.
    methods = new_methods(count // 16 if may_step_exactly else NEVER)
    entries = count * count if may_step_exactly else 0
    ladder = PhiCache(
        longest_step=sample_time,
        ignores_time=ignores_time,
        rows=np.empty(entries, np.int64),
        columns=np.empty(entries, np.int64),
        entries=np.empty(entries),
        rungs=np.empty(entries * (INNER_RUNG + 1)),
        **dict(zip(("slope", "term", "following"), np.zeros((3, count)), strict=True)),
    )
    newton = Newton(
        jacobian=np.empty(count * count),
        factors=np.zeros(count * count),
        pivots=np.zeros(count, np.int64),
        base=np.zeros(count),
        correction=np.zeros(count),
        jacobian_time=-math.inf,
    )
    return Solver(
        tolerance=tolerance,
        max_step=max_step,
        step=min(FIRST_STEP * sample_time if count else math.inf, max_step),
        opening_step=math.inf,
        event_step=math.inf,
        **dict(zip(("states", "trial", "errors", "step_end"), np.zeros((4, count)), strict=True)),
        slopes=np.zeros(count * max(method.stages for method in methods)),
        sizes=[each * (DEFAULT_NOMINAL_SHARE if each == 1 else DECLARED_NOMINAL_SHARE) for each in nominals],
        indicators=np.zeros(indicators),
        trial_indicators=np.zeros(indicators),
        newton=newton,
        ladder=ladder,
        methods=methods,
        method=methods[1],
        incumbent=methods[1],
        window_start=start,
    )
