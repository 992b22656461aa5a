"""The exact step of a plant that proves to be linear, however stiff, checked against the plant itself.

With f the slope at the start and A the Jacobian, the states change by Φ(h) f, where Φ(h) is the integral
of exp(A s) from 0 to h. Φ is kept for the longest step, its half, its quarter and so on; a step is made of
those, and a Taylor series covers what is left. The last place holds Φ for the longest step's inner point,
which would otherwise take half of all the others, every time.
"""

import math

import numpy as np

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.fmi import evaluate
from fmuloop.simulation.master.layout import INNER_RUNG, Fmu, PhiCache, Solver
from fmuloop.simulation.master.newton import update_jacobian

# Nothing corrects this step's error, and it adds up, so only a truly linear plant may pass.
SHARE_OF_TOLERANCE = 1e-4
SERIES_REACH = 2.0  # the largest |A| h that is left to the series
MAX_TERMS = 30
INNER_POINT = (3 - math.sqrt(5)) / 2  # no periodic forcing has a period that fits both this and the step


@inlined
def _add_jacobian_times(ladder: PhiCache, gain: float, vector: Floats, total: Floats) -> None:
    rows, columns, entries = ladder.rows, ladder.columns, ladder.entries
    for entry in range(ladder.entry_count):
        total[np.uint64(rows[entry])] += gain * entries[entry] * vector[np.uint64(columns[entry])]


@inlined
def _rung_times(ladder: PhiCache, rung: int, vector: Floats, product: Floats) -> None:
    count = len(ladder.slope)
    for row in range(count):
        product[row] = 0.0
    for column in range(count):
        factor = vector[column]
        if factor != 0:
            matrix = ladder.rungs[(rung * count + column) * count :]
            for row in range(count):
                product[row] += matrix[row] * factor


@kernel
def _add_series(solver: Solver, step: float, accuracy: float, change: Floats) -> None:
    """Add Φ(step) times `ladder.slope`, for a short step, up to an error of `accuracy` in each size."""
    ladder, sizes = solver.ladder, solver.sizes
    term, following = ladder.term, ladder.following
    for index in range(len(term)):
        term[index] = step * ladder.slope[index]
    for order in range(2, MAX_TERMS):
        matters = False
        for index in range(len(term)):
            change[index] += term[index]
            matters |= abs(term[index]) > accuracy * sizes[index]
            following[index] = 0.0
        if not matters:
            break
        _add_jacobian_times(ladder, step / order, term, following)
        term, following = following, term


@kernel
def _gather_jacobian(solver: Solver) -> float:
    """Keep the entries that are not zero, and return a bound on the fastest mode."""
    ladder, count = solver.ladder, len(solver.states)
    ladder.entry_count, plain_norm, scaled_norm = 0, 0.0, 0.0
    for row in range(count):
        plain = scaled = 0.0
        for column in range(count):
            entry = solver.newton.jacobian[row * count + column]
            if entry != 0:
                place = ladder.entry_count
                ladder.rows[place], ladder.columns[place], ladder.entries[place] = row, column, entry
                ladder.entry_count += 1
                plain += abs(entry)
                scaled += abs(entry) * solver.sizes[column] / solver.sizes[row]
        plain_norm, scaled_norm = max(plain_norm, plain), max(scaled_norm, scaled)
    return min(plain_norm, scaled_norm)


@kernel
def _build_ladder(fmu: Fmu) -> None:
    solver, ladder, count = fmu.solver, fmu.solver.ladder, len(fmu.solver.states)
    update_jacobian(fmu)
    fastest, step = _gather_jacobian(solver), ladder.longest_step
    ladder.height, ladder.built_at, ladder.has_inner_rung = 1, fmu.time, False
    while fastest * step > SERIES_REACH and ladder.height < INNER_RUNG:
        ladder.height += 1
        step /= 2
    for column in range(count):
        target = ladder.rungs[((ladder.height - 1) * count + column) * count :]
        for row in range(count):
            target[row], ladder.slope[row] = 0.0, 1.0 if row == column else 0.0
        _add_series(solver, step, 0.0, target)
    for rung in range(ladder.height - 1, 0, -1):
        # Φ(2h) = 2 Φ(h) + Φ(h) A Φ(h). In any other order, rounding grows with the stiffness at every rung.
        for column in range(count):
            source = ladder.rungs[(rung * count + column) * count :]
            target = ladder.rungs[((rung - 1) * count + column) * count :]
            for row in range(count):
                ladder.term[row] = 2.0 if row == column else 0.0
            _add_jacobian_times(ladder, 1.0, source, ladder.term)
            _rung_times(ladder, rung, ladder.term, target)


