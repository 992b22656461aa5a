"""Algebraic loops between plants, by a damped Newton method on a finite-difference Jacobian.

Every real output z in the loop is an unknown of z = G(z), where G passes z on and reads the outputs again.
Tearing would leave fewer unknowns, but a diode's current would then be found from an exponential of a guess.
"""

import math

from fmuloop._support.native.intrinsics import call
from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.cells import copy_values, load, propagate, store
from fmuloop.simulation.master.fmi import enter, exchange, is_accepted, set_continuous_inputs
from fmuloop.simulation.master.layout import EVERY_PLANT, AlgebraicLoop, Fmu
from fmuloop.simulation.master.lu import factorise, solve

MAX_ITERATIONS = 200
CONVERGED = 1e-4  # of the tolerance, so that the integrator's error estimate sees no noise
NUDGE = 1e-6
GOOD_CONTRACTION = 0.05  # with less progress in one iteration, the Jacobian is found again
MIN_DAMPING = 1e-12


@inlined
def is_due(fmu: Fmu, tick: int) -> bool:
    return fmu.next_tick == tick or tick == EVERY_PLANT


@kernel
def _pass_on(loop: AlgebraicLoop, values: Floats) -> None:
    for index in range(len(values)):
        store(loop.cells[index], values[index])
    for reading in loop.readings:
        propagate(reading.links)


@kernel
def _find_residual(loop: AlgebraicLoop, tick: int, is_initial: bool, guess: Floats, residual: Floats) -> bool:
    _pass_on(loop, guess)
    for reading in loop.readings:
        fmu = reading.fmu
        if is_due(fmu, tick) and not fmu.terminated:
            enter(fmu)
            status = set_continuous_inputs(fmu)
            if is_initial:
                status = max(status, exchange(fmu, fmu.discrete_inputs))
            elif not (len(fmu.continuous_inputs) or fmu.functions.do_step):
                # OpenModelica's outputs are stale until something is set.
                status = max(status, call(fmu.functions.set_time, fmu.instance, fmu.solver.time))
            if not (is_accepted(fmu, status) and is_accepted(fmu, exchange(fmu, reading.outputs))):
                return False
    is_finite = True
    for index in range(len(guess)):
        unknown = loop.unknowns[index]
        result = load(loop.cells[index]) if is_due(unknown.fmu, tick) else unknown.value
        residual[index] = result - guess[index]
        is_finite &= math.isfinite(residual[index])
    return is_finite


@kernel
def _update_jacobian(loop: AlgebraicLoop, tick: int, is_initial: bool) -> None:
    newton, count = loop.newton, len(loop.guess)
    newton.band = 0
    copy_values(loop.guess, loop.trial)
    for column in range(count):
        unknown, value = loop.unknowns[column], loop.guess[column]
        loop.trial[column] = value + NUDGE * max(abs(value), unknown.size, 1e-3 * unknown.nominal)
        change = loop.trial[column] - value
        is_valid = _find_residual(loop, tick, is_initial, loop.trial, loop.trial_residual)
        loop.trial[column] = value
        for row in range(count):
            slope = (loop.trial_residual[row] - loop.residual[row]) / change + (row == column)
            newton.jacobian[row * count + column] = slope if is_valid else 0.0
            if is_valid and slope != 0:
                newton.band = max(newton.band, abs(row - column))
    factorise(newton, 1.0)
    newton.has_jacobian = True


@kernel
def _relative_size(loop: AlgebraicLoop, change: Floats) -> float:
    squares = 0.0
    for index in range(len(change)):
        squares += (change[index] / max(loop.unknowns[index].size, abs(loop.guess[index]))) ** 2
    return math.sqrt(squares)


@kernel
def _try_correction(loop: AlgebraicLoop, tick: int, is_initial: bool, damping: float) -> float:
    """The next correction as a share of this one, which no choice of units for the residual changes."""
    correction, following = loop.newton.correction, loop.newton.base
    for index in range(len(correction)):
        loop.trial[index] = loop.guess[index] + damping * correction[index]
    if not _find_residual(loop, tick, is_initial, loop.trial, loop.trial_residual):
        return math.inf
    copy_values(loop.trial_residual, following)
    solve(loop.newton, following)
    before = after = 0.0
    for index in range(len(correction)):
        unknown = loop.unknowns[index]
        scale = max(unknown.size, 1e-3 * unknown.nominal, abs(loop.guess[index]), abs(correction[index]))
        before += (correction[index] / scale) ** 2
        after += (following[index] / scale) ** 2
    return math.sqrt(after / before)


@kernel
def _keep_solution(loop: AlgebraicLoop) -> None:
    for index in range(len(loop.guess)):
        unknown = loop.unknowns[index]
        unknown.value = loop.guess[index] = loop.guess[index] + loop.newton.correction[index]
        unknown.size = max(unknown.size, abs(unknown.value))
    _pass_on(loop, loop.guess)


@kernel
def solve_loop(loop: AlgebraicLoop, tick: int, is_initial: bool) -> bool:
    """Pass the solution on, or return False. No plant handles an event meanwhile."""
    newton, guess, residual, correction = loop.newton, loop.guess, loop.residual, loop.newton.correction
    accuracy = max(CONVERGED * loop.tolerance, 1e-14)
    for index in range(len(guess)):
        guess[index] = loop.unknowns[index].value
    if not _find_residual(loop, tick, is_initial, guess, residual):
        return False
    is_trusted = False  # an old Jacobian can make a correction look small
    for _ in range(MAX_ITERATIONS):
        is_fresh = not newton.has_jacobian
        if is_fresh:
            _update_jacobian(loop, tick, is_initial)
        copy_values(residual, correction)
        solve(newton, correction)
        size, is_balanced = _relative_size(loop, correction), _relative_size(loop, residual) <= accuracy
        if not size < math.inf:
            # The Jacobian is singular here, so take a step of plain iteration.
            copy_values(residual, correction)
            if is_balanced:
                break
            for index in range(len(guess)):
                guess[index] += residual[index]
            newton.has_jacobian = False
            if not _find_residual(loop, tick, is_initial, guess, residual):
                return False
            continue
        if size <= accuracy and (is_fresh or is_trusted or is_balanced):
            break
        damping = 1.0
        contraction = _try_correction(loop, tick, is_initial, damping)
        if is_fresh and size <= loop.tolerance and not contraction < 0.5:
            break  # what remains is the plants' own rounding
        while is_fresh and not contraction < 1 - damping / 4:
            damping /= 2
            if damping < MIN_DAMPING:
                newton.has_jacobian = False
                return False
            contraction = _try_correction(loop, tick, is_initial, damping)
        if contraction < 1:
            copy_values(loop.trial, guess)
            copy_values(loop.trial_residual, residual)
        newton.has_jacobian = is_trusted = contraction <= GOOD_CONTRACTION
    else:
        newton.has_jacobian = False
        return False
    _keep_solution(loop)
    return True
