"""Everything that a block's code depends on, found from the live objects, so that no edit can go unnoticed.

The search follows functions to the globals that they name. Of a class, module or plain object it takes every
attribute whose name occurs anywhere in the code found. That covers all that the compiler may read.
"""

import enum
import functools
import hashlib
import sys
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from fmuloop._support.files import digest
from fmuloop.blocks.forms import ArrayHeader, Constant, Form, ObjectRecord, Scalar, SharedObject
from fmuloop.blocks.instances import CastOnAssignment, is_block_class
from fmuloop.blocks.objects import (
    LITERALS,
    is_frozen,
    is_helper_class,
    is_library,
    is_namespace,
    namespace_of,
    python_function,
)
from fmuloop.blocks.usage import global_names

MAX_FUNCTIONS = 1000
MAX_ITEMS = 10_000

_CONSTRUCTORS = ("__init__", "__post_init__")
"""Followed only for a class that the code names. Those of other objects have already run."""


@functools.cache
def compiler_key() -> str:
    """Covers the source of this package, which decides what any block compiles to."""
    return digest(*(source.read_bytes() for source in sorted(Path(__file__).parent.rglob("*.py"))))


class Dependencies:
    """What the `step` of the block in `record` reaches."""

    def __init__(self, record: ObjectRecord) -> None:
        self.functions: list[FunctionType] = []
        self.is_complete = True
        self.uses_numpy = False
        self._names = {"__call__"}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._namespaces: list[tuple[Any, set[str]]] = []
        self._parts: list[str] = []
        self._add_form(record)
        self.key = self.include("step")
        self.objects = [value for _, value in self._seen.values()]
        """Those that compiled code could take as constants."""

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
        if isinstance(form, ObjectRecord):
            self._add(form.kind, may_be_called=False)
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
            self._parts.append(f"{form.kind.__name__} {form.may_widen} {form.may_be_absent}")
            if form.choices:
                self._add(form.choices)
        elif isinstance(form, SharedObject):
            self._parts.append("link")
            self._add_form(form.target)
        else:
            self._parts.append(repr(form))
            self.uses_numpy |= not (isinstance(form, ArrayHeader) and form.is_list)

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

    def _add(self, value: Any, *, may_be_called: bool = True) -> None:
        add, kind = self._parts.append, type(value)
        self.uses_numpy |= kind.__module__.startswith("numpy")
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
        if may_be_called and is_helper_class(value):
            for table in namespace_of(value):
                self._add(tuple(python_function(table.get(name)) for name in _CONSTRUCTORS))

    def _add_object(self, value: Any) -> None:
        add, kind = self._parts.append, type(value)
        if function := python_function(value):
            self._add_function(function)
        elif is_library(value):
            self.uses_numpy |= (getattr(value, "__module__", None) or value.__name__).startswith("numpy")
            add(f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}")
        elif isinstance(value, enum.Enum):
            add(value.name)
            self._add((value.value, kind))
        elif kind is np.ndarray:
            add(f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}")
        elif kind in (list, dict, frozenset) and len(value) <= MAX_ITEMS:
            add(kind.__name__)
            self._add(tuple(value.items() if kind is dict else value))
        elif kind is MethodType:
            add("method")
            self._add((value.__func__, value.__self__))
        elif kind is functools.partial:
            add("partial")
            self._add((value.func, value.args, value.keywords))
        elif kind in (staticmethod, classmethod):
            add(kind.__name__)
            self._add(value.__func__)
        elif kind is property:
            add("property")
            self._add((value.fget, value.fset))
        elif is_namespace(value):
            add(f"namespace {getattr(value, '_fields', '')} {is_block_class(value)} {is_frozen(value)}")
            if is_helper_class(kind):
                self._add(kind, may_be_called=False)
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
        self._names.update(name for name in names if name not in _CONSTRUCTORS)
        self._add(function.__defaults__)
        self._add(function.__kwdefaults__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                self._add(cell.cell_contents, may_be_called=name != "__class__")  # that is for `super()`
            except ValueError:  # the variable is not assigned yet
                self._parts.append("empty")
        for name in global_names(function.__code__):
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
