"""Compile a block's `step`, and every function that it reaches, into one piece of object code.

Each function is typed once for each set of argument types, and goes into one library that LLVM optimises
at the end. Nothing is kept from one block to the next, so nothing can be stale.
"""

import ctypes.util
import inspect
import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, errors, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fmuloop._support.native.compiler import KernelLibrary, NotRelocatableError, emit_entry
from fmuloop._support.native.loader import imported_symbols
from fmuloop.blocks.compiled import bytecode, constants, functions
from fmuloop.blocks.compiled.block_type import BlockType
from fmuloop.blocks.compiled.lowering import CheckedLowering
from fmuloop.blocks.compiled.rewriting import Rewrite
from fmuloop.blocks.compiled.values import CLOSE, OPEN, CallPlan, Operation, TypedConstant, refusal
from fmuloop.blocks.dependencies import LITERALS
from fmuloop.blocks.layout import HEADER_BYTES, BlockRecord, Constant, Form
from fmuloop.blocks.tracebacks import CompilerFaultError, NotCompilableError, is_installed, is_ours, quote

Planner = Callable[[list[Any], dict[str, Any]], CallPlan]

_MAX_REASON_LENGTH = 160
_REFUSALS = (
    errors.TypingError,
    errors.UnsupportedError,
    errors.UnsupportedBytecodeError,
    errors.UnsupportedRewriteError,
    errors.NotDefinedError,
)
"""How Numba says that it does not support some code. Any other exception is an internal fault."""
_PASSED_ON = (NotCompilableError, CompilerFaultError, MemoryError, OSError)


def compile_step(record: BlockRecord, names: Collection[str], *, standalone: bool = False) -> bytes:
    """Object code for `int32 entry(void* memory, double t, double dt)`. Raises `NotCompilableError`.

    Standalone code runs on any processor of this architecture, and needs only the C library.
    `names` are those of `Dependencies`.
    """
    with global_compiler_lock, warnings.catch_warnings(action="ignore", category=errors.NumbaWarning):
        cpu_target.target_context.refresh()
        unit = CompilationUnit(names)
        enter: Any = TypedConstant(
            Operation("enter", lambda *_: CallPlan(unit.block_type(record), _emit_enter))
        )

        def entry(memory: Any, t: float, dt: float) -> None:
            enter(memory).step(t, dt)

        try:
            compiled = unit.compile(entry, (types.voidptr, types.float64, types.float64))
            code = emit_entry(compiled, generic_cpu=standalone)
        except (*_REFUSALS, NotRelocatableError) as error:
            raise NotCompilableError(_reason(error)) from error
        except _PASSED_ON:
            raise
        except Exception as error:
            raise CompilerFaultError(error) from error
    if standalone:
        _refuse_numba_symbols(code, unit)
    return code


def _refuse_numba_symbols(code: bytes, unit: "CompilationUnit") -> None:
    c_library = ctypes.CDLL(ctypes.util.find_library("m"))
    for name in imported_symbols(code):
        if not hasattr(c_library, name):
            places = (loc for loc, sources in unit.references if any(name in text() for text in sources))
            place = next((f", at {quote(loc.filename, loc.line)}" for loc in places), "")
            raise NotCompilableError(f"it needs {name} from Numba's runtime{place}")


