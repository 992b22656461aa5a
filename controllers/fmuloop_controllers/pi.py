"""PI controllers with anti-windup."""

from typing import Literal

from fmuloop import Block, State, field
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.regulator import Regulator


class PI(Regulator):
    """A PI controller with a limited output.

        integral += ki e dt
        command = clamp(kp e + integral, ±limit)

    Conditional anti-windup holds the integral while the error drives the command further into its limit.
    Clamped anti-windup only keeps the integral within ±limit, as an op-amp regulator does, and so overshoots
    after saturating.
    """

    kp: float = field(1.0, "", "Proportional gain, in command per error", min=0)
    ki: float = field(0.0, "", "Integral gain, in command per error and second", min=0)
    anti_windup: Literal["conditional", "clamped"] = field("conditional", "", "Anti-windup")
    integral: State

    def update(self, error: float, dt: float) -> float:
        limit = self.limit
        integral = self.integral + self.ki * error * dt
        demand = self.kp * error + integral
        if -limit <= demand <= limit:
            self.integral = integral
            return demand
        if self.anti_windup == "clamped" or error * demand < 0:
            self.integral = clamp(integral, -limit, limit)
        return clamp(demand, -limit, limit)

    def step(self, t: float, dt: float) -> None:
        self.command = self.update(self.reference - self.measured, dt)


class VectorPI(Block):
    """A PI controller for both axes of d + jq, whose output is limited in length and keeps its direction.

        integral += ki e dt
        output = kp e + integral + feedforward

    The integral is held while the error drives the output further past its limit.
    """

    kp: float = field(1.0, "", "Proportional gain, in output per error", min=0)
    ki: float = field(0.0, "", "Integral gain, in output per error and second", min=0)
    integral: State[complex]

    def update(self, error: complex, feedforward: complex, limit: float, dt: float) -> complex:
        integral = self.integral + self.ki * dt * error
        demand = self.kp * error + integral + feedforward
        size = abs(demand)
        if size <= limit:
            self.integral = integral
            return demand
        if (error * demand.conjugate()).real < 0:
            self.integral = integral
        return demand * (limit / size)
