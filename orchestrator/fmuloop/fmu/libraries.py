"""Loading FMU binaries. Each live instance gets a copy of its own, as many FMUs keep global state."""

import ctypes
import itertools
import shutil
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

from fmpy import fmi2, fmi3

from fmuloop.errors import InputError
from fmuloop.files import replacing
from fmuloop.fmu.model import FmuModel

_WRAPPERS = {
    (False, "model_exchange"): fmi2.FMU2Model,
    (False, "co_simulation"): fmi2.FMU2Slave,
    (True, "model_exchange"): fmi3.FMU3Model,
    (True, "co_simulation"): fmi3.FMU3Slave,
}

_idle: dict[tuple[Path, str], list[Any]] = defaultdict(list)
_copies_loaded: dict[Path, "itertools.count[int]"] = defaultdict(itertools.count)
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


class _Lenient:
    """Stands in for a library while FMPy looks up every function, so that only a call can miss one."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        def missing(*_: Any) -> None:
            raise InputError(f"its binary lacks the function {name}. Export it again.")

        return getattr(self._library, name, missing)


def borrow(model: FmuModel, interface: str) -> Any:
    """FMPy's wrapper round a copy of the binary that no other instance is using."""
    binary = model.binary(interface)
    with _lock:
        if _idle[binary, interface]:
            return _idle[binary, interface].pop()
        number = next(_copies_loaded[binary])
    if number:
        # It stays beside the original, where the libraries that it needs are.
        original, binary = binary, binary.with_stem(f"{binary.stem}.{number}")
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
        wrapper.dll = _Lenient(library)
        base._loadFunctions(wrapper)
        wrapper.dll = library

    # FMPy picks the FMI version by the name of the class.
    wrapper_class = type(base.__name__, (base,), {"_loadFunctions": load_functions})
    wrapper = wrapper_class(
        guid=model.description.guid, modelIdentifier=binary.stem, unzipDirectory=str(binary.parents[2])
    )
    wrapper.unzipDirectory = str(model.directory)  # for the resources, which a compiled binary is not beside
    return wrapper


def give_back(model: FmuModel, interface: str, wrapper: Any) -> None:
    """Offer a wrapper for reuse, once its instance is freed."""
    if model.is_from_openmodelica and hasattr(wrapper.dll, "mmc_thread_data_key"):
        # Each instance takes a pthread key and never returns it; a process has only 1,024.
        ctypes.CDLL(None).pthread_key_delete(ctypes.c_uint.in_dll(wrapper.dll, "mmc_thread_data_key"))
    if not model.capabilities(interface).canBeInstantiatedOnlyOncePerProcess:
        with _lock:
            _idle[model.binary(interface), interface].append(wrapper)
