"""Active disturbance rejection control of a first-order plant, dy/dt = b0 u + f, where f is unknown.

The defaults suit the speed of the `pmsm` plant, commanded by its q-axis current at 20 kHz.
"""

import math

from fmuloop import Block, State, field
from fmuloop_controllers.fal import Fal
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.regulator import Regulator


class ExtendedStateObserver(Block):
    """Estimates the output y and the total disturbance f of dy/dt = b0 u + f.

        e = estimate - y
        estimate += dt (disturbance + b0 u - 2 ωo e)
        disturbance -= dt ωo² shape(e)

    ωo is the bandwidth. With the linear shape, which is the default, both poles lie at -ωo.
    """

    bandwidth: float = field(math.tau * 500, "rad/s", "Observer bandwidth ωo", above=0)
    fal: Fal = Fal(form="linear")
    estimate: State = field(0.0, "", "Of the output")
    disturbance: State = field(0.0, "", "In the output's unit per second")

    def setup(self) -> None:
        if self.bandwidth * self.sample_time > 1:
            raise ValueError(f"bandwidth must be at most {1 / self.sample_time:g} rad/s at this sample time.")

    def update(self, measured: float, known_rate: float, dt: float) -> None:
        """`known_rate` is b0 u, with the command that was really applied."""
        error = self.estimate - measured
        self.estimate += dt * (self.disturbance + known_rate - 2 * self.bandwidth * error)
        self.disturbance -= dt * self.bandwidth * self.bandwidth * self.fal.shape(error)


class TrackingDifferentiator(Block):
    """Han's time-optimal tracker: follows a signal with a bounded second derivative, and gives its rate.

        value += dt rate
        rate += dt fhan(value - input, rate, acceleration, smoothing dt)

    A step of size A takes 2 √(A / acceleration).
    """

    acceleration: float = field(1e6, "", "Largest second derivative, in the signal's unit per s²", above=0)
    smoothing: float = field(2.0, "", "Horizon in samples; more filters noise better", min=1)
    value: State
    rate: State

    def update(self, target: float, dt: float) -> float:
        horizon = self.smoothing * dt
        zone = self.acceleration * horizon
        ahead = self.value - target + horizon * self.rate
        if abs(ahead) > zone * horizon:
            braking = (math.sqrt(zone * zone + 8 * self.acceleration * abs(ahead)) - zone) / 2
            excess = self.rate + math.copysign(braking, ahead)
        else:
            excess = self.rate + ahead / horizon
        self.value += dt * self.rate
        self.rate -= dt * self.acceleration * clamp(excess / zone, -1.0, 1.0)
        return self.value


class ADRC(Regulator):
    """Nonlinear active disturbance rejection control: it estimates the disturbance, and cancels it.

        command = clamp((ωc shape(reference - estimate) - disturbance) / b0, ±limit)

    ωc is the bandwidth, and shape is the scaled fal function, which the observer uses too. With `tracking`, a
    tracking differentiator smooths the reference, and its rate is fed forward.
    """

    b0: float = field(1050.0, "", "Rate of the output per unit of command", above=0)
    bandwidth: float = field(math.tau * 200, "rad/s", "Control bandwidth ωc", above=0)
    tracking: bool = field(False, "", "Whether the reference passes through the tracking differentiator")
    fal: Fal
    observer: ExtendedStateObserver
    differentiator: TrackingDifferentiator

    def setup(self) -> None:
        self.observer.fal = type(self.fal)(form=self.fal.form, alpha=self.fal.alpha, delta=self.fal.delta)

    def update(self, reference: float, measured: float, dt: float) -> float:
        # The observer gets the clamped command: fed the demand, it would read saturation as a disturbance.
        self.observer.update(measured, self.b0 * self.command, dt)
        rate = -self.observer.disturbance
        if self.tracking:
            reference = self.differentiator.update(reference, dt)
            rate += self.differentiator.rate
        rate += self.bandwidth * self.fal.shape(reference - self.observer.estimate)
        self.command = clamp(rate / self.b0, -self.limit, self.limit)
        return self.command

    def step(self, t: float, dt: float) -> None:
        self.update(self.reference, self.measured, dt)


class LinearADRC(ADRC):
    """Linear active disturbance rejection control.

        command = clamp((ωc (reference - estimate) - disturbance) / b0, ±limit)

    The loop's pole lies at -ωc, and the observer's two at -ωo.
    """

    fal: Fal = Fal(form="linear")
