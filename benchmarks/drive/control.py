"""Field-oriented control of the library's PMSM, as a user would write it."""

import math

from fmuloop import Block, Input, Output, State

SQRT3 = math.sqrt(3)


class SpeedControl(Block):
    speed_kp: float = 0.3
    speed_ki: float = 25.0
    current_kp: float = 26.7
    current_ki: float = 628.0
    most_current: float = 10.0
    inductance: float = 8.5e-3
    flux: float = 0.175
    pole_pairs: int = 4
    reference: Input
    i_a: Input
    i_b: Input
    i_c: Input
    speed: Input
    angle: Input
    u_dc: Input
    duty_a: Output
    duty_b: Output
    duty_c: Output
    speed_integral: State
    d_integral: State
    q_integral: State

    def step(self, t: float, dt: float) -> None:
        angle, speed = self.pole_pairs * self.angle, self.pole_pairs * self.speed
        cos, sin = math.cos(angle), math.sin(angle)
        alpha, beta = (2 * self.i_a - self.i_b - self.i_c) / 3, (self.i_b - self.i_c) / SQRT3
        i_d, i_q = cos * alpha + sin * beta, cos * beta - sin * alpha

        error = self.reference - self.speed
        demand = self.speed_kp * error + self.speed_integral
        i_q_ref = min(max(demand, -self.most_current), self.most_current)
        if demand == i_q_ref:
            self.speed_integral += self.speed_ki * error * dt

        self.d_integral -= self.current_ki * i_d * dt
        self.q_integral += self.current_ki * (i_q_ref - i_q) * dt
        u_d = self.d_integral - self.current_kp * i_d - speed * self.inductance * i_q
        u_q = (
            self.q_integral + self.current_kp * (i_q_ref - i_q) + speed * (self.inductance * i_d + self.flux)
        )

        alpha, beta = (cos * u_d - sin * u_q) / self.u_dc, (sin * u_d + cos * u_q) / self.u_dc
        self.duty_a = min(max(0.5 + alpha, 0.0), 1.0)
        self.duty_b = min(max(0.5 - alpha / 2 + SQRT3 / 2 * beta, 0.0), 1.0)
        self.duty_c = min(max(0.5 - alpha / 2 - SQRT3 / 2 * beta, 0.0), 1.0)
