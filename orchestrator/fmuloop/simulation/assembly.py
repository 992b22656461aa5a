"""A plan as the structures that the compiled loop runs on."""

from collections.abc import Collection

import numpy as np

from fmuloop._support.errors import located
from fmuloop.simulation.components.base import Component, Terminal, make_link
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.fmu_structs import Buffers
from fmuloop.simulation.master import layout
from fmuloop.simulation.ordering import Visit
from fmuloop.simulation.plan import Plan


class Assembly:
    def __init__(self, plan: Plan, monitor: layout.Monitor, capacity: int) -> None:
        self.plan, self.monitor, timebase = plan, monitor, plan.timebase
        self.components = list(plan.wiring.components.values())
        self._indices = {component: index for index, component in enumerate(self.components)}
        self._spare_buffers: list[Buffers] = []
        self._targets: dict[Component, list[Terminal]] = {component: [] for component in self.components}
        for target, source in plan.wiring.sources.items():
            self._targets[source.component].append(target)
        for fmu in plan.fmus:
            monitor.pulse[layout.Pulse.COMPONENT] = self._indices[fmu]
            with located(f"{fmu.where}: {fmu.choice.label}"):
                fmu.load(self._indices[fmu], monitor, timebase, plan.description.tolerance, plan.sample_time)
        for signal in plan.signals:
            signal.struct.links = self._links(signal)
        readings = [plant.reading(self._links(plant, outputs)) for plant, outputs in plan.visits]
        self.system = layout.System(
            monitor=monitor,
            start_time=timebase.start,
            time=timebase.start,
            tick_numerator=timebase.tick.numerator,
            tick_denominator=timebase.tick.denominator,
            stop_tick=timebase.stop_tick,
            period=timebase.ticks(plan.sample_time),
            signals=[signal.struct for signal in plan.signals],
            fmus=[fmu.struct for fmu in plan.fmus],
            readings=readings,
            initial_readings=self._initial_readings(readings),
            late_readings=[self._late_reading(visit) for visit in plan.late_visits],
            controllers=[self._controller(each) for each in plan.controllers],
            recorder=layout.Recorder(
                columns=[each.component.cell(each.port_name) for each in plan.recorded],
                table=np.empty((len(plan.recorded) + 1) * capacity, np.int64),
                capacity=capacity,
                period=plan.record_period,
                fine_period=plan.fine_ticks.step,
                next_fine_tick=plan.fine_ticks.start,
                last_fine_tick=plan.fine_ticks.stop - 1,
            ),
        )

    def _links(
        self, component: Component, ports: Collection[str] | None = None, spare: Buffers | None = None
    ) -> list[layout.Link]:
        links = []
        for target in self._targets[component]:
            port = self.plan.wiring.sources[target].port_name
            if (ports is None or port in ports) and (not spare or target.component.kind == "plant"):
                source = component.cell(port)
                source.address = spare.addresses[port] if spare else source.address
                gain, offset = self.plan.conversions[target]
                links.append(make_link(source, target.component.cell(target.port_name), gain, offset))
        return links

    def _initial_readings(self, readings: list[layout.Reading]) -> list[layout.Reading]:
        """Every FMU gets its inputs while it initialises; only those that feed another are read then."""
        initial = []
        for (plant, _), reading in zip(self.plan.visits, readings, strict=True):
            feeds_fmu = any(isinstance(target.component, FmuComponent) for target in self._targets[plant])
            initial.append(reading if feeds_fmu else layout.Reading(fmu=plant.struct))
        return initial + [layout.Reading(fmu=each.struct) for each in self.plan.fmus if each.kind != "plant"]

    def _late_reading(self, visit: Visit) -> layout.Reading:
        plant, spare = visit.plant, visit.plant.spare_buffers()
        self._spare_buffers.append(spare)
        outputs = spare.transfers(plant.instance, "Get")
        return layout.Reading(
            fmu=plant.struct, outputs=outputs, links=self._links(plant, visit.outputs, spare)
        )

    def _controller(self, component: Component) -> layout.ControllerTask:
        assert component.sample_time is not None
        links = self._links(component)
        controller = layout.ControllerTask(
            index=self._indices[component],
            sample_time=component.sample_time,
            period=self.plan.timebase.ticks(component.sample_time),
            delay=component.delay,
            queue=np.zeros(component.delay * len(links)),
            watched=component.watched(),
            links=links,
        )
        if isinstance(component, BlockComponent):
            controller.step, controller.memory = component.program.step_address, component.program.address
        elif isinstance(component, FmuComponent):
            controller.reading = component.reading([])
        return controller
