"""Passing outputs from plant to plant at one time, with the events that this causes."""

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.algebraic_loops import is_due, solve_loop
from fmuloop.simulation.master.cells import halt, propagate, require_finite
from fmuloop.simulation.master.fmi import check, enter, exchange, send_inputs, set_continuous_inputs
from fmuloop.simulation.master.layout import EVERY_PLANT, AlgebraicLoop, Fault, Monitor, Reading, Schedule

MAX_EVENT_ROUNDS = 200


@kernel
def read_outputs(reading: Reading) -> None:
    fmu = reading.fmu
    enter(fmu)
    if fmu.reacts_to_inputs or fmu.event_is_pending:
        send_inputs(fmu)
    if not fmu.functions.do_step and not fmu.terminated:
        # Reading derivatives or indicators leaves OpenModelica's outputs stale until something is set.
        check(fmu, call(fmu.functions.set_time, fmu.instance, fmu.solver.time))
    check(fmu, exchange(fmu, reading.outputs))


@kernel
def _settle_loop(monitor: Monitor, loop: AlgebraicLoop, tick: int, time: float) -> None:
    """Solve with the plants' modes fixed, let the solution switch them, and repeat until none switches."""
    for reading in loop.readings:
        if is_due(reading.fmu, tick) and reading.fmu.event_is_pending:
            read_outputs(reading)
    for _ in range(MAX_EVENT_ROUNDS):
        is_solved, changes = solve_loop(loop, tick, False), monitor.discrete_changes
        for reading in loop.readings:
            if is_due(reading.fmu, tick):
                enter(reading.fmu)
                send_inputs(reading.fmu)
        if changes == monitor.discrete_changes:
            if is_solved:
                return
            break
    halt(monitor, Fault.UNSOLVED_LOOP, loop.index, time)


@inlined
def _run_steps(monitor: Monitor, schedule: Schedule, tick: int, time: float) -> None:
    for step in schedule.steps:
        if step.is_loop:
            _settle_loop(monitor, step.loop, tick, time)
        elif is_due(step.reading.fmu, tick):
            reading, fmu = step.reading, step.reading.fmu
            is_current = reading.is_recorded and fmu.outputs_are_current
            if fmu.reacts_to_inputs or fmu.event_is_pending or not is_current:
                read_outputs(reading)
            require_finite(monitor, reading.watched, time)
            propagate(reading.links)


@kernel
def settle_plants(monitor: Monitor, schedule: Schedule, tick: int, time: float) -> None:
    for _ in range(MAX_EVENT_ROUNDS):
        changes = monitor.discrete_changes
        _run_steps(monitor, schedule, tick, time)
        for fmu in schedule.followers:
            # One at a time, so that the next sees what an event of this one has changed.
            if changes == monitor.discrete_changes or not schedule.repeats:
                enter(fmu)
                send_inputs(fmu)
        if changes == monitor.discrete_changes or not schedule.repeats:
            return
    halt(monitor, Fault.CHATTER, 0, time)


@inlined
def sample_plants(monitor: Monitor, schedule: Schedule, tick: int, time: float) -> None:
    """As `settle_plants`, but without a call where no plant follows another."""
    if schedule.repeats:
        settle_plants(monitor, schedule, tick, time)
    else:
        _run_steps(monitor, schedule, tick, time)


@kernel
def pass_initial_values(schedule: Schedule) -> None:
    """In initialisation mode, where any input may be set and there are no events."""
    for step in schedule.steps:
        if step.is_loop:
            if not solve_loop(step.loop, EVERY_PLANT, True):
                fmu = step.loop.readings[0].fmu
                halt(fmu.monitor, Fault.UNSOLVED_LOOP, step.loop.index, fmu.solver.time)
            continue
        fmu = step.reading.fmu
        enter(fmu)
        check(fmu, set_continuous_inputs(fmu))
        check(fmu, exchange(fmu, fmu.discrete_inputs))
        check(fmu, exchange(fmu, step.reading.outputs))
        propagate(step.reading.links)
