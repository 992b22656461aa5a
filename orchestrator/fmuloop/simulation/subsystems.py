"""Groups of FMUs as the subsystems and clusters that the compiled loop advances."""

import math
from collections.abc import Sequence

import numpy as np

from fmuloop._support.errors import located
from fmuloop._support.native.structs import WORD
from fmuloop.simulation.components.base import Terminal
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.signals import SignalComponent
from fmuloop.simulation.master import layout
from fmuloop.simulation.master.solver_layout import WatchedInputs
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.schedules import Schedules
from fmuloop.simulation.solvers import longest_blind_step, make_solver, smallest_size

MAX_EXCHANGES_PER_SAMPLE = 10**5


def attach_solver(plan: Plan, members: Sequence[FmuComponent]) -> None:
    """One for all members, each of which gets its part of the states and the indicators."""
    inner = plan.coupling.within(members) if members[0].is_integrated else {}
    varying = [
        *inner,
        *(target for signal in plan.signals if signal.varies for target in signal.continuous_targets),
    ]
    may_hide_features = any(
        fmu.may_hide_features(
            *(
                [each.port_name for each in ends if each.component is fmu]
                for ends in (varying, inner.values())
            )
        )
        for fmu in members
    )
    default_step = (
        longest_blind_step(plan.duration, plan.description.tolerance) if may_hide_features else math.inf
    )
    with located(" and ".join(f"{fmu.where}: {fmu.choice.label}" for fmu in members[:2])):
        solver = make_solver(
            [fmu.nominal(name) for fmu in members for name in fmu.state_names],
            sum(fmu.indicator_count for fmu in members),
            tolerance=plan.description.tolerance,
            max_step=min(filter(None, (fmu.max_step for fmu in members)), default=default_step),
            start=plan.start,
            sample_time=members[0].sample_time or plan.sample_time,
            may_hide_features=may_hide_features,
            is_library=members[0].model.is_library_plant and not inner,
        )
    solver.limits.inputs = [
        WatchedInputs(values=words, last_values=words.copy(), last_changes=np.full(len(words), plan.start))
        for fmu in members
        for words in (fmu.struct.continuous_values, fmu.struct.discrete_values)
        if may_hide_features and len(words)
    ]
    state = indicator = 0
    for fmu in members:
        struct, indicators = fmu.struct, slice(indicator, indicator := indicator + fmu.indicator_count)
        struct.solver, struct.first_state = solver, state
        struct.states = solver.states[state : (state := state + len(fmu.state_names))]
        struct.indicators = solver.indicators[indicators]
        struct.trial_indicators = solver.trial_indicators[indicators]


def make_subsystem(plan: Plan, members: Sequence[FmuComponent], schedules: Schedules) -> layout.Subsystem:
    first = members[0].struct
    signals = {
        signal: targets
        for signal in plan.signals
        if (targets := [each for each in signal.continuous_targets if each.component in members])
    }
    is_integrated = members[0].is_integrated
    connections = plan.coupling.within(members) if is_integrated else {}
    modulators = [fmu.modulator for fmu in members if fmu.modulator]
    subsystem = layout.Subsystem(
        monitor=first.monitor,
        solver=first.solver,
        fmus=[fmu.struct for fmu in members],
        first=first,
        is_coupled=bool(connections),
        is_direct=not connections,
        point=np.zeros(len(first.solver.states)),
        failed_loop=-1,
        forcings=[_forcing(signal, targets, schedules) for signal, targets in signals.items()],
        next_edge=-math.inf if signals else math.inf,
        modulators=modulators,
        carrier_frequency=max((each.frequency for each in modulators), default=0.0),
    )
    if is_integrated and (connections or signals):
        states = _outputs_that_are_states(members, list(connections.values()))
        subsystem.state_links = [
            link
            for target, source in connections.items()
            if source in states
            for link in schedules.links(
                layout.Cell(address=subsystem.point.ctypes.data + WORD * states[source]), [target]
            )
        ]
        forced = (target for targets in signals.values() for target in targets)
        subsystem.trial_schedule = schedules.trial(members, list(states), forced)
        subsystem.event_schedule = schedules.between(members)
    return subsystem


def _forcing(signal: SignalComponent, targets: list[Terminal], schedules: Schedules) -> layout.Forcing:
    terms = [term.copy() for term in signal.struct.continuous_terms]
    is_latched = all(isinstance(plant, FmuComponent) and port in plant.legs for plant, port in targets)
    return layout.Forcing(
        signal=signal.struct,
        terms=terms,
        is_latched=is_latched,
        links=schedules.links(signal.cell(""), targets),
    )


def _outputs_that_are_states(members: Sequence[FmuComponent], outputs: list[Terminal]) -> dict[Terminal, int]:
    """With their places among the states. The integrator knows these, so it need not ask the FMU."""
    return {
        output: fmu.struct.first_state + place
        for fmu in members
        for output in outputs
        if output.component is fmu and (place := fmu.place_among_states(output.port_name)) is not None
    }


def make_channel(plan: Plan, target: Terminal) -> layout.Channel:
    plant = target.component
    assert isinstance(plant, FmuComponent)
    size = smallest_size(plant.nominal(target.port_name))
    channel = layout.Channel(cell=plant.cell(target.port_name), peak=size, decade_peak=size)
    if source := plan.coupling.held.get(target):
        assert isinstance(source.component, FmuComponent)
        ends = plant, source.component
        channel.pace = max((each.struct for each in ends), key=lambda each: each.period)
        channel.must_be_accurate = not any(each.asks_for_sampling for each in ends)
        channel.is_in_feedback = plan.coupling.is_in_feedback(target)
    return channel


def make_cluster(
    plan: Plan, plants: Sequence[FmuComponent], subsystems: list[layout.Subsystem], schedules: Schedules
) -> layout.Cluster:
    inner = plan.coupling.within(plants)
    outer = [each for each in plan.wiring.sources if each.component in plants and each not in inner]
    outer += [Terminal(plant, gate) for plant in plants for gate in plant.gates]
    tolerance = plan.description.tolerance
    # A jump of an FMU's output shows only at the next exchange.
    limits = [plan.sample_time, longest_blind_step(plan.duration, tolerance)]
    max_step = min(*limits, *filter(None, (plant.max_step for plant in plants)))
    min_step = min(plan.sample_time / MAX_EXCHANGES_PER_SAMPLE, max_step / 1000)
    for subsystem in subsystems:
        subsystem.is_in_cluster = True
    return layout.Cluster(
        subsystems=subsystems,
        schedule=schedules.between(plants),
        channels=[make_channel(plan, target) for target in inner if target in plan.coupling.held],
        outer_inputs=[make_channel(plan, target) for target in outer],
        tolerance=math.sqrt(tolerance),  # of the held value; what is left in the result is its square
        step=min_step,
        last_step=min_step,
        min_step=min_step,
        max_step=max_step,
    )
