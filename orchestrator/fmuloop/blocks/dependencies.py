"""Everything that a block's code depends on, found from the live objects, so that no edit can go unnoticed.

The search follows functions to the globals that they name. Of a class, module or plain object it takes every
attribute whose name occurs anywhere in the code found. That covers all that the compiler may read.
"""

import builtins
import enum
import functools
import hashlib
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from fmuloop._support.files import digest
from fmuloop.blocks.instances import CastOnAssignment, is_block, is_block_class
from fmuloop.blocks.layout import BlockRecord, Constant, Form, Scalar

MAX_FUNCTIONS = 1000
MAX_ITEMS = 10_000

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"numpy", "scipy", "numba"}
LITERALS = (float, int, bool, complex, str, bytes, range, type(None), type(...))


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


def is_namespace(value: Any) -> bool:
    """Whether the attributes of `value` are followed, so that compiled code may take them as constants."""
    if isinstance(value, ModuleType | type):
        return not is_library(value)
    is_plain = hasattr(value, "__dict__") or hasattr(value, "__dataclass_fields__")
    is_own = type(value) is SimpleNamespace or not is_library(type(value))
    return is_plain and is_own and not callable(value) and not is_block(value)


def is_plain_object(value: Any) -> bool:
    """Whether all the state of `value` is in its attributes, with none hidden in C code."""
    kind: Any = type(value)
    has_attributes = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
    return kind is SimpleNamespace or (has_attributes and kind.__new__ is object.__new__)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def namespace_of(value: Any) -> list[Any]:
    """The dicts in which Python looks for an attribute of `value`, in order."""
    if isinstance(value, type):
        return [vars(base) for base in value.__mro__ if not is_library(base)]
    if isinstance(value, ModuleType):
        return [vars(value)]
    own = getattr(value, "__dict__", None) or {
        name: getattr(value, name) for name in getattr(value, "__dataclass_fields__", ())
    }
    return [own, *namespace_of(type(value))]


def python_function(value: Any) -> FunctionType | None:
    """The user's function that `value` is, or that is wrapped in `numba.njit` or as a kernel."""
    if type(value).__name__ in ("CPUDispatcher", "_Intrinsic"):
        value = getattr(value, "py_func", None)
    return value if type(value) is FunctionType and not is_library(value) else None


class Dependencies:
    """What the `step` of the block in `record` reaches."""

    def __init__(self, record: BlockRecord) -> None:
        self.functions: list[FunctionType] = []
        self.is_complete = True
        self._names: set[str] = set()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._namespaces: list[tuple[Any, set[str]]] = []
        self._parts: list[str] = []
        self._add_form(record)
        self.key = self.include("step")
        self.names = frozenset(self._names)
        """Of all the attributes that compiled code could read."""

    def include(self, method: str) -> str:
        """Follow this method too, and return a digest of all that has been found."""
        self._names.add(method)
        self._follow_names()
        return digest(sys.version, np.__version__, "\n".join(self._parts))

    @property
    def positions(self) -> str:
        """Changes if any of the code moves to another line or file, which `key` ignores."""
        codes = (function.__code__ for function in self.functions)
        return digest(*(ascii((code.co_filename, code.co_firstlineno, code.co_linetable)) for code in codes))

    def _add_form(self, form: Form) -> None:
        if isinstance(form, BlockRecord):
            self._add(form.kind)
            constants = {}
            for slot in form.slots:
                if isinstance(slot.form, Constant) and slot.name:
                    constants[slot.name] = slot.form.value
                self._parts.append(f"{slot.name} {slot.offset} {slot.declared}")
                if not (isinstance(slot.form, Constant) and slot.name):
                    self._add_form(slot.form)
            self._parts.append("end")
            if constants:
                self._namespaces.append(([constants], set()))
        elif isinstance(form, Constant):
            self._add(form.value)
        elif isinstance(form, Scalar):
            self._parts.append(form.kind.__name__)
            if form.choices:
                self._add(form.choices)
        else:
            self._parts.append(f"{form.kind.__name__}[{form.dimensions}]")

    def _follow_names(self) -> None:
        progress = True
        while progress:
            progress = False
            for number, (tables, done) in enumerate(self._namespaces):
                fresh = self._names - done
                done |= fresh
                progress |= bool(fresh)
                for depth, table in enumerate(tables):
                    for name in sorted(table.keys() & fresh):
                        self._parts.append(f"{number}.{depth}.{name}")
                        self._add(table[name])

    def _add(self, value: Any) -> None:
        add, kind = self._parts.append, type(value)
        if kind in LITERALS or isinstance(value, np.generic):
            add(ascii(value))
        elif id(value) in self._seen:
            add(f"@{self._seen[id(value)][0]}")
        elif isinstance(value, tuple):
            add(f"tuple {len(value)} {getattr(value, '_fields', '')}")
            for item in value:
                self._add(item)
        elif kind is not CastOnAssignment:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        add, kind = self._parts.append, type(value)
        if function := python_function(value):
            self._add_function(function)
        elif is_library(value):
            add(f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}")
        elif isinstance(value, enum.Enum):
            add(value.name)
            self._add((value.value, kind))
        elif kind is np.ndarray:
            add(f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}")
        elif kind in (list, dict, frozenset) and len(value) <= MAX_ITEMS:
            add(kind.__name__)
            self._add(tuple(value.items() if kind is dict else value))
        elif kind is staticmethod:
            add(kind.__name__)
            self._add(value.__func__)
        elif kind is property:
            add("property")
            self._add((value.fget, value.fset))
        elif is_namespace(value):
            add(f"namespace {getattr(value, '_fields', '')} {is_block_class(value)}")
            self._namespaces.append((namespace_of(value), set()))
            if isinstance(value, enum.EnumMeta):
                self._add(tuple(value.__members__.items()))
            elif isinstance(value, type) and issubclass(value, tuple):
                self._add(getattr(value, "_field_defaults", None))
        else:
            add(f"opaque {kind.__qualname__}")

    def _add_function(self, function: FunctionType) -> None:
        if len(self.functions) == MAX_FUNCTIONS:
            self.is_complete = False
            return
        self.functions.append(function)
        key, names = _summarise(function.__code__)
        self._parts.append(key)
        self._names.update(names)
        self._add(function.__defaults__)
        self._add(function.__kwdefaults__)
        for cell in function.__closure__ or ():
            try:
                self._add(cell.cell_contents)
            except ValueError:  # the variable is not assigned yet
                self._parts.append("empty")
        for name in names:
            if name in function.__globals__:
                self._parts.append(name)
                self._add(function.__globals__[name])


@functools.lru_cache(maxsize=4096)
def _summarise(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """A digest of the code, and the global and attribute names in it."""
    parts = [code.co_code, code.co_exceptiontable]
    names = dict.fromkeys(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            key, inner = _summarise(constant)
            names |= dict.fromkeys(inner)
            parts.append(key.encode())
        else:
            text = sorted(map(ascii, constant)) if isinstance(constant, frozenset) else constant
            parts.append(ascii(text).encode())
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return digest(*parts, ascii((signature, code.co_names, code.co_varnames, code.co_freevars))), tuple(names)
