"""Advancing a system of equations with error control, through its time and state events."""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master import equations, probes
from fmuloop.simulation.master.accumulation import note_event
from fmuloop.simulation.master.cells import copy_values, count_step, halt
from fmuloop.simulation.master.choice import ATTEMPTS_BETWEEN_REVIEWS, fall_back, review_method, turn_implicit
from fmuloop.simulation.master.crossings import EPSILON, stop_at_crossing
from fmuloop.simulation.master.error_measure import (
    lower_floors,
    note_rejection,
    raise_all_floors,
    relieve_stall,
)
from fmuloop.simulation.master.exponential import attempt_exactly
from fmuloop.simulation.master.layout import Fault, Subsystem
from fmuloop.simulation.master.step_limits import (
    note_crossings,
    note_inputs,
    offset_end,
    step_limit,
    weigh_error,
)
from fmuloop.simulation.master.stepper import accept, attempt

MAX_STEPS_PER_SPAN = 2_000_000
MAX_CROWDED_EVENTS = 2000
MAX_RESCUES, RESCUE_STEP = 6, 1e-3  # the step as a share of the span
LIGHT_STEP_GROWTH, LIGHT_STEP_SHRINKAGE = 1.002, 0.97


@inlined
def equal_part(time: float, end: float, longest: float) -> float:
    """The end of the first of some equal steps, so that none is a sliver."""
    count = math.ceil((end - time) / longest * (1 - 1e-9))
    return time + (end - time) / count if count > 1 else end


@kernel
def _give_up(system: Subsystem, fault: Fault) -> None:
    """Halt, blaming the state that was hardest to follow."""
    solver = system.solver
    equations.halt_if_loop_failed(system)
    culprit, worst = -1, 0.0
    for index in range(len(solver.states)):
        error = abs(solver.errors[index]) / solver.sizes[index]
        if not math.isfinite(solver.slopes[index]):
            halt(system.monitor, fault, index, solver.time)
        if not error <= worst and worst < math.inf:
            culprit, worst = index, error if error == error else math.inf
    halt(system.monitor, fault, culprit, solver.time)


@kernel
def _rescue(system: Subsystem, span: float) -> None:
    """A switch can stir a mode that is faster than time can resolve. A long implicit step passes over it."""
    solver = system.solver
    solver.rescues = solver.rescues + 1 if solver.time < solver.rescue_end else 1
    if solver.rescues > MAX_RESCUES or not len(solver.states):
        _give_up(system, Fault.STEP_TOO_SMALL)
    if solver.method.diagonal:
        raise_all_floors(solver)
    else:
        turn_implicit(solver)
    solver.step = solver.opening_step = min(RESCUE_STEP * span, solver.max_step)
    solver.rescue_end = solver.time + solver.step


@kernel
def _resize(system: Subsystem, step: float, error: float, span: float) -> None:
    solver = system.solver
    factor = 0.9 * max(error, 1e-10) ** solver.method.error_exponent
    solver.step = min(step * min(max(factor, 0.2), 5.0), solver.max_step)
    if error > 1:
        note_rejection(solver)
        if solver.step < 8 * EPSILON * max(abs(solver.time), span):
            _rescue(system, span)


@kernel
def _handle_inner_event(system: Subsystem, span: float) -> None:
    solver = system.solver
    gap = solver.time - solver.last_event_time
    solver.crowded_events = solver.crowded_events + 1 if gap < 1e-6 * span else 0
    solver.last_event_time = solver.time
    if len(solver.indicators):
        note_crossings(solver)
    copy_values(solver.states, solver.trial)
    copy_values(solver.slopes, solver.step_end)
    equations.handle_events(system)
    if len(solver.states) and not system.monitor.terminated:
        equations.update_slope(system)
        note_event(solver)
    if solver.crowded_events > MAX_CROWDED_EVENTS:
        halt(system.monitor, Fault.CHATTER, 0, solver.time)


@inlined
def _take(system: Subsystem, end: float, is_sampled: bool) -> None:
    accept(system.solver, end)
    equations.complete_step(system, is_sampled)


