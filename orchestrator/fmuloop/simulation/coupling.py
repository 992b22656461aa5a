"""How connected plants advance together: as one system of equations, in a cluster, or sample by sample."""

from collections.abc import Callable, Collection, Sequence

from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.graphs import connected_components, strong_components
from fmuloop.simulation.ordering import Sources


def is_continuous(terminal: Terminal) -> bool:
    plant = terminal.component
    assert isinstance(plant, FmuComponent)
    if terminal.port_name in plant.legs:
        return True
    variable = plant.layout.variables[terminal.port_name]
    return variable.is_float and variable.variability == "continuous"


class Coupling:
    def __init__(self, fmus: Sequence[FmuComponent], sources: Sources) -> None:
        self._fmus = fmus
        self.connections = {
            target: source
            for target, source in sources.items()
            if target.component.kind == source.component.kind == "plant"
        }
        self.subsystems = connected_components(self._graph(lambda *ends: not _is_held(*ends)))
        """Every FMU is in one. Only connected Model Exchange plants share one."""
        self.held = {
            target: source
            for target, source in self.connections.items()
            if _is_held(target, source) and is_continuous(target) and is_continuous(source)
        }
        """The continuous connections that are not within one system of equations."""
        self.sampled = {
            target: source
            for target, source in self.held.items()
            if target.component.sample_time or source.component.sample_time
        }
        adaptive = self.held.keys() - self.sampled.keys()
        joined = self._graph(lambda target, source: target in adaptive or not _is_held(target, source))
        owners = {target.component for target in adaptive}
        self.clusters = [each for each in connected_components(joined) if not owners.isdisjoint(each)]
        """Plants that exchange values as often as their coupling error demands."""
        self._feedback_group: dict[Component, int] = {
            fmu: number
            for number, component in enumerate(strong_components(self._graph(lambda *_: True)))
            for fmu in component
        }

    def _graph(self, keep: Callable[[Terminal, Terminal], bool]) -> dict[FmuComponent, list[FmuComponent]]:
        by_name = {fmu.name: fmu for fmu in self._fmus}
        graph: dict[FmuComponent, list[FmuComponent]] = {fmu: [] for fmu in self._fmus}
        for target, source in self.connections.items():
            if keep(target, source):
                graph[by_name[target.component.name]].append(by_name[source.component.name])
        return graph

    def within(self, plants: Collection[Component]) -> dict[Terminal, Terminal]:
        inside = set(plants)
        return {
            target: source
            for target, source in self.connections.items()
            if target.component in inside and source.component in inside
        }

    def is_in_feedback(self, target: Terminal) -> bool:
        """Whether an input acts, through plants alone, on its own source."""
        source = self.connections[target]
        return self._feedback_group[target.component] == self._feedback_group[source.component]


def _is_held(*ends: Terminal) -> bool:
    return not all(isinstance(each.component, FmuComponent) and each.component.is_integrated for each in ends)
