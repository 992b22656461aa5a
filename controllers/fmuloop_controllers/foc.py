"""Field-oriented control of a permanent-magnet synchronous machine. The defaults suit the `pmsm` plant."""

from fmuloop import Block, Input, Output, field
from fmuloop_controllers.modulation import Modulator
from fmuloop_controllers.pi import PI, VectorPI
from fmuloop_controllers.transforms import clarke, inverse_park, park


class RotorFrameControl(Block):
    """The current loop and its ports. A subclass's `step` chooses the current and calls `drive`."""

    pole_pairs: int = field(4, "", "Pole pairs", min=1)
    Ld: float = field(8.5e-3, "H", "d-axis inductance, for decoupling", min=0)
    Lq: float = field(8.5e-3, "H", "q-axis inductance, for decoupling", min=0)
    psi_f: float = field(0.175, "Wb", "Magnet flux linkage, for decoupling", min=0)
    advance: float = field(1.5, "", "Samples from measuring to the middle of the voltage's action", min=0)
    current_pi: VectorPI = VectorPI(kp=53.4, ki=1257.0)
    modulator: Modulator

    i_a: Input = field(unit="A")
    i_b: Input = field(unit="A")
    i_c: Input = field(unit="A")
    speed: Input = field(unit="rad/s", description="Mechanical speed")
    angle: Input = field(unit="rad", description="Mechanical angle")
    u_dc: Input = field(unit="V", description="Bus voltage")
    duty_a: Output = 0.5
    duty_b: Output = 0.5
    duty_c: Output = 0.5
    i_d: Output = field(unit="A", description="Measured d-axis current")
    i_q: Output = field(unit="A", description="Measured q-axis current")

    def drive(self, reference: complex, dt: float) -> None:
        """Set the duties that take the current to `reference`, which is d + jq."""
        angle, speed = self.pole_pairs * self.angle, self.pole_pairs * self.speed
        current = park(clarke(self.i_a, self.i_b, self.i_c), angle)
        self.i_d, self.i_q = current.real, current.imag
        back_emf = speed * complex(-self.Lq * self.i_q, self.Ld * self.i_d + self.psi_f)
        voltage = self.current_pi.update(reference - current, back_emf, self.modulator.reach(self.u_dc), dt)
        voltage = inverse_park(voltage, angle + self.advance * speed * dt)
        self.duty_a, self.duty_b, self.duty_c = self.modulator.duties(voltage, self.u_dc)


class CurrentControl(RotorFrameControl):
    """Current control in the rotor's frame, for use under a speed controller of your choice.

        u = PI(i* - i) + jω (Ld i_d + psi_f + j Lq i_q),   limited to what the bridge can make

    ω is the electrical speed. The voltage is turned ahead by the angle that the rotor covers before it acts.
    """

    i_d_ref: Input = field(0.0, "A")
    i_q_ref: Input = field(unit="A")

    def step(self, t: float, dt: float) -> None:
        self.drive(complex(self.i_d_ref, self.i_q_ref), dt)


class FieldOrientedControl(RotorFrameControl):
    """A speed PI over current control in the rotor's frame.

        i* = j PI(speed_ref - speed),   limited to ±speed_pi.limit
        u = PI(i* - i) + jω (Ld i_d + psi_f + j Lq i_q),   limited to what the bridge can make

    ω is the electrical speed. The voltage is turned ahead by the angle that the rotor covers before it acts.
    """

    speed_pi: PI = PI(kp=0.3, ki=25.0, limit=10.0)
    speed_ref: Input = field(unit="rad/s")
    i_q_ref: Output = field(unit="A", description="q-axis current that the speed loop asks for")

    def step(self, t: float, dt: float) -> None:
        self.i_q_ref = self.speed_pi.update(self.speed_ref - self.speed, dt)
        self.drive(1j * self.i_q_ref, dt)
