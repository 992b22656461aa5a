"""Setting up the master's integrator for one subsystem."""

import math

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.experiment import DEFAULT_TOLERANCE
from fmuloop.simulation.master.layout import NEVER
from fmuloop.simulation.master.solver_layout import (
    MAX_LEVELS,
    EventSeries,
    Newton,
    PhiCache,
    Solver,
    StepLimits,
)
from fmuloop.simulation.master.tableaus import new_methods

MAX_STATES = 5000
MAX_STATES_STEPPED_EXACTLY = 500
FIRST_STEP = 1e-3  # of the sample time: a long first step could pass over a whole oscillation unnoticed
LEAST_SHARE_OF_PEAK, ROUNDING_ERROR = 1e-3, 1e-13
# Until it proves smooth, a state's error is never judged against less than this share of its nominal
# value. A nominal of 1 is only the default and says nothing of the state's size.
DECLARED_NOMINAL_SHARE, DEFAULT_NOMINAL_SHARE = 1e-1, 1e-9
NOISE_SHARE = 1e-2  # up to which that share rises for a state that proves to be noise
LOOKS_PER_RUN = 10_000  # at the default tolerance


def longest_blind_step(duration: float, tolerance: float) -> float:
    """For a plant whose error control cannot see everything: short events, or the history of a delay."""
    return float(duration / LOOKS_PER_RUN * (tolerance / DEFAULT_TOLERANCE) ** (1 / 3))


def smallest_size(nominal: float) -> float:
    return nominal * (DEFAULT_NOMINAL_SHARE if nominal == 1 else DECLARED_NOMINAL_SHARE)


def make_newton(count: int) -> Newton:
    return Newton(
        jacobian=np.empty(count * count),
        factors=np.zeros(count * count),
        pivots=np.zeros(count, np.int64),
        base=np.zeros(count),
        correction=np.zeros(count),
        jacobian_time=-math.inf,
    )


def make_solver(
    nominals: list[float],
    indicators: int,
    *,
    tolerance: float,
    max_step: float,
    start: float,
    sample_time: float,
    may_hide_features: bool,
    is_library: bool,
) -> Solver:
    count = len(nominals)
    if count > MAX_STATES:
        raise InputError(
            f'that makes {count} states, and the limit is {MAX_STATES}. Set interface = "co_simulation".'
        )
    # An exact step may span many oscillations, and so pass over a kink or a pair of zero crossings.
    may_step_exactly = (
        0 < count <= MAX_STATES_STEPPED_EXACTLY and not may_hide_features and max_step > sample_time
    )
    # On a large plant its set-up is worth a trial only once the run has proved long.
    methods = new_methods(count // 16 if may_step_exactly else NEVER)
    entries = count * count if may_step_exactly else 0
    phi = PhiCache(
        longest_step=sample_time,
        is_trusted=is_library,
        rows=np.empty(entries, np.int64),
        columns=np.empty(entries, np.int64),
        entries=np.empty(entries),
        levels=np.empty(entries * MAX_LEVELS),
        **dict(zip(("slope", "term", "following"), np.zeros((3, count)), strict=True)),
    )
    floors = np.array([smallest_size(each) for each in nominals], float)
    first_step = FIRST_STEP * min(sample_time, max_step)
    return Solver(
        tolerance=tolerance,
        max_step=max_step,
        step=first_step if count else max_step,
        opening_step=math.inf,
        may_hide_features=may_hide_features,
        limits=StepLimits(
            steps=np.zeros(indicators + 1),
            last_changes=np.full(indicators + 1, start),
            last_phases=np.zeros(indicators + 1),
            shortest=first_step,
            for_delays=math.inf,
            kink_end=start,
        ),
        series=EventSeries(last_time=-math.inf, last_gap=math.inf, deadline=math.inf),
        **dict(zip(("states", "trial", "errors", "step_end"), np.zeros((4, count)), strict=True)),
        slopes=np.zeros(count * max(method.stages for method in methods)),
        sizes=floors.copy(),
        floors=floors.copy(),
        noise_floors=floors,
        highest_floors=np.maximum(floors, NOISE_SHARE * np.array(nominals)),
        speeds=np.zeros(count),
        least_share=min(max(LEAST_SHARE_OF_PEAK, ROUNDING_ERROR / tolerance), 1.0),
        evidence=np.zeros(count, np.int64),
        has_small_states=not is_library,
        indicators=np.zeros(indicators),
        trial_indicators=np.zeros(indicators),
        newton=make_newton(count),
        phi=phi,
        methods=methods,
        method=methods[1],
        incumbent=methods[1],
        time=start,
        window_start=start,
        rescue_end=start,
        forcing_step=math.inf,
        last_event_time=-math.inf,
    )
