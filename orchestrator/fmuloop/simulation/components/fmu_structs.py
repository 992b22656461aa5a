"""Filling in the master's structures for one FMU."""

import ctypes
from collections.abc import Iterable

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop._support.native.structs import WORD, Ints
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.fmu_ports import PortLayout
from fmuloop.simulation.master.layout import Delay, Functions, Transfer
from fmuloop.toolchain.record import DELAYED_VALUES


class Buffers:
    """Memory for some variables, arranged so that each type takes one FMI call."""

    def __init__(self, variables: Iterable[Variable], layout: PortLayout) -> None:
        self._groups: dict[str, list[Variable]] = {}
        # Aliases share the memory of the first of them.
        first_names: dict[tuple[str, int], Variable] = {}
        originals = {
            each: first_names.setdefault((each.accessor, each.reference), each) for each in variables
        }
        for variable in first_names.values():
            self._groups.setdefault(variable.accessor, []).append(variable)
        names = {
            accessor: [name for variable in group for name in layout.elements[variable]]
            for accessor, group in self._groups.items()
        }
        self.words = np.zeros(sum(map(len, names.values())), np.int64)
        self.addresses: dict[str, int] = {}
        self._values: dict[str, Ints] = {}
        first = 0
        for accessor, group in self._groups.items():
            values = self.words[first : (first := first + len(names[accessor]))]
            start, width = values.ctypes.data, np.dtype(group[0].dtype).itemsize
            self.addresses |= {name: start + width * place for place, name in enumerate(names[accessor])}
            self._values[accessor] = values
        for alias, original in originals.items():
            for name, same in zip(layout.elements[alias], layout.elements[original], strict=True):
                self.addresses[name] = self.addresses[same]

    def transfers(self, verb: str) -> dict[Transfer, str]:
        """Each with the name of its function, whose address is still to be filled in."""
        transfers = {}
        for accessor, group in self._groups.items():
            references = np.zeros(len(group), np.int64)
            references.view(np.uint32)[: len(group)] = [variable.reference for variable in group]
            values = self._values[accessor]
            transfer = Transfer(
                references=references, reference_count=len(group), values=values, value_count=len(values)
            )
            transfers[transfer] = verb + accessor
        return transfers


def required_address(instance: FmuInstance, fmi2_name: str, fmi3_name: str | None = None) -> int:
    if address := instance.address(fmi2_name, fmi3_name):
        return address
    raise InputError(f"its binary lacks the FMI function {fmi2_name}. Export it again.")


def functions_of(instance: FmuInstance) -> Functions:
    functions = Functions()
    if instance.has_event_mode:
        functions.enter_event_mode = required_address(instance, "EnterEventMode")
        functions.update_discrete_states = required_address(
            instance, "NewDiscreteStates", "UpdateDiscreteStates"
        )
    if instance.interface == "co_simulation":
        functions.do_step = required_address(instance, "DoStep")
        functions.leave_event_mode = (
            required_address(instance, "EnterStepMode") if instance.has_event_mode else 0
        )
        functions.get_boolean_status = instance.address("GetBooleanStatus")
        functions.get_real_status = instance.address("GetRealStatus")
        return functions
    functions.leave_event_mode = required_address(instance, "EnterContinuousTimeMode")
    functions.set_time = required_address(instance, "SetTime")
    functions.set_states = required_address(instance, "SetContinuousStates")
    functions.get_states = required_address(instance, "GetContinuousStates")
    functions.get_derivatives = required_address(instance, "GetDerivatives", "GetContinuousStateDerivatives")
    functions.get_indicators = required_address(instance, "GetEventIndicators")
    if instance.model.quirks.has_lazy_indicators:
        functions.set_reals = required_address(instance, "SetReal")
        functions.get_reals = required_address(instance, "GetReal")
    if hasattr(instance.fmi.dll, DELAYED_VALUES):
        functions.delayed_values = ctypes.addressof(ctypes.c_double.in_dll(instance.fmi.dll, DELAYED_VALUES))
    declared = instance.model.description.modelExchange
    if declared is None or declared.needsCompletedIntegratorStep:
        functions.completed_step = required_address(instance, "CompletedIntegratorStep")
    return functions


def delays_of(functions: Functions, start: float) -> list[Delay]:
    count = functions.delayed_values and int(ctypes.c_double.from_address(functions.delayed_values).value)
    return [Delay(offset=WORD * (1 + 2 * number), last_time=start, peak=1e-30) for number in range(count)]


def state_names(instance: FmuInstance, layout: PortLayout) -> list[str]:
    if instance.interface != "model_exchange":
        return []
    model = instance.model
    states = (each.variable.derivative or each.variable for each in model.description.derivatives)
    # omc lists a derivative twice if an initial equation names it.
    names = (name for state in states for name in layout.elements[model.variables[state.name]])
    return list(dict.fromkeys(names))


def indicator_count(instance: FmuInstance, layout: PortLayout) -> int:
    model = instance.model
    if instance.interface != "model_exchange":
        return 0
    if not model.is_fmi3:
        return int(model.description.numberOfEventIndicators)
    indicators = (model.variables[each.variable.name] for each in model.description.eventIndicators)
    return sum(len(layout.elements[indicator]) for indicator in indicators)
