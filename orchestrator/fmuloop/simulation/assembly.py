"""A plan as the structures that the compiled loop runs on."""

import numpy as np

from fmuloop._support.errors import located
from fmuloop.simulation.components.base import Component
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master import layout
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.schedules import Schedules
from fmuloop.simulation.subsystems import attach_solver, make_channel, make_cluster, make_subsystem


class Assembly:
    def __init__(self, plan: Plan, monitor: layout.Monitor, capacity: int) -> None:
        self.plan, timebase, coupling = plan, plan.timebase, plan.coupling
        self._indices = {component: index for index, component in enumerate(plan.wiring.components.values())}
        for fmu in plan.fmus:
            monitor.pulse[layout.Pulse.COMPONENT] = self._indices[fmu]
            with located(f"{fmu.where}: {fmu.choice.label}"):
                fmu.load(self._indices[fmu], monitor, timebase)
        for members in coupling.subsystems:
            attach_solver(plan, members)
        schedules = self._schedules = Schedules(plan)
        self.loops = schedules.loops
        for signal in plan.signals:
            signal.struct.links = schedules.all_links(signal)
            signal.struct.continuous_links = schedules.links(signal.cell(""), signal.continuous_targets)
        subsystems = {members[0]: make_subsystem(plan, members, schedules) for members in coupling.subsystems}
        self.system = layout.System(
            monitor=monitor,
            start_time=timebase.start,
            time=timebase.start,
            tick_numerator=timebase.tick.numerator,
            tick_denominator=timebase.tick.denominator,
            stop_tick=timebase.stop_tick,
            period=timebase.ticks(plan.sample_time),
            signals=[signal.struct for signal in plan.signals],
            subsystems=list(subsystems.values()),
            clusters=[
                make_cluster(
                    plan, plants, [subsystems[each] for each in plants if each in subsystems], schedules
                )
                for plants in coupling.clusters
            ],
            sampled_channels=[make_channel(plan, target) for target in coupling.sampled],
            initial_schedule=schedules.initial(),
            initial_loops=schedules.initial_loops(),
            schedule=schedules.sampling(),
            late_schedule=schedules.late(),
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

    def _controller(self, component: Component) -> layout.ControllerTask:
        assert component.sample_time is not None
        links = self._schedules.all_links(component)
        controller = layout.ControllerTask(
            index=self._indices[component],
            sample_time=component.sample_time,
            period=self.plan.timebase.ticks(component.sample_time),
            delay=component.delay,
            queue=np.zeros(component.delay * len(links)),
            watched=[component.cell(name) for name, port in component.ports.items() if port.is_watched],
            links=links,
        )
        if isinstance(component, BlockComponent):
            controller.step, controller.memory = (
                component.program.step_address,
                component.program.memory.words,
            )
        elif isinstance(component, FmuComponent):
            controller.reading = layout.Reading(fmu=component.struct, outputs=component.struct.outputs)
        return controller
