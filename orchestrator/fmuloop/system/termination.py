"""Modelica's `terminate()` in OpenModelica's FMUs.

Left alone it crashes under Model Exchange, and is an error in co-simulation. Their runtime calls it through
a pointer, so it can be pointed here instead.
"""

import ctypes
from typing import Any

from fmuloop.system.fmu_component import FmuComponent


class _SourcePosition(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("numbers", ctypes.c_int * 5))


_Handler = ctypes.CFUNCTYPE(None, _SourcePosition, ctypes.c_char_p)


def catch_terminate(fmu: FmuComponent) -> Any:
    """The handler, which must live as long as the instance."""
    library, struct, messages = fmu.instance.fmi.dll, fmu.struct, fmu.instance.messages
    if not (fmu.model.is_from_openmodelica and hasattr(library, "omc_terminate")):
        return None

    def note(_: _SourcePosition, text: bytes) -> None:
        struct.terminated = struct.monitor.terminated = True
        messages.append(text.decode(errors="replace"))

    handler = _Handler(note)
    ctypes.c_void_p.in_dll(library, "omc_terminate").value = ctypes.cast(handler, ctypes.c_void_p).value
    return handler
