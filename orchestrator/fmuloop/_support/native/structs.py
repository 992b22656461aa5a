"""Structures that Python builds and compiled code works on, through one pointer and with no copying."""

from array import array
from struct import pack_into, unpack_from
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

WORD = 8

_T = TypeVar("_T")
Stateless = Annotated[_T, "stateless"]
"""Marks a pointer or a sequence whose target is constant, or is not part of the state for another reason."""


class Member:
    """An integer or a Boolean field, and the base of the other kinds."""

    is_sequence = False
    leads_to_state = False

    def __init__(self, word: int, item: type) -> None:
        self.word, self.item = word, item

    def __get__(self, struct: "Struct", owner: type) -> Any:
        return self.item(struct.words[self.word])

    def __set__(self, struct: "Struct", value: Any) -> None:
        struct.words[self.word] = value


class _Float(Member):
    def __get__(self, struct: "Struct", owner: type) -> Any:
        return unpack_from("d", struct.words, WORD * self.word)[0]

    def __set__(self, struct: "Struct", value: Any) -> None:
        pack_into("d", struct.words, WORD * self.word, value)


class _Pointer(Member):
    def __get__(self, struct: "Struct", owner: type) -> Any:
        return struct.referents[self.word]

    def __set__(self, struct: "Struct", value: Any) -> None:
        struct.referents[self.word], struct.words[self.word] = value, value.pointer


class _Sequence(_Pointer):
    """A pointer and a length."""

    is_sequence = True

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.item in (float, int):
            value = np.ascontiguousarray(value, self.item)
            address, length = value.ctypes.data, value.size
        else:
            pointers = struct.referents[self.word + 1] = array("q", [item.pointer for item in value])
            address, length = pointers.buffer_info()
        struct.referents[self.word] = value
        struct.words[self.word], struct.words[self.word + 1] = address, length


class Struct:
    """Annotate fields as `float`, `int`, `bool`, `Floats`, `Ints`, a struct, or a list of structs.

    A field that is not given is zero or empty. A struct keeps alive whatever it points to. An array is
    shared, not copied; a list is read when it is assigned.
    """

    members: ClassVar[dict[str, Member]]
    _zeros: ClassVar[bytes]

    def __init_subclass__(cls) -> None:
        cls.members, words = {}, 0
        marked = get_type_hints(cls, include_extras=True)
        for name, hint in get_type_hints(cls).items():
            if get_origin(hint) is ClassVar:
                continue
            item = {Floats: float, Ints: int}.get(hint) or next(iter(get_args(hint)), hint)
            kind = {float: _Float, int: Member, bool: Member}.get(
                hint, _Pointer if item is hint else _Sequence
            )
            cls.members[name] = member = kind(words, item)
            member.leads_to_state = isinstance(member, _Pointer) and get_origin(marked[name]) is not Annotated
            setattr(cls, name, member)
            words += 1 + member.is_sequence
        cls._zeros = bytes(WORD * words)

    def __init__(self, **values: Any) -> None:
        self.words = array("q", self._zeros)
        self.pointer = self.words.buffer_info()[0]
        self.referents: dict[int, Any] = {}
        members = self.members
        for name, value in values.items():
            members[name].__set__(self, value)

    def copy(self) -> Self:
        """It points to the same things."""
        twin = type(self)()
        memoryview(twin.words)[:], twin.referents = memoryview(self.words), dict(self.referents)
        return twin

    def address_of(self, name: str) -> int:
        return self.pointer + WORD * self.members[name].word


class StateMemory:
    """The memory of a struct and of all that it points to, other than through `Stateless` members.

    Pointers are copied as they are, so none of them may be set from Python once this has been made.
    """

    def __init__(self, root: Struct) -> None:
        found: dict[int, Any] = {}
        waiting: list[Any] = [root]
        while waiting:
            item = waiting.pop()
            if isinstance(item, list):
                waiting += item
            elif item is not None and id(item) not in found:
                found[id(item)] = item
                if isinstance(item, Struct):
                    leading = (each for each in item.members.values() if each.leads_to_state)
                    waiting += [item.referents.get(each.word) for each in leading]
        buffers = (each.words if isinstance(each, Struct) else each for each in found.values())
        self._areas = [memoryview(each).cast("B") for each in buffers if len(each)]
        self.size = sum(map(len, self._areas))

    def copy(self) -> list[bytes]:
        return [area.tobytes() for area in self._areas]

    def load(self, copy: list[bytes]) -> None:
        for area, content in zip(self._areas, copy, strict=True):
            area[:] = content
