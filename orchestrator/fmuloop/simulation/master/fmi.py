"""Calls into an FMU, for FMI 2 and 3 alike: values in and out, and events."""

import math

import numpy as np

from fmuloop._support.native.intrinsics import call, peek
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.cells import halt
from fmuloop.simulation.master.layout import Fault, Fmu, Transfer

WARNING, DISCARD, ERROR = 1, 2, 3
MAX_EVENT_ITERATIONS = 1000


@inlined
def check(fmu: Fmu, status: int) -> None:
    if status > WARNING:
        halt(fmu.monitor, Fault.FMU_STATUS, status, fmu.time)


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
def evaluate(fmu: Fmu, time: float, states: Floats, slope: Floats, read_outputs: bool) -> bool:
    """Put the FMU at a trial point and get its derivatives. False if it declines that point."""
    functions = fmu.functions
    status = call(functions.set_time, fmu.instance, time)
    if len(states):
        status = max(status, call(functions.set_states, fmu.instance, states, len(states)))
    # Outputs come first: after a call for derivatives, OpenModelica's FMUs leave their outputs stale.
    if read_outputs and status <= WARNING:
        status = exchange(fmu, fmu.outputs)
    if len(states) and status <= WARNING:
        status = call(functions.get_derivatives, fmu.instance, slope, len(states))
    fmu.solver.evaluations += 1
    if status > (ERROR if fmu.survives_errors else DISCARD):
        check(fmu, status)
    return status <= WARNING


@kernel
def read_indicators(fmu: Fmu, indicators: Floats) -> None:
    check(fmu, call(fmu.functions.get_indicators, fmu.instance, indicators, len(indicators)))


@kernel
def crosses_zero(fmu: Fmu) -> bool:
    """Whether an event indicator has changed sides between the last accepted point and this one."""
    solver = fmu.solver
    read_indicators(fmu, solver.trial_indicators)
    crossed = False
    for index in range(len(solver.indicators)):
        crossed |= (solver.indicators[index] > 0) != (solver.trial_indicators[index] > 0)
    return crossed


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
    fmu.next_event_time = peek(info + 24, np.float64) if peek(info + 16, np.int32) else math.inf
    return peek(info, np.int32) != 0 and not fmu.terminated


@kernel
def handle_event(fmu: Fmu) -> None:
    functions, solver = fmu.functions, fmu.solver
    if not fmu.in_event_mode:
        check(fmu, call(functions.enter_event_mode, fmu.instance))
    check(fmu, exchange(fmu, fmu.discrete_inputs))
    iterations = 0
    while _update_discrete_states(fmu):
        iterations += 1
        if iterations == MAX_EVENT_ITERATIONS:
            halt(fmu.monitor, Fault.CHATTER, 0, fmu.time)
    fmu.events += 1
    fmu.in_event_mode = fmu.event_is_pending = fmu.outputs_are_current = solver.slope_is_current = False
    if fmu.terminated:
        return
    check(fmu, call(functions.leave_event_mode, fmu.instance))
    if len(solver.states):
        check(fmu, call(functions.get_states, fmu.instance, solver.states, len(solver.states)))
    if len(solver.indicators):
        read_indicators(fmu, solver.indicators)


@kernel
def _send_discrete_inputs(fmu: Fmu) -> None:
    changed = False
    for word in range(len(fmu.discrete_values)):
        changed |= fmu.discrete_values[word] != fmu.discrete_values_sent[word]
        fmu.discrete_values_sent[word] = fmu.discrete_values[word]
    if changed and fmu.functions.enter_event_mode:
        fmu.event_is_pending = True
    elif changed:
        check(fmu, exchange(fmu, fmu.discrete_inputs))


@inlined
def send_inputs(fmu: Fmu) -> None:
    """Give the FMU its inputs, and handle any event that is due or that they cause."""
    if fmu.terminated:
        return
    if len(fmu.continuous_inputs):
        check(fmu, exchange(fmu, fmu.continuous_inputs))
        fmu.solver.slope_is_current = False
        if len(fmu.solver.indicators) and not fmu.event_is_pending:
            fmu.event_is_pending = crosses_zero(fmu)
    if len(fmu.discrete_values):
        _send_discrete_inputs(fmu)
    if fmu.event_is_pending:
        handle_event(fmu)
