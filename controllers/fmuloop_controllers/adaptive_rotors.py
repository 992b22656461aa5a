"""Virtual rotors whose inertia and damping adapt. The defaults suit 15 kW steps behind 5 mH at 380 V."""

from typing import Literal

from fmuloop import State, field
from fmuloop_controllers.filters import Divider
from fmuloop_controllers.limits import clamp, slew
from fmuloop_controllers.rbf import RBFNetwork
from fmuloop_controllers.rotor import Rotor

# The swing energy changes at ω0 Δω² (dJ/dt / 2 - D), so it keeps falling while J rises at less than 2 D.
INERTIA_RISE_PER_DAMPING = 1.5


class VariableRotor(Rotor):
    """A rotor whose inertia rests at J and may move within bounds. A subclass overrides `adapt`."""

    J = 0.3
    J_min: float = field(0.035, "kg.m2", "Lowest inertia", above=0)
    J_max: float = field(0.45, "kg.m2", "Highest inertia", above=0)

    def setup(self) -> None:
        super().setup()
        if not self.J_min <= self.J <= self.J_max:
            raise ValueError(f"J must lie between J_min and J_max, {self.J_min:g} and {self.J_max:g}.")
        self.inertia, self.damping = self.J, self.D


class BangBangRotor(VariableRotor):
    """A virtual rotor that is heavy while its speed departs and light while it returns.

        J dΔω/dt = surplus/ω0 - D slip
        inertia = J_max if slip dΔω/dt > 0, else J_min;   J while |slip| ≤ threshold

    The surplus is P_ref less the droop and P. The slip is Δω, less the bus's if the damping acts against
    that.
    """

    threshold: float = field(0.01, "rad/s", "Slip within which the inertia rests at J", min=0)

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        torque = surplus / self.rated_speed - self.damping * slip
        if abs(slip) <= self.threshold:
            self.inertia = self.J
        else:
            self.inertia = self.J_max if slip * torque > 0 else self.J_min


class RBFRotor(VariableRotor):
    """A virtual rotor whose inertia and damping come from two RBF networks that learn on line.

        surplus = P_ref - droop ωb - P;   slip = Δω - ωb;   J dΔω/dt = surplus/ω0 - D slip

    ωb is the filtered deviation of the bus frequency. Once in each learning period, with clip limiting to ±1:

        x1 = clip(slip / slip_scale);   x2 = clip(dΔω/dt / acceleration_scale)
        xr = clamp(pace surplus / power_scale, ±most_slip)       the slip that removes the surplus briskly
        gJ = J_rate (J_max - J_min) x1 x2                        heavier while the speed departs
        gD = D_rate (D_max - D_min) x1 (x1 - xr)                 more damping while the slip exceeds xr
        w += period (g φ(x1, x2) - leak (w - w0)),   held within the bounds of J or D

    Both g are 0 inside the dead zone. The weights rest at w0, which is J or D. At each sample the inertia and
    damping move towards w·φ, taking at least `slew_time` to cross their range. The inertia rises at no more
    than 1.5 D a second, so that on a stiff grid the swing energy falls whatever the networks learn.
    """

    J = 0.45
    D = 34.0
    droop = 5749.0
    against: Literal["rated", "bus", "washout"] = "bus"
    D_min: float = field(8.0, "N.m.s/rad", "Lowest damping", above=0)
    D_max: float = field(40.0, "N.m.s/rad", "Highest damping", above=0)
    slip_scale: float = field(2.0, "rad/s", "The slip that counts as large", above=0)
    acceleration_scale: float = field(100.0, "rad/s2", "The acceleration that counts as large", above=0)
    power_scale: float = field(15e3, "W", "The surplus that counts as large", above=0)
    J_rate: float = field(100.0, "1/s", "Learning rate of the inertia", min=0)
    D_rate: float = field(420.0, "1/s", "Learning rate of the damping; 0 adapts the inertia alone", min=0)
    pace: float = field(6.4, "", "Scaled slip wanted for each scaled surplus", min=0)
    most_slip: float = field(0.85, "", "Largest scaled slip wanted", above=0, max=1)
    dead_zone: float = field(0.02, "", "Scaled inputs within which nothing is learnt", min=0, below=1)
    leak: float = field(10.0, "1/s", "Rate at which the weights return to rest", min=0)
    slew_time: float = field(0.05, "s", "Least time to cross the range of J or D", above=0)
    learning: Divider = Divider(period=5e-3)
    J_network: RBFNetwork
    D_network: RBFNetwork

    J_target: State = field(0.0, "kg.m2")
    D_target: State = field(0.0, "N.m.s/rad")
    previous: State = field(0.0, "rad/s", "Δω at the last learning step")

    def setup(self) -> None:
        super().setup()
        if not self.D_min <= self.D <= self.D_max:
            raise ValueError(f"D must lie between D_min and D_max, {self.D_min:g} and {self.D_max:g}.")
        if self.leak * self.learning.period > 1:
            raise ValueError(
                f"leak must be at most {1 / self.learning.period:g} 1/s at this learning period."
            )
        for name, network, low, resting, high in [
            ("J_network", self.J_network, self.J_min, self.J, self.J_max),
            ("D_network", self.D_network, self.D_min, self.D, self.D_max),
        ]:
            if network.centres.shape[1:] != (2,):
                raise ValueError(f"{name}.centres needs two columns, for the slip and the acceleration.")
            network.low, network.resting, network.high = low, resting, high
            network.leak, network.normalised = self.leak, True

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        if self.learning.is_due():
            self.learn(surplus, slip, self.learning.period)
        D_step = (self.D_max - self.D_min) * dt / self.slew_time
        J_step = (self.J_max - self.J_min) * dt / self.slew_time
        self.damping = slew(self.damping, self.D_target, D_step, D_step)
        J_rise = min(J_step, INERTIA_RISE_PER_DAMPING * self.damping * dt)
        self.inertia = slew(self.inertia, self.J_target, J_step, J_rise)

    def learn(self, surplus: float, slip: float, period: float) -> None:
        x1 = clamp(slip / self.slip_scale, -1.0, 1.0)
        x2 = clamp((self.deviation - self.previous) / (period * self.acceleration_scale), -1.0, 1.0)
        self.previous = self.deviation
        wanted = clamp(self.pace * surplus / self.power_scale, -self.most_slip, self.most_slip)
        lesson = x1 if max(abs(x1), abs(x2)) > self.dead_zone else 0.0

        self.J_network.activate((x1, x2))
        self.J_network.learn(self.J_rate * (self.J_max - self.J_min) * lesson * x2, period)
        self.D_network.activate((x1, x2))
        self.D_network.learn(self.D_rate * (self.D_max - self.D_min) * lesson * (x1 - wanted), period)
        # A mean of weights at a bound can round to just outside it.
        self.J_target = clamp(self.J_network.output(), self.J_min, self.J_max)
        self.D_target = clamp(self.D_network.output(), self.D_min, self.D_max)
