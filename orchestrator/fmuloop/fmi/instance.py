"""One live instance of an FMU: its life cycle, its values and its messages."""

import contextlib
import ctypes
import itertools
import math
from collections.abc import Mapping
from typing import Any

from fmpy import calloc, fmi2, free
from fmpy.fmi1 import FMICallException
from fmpy.logging import addLoggerProxy

from fmuloop.fmi import libraries
from fmuloop.fmi.model import FmuModel
from fmuloop.fmi.python_modules import private_imports
from fmuloop.fmi.variables import Variable

WARNING, ERROR, FATAL = 1, 3, 4
MAX_MESSAGES = 100

_messages_by_number: dict[int, list[str]] = {}
_numbers = itertools.count(1)


def _keep(messages: list[str], status: int, text: bytes | None) -> None:
    if status >= WARNING and text:
        del messages[1:-MAX_MESSAGES]
        messages.append(text.decode(errors="replace").strip())


@fmi2.fmi2CallbackLoggerTYPE  # type: ignore[untyped-decorator]
def _log_fmi2(number: int | None, name: bytes, status: int, category: bytes, text: bytes | None) -> None:
    # FMPy's proxy, which formats the message, serves one logger for the whole process.
    if number in _messages_by_number:
        _keep(_messages_by_number[number], status, text)
    elif text:
        fmi2.printLogMessage(number, name, status, category, text)


class FmuInstance:
    def __init__(self, model: FmuModel, interface: str, name: str, simulation: object) -> None:
        """`simulation` is any object that only the instances which start and end with this one are given."""
        self.model, self.interface = model, interface
        self.messages: list[str] = []
        self.has_event_mode = interface == "model_exchange" or model.description.coSimulation.hasEventMode
        self._number = next(_numbers)
        self._may_terminate = False
        self._binary = libraries.load_binary(model, interface, simulation)
        self.fmi = self._binary.acquire()
        self.fmi.instanceName, self.fmi.component = name, None

    @property
    def is_broken(self) -> bool:
        """After a fatal error the standard allows no further call, to any instance of that library."""
        return self._binary.is_broken

    def note_failure(self, status: int) -> None:
        """Of a call that returned this status. After an error, the instance may only be freed."""
        self._may_terminate &= status < ERROR
        self._binary.is_broken |= status == FATAL

    def instantiate(self) -> None:
        with private_imports(self.model.directory / "resources"):
            self._instantiate()
        self._binary.note_instantiation()

    def _instantiate(self) -> None:
        try:
            if self.model.is_fmi3:
                options = {"eventModeUsed": self.has_event_mode, "earlyReturnAllowed": True}
                self.fmi.instantiate(
                    logMessage=lambda _, status, category, text: _keep(self.messages, status, text),
                    **(options if self.interface == "co_simulation" else {}),
                )
            else:
                self.fmi.instantiate(callbacks=self._fmi2_callbacks())
                if category := self.model.quirks.error_log_category:
                    self.fmi.setDebugLogging(True, [category])
        except Exception as error:
            if type(error) is not Exception:  # FMPy's way to say that the FMU returned no instance
                raise
            raise FMICallException("instantiation", ERROR) from None

    def _fmi2_callbacks(self) -> Any:
        _messages_by_number[self._number] = self.messages
        callbacks = fmi2.fmi2CallbackFunctions(
            logger=_log_fmi2,
            allocateMemory=ctypes.cast(calloc, fmi2.fmi2CallbackAllocateMemoryTYPE),
            freeMemory=ctypes.cast(free, fmi2.fmi2CallbackFreeMemoryTYPE),
            componentEnvironment=self._number,
        )
        if not self.model.quirks.formats_own_log:
            addLoggerProxy(ctypes.byref(callbacks))
        return callbacks

    def enter_initialisation(
        self, values: Mapping[Variable, list[Any]], start: float, stop: float, tolerance: float
    ) -> None:
        """Set parameters, start values and inputs, each in the mode where the standard allows it."""
        if structural := [each for each in values if each.causality == "structuralParameter"]:
            self.fmi.enterConfigurationMode()
            for variable in structural:
                self.set(variable, values[variable])
            self.fmi.exitConfigurationMode()
        wants_tolerance = self.interface == "co_simulation" or self.model.quirks.needs_tolerance
        setup = {"tolerance": tolerance if wants_tolerance else None, "startTime": start, "stopTime": stop}
        if not self.model.is_fmi3:
            self.fmi.setupExperiment(**setup)  # first, since some FMUs load their defaults here
        for variable in values:
            if variable.causality not in ("structuralParameter", "input"):
                self.set(variable, values[variable])
        self.fmi.enterInitializationMode(**(setup if self.model.is_fmi3 else {}))
        for variable in values:
            if variable.causality == "input":
                self.set(variable, values[variable])

    def exit_initialisation(self) -> None:
        self.fmi.exitInitializationMode()
        self._may_terminate = True

    def set(self, variable: Variable, values: list[Any]) -> None:
        getattr(self.fmi, f"set{variable.accessor}")([variable.reference], values)

    def get(self, variable: Variable, shape: tuple[int, ...] = ()) -> list[Any]:
        count = {"nValues": math.prod(shape)} if shape else {}
        return list(getattr(self.fmi, f"get{variable.accessor}")([variable.reference], **count))

    def address(self, fmi2_name: str, fmi3_name: str | None = None) -> int:
        """Of an FMI function, named without its prefix; zero if the binary lacks it."""
        name = f"fmi3{fmi3_name or fmi2_name}" if self.model.is_fmi3 else f"fmi2{fmi2_name}"
        function = getattr(self.fmi.dll, name, None)
        return ctypes.c_size_t.from_address(ctypes.addressof(function)).value if function else 0

    def close(self) -> None:
        if self.fmi.component and not self.is_broken:
            if self._may_terminate and self.model.quirks.needs_terminate:
                with contextlib.suppress(FMICallException):
                    self.fmi.terminate()
            (self.fmi.fmi3FreeInstance if self.model.is_fmi3 else self.fmi.fmi2FreeInstance)(
                self.fmi.component
            )
            self._binary.release()
        self.fmi.component = None
        _messages_by_number.pop(self._number, None)
