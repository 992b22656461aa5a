"""Keep object code in the cache and load it. Numba is imported only by code that calls into it."""

import ctypes
import functools
import importlib.util
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from fmuloop._support.files import cache_root, cached, digest
from fmuloop._support.progress import in_thread, progress_bar

ENTRY = "entry"
IMPORTS_MARK = b"fmuloop imports:"

_libraries: dict[str, Any] = {}
_lock = threading.RLock()


def load_entry(key: str, build: Callable[[], bytes], title: str = "") -> int:
    """The address of the entry in the `object_code` of that key."""
    with _lock:
        if key not in _libraries:
            _libraries[key] = _link(object_code(key, build, title), key)
        return int(_libraries[key][ENTRY])


def object_code(key: str, build: Callable[[], bytes], title: str = "") -> bytes:
    """From the cache. If that lacks it, `build` is called, under a progress bar if there is a `title`."""
    name = f"{digest(key, toolchain_key())}.o"
    if not (entry := cache_root() / "native" / name).exists():
        with progress_bar(title) if title else nullcontext():
            in_thread(lambda: cached("native", name, lambda draft: draft.write_bytes(build())))
    return entry.read_bytes()


def imported_symbols(code: bytes) -> list[str]:
    """The outside symbols that the result of `emit_entry` refers to."""
    return code.partition(IMPORTS_MARK)[2].partition(b"\0")[0].decode().split()


def assemble(text: str) -> bytes:
    """Object code from LLVM assembly that defines `entry`."""
    return bytes(target_machine(generic_cpu=False).emit_object(llvm.parse_assembly(text)))


@functools.cache
def toolchain_key() -> str:
    """Covers all that shapes object code, apart from the function that it came from."""
    # Numba's version is read from its file: importing it, or the packages' metadata, would be far slower.
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    here = Path(__file__)
    sources = (Path(numba.origin).with_name("_version.py"), here, here.with_name("compiler.py"))
    return digest(
        *(source.read_bytes() for source in (*sources, here.with_name("runtime.ll"))),
        llvmlite.__version__,
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def target_machine(*, generic_cpu: bool) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu="" if generic_cpu else llvm.get_host_cpu_name(),
        features="" if generic_cpu else llvm.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )


@functools.cache
def _jit() -> Any:
    return llvm.create_lljit_compiler(target_machine(generic_cpu=False), use_jit_link=True)


def _link(code: bytes, name: str) -> Any:
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
    process = ctypes.CDLL(None)
    if needed := [symbol for symbol in imported_symbols(code) if not hasattr(process, symbol)]:
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()  # registers Numba's own symbols with LLVM
        for symbol in needed:
            if address := llvm.address_of_symbol(symbol):
                library.import_symbol(symbol, address)
    return library.link(_jit(), f"{name}.{len(_libraries)}")
