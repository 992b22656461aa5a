"""Where a block's values lie in its memory, which is all that compiled code, the master and an FMU see of it.

The memory holds a header, then every scalar, then the arrays' elements, smallest array first. Among the
scalars an array has only its place and its shape, so the code does not depend on any array's size.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop._support.native.callbacks import HEADER_WORDS
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import DTYPES, NUMBER_TYPES, Field, Role, choice_codes
from fmuloop.blocks.instances import attributes, fields_of, is_block, metadata, values_of
from fmuloop.blocks.sharing import shared_arrays

HEADER_BYTES = HEADER_WORDS * WORD
"""The header is scratch space for the engine."""
MAX_SEQUENCE_LENGTH = 256
LARGEST_SMALL_ARRAY_BYTES = 4096


class Scalar(NamedTuple):
    kind: type
    choices: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        return 2 * WORD if self.kind is complex else WORD


class ArrayHeader(NamedTuple):
    """An array: the distance in bytes from here to its elements, and then its shape."""

    kind: type
    dimensions: int

    @property
    def size(self) -> int:
        return WORD * (1 + self.dimensions)


class Slot(NamedTuple):
    name: str
    offset: int
    form: "Form"
    declared: bool = False


class BlockRecord(NamedTuple):
    """A block, or a tuple or list if `kind` is `tuple`."""

    kind: type
    slots: tuple[Slot, ...]
    size: int


class Constant(NamedTuple):
    """Any other value. It takes no memory: compiled code has it built in, or cannot use it."""

    value: Any
    size: int = 0


Form = Scalar | ArrayHeader | BlockRecord | Constant


class Location(NamedTuple):
    """One number or array of one block."""

    path: str
    block: Any
    slot: Slot
    offset: int


@dataclass(frozen=True)
class BlockVariable:
    """One scalar in a block's memory."""

    role: Role
    address: int
    dtype: np.dtype[Any]
    unit: str
    description: str
    has_default: bool
    settable: bool
    """False where `setup` read it, so that a new value would not take effect everywhere."""
    field: Field

    def parse(self, value: Any) -> Any:
        """What to write at `address` for a user's value: in its unit, and within its bounds or choices."""
        if self.field.choices:
            codes = choice_codes(self.field.choices)
            return value if value in codes.values() else codes[self.field.choose(value)]
        number = Field(unit=self.unit, kind=NUMBER_TYPES[self.dtype.type]).parse(value)
        self.field.check_bounds(number)
        return number


