"""The swing equation of a virtual synchronous generator: from power to frequency."""

import math
from typing import Literal

from fmuloop import Block, Input, Output, State, field
from fmuloop_controllers.filters import LowPass


class Rotor(Block):
    """A virtual rotor with fixed inertia J and damping D. Δω is its speed less the rated ω0.

        J dΔω/dt = (P_ref - droop Δω - P)/ω0 - D Δω            damping against "rated"
        J dΔω/dt = (P_ref - droop ωb - P)/ω0 - D (Δω - ωb)     against "bus" or "washout"

    In the first form, droop and ω0 D act as one parameter. In the second, the droop alone sets the steady
    power and D only damps. ωb is the measured deviation of the bus frequency, or for a washout Δω itself,
    through `bus_filter`.
    """

    rated_frequency: float = field(50.0, "Hz", "Rated frequency", above=0)
    J: float = field(0.4053, "kg.m2", "Inertia", above=0)
    D: float = field(10.13, "N.m.s/rad", "Damping", min=0)
    droop: float = field(3183.0, "W.s/rad", "Power given up for each rad/s above the rated speed", min=0)
    against: Literal["rated", "bus", "washout"] = field(
        "rated", "", "The speed that the damping acts against"
    )
    bus_filter: LowPass = LowPass(bandwidth=50.0)

    P_ref: Input = field(unit="W")
    P: Input = field(unit="W")
    bus_frequency: Input = field(50.0, "Hz", 'Needed only for damping against "bus"')
    frequency: Output = field(50.0, "Hz")
    rocof: Output = field(0.0, "Hz/s", "Rate of change of frequency")
    inertia: Output = field(0.0, "kg.m2", "Inertia in use")
    damping: Output = field(0.0, "N.m.s/rad", "Damping in use")
    deviation: State = field(0.0, "rad/s", "Δω")

    def setup(self) -> None:
        self.rated_speed = math.tau * self.rated_frequency
        self.frequency = self.rated_frequency

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        """Set `inertia` and `damping` for this sample; an adaptive rotor overrides it.

        `surplus` is the power in the swing equation's first bracket, and `slip` the speed that the damping
        acts on.
        """
        self.inertia, self.damping = self.J, self.D

    def update(self, P_ref: float, P: float, bus_frequency: float, dt: float) -> float:
        """Advance by one sample, and return the frequency in Hz."""
        if self.against == "rated":
            drooped = slip = self.deviation
            own_droop = self.droop / self.rated_speed
        else:
            bus = math.tau * bus_frequency - self.rated_speed if self.against == "bus" else self.deviation
            drooped = self.bus_filter.update(bus)
            slip, own_droop = self.deviation - drooped, 0.0
        surplus = P_ref - self.droop * drooped - P
        self.adapt(surplus, slip, dt)
        # The trapezoidal rule for the terms in Δω, which keeps the step stable however light the rotor is.
        inertia = self.inertia + (self.damping + own_droop) * dt / 2
        acceleration = (surplus / self.rated_speed - self.damping * slip) / inertia
        self.deviation += dt * acceleration
        self.rocof = acceleration / math.tau
        self.frequency = self.rated_frequency + self.deviation / math.tau
        return self.frequency

    def step(self, t: float, dt: float) -> None:
        self.update(self.P_ref, self.P, self.bus_frequency, dt)
