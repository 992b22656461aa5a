"""The exact step of a plant that proves to be linear, however stiff, checked against the plant itself.

With f the slope at the start and A the Jacobian, the states change by Φ(h) f, where Φ(h) is the integral
of exp(A s) from 0 to h. Φ is kept for the longest step, its half, its quarter and so on; a step is made of
those, and a Taylor series covers what is left.

Only smooth equations without `time` come here: with a kink, no finite number of checks shows linearity.
"""

import numpy as np

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop._support.native.structs import Floats
from fmuloop.simulation.master.equations import evaluate
from fmuloop.simulation.master.layout import Subsystem
from fmuloop.simulation.master.newton import update_jacobian
from fmuloop.simulation.master.solver_layout import MAX_LEVELS, PhiCache, Solver
from fmuloop.simulation.master.step_limits import GOLDEN_SECTION

# Nothing corrects this step's error, and it adds up, so only a truly linear plant may pass.
SHARE_OF_TOLERANCE = 1e-4
SERIES_REACH = 2.0  # the largest |A| h that is left to the series
MAX_TERMS = 30
NUDGE, LEAST_SIZE = 1e-4, 1e-3  # large, so that rounding leaves the Jacobian of a linear plant all but exact
FAR_MISMATCH = 1e-7


@inlined
def _add_jacobian_times(phi: PhiCache, gain: float, vector: Floats, total: Floats) -> None:
    rows, columns, entries = phi.rows, phi.columns, phi.entries
    for entry in range(phi.entry_count):
        total[np.uint64(rows[entry])] += gain * entries[entry] * vector[np.uint64(columns[entry])]


@inlined
def _level_times(phi: PhiCache, level: int, vector: Floats, product: Floats) -> None:
    count = len(phi.slope)
    for row in range(count):
        product[row] = 0.0
    for column in range(count):
        factor = vector[column]
        if factor != 0:
            matrix = phi.levels[(level * count + column) * count :]
            for row in range(count):
                product[row] += matrix[row] * factor


@kernel
def _add_series(solver: Solver, step: float, accuracy: float, change: Floats) -> None:
    """Add Φ(step) times `phi.slope`, for a short step, up to an error of `accuracy` in each size."""
    phi, sizes = solver.phi, solver.sizes
    term, following = phi.term, phi.following
    for index in range(len(term)):
        term[index] = step * phi.slope[index]
    for order in range(2, MAX_TERMS):
        matters = False
        for index in range(len(term)):
            change[index] += term[index]
            matters |= abs(term[index]) > accuracy * sizes[index]
            following[index] = 0.0
        if not matters:
            break
        _add_jacobian_times(phi, step / order, term, following)
        term, following = following, term


@kernel
def _gather_jacobian(solver: Solver) -> float:
    """Keep the entries that are not zero, and return a bound on the fastest mode."""
    phi, count = solver.phi, len(solver.states)
    phi.entry_count, plain_norm, scaled_norm = 0, 0.0, 0.0
    for row in range(count):
        plain = scaled = 0.0
        for column in range(count):
            entry = solver.newton.jacobian[row * count + column]
            if entry != 0:
                place = phi.entry_count
                phi.rows[place], phi.columns[place], phi.entries[place] = row, column, entry
                phi.entry_count += 1
                plain += abs(entry)
                scaled += abs(entry) * solver.sizes[column] / solver.sizes[row]
        plain_norm, scaled_norm = max(plain_norm, plain), max(scaled_norm, scaled)
    return min(plain_norm, scaled_norm)


@kernel
def _build_levels(system: Subsystem) -> None:
    solver, phi, count = system.solver, system.solver.phi, len(system.solver.states)
    update_jacobian(system, NUDGE, LEAST_SIZE)
    fastest, step = _gather_jacobian(solver), phi.longest_step
    phi.level_count, phi.built_at = 1, solver.time
    while fastest * step > SERIES_REACH and phi.level_count < MAX_LEVELS:
        phi.level_count += 1
        step /= 2
    for column in range(count):
        target = phi.levels[((phi.level_count - 1) * count + column) * count :]
        for row in range(count):
            target[row], phi.slope[row] = 0.0, 1.0 if row == column else 0.0
        _add_series(solver, step, 0.0, target)
    for level in range(phi.level_count - 1, 0, -1):
        # Φ(2h) = 2 Φ(h) + Φ(h) A Φ(h). In any other order, rounding grows with the stiffness at every level.
        for column in range(count):
            source = phi.levels[(level * count + column) * count :]
            target = phi.levels[((level - 1) * count + column) * count :]
            for row in range(count):
                phi.term[row] = 2.0 if row == column else 0.0
            _add_jacobian_times(phi, 1.0, source, phi.term)
            _level_times(phi, level, phi.term, target)


