"""Keeping steps short enough to see what error control cannot: a short pulse between two evaluations.

Each event indicator has a slot, and so have the kinks that show only as a sudden error. A slot remembers how
far apart its last changes were. After a change, and after the start, the limit grows with the time that has
passed, so a pattern that repeats is met in its first period.
"""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.solver_layout import Solver

STEPS_PER_QUIET_TIME = 50
MAX_STEPS_PER_CYCLE = 100
STEPS_BETWEEN_KINKS, KINK_STEP_GROWTH = 60, 1.1
SUDDEN_ERROR, SUDDEN_RISE = 0.03, 1e3
KINK_CAUTION, CAUTIOUS_STEPS = 100.0, 1000  # only so many, or noise would hold the steps back
ERROR_MEMORY = 0.03  # a smooth error passes through zero now and then, and what follows is not sudden
STEPS_BETWEEN_CUTS = 16
FREE_RESTARTS, STEPS_PER_RESTART = 20, 5000  # each costs some hundred steps
GOLDEN_SECTION = (3 - math.sqrt(5)) / 2


@kernel
def step_limit(solver: Solver) -> float:
    limits, limit = solver.limits, solver.limits.for_delays
    for slot in range(len(limits.steps)):
        quiet = solver.time - limits.last_changes[slot]
        limit = min(limit, max(limits.steps[slot], quiet / STEPS_PER_QUIET_TIME))
    return max(limit, limits.shortest)


@kernel
def note_crossings(solver: Solver) -> None:
    """Before the event is handled. The next steps fit into the shorter of an indicator's two phases."""
    limits = solver.limits
    for slot in range(len(solver.indicators)):
        if (solver.indicators[slot] > 0) != (solver.trial_indicators[slot] > 0):
            phase, earlier = solver.time - limits.last_changes[slot], limits.last_phases[slot]
            fitting = max(0.7 * min(phase, earlier), (phase + earlier) / MAX_STEPS_PER_CYCLE)
            limits.steps[slot] = fitting if earlier else 0.0
            limits.last_changes[slot], limits.last_phases[slot] = solver.time, phase


@kernel
def note_inputs(solver: Solver, span: float) -> None:
    """An input that changes after a long rest may switch something fast on, so steps start short again."""
    limits, is_new = solver.limits, False
    for inputs in limits.inputs:
        for word in range(len(inputs.values)):
            if inputs.values[word] != inputs.last_values[word]:
                rest = solver.time - inputs.last_changes[word]
                is_new |= rest > STEPS_PER_QUIET_TIME * min(span, solver.max_step)
                inputs.last_values[word], inputs.last_changes[word] = inputs.values[word], solver.time
    if is_new and limits.restarts < FREE_RESTARTS + limits.steps_taken // STEPS_PER_RESTART:
        limits.restarts += 1
        for slot in range(len(limits.steps)):
            limits.steps[slot], limits.last_changes[slot], limits.last_phases[slot] = 0.0, solver.time, 0.0


@inlined
def weigh_error(solver: Solver, error: float, end: float) -> float:
    """Note a kink, and pass it with care: a condition may hold only there, as where an arc dies."""
    limits = solver.limits
    # At the start of a span the inputs may have jumped, which explains any error.
    is_sudden = error > max(SUDDEN_ERROR, SUDDEN_RISE * limits.last_error) and solver.time > solver.span_start
    limits.last_error = max(min(error, 1e6), ERROR_MEMORY * limits.last_error)
    if is_sudden and solver.time >= limits.kink_end:
        slot = len(limits.steps) - 1
        phase = solver.time - limits.last_changes[slot]
        fitting = max(phase, limits.last_phases[slot]) / STEPS_BETWEEN_KINKS
        # A kink that passed unnoticed doubles the phase, and must not double the step.
        limits.steps[slot] = min(fitting, KINK_STEP_GROWTH * limits.steps[slot] or math.inf)
        limits.last_changes[slot], limits.last_phases[slot], limits.kink_end = solver.time, phase, end
        limits.cautious_steps = CAUTIOUS_STEPS
    if limits.cautious_steps and solver.time < limits.kink_end and len(solver.indicators):
        limits.cautious_steps -= 1
        return KINK_CAUTION * error
    return error


@inlined
def offset_end(solver: Solver, end: float, is_inner: bool) -> float:
    """Irregular steps cannot keep one phase of a periodic forcing, nor lie symmetrically about its pulses.

    A step that ends inside its span is shortened a little, at little cost. One in many is cut anywhere.
    """
    limits = solver.limits
    limits.steps_taken += 1
    if limits.steps_taken % STEPS_BETWEEN_CUTS == 0:
        cut = 0.02 + 0.96 * (limits.steps_taken // STEPS_BETWEEN_CUTS * GOLDEN_SECTION % 1.0)
    else:
        cut = 0.1 * (limits.steps_taken * GOLDEN_SECTION % 1.0) * is_inner
    return end - cut * (end - solver.time)
