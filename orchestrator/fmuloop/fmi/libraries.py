"""Loading FMU binaries. Each live instance gets a copy of its own, as many FMUs keep global state.

Copies evict each other from the processor's caches, which doubles the cost of twenty. So the instances of one
simulation share a copy where that is known to be safe.
"""

import copy
import ctypes
import itertools
import os
import shutil
import threading
import weakref
from collections import defaultdict
from pathlib import Path
from typing import Any

import fmpy
from fmpy import fmi2, fmi3

from fmuloop._support.errors import InputError
from fmuloop._support.files import replacing
from fmuloop.fmi.global_state import may_share_binary
from fmuloop.fmi.model import FmuModel

_WRAPPERS = {
    (False, "model_exchange"): fmi2.FMU2Model,
    (False, "co_simulation"): fmi2.FMU2Slave,
    (True, "model_exchange"): fmi3.FMU3Model,
    (True, "co_simulation"): fmi3.FMU3Slave,
}

_idle: dict[tuple[Path, str], list[Any]] = defaultdict(list)
_unloaded: dict[Path, list[Path]] = defaultdict(list)
_copies_loaded: dict[Path, "itertools.count[int]"] = defaultdict(itertools.count)
_in_use: "weakref.WeakKeyDictionary[Any, dict[tuple[Path, str], LoadedBinary]]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()


class _Library(ctypes.CDLL):
    """A binary compiled from sources may put its identifier in front of each function's name."""

    def __init__(self, binary: Path, identifier: str) -> None:
        self._prefix = f"{identifier}_"
        super().__init__(str(binary))

    def __getitem__(self, name: str) -> Any:
        try:
            return super().__getitem__(name)
        except AttributeError:
            return super().__getitem__(self._prefix + name)


class _OptionalFunctions:
    """Stands in for a library while FMPy looks up every function, so that only a call can miss one."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        def missing(*_: Any) -> None:
            raise InputError(f"its binary lacks the function {name}. Export it again.")

        return getattr(self._library, name, missing)


class LoadedBinary:
    """A copy of a binary, for as long as some instances of one simulation use it."""

    def __init__(self, model: FmuModel, interface: str, binary: Path) -> None:
        self._model, self._key = model, (binary, interface)
        self._wrapper = _idle_or_new(model, interface, binary)
        self._users = 0
        self._thread_keys: set[int] = set()
        self._is_single_use = model.capabilities(interface).canBeInstantiatedOnlyOncePerProcess
        self.is_shareable = not self._is_single_use and may_share_binary(model, binary)
        self.is_broken = False

    def acquire(self) -> Any:
        """FMPy's wrapper, for one instance."""
        self._users += 1
        return copy.copy(self._wrapper)

    def note_instantiation(self) -> None:
        if (symbol := self._model.quirks.leaked_thread_key) and hasattr(self._wrapper.dll, symbol):
            # Old versions have the symbol but take no key. It then stays 0, which is another library's key.
            self._thread_keys |= {ctypes.c_uint.in_dll(self._wrapper.dll, symbol).value} - {0}

    def release(self) -> None:
        """Once an instance is freed. After the last, the copy can serve another simulation."""
        self._users -= 1
        if self._users:
            return
        for key in self._thread_keys:
            ctypes.CDLL(None).pthread_key_delete(key)
        library = self._wrapper.dll
        # Unloaded, so that no run starts with the globals that another has left.
        is_unloaded = not self.is_shareable and _unload(library)
        with _lock:
            if is_unloaded:
                _unloaded[self._key[0]].append(Path(library._name))
            elif not self._is_single_use:
                _idle[self._key].append(self._wrapper)


def _unload(library: ctypes.CDLL) -> bool:
    """False if the system keeps it loaded, as it does with some C++."""
    fmpy.freeLibrary(library._handle)
    try:
        ctypes.CDLL(library._name, os.RTLD_NOLOAD)
    except OSError:
        return True
    return False


def load_binary(model: FmuModel, interface: str, simulation: object) -> LoadedBinary:
    """The copy that this simulation already uses, if it can be shared, or else another."""
    binary = model.binary(interface)
    in_use = _in_use.setdefault(simulation, {})
    loaded = in_use.get((binary, interface))
    if not (loaded and loaded.is_shareable):
        loaded = in_use[binary, interface] = LoadedBinary(model, interface, binary)
    return loaded


def _idle_or_new(model: FmuModel, interface: str, binary: Path) -> Any:
    with _lock:
        if _idle[binary, interface]:
            return _idle[binary, interface].pop()
        original = binary
        if _unloaded[original]:
            binary = _unloaded[original].pop()
        elif number := next(_copies_loaded[original]):
            # It stays beside the original, where the libraries that it needs are.
            binary = original.with_stem(f"{original.stem}.{number}")
    if not binary.exists():
        with replacing(binary) as draft:
            shutil.copy(original, draft)
    try:
        library = _Library(binary, model.capabilities(interface).modelIdentifier)
    except OSError as error:
        reason = str(error).replace(f"{binary.parent}/", "")
        raise InputError(
            f"its binary cannot be loaded: {reason}. Install what is missing, or export the FMU again."
        ) from None
    base = _WRAPPERS[model.is_fmi3, interface]

    def load_functions(wrapper: Any) -> None:
        fmpy.freeLibrary(wrapper.dll._handle)  # FMPy has opened it a second time
        wrapper.dll = _OptionalFunctions(library)
        base._loadFunctions(wrapper)
        wrapper.dll = library

    # FMPy picks the FMI version by the name of the class.
    wrapper_class = type(base.__name__, (base,), {"_loadFunctions": load_functions})
    wrapper = wrapper_class(
        guid=model.description.guid, modelIdentifier=binary.stem, unzipDirectory=str(binary.parents[2])
    )
    wrapper.unzipDirectory = str(model.directory)  # for the resources, which a compiled binary is not beside
    return wrapper
