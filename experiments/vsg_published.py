"""The virtual synchronous generator as it was published, and an inverter with no control."""

from fmuloop import Input, Output, field
from fmuloop_controllers.converter import Converter
from fmuloop_controllers.rotor import Rotor
from fmuloop_controllers.transforms import inverse_park, turn
from fmuloop_controllers.vsg import VSG


class PublishedRotor(Rotor):
    """Its swing equation lacks ω0, which is the same as dividing J and D by it."""

    D = 63.66  # S / (ω0 Δf), which lacks a 2π, for 10 kVA and 0.5 Hz

    def adapt(self, surplus: float, slip: float, dt: float) -> None:
        self.inertia, self.damping = self.J / self.rated_speed, self.D / self.rated_speed


class PublishedVSG(VSG):
    """The virtual synchronous generator with the published swing equation, which sets power equal to torque.

        J dΔω/dt = P_ref - droop Δω - P - D Δω

    With J sized for H = 2 s, the inertia constant that results is 6 ms.
    """

    rotor: PublishedRotor = PublishedRotor()


class OpenLoop(Converter):
    """Sine modulation at the rated voltage and frequency, whatever the load."""

    P_ref: Input = field(unit="W", description="Ignored")
    frequency: Output = field(50.0, "Hz")

    def setup(self) -> None:
        super().setup()
        self.modulator.method = "sine"

    def step(self, t: float, dt: float) -> None:
        self.measure()
        voltage = inverse_park(complex(self.rated_peak), self.angle)
        self.duty_a, self.duty_b, self.duty_c = self.modulator.duties(voltage, self.u_dc)
        self.frequency = self.rated_frequency
        self.angle = turn(self.angle, self.frequency, dt)
