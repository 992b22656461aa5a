"""Structures that Python builds and compiled code works on, through one pointer and with no copying."""

import ctypes
from dataclasses import dataclass
from typing import Any, ClassVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

WORD = 8


@dataclass(frozen=True)
class Member:
    """One field: a number or a pointer in one word, or a sequence as a pointer and a length."""

    name: str
    word: int
    item: type
    is_sequence: bool

    def __get__(self, struct: "Struct | None", owner: type) -> Any:
        if struct is None:
            return self
        if self.is_sequence or issubclass(self.item, Struct):
            return struct.referents[self.name][0]
        return struct.floats[self.word] if self.item is float else self.item(struct.words[self.word])

    def __set__(self, struct: "Struct", value: Any) -> None:
        if self.is_sequence:
            if issubclass(self.item, Struct):
                items = np.array([item.pointer for item in value], np.int64)
            else:
                items = value = np.ascontiguousarray(value, self.item).reshape(-1)
            struct.referents[self.name] = (value, items)
            struct.words[self.word], struct.words[self.word + 1] = items.ctypes.data, items.size
        elif issubclass(self.item, Struct):
            struct.referents[self.name] = (value,)
            struct.words[self.word] = value.pointer
        elif self.item is float:
            struct.floats[self.word] = value
        else:
            struct.words[self.word] = int(value)


class Struct:
    """Annotate fields as `float`, `int`, `bool`, `Floats`, `Ints`, a struct, or a list of structs.

    A field that is not given is zero or empty. A struct keeps alive whatever it points to. An array is
    shared, not copied; a list is read when it is assigned.
    """

    members: ClassVar[dict[str, Member]]
    word_count: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.members, cls.word_count = {}, 0
        for name, hint in get_type_hints(cls).items():
            if get_origin(hint) is ClassVar:
                continue
            item = {Floats: float, Ints: int}.get(hint) or next(iter(get_args(hint)), hint)
            cls.members[name] = member = Member(name, cls.word_count, item, is_sequence=item is not hint)
            setattr(cls, name, member)
            cls.word_count += 1 + member.is_sequence

    def __init__(self, **values: Any) -> None:
        memory = (ctypes.c_char * (WORD * self.word_count))()
        self.pointer = ctypes.addressof(memory)
        self.words = memoryview(memory).cast("B").cast("q")
        self.floats = memoryview(memory).cast("B").cast("d")
        self.referents: dict[str, tuple[Any, ...]] = {}
        for name, value in values.items():
            self.members[name].__set__(self, value)

    def address_of(self, name: str) -> int:
        return self.pointer + WORD * self.members[name].word
