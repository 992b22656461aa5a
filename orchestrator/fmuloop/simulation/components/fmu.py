"""An FMU in a system, as a plant or as a controller."""

import math
import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.units import convert
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.read_back import finish_initialisation
from fmuloop.fmi.smoothness import is_smooth
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.base import FLOAT, Component, Kind, Port, make_link
from fmuloop.simulation.components.fmu_ports import resolve_parameters, start_values
from fmuloop.simulation.components.fmu_structs import (
    Buffers,
    delays_of,
    functions_of,
    indicator_count,
    required_address,
    state_names,
)
from fmuloop.simulation.components.plants import MODULATOR_KEYS, FmuChoice, Pwm
from fmuloop.simulation.master.layout import (
    NUMBERS,
    CarrierModulator,
    Cell,
    Fmu,
    Leg,
    Monitor,
    NumberType,
    Transfer,
)
from fmuloop.simulation.timebase import Timebase
from fmuloop.toolchain.record import CURRENT_VALUES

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
        self.max_step: float | None = None
        self.asks_for_sampling = kind == "controller"
        """False for a plant that has a `sample_time` only because its FMU takes fixed steps."""
        self.modulator: CarrierModulator | None = None
        self.before_closing: list[weakref.finalize[Any, Any]] = []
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
        named = (variables[name] for name in [*self.connected, *self.gates])
        driven = self._driven = dict.fromkeys(
            alias for each in named for alias in self.model.with_aliases(each)
        )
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
        self._refuse_two_sources()
        self._gate_cells = {
            gate: Cell(address=self.addresses[gate], number=NUMBERS[self.layout.ports[gate].dtype])
            for gate in self.gates
        }
        self.addresses |= {duty: leg.address_of("duty") for duty, leg in self.legs.items()}
        for variable in dict.fromkeys([*inputs, *driven]):
            for name, value in zip(self.layout.elements[variable], self.initial(variable), strict=True):
                if name not in self.gates:
                    self.stored(name).value = value

    def _refuse_two_sources(self) -> None:
        first_names: dict[int, str] = {}
        for name in self.connected:
            if (first := first_names.setdefault(self.addresses[name], name)) != name:
                raise InputError(
                    f"connections: {self.name}.{name} is an alias of {self.name}.{first}. Connect only one."
                )

    def initial(self, variable: Variable) -> list[Any]:
        return self.values.get(variable) or start_values(variable, self.layout)

    @property
    def is_integrated(self) -> bool:
        """Whether the master integrates it together with the plants that it is connected to."""
        return self.interface == "model_exchange" and not self.sample_time

    def nominal(self, port: str) -> float:
        variable = self.layout.variables.get(port)
        return abs((variable and variable.nominal) or 1.0)

    def load(self, index: int, monitor: Monitor, timebase: Timebase) -> None:
        """Load the binary and build the master's view of it, which still lacks a solver."""
        instance = self.instance = FmuInstance(self.model, self.interface, self.name, monitor)
        self._first_library = instance.fmi.dll
        self._function_names: dict[Transfer, str] = {}
        self.state_names = state_names(instance, self.layout)
        self.indicator_count = indicator_count(instance, self.layout)
        functions = functions_of(instance)
        delays = delays_of(functions, timebase.start)
        takes_jumps = self.model.quirks.takes_jumps and not delays  # a history needs both sides of a jump
        self.struct = Fmu(
            monitor=monitor,
            index=index,
            functions=functions,
            delays=delays,
            is_fmi3=self.model.is_fmi3,
            survives_errors=self.model.quirks.survives_errors,
            sums_its_time=self.model.quirks.sums_its_time,
            takes_any_step=self.interface == "co_simulation"
            and self.model.description.coSimulation.canHandleVariableCommunicationStepSize,
            jumps_need_event=instance.has_event_mode and not takes_jumps,
            announces_time_once=self.model.quirks.announces_time_once,
            updates_on_get=self.model.quirks.has_lazy_indicators
            and CURRENT_VALUES not in self.model.record.patches,
            replies=[0] * 4,
            continuous_values=self._continuous.words,
            continuous_values_sent=self._continuous.words.copy(),
            event_time=-math.inf,
            period=timebase.ticks(self.sample_time) if self.sample_time else 0,
            continuous_inputs=self._transfers(self._continuous, "Set"),
            idle_inputs=self._transfers(self._held, "Set"),
            discrete_inputs=self._transfers(self._discrete, "Set"),
            discrete_values=self._discrete.words,
            discrete_values_sent=self._discrete.words.copy(),
            other_inputs=self._held_discrete.words,
            outputs=self._transfers(self._outputs, "Get"),
            reacts_to_inputs=self.kind == "controller" or self._reacts_to(self.connected),
            next_event_time=math.inf,
        )
        if pwm := self.choice.pwm:
            self.modulator = self._modulator(pwm, timebase.start)

    def reload(self, simulation: object) -> None:
        """After `close`, and with the master's state as it was after `load`: a fresh instance."""
        self.instance = FmuInstance(self.model, self.interface, self.name, simulation)
        self.struct.functions.words[:] = functions_of(self.instance).words
        if self.instance.fmi.dll is not self._first_library:
            for transfer, name in self._function_names.items():
                transfer.function = required_address(self.instance, name)

    def close(self) -> None:
        while self.before_closing and not self.instance.is_broken:
            self.before_closing.pop()()
        for each in self.before_closing:
            each.detach()
        self.instance.close()

    def _transfers(self, buffers: Buffers, verb: str) -> list[Transfer]:
        transfers = buffers.transfers(verb)
        for transfer, name in transfers.items():
            transfer.function = required_address(self.instance, name)
        self._function_names |= transfers
        return list(transfers)

    @property
    def has_input_events(self) -> bool:
        return bool(self.indicator_count or len(self._discrete.words))

    def may_hide_features(self, varying_inputs: Collection[str], used_outputs: Collection[str]) -> bool:
        """Whether it may do something between two evaluations that error control cannot see."""
        if self.interface != "model_exchange" or self.model.is_library_plant:
            return False
        if self.indicator_count or (
            self.model.quirks.may_hide_history and self.struct.functions.completed_step
        ):
            return True
        has_dynamics = bool(self.state_names or used_outputs)
        return has_dynamics and not is_smooth(self.model, frozenset(varying_inputs), frozenset(used_outputs))

    def _reacts_to(self, inputs: Collection[str]) -> bool:
        sources = (self.depends_on(name) for name in self.read_ports)
        return bool(inputs) and (
            self.has_input_events or any(each is None or not each.isdisjoint(inputs) for each in sources)
        )

    def place_among_states(self, port: str) -> int | None:
        variable = self.layout.variables[port]
        if variable.dimensions:
            return self.state_names.index(port) if port in self.state_names else None
        # Variables with the same reference are aliases.
        reference = (self.model.state_behind(variable.name) or variable).reference
        references = [self.layout.variables[name].reference for name in self.state_names]
        return references.index(reference) if variable.is_float and reference in references else None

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
        given = {each: values for each, values in self.values.items() if each not in self._driven}
        finish_initialisation(self.instance, given, f"{self.where}.parameters")
        self.struct.discrete_values_sent[:] = self._discrete.words
        self.struct.in_event_mode = self.struct.event_is_pending = self.instance.has_event_mode

    def input_state(self) -> bytes:
        return self._continuous.words.tobytes() + self._discrete.words.tobytes()

    def own_buffer(self, ports: Iterable[str]) -> tuple[list[Transfer], Mapping[str, int]]:
        """Somewhere to read some outputs without changing what is recorded."""
        buffers = Buffers((self.layout.variables[port] for port in ports), self.layout)
        return self._transfers(buffers, "Get"), buffers.addresses

    def read(self, port: str) -> Any:
        if port in self.addresses:
            return self.stored(port).value
        variable = self.layout.variables[port]
        if self.interface == "model_exchange" and not self.struct.terminated:
            self.instance.fmi.setTime(
                self.struct.solver.time
            )  # or OpenModelica's algebraic variables may be stale
        values = self.instance.get(variable, self.layout.shapes[variable])
        return self.ports[port].dtype.type(values[self.layout.elements[variable].index(port)]).item()

    def take_over(self, port: str) -> tuple[float, float] | None:
        """Have the master send an unconnected continuous input from now on, and return its bounds."""
        if port in self.legs:
            return -math.inf, math.inf
        variable = self.layout.variables[port]
        is_continuous = (variable.causality, variable.variability) == ("input", "continuous")
        if not is_continuous or port in self.gates or self.struct.jumps_need_event:
            return None
        self.struct.sends_idle_inputs = True
        self.struct.reacts_to_inputs |= self._reacts_to([port])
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
        takes_jump = not (self.indicator_count or self.struct.jumps_need_event)
        needs_no_event = variable.variability == "continuous" and takes_jump
        if self.instance.has_event_mode and not needs_no_event and not self.struct.in_event_mode:
            self.instance.fmi.enterEventMode()
            self.struct.in_event_mode = self.struct.event_is_pending = True
        self.instance.set(variable, values)
        self.struct.outputs_are_current = self.struct.solver.slope_is_current = False
