"""A centre-aligned modulator. Its edges follow from the duties, so the plant steps from one to the next.

The blocks that stand for modulators in an exported system compile these functions too.
"""

import math

from fmuloop._support.native.kernels import inlined
from fmuloop.simulation.master.layout import CarrierModulator, Leg


@inlined
def _latch_duties(modulator: CarrierModulator) -> None:
    half = 0.5 / modulator.frequency
    starts_period = modulator.half_periods % 2 == 0
    centre = modulator.next_update + half if starts_period else modulator.next_update
    for leg in modulator.legs:
        half_width = min(max(leg.duty, 0.0), 1.0) * half
        leg.on_time = centre - half_width
        leg.off_time = centre + half_width
    modulator.half_periods += 1 if modulator.double_update else 2
    modulator.next_update = modulator.origin + modulator.half_periods / (2 * modulator.frequency)


@inlined
def _follow_state(leg: Leg) -> None:
    """A controller that sets switch states, as a predictive one does, must not wait for the carrier."""
    if leg.duty == 0 or leg.duty == 1:
        leg.on_time, leg.off_time = -math.inf, math.inf if leg.duty else -math.inf
    else:
        leg.takes_states = leg.duty == leg.idle_duty


@inlined
def switch_legs(modulator: CarrierModulator, time: float, end: float) -> float:
    """Set the gates as they are from `time` on, and return when they next change, or else `end`."""
    rounding = 1e-9 / modulator.frequency + 1e-15 * abs(time)
    now = time + rounding
    while modulator.next_update <= now:
        _latch_duties(modulator)
    change = modulator.next_update
    for leg in modulator.legs:
        if leg.takes_states:
            _follow_state(leg)
        commanded_on = leg.on_time <= now < leg.off_time
        if commanded_on != leg.commanded_on:
            leg.commanded_on = commanded_on
            leg.settles_at = time + modulator.dead_time
        if leg.settles_at > now:
            leg.upper = leg.lower = 0.0
            change = min(change, leg.settles_at)
        else:
            leg.upper = 1.0 if commanded_on else 0.0
            leg.lower = 1.0 - leg.upper
        leg.gate = (1.0 + leg.upper - leg.lower) / 2
        if commanded_on:
            change = min(change, leg.off_time)
        elif now < leg.on_time < leg.off_time:
            change = min(change, leg.on_time)
    return change if change < end - rounding else end
