"""The sample loop: what happens at each instant, and in which order."""

import numpy as np

from fmuloop._support.native.intrinsics import call, peek, poke
from fmuloop._support.native.kernels import inlined
from fmuloop.simulation.master.cells import deliver, halt, load, propagate, require_finite
from fmuloop.simulation.master.coupling import advance_cluster, watch_sampled_channels
from fmuloop.simulation.master.exchange import pass_initial_values, read_outputs, sample_plants, settle_plants
from fmuloop.simulation.master.layout import NEVER, ControllerTask, Fault, NumberType, Pulse, Stage, System
from fmuloop.simulation.master.probes import append_row
from fmuloop.simulation.master.spans import advance
from fmuloop.simulation.master.waveforms import add_terms


def run(system: System) -> None:
    """Go on until the run ends, or the pause, the recorder's capacity or the allowed work is reached.

    It pauses with the plants sampled and the controllers not yet run, so that what a user reads is
    current and what they write acts at once.
    """
    if system.stage < Stage.SAMPLING:
        apply_signals(system)
        is_plain = system.stage == Stage.INITIALISING
        pass_initial_values(system.initial_schedule if is_plain else system.initial_loops)
        return
    while True:
        if system.stage == Stage.SAMPLING:
            apply_signals(system)
            release_delayed_outputs(system)
            sample_plants(system.monitor, system.schedule, system.tick, system.time)
            system.stage = Stage.SAMPLED
        if must_pause(system):
            return
        step_due_controllers(system)
        if len(system.late_schedule.steps):
            settle_plants(system.monitor, system.late_schedule, system.tick, system.time)
        record_row(system)
        record_for_metrics(system)
        if len(system.sampled_channels):
            watch_sampled_channels(system)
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
    for signal in system.signals:
        if signal.is_overridden:
            signal.value = signal.held_value = signal.constant
        else:
            if not system.only_recording:
                signal.held_value = add_terms(signal.constant, signal.held_terms, system.time)
            signal.value = add_terms(signal.held_value, signal.continuous_terms, system.time)
        propagate(signal.continuous_links if system.only_recording else signal.links)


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
def record_for_metrics(system: System) -> None:
    is_sample = not system.only_recording or system.monitor.terminated
    if is_sample and system.first_metric_time <= system.time <= system.last_metric_time:
        append_row(system.monitor, system.metric_samples, system.time)


@inlined
def next_instant(system: System) -> int:
    if system.next_base_tick == system.tick:
        system.next_base_tick += system.period
    tick = min(system.next_base_tick, system.stop_tick)
    for controller in system.controllers:
        tick = min(tick, controller.next_tick)
    for subsystem in system.subsystems:
        fmu = subsystem.first
        if fmu.period:
            tick = min(tick, fmu.next_tick + (fmu.period if fmu.next_tick == system.tick else 0))
    recording_tick = min(system.recorder.next_tick, system.recorder.next_fine_tick)
    system.only_recording = recording_tick < tick
    return min(tick, recording_tick)


@inlined
def advance_plants(system: System, next_tick: int) -> None:
    next_time = system.start_time + seconds(system, next_tick)
    for subsystem in system.subsystems:
        if subsystem.first.next_tick == system.tick:
            period = subsystem.first.period
            due = system.tick + period if period else next_tick
            for fmu in subsystem.fmus:
                fmu.next_tick = due
            if subsystem.has_probe:
                is_sample = period != 0 or not system.only_recording
                subsystem.probe.next_sample = (
                    system.start_time + seconds(system, due) if is_sample else np.inf
                )
            if due <= system.stop_tick and not subsystem.is_in_cluster:
                end = system.start_time + seconds(system, due) if period else next_time
                # A slower FMU is not read ahead: its outputs must hold until its next instant.
                advance(subsystem, system.time, end, seconds(system, due - system.tick), not period)
    for cluster in system.clusters:
        advance_cluster(cluster, system.time, next_time, seconds(system, next_tick - system.tick))
    system.tick = system.monitor.pulse[Pulse.TICK.value] = next_tick
    system.time = next_time
