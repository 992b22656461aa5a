"""A subsystem as the integrators see it: states, derivatives, outputs, indicators and events.

The integrators call no FMU themselves. Behind this interface stands one FMU whose inputs are held, or any
number of FMUs with their connections and their continuous signals.
"""

import math

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master import fmi
from fmuloop.simulation.master.algebraic_loops import solve_loop
from fmuloop.simulation.master.cells import copy_values, halt, propagate
from fmuloop.simulation.master.delays import follow_delays
from fmuloop.simulation.master.exchange import settle_plants
from fmuloop.simulation.master.fmi import ERROR, WARNING, check, enter, exchange, is_accepted
from fmuloop.simulation.master.forcing import apply_forcings
from fmuloop.simulation.master.layout import EVERY_PLANT, Fault, Fmu, Subsystem


@inlined
def _set_point(fmu: Fmu, time: float, states: Floats) -> int:
    status = call(fmu.functions.set_time, fmu.instance, time)
    if len(states):
        status = max(status, call(fmu.functions.set_states, fmu.instance, states, len(states)))
    return status


@inlined
def _get_results(fmu: Fmu, slope: Floats, count: int, read_outputs: bool) -> int:
    # Outputs come first: after a call for derivatives, OpenModelica's FMUs leave their outputs stale.
    status = exchange(fmu, fmu.outputs) if read_outputs else 0
    if count and status <= WARNING:
        status = call(fmu.functions.get_derivatives, fmu.instance, slope, count)
    return status


@kernel
def _move_members(system: Subsystem, time: float, states: Floats) -> bool:
    """Give every member its time, its states, and the inputs that follow from them."""
    system.failed_loop = -1
    copy_values(states, system.point)
    propagate(system.state_links)
    if system.is_forced:
        apply_forcings(system, time)
    for fmu in system.fmus:
        enter(fmu)
        own_states = states[fmu.first_state : fmu.first_state + len(fmu.states)]
        if not is_accepted(fmu, _set_point(fmu, time, own_states)):
            return False
    for step in system.trial_schedule.steps:
        if step.is_loop:
            if not solve_loop(step.loop, EVERY_PLANT, False):
                system.failed_loop = step.loop.index
                return False
            continue
        reading, fmu = step.reading, step.reading.fmu
        enter(fmu)
        if reading.sends_inputs and not is_accepted(fmu, fmi.set_continuous_inputs(fmu)):
            return False
        if not is_accepted(fmu, exchange(fmu, reading.outputs)):
            return False
        propagate(reading.links)
    for fmu in system.trial_schedule.followers:
        enter(fmu)
        if not is_accepted(fmu, fmi.set_continuous_inputs(fmu)):
            return False
    return True


@kernel
def _evaluate_members(system: Subsystem, time: float, states: Floats, slope: Floats, outputs: bool) -> bool:
    if not _move_members(system, time, states):
        return False
    for fmu in system.fmus:
        enter(fmu)
        if not is_accepted(fmu, _get_results(fmu, slope[fmu.first_state :], len(fmu.states), outputs)):
            return False
    return True


@inlined
def evaluate(system: Subsystem, time: float, states: Floats, slope: Floats, read_outputs: bool) -> bool:
    """Go to a trial point and get the derivatives there. False if a plant declines that point."""
    system.solver.evaluations += 1
    if not system.is_direct:
        return _evaluate_members(system, time, states, slope, read_outputs)
    fmu = system.first
    status = _set_point(fmu, time, states)
    if status <= WARNING:
        status = _get_results(fmu, slope, len(states), read_outputs)
    return is_accepted(fmu, status)


@kernel
def halt_if_loop_failed(system: Subsystem) -> None:
    if system.failed_loop >= 0:
        halt(system.monitor, Fault.UNSOLVED_LOOP, system.failed_loop, system.solver.time)


@kernel
def _require(system: Subsystem, has_succeeded: bool) -> None:
    if not has_succeeded:
        halt_if_loop_failed(system)
        halt(system.monitor, Fault.FMU_STATUS, ERROR, system.solver.time)


