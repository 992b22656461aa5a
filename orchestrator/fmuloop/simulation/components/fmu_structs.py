"""Filling in the master's structures for one FMU."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.fmu_ports import PortLayout
from fmuloop.simulation.master.layout import Functions, Transfer


class Buffers:
    """Memory for some variables, arranged so that each type takes one FMI call."""

    def __init__(self, variables: Iterable[Variable], layout: PortLayout) -> None:
        self._groups: dict[str, list[Variable]] = {}
        for variable in dict.fromkeys(variables):
            self._groups.setdefault(variable.accessor, []).append(variable)
        names = {
            accessor: [name for variable in group for name in layout.elements[variable]]
            for accessor, group in self._groups.items()
        }
        self.words = np.zeros(sum(map(len, names.values())), np.int64)
        self.addresses: dict[str, int] = {}
        self._spans: dict[str, tuple[int, int]] = {}
        self._references: list[Any] = []
        first = self.words.ctypes.data
        for accessor, group in self._groups.items():
            width = np.dtype(group[0].dtype).itemsize
            self.addresses |= {name: first + width * place for place, name in enumerate(names[accessor])}
            self._spans[accessor] = (first, len(names[accessor]))
            first += self.words.itemsize * len(names[accessor])

    def transfers(self, instance: FmuInstance, verb: str) -> list[Transfer]:
        transfers = []
        for accessor, group in self._groups.items():
            references = np.array([variable.reference for variable in group], np.uint32)
            self._references.append(references)
            values, value_count = self._spans[accessor]
            transfers.append(
                Transfer(
                    function=_required(instance, verb + accessor),
                    references=references.ctypes.data,
                    reference_count=len(group),
                    values=values,
                    value_count=value_count,
                )
            )
        return transfers


def _required(instance: FmuInstance, fmi2_name: str, fmi3_name: str | None = None) -> int:
    if address := instance.address(fmi2_name, fmi3_name):
        return address
    raise InputError(f"its binary lacks the FMI function {fmi2_name}. Export it again.")


def functions_of(instance: FmuInstance) -> Functions:
    functions = Functions()
    if instance.has_event_mode:
        functions.enter_event_mode = _required(instance, "EnterEventMode")
        functions.update_discrete_states = _required(instance, "NewDiscreteStates", "UpdateDiscreteStates")
    if instance.interface == "co_simulation":
        functions.do_step = _required(instance, "DoStep")
        functions.leave_event_mode = _required(instance, "EnterStepMode") if instance.has_event_mode else 0
        functions.get_boolean_status = instance.address("GetBooleanStatus")
        functions.get_real_status = instance.address("GetRealStatus")
        return functions
    functions.leave_event_mode = _required(instance, "EnterContinuousTimeMode")
    functions.set_time = _required(instance, "SetTime")
    functions.set_states = _required(instance, "SetContinuousStates")
    functions.get_states = _required(instance, "GetContinuousStates")
    functions.get_derivatives = _required(instance, "GetDerivatives", "GetContinuousStateDerivatives")
    functions.get_indicators = _required(instance, "GetEventIndicators")
    declared = instance.model.description.modelExchange
    if declared is None or declared.needsCompletedIntegratorStep:
        functions.completed_step = _required(instance, "CompletedIntegratorStep")
    return functions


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
