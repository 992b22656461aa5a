"""Replace two everyday constructs that Numba cannot parse: `super()` and format specifiers."""

import dis
from types import FunctionType

from numba.core.ir import Loc

from fmuloop.blocks.compiled.values import refusal

_HAS_FORMAT_SPECIFIER = 0x04
_WITHIN_SUPER_CALL = ("PRECALL", "CALL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW")


def patched_for_numba(function: FunctionType, block_class: type | None) -> FunctionType:
    """A copy of `function` for Numba. `block_class` is that of its first argument, if that is a block."""
    code = function.__code__
    units, constants = bytearray(code.co_code), list(code.co_consts)
    instructions = list(dis.get_instructions(code))
    ends = [*(instruction.offset for instruction in instructions[1:]), len(units)]

    def replace(first: int, last: int, *operations: tuple[str, int]) -> None:
        start, end = instructions[first].offset, ends[last]
        new = bytes(byte for name, argument in operations for byte in (dis.opmap[name], argument))
        units[start:end] = new + bytes((dis.opmap["NOP"], 0)) * ((end - start - len(new)) // 2)

    for index, instruction in enumerate(instructions):
        name = instruction.opname
        if name == "PUSH_EXC_INFO":
            lines = (later.positions.lineno for later in instructions[index:] if later.positions)
            line = next(filter(None, lines), code.co_firstlineno)
            raise refusal("compiled code has no `try` or `with`", Loc(code.co_filename, line))
        if name == "FORMAT_WITH_SPEC" or (
            name == "FORMAT_VALUE" and (instruction.arg or 0) & _HAS_FORMAT_SPECIFIER
        ):
            # Anything with the same effect on the stack will do: a message for `raise` is dropped later.
            replace(index, index, ("BUILD_TUPLE", 2))
        elif name == "LOAD_GLOBAL" and instruction.argval == "super" and block_class:
            last = next(
                k for k in range(index + 1, len(ends)) if instructions[k].opname not in _WITHIN_SUPER_CALL
            )
            if method := _parent_method(function, block_class, instructions[last]):
                high, low = divmod(len(constants), 256)
                constants.append(method)
                replace(index, last, ("EXTENDED_ARG", high), ("LOAD_CONST", low), ("LOAD_FAST", 0))
    patched = code.replace(co_code=bytes(units), co_consts=tuple(constants))
    return FunctionType(patched, function.__globals__, None, function.__defaults__, function.__closure__)


def _parent_method(function: FunctionType, block_class: type, load: dis.Instruction) -> FunctionType | None:
    """The function that `super().name(...)` calls, where `load` is the instruction that looks up the name."""
    is_call = load.opname == "LOAD_METHOD" or (load.opname == "LOAD_SUPER_ATTR" and (load.arg or 0) & 3 == 1)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if not is_call or "__class__" not in cells or cells["__class__"].cell_contents not in block_class.__mro__:
        return None
    parents = block_class.__mro__[block_class.__mro__.index(cells["__class__"].cell_contents) + 1 :]
    found = next((vars(parent)[load.argval] for parent in parents if load.argval in vars(parent)), None)
    return found if isinstance(found, FunctionType) else None
