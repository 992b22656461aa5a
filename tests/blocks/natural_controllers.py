"""Three controllers in the style of their textbooks, written with no thought of a compiler."""

import math
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from types import SimpleNamespace

import numpy as np

from fmuloop import Array, Block, Input, Output, State, field


class ExtendedKalmanFilter(Block):
    """Estimates a PMSM's speed and angle from its currents."""

    R: float = 0.9
    L: float = 8e-3
    psi: float = 0.18
    a: Input
    b: Input
    speed: Output
    estimate: Output[Array] = field(shape=4)

    def setup(self):
        self.x = np.array([0, 0, 0, 0])
        self.P = np.eye(4)
        self.Q = np.diag([1e-2, 1e-2, 10, 1e-4])
        self.noise = 0.1 * np.eye(2)

    def step(self, t, dt):
        R, L, psi = self.R, self.L, self.psi
        i_alpha, i_beta, w, theta = self.x
        s, c = np.sin(theta), np.cos(theta)
        u = [10 * math.cos(50 * t), 10 * math.sin(50 * t)]
        rates = [(u[0] - R * i_alpha + psi * w * s) / L, (u[1] - R * i_beta - psi * w * c) / L, 0, w]
        coupling = psi / L * np.array([[s, w * c], [-c, w * s]])
        F = np.block(
            [[(1 - dt * R / L) * np.eye(2), dt * coupling], [np.zeros((2, 2)), np.array([[1, 0], [dt, 1]])]]
        )
        H = np.array([[1, 0, 0, 0], [0, 1, 0, 0]])
        x = self.x + dt * np.array(rates)
        P = F @ self.P @ F.T + self.Q
        K = P @ H.T @ np.linalg.inv(H @ P @ H.T + self.noise)
        self.x = x + K @ ([self.a, self.b] - H @ x)
        self.P = (np.eye(4) - K @ H) @ P
        self.x[3] = (self.x[3] + np.pi) % (2 * np.pi) - np.pi
        self.estimate = self.x
        self.speed = self.x[2]


class BackPropagationPID(Block):
    """A 4-5-3 network tunes the gains of an incremental PID."""

    rate: float = 0.25
    momentum: float = 0.05
    a: Input
    b: Input
    u: Output
    gains: State[Array] = field(0.0, shape=3)

    def setup(self):
        self.rng = np.random.default_rng(1)
        self.wi = self.wi_1 = self.rng.uniform(-0.5, 0.5, (5, 4))
        self.wo = self.rng.uniform(-0.5, 0.5, (3, 5))
        self.wo_1 = self.wo.copy()
        self.errors = [0, 0]
        self.y_1 = 0
        self.du_1 = 0

    def step(self, t, dt):
        e = self.a - self.b
        e_1, e_2 = self.errors
        x = np.array([self.a, self.b, e, 1])
        terms = [e - e_1, e, e - 2 * e_1 + e_2]
        hidden = np.tanh(self.wi @ x)
        net = self.wo @ hidden
        self.gains = np.exp(net) / (np.exp(net) + np.exp(-net))
        du = sum(k * term for k, term in zip(self.gains, terms, strict=True))
        du += self.rng.normal(0, 1e-3)
        self.u = max(-10, min(10, self.u + du))
        direction = np.sign((self.b - self.y_1) / (self.du_1 + 1e-7))
        delta_o = e * direction * 2 / (np.exp(net) + np.exp(-net)) ** 2 * terms
        delta_i = (1 - hidden**2) * (self.wo.T @ delta_o)
        step_o = self.rate * np.outer(delta_o, hidden) + self.momentum * (self.wo - self.wo_1)
        step_i = self.rate * np.outer(delta_i, x) + self.momentum * (self.wi - self.wi_1)
        scale = max(1, max(abs(each) for each in step_o.ravel()))
        self.wo_1, self.wo = self.wo, self.wo + step_o / scale
        self.wi_1, self.wi = self.wi, self.wi + step_i
        self.errors = [e, e_1]
        self.y_1, self.du_1 = self.b, du


@dataclass
class MachinePars:
    n_p: int = 3
    R_s: float = 3.6
    L_d: float = 0.036
    L_q: float = 0.051
    psi_f: float = 0.545

    def flux(self, i_s):
        return self.L_d * i_s.real + 1j * self.L_q * i_s.imag + self.psi_f

    @property
    def k_tau(self):
        return 1.5 * self.n_p * self.psi_f


@dataclass
class References:
    T_s: float = 0
    tau_M: float = 0
    i_s: complex = 0j
    u_s: complex = 0j
    d_abc: np.ndarray = dataclass_field(default_factory=lambda: np.zeros(3))


