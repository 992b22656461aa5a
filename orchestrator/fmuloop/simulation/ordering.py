"""The order in which plants are read and controllers are run within one instant."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from fmuloop._support.errors import InputError
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.fmu import FmuComponent

Node = TypeVar("Node")


class Visit(NamedTuple):
    plant: FmuComponent
    outputs: list[str]
    """Those that are final by now."""


def _in_order(needs: Mapping[Node, Sequence[Node]]) -> list[Node]:
    return list(graphlib.TopologicalSorter(needs).static_order())


def order_controllers(
    controllers: Sequence[Component], sources: Mapping[Terminal, Terminal]
) -> list[Component]:
    needs: dict[Component, list[Component]] = {each: [] for each in controllers}
    for target, source in sources.items():
        if target.component in needs and source.component in needs and not source.component.delay:
            needs[target.component].append(source.component)
    try:
        return _in_order(needs)
    except graphlib.CycleError as error:
        cycle = " -> ".join(each.name for each in error.args[1])
        raise InputError(
            f"connections: the controllers {cycle} form a loop with no delay in it. Give one delay = 1."
        ) from None


def _feeding(output: Terminal, inputs: Mapping[str, Terminal]) -> list[Terminal]:
    """The sources that reach an output at once."""
    assert isinstance(output.component, FmuComponent)
    declared = output.component.depends_on(output.port_name)
    return [source for name, source in inputs.items() if declared is None or name in declared]


def _may_lag(output: Terminal) -> bool:
    """A co-simulation FMU that declares nothing seldom has feedthrough; FMI 2 does not even allow it."""
    plant = output.component
    assert isinstance(plant, FmuComponent)
    return plant.interface == "co_simulation" and plant.depends_on(output.port_name) is None


def _inputs_by_plant(
    plants: Sequence[FmuComponent], sources: Mapping[Terminal, Terminal]
) -> dict[Component, dict[str, Terminal]]:
    inputs: dict[Component, dict[str, Terminal]] = {plant: {} for plant in plants}
    for target, source in sources.items():
        if target.component in inputs and target.port_name not in getattr(target.component, "legs", ()):
            inputs[target.component][target.port_name] = source
    return inputs


def order_plants(plants: Sequence[FmuComponent], sources: Mapping[Terminal, Terminal]) -> list[Visit]:
    """A plant is visited once if it can be, and otherwise whenever more of its outputs become final."""
    inputs = _inputs_by_plant(plants, sources)
    waiting = {plant: [Terminal(plant, name) for name in plant.read_ports] for plant in plants}
    needs = {
        output: [source for source in _feeding(output, inputs[plant]) if source.component in inputs]
        for plant, outputs in waiting.items()
        for output in outputs
    }
    _break_loops(needs)
    visits, final = [], set[Terminal]()
    while waiting:
        ready = {
            plant: [each for each in left if final.issuperset(needs[each])] for plant, left in waiting.items()
        }
        whole = [plant for plant in waiting if len(ready[plant]) == len(waiting[plant])]
        for plant in whole or [next(plant for plant in waiting if ready[plant])]:
            visits.append(Visit(plant, [each.port_name for each in ready[plant]]))
            final.update(ready[plant])
            waiting[plant] = [each for each in waiting[plant] if each not in final]
            if not waiting[plant]:
                del waiting[plant]
    return visits


def _break_loops(needs: dict[Terminal, list[Terminal]]) -> None:
    while True:
        try:
            _in_order(needs)
        except graphlib.CycleError as error:
            cycle: list[Terminal] = error.args[1]
            lagging = next((each for each in cycle if _may_lag(each)), None)
            if lagging is None:
                raise InputError(
                    f"connections: {' -> '.join(map(str, cycle))} is an algebraic loop: each depends at once "
                    "on the one before. Put a state or a sensor into it, or join these plants in one model."
                ) from None
            needs[lagging] = []
        else:
            return


def late_visits(visits: Sequence[Visit], sources: Mapping[Terminal, Terminal]) -> list[Visit]:
    """The outputs that a controller with no delay changes at once, and that another plant must follow."""
    inputs = _inputs_by_plant([visit.plant for visit in visits], sources)
    feeds_plant = {source for target, source in sources.items() if target.component in inputs}
    changed = {each for each in feeds_plant if each.component.kind in ("controller", "sensor")}
    changed = {each for each in changed if not each.component.delay}
    late = []
    for plant, names in visits:
        outputs = [
            each for name in names if (each := Terminal(plant, name)) in feeds_plant and not _may_lag(each)
        ]
        if outputs := [each for each in outputs if not changed.isdisjoint(_feeding(each, inputs[plant]))]:
            changed.update(outputs)
            late.append(Visit(plant, [each.port_name for each in outputs]))
    return late