def _emit_enter(lower: Any, values: list[Any]) -> Any:
    """Back up the memory for a replay. The header's first two words give the offset and the size."""
    builder, [memory], word = lower.builder, values, ir.IntType(64)
    header = builder.bitcast(memory, word.as_pointer())
    distance, size = (builder.load(builder.gep(header, [word(index)])) for index in range(2))
    cgutils.raw_memcpy(builder, builder.gep(memory, [distance]), memory, size, 1)
    return builder.gep(memory, [word(HEADER_BYTES)])


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(Rewrite, untyped_passes.InlineClosureLikes)
        manager.passes = [
            (CheckedLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
        ]
        manager.finalize()
        return [manager]


class CompilationUnit:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._library = KernelLibrary("block")
        self._library.unit = self  # how our passes, which Numba creates, reach it
        self._compiled: dict[tuple[FunctionType, tuple[Any, ...]], Any] = {}
        self.references: list[tuple[Any, list[Callable[[], str]]]] = []
        """For each call into Numba: its place, and what gives the text of the code that it brought in."""
        self._active: list[FunctionType] = []
        self._block_types: dict[Any, BlockType] = {}
        self._constants: dict[int, tuple[Any, Any]] = {}

    def block_type(self, record: BlockRecord) -> BlockType:
        """Blocks that are laid out alike share a type, and so their compiled methods."""
        key = _structure(record, self._names)
        if key not in self._block_types:
            self._block_types[key] = BlockType(self, record)
        return self._block_types[key]

    def constant(self, value: Any) -> Any:
        if id(value) not in self._constants:
            self._constants[id(value)] = value, constants.translate(self, value)
        return self._constants[id(value)][1]

    def type_of(self, constant: Any) -> Any:
        kind = cpu_target.typing_context.resolve_value_type(constant)
        return kind.copy(readonly=True) if isinstance(kind, types.Array) else kind

    def planner(self, function: Any) -> Planner:
        return lambda arguments, keywords: self._plan_call(function, arguments, keywords)

    def substitute(self, function: Any) -> Operation:
        def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
            ranks = tuple(getattr(kind, "ndim", 0) for kind in (*arguments, *keywords.values()))
            chosen = functions.SUBSTITUTES[function](ranks, set(keywords))
            try:
                return self._plan_call(chosen or functions.numba_version(function), arguments, keywords)
            except errors.TypingError:  # its message would speak of the substitute
                raise refusal(f"compiled code has no {function.__name__} for these arguments") from None

        return Operation(function.__name__, plan)

    def _plan_call(self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        signature = inspect.signature(function, follow_wrapped=False)
        given = [*arguments, *keywords.values()]
        positions = {name: len(arguments) + index for index, name in enumerate(keywords)}
        try:
            bound = signature.bind(*range(len(arguments)), **positions).arguments
        except TypeError as error:
            raise refusal(f"{function.__name__}(): {error}") from None

        # For each parameter: the position of its argument, several for *args, or else its default.
        sources = []
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                raise refusal(f"compiled code cannot call {function.__name__}, which takes **{name}")
            default = () if parameter.kind is parameter.VAR_POSITIONAL else [self.constant(parameter.default)]
            sources.append(bound.get(name, default))

        def type_of(source: Any) -> Any:
            if isinstance(source, tuple):
                return types.BaseTuple.from_types([type_of(position) for position in source])
            return self.type_of(source[0]) if isinstance(source, list) else types.unliteral(given[source])

        compiled = self.compile(function, tuple(map(type_of, sources)))

        def emit(lower: Any, values: list[Any]) -> Any:
            context, builder = lower.context, lower.builder

            def value_of(source: Any) -> Any:
                if isinstance(source, tuple):
                    return context.make_tuple(builder, type_of(source), [value_of(each) for each in source])
                if isinstance(source, list):
                    return context.get_constant_generic(builder, type_of(source), source[0])
                return context.cast(builder, values[source], given[source], type_of(source))

            return context.call_internal(
                builder, compiled.fndesc, compiled.signature, list(map(value_of, sources))
            )

        return CallPlan(compiled.signature.return_type, emit)

    def compile(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if (function, arguments) not in self._compiled:
            if function in self._active:
                raise refusal(f"{function.__name__} calls itself")
            self._active.append(function)
            try:
                self._compiled[function, arguments] = self._run_numba(function, arguments)
            finally:
                self._active.pop()
        return self._compiled[function, arguments]

    def _run_numba(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.nrt = flags.boundscheck = flags.forceinline = True
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        code = function.__code__
        try:
            patched_for_numba = bytecode.patched_for_numba(
                function, getattr(arguments[0], "block_class", None) if arguments else None
            )
            return compiler.compile_extra(
                *contexts, patched_for_numba, arguments, None, flags, {}, self._library, _Pipeline
            )
        except _PASSED_ON:
            raise
        except _REFUSALS as error:
            files = [active.__code__.co_filename for active in self._active]
            if is_ours(files[-1]) or (is_installed(files[-1]) and not all(map(is_installed, files))):
                raise refusal(_reason(error)) from error  # the line to show is a caller's
            place = quote(code.co_filename, _line(error, code))
            raise NotCompilableError(f"{_reason(error)}, at {place}") from error
        except Exception as error:  # converted here, because Numba could turn it into a typing error
            raise CompilerFaultError(error) from error


def _structure(form: Form, names: Collection[str]) -> Any:
    if isinstance(form, BlockRecord):
        # A constant that only `setup` uses must not set two blocks of a list apart.
        slots = (
            s for s in form.slots if not (isinstance(s.form, Constant) and s.name and s.name not in names)
        )
        return form.kind, tuple((slot.name, slot.declared, _structure(slot.form, names)) for slot in slots)
    if isinstance(form, Constant):
        return ascii(form.value) if type(form.value) in LITERALS else id(form.value)
    return type(form), form


def _line(error: Exception, code: Any) -> int:
    loc = getattr(error, "loc", None)
    if loc and loc.filename == code.co_filename:
        return int(loc.line)
    file = re.escape(Path(code.co_filename).name)
    mention = re.search(rf'{file}(?:", line | \()(\d+)', str(error))
    return int(mention[1] if mention else code.co_firstlineno)


def _reason(error: Exception) -> str:
    """The most useful line of Numba's long message."""
    text = re.sub(r"\x1b\[\d+m|#\d+| Raised from .*", "", str(error))
    if ours := re.search(f"{OPEN}(.*?){CLOSE}", text):
        return ours[1]
    if call := re.search(r">>> (.*)", text):
        return f"Numba has no {call[1][:_MAX_REASON_LENGTH]}"
    lines = (line.strip() for line in text.splitlines() if not line.startswith("Failed in "))
    return next(filter(None, lines), type(error).__name__)[:_MAX_REASON_LENGTH].rstrip(".")
