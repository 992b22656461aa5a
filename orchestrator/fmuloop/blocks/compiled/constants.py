"""Which Python objects compiled code may take as constants. Each must be one that `dependencies` covers."""

import enum
import inspect
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.registry import cpu_target

from fmuloop.blocks.compiled.functions import C_FUNCTIONS, SUBSTITUTES, Unsubstituted
from fmuloop.blocks.compiled.sequences import REPLACEMENTS
from fmuloop.blocks.compiled.values import Operation, TypedConstant, Unusable, c_function, symbol
from fmuloop.blocks.dependencies import MAX_ITEMS
from fmuloop.blocks.forms import Constant, ObjectRecord, Slot
from fmuloop.blocks.layout import MAX_SEQUENCE_LENGTH
from fmuloop.blocks.objects import (
    is_helper_class,
    is_library,
    is_namespace,
    namespace_of,
    own_attributes,
    python_function,
)

UNKNOWN: Any = object()

_CONSTANT_LIBRARIES = ("math", "cmath", "numpy", "scipy", "operator", "sys", "builtins")
_ADVICE = {
    "random": "; draw from a `self.rng = np.random.default_rng(seed)` that setup creates",
    "scipy.interpolate": "; np.interp and the library's Table1D and Table2D compile",
}
_UNCHANGED = (float, bool, complex, np.bool_, type(None), type(...), TypedConstant)


def attribute(owner: Any, name: str) -> Any:
    """The value of `owner.name`, if that is a constant."""
    if isinstance(owner, ModuleType) and is_library(owner):
        is_constant = owner.__name__.partition(".")[0] in _CONSTANT_LIBRARIES
        return getattr(owner, name, UNKNOWN) if is_constant else UNKNOWN
    if isinstance(owner, enum.EnumMeta):
        return owner.__members__.get(name, UNKNOWN)
    if isinstance(owner, enum.Enum):
        return getattr(owner, name) if name in ("name", "value") else UNKNOWN
    if isinstance(owner, tuple):
        return getattr(owner, name) if name in getattr(owner, "__match_args__", ()) else UNKNOWN
    if not is_namespace(owner):
        return UNKNOWN
    tables = namespace_of(owner)
    depth = next((depth for depth, table in enumerate(tables) if name in table), None)
    if depth is None:
        return UNKNOWN
    value = tables[depth][name]
    is_bound = depth > 0 and not isinstance(owner, type) and hasattr(value, "__get__")
    return UNKNOWN if is_bound and not isinstance(value, staticmethod) else value


def item(owner: Any, key: Any) -> Any:
    """The value of `owner[key]`, if that is a constant."""
    if type(owner) is dict and len(owner) <= MAX_ITEMS and isinstance(key, str | int | enum.Enum):
        return owner.get(key, UNKNOWN)
    return UNKNOWN


def translate(unit: Any, value: Any) -> Any:
    """What stands for `value` in compiled code."""
    if isinstance(value, enum.Enum):
        return int(value) if isinstance(value, int) else symbol(value)
    if (
        type(value) in _UNCHANGED
        or isinstance(value, np.number)
        or (type(value) is int and abs(value) < 2**63)
    ):
        return value
    if type(value) is str:
        return symbol(value)
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return np.array(value, order="C")
    if (isinstance(value, tuple) or type(value) in (list, frozenset)) and len(value) <= MAX_SEQUENCE_LENGTH:
        items = [unit.constant(member) for member in value]
        if type(value) is tuple and all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if function := python_function(value.__func__ if type(value) is staticmethod else value):
        return TypedConstant(Operation(function.__name__, unit.planner(function), is_function=True))
    if isinstance(value, Unsubstituted):
        return value.function
    if is_helper_class(value):
        return TypedConstant(Operation(value.__name__, unit.instance_type(value).plan_creation))
    if is_helper_class(type(value)):
        slots = tuple(Slot(name, 0, Constant(item)) for name, item in own_attributes(value).items())
        return TypedConstant(unit.block_type(ObjectRecord(type(value), slots, 0)))
    if is_library(value) and value in REPLACEMENTS:
        return REPLACEMENTS[value]
    if is_library(value) and value in SUBSTITUTES:
        return TypedConstant(unit.substitute(value))
    if is_library(value) and value in C_FUNCTIONS:
        return TypedConstant(c_function(C_FUNCTIONS[value], len(inspect.signature(value).parameters)))
    return value if _numba_may_use(value) else TypedConstant(Unusable(_refusal(value)))


def _numba_may_use(value: Any) -> bool:
    if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
        return True
    module = getattr(value, "__module__", None) or ""
    is_method = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    # Numba's random numbers are not NumPy's: they would ignore a seed. Its `print` needs the interpreter.
    if isinstance(value, ModuleType) or is_method or value is print or "random" in module:
        return False
    if value is isinstance or value is type:  # a variable that is an int and later a float is always a float
        return False
    if not is_library(value) and not (module.startswith("numba.") and hasattr(value, "__name__")):
        return False
    try:
        cpu_target.typing_context.resolve_value_type(value)
    except ValueError:
        return False
    return True


def _refusal(value: Any) -> str:
    if value is ir.UNDEFINED:
        return "a name is not defined"
    name = getattr(value, "__name__", None)
    subject = name if isinstance(name, str) else f"this {type(value).__name__}"
    source = getattr(value, "__self__", value)
    module = f"{getattr(value, '__module__', '')} {type(source).__module__}"
    advice = next((text for part, text in _ADVICE.items() if part in module), "")
    return f"compiled code cannot use {subject} here{advice}"
