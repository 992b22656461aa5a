"""A block with its parameters, ready for the master to call by address."""

import bdb
import dis
import inspect
import logging
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.files import cache_root, digest, replacing
from fmuloop._support.native.callbacks import Callback
from fmuloop._support.native.loader import load_entry, object_code, toolchain_key
from fmuloop.blocks import instances, interpreter
from fmuloop.blocks.api import Block
from fmuloop.blocks.dependencies import Dependencies
from fmuloop.blocks.fields import label
from fmuloop.blocks.layout import BlockVariable, Memory
from fmuloop.blocks.lint import lint_block
from fmuloop.blocks.python_state import PythonState
from fmuloop.blocks.tracebacks import CompilerFaultError, NotCompilableError, describe, quote

__all__ = ["BlockParameter", "BlockProgram", "BlockVariable", "Engine"]

Engine = Literal["auto", "compiled", "python"]

_announced: set[tuple[str, str]] = set()


class BlockParameter(NamedTuple):
    value: Any
    """A number, a Boolean, text, or lists of these."""
    unit: str
    description: str


class BlockProgram:
    """Call `int32 step(void* memory, double t, double dt)` at `step_address` with `address`; 0 means success.

    Between calls, the variables may be read and written at their addresses. Keep the program alive meanwhile.
    """

    def __init__(
        self,
        block_class: type[Block],
        parameters: Mapping[str, Any],
        *,
        name: str,
        sample_time: float,
        engine: Engine = "auto",
    ) -> None:
        _check_step(block_class)
        self.name = name
        self.block_class = block_class
        self._title = f"{name} ({block_class.__name__})"
        self.memory = Memory(instances.create(block_class, parameters, sample_time))
        self._step_functions = list(self._dependencies.functions)
        lint_block(self.memory, self._step_functions)
        self.address = self.memory.address
        self.engine: Literal["compiled", "python"] = "compiled"
        self._interpreter: Callback | None = None
        if engine != "python":
            try:
                self.step_address = self._load_compiled()
                return
            except NotCompilableError as reason:
                if engine == "compiled":
                    raise InputError(f"{self._title} cannot be compiled: {reason}.") from None
                self._announce_fall_back(str(reason))
            except CompilerFaultError as fault:
                if engine == "compiled":
                    raise RunError(f"{self._title}: {fault}. The engine python avoids it.") from fault
                self._announce_fall_back(str(fault))
        self.engine = "python"
        self._interpreter = interpreter.interpreted_step(self.memory)
        self.step_address = self._interpreter.address

    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self.memory.record)

    def _load_compiled(self) -> int:
        dependencies = self._dependencies
        if not dependencies.is_complete:
            raise NotCompilableError("its step reaches too many functions")

        def build() -> bytes:
            # The reason quotes line numbers, so they are part of its key.
            key = digest(dependencies.key, dependencies.positions, _compiler_key(), toolchain_key())
            refusal = cache_root() / "native" / f"{key}.refused"
            if refusal.exists():
                raise NotCompilableError(refusal.read_text(encoding="utf-8"))
            try:
                return self._compile(standalone=False)
            except NotCompilableError as reason:
                with replacing(refusal) as draft:
                    draft.write_text(str(reason), encoding="utf-8")
                raise

        address = load_entry(digest(dependencies.key, _compiler_key()), build)
        # The offset and the size of the backup that each step makes for a replay.
        self.memory.words[:2] = self.memory.size, self.memory.small_size
        return address

    def _compile(self, *, standalone: bool) -> bytes:
        from fmuloop.blocks.compiled.unit import compile_step

        return compile_step(self.memory.record, self._dependencies.names, standalone=standalone)

    def _announce_fall_back(self, reason: str) -> None:
        if (self._title, reason) not in _announced:
            _announced.add((self._title, reason))
            logging.getLogger("fmuloop").warning(
                "%s runs interpreted, so more slowly: %s", self._title, reason
            )

    def standalone_code(self) -> bytes:
        """The step as object code for any processor of this architecture, needing only the C library."""

        key = digest(self._dependencies.key, _compiler_key(), "standalone")
        try:
            return object_code(key, lambda: self._compile(standalone=True))
        except NotCompilableError as reason:
            raise InputError(f"{self._title} cannot run without Python: {reason}.") from None

    def save_python_state(self) -> object:
        """All that a step can change outside `memory.words`, which the caller saves."""
        if self.engine == "compiled":
            return None
        with located(self._title):
            return PythonState(self.memory, self._step_functions)

    def restore_python_state(self, saved: object) -> None:
        """`saved` comes from this program, and can be restored any number of times."""
        if isinstance(saved, PythonState):
            saved.restore()

    @property
    def variables(self) -> dict[str, BlockVariable]:
        return self.memory.variables

    @property
    def parameters(self) -> dict[str, BlockParameter]:
        """Those of the nested blocks too, by dotted name. An array is one entry."""
        return {
            path + name: BlockParameter(_plain(value), declared.unit, declared.description)
            for path, block in self.memory.blocks.items()
            for name, declared in instances.fields_of(block).items()
            if declared.role == "parameter" and not instances.is_block(value := getattr(block, name))
        }

    @property
    def documentation(self) -> dict[str, str]:
        """The docstrings of the block's class, its bases and the classes nested in it."""
        classes = (base for block in self.memory.blocks.values() for base in type(block).__mro__)
        documented = (cls for cls in classes if issubclass(cls, Block) and cls is not Block and cls.__doc__)
        return {cls.__name__: inspect.cleandoc(cls.__doc__ or "") for cls in documented}

    @cached_property
    def hash(self) -> str:
        """Identifies the code and the constants of `step` and `setup`, whatever the parameters' values."""
        return self._dependencies.include("setup")

    def failure(self, t: float, dt: float) -> str:
        """Why the step at `t` returned a non-zero status."""
        error = self._interpreter.exception() if self._interpreter else interpreter.replay(self.memory, t, dt)
        if error is None:
            return (
                f"{self.block_class.__name__}.step failed only when compiled. Compiled code has no integers "
                "past 64 bits, and no complex power of a real number. Try the engine python."
            )
        if isinstance(error, KeyboardInterrupt | bdb.BdbQuit):
            raise error
        if isinstance(error, interpreter.FieldTypeError):
            return (
                f"{error}, assigned at {' or '.join(self._assignments(error.attribute)) or 'an unknown line'}"
            )
        return describe(error)

    def _assignments(self, attribute: str) -> dict[str, None]:
        return {
            quote(function.__code__.co_filename, instruction.positions.lineno or 0): None
            for function in self._step_functions
            for instruction in dis.get_instructions(function)
            if (instruction.opname, instruction.argval) == ("STORE_ATTR", attribute) and instruction.positions
        }


def _check_step(block_class: type[Block]) -> None:
    step = block_class.step
    code = getattr(step, "__code__", None)
    if step is Block.step or inspect.isabstract(block_class):
        missing = ", ".join(sorted(block_class.__abstractmethods__)) or "step(self, t, dt)"
        raise InputError(f"{block_class.__name__} cannot run as a controller: it lacks {missing}.")
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return
    if not code.co_argcount - len(step.__defaults__ or ()) <= 3 <= code.co_argcount:
        place = quote(code.co_filename, code.co_firstlineno)
        raise InputError(f"a controller's step is declared as step(self, t, dt), unlike at {place}")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if type(value) in (float, int, bool, type(None)) else label(value)


@cache
def _compiler_key() -> str:
    return digest(*(source.read_bytes() for source in sorted(Path(__file__).parent.rglob("*.py"))))
