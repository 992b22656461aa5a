"""Replace the everyday constructs that Numba cannot parse, and list those that have no replacement."""

import dis
import inspect
from types import CodeType, FunctionType
from typing import Any

from fmuloop.blocks.compiled.obstacles import Obstacle
from fmuloop.blocks.compiled.values import UNTYPED, TypedConstant

_HAS_FORMAT_SPECIFIER = 0x04
_WITHIN_SUPER_CALL = ("PRECALL", "CALL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW")
_TAKING_ALL_ITEMS = ("sum", "min", "max", "list", "sorted")
_PURE_NAMES = {"abs", "min", "max", "len", "range", "math", "np"}


def patched_for_numba(function: FunctionType, owner: type | None) -> tuple[FunctionType, list[Obstacle]]:
    """A copy of `function`. `owner` is the class of its first argument, if that is a block or a helper.

    Obstacles are patched out as well, so that the search for more can go on.
    """
    obstacles: list[Obstacle] = []
    code = _Patcher(function, owner, function.__code__, obstacles).patched()
    return FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    ), obstacles


class _Patcher:
    def __init__(
        self, function: FunctionType, owner: type | None, code: CodeType, found: list[Obstacle]
    ) -> None:
        self._function, self._owner, self._code, self._obstacles = function, owner, code, found
        self._units, self._constants = bytearray(code.co_code), list(code.co_consts)
        self._instructions = list(dis.get_instructions(code))
        self._ends = [*(each.offset for each in self._instructions[1:]), len(self._units)]

    def patched(self, *, as_list: bool = False) -> CodeType:
        flags = self._code.co_flags
        if as_list:
            self._make_list_comprehension()
            flags &= ~inspect.CO_GENERATOR
        elif flags & inspect.CO_GENERATOR:
            self._report(0, "compiled code has generators only in sum, min and max; write a list")
        for index, instruction in enumerate(self._instructions):
            self._patch(index, instruction)
        handlers = self._code.co_exceptiontable if flags & inspect.CO_GENERATOR else b""
        return self._code.replace(
            co_code=bytes(self._units),
            co_consts=tuple(self._constants),
            co_flags=flags,
            co_exceptiontable=handlers,
        )

    def _patch(self, index: int, instruction: dis.Instruction) -> None:
        name, argument = instruction.opname, instruction.arg or 0
        if name == "PUSH_EXC_INFO":
            self._report(index, "compiled code has no `try` or `with`")
        elif name == "BEFORE_WITH":
            self._replace(index, index, ("COPY", 1))
        elif name == "STORE_GLOBAL":
            self._report(
                index, f"compiled code cannot assign to the global {instruction.argval}; keep it on self"
            )
            self._replace(index, index, ("POP_TOP", 0))
        elif name == "IMPORT_NAME":
            self._report(index, "compiled code cannot import; move this to the top of the file")
            self._replace(index - 2, index, *self._load(TypedConstant(UNTYPED)))
        elif name == "COPY" and argument == 1:
            self._store_before_copy(index)
        elif name == "IMPORT_FROM":
            self._replace(index, index, ("COPY", 1))
        elif name == "FORMAT_WITH_SPEC" or (name == "FORMAT_VALUE" and argument & _HAS_FORMAT_SPECIFIER):
            # Anything with the same effect on the stack will do: a message for `raise` is dropped later.
            self._replace(index, index, ("BUILD_TUPLE", 2))
        elif name == "LOAD_CONST" and isinstance(inner := instruction.argval, CodeType):
            patcher = _Patcher(self._function, None, inner, self._obstacles)
            self._constants[argument] = patcher.patched(as_list=self._is_consumed_whole(index, inner))
        elif name == "LOAD_GLOBAL" and instruction.argval == "super" and self._owner:
            later = range(index + 1, len(self._ends))
            last = next(k for k in later if self._instructions[k].opname not in _WITHIN_SUPER_CALL)
            if method := _parent_method(self._function, self._owner, self._instructions[last]):
                self._replace(index, last, *self._load(method), ("LOAD_FAST", 0))

    def _store_before_copy(self, index: int) -> None:
        """Numba loses the value of `(x := ...)`, unless it is stored first and then loaded."""
        store = self._instructions[index + 1]
        argument = store.arg or 0
        if store.opname == "STORE_FAST" and not store.is_jump_target:
            self._replace(index, index + 1, ("STORE_FAST", argument), ("LOAD_FAST", argument))
        elif store.opname == "STORE_FAST_LOAD_FAST" and not store.is_jump_target:  # from Python 3.13
            self._replace(index, index + 1, ("STORE_FAST", argument >> 4), ("LOAD_FAST_LOAD_FAST", argument))

    def _is_consumed_whole(self, index: int, inner: CodeType) -> bool:
        """Whether this is a generator expression that means the same as a list comprehension."""
        skipped = (
            "LOAD_CLOSURE",
            "LOAD_FAST",
            "LOAD_FAST_BORROW",
            "BUILD_TUPLE",
            "PUSH_NULL",
            "EXTENDED_ARG",
        )
        callee = next(each for each in reversed(self._instructions[:index]) if each.opname not in skipped)
        if inner.co_name != "<genexpr>" or callee.opname != "LOAD_GLOBAL":
            return False
        if callee.argval in self._function.__globals__:
            return False
        if callee.argval in _TAKING_ALL_ITEMS:
            return True
        # These stop early, so the items that they skip must have no effect.
        calls = (each for each in dis.get_instructions(inner) if each.opname in ("LOAD_GLOBAL", "CALL"))
        names = [each.argval for each in calls]
        count = sum(isinstance(name, int) for name in names)
        return callee.argval in ("any", "all") and count <= sum(name in _PURE_NAMES for name in names)

    def _make_list_comprehension(self) -> None:
        names = [each.opname for each in self._instructions]
        start, item = names.index("RETURN_GENERATOR"), names.index("YIELD_VALUE")
        at = self._instructions[item].offset
        loops = sum(
            each.opname == "FOR_ITER" and each.offset < at < each.argval for each in self._instructions
        )
        self._replace(start, start + 1, ("BUILD_LIST", 0))
        self._replace(item, item + 2, ("LIST_APPEND", loops + 1))
        for index, name in enumerate(names):
            if name in ("RETURN_CONST", "RETURN_VALUE"):
                self._replace(index, index, ("RETURN_VALUE", 0))
                if name == "RETURN_VALUE":
                    self._replace(index - 1, index - 1)

    def _report(self, index: int, reason: str) -> None:
        lines = (later.positions.lineno for later in self._instructions[index:] if later.positions)
        line = next(filter(None, lines), self._code.co_firstlineno)
        self._obstacles.append(Obstacle(self._code.co_filename, line, reason))

    def _load(self, value: Any) -> list[tuple[str, int]]:
        high, low = divmod(len(self._constants), 256)
        self._constants.append(value)
        return [("EXTENDED_ARG", high), ("LOAD_CONST", low)]

    def _replace(self, first: int, last: int, *operations: tuple[str, int]) -> None:
        start, end = self._instructions[first].offset, self._ends[last]
        new = bytes(byte for name, argument in operations for byte in (dis.opmap[name], argument))
        self._units[start:end] = new + bytes((dis.opmap["NOP"], 0)) * ((end - start - len(new)) // 2)


def _parent_method(function: FunctionType, owner: type, load: dis.Instruction) -> FunctionType | None:
    """The function that `super().name(...)` calls, where `load` is the instruction that looks up the name."""
    is_call = load.opname == "LOAD_METHOD" or (load.opname == "LOAD_SUPER_ATTR" and (load.arg or 0) & 3 == 1)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if not is_call or "__class__" not in cells or cells["__class__"].cell_contents not in owner.__mro__:
        return None
    parents = owner.__mro__[owner.__mro__.index(cells["__class__"].cell_contents) + 1 :]
    found = next((vars(parent)[load.argval] for parent in parents if load.argval in vars(parent)), None)
    return found if isinstance(found, FunctionType) else None