@inlined
def _attempt_part(system: Subsystem, target: float, span: float, is_sampled: bool) -> None:
    solver, end = system.solver, target
    # A jump of the inputs stirs a stiff plant's fast modes, which the last span's last step could ignore.
    is_opening = solver.method.diagonal != 0 and solver.time == solver.span_start
    if is_opening:
        solver.step = min(solver.step, solver.opening_step)
    step = min(solver.step, solver.forcing_step)
    if solver.may_hide_features:
        step = min(step, step_limit(solver))
    is_limited = step < (target - solver.time) * (1 - 1e-9)
    if is_limited:
        end = equal_part(solver.time, target, step)
    planned = end - solver.time
    if solver.may_hide_features:
        end = offset_end(solver, end, is_limited)
    error = attempt(system, end, end == target, is_sampled and end == target)
    if solver.may_hide_features:
        error = weigh_error(solver, error, end)
    # A step that something else has cut short says little about how long the next may be.
    if error > 1 or (is_limited and end - solver.time > 0.9 * planned):
        _resize(system, end - solver.time, error, span)
    if is_opening:
        solver.opening_step = solver.step
    if error <= 1:
        if len(solver.indicators):
            tried, end = end, stop_at_crossing(system, end)
            is_sampled &= end == tried
        _take(system, end, is_sampled and end == target)


@inlined
def _try_lighter_method(system: Subsystem, target: float, is_sampled: bool) -> bool:
    """Between PWM edges long and short spans alternate, and a short one needs no more than one RK4 step."""
    solver = system.solver
    length = target - solver.time
    if length > min(solver.light_step, solver.step, solver.forcing_step) or solver.may_hide_features:
        solver.light_step = solver.light_step * LIGHT_STEP_GROWTH or 0.1 / system.carrier_frequency
        return False
    method, solver.method = solver.method, solver.methods[1]
    has_passed = attempt(system, target, True, is_sampled) <= 1
    if has_passed:
        _take(system, target, is_sampled)
    else:
        solver.light_step *= LIGHT_STEP_SHRINKAGE
    solver.method = method
    return has_passed


@inlined
def _step_towards(system: Subsystem, target: float, span: float, is_sampled: bool) -> None:
    solver = system.solver
    if len(solver.states) and not solver.slope_is_current:
        equations.update_slope(system)
    if solver.may_lower_floors:
        lower_floors(system)
    if solver.method.is_exponential:
        if attempt_exactly(system, target, is_sampled):
            _take(system, target, is_sampled)
        else:
            fall_back(solver, solver.time)
            return
    elif not (
        system.carrier_frequency
        and solver.method.has_lighter
        and _try_lighter_method(system, target, is_sampled)
    ):
        _attempt_part(system, target, span, is_sampled)
    solver.window_attempts += 1
    if solver.window_attempts >= ATTEMPTS_BETWEEN_REVIEWS:
        relieve_stall(solver, span)
        review_method(solver, solver.time)


@kernel
def integrate(system: Subsystem, end: float, is_sampled: bool) -> None:
    """Advance to `end`. An event that falls there is left pending, so that it sees that instant's inputs.

    It returns early if an event has given the probe a grid point before `end`.
    """
    solver = system.solver
    span = end - solver.time
    # An FMU that adds up its own sample times drifts from ours by up to half an ulp per event.
    rounding = min((4 + solver.events / 2) * EPSILON * abs(end), 0.01 * span)
    solver.window_spans += 1
    solver.span_start = solver.time
    if solver.may_hide_features:
        note_inputs(solver, span)
    steps = 0
    while solver.time < end:
        event_time = equations.next_event_time(system)
        target = event_time if event_time < end - rounding else end
        if target > solver.time:
            _step_towards(system, target, span, is_sampled and target == end)
        has_time_event = solver.time >= target and event_time <= target + rounding
        if system.has_probe and (has_time_event or equations.event_is_pending(system)):
            probes.before_event(system)
        if has_time_event:
            equations.mark_time_events(system, target + rounding)
        if solver.time < end:
            if equations.event_is_pending(system):
                _handle_inner_event(system, span)
            equations.halt_if_terminated(system)
            probes.after_jump(system, solver.time)
            if probes.stop_at_grid(system, end) < end:
                return
        if solver.time > solver.series.deadline:
            halt(system.monitor, Fault.ACCUMULATING_EVENTS, 0, solver.series.last_time)
        count_step(system.monitor, solver.time)
        steps += 1
        if steps == MAX_STEPS_PER_SPAN:
            _give_up(system, Fault.TOO_MANY_STEPS)
