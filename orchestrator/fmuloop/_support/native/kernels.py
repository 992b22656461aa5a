"""Functions that allocate nothing and that only compiled code calls.

Under `njit`, each would be optimised and turned into machine code again for every caller above it.
These gather in one library, which is optimised once.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from fmuloop._support.native.compiler import KernelLibrary, emit_entry

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _library() -> KernelLibrary:
    return KernelLibrary("kernels")


@functools.cache
def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...], inline: bool) -> Any:
    flags = compiler.Flags()
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, _library())


def kernel(function: Function, *, inline: bool = False) -> Function:
    def resolve(_: Any, *arguments: Any) -> Any:
        plain = tuple(types.unliteral(each) for each in arguments)
        compiled = _compiled(function, plain, inline)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return context.call_internal(builder, compiled.fndesc, compiled.signature, unpacked)

        return compiled.signature.return_type(types.StarArgTuple.from_types(plain)), generate

    resolve.__name__ = function.__name__
    wrapped = intrinsic(resolve)
    wrapped.py_func = function  # as under `njit`, and so a block can call it too
    return cast(Function, wrapped)


def inlined(function: Function) -> Function:
    """A kernel so small or so hot that a call to it would cost more than its work."""
    return kernel(function, inline=True)


def compile_kernels(entry: Callable[..., None], *argument_types: Any) -> bytes:
    """Object code for a plain function that calls kernels. This closes the library, so it works once."""
    with global_compiler_lock:
        compiled = _compiled(entry, argument_types, False)
        _library().finalize()
        return emit_entry(compiled, generic_cpu=False)
