"""Han's fal function, which gives small errors a higher gain than large ones, and a smooth form of it."""

import math
from typing import Literal

from fmuloop import Block, field


def fal(error: float, alpha: float, delta: float) -> float:
    """sign(e) |e|^α outside ±δ, and a straight line inside. Its slope jumps at ±δ."""
    if abs(error) > delta:
        return math.copysign(math.pow(abs(error), alpha), error)
    return error * math.pow(delta, alpha - 1)


def smooth_fal(error: float, alpha: float, delta: float) -> float:
    """As `fal` outside ±δ, but with two continuous derivatives. It is odd, and rises throughout for δ ≤ 3.

        inside:  δ^α (k1 sin(e)/δ + k3 x³ + k5 x⁵),   x = e/δ

    The coefficients match the value, slope and curvature at δ.
    """
    if abs(error) > delta:
        return fal(error, alpha, delta)
    sinc, cos = math.sin(delta) / delta, math.cos(delta)
    k1 = (3 - alpha) * (5 - alpha) / ((15 - delta * delta) * sinc - 7 * cos)
    k5 = (alpha - 3 + k1 * (3 * sinc - cos)) / 2
    k3 = 1 - k1 * sinc - k5
    x = error / delta
    return math.pow(delta, alpha) * (k1 * math.sin(error) / delta + x * x * x * (k3 + k5 * x * x))


class Fal(Block):
    """A fal function, scaled to pass an error of δ unchanged, so that a linear design's gains apply.

        shape(e) = δ^(1-α) fal(e),   where fal(e) = sign(e) |e|^α for |e| > δ

    Within ±δ the classic form is a straight line, and the smooth form a curve that joins with no jump in
    slope or curvature. The linear form is shape(e) = e everywhere.
    """

    form: Literal["smooth", "classic", "linear"] = field("smooth", "", "Form of the function")
    alpha: float = field(0.5, "", "Exponent outside ±δ", above=0, below=1)
    delta: float = field(0.05, "", "Half the width of the inner zone, in the error's unit", above=0)

    def setup(self) -> None:
        if self.form == "smooth" and self.delta > 3:
            raise ValueError(
                'delta must be at most 3 for the smooth form. Scale the error, or use "classic".'
            )
        self.scale = math.pow(self.delta, 1 - self.alpha)

    def shape(self, error: float) -> float:
        if self.form == "smooth":
            return self.scale * smooth_fal(error, self.alpha, self.delta)
        if self.form == "classic":
            return self.scale * fal(error, self.alpha, self.delta)
        return error
