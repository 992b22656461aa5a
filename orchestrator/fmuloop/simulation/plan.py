"""A description turned into checked, connected and ordered components. No FMU binary is loaded yet."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fmuloop._support.errors import InputError, located
from fmuloop.blocks.program import Engine
from fmuloop.description.experiment import Description
from fmuloop.description.units import convert
from fmuloop.results.summary import Column
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.controllers import BlockComponent, make_controller
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.plants import Built, choose_plant
from fmuloop.simulation.components.sensors import insert_sensor
from fmuloop.simulation.components.signals import SignalComponent, Span
from fmuloop.simulation.coupling import Coupling
from fmuloop.simulation.master.layout import NEVER
from fmuloop.simulation.ordering import Feedthrough, by_plant, late_outputs, order_controllers
from fmuloop.simulation.timebase import exact, fit_timebase, positive_time, refuse_endless
from fmuloop.simulation.wiring import Wiring

MAX_ROWS = 2 * 10**8
MAX_VALUES = 2 * 10**9


def _carrier_of(terminal: Terminal) -> float | None:
    pwm = terminal.component.choice.pwm if isinstance(terminal.component, FmuComponent) else None
    return pwm.frequency if pwm and terminal.port.role in ("output", "local") else None


class Plan:
    def __init__(
        self,
        description: Description,
        directory: Path,
        engine: Engine,
        also_record: Sequence[str] = (),
        built: Built | None = None,
    ) -> None:
        self.description, self.wiring = description, Wiring()
        with located("start_time"):
            self.start = convert(description.start_time, "s")
        with located("stop_time"):
            self.stop = convert(description.stop_time, "s")
        self.sample_time = positive_time("sample_time", description.sample_time)
        refuse_endless(self.stop - self.start, {"sample_time": self.sample_time})
        self._add_components(directory, engine, built)
        self._fit_times()
        self._build_signals(directory)
        self.conversions = {target: self.wiring.conversion(target) for target in self.wiring.sources}
        self._check_signal_ranges()
        self.recorded = self._choose_columns(also_record)
        self._refuse_too_many_rows()
        self._bind()
        sources = self.wiring.sources
        self.controllers = order_controllers(self.of_kind("controller", "sensor"), sources)
        self.coupling = Coupling(self.fmus, sources)
        feedthrough = Feedthrough(self.plants, sources)
        self.steps = feedthrough.order({plant: plant.read_ports for plant in self.plants})
        self.late_steps = feedthrough.order(by_plant(late_outputs(self.steps, feedthrough)))

    def of_kind(self, *kinds: str) -> list[Component]:
        return [each for each in self.wiring.components.values() if each.kind in kinds]

    @property
    def fmus(self) -> list[FmuComponent]:
        return [each for each in self.wiring.components.values() if isinstance(each, FmuComponent)]

    @property
    def plants(self) -> list[FmuComponent]:
        return [each for each in self.fmus if each.kind == "plant"]

    @property
    def blocks(self) -> list[BlockComponent]:
        return [each for each in self.wiring.components.values() if isinstance(each, BlockComponent)]

    @property
    def duration(self) -> float:
        return self.timebase.time(self.timebase.stop_tick) - self.start

    @property
    def signals(self) -> list[SignalComponent]:
        return [each for each in self.wiring.components.values() if isinstance(each, SignalComponent)]

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {
            str(each): Column(
                role=each.port.role,
                unit=each.port.unit,
                description=each.port.description,
                pwm_frequency=_carrier_of(each),
            )
            for each in self.recorded
        }

    def _add_components(self, directory: Path, engine: Engine, built: Built | None) -> None:
        description, wiring = self.description, self.wiring
        for name, terms in description.signals.items():
            wiring.add(SignalComponent(name, terms))
        for name, table in description.plants.items():
            wiring.add(plant := FmuComponent(name, "plant", choose_plant(name, table, directory, built)))
            if table.sample_time is not None:
                plant.sample_time = positive_time(f"plants.{name}.sample_time", table.sample_time)
                plant.asks_for_sampling = True
            if table.max_step is not None:
                plant.max_step = positive_time(f"plants.{name}.max_step", table.max_step)
        for name, controller in description.controllers.items():
            wiring.add(make_controller(name, controller, directory, self.sample_time, engine))
        for fmu in self.fmus:
            self._fit_fixed_step(fmu)
        wiring.connect(description.connections)
        wiring.scale(description.scaling)
        for name, sensor in description.sensors.items():
            insert_sensor(name, sensor, wiring, self.sample_time, engine)

    def _fit_fixed_step(self, fmu: FmuComponent) -> None:
        """A co-simulation FMU that cannot take any step gets one that it can."""
        if fmu.interface != "co_simulation":
            return
        declared = fmu.model.description.coSimulation
        inner_step = fmu.model.inner_step
        if fmu.choice.pwm and (inner_step or not declared.canHandleVariableCommunicationStepSize):
            raise InputError(
                f"{fmu.where}.modulator: this FMU takes only fixed steps, so cannot follow PWM edges."
            )
        if declared.canHandleVariableCommunicationStepSize:
            return
        if inner_step and exact(fmu.sample_time or self.sample_time) % exact(inner_step):
            if fmu.sample_time:
                raise InputError(
                    f"{fmu.where}.sample_time: the FMU's own solver takes steps of {inner_step:g} s. Use a "
                    "multiple of that."
                )
            fmu.sample_time = inner_step
        fmu.sample_time = fmu.sample_time or self.sample_time

    def _fit_times(self) -> None:
        description, fine = self.description, self.description.record_fine
        periods = {"sample_time": self.sample_time}
        for each in self.wiring.components.values():
            if each.sample_time:
                periods[f"{each.kind}s.{each.name}.sample_time"] = each.sample_time
        if description.record_interval is not None:
            periods["record_interval"] = positive_time("record_interval", description.record_interval)
        carriers = {
            f"{each.where} PWM": 1 / each.choice.pwm.frequency for each in self.fmus if each.choice.pwm
        }
        refuse_endless(self.stop - self.start, periods | carriers)
        if fine:
            periods["record_fine.interval"] = positive_time("record_fine.interval", fine.interval)
        timebase = self.timebase = fit_timebase(self.start, self.stop, periods)
        self.record_period = timebase.ticks(periods.get("record_interval", self.sample_time))
        self.fine_ticks = range(NEVER, NEVER)
        if fine:
            step = timebase.ticks(periods["record_fine.interval"])
            with located("record_fine"):
                first = timebase.tick_at(self.start if fine.start is None else convert(fine.start, "s"))
                last = timebase.tick_at(self.stop if fine.stop is None else convert(fine.stop, "s"))
                if last < first:
                    raise InputError("it stops before it starts. Move start or stop.")
            last = min(last, timebase.stop_tick)
            ticks = range(math.ceil(max(first, 0) / step) * step, math.floor(last) + 1, step)
            self.fine_ticks = ticks or self.fine_ticks

    def _build_signals(self, directory: Path) -> None:
        shortest = min(each.sample_time or self.sample_time for each in self.wiring.components.values())
        periods = {each.sample_time or self.sample_time for each in self.wiring.components.values()}
        periods |= {self.sample_time, convert(self.description.record_interval or self.sample_time, "s")}
        shortest, tolerance = min(shortest, self.sample_time), self.description.tolerance
        span = Span(self.start, self.stop, self.sample_time, shortest, frozenset(periods), tolerance)
        targets: dict[Component, list[Terminal]] = {}
        for target, source in self.wiring.sources.items():
            targets.setdefault(source.component, []).append(target)
        for signal in self.signals:
            with located(f"signals.{signal.name}"):
                signal.build(targets.get(signal, []), directory, span)

    def _check_signal_ranges(self) -> None:
        for target, source in self.wiring.sources.items():
            signal, fmu = source.component, target.component
            if (
                isinstance(signal, SignalComponent)
                and isinstance(fmu, FmuComponent)
                and target.port_name not in fmu.legs
            ):
                gain, offset = self.conversions[target]
                for value in signal.extremes(self.start, self.stop):
                    with located(f"signals.{signal.name}, into {target}"):
                        fmu.layout.variables[target.port_name].checked(gain * value + offset)

    def _choose_columns(self, also_record: Sequence[str]) -> list[Terminal]:
        wiring = self.wiring
        if self.description.record is None:
            chosen = [each for each in wiring.terminals() if self._is_recorded_by_default(each)]
        else:
            with located("record"):
                chosen = [each for pattern in self.description.record for each in wiring.match(pattern)]
        with located("metrics"):
            chosen += [each for path in also_record for each in wiring.find(path)]
        return list(dict.fromkeys(chosen))

    def _is_recorded_by_default(self, terminal: Terminal) -> bool:
        if terminal.component.kind == "signal":
            return terminal.component.name in self.description.signals
        if terminal.component.kind == "sensor":
            return terminal.port_name in ("actual", "measured")
        return terminal.port.role in ("input", "output")

    def _refuse_too_many_rows(self) -> None:
        self.most_rows = self.timebase.stop_tick // self.record_period + len(self.fine_ticks) + 2
        if self.most_rows > MAX_ROWS or self.most_rows * (len(self.recorded) + 1) > MAX_VALUES:
            raise InputError(
                f"stop_time: this would record {self.most_rows:.3g} rows of {len(self.recorded) + 1} "
                f"columns, and the limits are {MAX_ROWS:.0e} rows and {MAX_VALUES:.0e} values. Shorten the "
                "run, raise record_interval, or list fewer signals in record."
            )

    def _bind(self) -> None:
        connected: dict[Component, list[str]] = {}
        wanted: dict[Component, list[str]] = {}
        for target in self.wiring.sources:
            connected.setdefault(target.component, []).append(target.port_name)
        for terminal in [*self.recorded, *self.wiring.sources.values()]:
            wanted.setdefault(terminal.component, []).append(terminal.port_name)
        for each in self.wiring.components.values():
            each.bind(connected.get(each, ()), wanted.get(each, ()))
        for target, source in self.wiring.sources.items():
            plant = target.component
            if isinstance(plant, FmuComponent) and (leg := plant.legs.get(target.port_name)):
                leg.takes_states, leg.idle_duty = source.component.kind == "controller", leg.duty
            if source.component.kind == "sensor" and source.port_name == "measured":
                # Until a delayed source acts, the sensor passes on the value that its input starts with.
                source.component.stored("actual").value = target.component.stored(target.port_name).value
