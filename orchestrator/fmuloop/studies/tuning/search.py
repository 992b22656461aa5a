"""SciPy's optimisers on the unit cube, held to a budget."""

import contextlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution, minimize
from scipy.stats import qmc

from fmuloop.studies.tuning.goal import Method

Points = NDArray[np.float64]

MIN_MEMBERS, MEMBERS_PER_DIMENSION = 8, 4
GENERATIONS_WANTED = 25
SHARE_FOR_POLISHING = 0.25
FIRST_SIMPLEX, POLISHING_SIMPLEX = 0.2, 0.03


class _SpentError(Exception):
    pass


class _Budget:
    """Passes points on to `ranks` until only `reserve` trials are left, and remembers the best."""

    def __init__(self, ranks: Callable[[Points], list[float]], start: Points, trials: int) -> None:
        self._ranks, self.left, self.reserve = ranks, trials, 0
        self.best, self._lowest = start, np.inf

    def __call__(self, points: Points) -> list[float]:
        values = self._ranks(points[: self.left - self.reserve])
        self.left -= len(values)
        if min(values) < self._lowest:
            self.best, self._lowest = points[np.argmin(values)].copy(), min(values)
        if self.left == self.reserve:
            raise _SpentError
        return values


def minimise(
    ranks: Callable[[Points], list[float]], start: Points, method: Method, trials: int, seed: int
) -> None:
    """Give `ranks` up to `trials` points, a row each and `start` first. It keeps their results itself."""
    budget = _Budget(ranks, start, trials)
    if method == "differential_evolution":
        budget.reserve = int(SHARE_FOR_POLISHING * trials)
        with contextlib.suppress(_SpentError):
            _evolve(budget, seed)
        budget.reserve = 0
    with contextlib.suppress(_SpentError):
        _descend(budget, FIRST_SIMPLEX if method == "nelder_mead" else POLISHING_SIMPLEX)


def _evolve(budget: _Budget, seed: int) -> None:
    """A generation is judged as a whole, so the search takes the same course on any number of workers."""
    generator, dimensions = np.random.default_rng(seed), len(budget.best)
    size = max(MIN_MEMBERS, MEMBERS_PER_DIMENSION * dimensions, budget.left // GENERATIONS_WANTED)
    differential_evolution(
        lambda columns: budget(columns.T),
        [(0.0, 1.0)] * dimensions,
        init=qmc.LatinHypercube(dimensions, seed=generator).random(size),
        x0=budget.best,
        seed=generator,
        maxiter=budget.left,
        tol=0,
        atol=-1,  # members that all fail alike have not converged
        polish=False,
        vectorized=True,
        updating="deferred",
    )


def _descend(budget: _Budget, size: float) -> None:
    start = budget.best
    simplex = [start, *(start + np.diag(np.where(start > 0.5, -size, size)))]
    minimize(
        lambda point: budget(point[None])[0],
        start,
        method="Nelder-Mead",
        bounds=[(0.0, 1.0)] * len(start),
        options={"initial_simplex": simplex, "xatol": 1e-5, "fatol": np.inf, "maxfev": budget.left},
    )
