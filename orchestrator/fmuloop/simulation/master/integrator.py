"""Advancing a Model Exchange FMU with error control, through its time and state events."""

import math

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.cells import count_step, halt
from fmuloop.simulation.master.choice import ATTEMPTS_BETWEEN_REVIEWS, give_way, review_method
from fmuloop.simulation.master.crossings import EPSILON, stop_at_crossing
from fmuloop.simulation.master.exponential import attempt_exactly
from fmuloop.simulation.master.fmi import check, handle_event, note_termination, reply_address
from fmuloop.simulation.master.layout import Fault, Fmu
from fmuloop.simulation.master.stepper import accept, attempt

MAX_STEPS_PER_SPAN = 2_000_000
MAX_CROWDED_EVENTS = 2000
MAX_LOOKS_BETWEEN_EVENTS = 100
LIGHT_STEP_GROWTH, LIGHT_STEP_SHRINKAGE = 1.002, 0.97


@kernel
def _give_up(fmu: Fmu, fault: Fault) -> None:
    """Halt, blaming the state that was hardest to follow."""
    solver = fmu.solver
    culprit, worst = -1, 0.0
    for index in range(len(solver.states)):
        error = abs(solver.errors[index]) / solver.sizes[index]
        if not math.isfinite(solver.slopes[index]):
            halt(fmu.monitor, fault, index, fmu.time)
        if not error <= worst and worst < math.inf:
            culprit, worst = index, error if error == error else math.inf
    halt(fmu.monitor, fault, culprit, fmu.time)


@kernel
def _resize(fmu: Fmu, step: float, error: float, span: float) -> None:
    solver = fmu.solver
    factor = 0.9 * max(error, 1e-10) ** solver.method.error_exponent
    solver.step = min(step * min(max(factor, 0.2), 5.0), solver.max_step)
    if error > 1:
        solver.rejections += 1
        if solver.step < 8 * EPSILON * max(abs(fmu.time), span):
            _give_up(fmu, Fault.STEP_TOO_SMALL)


@kernel
def _complete_step(fmu: Fmu) -> None:
    replies = reply_address(fmu)
    check(fmu, call(fmu.functions.completed_step, fmu.instance, 1, replies, replies + 8))
    fmu.event_is_pending |= fmu.replies[0] != 0
    if fmu.replies[1]:
        note_termination(fmu)


@kernel
def _handle_inner_event(fmu: Fmu, span: float) -> None:
    gap = fmu.time - fmu.last_event_time
    fmu.crowded_events = fmu.crowded_events + 1 if gap < 1e-6 * span else 0
    short, long = min(gap, fmu.last_event_gap), max(gap, fmu.last_event_gap)
    fmu.solver.event_step = max(0.7 * short, long / MAX_LOOKS_BETWEEN_EVENTS if long < math.inf else 0.0)
    fmu.last_event_time, fmu.last_event_gap = fmu.time, gap
    if fmu.crowded_events > MAX_CROWDED_EVENTS:
        halt(fmu.monitor, Fault.CHATTER, 0, fmu.time)
    handle_event(fmu)


@inlined
def _take(fmu: Fmu, end: float, is_sampled: bool) -> None:
    accept(fmu, end)
    fmu.outputs_are_current = is_sampled
    if fmu.functions.completed_step:
        _complete_step(fmu)


