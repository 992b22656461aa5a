"""Where a block's values lie in its memory, which is all that compiled code, the master and an FMU see of it.

The memory holds a header, the block's record, its helper objects, and then the homes of the arrays' elements.
A record gives only an array's place and shape, so the code does not depend on any array's size.
"""

import enum
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop._support.native.callbacks import HEADER_WORDS
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import DTYPES, NUMBER_TYPES, Field
from fmuloop.blocks.forms import (
    KINDS,
    Absent,
    ArrayHeader,
    Constant,
    Form,
    GeneratorState,
    ObjectRecord,
    Scalar,
    SharedObject,
    Slot,
)
from fmuloop.blocks.instances import attributes, fields_of, is_block
from fmuloop.blocks.objects import class_attributes, is_helper_class, own_attributes
from fmuloop.blocks.usage import Usage, assigned_on_self

HEADER_BYTES = HEADER_WORDS * WORD
MAX_SEQUENCE_LENGTH = 256


class Header(enum.IntEnum):
    """The header's words, as compiled code uses them. All are zero in an exported FMU."""

    BACKUP_OFFSET = 0
    BACKUP_SIZE = 1
    HAS_FALLBACK = 2
    IS_INTERPRETED = 3


class Location(NamedTuple):
    """Where one value lies, and what it was after `setup`."""

    path: str
    owner: Any
    """A block or a helper object. None for an item of a tuple or list."""
    slot: Slot
    offset: int
    value: Any


