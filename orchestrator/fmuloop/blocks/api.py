"""What a controller is written with. docs/controllers.md is the guide."""

import abc
import inspect
import sys
import typing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from fmuloop._support.errors import InputError, located
from fmuloop.blocks import instances
from fmuloop.blocks.fields import Field, Marker

__all__ = ["Array", "Block", "ComplexArray", "Input", "IntArray", "Output", "State", "field"]

_T = TypeVar("_T", default=float)

Input: TypeAlias = Annotated[_T, Marker.INPUT]
"""Set before each step. With a default, it may stay unconnected."""
Output: TypeAlias = Annotated[_T, Marker.OUTPUT]
"""Read after each step; it keeps its value until it is assigned again."""
State: TypeAlias = Annotated[_T, Marker.STATE]
"""Kept from one step to the next, and can be recorded."""

Array: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
ComplexArray: TypeAlias = NDArray[np.complex128]


def field(
    default: Any = Marker.NO_DEFAULT,
    unit: str = "",
    description: str = "",
    *,
    min: float | None = None,
    max: float | None = None,
    above: float | None = None,
    below: float | None = None,
    shape: int | str | tuple[int | str, ...] | None = None,
) -> Any:
    """Declare a field in detail: `inductance: float = field(2e-3, "H", "Filter inductor", above=0)`.

    `min` and `max` include their limit; `above` and `below` do not. Each length in an array's `shape` is a
    number or the name of an int parameter, and a single number as the default fills the array.
    """
    sizes = (shape,) if isinstance(shape, int | str) else shape
    return Field(default, unit, description, min, max, above, below, sizes)


class _BlockClass(abc.ABCMeta):
    """Moves the defaults into `__fields__`: Python reads an attribute faster if its class lacks that name."""

    __fields__: dict[str, Field]
    __declared__: dict[str, Field]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, namespace, **options)
        if bases and "__init__" in namespace:
            raise InputError(
                f"{name}: a block has no __init__. Declare fields, and derive the rest in setup."
            )
        scope = dict(sys._getframe(1).f_locals)
        fields: dict[str, Field] = {}
        own: dict[str, Field] = {}
        for base in reversed(cls.__mro__):
            own = (
                vars(base)["__declared__"]
                if instances.is_block_class(base)
                else _declarations(base, fields, scope)
            )
            fields |= own
        cls.__declared__ = own
        for key, declared in fields.items():
            if instances.needs_cast(declared):
                type.__setattr__(cls, key, instances.CastOnAssignment(key))
            elif key in namespace:
                delattr(cls, key)
        cls.__fields__ = fields

    if not TYPE_CHECKING:

        def __getattr__(cls, name):
            declared = vars(cls).get("__fields__", {}).get(name)
            if declared is None or not declared.has_default:
                raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
            return declared.default

        def __setattr__(cls, name, value):
            fields = vars(cls).get("__fields__", {})
            if name in fields and not isinstance(value, instances.CastOnAssignment):
                fields[name] = cls.__declared__[name] = replace(fields[name], default=value)
            else:
                super().__setattr__(name, value)


def _declarations(cls: type, inherited: dict[str, Field], scope: dict[str, Any]) -> dict[str, Field]:
    """The fields that the body of `cls` adds or changes."""
    annotations = inspect.get_annotations(cls, eval_str=True, locals={**scope, **vars(cls)})
    declared = {}
    for name in {**annotations, **vars(cls)}:
        value = vars(cls).get(name, Marker.NO_DEFAULT)
        annotation = annotations.get(name, type(value) if isinstance(type(value), _BlockClass) else None)
        if (typing.get_origin(annotation) or annotation) in (ClassVar, typing.Final):
            continue
        if isinstance(value, instances.CastOnAssignment):
            continue
        with located(f"{cls.__name__}.{name}"):
            if annotation is not None:
                if name in ("step", "setup"):
                    raise InputError("this name is taken by a method of every block. Choose another.")
                known = (
                    value
                    if isinstance(value, Field)
                    else replace(inherited.get(name, Field()), default=value)
                )
                declared[name] = known.annotated(annotation)
            elif isinstance(value, Field):
                raise InputError(f"needs an annotation, as in `{name}: float = field(...)`.")
            elif name in inherited:
                declared[name] = replace(inherited[name], default=value)
    return declared


class Block(metaclass=_BlockClass):
    """A controller, or a part of one. Annotate its fields, and write `step`."""

    if TYPE_CHECKING:
        sample_time: float
        """The time between steps in seconds, known from `setup` on. A nested block inherits its parent's."""

    def __init__(self, **values: Any) -> None:
        """Give fields other values than their defaults."""
        instances.initialise(self, values)

    def setup(self) -> None:
        """Runs once, as plain Python, before the first step and before the `setup` of any nested block."""

    def step(self, t: float, dt: float) -> None:
        """Compute the outputs and the next states at time `t`; the next step is `dt` later."""
        raise NotImplementedError(f"{type(self).__name__} has no step method")

    def __repr__(self) -> str:
        values = vars(self)
        # In full, because this text stands for an instance in a result and in the identity of a sweep.
        plain = {
            name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in values.items()
        }
        shown = (f"{name}={plain[name]!r}" for name in type(self).__fields__ if name in plain)
        return f"{type(self).__name__}({', '.join(shown)})"
