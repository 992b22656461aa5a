"""Advancing one subsystem to its next instant, span by span. No input jumps within a span."""

import math

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master import equations, probes
from fmuloop.simulation.master.cells import propagate
from fmuloop.simulation.master.cosimulation import do_step
from fmuloop.simulation.master.forcing import apply_forcings, fastest_rate, select_pieces
from fmuloop.simulation.master.integrator import equal_part, integrate
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.pwm import switch_legs
from fmuloop.simulation.master.waveforms import ROUNDING

EDGE_ROUNDING = 1e-9  # of a span: an edge so close to its start or its end falls there


@kernel
def _follow_signals(system: Subsystem, time: float, end: float, rounding: float) -> float:
    if time + rounding >= system.next_edge:
        select_pieces(system, time + rounding)
    apply_forcings(system, time)
    stop = system.next_edge if system.next_edge < end - rounding else end
    if system.is_forced:
        # One radian of a sine: a longer step could meet it only at its zeros.
        system.solver.forcing_step = 1 / fastest_rate(system, time, stop)
    return stop


@inlined
def begin_span(system: Subsystem, time: float, end: float) -> float:
    """Set signals and gates as they are from `time` on, and return when one next jumps, or else `end`."""
    stop, rounding = end, EDGE_ROUNDING * (end - time) + ROUNDING * abs(end)
    if system.signals_vary or system.next_edge < end - rounding:
        stop = _follow_signals(system, time, end, rounding)
    for modulator in system.modulators:
        stop = switch_legs(modulator, time, stop)
        propagate(modulator.links)
    return stop


@kernel
def _hold_at_midpoint(system: Subsystem, time: float, end: float) -> float:
    """A co-simulation FMU holds its inputs, so it gets steps in which they change little."""
    stop = equal_part(time, end, 2 * math.sqrt(system.solver.tolerance) * system.solver.forcing_step)
    apply_forcings(system, (time + stop) / 2)
    return stop


@kernel
def _advance_itself(system: Subsystem, time: float, end: float, nominal_step: float) -> None:
    fmu, start = system.first, time
    while time < end:
        if fmu.period and len(system.forcings):  # the FMU takes no shorter step
            stop = end
            select_pieces(system, (time + end) / 2)
            apply_forcings(system, (time + end) / 2)
        else:
            stop = probes.stop_at_grid(system, begin_span(system, time, end))
            if not fmu.period:
                stop = equal_part(time, stop, system.solver.max_step)
            stop = _hold_at_midpoint(system, time, stop) if system.is_forced else stop
        equations.send_inputs(system)
        equations.halt_if_terminated(system)
        probes.after_jump(system, time)
        rounding = EDGE_ROUNDING * (end - start) + ROUNDING * abs(end)
        if fmu.takes_any_step and time + rounding < fmu.next_event_time < stop - rounding:
            stop = fmu.next_event_time
        do_step(fmu, stop, nominal_step if time == start and stop == end else stop - time)
        # FMI 3 lets an FMU announce a time event, and then not ask for event mode.
        fmu.event_is_pending |= fmu.next_event_time <= stop + rounding
        probes.after_span(system, stop)
        time = stop


@inlined
def advance(system: Subsystem, time: float, end: float, nominal_step: float, is_sampled: bool) -> None:
    if system.first.functions.do_step:
        _advance_itself(system, time, end, nominal_step)
        return
    while time < end:
        stop = probes.stop_at_grid(system, begin_span(system, time, end))
        equations.send_inputs(system)
        equations.halt_if_terminated(system)
        probes.after_jump(system, time)
        integrate(system, stop, is_sampled and stop == end)
        time = system.solver.time
        probes.after_span(system, time)
