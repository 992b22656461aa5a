"""The sample loop: what happens at each instant, and in which order."""

import numpy as np

from fmuloop._support.native.intrinsics import call, peek, poke
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.cells import deliver, halt, load, propagate, require_finite
from fmuloop.simulation.master.cosimulation import do_step
from fmuloop.simulation.master.fmi import check, exchange, send_inputs
from fmuloop.simulation.master.integrator import integrate
from fmuloop.simulation.master.layout import (
    NEVER,
    ControllerTask,
    Fault,
    Fmu,
    NumberType,
    Pulse,
    Reading,
    Stage,
    System,
)
from fmuloop.simulation.master.pwm import switch_legs
from fmuloop.simulation.master.waveforms import signal_value


def run(system: System) -> None:
    """Go on until the run ends, or the pause, the recorder's capacity or the allowed work is reached.

    It pauses with the plants sampled and the controllers not yet run, so that what a user reads is
    current and what they write acts at once.
    """
    if system.stage == Stage.INITIALISING:
        apply_signals(system)
        propagate_initial_values(system)
        return
    while True:
        if system.stage == Stage.SAMPLING:
            apply_signals(system)
            release_delayed_outputs(system)
            sample_plants(system, system.readings)
            system.stage = Stage.SAMPLED
        if must_pause(system):
            return
        step_due_controllers(system)
        if len(system.late_readings):
            sample_plants(system, system.late_readings)
        record_row(system)
        if system.tick == system.stop_tick or system.monitor.terminated:
            system.stage = Stage.FINISHED
            return
        advance_plants(system, next_instant(system))
        system.stage = Stage.SAMPLING


@inlined
def seconds(system: System, ticks: int) -> float:
    return ticks * system.tick_numerator / system.tick_denominator


@inlined
def must_pause(system: System) -> bool:
    system.monitor.work_left -= 1
    is_full = system.recorder.rows == system.recorder.capacity
    is_stopped = system.monitor.pulse[Pulse.STOP.value] != 0
    return is_full or is_stopped or system.tick >= system.pause_tick or system.monitor.work_left < 0


@inlined
def apply_signals(system: System) -> None:
    if not system.only_recording:
        for signal in system.signals:
            signal.value = signal_value(signal, system.time)
            propagate(signal.links)


@kernel
def propagate_initial_values(system: System) -> None:
    for reading in system.initial_readings:
        fmu = reading.fmu
        system.monitor.pulse[Pulse.COMPONENT.value] = fmu.index
        check(fmu, exchange(fmu, fmu.continuous_inputs))
        check(fmu, exchange(fmu, fmu.discrete_inputs))
        check(fmu, exchange(fmu, reading.outputs))
        propagate(reading.links)


@inlined
def queue_row(controller: ControllerTask) -> int:
    return controller.samples % controller.delay * len(controller.links)


@inlined
def release_delayed_outputs(system: System) -> None:
    for controller in system.controllers:
        if controller.next_tick == system.tick and 0 < controller.delay <= controller.samples:
            row = queue_row(controller)
            for column in range(len(controller.links)):
                deliver(controller.links[column], controller.queue[row + column])


@inlined
def sample_plants(system: System, readings: list[Reading]) -> None:
    for reading in readings:
        fmu = reading.fmu
        if fmu.next_tick == system.tick:
            if fmu.reacts_to_inputs or fmu.event_is_pending or not fmu.outputs_are_current:
                read_outputs(reading)
            require_finite(system.monitor, reading.watched, system.time)
            propagate(reading.links)


@kernel
def read_outputs(reading: Reading) -> None:
    fmu = reading.fmu
    fmu.monitor.pulse[Pulse.COMPONENT.value] = fmu.index
    if fmu.reacts_to_inputs or fmu.event_is_pending:
        send_inputs(fmu)
    if not fmu.functions.do_step and len(fmu.solver.indicators) and not fmu.terminated:
        # Reading indicators leaves an OpenModelica FMU's outputs stale until something is set.
        check(fmu, call(fmu.functions.set_time, fmu.instance, fmu.time))
    check(fmu, exchange(fmu, reading.outputs))


