"""What wiring needs to know of a plant, a controller, a sensor or a signal."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fmuloop.results.summary import Role
from fmuloop.simulation.master.layout import NUMBERS, Cell, Link, NumberType

Kind = Literal["plant", "controller", "sensor", "signal"]

FLOAT = np.dtype(np.float64)
_ctypes_type = functools.cache(np.ctypeslib.as_ctypes_type)


@dataclass(frozen=True)
class Port:
    """One scalar that can be recorded, and perhaps connected."""

    role: Role
    dtype: np.dtype[Any] = FLOAT
    unit: str = ""
    description: str = ""
    needs_source: bool = False
    takes_source: bool = False

    @property
    def is_watched(self) -> bool:
        """Whether the run stops as soon as it is not finite."""
        return self.role == "output" and self.dtype.kind == "f"


class Component:
    name: str
    kind: Kind
    ports: Mapping[str, Port]
    sample_time: float | None = None
    delay: int = 0
    addresses: dict[str, int]
    """Where the master finds each port's value, once bound."""

    def bind(self, connected: Collection[str], wanted: Collection[str]) -> None:
        """Give an address to every input and output, and to the other ports that are wanted."""

    def cell(self, port: str, addresses: Mapping[str, int] | None = None) -> Cell:
        return Cell(address=(addresses or self.addresses)[port], number=NUMBERS[self.ports[port].dtype])

    def stored(self, port: str) -> Any:
        """A bound port as a ctypes number, whose `value` can be read and written."""
        return _ctypes_type(self.ports[port].dtype).from_address(self.addresses[port])


class Terminal(NamedTuple):
    component: Component
    port_name: str

    @property
    def port(self) -> Port:
        return self.component.ports[self.port_name]

    def __str__(self) -> str:
        return f"{self.component.name}.{self.port_name}" if self.port_name else self.component.name


def make_link(source: Cell, target: Cell, gain: float = 1.0, offset: float = 0.0) -> Link:
    return Link(
        source=source,
        target=target,
        source_address=source.address,
        target_address=target.address,
        gain=gain,
        offset=offset,
        is_copy=source.number == target.number <= NumberType.UINT64 and (gain, offset) == (1.0, 0.0),
    )
