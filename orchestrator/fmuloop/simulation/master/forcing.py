"""Signals that act on a subsystem between instants."""

import math

from fmuloop._support.native.kernels import kernel
from fmuloop.simulation.master.cells import deliver
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.waveforms import piece_value, relative_rate, select_piece


@kernel
def select_pieces(system: Subsystem, time: float) -> None:
    system.next_edge, system.is_forced, system.signals_vary = math.inf, False, False
    for forcing in system.forcings:
        if not forcing.signal.is_overridden:
            for term in forcing.terms:
                select_piece(term, time)
                system.next_edge = min(system.next_edge, term.next_edge)
                system.signals_vary |= term.varies
                system.is_forced |= term.varies and not forcing.is_latched
    system.is_direct = not (system.is_forced or system.is_coupled)
    system.solver.forcing_step = math.inf


@kernel
def apply_forcings(system: Subsystem, time: float) -> None:
    for forcing in system.forcings:
        value = forcing.signal.held_value
        if not forcing.signal.is_overridden:
            for term in forcing.terms:
                value += piece_value(term, time)
        for link in forcing.links:
            deliver(link, value)


@kernel
def fastest_rate(system: Subsystem, start: float, end: float) -> float:
    """Of the signals between two times within their pieces, in amplitudes per second."""
    rate = 0.0
    for forcing in system.forcings:
        for term in forcing.terms:
            if term.varies and not (forcing.signal.is_overridden or forcing.is_latched):
                rate = max(rate, relative_rate(term, start), relative_rate(term, end))
    return rate
