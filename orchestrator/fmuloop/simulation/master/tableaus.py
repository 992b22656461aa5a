"""The Runge-Kutta pairs that the master chooses from. In each, the last stage is the solution."""

from dataclasses import dataclass

from fmuloop.simulation.master.solver_layout import Method


@dataclass(frozen=True)
class Tableau:
    name: str
    order: int
    rows: tuple[tuple[float, ...], ...]
    """Below the diagonal, from the second stage on."""
    embedded: tuple[float, ...]
    """The weights of the solution one order lower."""
    least_work: float
    """What one step costs at best, in evaluations of the plant."""
    diagonal: float = 0.0
    has_lighter: bool = False

    def method(self) -> Method:
        solution = (*self.rows[-1], self.diagonal)
        return Method(
            stages=len(solution),
            nodes=[0.0, *(round(sum(row) + self.diagonal, 14) for row in self.rows)],
            weights=[weight for row in self.rows for weight in row],
            diagonal=self.diagonal,
            error_weights=[high - low for high, low in zip(solution, self.embedded, strict=True)],
            error_exponent=-1 / self.order,
            least_work=self.least_work,
            has_lighter=self.has_lighter,
            trial_gap=1,
        )


# The classic fourth-order rule would be blind here: its estimate is zero for any forcing by time alone.
THREE_EIGHTHS = Tableau(
    name="runge_kutta_4",
    order=4,
    rows=((1 / 3,), (-1 / 3, 1.0), (1.0, -1.0, 1.0), (1 / 8, 3 / 8, 3 / 8, 1 / 8)),
    embedded=(1 / 12, 1 / 2, 1 / 4, 0.0, 1 / 6),
    least_work=4,
)

DORMAND_PRINCE = Tableau(
    name="dormand_prince_5",
    order=5,
    rows=(
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ),
    embedded=(5179 / 57600, 0.0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40),
    least_work=6,
    has_lighter=True,
)

# L-stable, for stiff plants. Unlike a multistep method it loses nothing when inputs jump every sample.
KENNEDY_CARPENTER = Tableau(
    name="implicit_4",
    order=4,
    rows=(
        (1 / 4,),
        (8611 / 62500, -1743 / 31250),
        (5012029 / 34652500, -654441 / 2922500, 174375 / 388108),
        (15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912),
        (82889 / 524892, 0.0, 15625 / 83664, 69875 / 102672, -2260 / 8211),
    ),
    embedded=(
        4586570599 / 29645900160,
        0.0,
        178811875 / 945068544,
        814220225 / 1159782912,
        -3700637 / 11593932,
        61727 / 225920,
    ),
    least_work=22,
    diagonal=1 / 4,
)

TABLEAUS = (THREE_EIGHTHS, DORMAND_PRINCE, KENNEDY_CARPENTER)
METHOD_NAMES = ("exponential", *(tableau.name for tableau in TABLEAUS))


def new_methods(first_exponential_trial: int) -> list[Method]:
    """In the order of `METHOD_NAMES`, which is that of their trials."""
    exponential = Method(
        is_exponential=True, stages=2, least_work=2, trial_gap=1, next_trial=first_exponential_trial
    )
    return [exponential, *(tableau.method() for tableau in TABLEAUS)]
