"""Save and restore what an interpreted `step` can change outside the block's memory.

Objects are restored in place wherever possible. So aliases, array views, closures and bound methods still
refer to the right objects afterwards. Any other object is replaced by a deep copy.
"""

import copy
import dis
import enum
import functools
import logging
import random
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.blocks.instances import attributes, is_block, values_of
from fmuloop.blocks.memory import Memory
from fmuloop.blocks.objects import LITERALS, is_library, is_plain_class, slot_names
from fmuloop.blocks.tracebacks import is_installed
from fmuloop.blocks.usage import global_names, nested_code

Substitute = Callable[[Any], Any]
"""Gives the object that now stands for a saved one."""

_MISSING: Any = object()
_STATELESS = (enum.Enum, np.generic, np.ufunc, np.dtype, logging.Logger, property, type(np.sum))


class PythonState:
    """`functions` are those that `step` reaches."""

    def __init__(self, memory: Memory, functions: Iterable[FunctionType]) -> None:
        self._words = memory.words
        self._restorers: list[Callable[[Substitute], object]] = []
        self._in_place: dict[int, Any] = {}
        self._opaque: dict[int, tuple[str, Any]] = {}
        self._waiting: deque[tuple[str, Any]] = deque([("", memory.layout.block)])
        self._names = memory.layout.usage.names
        self._visit((function.__name__, function) for function in functions)
        while self._waiting:
            path, value = self._waiting.popleft()
            if id(value) not in self._in_place and id(value) not in self._opaque:
                if self._save(path, value):
                    self._in_place[id(value)] = value
                else:
                    self._opaque[id(value)] = path, value
        memo = dict(self._in_place)
        self._copies = {key: _deep_copy(path, value, memo) for key, (path, value) in self._opaque.items()}

    def restore(self) -> None:
        copies = copy.deepcopy(self._copies, dict(self._in_place))

        def substitute(value: Any) -> Any:
            if copies and type(value) is tuple:
                items = tuple(map(substitute, value))
                return value if all(new is old for new, old in zip(items, value, strict=True)) else items
            return copies.get(id(value), value)

        for restorer in self._restorers:
            restorer(substitute)

    def _visit(self, named: Iterable[tuple[str, Any]]) -> None:
        self._waiting.extend((path, value) for path, value in named if type(value) not in LITERALS)

    def _save(self, path: str, value: Any) -> bool:
        """Whether `value` can be restored in place."""
        add = self._restorers.append
        if is_block(value):
            self._save_dict(values_of(value))
            self._visit((f"{path}.{name}".lstrip("."), item) for name, item in attributes(value))
            self._visit([(type(value).__name__, type(value))])
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            if value.flags.writeable and not np.may_share_memory(value, self._words):
                elements = value.copy()
                add(lambda _: np.copyto(value, elements))
        elif isinstance(value, list | deque | set | bytearray | tuple | frozenset):
            self._save_collection(path, value)
        elif isinstance(value, dict):
            self._save_dict(value)
            self._visit((f"{path}[{key!r}]", item) for key, item in value.items())
            self._save_attributes(path, value)
        elif isinstance(value, np.random.Generator):
            self._visit([(path, value.bit_generator)])
        elif isinstance(value, np.random.BitGenerator):
            bits = value.state
            add(lambda _: setattr(value, "state", bits))
        elif isinstance(value, np.random.RandomState):
            legacy = value.get_state(legacy=False)
            add(lambda _: value.set_state(legacy))
        elif type(value) is random.Random:
            state = value.getstate()
            add(lambda _: value.setstate(state))
        elif isinstance(value, FunctionType):
            self._save_function(value)
        elif isinstance(value, MethodType | BuiltinFunctionType):
            self._visit([(path, value.__self__), (path, getattr(value, "__func__", None))])
        elif isinstance(value, functools.partial):
            self._visit((path, part) for part in (value.func, value.args, value.keywords))
        elif isinstance(value, CellType):
            self._save_named(path, value, ["cell_contents"])
        elif isinstance(value, ModuleType | type):
            self._save_namespace(value)
        elif not isinstance(value, _STATELESS):
            if not is_plain_class(type(value)) or hasattr(value, "__deepcopy__"):
                return False
            self._save_attributes(path, value)
        return True

    def _save_dict(self, table: dict[Any, Any]) -> None:
        items = list(table.items())

        def restore(substitute: Substitute) -> None:
            table.clear()
            for key, item in items:
                table[key] = substitute(item)

        self._restorers.append(restore)

    def _save_collection(self, path: str, collection: Any) -> None:
        items = list(collection)

        def restore(substitute: Substitute) -> None:
            collection.clear()
            (collection.update if isinstance(collection, set) else collection.extend)(map(substitute, items))

        if not isinstance(collection, tuple | frozenset):
            self._restorers.append(restore)
        self._visit((f"{path}[{k}]", item) for k, item in enumerate(items) if type(item) not in LITERALS)
        self._save_attributes(path, collection)

    def _save_attributes(self, path: str, owner: Any) -> None:
        if isinstance(table := getattr(owner, "__dict__", None), dict):
            self._save_dict(table)
            self._visit((f"{path}.{name}", item) for name, item in table.items())
        self._save_named(path, owner, slot_names(type(owner)))
        self._visit([(type(owner).__name__, type(owner))])

    def _save_named(self, path: str, owner: Any, names: Iterable[str]) -> None:
        saved = {name: _attribute(owner, name) for name in names}
        assign: Any = setattr if isinstance(owner, type) else object.__setattr__  # past a frozen dataclass

        def restore(substitute: Substitute) -> None:
            for name, item in saved.items():
                if _attribute(owner, name) is not (new := substitute(item)):
                    delattr(owner, name) if new is _MISSING else assign(owner, name, new)

        if saved:
            self._restorers.append(restore)
            self._visit((f"{path}.{name}", item) for name, item in saved.items() if item is not _MISSING)

    def _save_namespace(self, owner: ModuleType | type) -> None:
        if owner is random:
            self._visit([("random", random.random)])
        elif owner is np.random:
            self._visit([("numpy.random", np.random.mtrand._rand)])
        elif not is_library(owner) and not is_installed(getattr(owner, "__file__", None) or ""):
            for base in owner.__mro__ if isinstance(owner, type) else [owner]:
                table = {} if is_library(base) else vars(base)
                names = (name for name in self._names & table.keys() if not hasattr(table[name], "__get__"))
                self._save_named(base.__name__, base, sorted(names))

    def _save_function(self, function: FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if is_library(function) or is_installed(function.__code__.co_filename):
            return
        self._visit([*cells, (function.__name__, function.__defaults__), (function.__name__, vars(function))])
        scope = function.__globals__
        instructions = [
            each for code in nested_code(function.__code__) for each in dis.get_instructions(code)
        ]
        saved = {name: scope[name] for name in global_names(function.__code__) if name in scope}
        self._restorers.append(lambda substitute: scope.update({k: substitute(v) for k, v in saved.items()}))
        self._visit(saved.items())
        self._visit((module.__name__, module) for module in _random_modules(instructions, scope))


def _random_modules(instructions: list[dis.Instruction], scope: Mapping[str, Any]) -> set[ModuleType]:
    """The modules whose global generator the code uses, other than by the module's own name."""
    found: set[ModuleType] = set()
    for before, this in pairwise(instructions):
        if this.opname == "IMPORT_NAME" and (this.argval == "random" or this.argval.startswith("numpy")):
            found.add(random if this.argval == "random" else np.random)
        elif this.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            of_numpy = before.opname == "LOAD_GLOBAL" and scope.get(before.argval) is np
            if (of_numpy and this.argval == "random") or this.argval == "rvs":  # SciPy's distributions
                found.add(np.random)
    return found


def _attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except (AttributeError, ValueError):  # an empty slot, or an empty cell
        return _MISSING


def _deep_copy(path: str, value: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(value, memo)
    except Exception as error:
        raise InputError(
            f"{path} holds a {type(value).__name__}, which cannot be copied for a snapshot ({error}). "
            "Keep its state in numbers, arrays, lists or plain objects."
        ) from None
