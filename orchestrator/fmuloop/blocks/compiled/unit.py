"""Compile a block's `step`, and every function that it reaches, into one piece of object code.

Each function is typed once for each set of argument types, and goes into one library that LLVM optimises
at the end. Nothing is kept from one block to the next, so nothing can be stale.
"""

import ctypes.util
import functools
import inspect
import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, errors, funcdesc, typed_passes, typing, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fmuloop._support.files import cached, digest
from fmuloop._support.native.compiler import KernelLibrary, NotRelocatableError, emit_entry, isolated
from fmuloop._support.native.loader import imported_symbols, toolchain_key
from fmuloop.blocks.compiled import bytecode, constants, entry, functions
from fmuloop.blocks.compiled.block_type import BlockType
from fmuloop.blocks.compiled.generator_type import GeneratorType
from fmuloop.blocks.compiled.instance_type import InstanceType
from fmuloop.blocks.compiled.lowering import CheckedLowering
from fmuloop.blocks.compiled.numbers import is_narrow
from fmuloop.blocks.compiled.obstacles import Obstacle, line_of, listing, reason_of
from fmuloop.blocks.compiled.rewriting import InlineComprehensions, Rewrite
from fmuloop.blocks.compiled.typing_checks import CheckedTyping, TypesOnly, TypingErrors
from fmuloop.blocks.compiled.values import UNTYPED, CallPlan, Operation, Planner, refusal, unit_in_progress
from fmuloop.blocks.dependencies import compiler_key
from fmuloop.blocks.forms import Constant, Form, ObjectRecord, SharedObject
from fmuloop.blocks.layout import Layout
from fmuloop.blocks.objects import LITERALS
from fmuloop.blocks.tracebacks import CompilerFaultError, NotCompilableError, is_installed, is_ours, quote

_MAX_PASSES = 20
_CALLEE_FAILED = re.compile(r"see failure (\d+)")
_REFUSALS = (
    errors.TypingError,
    errors.UnsupportedError,
    errors.UnsupportedBytecodeError,
    errors.UnsupportedRewriteError,
    errors.NotDefinedError,
)
"""How Numba says that it does not support some code. Any other exception is an internal fault."""
_PASSED_ON = (NotCompilableError, CompilerFaultError, MemoryError, OSError)


def compile_step(layout: Layout, numpy_names: Collection[str] | None, *, standalone: bool = False) -> bytes:
    """Object code for `int32 entry(void* memory, double t, double dt)`. Raises `NotCompilableError`.

    Standalone code runs on any processor of this architecture, and needs only the C library.
    `numpy_names` are the attributes that start as NumPy's numbers, or None if the step uses no NumPy.
    """
    with global_compiler_lock, warnings.catch_warnings(action="ignore", category=errors.NumbaWarning):
        cpu_target.target_context.refresh()
        unit = CompilationUnit(layout, numpy_names)
        token = unit_in_progress.set(unit)
        try:
            code = emit_entry(unit.compile_entry(), generic_cpu=standalone)
        except NotRelocatableError as error:
            raise NotCompilableError(str(error)) from error
        except _PASSED_ON:
            raise
        except Exception as error:
            raise CompilerFaultError(error) from error
        finally:
            unit_in_progress.reset(token)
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


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(Rewrite, untyped_passes.InlineClosureLikes)
        ours = {
            untyped_passes.InlineClosureLikes: InlineComprehensions,
            typed_passes.NopythonTypeInference: CheckedTyping,
            typed_passes.NativeLowering: CheckedLowering,
        }
        manager.passes = [(ours.get(step, step), description) for step, description in manager.passes]
        manager.finalize()
        return [manager]


class Attempt(NamedTuple):
    """A function that is being compiled."""

    function: FunctionType
    is_step: bool
    is_users: bool
    is_thorough: bool
    """With conversions for lists and narrow numbers at every operator. They take longer to compile and keep
    Numba from merging array expressions, so they are tried only if the function fails without them."""


