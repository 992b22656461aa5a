"""The rows that metrics are measured on: at every sample, and between samples where a plant switches.

Which rows these are follows from the system and the metrics alone, and not from what is recorded.
"""

import math

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master import equations
from fmuloop.simulation.master.cells import halt, load
from fmuloop.simulation.master.fmi import check, enter, exchange
from fmuloop.simulation.master.layout import Fault, MetricBuffer, Monitor, Probe, Subsystem

# The two sides of a jump get times this share before and after it, so that a window can end between them.
JUMP_WIDTH = 1e-11


@inlined
def append_row(monitor: Monitor, buffer: MetricBuffer, time: float) -> None:
    # Python empties a full buffer.
    if buffer.rows == buffer.capacity and call(monitor.poll, monitor.poll_words, 0.0, 0.0):
        halt(monitor, Fault.INTERRUPTED, 0, time)
    place = buffer.rows
    buffer.table[place] = time
    for column in buffer.columns:
        place += buffer.capacity
        buffer.table[place] = load(column)
    buffer.rows += 1


@inlined
def _rounding(probe: Probe, time: float) -> float:
    return 1e-9 * probe.shortest_period + 2e-15 * abs(time)


@kernel
def _take_row(system: Subsystem, time: float, side: int) -> None:
    """`side` is -1 just before a jump, 1 just after it, and 0 where there is none."""
    probe, is_wanted = system.probe, False
    for window in probe.windows:
        is_wanted |= window.start <= time <= window.stop
    if not is_wanted or system.monitor.terminated:
        return
    if not system.first.functions.do_step:
        # An FMU's outputs may be out of date until something is set.
        equations.move_to(system, time, system.solver.states)
    for reading in probe.readings:
        enter(reading.fmu)
        check(reading.fmu, exchange(reading.fmu, reading.outputs))
    has_changed = False
    for index in range(len(probe.last_values)):
        value = load(probe.buffer.columns[index])
        has_changed |= value != probe.last_values[index]
        probe.last_values[index] = value
    width = JUMP_WIDTH * (abs(time) + probe.shortest_period)
    if has_changed or time - probe.last_time > 2 * width:
        probe.last_time = max(probe.last_time, time + side * width)
        append_row(system.monitor, probe.buffer, probe.last_time)


@inlined
def _point_after(time: float, origin: float, interval: float) -> float:
    return origin + (math.floor((time - origin) / interval) + 1) * interval


@kernel
def _next_grid_point(probe: Probe, time: float) -> float:
    """A plant that switches by its own events has no carrier. Its longest recent gap stands for one."""
    point, gap = math.inf, 0.0
    for each in probe.event_gaps:
        gap = max(gap, each)
    for window in probe.windows:
        # The half keeps a grid point from falling on the next event.
        interval, last = gap / (window.points_per_event + 0.5), window.stop
        if window.interval:
            following = _point_after(max(time, window.start), probe.origin, window.interval)
        elif window.points_per_event and 1e3 * _rounding(probe, time) < interval < probe.shortest_period:
            following = _point_after(max(time, window.start), probe.last_event, interval)
            last = min(last, probe.last_event + 2 * gap)
        else:
            continue
        point = min(point, following if following <= last else math.inf)
    return point


@inlined
def stop_at_grid(system: Subsystem, stop: float) -> float:
    """The end of a span, cut short at the probe's next grid point."""
    if system.has_probe and system.probe.next_point < stop - _rounding(system.probe, stop):
        return system.probe.next_point
    return stop


@kernel
def before_event(system: Subsystem) -> None:
    probe, time = system.probe, system.solver.time
    for index in range(len(probe.event_gaps) - 1, 0, -1):
        probe.event_gaps[index] = probe.event_gaps[index - 1]
    probe.event_gaps[0], probe.last_event, probe.jumps = time - probe.last_event, time, True
    probe.next_point = _next_grid_point(probe, time + 2 * _rounding(probe, time))
    _take_row(system, time, -1)


@inlined
def after_jump(system: Subsystem, time: float) -> None:
    """Once the plants have their new inputs, and have handled their events."""
    if system.has_probe and system.probe.jumps:
        system.probe.jumps = False
        _take_row(system, time, 1)


@inlined
def _switches_at(system: Subsystem, time: float, rounding: float) -> bool:
    gap = math.inf
    for modulator in system.modulators:
        gap = min(gap, abs(modulator.next_update - time))
        for leg in modulator.legs:
            gap = min(gap, abs(leg.on_time - time), abs(leg.off_time - time), abs(leg.settles_at - time))
    return gap <= rounding


@inlined
def after_span(system: Subsystem, time: float) -> None:
    """A span may also end only because a row is recorded there. That gives the probe no row."""
    if not system.has_probe:
        return
    probe = system.probe
    rounding = _rounding(probe, time)
    is_between_samples = time < probe.next_sample - rounding
    is_on_grid = probe.next_point <= time + rounding
    if is_on_grid:
        probe.next_point = _next_grid_point(probe, time + 2 * rounding)
    if probe.jumps:  # an event is pending, and has its row already
        return
    signal_jumps = is_between_samples and system.next_edge <= time + rounding
    probe.jumps = signal_jumps or _switches_at(system, time, rounding)
    if is_between_samples and (probe.jumps or is_on_grid):
        _take_row(system, time, -1 if probe.jumps else 0)
