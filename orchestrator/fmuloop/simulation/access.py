"""Reading and writing by name during a run. Each name is resolved once, as users do this every sample."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.simulation.components.base import Terminal
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.signals import SignalComponent
from fmuloop.simulation.wiring import Wiring

Reader = Callable[[], Any]
Writer = Callable[[Any], None]
Guard = Callable[[FmuComponent, str], AbstractContextManager[None]]
"""Goes round any call into an FMU."""


def reader(wiring: Wiring, name: str, guard: Guard) -> Reader:
    terminals = wiring.find(name)
    parts = [_scalar_reader(each, guard) for each in terminals]
    if str(terminals[0]) == name:
        return parts[0]
    if str(terminals[0]) == f"{name}.re":
        return lambda: complex(parts[0](), parts[1]())
    return _array_reader([str(each).removeprefix(name) for each in terminals], parts)


def _array_reader(suffixes: list[str], parts: list[Reader]) -> Reader:
    """The suffixes are indices such as `[1,0]` or `[2].re`. Any other parts are read as a flat array."""
    if all(suffix.endswith(("].re", "].im")) for suffix in suffixes):
        real, imaginary = (_array_reader([each[:-3] for each in suffixes[k::2]], parts[k::2]) for k in (0, 1))
        return lambda: real() + 1j * imaginary()
    shape: tuple[int, ...] = (-1,)
    if all(re.fullmatch(r"\[[\d, ]+\]", suffix) for suffix in suffixes):
        indices = [tuple(map(int, suffix[1:-1].split(","))) for suffix in suffixes]
        lengths = tuple(len(set(axis)) for axis in zip(*indices, strict=False))
        parts = [part for _, part in sorted(zip(indices, parts, strict=True), key=lambda pair: pair[0])]
        shape = lengths if math.prod(lengths) == len(parts) else shape
    return lambda: np.array([part() for part in parts]).reshape(shape)


def _scalar_reader(terminal: Terminal, guard: Guard) -> Reader:
    component, port = terminal
    if port in component.addresses:
        return partial(getattr, component.stored(port), "value")
    assert isinstance(component, FmuComponent)

    def ask_fmu() -> Any:
        with guard(component, f"to give {port}"):
            return component.read(port)

    return ask_fmu


def writer(wiring: Wiring, name: str, guard: Guard) -> Writer:
    terminals = wiring.find(name)
    for terminal in terminals:
        if terminal in wiring.sources:
            raise InputError(f"it is driven by {wiring.sources[terminal]}. Write to that instead.")
    parts = [_scalar_writer(each, guard) for each in terminals]
    if str(terminals[0]) == name:
        return parts[0]

    def write_parts(value: Any) -> None:
        values = np.ravel(value)
        if terminals[0].port_name.endswith(".re"):
            values = values.astype(complex).view(float)
        if len(values) != len(parts) and (np.ndim(value) or np.iscomplexobj(value)):
            raise InputError(f"it takes {len(parts)} values, but got {len(values)}.")
        for part, each in zip(parts, np.resize(values, len(parts)).tolist(), strict=True):
            part(each)

    return write_parts


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and math.isfinite(value)


def _scalar_writer(terminal: Terminal, guard: Guard) -> Writer:
    component, port = terminal

    def write(value: Any) -> None:
        if not isinstance(value, str) and not _is_finite_number(value):
            raise InputError(f"expected one finite number, but got {value!r}.")
        if isinstance(component, FmuComponent):
            with guard(component, f"to take {port}"):
                component.write(port, value)
        elif isinstance(component, SignalComponent | BlockComponent):
            component.write(port, value)

    if isinstance(component, SignalComponent):
        return lambda value: (
            component.write(port, value) if type(value) is float and math.isfinite(value) else write(value)
        )
    if not (isinstance(component, FmuComponent) and (bounds := component.take_over(port))):
        return write
    stored, (low, high) = component.stored(port), bounds

    def write_float(value: Any) -> None:
        if isinstance(value, float) and low < value < high:
            stored.value = value
        else:
            write(value)

    return write_float
