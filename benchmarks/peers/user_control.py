"""Controllers as a user would write them, each doing the job of its counterpart in motulator."""

import cmath
import math

from fmuloop import Block, Input, Output, State

TURN = cmath.exp(2j * math.pi / 3)


def space_phasor(a: float, b: float, c: float) -> complex:
    return 2 / 3 * (a + b * TURN + c * TURN.conjugate())


class CurrentControl(Block):
    """A PI current loop in a turning frame, with a voltage limit, anti-windup and space-vector duties."""

    kp: float = 20.0
    ki: float = 2000.0
    inductance: float = 8.5e-3
    i_a: Input
    i_b: Input
    i_c: Input
    u_dc: Input
    duty_a: Output = 0.5
    duty_b: Output = 0.5
    duty_c: Output = 0.5
    integral: State[complex] = 0j

    def drive(self, reference: complex, angle: float, speed: float, emf: complex, dt: float) -> None:
        frame = cmath.rect(1.0, angle)
        current = space_phasor(self.i_a, self.i_b, self.i_c) * frame.conjugate()
        error = reference - current
        wanted = self.kp * error + self.integral + 1j * speed * self.inductance * current + emf
        voltage = wanted * min(1.0, self.u_dc / math.sqrt(3) / max(abs(wanted), 1e-9))
        self.integral += dt * self.ki * (error + (voltage - wanted) / self.kp)
        u = voltage * frame * (1 + 1.5j * speed * dt) / self.u_dc
        a, b, c = u.real, (u * TURN.conjugate()).real, (u * TURN).real
        centre = 0.5 - (max(a, b, c) + min(a, b, c)) / 2
        self.duty_a, self.duty_b, self.duty_c = a + centre, b + centre, c + centre


class SpeedControl(CurrentControl):
    reference: Input
    speed: Input
    angle: Input
    speed_integral: State = 0.0

    def step(self, t: float, dt: float) -> None:
        error = self.reference - self.speed
        wanted = 0.3 * error + self.speed_integral
        current = min(max(wanted, -10.0), 10.0)
        if current == wanted:
            self.speed_integral += 25 * error * dt
        self.drive(1j * current, 4 * self.angle, 4 * self.speed, 4j * self.speed * 0.175, dt)


class GridFollowing(CurrentControl):
    reference: Input
    v_a: Input
    v_b: Input
    v_c: Input
    angle: State = 0.0
    speed: State = 100 * math.pi
    amplitude: State = 310.0

    def step(self, t: float, dt: float) -> None:
        voltage = space_phasor(self.v_a, self.v_b, self.v_c) * cmath.rect(1.0, -self.angle)
        self.drive(
            self.reference / (1.5 * self.amplitude) + 0j, self.angle, self.speed, self.amplitude + 0j, dt
        )
        slip = voltage.imag / 310
        self.amplitude += 125 * (voltage.real - self.amplitude) * dt
        self.speed += 3900 * slip * dt
        self.angle = (self.angle + (self.speed + 125 * slip) * dt) % math.tau
