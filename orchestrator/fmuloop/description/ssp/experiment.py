"""The experiment that a package stands for."""

import functools
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.overrides import Document
from fmuloop.description.ssp.connections import End, Network, Route
from fmuloop.description.ssp.files import number
from fmuloop.description.ssp.parameters import apply_bindings, map_entries, mapped, scaled
from fmuloop.description.ssp.structure import Element, ParameterValue, read_structure
from fmuloop.fmi.model import DEFAULT_DURATION, INNER_DELAY, INNER_SAMPLE_TIME, FmuModel, step_for
from fmuloop.fmi.variables import Variable

_INTERFACES = {"any": None, "ModelExchange": "model_exchange", "CoSimulation": "co_simulation"}
# SSP leaves the step to each tool's annotations: these are libcosim's and OMSimulator's.
_STEP_ANNOTATIONS = {"FixedStepAlgorithm": "baseStepSize", "FixedStepMaster": "stepSize"}


def read_ssp(path: Path) -> tuple[Document, Path]:
    """The document, and the folder to which its paths are relative."""
    top = read_structure(path.absolute())
    apply_bindings(top)
    return _Translation(top).document, top.file.path.parent


class _Translation:
    def __init__(self, top: Element) -> None:
        self._top = top
        self._names: dict[Element | End | str, str] = {}
        self._taken = {"time"}
        self._tables: dict[str, dict[str, Any]] = {
            key: {} for key in ("plants", "controllers", "signals", "connections", "scaling")
        }
        fmus = {each: each.model for each in top.walk() if each.model}
        if not fmus:
            raise InputError("it holds no FMU, so there is nothing to run.")
        for element in fmus:
            self._name(element, element.path)
        network = Network(top)
        for target in network.drivers:
            if target.element.model:
                self._feed(target, network.route(target))
            elif target.element is top:
                self._add_outlet(target, network.route(target))
        for element, model in fmus.items():
            with located(element):
                self._add_fmu(element, model)
        self.document: Document = {
            "title": top.file.root.get("name", top.name),
            **_timing(top, list(fmus.values())),
            **{key: table for key, table in self._tables.items() if table},
        }

    def _name(self, owner: Element | End | str, path: list[str]) -> str:
        """An experiment has no hierarchy, and is stricter about names."""
        if owner not in self._names:
            name = re.sub(r"\W", "_", "_".join(path))
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[owner] = name
        return self._names[owner]

    def _feed(self, target: End, route: Route) -> None:
        origin = route.origin
        if origin == target:
            return
        variable, source = _variable(target), _variable(origin)
        assert variable is not None
        with located(f"the connection from {origin} to {target}"):
            if source is None and not (variable.causality == "input" and self._is_signal(origin)):
                items = scaled(origin.element.values[origin.name].items, route.gain, route.offset)
                items = functools.reduce(mapped, route.mappings, items)
                target.element.values[target.name] = ParameterValue(items, "")
                return
            if variable.dtype is None:
                raise InputError("fmuloop does not connect text or bytes. Bind a value to the input instead.")
            if (
                source
                and source.items
                and variable.items
                and source.items != variable.items
                and not route.mappings
            ):
                raise InputError("their enumerations differ. Give both the same items.")
        self._connect(f"{self._names[target.element]}.{target.name}", route, variable)

    def _is_signal(self, origin: End) -> bool:
        """An input of the top system, which an override can then turn into any other signal."""
        items = origin.element.values[origin.name].items
        is_number = len(items) == 1 and not isinstance(items[0], str)
        return origin.element is self._top and origin.kind == "input" and is_number

    def _connect(self, target: str, route: Route, receiver: Variable | None) -> None:
        origin, target_unit = route.origin, receiver.unit if receiver else ""
        if variable := _variable(origin):
            source = f"{self._names[origin.element]}.{origin.name}"
        else:
            source = self._name(origin, [origin.name])
            self._tables["signals"][source] = float(origin.element.values[origin.name].items[0])
        with located(f"the connection from {origin} to {target}"):
            pairs = _mapped_values(route, receiver)
        if pairs:
            name = self._name(target, [target, "mapping"])
            self._tables["controllers"][name] = {
                "block": "fmuloop.description.ssp.mapping:Mapping",
                "parameters": {"sources": list(pairs), "targets": list(pairs.values())},
            }
            self._tables["connections"][f"{name}.source"], source = source, f"{name}.value"
        self._tables["connections"][target] = source
        is_converted = variable and variable.unit and target_unit and not variable.unit == target_unit  # noqa: SIM201
        if (route.gain, route.offset) != (1, 0) or is_converted:
            self._tables["scaling"][target] = {
                "gain": route.gain,
                "offset": route.offset,
                "convert_units": False,
            }

    def _add_outlet(self, target: End, route: Route) -> None:
        variable = _variable(route.origin)
        if variable and (variable.dtype is None or variable.dimensions):
            raise InputError(f"{target}: an output of the system must be one number. Remove this connection.")
        if variable or (route.origin != target and self._is_signal(route.origin)):
            name = self._name(target, [target.name])
            self._tables["controllers"][name] = {"block": "fmuloop.description.ssp.outlet:Outlet"}
            self._connect(f"{name}.source", route, None)

    def _add_fmu(self, element: Element, model: FmuModel) -> None:
        implementation = element.xml.get("implementation", "any")
        if implementation not in _INTERFACES:
            raise InputError(f"fmuloop does not run the implementation {implementation}. Choose another.")
        hints = [number(each, "value", 0) for each in element.xml.iterfind(".//StepSizeHint")]
        table = {
            "fmu": os.path.relpath(str(element.source), self._top.file.path.parent.resolve()),
            "interface": _INTERFACES[implementation],
            "sample_time": min(hints, default=None),
            "parameters": {name: _shaped(element, model, name) for name in element.values},
        }
        # Our own exports go back to being controllers, which is what gives them their blocks' timing.
        has_inputs = any(each.causality == "input" for each in model.variables.values())
        kind = "controllers" if INNER_DELAY in model.variables and has_inputs else "plants"
        if kind == "controllers" and INNER_DELAY not in element.values:
            table["delay"] = model.variables[INNER_DELAY].start
            table["sample_time"] = model.variables[INNER_SAMPLE_TIME].start
        self._tables[kind][self._names[element]] = {key: value for key, value in table.items() if value}


