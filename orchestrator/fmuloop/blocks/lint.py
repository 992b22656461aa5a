"""Refuse a `step` that is clearly meant to assign a field but does not. It would run and output zeros."""

import difflib
import dis
import functools
from collections.abc import Iterable
from itertools import pairwise
from types import CodeType, FunctionType
from typing import NamedTuple

from fmuloop._support.errors import InputError
from fmuloop.blocks.instances import fields_of, values_of
from fmuloop.blocks.layout import Layout
from fmuloop.blocks.tracebacks import quote
from fmuloop.blocks.usage import nested_code


class _Effects(NamedTuple):
    """Each with the file and line where it first happens."""

    attributes: dict[str, tuple[str, int]]
    variables: dict[str, tuple[str, int]]
    returns: tuple[str, int] | None


def lint_block(layout: Layout, functions: Iterable[FunctionType]) -> None:
    """`functions` are all that `step` reaches."""
    block, codes = layout.block, [code for function in functions for code in nested_code(function.__code__)]
    step = getattr(type(block).step, "__code__", None)
    names = layout.usage.names
    if step is None or layout.usage.is_indirect:
        return
    stored = {name: place for code in codes for name, place in _effects(code).attributes.items()}
    fields = fields_of(block)
    unset = {
        name: declared.role
        for name, declared in fields.items()
        if declared.role in ("output", "state") and name not in (names if declared.is_array else stored)
    }
    own, title = _effects(step), type(block).__name__
    outputs = [name for name, declared in fields.items() if declared.role == "output"]
    for name in own.attributes.keys() - values_of(block).keys() if unset else ():
        for meant in difflib.get_close_matches(name, unset, 1):
            raise InputError(
                f"{title}.step never assigns the {unset[meant]} {meant}, but assigns {name}, which is no "
                f"field. Correct the name, or declare it, at {quote(*own.attributes[name])}"
            )
    for name in outputs:
        if name in unset and name in own.variables:
            raise InputError(
                f"{title}.step never assigns the output {name}, only a local variable of that name. "
                f"Write self.{name}, at {quote(*own.variables[name])}"
            )
    if own.returns and outputs and all(name in unset for name in outputs):
        raise InputError(
            f"{title}.step returns a value, which goes nowhere. Assign it to an output, as in "
            f"`self.{outputs[0]} = ...`, at {quote(*own.returns)}"
        )


def _effects(code: CodeType) -> _Effects:
    return _disassemble(code, code.co_filename)  # codes from two files can be equal


@functools.lru_cache(maxsize=1024)
def _disassemble(code: CodeType, filename: str) -> _Effects:
    attributes: dict[str, tuple[str, int]] = {}
    variables: dict[str, tuple[str, int]] = {}
    returns = None
    for before, instruction in pairwise(dis.get_instructions(code)):
        operation, value = instruction.opname, instruction.argval
        place = filename, (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if operation == "STORE_ATTR":
            attributes.setdefault(value, place)
        elif operation.startswith(("STORE_FAST", "STORE_DEREF")):
            # From Python 3.13, one instruction can store a variable and then store or load another.
            for name in (value,) if isinstance(value, str) else value[: operation.count("STORE")]:
                variables.setdefault(name, place)
        elif operation == "RETURN_VALUE" and not ("CONST" in before.opname and before.argval is None):
            returns = returns or place
    return _Effects(attributes, variables, returns)
