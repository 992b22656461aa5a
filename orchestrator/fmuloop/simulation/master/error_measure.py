"""What a state's error is judged against.

That is its peak so far, so that the unit does not matter. But a peak says little of an angle that grows for
ever, or of a small ripple on a large speed, so it is at most what the state can move in a few steps.
"""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.equations import evaluate
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.solver_layout import Solver

STEPS_OF_MOVEMENT = 5.0
USUAL_STEP_DECAY = 0.99
SMOOTH_ERROR, SMOOTH_STEPS = 1e-3, 3  # of a state's change in a step; and how often in a row
NOISY_ERROR, NOISY_STEPS = 1e-2, 8  # of its value; and how often
LIMITING_ERROR = 0.03  # of what is allowed
NOISE_FLOOR_GROWTH = 30.0
NOISY_REJECTIONS = 3
ROUNDING_NUDGE, FIRM_SLOPE = 1e-11, 1e-6
CRAWL, STALLED_SHARE = 1e-4, 0.2  # a step as a share of its span; rejections as a share of attempts
TINY_SHARE = 1e-7  # of the highest floor
LEAST_FLOOR = 1e-290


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


@inlined
def _is_tiny(solver: Solver, index: int) -> bool:
    """Far below its nominal value. One that is merely below a declared nominal is judged against that."""
    return bool(abs(solver.trial[index]) < TINY_SHARE * solver.highest_floors[index])


@inlined
def _raise_floor(solver: Solver, index: int) -> None:
    floor = min(NOISE_FLOOR_GROWTH * solver.noise_floors[index], solver.highest_floors[index])
    solver.noise_floors[index] = solver.floors[index] = floor
    solver.sizes[index] = max(solver.sizes[index], floor)


@kernel
def note_stalled_newton(solver: Solver) -> None:
    """If only small states keep it from converging, by as much as their own values, that is noise."""
    correction = solver.newton.correction
    for index in range(len(correction)):
        if abs(correction[index]) > solver.tolerance * max(solver.sizes[index], solver.highest_floors[index]):
            return
    for index in range(len(correction)):
        is_limiting = abs(correction[index]) > LIMITING_ERROR * solver.tolerance * solver.sizes[index] / 10
        is_noisy = abs(correction[index]) > NOISY_ERROR * abs(solver.trial[index])
        if is_limiting and is_noisy and solver.sizes[index] <= solver.noise_floors[index]:
            _raise_floor(solver, index)


@kernel
def _adapt_floors(solver: Solver) -> None:
    """A state far below its nominal value may be a signal in a large unit, or only rounding noise."""
    solver.has_small_states = False
    for index in range(len(solver.states)):
        if solver.sizes[index] > solver.noise_floors[index]:
            continue
        solver.has_small_states = True
        value, error, evidence = solver.trial[index], abs(solver.errors[index]), solver.evidence[index]
        # The implicit method filters its estimate, so noise in a stiff state would look smooth.
        if error < SMOOTH_ERROR * abs(value - solver.states[index]) and not solver.method.diagonal:
            evidence = max(evidence, 0) + 1
        else:
            is_limiting = error > LIMITING_ERROR * solver.tolerance * solver.sizes[index]
            evidence = min(evidence, 0) - (is_limiting and error > NOISY_ERROR * abs(value))
        if evidence == SMOOTH_STEPS and _is_tiny(solver, index):
            solver.may_lower_floors = True
        elif evidence == -NOISY_STEPS:
            _raise_floor(solver, index)
            evidence = 0
        solver.evidence[index] = evidence


@kernel
def lower_floors(system: Subsystem) -> None:
    """Of the smooth small states, unless a derivative is only what rounding leaves of larger terms."""
    solver = system.solver
    solver.may_lower_floors, nudged = False, solver.newton.correction
    for index in range(len(solver.states)):
        solver.trial[index] = solver.states[index] * (1 + ROUNDING_NUDGE * (1 + index % 7))
    if evaluate(system, solver.time * (1 + ROUNDING_NUDGE), solver.trial, nudged, False):
        for index in range(len(solver.states)):
            is_firm = abs(nudged[index] - solver.slopes[index]) < FIRM_SLOPE * abs(solver.slopes[index])
            is_small = solver.sizes[index] <= solver.noise_floors[index] and _is_tiny(solver, index)
            if is_firm and is_small and solver.evidence[index] == SMOOTH_STEPS:
                solver.floors[index] = solver.sizes[index] = max(abs(solver.states[index]), LEAST_FLOOR)


@kernel
def raise_all_floors(solver: Solver) -> None:
    for index in range(len(solver.states)):
        solver.noise_floors[index] = max(solver.noise_floors[index], solver.least_share * solver.sizes[index])
        _raise_floor(solver, index)


@kernel
def relieve_stall(solver: Solver, span: float) -> None:
    """At the end of a window. Stiffness cannot make the implicit method both crawl and fail; noise does."""
    rejections = solver.rejections - solver.window_rejections
    is_crawling = solver.time - solver.window_start < CRAWL * span * solver.window_attempts
    if solver.method.diagonal and is_crawling and rejections > STALLED_SHARE * solver.window_attempts:
        raise_all_floors(solver)


@kernel
def note_rejection(solver: Solver) -> None:
    """Shorter steps do not help against noise, so the floors go back up."""
    solver.rejections += 1
    solver.rejections_in_a_row += 1
    if solver.rejections_in_a_row == NOISY_REJECTIONS:
        for index in range(len(solver.states)):
            if solver.floors[index] < solver.noise_floors[index]:
                solver.floors[index], solver.evidence[index] = solver.noise_floors[index], 0
                solver.sizes[index] = max(solver.sizes[index], solver.floors[index])


@inlined
def note_step(solver: Solver, step: float) -> None:
    """Before its states replace the old ones."""
    solver.usual_step = max(step, USUAL_STEP_DECAY * solver.usual_step)
    solver.rejections_in_a_row = 0
    if solver.has_small_states and not solver.method.is_exponential:
        _adapt_floors(solver)
