"""Calls into an FMU, for FMI 2 and 3 alike: values in and out, and events."""

import math

import numpy as np

from fmuloop._support.native.intrinsics import call, peek
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats, Ints
from fmuloop.simulation.master.cells import copy_values, halt
from fmuloop.simulation.master.layout import Fault, Fmu, Pulse, Transfer

WARNING, DISCARD, ERROR = 1, 2, 3
MAX_EVENT_ITERATIONS = 1000


@inlined
def check(fmu: Fmu, status: int) -> None:
    if status > WARNING:
        halt(fmu.monitor, Fault.FMU_STATUS, status, fmu.solver.time)


@inlined
def exchange(fmu: Fmu, transfers: list[Transfer]) -> int:
    """Run getters or setters, and return the worst status. FMI 2 ignores the last argument."""
    worst = 0
    for each in transfers:
        status = call(
            each.function, fmu.instance, each.references, each.reference_count, each.values, each.value_count
        )
        worst = max(worst, status)
    return worst


@inlined
def reply_address(fmu: Fmu) -> int:
    """Scratch memory, cleared so that a Boolean of any width can be read back as a word."""
    for word in range(len(fmu.replies)):
        fmu.replies[word] = 0
    return int(fmu.replies.ctypes.data)


@inlined
def is_accepted(fmu: Fmu, status: int) -> bool:
    """Of a call at a trial point. If the FMU declines the point, another can be tried."""
    if status > (ERROR if fmu.survives_errors else DISCARD):
        check(fmu, status)
    return status <= WARNING


@inlined
def enter(fmu: Fmu) -> None:
    """Note whose code runs next, in case it crashes or hangs."""
    fmu.monitor.pulse[Pulse.COMPONENT.value] = fmu.index


@inlined
def _note_sent(values: Ints, sent: Ints) -> bool:
    """Whether any differs from what was sent before."""
    changed = False
    for word in range(len(values)):
        changed |= values[word] != sent[word]
        sent[word] = values[word]
    return changed


@inlined
def set_continuous_inputs(fmu: Fmu) -> int:
    status = exchange(fmu, fmu.continuous_inputs)
    if fmu.jumps_need_event:
        _note_sent(fmu.continuous_values, fmu.continuous_values_sent)
    return max(status, exchange(fmu, fmu.idle_inputs)) if fmu.sends_idle_inputs else status


@kernel
def read_indicators(fmu: Fmu, indicators: Floats) -> int:
    if fmu.updates_on_get:
        # Setting no value marks all as out of date, and getting none brings them up to date.
        call(fmu.functions.set_reals, fmu.instance, fmu.replies, 0, fmu.replies)
        status = call(fmu.functions.get_reals, fmu.instance, fmu.replies, 0, fmu.replies)
        if status > WARNING:
            return status
    return call(fmu.functions.get_indicators, fmu.instance, indicators, len(indicators))


@inlined
def has_crossed(fmu: Fmu) -> bool:
    """Whether an event indicator has changed sides between the last accepted point and the last reading."""
    crossed = False
    for index in range(len(fmu.indicators)):
        crossed |= (fmu.indicators[index] > 0) != (fmu.trial_indicators[index] > 0)
    return crossed


@kernel
def crosses_zero(fmu: Fmu) -> bool:
    check(fmu, read_indicators(fmu, fmu.trial_indicators))
    return has_crossed(fmu)


@inlined
def note_termination(fmu: Fmu) -> None:
    fmu.terminated = fmu.monitor.terminated = True


@kernel
def _update_discrete_states(fmu: Fmu) -> bool:
    """One event iteration; true if another is needed. The replies are laid out as an fmi2EventInfo."""
    info = reply_address(fmu)
    update = fmu.functions.update_discrete_states
    if fmu.is_fmi3:
        check(fmu, call(update, fmu.instance, info, info + 4, info + 8, info + 12, info + 16, info + 24))
    else:
        check(fmu, call(update, fmu.instance, info))
    if peek(info + 4, np.int32):
        note_termination(fmu)
    if peek(info + 16, np.int32):
        fmu.next_event_time = peek(info + 24, np.float64)
    elif not fmu.announces_time_once or fmu.next_event_time <= fmu.event_time:
        fmu.next_event_time = math.inf
    return peek(info, np.int32) != 0 and not fmu.terminated


@kernel
def handle_event(fmu: Fmu, inputs_jump: bool) -> None:
    functions, solver = fmu.functions, fmu.solver
    if not fmu.in_event_mode:
        check(fmu, call(functions.enter_event_mode, fmu.instance))
    if inputs_jump:
        check(fmu, set_continuous_inputs(fmu))
    check(fmu, exchange(fmu, fmu.discrete_inputs))
    fmu.event_time = max(fmu.event_time, solver.time)
    iterations = 0
    while _update_discrete_states(fmu):
        iterations += 1
        if iterations == MAX_EVENT_ITERATIONS:
            halt(fmu.monitor, Fault.CHATTER, 0, fmu.solver.time)
    fmu.events += 1
    solver.events += 1
    fmu.monitor.discrete_changes += 1
    fmu.in_event_mode = fmu.event_is_pending = fmu.outputs_are_current = solver.slope_is_current = False
    if fmu.terminated:
        return
    check(fmu, call(functions.leave_event_mode, fmu.instance))
    if len(fmu.states):
        check(fmu, call(functions.get_states, fmu.instance, fmu.states, len(fmu.states)))
    if len(fmu.indicators):
        check(fmu, read_indicators(fmu, fmu.indicators))


@kernel
def _send_discrete_inputs(fmu: Fmu) -> None:
    changed = _note_sent(fmu.discrete_values, fmu.discrete_values_sent)
    if changed and fmu.functions.enter_event_mode:
        fmu.event_is_pending = True
    elif changed:
        fmu.monitor.discrete_changes += 1
        check(fmu, exchange(fmu, fmu.discrete_inputs))


@kernel
def _handle_jump(fmu: Fmu) -> None:
    """It counts as a change only if it switches something, or values that differ by rounding never settle."""
    changes = fmu.monitor.discrete_changes
    copy_values(fmu.indicators, fmu.trial_indicators)
    handle_event(fmu, True)
    fmu.monitor.discrete_changes = changes + has_crossed(fmu)


@inlined
def send_inputs(fmu: Fmu) -> None:
    """Give the FMU its inputs, and handle any event that is due or that they cause."""
    if fmu.terminated:
        return
    inputs_jump = fmu.jumps_need_event and _note_sent(fmu.continuous_values, fmu.continuous_values_sent)
    if not inputs_jump and (len(fmu.continuous_inputs) or fmu.sends_idle_inputs):
        check(fmu, set_continuous_inputs(fmu))
        fmu.solver.slope_is_current = False
        if len(fmu.indicators) and not fmu.event_is_pending:
            # In its old mode a plant may be unable to evaluate the new inputs, as with a guarded root.
            is_valid = is_accepted(fmu, read_indicators(fmu, fmu.trial_indicators))
            fmu.event_is_pending = has_crossed(fmu) or not is_valid
    if len(fmu.discrete_values):
        _send_discrete_inputs(fmu)
    if fmu.event_is_pending:
        handle_event(fmu, inputs_jump)
    elif inputs_jump:
        _handle_jump(fmu)
