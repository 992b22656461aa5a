"""Orders of visits as the schedules that the compiled loop follows."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fmuloop.simulation.components.base import Component, Terminal, make_link
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.coupling import is_continuous
from fmuloop.simulation.master import layout
from fmuloop.simulation.ordering import Feedthrough, Sources, Step, Visit, by_plant
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.solvers import make_newton, smallest_size

Targets = Mapping[Terminal, Sequence[Terminal]]
"""By their source."""


def targets_of(sources: Sources) -> Targets:
    targets: dict[Terminal, list[Terminal]] = {}
    for target, source in sources.items():
        targets.setdefault(source, []).append(target)
    return targets


class Schedules:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._targets = plan, targets_of(plan.wiring.sources)
        self._unknowns: dict[Terminal, layout.LoopUnknown] = {}
        self.loops: list[Step] = []
        """By the index that a fault gives."""

    def links(self, source: layout.Cell, targets: Iterable[Terminal]) -> list[layout.Link]:
        conversions = self._plan.conversions
        return [
            make_link(source, each.component.cell(each.port_name), *conversions[each]) for each in targets
        ]

    def all_links(self, component: Component) -> list[layout.Link]:
        outputs = (Terminal(component, port) for port in component.addresses)
        return [
            link
            for output in outputs
            if output in self._targets
            for link in self.links(component.cell(output.port_name), self._targets[output])
        ]

    def sampling(self) -> layout.Schedule:
        """At each instant. Its readings are the ones that are recorded."""
        steps = [self._step(step, self._targets, is_recorded=True) for step in self._plan.steps]
        return self._with_events(steps, self._plan.coupling.connections)

    def late(self) -> layout.Schedule:
        connections = self._plan.coupling.connections
        targets = targets_of(connections)
        return self._with_events([self._step(step, targets) for step in self._plan.late_steps], connections)

    def initial(self) -> layout.Schedule:
        """Every FMU gets its inputs while it initialises; only those that feed another are read then."""
        sources = self._plan.wiring.sources.items()
        feeding = {
            source.component for target, source in sources if isinstance(target.component, FmuComponent)
        }
        steps = [
            self._step(step, self._targets, is_recorded=True)
            if step.visits[0].plant in feeding
            else _inputs_only(step.visits[0].plant)
            for step in self._plan.steps
        ]
        return layout.Schedule(
            steps=steps + [_inputs_only(fmu) for fmu in self._plan.fmus if fmu.kind != "plant"]
        )

    def initial_loops(self) -> layout.Schedule:
        """Any initial value may depend on any input, so every feedback between plants counts as a loop."""
        coupling = self._plan.coupling
        feedback = {key: each for key, each in coupling.connections.items() if coupling.is_in_feedback(key)}
        if not feedback:
            return layout.Schedule()
        sources = coupling.connections
        order = Feedthrough(self._plan.plants, sources, is_total=True).order(by_plant(sources.values()))
        targets = targets_of(sources)
        steps = [self._step(step, targets) for step in order]
        return layout.Schedule(steps=steps + [_inputs_only(fmu) for fmu in self._plan.fmus])

    def between(self, plants: Sequence[FmuComponent]) -> layout.Schedule:
        """All connections between some plants, with their events."""
        sources = self._plan.coupling.within(plants)
        order, targets = Feedthrough(plants, sources).order(by_plant(sources.values())), targets_of(sources)
        return self._with_events([self._step(step, targets) for step in order], sources)

    def trial(
        self, plants: Sequence[FmuComponent], known: Sequence[Terminal], forced: Iterable[Terminal]
    ) -> layout.Schedule:
        """The connections that an evaluation passes on, other than from the `known` outputs."""
        within = self._plan.coupling.within(plants)
        sources = {key: each for key, each in within.items() if is_continuous(key) and is_continuous(each)}
        feedthrough, targets = Feedthrough(plants, sources), targets_of(sources)
        pending = dict.fromkeys(each for each in sources.values() if each not in known)
        forced_inputs = set(forced)
        unsent = {each.component for each in (*sources, *forced_inputs)}
        steps = []
        for step in feedthrough.order(by_plant(pending)):
            steps.append(built := self._step(step, targets))
            if not step.is_loop:
                plant = step.visits[0].plant
                is_final = pending.keys().isdisjoint(feedthrough.inputs[plant].values())
                has_feedthrough = any(map(feedthrough.feeding, step.outputs))
                is_forced = any(each.component is plant for each in forced_inputs)
                built.reading.sends_inputs = plant in unsent and (is_final or has_feedthrough or is_forced)
                if is_final:
                    unsent.discard(plant)
            for output in step.outputs:
                del pending[output]
        return layout.Schedule(steps=steps, followers=[plant.struct for plant in plants if plant in unsent])

    def _with_events(self, steps: list[layout.ScheduleStep], sources: Sources) -> layout.Schedule:
        fed = {target.component for target in sources}
        followers = [
            plant.struct
            for members in self._plan.coupling.subsystems
            for plant in members
            if plant in fed and plant.has_input_events and not plant.sample_time
        ]
        return layout.Schedule(steps=steps, followers=followers, repeats=bool(sources))

    def _step(self, step: Step, targets: Targets, *, is_recorded: bool = False) -> layout.ScheduleStep:
        readings, cells = [], dict[Terminal, layout.Cell]()
        for visit in step.visits:
            reading, own_cells = self._reading(visit, targets, is_recorded)
            readings.append(reading)
            cells |= own_cells
        if not step.is_loop:
            return layout.ScheduleStep(reading=readings[0])
        cells = {output: cell for output, cell in cells.items() if output.port.dtype.kind == "f"}
        self.loops.append(step)
        loop = layout.AlgebraicLoop(
            index=len(self.loops) - 1,
            readings=readings,
            unknowns=[self._unknown(output) for output in cells],
            cells=list(cells.values()),
            tolerance=self._plan.description.tolerance,
            newton=make_newton(len(cells)),
            **{name: np.zeros(len(cells)) for name in ("guess", "residual", "trial", "trial_residual")},
        )
        return layout.ScheduleStep(is_loop=True, loop=loop)

    def _reading(
        self, visit: Visit, targets: Targets, is_recorded: bool
    ) -> tuple[layout.Reading, dict[Terminal, layout.Cell]]:
        plant, names = visit
        transfers, addresses = (
            (plant.struct.outputs, plant.addresses) if is_recorded else plant.own_buffer(names)
        )
        cells = {Terminal(plant, name): plant.cell(name, addresses) for name in names}
        reading = layout.Reading(
            fmu=plant.struct,
            outputs=transfers,
            is_recorded=is_recorded,
            watched=[cell for each, cell in cells.items() if is_recorded and each.port.is_watched],
            links=[link for each, cell in cells.items() for link in self.links(cell, targets.get(each, ()))],
        )
        return reading, cells

    def _unknown(self, output: Terminal) -> layout.LoopUnknown:
        """Its first guess is the start value of an input that it drives."""
        if output not in self._unknowns:
            plant = output.component
            assert isinstance(plant, FmuComponent)
            target = next(each for each in self._targets[output] if each.component.kind == "plant")
            gain, offset = self._plan.conversions[target]
            nominal = plant.nominal(output.port_name)
            self._unknowns[output] = layout.LoopUnknown(
                fmu=plant.struct,
                value=(target.component.stored(target.port_name).value - offset) / (gain or 1.0),
                size=smallest_size(nominal),
                nominal=nominal,
            )
        return self._unknowns[output]


def _inputs_only(fmu: FmuComponent) -> layout.ScheduleStep:
    return layout.ScheduleStep(reading=layout.Reading(fmu=fmu.struct))
