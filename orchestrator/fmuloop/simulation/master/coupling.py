"""Values that are held between exchanges: the error that this makes, and the step that limits it.

No step is taken again, since few co-simulation FMUs can go back. So the step is short after anything has
jumped, and grows only as far as the coupled values allow.
"""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.cells import halt, load, store
from fmuloop.simulation.master.exchange import settle_plants
from fmuloop.simulation.master.integrator import equal_part
from fmuloop.simulation.master.layout import EVERY_PLANT, Channel, Cluster, Fault, Monitor, System
from fmuloop.simulation.master.spans import advance, begin_span

MAX_GROWTH, MAX_SHRINKAGE = 2.0, 0.1
BEND_WEIGHT = 0.2
WINDOW = 100  # exchanges
LARGE_ERROR = 0.05  # the mean over a window, as a share of the peak: a sine with 40 exchanges per period
UNSTABLE_DECADES = 2


@kernel
def _take_value(channel: Channel) -> float:
    """Its change since the last exchange."""
    value = load(channel.cell)
    change = value - channel.value if channel.has_value else 0.0
    channel.value, channel.has_value, channel.peak = value, True, max(channel.peak, abs(value))
    return change


@kernel
def _require_stable(monitor: Monitor, channel: Channel, change: float, time: float) -> None:
    """A hold is a delay, which can make a feedback loop oscillate, with an amplitude that grows steadily.

    It adds about (change / peak)² / 2 to the logarithm of that amplitude at each exchange. Growth that this
    cannot explain belongs to the plants.
    """
    channel.decade_exchanges += 1
    channel.decade_gain += (change / channel.peak) ** 2
    channel.has_reversed |= change * channel.direction < 0
    channel.direction = change if change else channel.direction
    if channel.peak < 10 * channel.decade_peak:
        return
    # An amplitude that grows as a power of time takes ever longer for each decade.
    is_steady = channel.decade_exchanges <= 2 * channel.last_decade_exchanges
    is_from_holding = channel.has_reversed and channel.decade_gain > 0.5
    channel.unstable_decades = (channel.unstable_decades * is_steady + 1) * is_from_holding
    if channel.unstable_decades == UNSTABLE_DECADES:
        halt(monitor, Fault.UNSTABLE_COUPLING, channel.cell.address, time)
    channel.decade_peak, channel.last_decade_exchanges = channel.peak, channel.decade_exchanges
    channel.decade_exchanges, channel.decade_gain, channel.has_reversed = 0, 0.0, False


@kernel
def _require_accurate(monitor: Monitor, channel: Channel, change: float, time: float) -> None:
    """Over a window, so that a single jump does not count as a large error. Nor does the rise from zero."""
    channel.variation *= channel.exchanges > 0
    channel.variation += abs(change) / channel.peak if abs(channel.value) < channel.peak else 0.0
    channel.exchanges = (channel.exchanges + 1) % WINDOW
    if channel.variation / 2 > LARGE_ERROR * WINDOW:
        halt(monitor, Fault.COUPLING_ERROR, channel.cell.address, time)


@kernel
def watch_sampled_channels(system: System) -> None:
    for channel in system.sampled_channels:
        if channel.pace.next_tick == system.tick:
            change = _take_value(channel)
            if channel.is_in_feedback:
                _require_stable(system.monitor, channel, change, system.time)
            if channel.must_be_accurate:
                _require_accurate(system.monitor, channel, change, system.time)


@kernel
def _choose_step(monitor: Monitor, cluster: Cluster, time: float) -> None:
    step = MAX_GROWTH * cluster.step
    for channel in cluster.channels:
        change = _take_value(channel)
        channel.earlier_slope, channel.slope = channel.slope, change / cluster.last_step
        if change:
            # Both are proportional to the step: what holding misses, and the root of what the slope misses.
            bend = abs(channel.slope - channel.earlier_slope) * cluster.last_step / channel.peak
            error = max(abs(change) / 2 / channel.peak, math.sqrt(BEND_WEIGHT * bend))
            fitting = 0.9 * cluster.tolerance / error * cluster.last_step
            step = min(step, max(fitting, MAX_SHRINKAGE * cluster.step))
        if channel.is_in_feedback:
            _require_stable(monitor, channel, change, time)
        if cluster.step <= cluster.min_step:
            _require_accurate(monitor, channel, change, time)
        else:
            channel.exchanges = 0
    for channel in cluster.outer_inputs:
        jump = abs(_take_value(channel)) / channel.peak
        if jump:
            step = min(step, cluster.max_step * cluster.tolerance / jump)
    cluster.step = min(max(step, cluster.min_step), cluster.max_step)


@inlined
def _cautious_slope(channel: Channel) -> float:
    """The smaller of the last two, so that a jump is not continued as a ramp."""
    first, second = channel.earlier_slope, channel.slope
    return 0.0 if first * second <= 0 else first if abs(first) < abs(second) else second


@kernel
def advance_cluster(cluster: Cluster, time: float, end: float, nominal_step: float) -> None:
    monitor, start = cluster.subsystems[0].monitor, time
    while time < end:
        stop = end
        for subsystem in cluster.subsystems:
            stop = begin_span(subsystem, time, stop)
        settle_plants(monitor, cluster.schedule, EVERY_PLANT, time)
        _choose_step(monitor, cluster, time)
        stop = equal_part(time, stop, cluster.step)
        cluster.last_step = step = nominal_step if time == start and stop == end else stop - time
        for channel in cluster.channels:
            # Holding the value that is expected in the middle of the step makes the error second order.
            store(channel.cell, channel.value + _cautious_slope(channel) * step / 2)
        for subsystem in cluster.subsystems:
            advance(subsystem, time, stop, step, False)
        cluster.exchanges += 1
        time = stop