class Layout:
    """The layout of a block that is set up, for a `step` with this `usage`.

    `pinned` has the ids of the objects that must stay constants, and `shared` those of the shared arrays.
    """

    def __init__(self, block: Any, usage: Usage, pinned: Collection[int], shared: Collection[int]) -> None:
        self.block, self.usage, self._pinned, self._shared = block, usage, pinned, shared
        self.blocks: dict[str, Any] = {}
        self.numbers: list[Location] = []
        self.arrays: list[Location] = []
        self.links: list[Location] = []
        self.records: dict[int, ObjectRecord] = {}
        """By the id of the block or helper object."""
        self.unplaceable: set[int] = set()
        """The ids of objects that refer to themselves, and of changing lists with several holders."""
        self._lists: dict[int, bool] = {}
        self._linked: dict[int, tuple[Any, ObjectRecord | GeneratorState, list[list[Location]]] | None] = {}
        self.record = self._place_block(block, "", HEADER_BYTES)
        self.size = HEADER_BYTES + self.record.size
        self.linked: dict[int, tuple[Any, int]] = {}
        """Each helper object and random generator with its offset, by its id."""
        for value, form, locations in filter(None, self._linked.values()):
            self.linked[id(value)] = value, self.size
            for found, own in zip((self.numbers, self.arrays, self.links), locations, strict=True):
                found += [each._replace(offset=self.size + each.offset) for each in own]
            self.size += form.size

    def is_input(self, location: Location) -> bool:
        declared = fields_of(self.block).get(location.slot.name) if location.owner is self.block else None
        return declared is not None and declared.role == "input"

    def changing_objects(self) -> set[int]:
        """The ids of the objects, other than blocks and arrays, whose state is in the memory."""
        return {*self.linked, *(key for key, is_changed in self._lists.items() if is_changed)}

    def _place_block(self, block: Any, path: str, start: int) -> ObjectRecord:
        if id(block) in self.records:
            raise InputError(
                f"{path[:-1]}: this {type(block).__name__} is in use elsewhere too. Give each place its own."
            )
        self.blocks[path] = block
        self.records[id(block)] = ObjectRecord(type(block), (), 0)
        return self._place_object(block, dict(attributes(block)), fields_of(block), path, start)

    def _place_object(
        self, owner: Any, values: dict[str, Any], fields: dict[str, Field], path: str, start: int
    ) -> ObjectRecord:
        of_class = class_attributes(type(owner))
        # `self.count += 1` may start from the class's `count = 0`.
        added = {
            name: value
            for name, value in of_class.items()
            if name in self.usage.assigned and type(value) in NUMBER_TYPES
        }
        for name, method in of_class.items():
            if type(method) is FunctionType and (name in self.usage.names or name in ("step", "__call__")):
                new = (each for each in assigned_on_self(method.__code__) if each not in of_class)
                added |= {each: Absent.UNASSIGNED for each in new if each in self.usage.assigned}
        values = values | {name: value for name, value in added.items() if name not in values}
        members = ((name, path + name, value) for name, value in values.items())
        record = self.records[id(owner)] = self._place(type(owner), owner, members, fields, start)
        return record

    def _place(
        self, kind: type, owner: Any, members: Iterable[tuple[str, str, Any]], fields: Any, start: int
    ) -> ObjectRecord:
        slots, size = [], 0
        for name, path, value in members:
            form = self._form(value, name, fields.get(name), path, start + size)
            slots.append(slot := Slot(name, size, form, name in fields))
            lists: dict[type, Any] = {
                Scalar: self.numbers,
                ArrayHeader: self.arrays,
                SharedObject: self.links,
            }
            lists.get(type(form), []).append(Location(path, owner, slot, start + size, value))
            size += form.size
        return ObjectRecord(kind, tuple(slots), size)

    def _form(self, value: Any, name: str, declared: Field | None, path: str, start: int) -> Form:
        kind, is_used = type(value), not name or name in self.usage.names
        if declared and declared.choices and value is not None:
            return Scalar(int, declared.choices)
        if value is Absent.UNASSIGNED or (value is None and not declared and name in self.usage.assigned):
            return Scalar(bool, may_widen=True, may_be_absent=True)
        if _is_number(value):
            return Scalar(NUMBER_TYPES[kind], may_widen=not declared and name in self.usage.assigned)
        if kind is np.ndarray and value.ndim and value.dtype in DTYPES.values():
            is_shared = id(value) in self._shared or not (
                value.flags.writeable and (name or value.flags.carray)
            )
            kind = NUMBER_TYPES[value.dtype.type]
            return ArrayHeader(kind, value.ndim, name in self.usage.rebound, is_shared=is_shared)
        if is_block(value):
            is_in_helper = None in self._linked.values()
            return Constant(value) if is_in_helper else self._place_block(value, f"{path}.", start)
        if id(value) in self._pinned:
            return Constant(value)
        if kind is list and (form := self._changing_list(value, name, declared)):
            return form
        if kind in (tuple, list) and value and (len(value) <= MAX_SEQUENCE_LENGTH or is_block(value[0])):
            items = (("", f"{path}[{index}]", item) for index, item in enumerate(value))
            return self._place(tuple, None, items, {}, start)
        if is_used and self.usage.names and (is_helper_class(kind) or _is_pcg64(value)):
            return self._link(value, path)
        return Constant(value)

    def _changing_list(self, items: list[Any], name: str, declared: Field | None) -> ArrayHeader | None:
        # A list that only grows can have no home.
        is_changed = not declared and (name in self.usage.rebound or name in self.usage.edited)
        kinds = {NUMBER_TYPES[type(item)] if _is_number(item) else object for item in items}
        is_changed = (
            is_changed and bool(kinds) and kinds <= set(KINDS) and (kinds == {bool} or bool not in kinds)
        )
        if id(items) in self._lists and (is_changed or self._lists[id(items)]):
            self.unplaceable.add(id(items))
        self._lists[id(items)] = is_changed
        return ArrayHeader(max(kinds, key=KINDS.index), 1, is_list=True) if is_changed else None

    def _link(self, value: Any, path: str) -> Form:
        if id(value) not in self._linked:
            self._linked[id(value)] = None  # until it is complete
            outer = self.numbers, self.arrays, self.links
            self.numbers, self.arrays, self.links = [], [], []
            form: ObjectRecord | GeneratorState = GeneratorState()
            if not _is_pcg64(value):
                used = {
                    name: item for name, item in own_attributes(value).items() if name in self.usage.names
                }
                form = self._place_object(value, used, {}, f"{path}.", 0)
            self._linked[id(value)] = value, form, [self.numbers, self.arrays, self.links]
            self.numbers, self.arrays, self.links = outer
        if (linked := self._linked[id(value)]) is None:
            self.unplaceable.add(id(value))
            return Constant(value)
        return SharedObject(linked[1])

    def constants(self) -> Iterator[Any]:
        """The values that the step names but that have no place in the memory."""
        waiting = list(self.records.values())
        for record in waiting:
            for name, _, form, _ in record.slots:
                if not name or name in self.usage.names:
                    if isinstance(form, Constant):
                        yield form.value
                    elif isinstance(form, ObjectRecord) and form.kind is tuple:
                        waiting.append(form)


def _is_number(value: Any) -> bool:
    return type(value) in NUMBER_TYPES and (type(value) is not int or abs(value) < 2**63)


def _is_pcg64(value: Any) -> bool:
    # By name, because importing numpy.random takes time.
    is_generator = (type(value).__module__, type(value).__name__) == ("numpy.random._generator", "Generator")
    return is_generator and type(value.bit_generator) is np.random.PCG64
