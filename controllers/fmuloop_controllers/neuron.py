"""A PID controller whose three weights learn. The defaults suit the speed of the `dc_machine` plant."""

import numpy as np

from fmuloop import Array, State, field
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.regulator import Regulator


class NeuronPID(Regulator):
    """A single-neuron PID in incremental form, with supervised Hebbian learning.

        e = reference - measured;   v = -Δmeasured/dt
        s = (e, Ti v, Ti Td Δv/dt) / error_scale                the I, P and D inputs
        w_j += dt η_j clip(e/error_scale) (|u|/limit) clip(s_j)   while |u| < limit and |e| is in its band
        w_j += dt leak (w0_j - w_j),   then held within its bounds
        u = clamp(u + K Σ w_j s_j / Σ w_j, ±limit);   K = 3 kp dt error_scale / Ti

    clip limits to ±1, and the band runs from learn_above to learn_below. With equal weights it is a PID with
    the gains kp, Ti and Td whose P and D parts act on the measurement alone. The weights start at w0, and the
    leak draws them back to it.
    """

    limit: float = field(60.0, "", "Largest size of the command", above=0, below=np.inf)
    kp: float = field(7.162, "", "Proportional gain at equal weights, in command per error", above=0)
    Ti: float = field(0.06, "s", "Integral time", above=0)
    Td: float = field(0.004, "s", "Derivative time", min=0)
    error_scale: float = field(1.5708, "", "The error that counts as large", above=0)
    learn_above: float = field(0.10472, "", "Smaller errors are noise, and teach nothing", min=0)
    learn_below: float = field(7.854, "", "Larger errors are set-point changes, and teach nothing", above=0)
    rates: Array = field([50.0, 80.0, 30.0], "1/s", "Learning rates η of I, P and D", min=0, shape=3)
    leak: float = field(5.0, "1/s", "Rate at which the weights return to w0", min=0)
    w0: Array = field(0.1, "", "Resting weights", shape=3)
    w_min: Array = field([0.05, 0.1, 0.05], "", "Lowest weights", above=0, shape=3)
    w_max: Array = field([0.3, 0.4, 0.2], "", "Highest weights", shape=3)

    weights: State[Array] = field(0.0, "", "Of I, P and D", shape=3)
    previous: State
    previous_slope: State
    started: State[bool]

    def setup(self) -> None:
        if np.any(self.w0 < self.w_min) or np.any(self.w0 > self.w_max):
            raise ValueError("w0 must lie between w_min and w_max.")
        if self.learn_below <= self.learn_above:
            raise ValueError("learn_below must be greater than learn_above.")
        self.weights = self.w0

    def update(self, reference: float, measured: float, dt: float) -> float:
        error = reference - measured
        slope = (self.previous - measured) / dt if self.started else 0.0
        bend = (slope - self.previous_slope) / dt
        self.previous, self.previous_slope, self.started = measured, slope, True
        inputs = (error, self.Ti * slope, self.Ti * self.Td * bend)

        lesson = 0.0
        if abs(self.command) < self.limit and self.learn_above < abs(error) < self.learn_below:
            lesson = self.clipped(error) * abs(self.command) / self.limit
        weighted = total = 0.0
        for j in range(3):
            weight = self.weights[j] + dt * self.rates[j] * lesson * self.clipped(inputs[j])
            weight = clamp(weight + dt * self.leak * (self.w0[j] - weight), self.w_min[j], self.w_max[j])
            self.weights[j] = weight
            weighted += weight * inputs[j]
            total += weight

        change = 3 * self.kp * dt / self.Ti * weighted / total
        self.command = clamp(self.command + change, -self.limit, self.limit)
        return self.command

    def clipped(self, value: float) -> float:
        return clamp(value / self.error_scale, -1.0, 1.0)

    def step(self, t: float, dt: float) -> None:
        self.update(self.reference, self.measured, dt)
