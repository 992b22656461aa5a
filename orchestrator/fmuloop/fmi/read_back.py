"""Checking that the values given to an FMU took effect. An FMU accepts a value even if it ignores it."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from fmuloop._support.errors import InputError
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.variables import Variable

TOLERANCE = 1e-6  # some FMUs hold a Real in single precision


def finish_initialisation(instance: FmuInstance, values: Mapping[Variable, list[Any]], where: str) -> None:
    """Leave initialisation mode, and refuse any of `values` that the FMU has replaced.

    `where` is the table that holds the values.
    """
    reads_early = instance.model.quirks.handles_events_on_exit
    if not reads_early:
        instance.exit_initialisation()
    for variable, given in values.items():
        if _can_be_read(instance, variable) and not _event_may_change(instance, variable):
            _compare(instance, variable, given, where)
    if reads_early:
        instance.exit_initialisation()


def _can_be_read(instance: FmuInstance, variable: Variable) -> bool:
    is_plain = variable.causality != "input" and variable.accessor != "Binary"
    return is_plain and bool(instance.address(f"Get{variable.accessor}"))


def _event_may_change(instance: FmuInstance, variable: Variable) -> bool:
    """An FMU without event mode handles the events of the first instant during initialisation."""
    if variable.variability in ("fixed", "tunable"):
        return False
    if instance.model.quirks.handles_events_on_exit:
        return variable.variability == "discrete"  # its start is the value before `when initial()`
    has_events = variable.variability == "discrete" or instance.model.description.numberOfEventIndicators
    return bool(has_events) and not instance.has_event_mode


def _compare(instance: FmuInstance, variable: Variable, given: list[Any], where: str) -> None:
    found = instance.get(variable, (len(given),) if variable.dimensions else ())
    if variable.dtype is None:
        found = [(text or b"").decode(errors="replace") for text in found]
    for wanted, value in zip(given, found, strict=True):
        if math.isclose(value, wanted, rel_tol=TOLERANCE) if variable.is_float else value == wanted:
            continue
        finding = f"{where}.{variable.name}: it was set to {wanted!r}, but the FMU starts with {value!r}"
        if variable.initial != "approx":
            raise InputError(
                f"{finding}. The model takes this value from elsewhere, such as another variable's start "
                "or an initial equation. Set that instead, or change the model."
            )
        logging.getLogger("fmuloop").warning("%s. It takes this value only as a first guess.", finding)
        return
