"""What a block declares about each of its fields, and how a value that a user gives is checked against it."""

import enum
import math
import numbers
import operator
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np

from fmuloop._support.errors import InputError, suggest
from fmuloop.description.units import convert

Role = Literal["input", "output", "state", "parameter"]

DTYPES: dict[Any, np.dtype[Any]] = {
    float: np.dtype(np.float64),
    int: np.dtype(np.int64),
    bool: np.dtype(np.bool_),
    complex: np.dtype(np.complex128),
}
NUMBER_TYPES: dict[Any, Any] = {
    **{dtype.type: kind for kind, dtype in DTYPES.items()},
    **{k: k for k in DTYPES},
}
"""From a Python or NumPy scalar type to the Python type that a field holds it as."""

_BOUNDS = (
    ("min", operator.ge, "at least"),
    ("max", operator.le, "at most"),
    ("above", operator.gt, "above"),
    ("below", operator.lt, "below"),
)


class Marker(enum.Enum):
    INPUT = "input"
    OUTPUT = "output"
    STATE = "state"
    NO_DEFAULT = "no default"


@dataclass(frozen=True)
class Field:
    default: Any = Marker.NO_DEFAULT
    unit: str = ""
    description: str = ""
    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    shape: tuple[int | str, ...] | None = None
    role: Role = "parameter"
    kind: Any = float
    """float, int, bool or complex (for a container: of its items), a block's class, or any other class."""
    container: Any = None
    """np.ndarray, tuple or list."""
    choices: tuple[Any, ...] = ()
    optional: bool = False

    @property
    def has_default(self) -> bool:
        return self.default is not Marker.NO_DEFAULT

    @property
    def is_array(self) -> bool:
        return self.container is np.ndarray

    def annotated(self, annotation: Any) -> "Field":
        """This field with the role and type that its annotation gives."""
        role: Role = "parameter"
        if get_origin(annotation) is Annotated:
            annotation, *notes = get_args(annotation)
            role = next((note.value for note in notes if isinstance(note, Marker)), role)  # type: ignore[misc]
        optional = False
        if get_origin(annotation) in (typing.Union, types.UnionType):
            members = [member for member in get_args(annotation) if member is not type(None)]
            optional = len(members) < len(get_args(annotation))
            is_real = set(members) == {int, float}
            annotation = members[0] if len(members) == 1 else float if is_real else object
        kind, container, choices = _read_type(annotation)
        field = replace(self, role=role, kind=kind, container=container, choices=choices, optional=optional)
        field._check_declaration()
        return field

    def _check_declaration(self) -> None:
        if self.shape is not None and not self.is_array:
            raise InputError("only an array has a shape. Annotate it as Array, or as State[Array].")
        if self.role == "parameter":
            return
        if self.optional or self.container in (tuple, list) or not (self.kind in DTYPES or self.choices):
            raise InputError(f"{self.role}s hold a float, int, bool, complex, Array, Enum or Literal.")
        if any(getattr(self, bound) is not None for bound, _, _ in _BOUNDS):
            raise InputError(f"only a parameter has bounds. Limit this {self.role} in step.")

    def parse(self, value: Any) -> Any:
        """`value`, as written in a file or a constructor, in this field's type and unit."""
        if value is None and self.optional:
            return None
        if self.choices:
            return self.choose(value)
        if self.kind not in DTYPES:
            if self.kind is str and not isinstance(value, str):
                raise InputError(f"needs text, not {value!r}.")
            return value
        if self.container is None:
            return self._parse_number(value)
        if self.is_array:
            items = self._parse_items(value)
            try:
                return np.array(items, DTYPES[self.kind])
            except ValueError:
                raise InputError("its rows differ in length.") from None
        if not isinstance(value, list | tuple | np.ndarray):
            raise InputError(f"needs a list, not {value!r}.")
        return self.container(map(self._parse_number, value))

    def _parse_items(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype == DTYPES[self.kind] and not np.isnan(value).any():
                return value
            value = value.tolist()
        if isinstance(value, list | tuple | range):
            return [self._parse_items(item) for item in value]
        return self._parse_number(value)

    def _parse_number(self, value: Any) -> Any:
        if type(value) is float and self.kind is float and not math.isnan(value):
            return value
        is_flag = isinstance(value, bool | np.bool_)
        if self.kind is bool:
            if is_flag or (isinstance(value, numbers.Real) and value in (0, 1)):
                return bool(value)
            raise InputError(f"needs true or false, not {value!r}.")
        if self.kind is complex:
            if isinstance(value, Mapping) and set(value) <= {"re", "im"}:
                return complex(*(convert(value.get(part, 0.0), self.unit) for part in ("re", "im")))
            if isinstance(value, complex):
                return complex(value)
        if isinstance(value, str):
            value = convert(value, self.unit)
        if is_flag or not isinstance(value, numbers.Real) or value != value:
            form = " or { re = ..., im = ... }" if self.kind is complex else ""
            raise InputError(f"needs a number{form}, not {value!r}.")
        if self.kind is int and not (abs(value) < 2**63 and value == int(value)):  # type: ignore[operator,call-overload]
            raise InputError(f"needs a whole number of at most 63 bits, not {value!r}.")
        return self.kind(value)

    def choose(self, value: Any) -> Any:
        """The choice that `value` stands for: itself, or an enumeration's member by name or by value."""
        for choice in self.choices:
            if value == choice:
                return choice
        name = value.name if isinstance(value, enum.Enum) else value
        for choice in self.choices:
            if isinstance(choice, enum.Enum) and (
                value == choice.value or str(name).lower() == choice.name.lower()
            ):
                return choice
        raise InputError(
            f"{value!r} is not one of its choices. {suggest(str(value), map(label, self.choices))}"
        )

    def check_bounds(self, value: Any) -> None:
        for bound, holds, words in _BOUNDS:
            limit = getattr(self, bound)
            if limit is None or value is None:
                continue
            for item in np.ravel(value) if self.container else (value,):
                if not holds(item, limit):
                    unit = f" {self.unit}" if self.unit else ""
                    raise InputError(f"must be {words} {limit:g}{unit}, not {item:g}{unit}.")


def label(choice: Any) -> str:
    """How a file spells a choice."""
    if isinstance(choice, enum.Enum):
        return choice.value if isinstance(choice.value, str) else choice.name.lower()
    return str(choice)


def choice_codes(choices: tuple[Any, ...]) -> dict[Any, int]:
    """The integer that stands for each choice in memory: its value if all have one, or else its position."""
    values = [getattr(choice, "value", choice) for choice in choices]
    whole = all(type(value) is int for value in values)
    return dict(zip(choices, values if whole else range(len(choices)), strict=True))


def _read_type(annotation: Any) -> tuple[Any, Any, tuple[Any, ...]]:
    """The kind, the container and the choices."""
    if isinstance(annotation, typing.TypeVar):  # a bare Input, Output or State
        return float, None, ()
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if hasattr(origin, "__value__"):  # an alias made by a `type` statement, as NumPy's are from Python 3.12
        return _read_type(origin.__value__[arguments] if arguments else origin.__value__)
    if origin is Literal:
        kinds = {type(argument) for argument in arguments}
        return kinds.pop() if len(kinds) == 1 else object, None, arguments
    if origin is np.ndarray:
        scalar = next(iter(get_args(arguments[-1])), float) if arguments else float
        return NUMBER_TYPES.get(scalar, float), np.ndarray, ()
    if (
        origin in (tuple, list, Sequence)
        and len(items := set(arguments) - {...}) == 1
        and items <= set(DTYPES)
    ):
        return items.pop(), list if origin is list else tuple, ()
    if isinstance(origin, enum.EnumMeta):
        return origin, None, tuple(origin)
    return NUMBER_TYPES.get(origin, origin if isinstance(origin, type) else object), None, ()