def _variable(end: End) -> Variable | None:
    return end.element.model.variables[end.name] if end.element.model else None


def _mapped_values(route: Route, receiver: Variable | None) -> dict[int, int]:
    """The whole numbers that a route's mappings may change, and what each becomes."""
    listed = [key for table in route.mappings for key in map_entries(table)]
    if not any(table.tag.startswith("Enumeration") for table in route.mappings):
        results = functools.reduce(mapped, route.mappings, listed)
        return {int(key): int(result) for key, result in zip(listed, results, strict=True)}
    sender = _variable(route.origin)
    if not (sender and sender.items and receiver and receiver.items):
        raise InputError("an enumeration mapping needs an FMU's enumeration at each end. Remove it.")
    names = functools.reduce(mapped, route.mappings, list(sender.items))
    for name in names:
        require_choice("item", name, receiver.items)
    return {value: receiver.items[name] for value, name in zip(sender.items.values(), names, strict=True)}


def _shaped(element: Element, model: FmuModel, name: str) -> Any:
    """SSP lists an array's values flat."""
    items = element.values[name].items
    if len(items) == 1:
        return items[0]
    sizes = {key: value.items[0] for key, value in element.values.items()}
    shape = [
        size if isinstance(size, int) else int(sizes.get(size, model.variables[size].start))
        for size in model.variables[name].dimensions
    ]
    return np.reshape(np.array(items, object), shape).tolist() if math.prod(shape) == len(items) else items


def _timing(top: Element, models: list[FmuModel]) -> dict[str, float]:
    default = top.file.root.find("DefaultExperiment")
    start = 0.0 if default is None else number(default, "startTime", 0)
    stop = (
        start + DEFAULT_DURATION if default is None else number(default, "stopTime", start + DEFAULT_DURATION)
    )
    annotations = [
        annotation
        for xml in (*top.file.root.iterfind("DefaultExperiment"), *(each.xml for each in top.walk()))
        for annotation in xml.iterfind("Annotations")
    ]
    steps = [
        number(each, attribute, 0)
        for annotation in annotations
        for tag, attribute in _STEP_ANNOTATIONS.items()
        for each in annotation.iterfind(f".//{tag}")
    ]
    step = min(filter(None, steps), default=None) or min(step_for(model, stop - start) for model in models)
    return {"start_time": start, "stop_time": stop, "sample_time": step}