@inlined
def _attempt_part(fmu: Fmu, target: float, span: float, is_sampled: bool) -> None:
    """Steps divide what is left equally, so that none is a sliver."""
    solver, end = fmu.solver, target
    # A jump of the inputs stirs a stiff plant's fast modes, which the last span's last step could ignore.
    is_opening = solver.method.diagonal != 0 and fmu.time == solver.span_start
    if is_opening:
        solver.step = min(solver.step, solver.opening_step)
    step = solver.step
    if len(solver.indicators):
        # Smooth states allow steps in which a diode would conduct and block again unseen.
        quiet = fmu.time - fmu.last_event_time
        step = min(step, max(solver.event_step, quiet / MAX_LOOKS_BETWEEN_EVENTS, 1e-6 * span))
    is_limited = step < (target - fmu.time) * (1 - 1e-9)
    if is_limited:
        end = fmu.time + (target - fmu.time) / math.ceil((target - fmu.time) / step * (1 - 1e-9))
    is_sampled &= not is_limited
    error = attempt(fmu, end, not is_limited, is_sampled)
    if is_limited or error > 1:
        _resize(fmu, end - fmu.time, error, span)
    if is_opening:
        solver.opening_step = solver.step
    if error <= 1:
        if len(solver.indicators):
            whole_step, end = end, stop_at_crossing(fmu, end)
            is_sampled &= end == whole_step
        _take(fmu, end, is_sampled)


@inlined
def _pass_lightly(fmu: Fmu, target: float, is_sampled: bool) -> bool:
    """Between PWM edges long and short spans alternate, and a short one needs no more than one RK4 step."""
    solver, length = fmu.solver, target - fmu.time
    if length > min(solver.light_step, solver.step) or len(solver.indicators):
        solver.light_step = solver.light_step * LIGHT_STEP_GROWTH or 0.1 / fmu.modulator.frequency
        return False
    method, solver.method = solver.method, solver.methods[1]
    has_passed = attempt(fmu, target, True, is_sampled) <= 1
    if has_passed:
        _take(fmu, target, is_sampled)
    else:
        solver.light_step *= LIGHT_STEP_SHRINKAGE
    solver.method = method
    return has_passed


@inlined
def _step_towards(fmu: Fmu, target: float, span: float, is_sampled: bool) -> None:
    solver = fmu.solver
    if len(solver.states) and not solver.slope_is_current:
        check(fmu, call(fmu.functions.get_derivatives, fmu.instance, solver.slopes, len(solver.states)))
        solver.evaluations += 1
        solver.slope_is_current = True
    if solver.method.is_exponential:
        if attempt_exactly(fmu, target, is_sampled):
            _take(fmu, target, is_sampled)
        else:
            give_way(solver, fmu.time)
            return
    elif not (fmu.is_modulated and solver.method.has_lighter and _pass_lightly(fmu, target, is_sampled)):
        _attempt_part(fmu, target, span, is_sampled)
    solver.window_attempts += 1
    if solver.window_attempts >= ATTEMPTS_BETWEEN_REVIEWS:
        review_method(solver, fmu.time)


@kernel
def integrate(fmu: Fmu, end: float, is_sampled: bool) -> None:
    """Advance to `end`. An event that falls there is left pending, so that it sees that instant's inputs."""
    span = end - fmu.time
    # An FMU that adds up its own sample times drifts from ours by up to half an ulp an event.
    rounding = min((4 + fmu.events / 2) * EPSILON * abs(end), 0.01 * span)
    fmu.solver.window_spans += 1
    fmu.solver.span_start = fmu.time
    steps = 0
    while fmu.time < end:
        target = fmu.next_event_time if fmu.next_event_time < end - rounding else end
        if target > fmu.time:
            _step_towards(fmu, target, span, is_sampled and target == end)
        if fmu.time >= target and fmu.next_event_time <= target + rounding:
            check(fmu, call(fmu.functions.set_time, fmu.instance, max(fmu.time, fmu.next_event_time)))
            fmu.event_is_pending = True
        if fmu.event_is_pending and fmu.time < end:
            _handle_inner_event(fmu, span)
        if fmu.terminated and fmu.time < end:
            halt(fmu.monitor, Fault.TERMINATED, 0, fmu.time)
        count_step(fmu.monitor, fmu.time)
        steps += 1
        if steps == MAX_STEPS_PER_SPAN:
            _give_up(fmu, Fault.TOO_MANY_STEPS)
