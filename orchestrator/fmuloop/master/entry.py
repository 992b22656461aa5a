"""The way into the compiled loop. It is compiled once for each version of this code, then only loaded."""

import ctypes
import functools
from collections.abc import Callable

from fmuloop.files import PACKAGE, digest
from fmuloop.master.layout import System
from fmuloop.native.loader import load_entry
from fmuloop.progress import progress_bar


def _compile() -> bytes:
    with progress_bar("Compiling the master loop, once"):
        from fmuloop.master.loop import run
        from fmuloop.native.intrinsics import StructType
        from fmuloop.native.kernels import compile_kernels

        return compile_kernels(run, StructType(System))


@functools.cache
def master_loop() -> Callable[[int], int]:
    """`loop.run`, taking the pointer of a `System`. It returns non-zero if the monitor holds a fault."""
    sources = [*sorted(PACKAGE.glob("master/*.py")), *sorted(PACKAGE.glob("native/*.py"))]
    address = load_entry(digest(*(source.read_bytes() for source in sources)), _compile)
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)
