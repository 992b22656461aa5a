"""Two laws that adapt a virtual inertia with an RBF network, as they were published."""

import math

import numpy as np

from fmuloop import Array, State, field
from fmuloop_controllers.adaptive_rotors import VariableRotor
from fmuloop_controllers.filters import Divider
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.rbf import RBFNetwork


class PublishedStepRotor(VariableRotor):
    """The published law of the step study, with five Gaussians on the diagonal from (-1, -1) to (1, 1).

        x = clip(Δω / speed_scale, dΔω/dt / acceleration_scale)
        J = clamp(w·φ(x), J_min, J_max);   at each sample, w -= rate x1 φ

    The weights start at 0. They grow only while the frequency is below its rated value. The scales are not
    published.
    """

    rate: float = field(0.001, "", "Learning rate, for each sample", min=0)
    speed_scale: float = field(math.pi, "rad/s", "The deviation that counts as 1", above=0)
    acceleration_scale: float = field(math.tau, "rad/s2", "The acceleration that counts as 1", above=0)
    network: RBFNetwork = RBFNetwork(centres=np.linspace((-1, -1), (1, 1), 5), width=0.5, normalised=False)

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        x1 = clamp(self.deviation / self.speed_scale, -1.0, 1.0)
        x2 = clamp(math.tau * self.rocof / self.acceleration_scale, -1.0, 1.0)
        self.network.activate((x1, x2))
        self.inertia = clamp(self.network.output(), self.J_min, self.J_max)
        self.network.learn(-self.rate * x1, 1.0)


class PublishedPulseRotor(VariableRotor):
    """The published law of the pulse study, with five identical neurons. Every 5 ms:

        x = 0.1 (Δω, dΔω/dt);   h = exp(-|x|²/2);   s = Σ w_j h
        y = 0.5 e^s / (e^s + e^-s);   J = clamp(y, J_min, J_max)
        Δw = 0.5 x1 sign((ω - ω_prev)/(y - J_prev)) y h + 0.05 Δw_prev
        w -= Δw,   unless x1 is 0 now or was the last time

    The weights start at random in [-1, 0].
    """

    J = 0.05
    seed: int = field(1, "", "Of the first weights", min=0)
    learning: Divider = Divider(period=5e-3)
    weights: State[Array]
    change: State
    previous: State = field(0.0, "rad/s", "Δω at the last learning step")

    def setup(self) -> None:
        super().setup()
        self.weights = np.random.default_rng(self.seed).uniform(-1, 0, 5)

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        if not self.learning.is_due():
            return
        rise = self.deviation - self.previous
        x1, x2 = 0.1 * self.deviation, 0.1 * rise / self.learning.period
        h = math.exp(-(x1 * x1 + x2 * x2) / 2)
        y = 0.25 * (1 + math.tanh(h * self.weights.sum()))  # the same logistic curve, which cannot overflow
        self.change = 0.5 * x1 * np.sign(rise * (y - self.inertia)) * y * h + 0.05 * self.change
        if self.deviation != 0 and self.previous != 0:
            self.weights -= self.change
        self.inertia = clamp(y, self.J_min, self.J_max)
        self.previous = self.deviation
