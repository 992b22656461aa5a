"""Moving values between components, whatever their types, and stopping at the first bad one."""

import math
from typing import Any

import numpy as np

from fmuloop._support.native.intrinsics import call, peek, poke
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.layout import Cell, Fault, Link, Monitor, NumberType

STEPS_BETWEEN_POLLS = 64


@kernel
def halt(monitor: Monitor, fault: Fault, detail: int, time: float) -> None:
    """Leave the loop. The exception only unwinds: Python reads the reason from the monitor."""
    monitor.fault = fault
    monitor.fault_detail = detail
    monitor.fault_time = time
    raise RuntimeError


@inlined
def count_step(monitor: Monitor, time: float) -> None:
    monitor.work_left -= 1
    is_overdue = monitor.work_left < 0 and monitor.work_left % STEPS_BETWEEN_POLLS == 0
    if is_overdue and call(monitor.poll, monitor.poll_words, 0.0, 0.0):
        halt(monitor, Fault.INTERRUPTED, 0, time)


@kernel
def _load_other(address: int, number: int) -> Any:
    if number == NumberType.INT64:
        return np.float64(peek(address, np.int64))
    if number == NumberType.UINT64:
        return np.float64(peek(address, np.uint64))
    if number == NumberType.FLOAT32:
        return np.float64(peek(address, np.float32))
    if number == NumberType.INT32:
        return np.float64(peek(address, np.int32))
    if number == NumberType.UINT32:
        return np.float64(peek(address, np.uint32))
    if number == NumberType.INT16:
        return np.float64(peek(address, np.int16))
    if number == NumberType.UINT16:
        return np.float64(peek(address, np.uint16))
    if number == NumberType.INT8:
        return np.float64(peek(address, np.int8))
    return np.float64(peek(address, np.uint8))


@kernel
def _store_other(address: int, number: int, value: float) -> None:
    whole = np.int64(np.rint(value))
    if number == NumberType.FLOAT32:
        poke(address, np.float32(value))
    elif number == NumberType.BOOL:
        poke(address, np.uint8(value != 0))
    elif number <= NumberType.UINT64:
        poke(address, whole)
    elif number <= NumberType.UINT32:
        poke(address, np.int32(whole))
    elif number <= NumberType.UINT16:
        poke(address, np.int16(whole))
    else:
        poke(address, np.int8(whole))


@inlined
def load(cell: Cell) -> float:
    if cell.number == NumberType.FLOAT64:
        return float(peek(cell.address, np.float64))
    return float(_load_other(cell.address, cell.number))


@kernel
def store(cell: Cell, value: float) -> None:
    if cell.number == NumberType.FLOAT64:
        poke(cell.address, value)
    else:
        _store_other(cell.address, cell.number, value)


@inlined
def copy_values(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@inlined
def deliver(link: Link, value: float) -> None:
    converted = value * link.gain + link.offset
    if link.target.number == NumberType.FLOAT64:
        poke(link.target_address, converted)
    else:
        _store_other(link.target_address, link.target.number, converted)


@inlined
def propagate(links: list[Link]) -> None:
    for link in links:
        if link.is_copy:
            poke(link.target_address, peek(link.source_address, np.int64))
        else:
            deliver(link, load(link.source))


@inlined
def require_finite(monitor: Monitor, cells: list[Cell], time: float) -> None:
    for cell in cells:
        if not math.isfinite(load(cell)):
            halt(monitor, Fault.NOT_FINITE, cell.address, time)
