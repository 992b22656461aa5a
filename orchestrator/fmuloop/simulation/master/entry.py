"""The way into the compiled loop. It is compiled once for each version of this code, then only loaded."""

import ctypes
import functools
from collections.abc import Callable

from fmuloop._support.files import PACKAGE, digest
from fmuloop._support.native.loader import load_entry
from fmuloop.simulation.master.layout import System


def _compile() -> bytes:
    from fmuloop._support.native.intrinsics import StructType
    from fmuloop._support.native.kernels import compile_kernels
    from fmuloop.simulation.master.loop import run

    return compile_kernels(run, StructType(System))


@functools.cache
def master_loop() -> Callable[[int], int]:
    """`loop.run`, taking the pointer of a `System`. It returns non-zero if the monitor holds a fault."""
    sources = [*sorted(PACKAGE.glob("simulation/master/*.py")), *sorted(PACKAGE.glob("_support/native/*.py"))]
    key = digest(*(source.read_bytes() for source in sources))
    address = load_entry(key, _compile, "Compiling the master loop, once")
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)
