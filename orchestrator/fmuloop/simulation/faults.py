"""Saying why a simulation stopped."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from fmuloop.simulation.assembly import Assembly
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master.layout import Fault, Monitor
from fmuloop.simulation.ordering import Step
from fmuloop.simulation.plan import Plan

MAX_LINES_QUOTED = 6
ESCAPED = 1e10
DIVERGED = "Check the signs of the feedback, the gains and the sample time."
STATUS_NAMES = {2: "discarded a step", 3: "reported an error", 4: "reported a fatal error"}


def title(component: Component) -> str:
    label = component.choice.label if isinstance(component, FmuComponent) else getattr(component, "label", "")
    return f"{component.kind} {component.name} ({label})"


def quote(lines: Iterable[str]) -> str:
    """The last of some messages; those that differ only in their numbers count as one."""
    distinct = {re.sub(r"\d[\d.e+-]*", "", line): line for line in lines}
    return "".join(f"\n  {line}" for line in list(distinct.values())[-MAX_LINES_QUOTED:])


def explain(monitor: Monitor, active: Component, assembly: Assembly, printed: list[str]) -> str:
    when, plan = f"at t = {monitor.fault_time:.9g} s", assembly.plan
    if monitor.fault == Fault.UNSOLVED_LOOP:
        return _explain_loop(assembly.loops[monitor.fault_detail], when, printed)
    if monitor.fault in (Fault.COUPLING_ERROR, Fault.UNSTABLE_COUPLING):
        return _explain_coupling(monitor.fault, _stored_at(monitor.fault_detail, plan), plan, when)
    if monitor.fault == Fault.NOT_FINITE:
        terminal = _stored_at(monitor.fault_detail, plan)
        value = terminal.component.stored(terminal.port_name).value
        return f"{terminal} became {value} {when}: the run has diverged. {DIVERGED}"
    if isinstance(active, BlockComponent):
        assert active.sample_time is not None
        return (
            f"{title(active)} failed {when}: {active.program.failure(monitor.fault_time, active.sample_time)}"
        )
    assert isinstance(active, FmuComponent)
    said = quote([*active.instance.messages, *printed])
    if monitor.fault == Fault.FMU_STATUS:
        return f"{title(active)} {STATUS_NAMES.get(monitor.fault_detail, 'failed')} {when}.{said}"
    if monitor.fault == Fault.ACCUMULATING_EVENTS:
        return (
            f"The events of {title(active)} accumulate {when}: each came sooner than the last, until one was "
            f"missed. Let the model come to rest once they are close, as a bouncing ball must.{said}"
        )
    if monitor.fault == Fault.CHATTER:
        return (
            f"{title(active)} chatters {when}: its events follow each other without end. Add hysteresis to "
            f"the switching condition, or smooth it.{said}"
        )
    members = next(each for each in plan.coupling.subsystems if active in each)
    return _explain_stall(monitor, members, when, printed)


def _stored_at(address: int, plan: Plan) -> Terminal:
    components = plan.wiring.components.values()
    return next(
        Terminal(each, port) for each in components for port, own in each.addresses.items() if own == address
    )


def _explain_loop(loop: Step, when: str, printed: list[str]) -> str:
    said = quote([*(line for plant, _ in loop.visits for line in plant.instance.messages), *printed])
    return (
        f"The algebraic loop through {', '.join(sorted(map(str, loop.outputs)))} does not converge {when}. "
        "Check that it has a solution, or give its inputs start values near one, under parameters." + said
    )


def _explain_coupling(fault: int, target: Terminal, plan: Plan, when: str) -> str:
    source = plan.coupling.held[target]
    plants = [each for each in plan.plants if each in (source.component, target.component)]
    if fault == Fault.UNSTABLE_COUPLING:
        problem = "is unstable: its oscillation grows because the value is held between exchanges"
    else:
        problem = "has a large coupling error: the value changes too much between exchanges"
    if chosen := next((each for each in plants if each.asks_for_sampling), None):
        advice = f"Shorten or remove {chosen.where}.sample_time."
    elif fixed := next((each for each in plants if each.sample_time), None):
        advice = (
            f"The FMU of {fixed.name} takes only fixed steps, here of {fixed.sample_time:g} s. Shorten "
            f"sample_time; or, if the value is meant to be sampled, set {fixed.where}.sample_time."
        )
    else:
        advice = (
            "Shorter steps do not help. Use Model Exchange; or, if the value is meant to be sampled, give "
            f"{source.component.name} a sample_time."
        )
    return f"The connection from {source} to {target} {problem}, {when}. {advice}"


def _explain_stall(monitor: Monitor, members: Sequence[FmuComponent], when: str, printed: list[str]) -> str:
    values = members[0].struct.solver.states
    has_escaped = bool(len(values)) and np.abs(values).max() > ESCAPED
    index = int(np.abs(values).argmax()) if has_escaped else monitor.fault_detail
    plant, state = members[0], ""
    if index >= 0:
        plant, name = [(each, name) for each in members for name in each.state_names][index]
        state = f"{plant.name}.{name}".replace(plant.model.quirks.output_state_prefix or "", "")
    said = quote([*(line for each in members for line in each.instance.messages), *printed])
    if has_escaped:
        return f"{state} diverged {when}, having reached {values[index]:.4g}. {DIVERGED}"
    if monitor.fault == Fault.TOO_MANY_STEPS:
        return (
            f"{title(plant)} needs millions of steps within one sample {when}, to follow "
            f"{state or 'its events'}. Either the run has diverged, or sample_time is far too long.{said}"
        )
    if said or not state:
        return f"{title(plant)} could not go on {when}.{said}"
    return f"{state} cannot be followed {when}: its derivative is not finite, or jumps without an event."
