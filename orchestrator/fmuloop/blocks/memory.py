"""A block's memory: allocated for its layout, and filled with the values that `setup` left."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fmuloop._support.native.callbacks import HEADER_WORDS
from fmuloop._support.native.structs import WORD, Ints
from fmuloop.blocks.fields import DTYPES, NUMBER_TYPES, Field, Role, choice_codes
from fmuloop.blocks.forms import KINDS, Absent, ArrayHeader, Binding, Scalar
from fmuloop.blocks.instances import fields_of, metadata
from fmuloop.blocks.layout import Layout, Location

PREFIX_WORDS = HEADER_WORDS + 1
"""Before the memory: the words of the callback into the interpreter, and then its address."""
MAX_BACKUP_BYTES = 4096
"""Each compiled step first backs up the memory, apart from arrays that are larger than this."""
MAX_BACKUP_BYTES_IF_RESIZABLE = 65_536
"""The same, where the step may resize an array or a list, and the interpreter must then repeat it."""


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
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        forms: list[Any] = [each.slot.form for each in layout.arrays if not each.slot.declared]
        is_resizable = any(form.is_rebound or form.is_list for form in forms)
        limit = MAX_BACKUP_BYTES_IF_RESIZABLE if is_resizable else MAX_BACKUP_BYTES
        arrays = sorted(((each, _elements(each)) for each in layout.arrays), key=lambda pair: pair[1].nbytes)
        sizes = [-(-array.nbytes // WORD) * WORD for _, array in arrays]
        starts = list(itertools.accumulate(sizes, initial=layout.size))
        self.size = starts[-1]
        self.small_size = starts[sum(size <= limit for size in sizes)]
        """The size without the large arrays. A backup area of this size follows the memory."""
        allocated = np.zeros(PREFIX_WORDS + (self.size + self.small_size) // WORD, np.int64)
        self.prefix, self.words = allocated[:PREFIX_WORDS], allocated[PREFIX_WORDS:]
        self.bytes = self.words.view(np.uint8)
        self.address: int = self.words.ctypes.data
        self._homes: dict[int, Any] = {}
        self._store_numbers()
        for (location, array), start in zip(arrays, starts, strict=False):
            self._store_array(location, array, start)
        for location in layout.links:
            self.words[location.offset // WORD] = layout.linked[id(location.value)][1] - location.offset
        for value, offset in layout.linked.values():
            if id(value) not in layout.records:
                self._store_generator(value, offset)

    def home(self, location: Location) -> Any:
        """A view of an array's elements in the memory."""
        return self._homes[location.offset]

    def binding(self, location: Location) -> Ints:
        form = location.slot.form
        assert isinstance(form, ArrayHeader)
        start = location.offset + form.binding_offset(Binding.CONTENT)
        return self.words[start // WORD : (location.offset + form.size) // WORD]

    def _store_numbers(self) -> None:
        whole, real = self.words, self.words.view(np.float64)
        for _, _, slot, offset, value in self.layout.numbers:
            form, word = slot.form, offset // WORD
            assert isinstance(form, Scalar)
            if form.may_be_absent:
                whole[word + 2] = Absent.NONE if value is None else Absent.UNASSIGNED
                continue
            if form.kind is float:
                real[word] = value
            elif form.kind is complex:
                real[word], real[word + 1] = value.real, value.imag
            else:
                whole[word] = choice_codes(form.choices)[value] if form.choices else int(value)
            if form.may_widen:
                whole[word + 2] = KINDS.index(form.kind)

    def _store_array(self, location: Location, array: Any, start: int) -> None:
        word, distance = location.offset // WORD, start - location.offset
        self.words[word : word + 1 + array.ndim] = (distance, *array.shape)
        home = self._homes[location.offset] = np.ndarray(array.shape, array.dtype, self.words, start)
        home[...] = array
        if getattr(location.slot.form, "is_rebound", False):
            self.binding(location)[Binding.DATA :] = (distance, *home.shape, *home.strides)

    def _store_generator(self, generator: Any, offset: int) -> None:
        state = generator.bit_generator.state
        numbers = b"".join(state["state"][key].to_bytes(2 * WORD, "little") for key in ("state", "inc"))
        words = (*np.frombuffer(numbers, "<i8").tolist(), state["has_uint32"], state["uinteger"])
        self.words[offset // WORD :][: len(words)] = words

    def load_generator(self, generator: Any, offset: int) -> None:
        words = self.words[offset // WORD :]
        state, increment = (int.from_bytes(words[k : k + 2].tobytes(), "little") for k in (0, 2))
        numbers = {"state": {"state": state, "inc": increment}, "has_uint32": words[4], "uinteger": words[5]}
        generator.bit_generator.state = generator.bit_generator.state | numbers

    @cached_property
    def variables(self) -> dict[str, BlockVariable]:
        """Every scalar of a declared field, by its flattened name."""
        variables = {}
        for location in sorted((*self.layout.numbers, *self.layout.arrays), key=lambda each: each.offset):
            if not location.slot.declared:
                continue
            declared = fields_of(location.owner)[location.slot.name]
            is_nested_port = location.owner is not self.layout.block and declared.role != "parameter"
            role = "state" if is_nested_port else declared.role
            settable = role != "parameter" or location.slot.name not in metadata(location.owner).read_by_setup
            about = declared.unit, declared.description, declared.has_default, settable, declared
            for name, address, dtype in self._scalars(location):
                variables[name] = BlockVariable(role, address, dtype, *about)
        return variables

    def _scalars(self, location: Location) -> Iterator[tuple[str, int, np.dtype[Any]]]:
        form = location.slot.form
        assert isinstance(form, Scalar | ArrayHeader)
        names, address, dtype = [location.path], self.address + location.offset, DTYPES[form.kind]
        if isinstance(form, ArrayHeader):
            array = self.home(location)
            indices = itertools.product(*(map(str, range(length)) for length in array.shape))
            names, address = [f"{location.path}[{','.join(index)}]" for index in indices], array.ctypes.data
        if form.kind is complex:
            names, dtype = [f"{name}.{part}" for name in names for part in ("re", "im")], DTYPES[float]
        return zip(names, itertools.count(address, dtype.itemsize), itertools.repeat(dtype))


def _elements(location: Location) -> Any:
    assert isinstance(location.slot.form, ArrayHeader)
    return np.asarray(location.value, DTYPES[location.slot.form.kind])
