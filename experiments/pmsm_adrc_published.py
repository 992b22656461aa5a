"""ADRC with the smooth fal function as it was published. docs/studies/pmsm_adrc.md says how it behaves."""

import math

from fmuloop_controllers.adrc import ADRC
from fmuloop_controllers.fal import Fal, fal


class PublishedFal(Fal):
    """Said to have two continuous derivatives, it is discontinuous: 3.786 against 0.2236 at δ = 0.05."""

    def shape(self, error: float) -> float:
        alpha, delta = self.alpha, self.delta
        if abs(error) > delta:
            return self.scale * fal(error, alpha, delta)
        edge = math.pow(delta, alpha)
        a = (3 - alpha) * edge
        b = alpha * edge / delta * math.sin(delta) - edge * math.cos(delta)
        c = 3 * math.sin(delta**2) - delta**3 * math.cos(delta)
        return self.scale * (a * math.sin(error) + b * error**3) / c


class PublishedADRC(ADRC):
    """Nonlinear ADRC with the published smooth fal, which within ±δ is

        (A sin e + B e³) / C
        A = (3 - α) δ^α;   B = α δ^(α-1) sin δ - δ^α cos δ;   C = 3 sin(δ²) - δ³ cos δ

    At ±δ it does not meet the outer branch, sign(e) |e|^α.
    """

    fal: PublishedFal = PublishedFal()
