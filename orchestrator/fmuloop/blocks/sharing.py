"""Find arrays that share elements after `setup`. Moving one into the block's memory would separate them."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.blocks.fields import NUMBER_TYPES
from fmuloop.blocks.instances import attributes, children, fields_of, is_block

MAX_DEPTH = 3
"""How far to look into lists, dicts and plain objects."""


def shared_arrays(block: Any) -> set[int]:
    """The ids of the undeclared arrays that must stay where they are. A declared one has to move."""
    by_owner: dict[int, list[tuple[str, str, Any]]] = {}
    for path, role, array in _arrays_of_block(block, "", set()):
        owner = array.base if isinstance(array.base, np.ndarray) else array
        by_owner.setdefault(id(owner), []).append((role, path, array))
    shared: set[int] = set()
    for group in by_owner.values():
        group.sort(key=lambda entry: not entry[0])
        role, path, _ = group[0]
        if len(group) == 1 or role == "parameter":
            continue
        if role:
            raise InputError(
                f"{group[1][1]}: setup made this share its elements with the {role} {path}, which it "
                f"cannot follow. Use {path} itself in step, or keep a .copy()."
            )
        arrays = [array for _, _, array in group]
        if any(np.shares_memory(*pair) for pair in combinations(arrays, 2)):
            shared.update(map(id, arrays))
    return shared


def _arrays_of_block(block: Any, path: str, seen: set[int]) -> Iterator[tuple[str, str, Any]]:
    """Each array's path, its role if it is a declared field, and the array."""
    seen.add(id(block))
    fields = fields_of(block)
    for name, value in attributes(block):
        role = fields[name].role if name in fields and fields[name].is_array else ""
        yield from ((where, role, array) for where, array in _arrays_in(value, path + name, MAX_DEPTH))
    for name, child in children(block):
        if id(child) not in seen:
            yield from _arrays_of_block(child, f"{path}{name}.", seen)


def _arrays_in(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray):
        yield path, value
    elif not depth or type(value) in NUMBER_TYPES or is_block(value):
        return
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if type(item) not in NUMBER_TYPES:
                yield from _arrays_in(item, f"{path}[{key!r}]", depth - 1)
    elif not isinstance(value, type | type(np)):
        for name, item in getattr(value, "__dict__", {}).items():
            yield from _arrays_in(item, f"{path}.{name}", depth - 1)