class CompilationUnit:
    def __init__(self, layout: Layout, numpy_names: Collection[str] | None) -> None:
        self._layout, self.usage, self.numpy_names = layout, layout.usage, numpy_names
        self._attempts: list[Attempt] = []
        self._block_types: dict[Any, BlockType] = {}
        self._constants: dict[int, tuple[Any, Any]] = {}
        self.instance_type = functools.cache(functools.partial(InstanceType, self))
        self.generator_type = GeneratorType(self)
        self._start_pass()

    def _start_pass(self) -> None:
        self.types_have_changed = False
        self._library = KernelLibrary("block")
        self._compiled: dict[tuple[FunctionType, tuple[Any, ...]], Any] = {}
        """Numba's result, or else the reason to give the caller."""
        self._obstacles: list[list[Obstacle]] = []
        """Those of each function that failed. A reason for its caller gives only the position here."""
        self.references: list[tuple[Any, list[Callable[[], str]]]] = []
        """For each call into Numba: its place, and what gives the text of the code that it brought in."""

    def compile_entry(self) -> Any:
        """An assignment can widen an attribute's type, so compile until all types are stable."""
        function = entry.entry_function(self, self._layout)
        for _ in range(_MAX_PASSES):
            self._start_pass()
            try:
                compiled = self.compile(function, entry.ARGUMENTS)
            except errors.TypingError as error:
                if not self.types_have_changed:
                    step = getattr(type(self._layout.block).step, "__code__", function.__code__)
                    raise NotCompilableError(listing(self._expand(error, step))) from None
            if not self.types_have_changed:
                return compiled
        raise NotCompilableError("the types of its attributes keep changing")

    @property
    def active(self) -> Attempt:
        return self._attempts[-1]

    def block_type(self, record: ObjectRecord) -> BlockType:
        """Blocks that are laid out alike share a type, and so their compiled methods."""
        key = _structure(record, self.usage.names)
        if key not in self._block_types:
            self._block_types[key] = BlockType(self, record)
        return self._block_types[key]

    def constant(self, value: Any) -> Any:
        if id(value) not in self._constants:
            self._constants[id(value)] = value, constants.translate(self, value)
        return self._constants[id(value)][1]

    def plan_constant(self, value: Any) -> CallPlan:
        constant = self.constant(value)
        kind = cpu_target.typing_context.resolve_value_type(constant)
        kind = kind.copy(readonly=True) if isinstance(kind, types.Array) else kind
        return CallPlan(
            kind, lambda lower, _: lower.context.get_constant_generic(lower.builder, kind, constant)
        )

    def planner(self, function: Any) -> Planner:
        return lambda arguments, keywords: self._plan_call(function, arguments, keywords)

    def substitute(self, function: Any) -> Operation:
        def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
            ranks = tuple(getattr(kind, "ndim", 0) for kind in (*arguments, *keywords.values()))
            chosen = functions.SUBSTITUTES[function](ranks, set(keywords))
            if narrow := next(filter(is_narrow, arguments), None):
                raise refusal(f"compiled code has no {function.__name__} for {narrow}; convert it first")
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
            if name in bound:
                sources.append(bound[name])
                continue
            default = (
                () if parameter.kind is parameter.VAR_POSITIONAL else [self.plan_constant(parameter.default)]
            )
            sources.append(default)

        def type_of(source: Any) -> Any:
            if isinstance(source, tuple):
                return types.BaseTuple.from_types([type_of(position) for position in source])
            return source[0].result if isinstance(source, list) else types.unliteral(given[source])

        compiled = self.compile(function, tuple(map(type_of, sources)))

        def emit(lower: Any, values: list[Any]) -> Any:
            context, builder = lower.context, lower.builder

            def value_of(source: Any) -> Any:
                if isinstance(source, tuple):
                    return context.make_tuple(builder, type_of(source), [value_of(each) for each in source])
                if isinstance(source, list):
                    return source[0].emit(lower, [])
                return context.cast(builder, values[source], given[source], type_of(source))

            return context.call_internal(
                builder, compiled.fndesc, compiled.signature, list(map(value_of, sources))
            )

        return CallPlan(compiled.signature.return_type, emit)

    def compile(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if (function, arguments) not in self._compiled:
            if any(attempt.function is function for attempt in self._attempts):
                raise refusal(f"{function.__name__} calls itself")
            self._compiled[function, arguments] = self._compile_or_explain(function, arguments)
        if isinstance(compiled := self._compiled[function, arguments], str):
            raise refusal(compiled)
        return compiled

    def precompiled(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        """Declare one of our own functions, which returns None. All blocks share its optimised LLVM code."""
        name = f"fmuloop_{function.__name__}"

        def write(draft: Path) -> None:
            unit = CompilationUnit(self._layout, None)
            token = unit_in_progress.set(unit)
            try:
                compiled = unit.compile(function, arguments)
            finally:
                unit_in_progress.reset(token)
            draft.write_text(isolated(compiled, name), encoding="utf-8")

        path = cached("native", f"{digest(name, compiler_key(), toolchain_key())}.ll", write)
        self._library.add_llvm_module(llvm.parse_assembly(path.read_text(encoding="utf-8")))
        return funcdesc.ExternalFunctionDescriptor(name, types.none, arguments)

    def _compile_or_explain(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        code, is_users = function.__code__, not is_ours(function.__code__.co_filename)
        owner = getattr(arguments[0], "python_class", None) if arguments else None
        patched, obstacles = bytecode.patched_for_numba(function, owner)
        is_step = function is type(self._layout.block).step
        for is_thorough in (False, True):
            self._attempts.append(Attempt(function, is_step, is_users, is_thorough))
            try:
                compiled, found = self._run_numba(patched, arguments), []
            except TypingErrors as failure:
                found = failure.found
            finally:
                self._attempts.pop()
            if not is_users or all(_CALLEE_FAILED.search(str(error)) for error in found):
                break
        if not (found or obstacles):
            return compiled
        lines = {(each.file, each.line) for each in obstacles}
        obstacles += [each for error in found for each in self._expand(error, code) if each[:2] not in lines]
        callers = [attempt.function.__code__.co_filename for attempt in self._attempts if attempt.is_users]
        is_hidden = not is_users or (is_installed(code.co_filename) and not all(map(is_installed, callers)))
        if is_hidden and obstacles and all(each.file == code.co_filename for each in obstacles):
            return obstacles[0].reason  # the line to show is a caller's
        self._obstacles.append(obstacles)
        return f"see failure {len(self._obstacles) - 1}"

    def _expand(self, error: Exception, code: Any) -> list[Obstacle]:
        if callee := _CALLEE_FAILED.search(str(error)):
            return self._obstacles[int(callee[1])]
        if UNTYPED.name in str(error) or "<undecided>" in str(error):  # it follows from another obstacle
            return []
        return [Obstacle(code.co_filename, line_of(error, code), reason_of(error))]

    def _run_numba(self, function: FunctionType, arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.nrt = flags.boundscheck = flags.forceinline = True
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        try:
            return compiler.compile_extra(
                *contexts, function, arguments, None, flags, {}, self._library, _Pipeline
            )
        except TypesOnly as typed:
            return SimpleNamespace(signature=typing.signature(typed.result, *arguments))
        except (*_PASSED_ON, TypingErrors):
            raise
        except _REFUSALS as error:
            raise TypingErrors([error]) from None
        except Exception as error:  # converted here, because Numba could turn it into a typing error
            raise CompilerFaultError(error) from error


def _structure(form: Form, names: Collection[str]) -> Any:
    if isinstance(form, ObjectRecord):
        # A constant that only `setup` uses must not set two blocks of a list apart.
        slots = (
            s for s in form.slots if not (isinstance(s.form, Constant) and s.name and s.name not in names)
        )
        return form.kind, tuple((slot.name, slot.declared, _structure(slot.form, names)) for slot in slots)
    if isinstance(form, SharedObject):
        return SharedObject, _structure(form.target, names)
    if isinstance(form, Constant):
        return ascii(form.value) if type(form.value) in LITERALS else id(form.value)
    return type(form), form
