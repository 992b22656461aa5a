"""Advancing a co-simulation FMU, through its early returns and events."""

import numpy as np

from fmuloop._support.native.intrinsics import call, peek
from fmuloop._support.native.kernels import kernel
from fmuloop.simulation.master.cells import count_step, halt
from fmuloop.simulation.master.fmi import DISCARD, check, handle_event, note_termination, reply_address
from fmuloop.simulation.master.layout import Fault, Fmu

LAST_SUCCESSFUL_TIME, TERMINATED = 2, 3  # kinds of FMI 2 status
MAX_RETURNS_WITHOUT_PROGRESS = 1000


@kernel
def _step_fmi2(fmu: Fmu, step: float) -> float:
    functions = fmu.functions
    status = call(functions.do_step, fmu.instance, fmu.solver.time, step, int(not fmu.may_go_back))
    if status == DISCARD and functions.get_boolean_status and functions.get_real_status:
        replies = reply_address(fmu)
        call(functions.get_boolean_status, fmu.instance, TERMINATED, replies)
        if fmu.replies[0]:
            note_termination(fmu)
            call(functions.get_real_status, fmu.instance, LAST_SUCCESSFUL_TIME, replies + 8)
            return max(float(peek(replies + 8, np.float64)), fmu.solver.time)
    check(fmu, status)
    return fmu.solver.time + step


@kernel
def _step_fmi3(fmu: Fmu, step: float) -> float:
    event = reply_address(fmu)
    terminate, early, reached = event + 8, event + 16, event + 24
    is_final = int(not fmu.may_go_back)
    status = call(
        fmu.functions.do_step, fmu.instance, fmu.solver.time, step, is_final, event, terminate, early, reached
    )
    if fmu.replies[1]:
        note_termination(fmu)
    if status != DISCARD or not fmu.terminated:
        check(fmu, status)
    fmu.event_is_pending = fmu.replies[0] != 0 and fmu.functions.enter_event_mode != 0
    return float(peek(reached, np.float64)) if fmu.replies[2] or fmu.terminated else fmu.solver.time + step


@kernel
def do_step(fmu: Fmu, end: float, step: float) -> None:
    """Advance to `end`. `step` is the nominal step, which a difference of times would miss by rounding."""
    rounding = 1e-9 * step + 1e-15 * abs(end)
    stalls = 0
    while True:
        reached = _step_fmi3(fmu, step) if fmu.is_fmi3 else _step_fmi2(fmu, step)
        if reached >= fmu.solver.time + step - rounding:
            fmu.solver.time = reached if fmu.sums_its_time else end
            break
        stalls = stalls + 1 if reached <= fmu.solver.time else 0
        fmu.solver.time, step = reached, end - reached
        if fmu.event_is_pending and not fmu.terminated:
            handle_event(fmu, False)
        if fmu.terminated:
            halt(fmu.monitor, Fault.TERMINATED, 0, fmu.solver.time)
        if stalls == MAX_RETURNS_WITHOUT_PROGRESS:
            halt(fmu.monitor, Fault.CHATTER, 0, fmu.solver.time)
    fmu.outputs_are_current = False
    fmu.solver.evaluations += 1
    count_step(fmu.monitor, fmu.solver.time)
