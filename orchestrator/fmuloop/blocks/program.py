"""A block with its parameters, ready for the master to call by address."""

import bdb
import dis
import inspect
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.files import cache_root, digest, replacing
from fmuloop._support.native.callbacks import Callback
from fmuloop._support.native.loader import load_entry, object_code, toolchain_key
from fmuloop.blocks import instances, interpreter
from fmuloop.blocks.api import Block
from fmuloop.blocks.dependencies import compiler_key
from fmuloop.blocks.fallback import Fallback
from fmuloop.blocks.fields import label
from fmuloop.blocks.layout import Header
from fmuloop.blocks.lint import lint_block
from fmuloop.blocks.memory import BlockVariable, Memory
from fmuloop.blocks.python_state import PythonState
from fmuloop.blocks.sharing import lay_out
from fmuloop.blocks.tracebacks import CompilerFaultError, NotCompilableError, describe, quote

__all__ = ["BlockParameter", "BlockProgram", "BlockVariable", "Engine"]

Engine = Literal["auto", "compiled", "python"]

_BEYOND_COMPILED_CODE = (
    "compiled code cannot give Python's result here. Usual causes are an array or a list that changes its "
    "size, an integer past 64 bits, a power that is complex, and a None in place of a number"
)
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
        block: type[Block] | Block,
        parameters: Mapping[str, Any],
        *,
        name: str,
        sample_time: float,
        engine: Engine = "auto",
    ) -> None:
        block_class = instances.class_with_values(block) if isinstance(block, Block) else block
        _check_step(block_class)
        self.name = name
        self.block_class: type[Block] = block_class
        self._title = f"{name} ({block_class.__name__})"
        layout, self._dependencies = lay_out(instances.create(block_class, parameters, sample_time))
        self.memory = Memory(layout)
        self._step_functions = list(self._dependencies.functions)
        lint_block(layout, self._step_functions)
        self.address = self.memory.address
        self._fallback = Fallback(self.memory)
        self._interpreter: Callback | None = None
        if engine != "python":
            try:
                self.step_address = self._load_compiled()
                if engine == "auto":
                    self._fallback.arm(partial(_announce_takeover, self._title))
                return
            except NotCompilableError as reason:
                if engine == "compiled":
                    raise InputError(f"{self._title} cannot be compiled: {reason}.") from None
                _announce(self._title, str(reason))
            except CompilerFaultError as fault:
                if engine == "compiled":
                    raise RunError(f"{self._title}: {fault}. The engine python avoids it.") from fault
                _announce(self._title, str(fault))
        self._interpreter = Callback(interpreter.make_stepper(self.memory), self.memory.words)
        self.step_address = self._interpreter.address

    @property
    def engine(self) -> Literal["compiled", "python"]:
        return "python" if self._interpreter or self._fallback.has_taken_over else "compiled"

    @cached_property
    def _key(self) -> str:
        """Covers all that the compiled step depends on."""
        layout = self.memory.layout
        arrays = [(each.offset, layout.is_input(each)) for each in layout.arrays]
        return digest(self._dependencies.key, repr((arrays, self._numpy_names)), compiler_key())

    @cached_property
    def _numpy_names(self) -> list[str] | None:
        """The attributes that start as NumPy's numbers. None if the step can meet no such number at all."""
        numbers = self.memory.layout.numbers
        names = {each.slot.name for each in numbers if isinstance(each.value, np.generic)}
        return sorted(names) if names or self._dependencies.uses_numpy else None

    def _load_compiled(self) -> int:
        dependencies = self._dependencies
        if not dependencies.is_complete:
            raise NotCompilableError("its step reaches too many functions")

        def build() -> bytes:
            # The reason quotes line numbers, so they are part of its key.
            key = digest(self._key, dependencies.positions, toolchain_key())
            refusal = cache_root() / "native" / f"{key}.refused"
            if refusal.exists():
                raise NotCompilableError(refusal.read_text(encoding="utf-8"))
            try:
                return self._compile(standalone=False)
            except NotCompilableError as reason:
                with replacing(refusal) as draft:
                    draft.write_text(str(reason), encoding="utf-8")
                raise

        try:
            address = load_entry(self._key, build)
        except RuntimeError as error:  # from LLVM's linker
            raise CompilerFaultError(error) from error
        self.memory.words[Header.BACKUP_OFFSET] = self.memory.size
        self.memory.words[Header.BACKUP_SIZE] = self.memory.small_size
        return address

    def _compile(self, *, standalone: bool) -> bytes:
        from fmuloop.blocks.compiled.unit import compile_step

        return compile_step(self.memory.layout, self._numpy_names, standalone=standalone)

    def standalone_code(self) -> bytes:
        """The step as object code for any processor of this architecture, needing only the C library."""
        key = digest(self._key, "standalone")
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
            for path, block in self.memory.layout.blocks.items()
            for name, declared in instances.fields_of(block).items()
            if declared.role == "parameter" and not instances.is_block(value := getattr(block, name))
        }

    @property
    def documentation(self) -> dict[str, str]:
        """The docstrings of the block's class, its bases and the classes nested in it."""
        classes = (base for block in self.memory.layout.blocks.values() for base in type(block).__mro__)
        documented = (cls for cls in classes if issubclass(cls, Block) and cls is not Block and cls.__doc__)
        return {cls.__name__: inspect.cleandoc(cls.__doc__ or "") for cls in documented}

    @cached_property
    def hash(self) -> str:
        """Identifies the code and the constants of `step` and `setup`, whatever the parameters' values."""
        return self._dependencies.include("setup")

    def failure(self, t: float, dt: float) -> str:
        """Why the step at `t` returned a non-zero status."""
        error = self._interpreter.exception() if self._interpreter else self._fallback.exception(t, dt)
        if error is None:
            return (
                f"{self.block_class.__name__}.step is valid Python, but {_BEYOND_COMPILED_CODE}. "
                "Use the engine python."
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


def _announce(title: str, reason: str) -> None:
    if (title, reason) not in _announced:
        _announced.add((title, reason))
        logging.getLogger("fmuloop").warning("%s runs interpreted, so more slowly: %s", title, reason)


def _announce_takeover(title: str, t: float) -> None:
    _announce(title, f"from t = {t:g} s on, because {_BEYOND_COMPILED_CODE}")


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
