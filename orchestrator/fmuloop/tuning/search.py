"""SciPy's optimisers on the unit cube, held to an exact budget."""

import contextlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fmuloop.tuning.goal import Method

Points = NDArray[np.float64]

FEWEST_MEMBERS, MEMBERS_A_DIMENSION = 8, 4
GENERATIONS_WANTED = 25
FIRST_SIMPLEX = 0.2


class _SpentError(Exception):
    pass


def minimise(
    ranks: Callable[[Points], list[float]], start: Points, method: Method, budget: int, seed: int
) -> None:
    """Give `ranks` up to `budget` points, a row each and `start` first. It keeps the best itself."""
    from scipy import optimize

    left = budget

    def within_budget(points: Points) -> list[float]:
        nonlocal left
        values = ranks(points[:left])
        left -= len(values)
        if not left:
            raise _SpentError
        return values

    bounds = [(0.0, 1.0)] * len(start)
    with contextlib.suppress(_SpentError):
        if method == "nelder_mead":
            steps = np.diag(np.where(start > 0.5, -FIRST_SIMPLEX, FIRST_SIMPLEX))
            options = {"initial_simplex": [start, *(start + steps)], "xatol": 1e-5, "fatol": np.inf}
            optimize.minimize(
                lambda point: within_budget(point[None])[0],
                start,
                method="Nelder-Mead",
                bounds=bounds,
                options=options | {"maxiter": budget, "maxfev": budget},
            )
            return
        from scipy.stats import qmc

        generator = np.random.default_rng(seed)
        size = max(FEWEST_MEMBERS, MEMBERS_A_DIMENSION * len(start), budget // GENERATIONS_WANTED)
        population = qmc.LatinHypercube(len(start), seed=generator).random(size)
        # A generation is judged as a whole, so the course of the search is the same on any number of workers.
        optimize.differential_evolution(
            lambda columns: within_budget(columns.T),
            bounds,
            init=population,
            x0=start,
            seed=generator,
            maxiter=budget,
            tol=0,
            atol=-1,  # members that all fail alike have not converged
            polish=False,
            vectorized=True,
            updating="deferred",
        )
