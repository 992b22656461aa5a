"""An FMU in a system, as a plant or as a controller."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.units import convert
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.base import FLOAT, Component, Kind, Port, make_link
from fmuloop.simulation.components.fmu_ports import resolve_parameters, start_values
from fmuloop.simulation.components.fmu_structs import Buffers, functions_of, indicator_count, state_names
from fmuloop.simulation.components.plants import MODULATOR_KEYS, FmuChoice, Pwm
from fmuloop.simulation.master.layout import (
    NUMBERS,
    CarrierModulator,
    Cell,
    Fmu,
    Leg,
    Link,
    Monitor,
    NumberType,
    Reading,
)
from fmuloop.simulation.solvers import longest_blind_step, make_solver
from fmuloop.simulation.timebase import Timebase

IDLE_DUTY = 0.5


class FmuComponent(Component):
    def __init__(self, name: str, kind: Kind, choice: FmuChoice) -> None:
        self.name, self.kind, self.choice, self.model = name, kind, choice, choice.model
        self.where = f"{kind}s.{name}"
        self.interface = self._choose_interface()
        self.layout, self.values = resolve_parameters(
            self.model,
            choice.label,
            choice.parameters,
            f"{self.where}.parameters",
            MODULATOR_KEYS if choice.is_library or choice.pwm else (),
        )
        self.ports = self.layout.ports
        self.max_step = math.inf
        self.legs: dict[str, Leg] = {}
        self.gates: dict[str, tuple[Leg, str]] = {}
        if choice.pwm:
            self._add_duty_ports(choice.pwm)

    def _choose_interface(self) -> str:
        offered, asked = self.model.interfaces, self.choice.interface
        if offered and asked and asked not in offered:
            raise InputError(
                f"{self.where}.interface: {self.choice.label} offers only {offered[0]}. Use that."
            )
        with located(f"{self.where}: {self.choice.label}"):
            if refusal := self.model.refusal(asked):
                raise InputError(refusal)
            self.model.binary(asked or offered[0])  # compiling must not count as a call that hangs
        return asked or offered[0]

    def _add_duty_ports(self, pwm: Pwm) -> None:
        inputs = [name for name, port in self.ports.items() if port.role == "input"]
        ports = dict(self.ports)
        for duty, gates in pwm.gates.items():
            leg = self.legs[duty] = Leg(duty=IDLE_DUTY, settles_at=-math.inf)
            fields = (
                {gates: "gate"}
                if isinstance(gates, str)
                else dict(zip(gates, ("upper", "lower"), strict=True))
            )
            for gate, field in fields.items():
                with located(f"{self.where}.modulator"):
                    require_choice("input", gate, inputs)
                if field == "gate" and pwm.dead_time and self.ports[gate].dtype.kind != "f":
                    raise InputError(
                        f"{self.where}.modulator: {gate} cannot show dead time, as it is not a Real. Name an "
                        f'upper and a lower gate: {duty} = ["upper", "lower"].'
                    )
                self.gates[gate] = (leg, field)
                ports[gate] = replace(ports[gate], role="local", takes_source=False)
            own = self.ports.get(duty, Port("input", description="Duty ratio", takes_source=True))
            ports[duty] = replace(own, dtype=FLOAT)
            if given := self.values.get(self.layout.variables.get(duty)):  # type: ignore[arg-type]
                leg.duty = given[0]
        self.ports = ports

    def depends_on(self, port: str) -> frozenset[str] | None:
        """The ports that act on an output or a local at once; None if the FMU does not say."""
        if self.ports[port].role == "parameter":
            return frozenset()
        inputs = self.model.feedthrough.get(self.layout.variables[port].name)
        if inputs is None:
            return None
        elements = (self.layout.elements.get(self.model.variables[each], ()) for each in inputs)
        return frozenset(name for names in elements for name in names if name not in self.legs)

    def bind(self, connected: Collection[str], wanted: Collection[str]) -> None:
        variables = self.layout.variables
        self.connected = [name for name in connected if name not in self.legs]
        driven = dict.fromkeys(variables[name] for name in [*self.connected, *self.gates])
        inputs = [each for each in self.layout.elements if each.causality == "input"]
        outputs = [each for each in self.layout.elements if each.causality == "output"]
        asked = [variables[name] for name in wanted if name not in self.legs]
        self._read = [*outputs, *(each for each in asked if each.causality != "input" and each not in driven)]
        self._continuous = Buffers((each for each in driven if each.variability == "continuous"), self.layout)
        self._discrete = Buffers((each for each in driven if each.variability != "continuous"), self.layout)
        idle = [each for each in inputs if each not in driven]
        self._held = Buffers((each for each in idle if each.variability == "continuous"), self.layout)
        self._held_discrete = Buffers(
            (each for each in idle if each.variability != "continuous"), self.layout
        )
        self._outputs = Buffers(self._read, self.layout)
        self.read_ports = list(self._outputs.addresses)
        self.addresses = {}
        for buffers in (self._continuous, self._discrete, self._held, self._held_discrete, self._outputs):
            self.addresses |= buffers.addresses
        self._gate_cells = {
            gate: Cell(address=self.addresses[gate], number=NUMBERS[self.layout.ports[gate].dtype])
            for gate in self.gates
        }
        self.addresses |= {duty: leg.address_of("duty") for duty, leg in self.legs.items()}
        for variable in dict.fromkeys([*inputs, *driven]):
            for name, value in zip(self.layout.elements[variable], self.initial(variable), strict=True):
                if name not in self.gates:
                    self.stored(name).value = value

    def initial(self, variable: Variable) -> list[Any]:
        return self.values.get(variable) or start_values(variable, self.layout)

    def load(self, index: int, monitor: Monitor, timebase: Timebase, tolerance: float, base: float) -> None:
        """Load the binary and build the master's view of it. `base` is the experiment's sample time."""
        instance = self.instance = FmuInstance(self.model, self.interface, self.name, monitor)
        functions, indicators = functions_of(instance), indicator_count(instance, self.layout)
        max_step = self.max_step
        if max_step == math.inf and (
            indicators or (self.model.quirks.may_hide_history and functions.completed_step)
        ):
            max_step = longest_blind_step(timebase.time(timebase.stop_tick) - timebase.start, tolerance)
        solver = make_solver(
            [abs(self.layout.variables[name].nominal or 1.0) for name in state_names(instance, self.layout)],
            indicators,
            tolerance=tolerance,
            max_step=max_step,
            start=timebase.start,
            sample_time=self.sample_time or base,
            ignores_time=self.choice.is_library,
        )
        self.struct = Fmu(
            monitor=monitor,
            index=index,
            functions=functions,
            is_fmi3=self.model.is_fmi3,
            survives_errors=self.model.quirks.survives_errors,
            sums_its_time=self.model.quirks.sums_its_time,
            replies=[0] * 4,
            time=timebase.start,
            period=timebase.ticks(self.sample_time) if self.sample_time else 0,
            continuous_inputs=self._continuous.transfers(instance, "Set"),
            discrete_inputs=self._discrete.transfers(instance, "Set"),
            discrete_values=self._discrete.words,
            outputs=self._outputs.transfers(instance, "Get"),
            reacts_to_inputs=self._reacts_to_inputs(has_indicators=len(solver.indicators) > 0),
            next_event_time=math.inf,
            last_event_time=-math.inf,
            last_event_gap=math.inf,
            solver=solver,
        )
        if pwm := self.choice.pwm:
            self.struct.is_modulated = True
            self.struct.modulator = self._modulator(pwm, timebase.start)

    def _reacts_to_inputs(self, *, has_indicators: bool) -> bool:
        if self.kind == "controller" or (self.connected and (has_indicators or len(self._discrete.words))):
            return True
        sources = (self.depends_on(name) for name in self.read_ports)
        return bool(self.connected) and any(
            each is None or not each.isdisjoint(self.connected) for each in sources
        )

    def _modulator(self, pwm: Pwm, start: float) -> CarrierModulator:
        links = [
            make_link(Cell(address=leg.address_of(field), number=NumberType.FLOAT64), self._gate_cells[gate])
            for gate, (leg, field) in self.gates.items()
        ]
        return CarrierModulator(
            frequency=pwm.frequency,
            dead_time=pwm.dead_time,
            double_update=pwm.double_update,
            origin=start,
            next_update=start,
            legs=list(self.legs.values()),
            links=links,
        )

    def enter_initialisation(self, timebase: Timebase, tolerance: float) -> None:
        self.instance.instantiate()
        self.struct.instance = self.instance.fmi.component
        stop = timebase.time(timebase.stop_tick)
        # The margin keeps a last step from passing the stop time by rounding, which some FMUs refuse.
        self.instance.enter_initialisation(self.values, timebase.start, stop + 1e-7 * abs(stop), tolerance)

    def exit_initialisation(self) -> None:
        self.instance.exit_initialisation()
        self.struct.discrete_values_sent = self._discrete.words.copy()
        self.struct.in_event_mode = self.struct.event_is_pending = self.instance.has_event_mode

    def input_state(self) -> bytes:
        return self._continuous.words.tobytes() + self._discrete.words.tobytes()

    def reading(self, links: list[Link]) -> Reading:
        return Reading(fmu=self.struct, outputs=self.struct.outputs, watched=self.watched(), links=links)

    def spare_buffers(self) -> Buffers:
        """Somewhere to read the outputs again without changing what is recorded."""
        return Buffers(self._read, self.layout)

    def read(self, port: str) -> Any:
        if port in self.addresses:
            return self.stored(port).value
        variable = self.layout.variables[port]
        if self.interface == "model_exchange" and not self.struct.terminated:
            self.instance.fmi.setTime(self.struct.time)  # or OpenModelica's algebraic variables may be stale
        values = self.instance.get(variable, self.layout.shapes[variable])
        return self.ports[port].dtype.type(values[self.layout.elements[variable].index(port)]).item()

    def take_over(self, port: str) -> tuple[float, float] | None:
        """Have the master send an unconnected continuous input from now on, and return its bounds."""
        if port in self.legs:
            return -math.inf, math.inf
        variable = self.layout.variables[port]
        if (variable.causality, variable.variability) != ("input", "continuous") or port in self.gates:
            return None
        if port in self._held.addresses and self._held.addresses.keys().isdisjoint(self.connected):
            self.struct.continuous_inputs += self._held.transfers(self.instance, "Set")
        self.connected = [*self.connected, port]
        self.struct.reacts_to_inputs = self._reacts_to_inputs(
            has_indicators=len(self.struct.solver.indicators) > 0
        )
        return variable.minimum, variable.maximum

    def write(self, port: str, value: Any) -> None:
        if port in self.legs:
            self.legs[port].duty = convert(value, "1")
            return
        variable = self.layout.variables[port]
        if not self.ports[port].takes_source:
            raise InputError(
                "it cannot change during a run, as it is neither an input nor a tunable parameter."
            )
        values = [self.read(name) for name in self.layout.elements[variable]]
        number = values[self.layout.elements[variable].index(port)] = variable.checked(value)[0]
        if port in self.addresses:
            self.stored(port).value = number
        is_smooth = variable.variability == "continuous" and not len(self.struct.solver.indicators)
        if self.instance.has_event_mode and not is_smooth and not self.struct.in_event_mode:
            self.instance.fmi.enterEventMode()
            self.struct.in_event_mode = self.struct.event_is_pending = True
        self.instance.set(variable, values)
        self.struct.outputs_are_current = self.struct.solver.slope_is_current = False
