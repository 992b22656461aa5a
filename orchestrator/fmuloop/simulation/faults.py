"""Saying why a simulation stopped."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.fmu_structs import state_names
from fmuloop.simulation.master.layout import Fault, Monitor

MAX_LINES_QUOTED = 6
ESCAPED = 1e10
DIVERGED = "Check the signs of the feedback, the gains and the sample time."
STATUS_NAMES = {2: "discarded a step", 3: "reported an error", 4: "reported a fatal error"}

_OPENMODELICA_PREFIX = re.compile(r"(?P<stream>[\w|]+) *\| (?P<level>[\w|]+) *\| (?:\| )*")


def title(component: Component) -> str:
    label = component.choice.label if isinstance(component, FmuComponent) else getattr(component, "label", "")
    return f"{component.kind} {component.name} ({label})"


def meaningful(lines: Iterable[str]) -> list[str]:
    """What FMUs printed, without OpenModelica's prefixes and its notes on how its solver is set up."""
    kept, is_chatter = [], False
    for line in lines:
        if prefix := _OPENMODELICA_PREFIX.match(line):
            is_chatter = (
                is_chatter if prefix["stream"] == "|" else prefix["stream"] in ("LOG_SOLVER", "LOG_SUCCESS")
            )
            line = "" if is_chatter else line[prefix.end() :]
        if line.strip():
            kept.append(line.strip().replace("$outputAlias_", ""))
    return kept


def quote(lines: Iterable[str]) -> str:
    """The last of some messages; those that differ only in their numbers count as one."""
    distinct = {re.sub(r"\d[\d.e+-]*", "", line): line for line in lines}
    return "".join(f"\n  {line}" for line in list(distinct.values())[-MAX_LINES_QUOTED:])


def explain(monitor: Monitor, active: Component, components: Sequence[Component], printed: list[str]) -> str:
    when = f"at t = {monitor.fault_time:.9g} s"
    if monitor.fault == Fault.NOT_FINITE:
        owner, port = next(
            (each, port)
            for each in components
            for port, address in each.addresses.items()
            if address == monitor.fault_detail
        )
        value = owner.stored(port).value
        return f"{Terminal(owner, port)} became {value} {when}: the run has diverged. {DIVERGED}"
    if isinstance(active, BlockComponent):
        assert active.sample_time is not None
        return (
            f"{title(active)} failed {when}: {active.program.failure(monitor.fault_time, active.sample_time)}"
        )
    assert isinstance(active, FmuComponent)
    said = quote([*active.instance.messages, *printed])
    if monitor.fault == Fault.FMU_STATUS:
        return f"{title(active)} {STATUS_NAMES.get(monitor.fault_detail, 'failed')} {when}.{said}"
    if monitor.fault == Fault.CHATTER:
        return (
            f"{title(active)} chatters {when}: its events follow each other without end. Add hysteresis to "
            f"the switching condition, or smooth it.{said}"
        )
    return _explain_stall(monitor, active, when, said)


def _explain_stall(monitor: Monitor, plant: FmuComponent, when: str, said: str) -> str:
    values = plant.struct.solver.states
    has_escaped = bool(len(values)) and np.abs(values).max() > ESCAPED
    index = int(np.abs(values).argmax()) if has_escaped else monitor.fault_detail
    state = f"{plant.name}.{state_names(plant.instance, plant.layout)[index]}" if index >= 0 else ""
    state = state.replace(plant.model.quirks.output_state_prefix or "", "")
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
