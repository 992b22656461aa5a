"""What some functions do with attributes, read from their bytecode. Attributes are known by name only."""

import dis
import functools
from collections.abc import Iterable, Iterator
from itertools import pairwise
from types import CodeType, FunctionType
from typing import NamedTuple

_INDIRECT = {"setattr", "getattr", "vars", "__dict__", "__setattr__"}
_GROWING = {"append", "insert", "extend"}
_OTHER_LIST_CHANGES = {"pop", "remove", "reverse", "sort"}


class Usage(NamedTuple):
    names: frozenset[str] = frozenset()
    """Every global and attribute name in the code."""
    read: frozenset[str] = frozenset()
    assigned: frozenset[str] = frozenset()
    """By `=` or by an operator such as `+=`."""
    rebound: frozenset[str] = frozenset()
    """By `=`, so that the attribute may refer to another object afterwards."""
    edited: frozenset[str] = frozenset()
    """By item assignment, or by a method of lists that does not add items."""
    grown: frozenset[str] = frozenset()

    @property
    def is_indirect(self) -> bool:
        """Whether the code may assign attributes, or call methods, that it does not name."""
        return bool(self.names & _INDIRECT)


def usage_of(functions: Iterable[FunctionType]) -> Usage:
    usages = [_usage(code) for function in functions for code in nested_code(function.__code__)]
    return Usage(*(frozenset().union(*column) for column in zip(*usages, strict=True)))


@functools.lru_cache(maxsize=4096)
def global_names(code: CodeType) -> tuple[str, ...]:
    instructions = (each for inner in nested_code(code) for each in dis.get_instructions(inner))
    return tuple({each.argval: None for each in instructions if each.opname.endswith(("_GLOBAL", "_NAME"))})


@functools.lru_cache(maxsize=4096)
def assigned_on_self(method: CodeType) -> tuple[str, ...]:
    pairs = pairwise(dis.get_instructions(method))
    # From Python 3.13, one instruction can handle two variables.
    stores = ((owner.argval, store.argval) for owner, store in pairs if store.opname == "STORE_ATTR")
    first = method.co_varnames[:1]
    return tuple(
        name for owner, name in stores if (owner[-1:] if type(owner) is tuple else (owner,)) == first
    )


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=4096)
def _usage(code: CodeType) -> Usage:
    read, assigned, rebound, edited, grown = (set[str]() for _ in range(5))
    last_attribute_at: dict[object, str] = {}
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for index, this in enumerate(instructions):
        before = instructions[index - 1]
        # `self.w[0]` starts at the same line and column as `self.w`.
        start = this.positions and (this.positions.lineno, this.positions.col_offset)
        if this.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            read.add(this.argval)
            last_attribute_at[start] = this.argval
            if before.opname == "LOAD_ATTR" and this.argval in _GROWING | _OTHER_LIST_CHANGES:
                (grown if this.argval in _GROWING else edited).add(before.argval)
        elif this.opname == "STORE_ATTR":
            assigned.add(this.argval)
            operation = instructions[index - 2]
            if not (before.opname == "SWAP" and operation.opname == "BINARY_OP" and "=" in operation.argrepr):
                rebound.add(this.argval)
        elif this.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR") and start in last_attribute_at:
            edited.add(last_attribute_at[start])
    return Usage(*map(frozenset, (code.co_names, read, assigned, rebound, edited, grown)))