@inlined
def _climb(ladder: PhiCache, rung: int, change: Floats) -> None:
    _rung_times(ladder, rung, ladder.slope, ladder.term)
    for index in range(len(change)):
        change[index] += ladder.term[index]
    _add_jacobian_times(ladder, 1.0, ladder.term, ladder.slope)


@kernel
def _respond(solver: Solver, step: float, slope: Floats, accuracy: float, change: Floats) -> None:
    """change = Φ(step) slope."""
    ladder = solver.ladder
    for index in range(len(change)):
        change[index], ladder.slope[index] = 0.0, slope[index]
    length = ladder.longest_step
    if ladder.has_inner_rung and abs(step - INNER_POINT * length) < 1e-6 * length:
        _climb(ladder, INNER_RUNG, change)
        step -= INNER_POINT * length
    for rung in range(ladder.height):
        if step > length * (1 - 1e-6):
            _climb(ladder, rung, change)
            step -= length
        length /= 2
    _add_series(solver, step, accuracy, change)


@kernel
def _build_inner_rung(solver: Solver) -> None:
    ladder, unit, count = solver.ladder, solver.newton.base, len(solver.states)
    for column in range(count):
        for row in range(count):
            unit[row] = 1.0 if row == column else 0.0
        first = (INNER_RUNG * count + column) * count
        _respond(solver, INNER_POINT * ladder.longest_step, unit, 0.0, ladder.rungs[first : first + count])
    ladder.has_inner_rung = True


@inlined
def _is_negligible(solver: Solver, gain: float, errors: Floats) -> bool:
    allowed, negligible = SHARE_OF_TOLERANCE * solver.tolerance, True
    for index in range(len(errors)):
        negligible &= gain * abs(errors[index]) <= allowed * max(
            solver.sizes[index], abs(solver.trial[index])
        )
    return negligible


@kernel
def _is_linear_up_to(fmu: Fmu, end: float, is_sampled: bool) -> bool:
    """Step to `end`, and see whether the plant's slope there is the one that was predicted."""
    solver, step, count = fmu.solver, end - fmu.time, len(fmu.solver.states)
    change, surprise, slopes = solver.newton.base, solver.errors, solver.slopes
    accuracy = SHARE_OF_TOLERANCE * solver.tolerance
    _respond(solver, step, slopes, accuracy, change)
    for index in range(count):
        solver.trial[index] = solver.states[index] + change[index]
    if not evaluate(fmu, end, solver.trial, slopes[count:], is_sampled):
        return False
    for index in range(count):
        surprise[index] = slopes[count + index] - slopes[index]
    _add_jacobian_times(solver.ladder, -1.0, change, surprise)
    if _is_negligible(solver, step, surprise):
        return True
    _respond(solver, step, surprise, accuracy, change)  # a fast mode makes little of a wrong slope
    return _is_negligible(solver, 1.0, change)


@kernel
def attempt_exactly(fmu: Fmu, end: float, is_sampled: bool) -> bool:
    """As `stepper.attempt`. False if the plant is not linear, even with a new Jacobian."""
    solver, ladder = fmu.solver, fmu.solver.ladder
    while True:
        if ladder.height:
            inner = fmu.time + INNER_POINT * (end - fmu.time)
            is_steady = ladder.ignores_time or _is_linear_up_to(fmu, inner, False)
            if is_steady and _is_linear_up_to(fmu, end, is_sampled):
                if not (ladder.ignores_time or ladder.has_inner_rung):
                    _build_inner_rung(solver)  # only now that the plant has proved linear
                solver.window_work -= 1 + len(solver.states) // 50  # the algebra, in evaluations
                return True
            if ladder.built_at == fmu.time:
                return False
        evaluations = solver.evaluations
        _build_ladder(fmu)
        # The first build is not held against the method: it may serve for the rest of the run.
        spent = solver.evaluations - evaluations
        solver.window_work += spent if solver.window_attempts == 0 else -spent * ladder.height
