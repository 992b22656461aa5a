"""Saving the state that lies inside an FMU."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from enum import Enum, auto

from fmuloop.fmi.model import FmuModel
from fmuloop.simulation.components.fmu import FmuComponent


class Saving(Enum):
    BY_FMU = auto()
    VALUES = auto()
    """Its time, states and inputs are all that it has."""
    REPLAY = auto()
    IMPOSSIBLE = auto()


def saving_of(fmu: FmuComponent) -> Saving:
    model, struct = fmu.model, fmu.struct
    if model.capabilities(fmu.interface).canGetAndSetFMUstate and not model.quirks.cannot_save_state:
        return Saving.BY_FMU
    has_history = struct.functions.do_step or struct.functions.completed_step or fmu.indicator_count
    if not (has_history or _may_remember(model)):
        return Saving.VALUES
    return Saving.REPLAY if model.quirks.cannot_save_state else Saving.IMPOSSIBLE


@functools.lru_cache(maxsize=256)
def _may_remember(model: FmuModel) -> bool:
    if any(each.variability in ("discrete", "tunable") for each in model.variables.values()):
        return True
    if not model.quirks.cannot_save_state:
        return False
    # OpenModelica's solvers of algebraic systems start from their last solution, which changes the rounding.
    settings = model.directory / "sources" / "omc_simulation_settings.h"
    kinds = (b"LINEAR", b"NONLINEAR", b"MIXED")
    text = settings.read_bytes() if settings.is_file() else b""
    return not all(b"OMC_NUM_%s_SYSTEMS 0" % kind in text for kind in kinds)


def save_fmu(fmu: FmuComponent, saving: Saving) -> Callable[[], None]:
    """What puts it back, once the master's own state is back."""
    if saving is Saving.BY_FMU:
        fmu.struct.may_go_back = True
        return _SavedByFmu(fmu).restore
    instance, variables = fmu.instance, fmu.layout.elements
    inputs = {
        each: instance.get(each, fmu.layout.shapes[each]) for each in variables if each.causality == "input"
    }

    def restore() -> None:
        instance.fmi.setTime(fmu.struct.solver.time)
        if len(states := fmu.struct.states):
            instance.fmi.setContinuousStates(
                states.ctypes.data_as(ctypes.POINTER(ctypes.c_double)), len(states)
            )
        for variable, values in inputs.items():
            instance.set(variable, values)

    return restore


class _SavedByFmu:
    def __init__(self, fmu: FmuComponent) -> None:
        suffix = "FMUState" if fmu.model.is_fmi3 else "FMUstate"
        get, set_, free = (getattr(fmu.instance.fmi, verb + suffix) for verb in ("get", "set", "free"))
        self._set, self._state = set_, get()
        # Freed with the snapshot, or else just before the instance.
        finalizer = weakref.finalize(self, free, self._state)
        finalizer.atexit = False
        fmu.before_closing[:] = [*(each for each in fmu.before_closing if each.alive), finalizer]

    def restore(self) -> None:
        self._set(self._state)
