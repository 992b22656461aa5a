"""The order in which plants are read and controllers are run within one instant."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fmuloop._support.errors import InputError
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.graphs import cycles, strong_components

Sources = Mapping[Terminal, Terminal]
"""By the input that each drives."""


class Visit(NamedTuple):
    plant: FmuComponent
    outputs: list[str]
    """Those that are final by now."""


class Step(NamedTuple):
    """One visit; or those of an algebraic loop, whose outputs are solved for together."""

    visits: list[Visit]
    is_loop: bool = False

    @property
    def outputs(self) -> list[Terminal]:
        return [Terminal(plant, name) for plant, names in self.visits for name in names]


def order_controllers(controllers: Sequence[Component], sources: Sources) -> list[Component]:
    needs: dict[Component, list[Component]] = {each: [] for each in controllers}
    for target, source in sources.items():
        if target.component in needs and source.component in needs and not source.component.delay:
            needs[target.component].append(source.component)
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(each.name for each in error.args[1])
        raise InputError(
            f"connections: the controllers {cycle} form a loop with no delay in it. Give one delay = 1."
        ) from None


def _plant_of(terminal: Terminal) -> FmuComponent:
    assert isinstance(terminal.component, FmuComponent)
    return terminal.component


def _may_lag(output: Terminal) -> bool:
    """A co-simulation FMU that declares nothing seldom has feedthrough; FMI 2 does not even allow it."""
    plant = _plant_of(output)
    return plant.interface == "co_simulation" and plant.depends_on(output.port_name) is None


class Feedthrough:
    """Which sources reach which outputs of some plants at once."""

    def __init__(self, plants: Iterable[FmuComponent], sources: Sources, *, is_total: bool = False) -> None:
        """With `is_total` every input is taken to reach every output, as it may during initialisation."""
        self._is_total = is_total
        self.inputs: dict[Component, dict[str, Terminal]] = {plant: {} for plant in plants}
        for target, source in sources.items():
            if target.component in self.inputs and target.port_name not in _plant_of(target).legs:
                self.inputs[target.component][target.port_name] = source

    def feeding(self, output: Terminal) -> list[Terminal]:
        plant = _plant_of(output)
        declared = None if self._is_total else plant.depends_on(output.port_name)
        return [
            source
            for name, source in self.inputs[plant].items()
            # FMI 2 does not say which outputs a tunable parameter reaches.
            if declared is None or name in declared or plant.ports[name].role == "parameter"
        ]

    def order(self, wanted: Mapping[FmuComponent, Iterable[str]]) -> list[Step]:
        """A plant is visited once if it can be, and otherwise whenever more of its outputs become final."""
        upstream = {
            plant: [_plant_of(each) for each in self.inputs[plant].values() if each.component in wanted]
            for plant in wanted
        }
        plants = (plant for component in strong_components(upstream) for plant in component)
        waiting = {plant: [Terminal(plant, name) for name in wanted[plant]] for plant in plants}
        pending = {output for outputs in waiting.values() for output in outputs}
        needs = {
            output: [source for source in self.feeding(output) if source in pending]
            for outputs in waiting.values()
            for output in outputs
        }
        loops, steps = self._loops(needs), []

        def add(step: Step) -> None:
            steps.append(step)
            pending.difference_update(step.outputs)
            for plant, _ in step.visits:
                waiting[plant] = [each for each in waiting[plant] if each in pending]
                if not waiting[plant]:
                    del waiting[plant]

        def ready(plant: FmuComponent) -> list[str]:
            return [each.port_name for each in waiting[plant] if pending.isdisjoint(needs[each])]

        while waiting:
            # First those whose inputs are all final: an event then never sees old and new inputs mixed.
            for plant in list(waiting):
                if pending.isdisjoint(self.inputs[plant].values()):
                    add(Step([Visit(plant, ready(plant))]))
            if whole := next((each for each in waiting if len(ready(each)) == len(waiting[each])), None):
                add(Step([Visit(whole, ready(whole))]))
            elif loops and pending.intersection(n for each in loops[0] for n in needs[each]) <= {*loops[0]}:
                add(Step(_visits(loops.pop(0)), is_loop=True))
            elif part := next(filter(ready, waiting), None):
                add(Step([Visit(part, ready(part))]))
        return steps

    def _loops(self, needs: dict[Terminal, list[Terminal]]) -> list[list[Terminal]]:
        """Each after those that it needs. A loop through an output that may lag is cut there instead."""
        while True:
            loops = cycles(needs)
            lagging = [next(filter(_may_lag, loop), None) for loop in loops]
            if self._is_total or not any(lagging):
                return loops
            needs |= {each: [] for each in lagging if each}


def _visits(outputs: Iterable[Terminal]) -> list[Visit]:
    return [Visit(*each) for each in by_plant(outputs).items()]


def by_plant(outputs: Iterable[Terminal]) -> dict[FmuComponent, list[str]]:
    names: dict[FmuComponent, list[str]] = {}
    for output in dict.fromkeys(outputs):
        names.setdefault(_plant_of(output), []).append(output.port_name)
    return names


def late_outputs(steps: Sequence[Step], feedthrough: Feedthrough) -> list[Terminal]:
    """The outputs that a controller with no delay changes at once, and that another plant must follow."""
    feeds_plant = {source for inputs in feedthrough.inputs.values() for source in inputs.values()}
    changed = {each for each in feeds_plant if each.component.kind in ("controller", "sensor")}
    changed = {each for each in changed if not each.component.delay}
    late: list[Terminal] = []
    for step in steps:
        outputs = [each for each in step.outputs if each in feeds_plant and not _may_lag(each)]
        reached = [each for each in outputs if not changed.isdisjoint(feedthrough.feeding(each))]
        late += outputs if reached and step.is_loop else reached
        changed.update(late)
    return late
