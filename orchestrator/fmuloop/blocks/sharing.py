"""Lay out a block so that objects which are shared after `setup` still behave as shared.

The memory holds copies. So an object that the step can also reach as a constant stays a constant, and an
array that overlaps another is read-only in compiled code.
"""

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import combinations
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.blocks.dependencies import Dependencies
from fmuloop.blocks.instances import is_block
from fmuloop.blocks.layout import Layout, Location
from fmuloop.blocks.objects import LITERALS
from fmuloop.blocks.usage import Usage, usage_of

MAX_OBJECTS = 100_000


def lay_out(block: Any) -> tuple[Layout, Dependencies]:
    """The layout depends on what the step does, and the step's code is found through the layout."""
    layout = Layout(block, Usage(), (), ())
    dependencies = Dependencies(layout.record)
    usage = usage_of(dependencies.functions)
    pinned: set[int] = set()
    shared: set[int] = set()
    while True:
        before, layout = layout, Layout(block, usage, pinned, shared)
        if _structure(layout) != _structure(before):
            dependencies = Dependencies(layout.record)
        reached = {id(value): value for value in dependencies.objects}
        more_pinned = layout.unplaceable | (layout.changing_objects() & reached.keys())
        more_shared = _shared_arrays(layout, reached.values())
        if more_pinned <= pinned and more_shared <= shared:
            return layout, dependencies
        pinned, shared = pinned | more_pinned, shared | more_shared


def _structure(layout: Layout) -> list[Any]:
    values = (*layout.numbers, *layout.arrays)
    return [[each.slot for each in values], [each.offset for each in layout.links]]


def _shared_arrays(layout: Layout, reached: Iterable[Any]) -> set[int]:
    placed = [each for each in layout.arrays if isinstance(each.value, np.ndarray)]
    placed = [each for each in placed if not each.slot.name or each.slot.name in layout.usage.names]
    if not placed:
        return set()
    by_base: dict[int, list[tuple[Any, Location | None]]] = {}
    constant = [*layout.constants(), *(value for value in reached if type(value) is np.ndarray)]
    others = ((array, None) for array in _arrays_in(constant))
    for array, location in (*((each.value, each) for each in placed), *others):
        base = array.base if isinstance(array.base, np.ndarray) else array
        by_base.setdefault(id(base), []).append((array, location))
    shared: set[int] = set()
    for group in by_base.values():
        for (first, location), (second, other) in combinations(group, 2):
            if location and np.shares_memory(first, second):
                shared |= {id(first), id(second)}
                for port in filter(layout.is_input, filter(None, (location, other))):
                    raise InputError(
                        f"{port.path}: setup keeps a view of this input, which would never get new values. "
                        f"Use {port.path} itself in step."
                    )
    return shared


def _arrays_in(values: Iterable[Any]) -> Iterator[Any]:
    waiting, seen = deque(values), set[int]()
    while waiting and len(seen) < MAX_OBJECTS:
        value = waiting.popleft()
        if (
            type(value) in LITERALS
            or id(value) in seen
            or isinstance(value, type | ModuleType | FunctionType)
        ):
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, list | tuple | deque | dict):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, MethodType):
            waiting.append(value.__self__)
        elif isinstance(value, functools.partial):
            waiting.extend((*value.args, *value.keywords.values()))
        elif not is_block(value):
            waiting.extend(getattr(value, "__dict__", {}).values())
