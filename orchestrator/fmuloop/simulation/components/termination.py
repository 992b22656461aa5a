"""Modelica's `terminate()` in OpenModelica's FMUs.

Left alone it crashes under Model Exchange, and is an error in co-simulation. Their runtime calls it through
a pointer, so it can be pointed here instead.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master.layout import Pulse


class _SourcePosition(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("numbers", ctypes.c_int * 5))


_Handler = ctypes.CFUNCTYPE(None, _SourcePosition, ctypes.c_char_p)


def catch_terminate(fmus: Sequence[FmuComponent]) -> Any:
    """The handler, which must live as long as the instances. Some may share a binary, and so the pointer."""

    def note(_: _SourcePosition, text: bytes) -> None:
        for fmu in fmus:
            if fmu.struct.index == fmu.struct.monitor.pulse[Pulse.COMPONENT]:
                fmu.struct.terminated = fmu.struct.monitor.terminated = True
                fmu.instance.messages.append(text.decode(errors="replace"))

    handler = _Handler(note)
    for fmu in fmus:
        if (symbol := fmu.model.quirks.terminate_pointer) and hasattr(
            library := fmu.instance.fmi.dll, symbol
        ):
            pointer = ctypes.c_void_p.in_dll(library, symbol)
            pointer.value = ctypes.cast(handler, ctypes.c_void_p).value
    return handler