@inlined
def update_slope(system: Subsystem) -> None:
    """The derivatives at the accepted point, after inputs have changed or an event."""
    solver, fmu = system.solver, system.first
    solver.evaluations += 1
    solver.slope_is_current = True
    if system.is_coupled:
        _require(system, _evaluate_members(system, solver.time, solver.states, solver.slopes, False))
    else:
        check(fmu, call(fmu.functions.get_derivatives, fmu.instance, solver.slopes, len(solver.states)))


@kernel
def move_to(system: Subsystem, time: float, states: Floats) -> None:
    """Go to a point within a step that has been tried."""
    if system.is_direct:
        check(system.first, _set_point(system.first, time, states))
    else:
        _require(system, _move_members(system, time, states))


@kernel
def indicator_changes_sign(system: Subsystem) -> bool:
    """Between the last accepted point and the present one."""
    crossed = False
    for fmu in system.fmus:
        if len(fmu.indicators):
            enter(fmu)
            crossed |= fmi.crosses_zero(fmu)
    return crossed


@kernel
def mark_crossings(system: Subsystem) -> None:
    for fmu in system.fmus:
        fmu.event_is_pending |= fmi.has_crossed(fmu)


@kernel
def _notify(fmu: Fmu) -> None:
    enter(fmu)
    replies = fmi.reply_address(fmu)
    check(
        fmu, call(fmu.functions.completed_step, fmu.instance, int(not fmu.may_go_back), replies, replies + 8)
    )
    fmu.event_is_pending |= fmu.replies[0] != 0
    if fmu.replies[1]:
        fmi.note_termination(fmu)
    if len(fmu.delays):
        follow_delays(fmu)


@inlined
def complete_step(system: Subsystem, outputs_were_read: bool) -> None:
    system.solver.limits.for_delays = math.inf
    for fmu in system.fmus:
        fmu.outputs_are_current = outputs_were_read
        if fmu.functions.completed_step:
            _notify(fmu)


@inlined
def next_event_time(system: Subsystem) -> float:
    time = math.inf
    for fmu in system.fmus:
        time = min(time, fmu.next_event_time)
    return time


@kernel
def mark_time_events(system: Subsystem, latest: float) -> None:
    for fmu in system.fmus:
        if fmu.next_event_time <= latest:
            fmu.event_time = max(system.solver.time, fmu.next_event_time)
            check(fmu, call(fmu.functions.set_time, fmu.instance, fmu.event_time))
            fmu.event_is_pending = True


@inlined
def event_is_pending(system: Subsystem) -> bool:
    is_pending = False
    for fmu in system.fmus:
        is_pending |= fmu.event_is_pending
    return is_pending


@kernel
def handle_events(system: Subsystem) -> None:
    """Those that are pending, and all that they cause in other members."""
    if not system.is_coupled:
        fmi.handle_event(system.first, False)
        return
    cause = system.first
    for fmu in system.fmus:
        cause = fmu if fmu.event_is_pending else cause
    settle_plants(system.monitor, system.event_schedule, EVERY_PLANT, system.solver.time)
    _send_to_members(system)
    enter(cause)


@kernel
def _send_to_members(system: Subsystem) -> None:
    for fmu in system.fmus:
        enter(fmu)
        fmi.send_inputs(fmu)


@inlined
def send_inputs(system: Subsystem) -> None:
    """At the start of a span, where inputs may have jumped."""
    if not system.is_coupled:
        enter(system.first)
        fmi.send_inputs(system.first)
    elif len(system.event_schedule.followers) or event_is_pending(system):
        handle_events(system)
    else:
        _send_to_members(system)


@inlined
def halt_if_terminated(system: Subsystem) -> None:
    if system.monitor.terminated:
        for fmu in system.fmus:
            if fmu.terminated:
                halt(system.monitor, Fault.TERMINATED, 0, system.solver.time)
