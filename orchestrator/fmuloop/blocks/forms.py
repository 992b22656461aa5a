"""The forms that values take in a block's memory. Each form has a `size` in bytes."""

import enum
from typing import Any, NamedTuple

from fmuloop._support.native.structs import WORD

KINDS = (bool, int, float, complex)
"""From the narrowest to the widest."""


class Absent(enum.IntEnum):
    UNASSIGNED = -1
    NONE = -2


class Scalar(NamedTuple):
    """A number. If it `may_widen`, as in `self.total = 0` and then `self.total += dt`, it has room for a
    complex number. A third word then gives the position in `KINDS` of the kind that it holds now.

    One that `may_be_absent` starts as None or is first assigned in the step. That word may then be `Absent`.
    """

    kind: type
    choices: tuple[Any, ...] = ()
    may_widen: bool = False
    may_be_absent: bool = False

    @property
    def size(self) -> int:
        return WORD * (3 if self.may_widen else 2 if self.kind is complex else 1)


class Binding(enum.IntEnum):
    """The words that follow the header of a rebound array. A list has only the first two."""

    CONTENT = 0
    MEMINFO = 1
    """Within a step: what keeps the elements allocated."""
    DATA = 2
    """The distance in bytes from the header to the first element."""
    SHAPE = 3
    """Followed by the strides."""


class Content(enum.IntEnum):
    """What the home of an integer array or list holds, where the step may assign floats in its place."""

    INITIAL = 0
    INTEGERS_AS_FLOATS = 1
    FLOATS = 2


class ArrayHeader(NamedTuple):
    """An array, or a list of numbers: the distance in bytes from here to its home, and then its shape.

    Between steps, its elements are in its home. If it `is_rebound`, a `Binding` follows, which says what
    array the attribute refers to. Between steps, that is its own home or a part of another array's.
    """

    kind: type
    dimensions: int
    is_rebound: bool = False
    is_list: bool = False
    is_shared: bool = False
    """It shares its elements with another array after `setup`. Their homes are separate, so compiled code
    must not change either in place."""

    def binding_offset(self, word: Binding) -> int:
        return WORD * (1 + self.dimensions + word)

    @property
    def size(self) -> int:
        if self.is_rebound:
            return self.binding_offset(Binding.SHAPE) + 2 * WORD * self.dimensions
        return self.binding_offset(Binding.DATA if self.is_list else Binding.CONTENT)


class GeneratorState(NamedTuple):
    """NumPy's PCG64: the state and the increment, low words first, then `has_uint32` and `uinteger`."""

    size: int = 6 * WORD


class Slot(NamedTuple):
    name: str
    offset: int
    form: "Form"
    declared: bool = False


class ObjectRecord(NamedTuple):
    """A block or a helper object; or a tuple or an unchanging list, if `kind` is `tuple`."""

    kind: type
    slots: tuple[Slot, ...]
    size: int


class SharedObject(NamedTuple):
    """The distance in bytes from here to an object that several attributes may share."""

    target: ObjectRecord | GeneratorState
    size: int = WORD


class Constant(NamedTuple):
    """Any other value. It takes no memory: compiled code has it built in, or cannot use it."""

    value: Any
    size: int = 0


Form = Scalar | ArrayHeader | GeneratorState | ObjectRecord | SharedObject | Constant
