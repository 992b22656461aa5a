"""Instantaneous quantities of a three-phase system.

Each argument is a DataFrame of the phases a, b and c, or a sequence of three Series or arrays. The result is
a Series or an array in turn, to which any other metric applies: `mean(active_power(v, i))`.
"""

from typing import Any

from fmuloop._support.errors import InputError


def _phases(phases: Any) -> list[Any]:
    columns = [column for _, column in phases.items()] if hasattr(phases, "columns") else list(phases)
    if len(columns) != 3:
        raise InputError(f"three phases are needed, not {len(columns)}.")
    return columns


def active_power(voltages: Any, currents: Any) -> Any:
    (va, vb, vc), (ia, ib, ic) = _phases(voltages), _phases(currents)
    return va * ia + vb * ib + vc * ic


def reactive_power(voltages: Any, currents: Any) -> Any:
    """Positive where the current lags the voltage."""
    (va, vb, vc), (ia, ib, ic) = _phases(voltages), _phases(currents)
    return ((vb - vc) * ia + (vc - va) * ib + (va - vb) * ic) / 3**0.5


def line_voltage(voltages: Any) -> Any:
    """The RMS voltage between lines, from the phase voltages."""
    a, b, c = _phases(voltages)
    return (((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2) / 3) ** 0.5


def amplitude(phases: Any) -> Any:
    """The length of the space vector: the peak value of a balanced set."""
    return line_voltage(phases) * (2 / 3) ** 0.5