class Memory:
    """The memory of a block that is set up. The block's arrays become views of it."""

    def __init__(self, block: Any) -> None:
        self.block = block
        self.numbers: list[Location] = []
        self.blocks: dict[str, Any] = {}
        self._arrays: list[tuple[Location, Any]] = []
        self._items: list[tuple[Location, Any]] = []
        self._shared = shared_arrays(block)
        self.record = self._place_block(block, "", HEADER_BYTES)
        self._arrays.sort(key=lambda entry: entry[1].nbytes)
        sizes = [-(-array.nbytes // WORD) * WORD for _, array in self._arrays]
        starts = list(itertools.accumulate(sizes, initial=HEADER_BYTES + self.record.size))
        self.size = starts[-1]
        self.small_size = starts[sum(size <= LARGEST_SMALL_ARRAY_BYTES for size in sizes)]
        """The size without the large arrays. A backup area of this size follows the memory."""
        self.words = np.zeros((self.size + self.small_size) // WORD, np.int64)
        self.bytes = self.words.view(np.uint8)
        self.address: int = self.words.ctypes.data
        self._store_numbers()
        for (location, array), start in zip(self._arrays, starts, strict=False):
            self._move_array(location, array, start)

    def _place_block(self, block: Any, path: str, start: int) -> BlockRecord:
        if metadata(block).in_use:
            raise InputError(
                f"{path[:-1]}: this {type(block).__name__} is in use elsewhere too. Give each place its own."
            )
        metadata(block).in_use = True
        self.blocks[path] = block
        fields, slots, size = fields_of(block), [], 0
        for name, value in attributes(block):
            declared = fields.get(name)
            form = self._form(value, declared, path + name, start + size)
            slot = Slot(name, size, form, declared is not None)
            if type(form) is Scalar:
                self.numbers.append(Location(path + name, block, slot, start + size))
            elif type(form) is ArrayHeader:
                self._arrays.append((Location(path + name, block, slot, start + size), value))
            slots.append(slot)
            size += form.size
        return BlockRecord(type(block), tuple(slots), size)

    def _form(self, value: Any, declared: Field | None, path: str, start: int) -> Form:
        kind = type(value)
        if declared and declared.choices and value is not None:
            return Scalar(int, declared.choices)
        if kind in NUMBER_TYPES and (kind is not int or abs(value) < 2**63):
            return Scalar(NUMBER_TYPES[kind])
        if kind is np.ndarray and value.ndim and value.dtype in DTYPES.values():
            elements = ArrayHeader(NUMBER_TYPES[value.dtype.type], value.ndim)
            return Constant(value) if id(value) in self._shared else elements
        if is_block(value):
            return self._place_block(value, f"{path}.", start)
        if kind in (tuple, list) and value and (len(value) <= MAX_SEQUENCE_LENGTH or is_block(value[0])):
            return self._place_items(value, path, start)
        return Constant(value)

    def _place_items(self, items: Any, path: str, start: int) -> Form:
        if any(isinstance(item, np.ndarray) for item in items):
            return Constant(items)  # they could not be replaced by views of the memory
        slots, size = [], 0
        for index, item in enumerate(items):
            slot = Slot("", size, self._form(item, None, f"{path}[{index}]", start + size))
            if type(slot.form) is Scalar:
                self._items.append((Location("", None, slot, start + size), item))
            slots.append(slot)
            size += slot.form.size
        return BlockRecord(tuple, tuple(slots), size)

    def _store_numbers(self) -> None:
        whole, real = self.words, self.words.view(np.float64)
        named = ((location, values_of(location.block)[location.slot.name]) for location in self.numbers)
        for location, value in itertools.chain(named, self._items):
            form, word = location.slot.form, location.offset // WORD
            assert isinstance(form, Scalar)
            if form.kind is float:
                real[word] = value
            elif form.kind is complex:
                real[word], real[word + 1] = value.real, value.imag
            else:
                whole[word] = choice_codes(form.choices)[value] if form.choices else int(value)

    def _move_array(self, location: Location, array: Any, start: int) -> None:
        word = location.offset // WORD
        self.words[word : word + 1 + array.ndim] = (start - location.offset, *array.shape)
        view = np.ndarray(array.shape, array.dtype, self.words, start)
        view[...] = array
        values_of(location.block)[location.slot.name] = view

    @cached_property
    def variables(self) -> dict[str, BlockVariable]:
        """Every scalar of a declared field, by its flattened name."""
        variables = {}
        for location in sorted(
            (*self.numbers, *(location for location, _ in self._arrays)), key=lambda p: p.offset
        ):
            declared = fields_of(location.block).get(location.slot.name)
            if declared is None:
                continue
            is_nested_port = location.block is not self.block and declared.role != "parameter"
            role = "state" if is_nested_port else declared.role
            settable = role != "parameter" or location.slot.name not in metadata(location.block).read_by_setup
            about = declared.unit, declared.description, declared.has_default, settable, declared
            for name, address, dtype in self._scalars(location):
                variables[name] = BlockVariable(role, address, dtype, *about)
        return variables

    def _scalars(self, location: Location) -> Iterator[tuple[str, int, np.dtype[Any]]]:
        form = location.slot.form
        assert isinstance(form, Scalar | ArrayHeader)
        names, address, dtype = [location.path], self.address + location.offset, DTYPES[form.kind]
        if isinstance(form, ArrayHeader):
            array = values_of(location.block)[location.slot.name]
            indices = itertools.product(*(map(str, range(length)) for length in array.shape))
            names, address = [f"{location.path}[{','.join(index)}]" for index in indices], array.ctypes.data
        if form.kind is complex:
            names, dtype = [f"{name}.{part}" for name in names for part in ("re", "im")], DTYPES[float]
        return zip(names, itertools.count(address, dtype.itemsize), itertools.repeat(dtype))
