"""Pickling for another process, which cannot import the user's classes as they are now."""

import io
import marshal
import pickle
import re
import sys
import threading
from collections import ChainMap
from dataclasses import dataclass
from types import CodeType
from typing import Any, ClassVar

import cloudpickle

from fmuloop._support.errors import InputError
from fmuloop.blocks.tracebacks import is_installed

_registry_lock = threading.Lock()


def own_modules() -> list[str]:
    """The names of the modules loaded from the user's own sources."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return [
        name
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and not is_installed(file) and name != "__main__"
    ]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # cloudpickle itself drops the file name of a function, which messages about a block need.
    dispatch_table: ClassVar = ChainMap(
        {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))}, cloudpickle.Pickler.dispatch_table
    )


def _dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


@dataclass
class _WithMain:
    """It unpickles as `value`."""

    definitions: dict[str, Any]
    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _define_in_main, (self.definitions, self.value)


def _define_in_main(definitions: dict[str, Any], value: Any) -> Any:
    vars(sys.modules["__main__"]).update(definitions)
    return value


class CodePickler:
    """It includes the code of classes and functions from `__main__` and from the user's own modules."""

    def __init__(self) -> None:
        modules = (sys.modules[name] for name in own_modules())
        self._modules = {module.__name__: module for module in modules}

    def dumps(self, value: Any) -> bytes:
        """A block that `value` names as "__main__:Class" is put into the other process's `__main__`."""
        pickled, main = self._with_code(value), vars(sys.modules["__main__"])
        names = {name.decode() for name in re.findall(rb"__main__:(\w+)", pickled)} & main.keys()
        return self._with_code(_WithMain({name: main[name] for name in names}, value)) if names else pickled

    def _with_code(self, value: Any) -> bytes:
        try:
            return self._with_own_modules(value)
        except (pickle.PicklingError, TypeError, ValueError):
            # A module may hold an open file or a C library. The other process must then import the module.
            return self._with_main_only(value)

    def _with_own_modules(self, value: Any) -> bytes:
        with _registry_lock:
            names = (self._modules.keys() & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
            for name in names:
                cloudpickle.register_pickle_by_value(self._modules[name])
            try:
                return _dumps(value)
            finally:
                for name in names:
                    cloudpickle.unregister_pickle_by_value(self._modules[name])

    def _with_main_only(self, value: Any) -> bytes:
        try:
            with _registry_lock:
                return _dumps(value)
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"the experiment cannot be sent to a worker process: {error}. If a block uses such an object "
                "as a global, create it in setup, or move the block into a file of its own."
            ) from None