@inlined
def _advance_by_level(phi: PhiCache, level: int, change: Floats) -> None:
    _level_times(phi, level, phi.slope, phi.term)
    for index in range(len(change)):
        change[index] += phi.term[index]
    _add_jacobian_times(phi, 1.0, phi.term, phi.slope)


@kernel
def _multiply_by_phi(solver: Solver, step: float, slope: Floats, accuracy: float, change: Floats) -> None:
    """change = Φ(step) slope."""
    phi = solver.phi
    for index in range(len(change)):
        change[index], phi.slope[index] = 0.0, slope[index]
    length = phi.longest_step
    for level in range(phi.level_count):
        if step > length * (1 - 1e-6):
            _advance_by_level(phi, level, change)
            step -= length
        length /= 2
    _add_series(solver, step, accuracy, change)


@kernel
def _is_linear_far_away(system: Subsystem) -> bool:
    """A fast transient can pass through a nonlinear term, such as a loss, and end where that is zero."""
    solver, phi, count = system.solver, system.solver.phi, len(system.solver.states)
    offset, mismatch, magnitude = solver.newton.base, solver.errors, solver.newton.correction
    for index in range(count):
        share = 0.25 + (index + 1) * GOLDEN_SECTION % 0.5  # unequal, or differences would stay as they are
        offset[index] = share * max(solver.sizes[index], LEAST_SIZE)
        solver.trial[index] = solver.states[index] + offset[index]
    if not evaluate(system, solver.time, solver.trial, mismatch, False):
        return False
    for index in range(count):
        magnitude[index] = abs(mismatch[index]) + abs(solver.slopes[index])
        mismatch[index] -= solver.slopes[index]
    for entry in range(phi.entry_count):
        term = phi.entries[entry] * offset[phi.columns[entry]]
        mismatch[phi.rows[entry]] -= term
        magnitude[phi.rows[entry]] += abs(term)
    is_linear = True
    for index in range(count):
        is_linear &= abs(mismatch[index]) <= FAR_MISMATCH * magnitude[index]
    return is_linear


@inlined
def _is_negligible(solver: Solver, gain: float, errors: Floats) -> bool:
    allowed, negligible = SHARE_OF_TOLERANCE * solver.tolerance, True
    for index in range(len(errors)):
        negligible &= gain * abs(errors[index]) <= allowed * max(
            solver.sizes[index], abs(solver.trial[index])
        )
    return negligible


@kernel
def _is_linear_up_to(system: Subsystem, end: float, is_sampled: bool) -> bool:
    """Step to `end`, and see whether the plant's slope there is the one that was predicted."""
    solver = system.solver
    step, count = end - solver.time, len(solver.states)
    change, mismatch, slopes = solver.newton.base, solver.errors, solver.slopes
    accuracy = SHARE_OF_TOLERANCE * solver.tolerance
    _multiply_by_phi(solver, step, slopes, accuracy, change)
    for index in range(count):
        solver.trial[index] = solver.states[index] + change[index]
    if not evaluate(system, end, solver.trial, slopes[count:], is_sampled):
        return False
    for index in range(count):
        mismatch[index] = slopes[count + index] - slopes[index]
    _add_jacobian_times(solver.phi, -1.0, change, mismatch)
    if _is_negligible(solver, step, mismatch):
        return True
    # An error in the derivative has little effect on a fast, damped mode.
    _multiply_by_phi(solver, step, mismatch, accuracy, change)
    return _is_negligible(solver, 1.0, change)


@kernel
def attempt_exactly(system: Subsystem, end: float, is_sampled: bool) -> bool:
    """As `stepper.attempt`. False if the plant is not linear, even with a new Jacobian."""
    solver, phi = system.solver, system.solver.phi
    if system.is_forced:
        return False
    while True:
        if phi.level_count:
            if (phi.is_trusted or _is_linear_far_away(system)) and _is_linear_up_to(system, end, is_sampled):
                solver.window_work -= 1 + len(solver.states) // 50  # the algebra, in evaluations
                return True
            if phi.built_at == solver.time:
                return False
        evaluations = solver.evaluations
        _build_levels(system)
        # The first build is not held against the method: it may serve for the rest of the run.
        spent = solver.evaluations - evaluations
        solver.window_work += spent if solver.window_attempts == 0 else -spent * phi.level_count
