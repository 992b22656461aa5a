"""What kind of Python object a value is, as far as the engines need to know."""

import builtins
import enum
import sys
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from fmuloop.blocks.instances import is_block, is_block_class

LITERALS = (float, int, bool, complex, str, bytes, range, type(None), type(...))

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"numpy", "scipy", "numba"}


def is_library(value: Any) -> bool:
    """Whether a module, class or function is Python's or NumPy's: Numba knows it by name, or not at all."""
    if isinstance(value, ModuleType):
        module = value.__name__
    elif isinstance(value, np.ufunc):
        return True
    elif isinstance(value, type | FunctionType | BuiltinFunctionType | type(np.sum)):
        module = getattr(value, "__module__", None) or "builtins"
        if module == "builtins" and isinstance(value, type | FunctionType):
            return getattr(builtins, value.__name__, None) is value  # or else it came from a bare `exec`
    else:
        return False
    return module.partition(".")[0] in _LIBRARIES


def is_plain_class(kind: Any) -> bool:
    """Whether all the state of an instance is in its attributes, with none hidden in C code."""
    has_attributes = bool(kind.__dictoffset__) or hasattr(kind, "__slots__")
    return kind is SimpleNamespace or (has_attributes and kind.__new__ is object.__new__)


def is_helper_class(kind: Any) -> bool:
    """Whether `kind` is a plain class of the user's, with Python's usual attribute access."""
    if kind is SimpleNamespace:
        return True
    if not isinstance(kind, type) or is_library(kind) or is_block_class(kind) or not is_plain_class(kind):
        return False
    hooks = {"__getattr__", "__getattribute__", "__del__", *(() if is_frozen(kind) else ["__setattr__"])}
    return not any(hooks & vars(base).keys() for base in kind.__mro__[:-1])


def is_frozen(kind: Any) -> bool:
    return bool(getattr(getattr(kind, "__dataclass_params__", None), "frozen", False))


def is_namespace(value: Any) -> bool:
    """Whether the attributes of `value` are followed, so that compiled code may take them as constants."""
    if isinstance(value, ModuleType | type):
        return not is_library(value)
    if is_helper_class(type(value)):
        return True
    is_own = hasattr(value, "__dict__") and not is_library(type(value)) and not isinstance(value, enum.Enum)
    return is_own and not callable(value) and not is_block(value)


def slot_names(kind: type) -> list[str]:
    slotted = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for table in slotted for name, each in table.items() if type(each) is MemberDescriptorType]


def own_attributes(value: Any) -> dict[str, Any]:
    """Those of the instance itself, except any that a property of its class hides."""
    kind = type(value)
    found = (vars(value) if kind.__dictoffset__ else {}) | {
        name: getattr(value, name) for name in slot_names(kind) if hasattr(value, name)
    }
    return {name: item for name, item in found.items() if not isinstance(getattr(kind, name, None), property)}


def namespace_of(value: Any) -> list[Any]:
    """The dicts in which Python looks for an attribute of `value`, in order."""
    if isinstance(value, type):
        return [vars(base) for base in value.__mro__ if not is_library(base)]
    if isinstance(value, ModuleType):
        return [vars(value)]
    return [own_attributes(value), *namespace_of(type(value))]


def class_attributes(kind: type) -> dict[str, Any]:
    return {name: value for table in reversed(namespace_of(kind)) for name, value in table.items()}


def python_function(value: Any) -> FunctionType | None:
    """The user's function that `value` is, or that is wrapped in `numba.njit` or as a kernel."""
    if type(value).__name__ in ("CPUDispatcher", "_Intrinsic"):
        value = getattr(value, "py_func", None)
    return value if type(value) is FunctionType and not is_library(value) else None