@inlined
def step_due_controllers(system: System) -> None:
    for controller in system.controllers:
        if controller.next_tick != system.tick:
            continue
        system.monitor.pulse[Pulse.COMPONENT.value] = controller.index
        if not controller.step:
            read_outputs(controller.reading)
        elif call(controller.step, controller.memory, system.time, controller.sample_time):
            halt(system.monitor, Fault.BLOCK_RAISED, 0, system.time)
        require_finite(system.monitor, controller.watched, system.time)
        if controller.delay:
            row = queue_row(controller)
            for column in range(len(controller.links)):
                controller.queue[row + column] = load(controller.links[column].source)
        else:
            propagate(controller.links)
        controller.samples += 1
        controller.next_tick += controller.period


@inlined
def record_row(system: System) -> None:
    recorder = system.recorder
    is_due = system.tick == system.stop_tick or system.monitor.terminated
    if system.tick == recorder.next_tick:
        is_due = True
        recorder.next_tick += recorder.period
    if system.tick == recorder.next_fine_tick:
        is_due = True
        following = system.tick + recorder.fine_period
        recorder.next_fine_tick = following if following <= recorder.last_fine_tick else NEVER
    if not is_due:
        return
    place, stride = recorder.table.ctypes.data + 8 * recorder.rows, 8 * recorder.capacity
    poke(place, system.time)
    for column in recorder.columns:
        place += stride
        if column.number == NumberType.FLOAT64:
            value = peek(column.address, np.float64)
            if value != value:
                halt(system.monitor, Fault.NOT_FINITE, column.address, system.time)
            poke(place, value)
        elif column.number <= NumberType.UINT64:
            poke(place, peek(column.address, np.int64))
        else:
            poke(place, load(column))
    recorder.rows += 1


@inlined
def next_instant(system: System) -> int:
    if system.next_base_tick == system.tick:
        system.next_base_tick += system.period
    tick = min(system.next_base_tick, system.stop_tick)
    for controller in system.controllers:
        tick = min(tick, controller.next_tick)
    for fmu in system.fmus:
        if fmu.period:
            tick = min(tick, fmu.next_tick + (fmu.period if fmu.next_tick == system.tick else 0))
    recording_tick = min(system.recorder.next_tick, system.recorder.next_fine_tick)
    system.only_recording = recording_tick < tick
    return min(tick, recording_tick)


@inlined
def advance_plants(system: System, next_tick: int) -> None:
    for fmu in system.fmus:
        if fmu.next_tick == system.tick:
            fmu.next_tick = system.tick + fmu.period if fmu.period else next_tick
            if fmu.next_tick <= system.stop_tick:
                system.monitor.pulse[Pulse.COMPONENT.value] = fmu.index
                end = system.start_time + seconds(system, fmu.next_tick)
                advance(fmu, system.time, end, seconds(system, fmu.next_tick - system.tick))
    system.tick = system.monitor.pulse[Pulse.TICK.value] = next_tick
    system.time = system.start_time + seconds(system, next_tick)


@inlined
def advance(fmu: Fmu, time: float, end: float, nominal_step: float) -> None:
    while time < end:
        stop = switch_legs(fmu.modulator, time, end) if fmu.is_modulated else end
        send_inputs(fmu)
        if fmu.terminated:
            halt(fmu.monitor, Fault.TERMINATED, 0, time)
        if fmu.functions.do_step:
            do_step(fmu, stop, stop - time if fmu.is_modulated else nominal_step)
        else:
            # A slower FMU is not read ahead: its outputs must hold until its next instant.
            integrate(fmu, stop, stop == end and not fmu.period)
        time = stop
