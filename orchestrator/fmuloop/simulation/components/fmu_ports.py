"""An FMU's variables as scalar ports, and the user's parameters as values for those variables."""

import functools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.fmi.model import FmuModel
from fmuloop.fmi.variables import Variable
from fmuloop.results.summary import Role
from fmuloop.simulation.components.base import Port

MAX_ELEMENTS = 10**6

_ROLES: dict[str, Role] = {
    "input": "input",
    "output": "output",
    "parameter": "parameter",
    "calculatedParameter": "parameter",
    "structuralParameter": "parameter",
}


class PortLayout(NamedTuple):
    ports: dict[str, Port]
    variables: dict[str, Variable]
    """By port."""
    elements: dict[Variable, list[str]]
    """The ports of each variable: its name, or for an FMI 3 array `name[1]`, `name[2]` and so on."""
    shapes: dict[Variable, tuple[int, ...]]


@functools.lru_cache(maxsize=256)
def layout_of(model: FmuModel, sizes: tuple[tuple[str, int], ...]) -> PortLayout:
    """`sizes` are the structural parameters that the user has set."""
    layout = PortLayout({}, {}, {}, {})
    for variable in model.variables.values():
        shape = layout.shapes[variable] = tuple(
            size if isinstance(size, int) else dict(sizes).get(size, model.variables[size].start)
            for size in variable.dimensions
        )
        if len(layout.ports) + math.prod(shape) > MAX_ELEMENTS:
            raise InputError(
                f"with {variable.name}, the FMU has over {MAX_ELEMENTS:,} values. Make it smaller."
            )
        if (
            variable.dtype is None
            or variable.causality == "independent"
            or variable.name in model.record.invalid_variables
        ):
            continue
        port = Port(
            role=_ROLES.get(variable.causality, "local"),
            dtype=np.dtype(bool) if variable.accessor == "Boolean" else variable.dtype,
            unit=variable.unit,
            description=variable.description,
            takes_source=variable.causality == "input"
            or (variable.causality, variable.variability) == ("parameter", "tunable"),
        )
        suffixes = (
            [f"[{','.join(str(i + 1) for i in index)}]" for index in np.ndindex(shape)] if shape else [""]
        )
        layout.elements[variable] = [variable.name + suffix for suffix in suffixes]
        for name in layout.elements[variable]:
            layout.ports[name], layout.variables[name] = port, variable
    return layout


def resolve_parameters(
    model: FmuModel, label: str, parameters: Mapping[str, Any], where: str, also_known: Iterable[str]
) -> tuple[PortLayout, dict[Variable, list[Any]]]:
    sizes = []
    for name, value in parameters.items():
        variable = model.variables.get(name)
        if variable and variable.causality == "structuralParameter" and not variable.dimensions:
            with located(f"{where}.{name}"):
                sizes.append((name, variable.checked(value)[0]))
    layout = layout_of(model, tuple(sizes))
    values: dict[Variable, list[Any]] = {}
    for name, value in parameters.items():
        with located(f"{where}.{name}"):
            if state := model.state_behind(name):
                state = replace(state, name=name, unit=model.variables[name].unit)
                values[state] = state.checked(value)
            elif variable := model.variables.get(name):
                values[variable] = variable.checked(value, layout.shapes[variable])
            elif variable := layout.variables.get(name):
                current = values.setdefault(variable, start_values(variable, layout))
                current[layout.elements[variable].index(name)] = variable.checked(value)[0]
            elif scalars := _scalars_of_array(model, name):
                items = np.asarray(value, dtype=object).ravel()
                if len(items) != len(scalars):
                    raise InputError(f"expected {len(scalars)} values, but got {len(items)}.")
                values |= {each: each.checked(item) for each, item in zip(scalars, items, strict=True)}
            else:
                settable = [each.name for each in model.variables.values() if each.causality == "parameter"]
                raise InputError(f"{label} has no such parameter. {suggest(name, [*settable, *also_known])}")
    for variable in list(values):
        for alias in model.with_aliases(variable):
            if values.setdefault(alias, values[variable]) != values[variable]:
                raise InputError(f"{where}: {alias.name} and {variable.name} are one variable. Set only one.")
    return layout, values


def start_values(variable: Variable, layout: PortLayout) -> list[Any]:
    count = len(layout.elements[variable])
    start = variable.start if isinstance(variable.start, list) else [variable.start or 0]
    return (start * count)[:count]


def _scalars_of_array(model: FmuModel, name: str) -> list[Variable]:
    """FMI 2 has no arrays, only scalars named as their elements."""
    pattern = re.compile(rf"{re.escape(name)}\[([\d, ]+)\]")
    found = {
        tuple(map(int, match[1].split(","))): variable
        for variable in model.variables.values()
        if (match := pattern.fullmatch(variable.name))
    }
    return [found[index] for index in sorted(found)]