class Step:
    def __init__(self, step_time, step_value):
        self.step_time, self.step_value = step_time, step_value

    def __call__(self, t):
        return (t >= self.step_time) * self.step_value


class PIController:
    def __init__(self, k_p, k_i, k_t=None, max_u=np.inf):
        self.k_p, self.k_i = k_p, k_i
        self.k_t = k_p if k_t is None else k_t
        self.max_u = max_u
        self.v, self.u_i = 0, 0

    def output(self, y_ref, y):
        self.v = self.u_i - (self.k_p - self.k_t) * y
        return np.clip(self.k_t * (y_ref - y) + self.v, -self.max_u, self.max_u)

    def update(self, T_s, u):
        self.u_i += T_s * self.k_i / self.k_t * (u - self.v)


class ComplexPIController:
    u_i = 0

    def __init__(self, k_p, k_i, k_t):
        self.k_p, self.k_i, self.k_t, self.v = k_p, k_i, k_t, 0

    def output(self, i_ref, i):
        self.v = self.u_i - (self.k_p - self.k_t) * i
        return self.k_t * (i_ref - i) + self.v

    def update(self, T_s, u, w):
        self.u_i += T_s * (self.k_i / self.k_t + 1j * w) * (u - self.v)


class CurrentController(ComplexPIController):
    def __init__(self, par, alpha_c):
        super().__init__(2 * alpha_c, alpha_c**2, alpha_c)
        self.par = par

    def output(self, i_ref, i):
        return super().output(self.par.flux(i_ref), self.par.flux(i))


class Observer:
    def __init__(self, par, alpha_o):
        self.par, self.alpha_o = par, alpha_o
        self.est = SimpleNamespace(theta_m=0, w_m=0, psi_s=complex(par.psi_f))

    def output(self, i_ss):
        fbk = SimpleNamespace(theta_m=self.est.theta_m, w_m=self.est.w_m)
        fbk.i_s = np.exp(-1j * fbk.theta_m) * i_ss
        fbk.e = self.par.flux(fbk.i_s) - self.est.psi_s
        fbk.eps = -np.imag(fbk.e / self.par.psi_f)
        fbk.w_s = 2 * self.alpha_o * fbk.eps + fbk.w_m
        return fbk

    def update(self, T_s, fbk, u_s):
        est = self.est
        est.psi_s += T_s * (u_s - self.par.R_s * fbk.i_s - 1j * fbk.w_s * est.psi_s + 30 * np.real(fbk.e))
        est.w_m += T_s * self.alpha_o**2 * fbk.eps
        est.theta_m = np.mod(est.theta_m + T_s * fbk.w_s + np.pi, 2 * np.pi) - np.pi


def complex2abc(u):
    return 0.5 * np.array([2 * u.real, -u.real + np.sqrt(3) * u.imag, -u.real - np.sqrt(3) * u.imag])


def duty_ratios(u_ss, u_dc):
    u_abc = complex2abc(u_ss)
    u_abc -= 0.5 * (np.amax(u_abc) + np.amin(u_abc))
    return np.clip(u_abc / u_dc + 0.5, 0, 1)


class SensorlessDrive(Block):
    """Vector control built from plain objects and dataclasses."""

    a: Input
    b: Input
    duties: Output[Array] = field(shape=3)
    torque: Output

    def setup(self):
        self.par = MachinePars()
        self.observer = Observer(self.par, alpha_o=2 * np.pi * 4)
        self.speed_ctrl = PIController(0.75, 9.5, k_t=0.38, max_u=20)
        self.current_ctrl = CurrentController(self.par, alpha_c=2 * np.pi * 20)
        self.speed_ref = Step(2e-3, 100)

    def step(self, t, dt):
        fbk = self.observer.output(self.a + 1j * self.b)
        ref = References(T_s=dt)
        ref.tau_M = self.speed_ctrl.output(self.speed_ref(t), fbk.w_m / self.par.n_p)
        ref.i_s = 1j * ref.tau_M / self.par.k_tau
        ref.u_s = self.current_ctrl.output(ref.i_s, fbk.i_s)
        ref.d_abc = duty_ratios(np.exp(1j * fbk.theta_m) * ref.u_s, u_dc=540)
        self.update(fbk, ref)
        self.duties, self.torque = ref.d_abc, ref.tau_M

    def update(self, fbk, ref):
        self.observer.update(ref.T_s, fbk, ref.u_s)
        self.speed_ctrl.update(ref.T_s, ref.tau_M)
        self.current_ctrl.update(ref.T_s, ref.u_s, fbk.w_s)
