"""Keeping to the method that covers the most time for its work.

A rival gets a trial only if it could be cheaper at its best, and waits longer after each that it loses.
Work is counted, not timed, so the choice is the same in every run.
"""

from fmuloop._support.native.kernels import inlined, kernel
from fmuloop.simulation.master.solver_layout import Method, Solver

ATTEMPTS_BETWEEN_REVIEWS = 32
MAX_TRIAL_GAP = 256


@kernel
def _open_window(solver: Solver, time: float) -> None:
    solver.window_attempts = solver.window_spans = 0
    solver.window_rejections = solver.rejections
    solver.window_start, solver.window_work = time, solver.evaluations


@inlined
def _replace(solver: Solver, loser: Method, winner: Method) -> None:
    loser.trial_gap = min(4 * loser.trial_gap, MAX_TRIAL_GAP)
    loser.next_trial = solver.reviews + loser.trial_gap
    solver.method, solver.incumbent_cost = winner, 0.0


@kernel
def fall_back(solver: Solver, time: float) -> None:
    """The exponential step cannot go on, so the method that it took over from does."""
    _replace(solver, solver.method, solver.fallback)
    _open_window(solver, time)


@kernel
def turn_implicit(solver: Solver) -> None:
    _replace(solver, solver.method, solver.methods[len(solver.methods) - 1])
    _open_window(solver, solver.time)


@kernel
def review_method(solver: Solver, time: float) -> None:
    work = solver.evaluations - solver.window_work
    cost = work / (time - solver.window_start)
    solver.reviews += 1
    if solver.incumbent_cost and cost < solver.incumbent_cost:
        solver.incumbent.trial_gap = max(solver.incumbent.trial_gap // 8, 1)
        _replace(solver, solver.incumbent, solver.method)
    elif solver.incumbent_cost:
        _replace(solver, solver.method, solver.incumbent)
    else:
        for rival in solver.methods:
            could_win = (rival.least_work + 1) * solver.window_spans < 0.95 * work
            is_rival = rival.stages != solver.method.stages
            if is_rival and could_win and rival.next_trial <= solver.reviews:
                if rival.is_exponential:
                    solver.fallback = solver.method
                solver.incumbent, solver.method, solver.incumbent_cost = solver.method, rival, cost
                break
    _open_window(solver, time)
