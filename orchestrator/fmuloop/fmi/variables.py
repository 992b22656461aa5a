"""An FMU's variables, and which values a user may give them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError, require_choice, suggest
from fmuloop.description.units import DefinedUnit, DifferenceUnit, convert

_FMI2_DTYPES = {"Real": "float64", "Integer": "int32", "Boolean": "int32"}
BASE_UNITS = {
    "kg": "kilogram",
    "m": "meter",
    "s": "second",
    "A": "ampere",
    "K": "kelvin",
    "mol": "mole",
    "cd": "candela",
    "rad": "radian",
}


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    reference: int
    accessor: str
    """The end of its getter's and setter's names: Real, Float32, Boolean and so on."""
    dtype: np.dtype[Any] | None
    """How those functions hold a value; None for text."""
    causality: str
    variability: str
    initial: str | None
    dimensions: tuple[int | str, ...]
    """Each a size, or the name of the structural parameter that gives it."""
    start: Any
    unit: str
    description: str
    minimum: float
    maximum: float
    nominal: float | None
    items: Mapping[str, int]
    type_name: str
    """Of its declared type, if it has one."""

    @property
    def is_settable(self) -> bool:
        return self.causality == "input" or (
            self.initial in ("exact", "approx") and self.variability != "constant"
        )

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "f"

    def checked(self, value: Any, shape: tuple[int, ...] = ()) -> list[Any]:
        """The user's value as the flat list that the FMU takes."""
        if not self.is_settable:
            raise InputError(
                "the FMU calculates this value, or fixed it when it was built (as for a final or evaluated "
                "parameter, an array size or the condition of an if-equation), so setting it would have no "
                "effect. Set what it is derived from, or change the model and build it again."
            )
        given = np.asarray(value, dtype=object)
        if given.shape not in (shape, ()):
            raise InputError(f"expected {f'an array of shape {shape}' if shape else 'one value'}.")
        return [self._checked_scalar(item) for item in np.broadcast_to(given, shape).flat]

    def _checked_scalar(self, value: Any) -> Any:
        if self.dtype is None:
            if not isinstance(value, str):
                raise InputError(f"expected text in quotes, but got {value!r}.")
            return _from_hexadecimal(value) if self.accessor == "Binary" else value
        if isinstance(value, str) and self.items:
            require_choice("choice", value, self.items)
            return self.items[value]
        number = convert(value, self.unit) if isinstance(value, str) else value
        is_number = isinstance(number, Real | np.bool_)
        if (
            not is_number
            or (self.is_float and isinstance(number, bool | np.bool_))
            or not math.isfinite(number)
        ):
            raise InputError(f"expected a finite number, but got {value!r}.")
        if not self.is_float and number != int(float(number)) and not isinstance(number, int):
            raise InputError(f"expected a whole number, but got {value!r}.")
        if not self.minimum <= number <= self.maximum:
            side, bound = ("least", self.minimum) if number < self.minimum else ("most", self.maximum)
            unit = "" if self.unit in ("", "1") else f" {self.unit}"
            raise InputError(f"{value} is out of range. It must be at {side} {bound:g}{unit}.")
        if self.items and number not in self.items.values():
            raise InputError(f"{value} is none of its choices. {suggest('', self.items)}")
        return float(number) if self.is_float else int(number)


def _from_hexadecimal(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError(f'expected bytes in hexadecimal, such as "0aff", but got {text!r}.') from None


def defined_unit(name: str, base: Any) -> str:
    """From FMPy's BaseUnit, which SSP shares with FMI. A definition is optional."""
    if base is None or not 0 < abs(base.factor) < math.inf:
        return name
    powers = {long: getattr(base, short) for short, long in BASE_UNITS.items()}
    return DefinedUnit.of(name, powers, base.factor, base.offset)


def describe_variable(variable: Any, is_fmi3: bool, units: Mapping[str, str]) -> Variable:
    """From FMPy's description, with whatever the variable inherits from its declared type."""

    def inherited(attribute: str) -> Any:
        return getattr(variable, attribute) or getattr(variable.declaredType, attribute, None)

    accessor = variable.type
    if accessor == "Enumeration":
        accessor = "Int64" if is_fmi3 else "Integer"
    dtype = None
    if accessor not in ("String", "Binary", "Clock"):
        fmi3_name = "bool" if accessor == "Boolean" else accessor.lower()
        dtype = np.dtype(fmi3_name if is_fmi3 else _FMI2_DTYPES[accessor])
    lowest: float = -math.inf
    highest: float = math.inf
    if accessor == "Boolean":
        lowest, highest = 0, 1
    elif dtype is not None and dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    dimensions = tuple(
        each.variable.name if each.variable else int(each.start) for each in variable.dimensions
    )
    unit = units.get(inherited("unit"), inherited("unit") or "")
    is_difference = (
        inherited("relativeQuantity") if variable.relativeQuantity is None else variable.relativeQuantity
    )
    return Variable(
        name=variable.name,
        reference=variable.valueReference,
        accessor=accessor,
        dtype=dtype,
        causality=variable.causality,
        variability=variable.variability,
        initial=variable.initial,
        dimensions=dimensions,
        start=_parse_start(variable.start, accessor, dtype, is_array=bool(dimensions)),
        unit=DifferenceUnit.of(unit) if is_difference else unit,
        description=variable.description or "",
        minimum=float(inherited("min")) if inherited("min") else lowest,
        maximum=float(inherited("max")) if inherited("max") else highest,
        nominal=float(inherited("nominal")) if inherited("nominal") else None,
        items={str(item.name): int(item.value) for item in getattr(variable.declaredType, "items", ())},
        type_name=getattr(variable.declaredType, "name", ""),
    )


def _parse_start(text: str | None, accessor: str, dtype: np.dtype[Any] | None, *, is_array: bool) -> Any:
    if text is None or dtype is None:
        return text
    number = float if dtype.kind == "f" else int
    values = [word in ("true", "1") if accessor == "Boolean" else number(word) for word in text.split()]
    return values if is_array else values[0]
