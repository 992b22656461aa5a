"""The single-neuron PID as it was published. docs/studies/dc_neuron.md says how it behaves."""

import math

from fmuloop import Array, State, field
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.regulator import Regulator

RPM = 60 / math.tau


class PublishedNeuron(Regulator):
    """The published single-neuron PID, with the error e in r/min.

        x = (e, Δe, Δ²e)                                  the I, P and D inputs
        w_j += η_j e u x_j;   w = w / Σ|w_j|
        u = clamp(u + gain Σ w_j x_j, floor, limit)

    The I weight learns from e², which is never negative, and soon outweighs the other two.
    """

    gain: float = field(0.35, "", "Gain of the neuron, in A per r/min", above=0)
    floor: float = field(1.0, "A", "Lowest command")
    rates: Array = field([0.25, 0.4, 0.15], "", "Learning rates η of I, P and D", min=0, shape=3)
    weights: State[Array] = field(0.1, "", "Of I, P and D", shape=3)
    error: State
    change: State

    def step(self, t: float, dt: float) -> None:
        error = RPM * (self.reference - self.measured)
        change = error - self.error
        inputs = (error, change, change - self.change)
        self.error, self.change = error, change
        weighted = total = 0.0
        for j in range(3):
            self.weights[j] += self.rates[j] * error * self.command * inputs[j]
            weighted += self.weights[j] * inputs[j]
            total += abs(self.weights[j])
        for j in range(3):
            self.weights[j] /= total
        self.command = clamp(self.command + self.gain * weighted / total, self.floor, self.limit)
