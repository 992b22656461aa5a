"""Tuning and sizing rules, in SI units. Call them in a script, or in a block's `setup`."""

import math
from typing import NamedTuple


class Gains(NamedTuple):
    """Of a PI controller, kp e + ki ∫ e dt."""

    kp: float
    ki: float


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value:g}.")


def current_gains(R: float, L: float, bandwidth: float) -> Gains:
    """The PI that cancels the pole of an RL circuit, leaving a first-order loop of `bandwidth` (rad/s)."""
    _require_positive(R=R, L=L, bandwidth=bandwidth)
    return Gains(L * bandwidth, R * bandwidth)


def type_one(R: float, L: float, lag: float, kt: float = 0.5) -> Gains:
    """A current loop as a type I system. `lag` sums its small lags; KT = 0.5 overshoots by 4.3 %."""
    _require_positive(lag=lag, kt=kt)
    return current_gains(R, L, kt / lag)


def type_two(J: float, K: float, lag: float, h: float = 5.0) -> Gains:
    """A speed loop as a type II system with the least resonance peak, for the torque constant K.

        kp = (h + 1) J / (2 h K lag);   Ti = h lag

    `lag` sums the closed current loop's L/kp, the speed filter's time constant and half the sample time.
    """
    _require_positive(J=J, K=K, lag=lag)
    if not h > 1:
        raise ValueError(f"h must be above 1, or the loop is unstable; it is {h:g}.")
    kp = (h + 1) * J / (2 * h * K * lag)
    return Gains(kp, kp / (h * lag))


def pmsm_b0(pole_pairs: int, psi_f: float, J: float) -> float:
    """Acceleration per ampere of q-axis current: the b0 of ADRC."""
    _require_positive(pole_pairs=pole_pairs, psi_f=psi_f, J=J)
    return 1.5 * pole_pairs * psi_f / J


def virtual_inertia(H: float, rating: float, frequency: float = 50.0) -> float:
    """J = 2 H S / ω0², whose kinetic energy would supply the `rating` S (VA) for H seconds."""
    _require_positive(H=H, rating=rating, frequency=frequency)
    return 2 * H * rating / (math.tau * frequency) ** 2


def virtual_damping(rating: float, deviation: float, frequency: float = 50.0) -> float:
    """D = S / (ω0 2π Δf), with which the `rating` S (VA) moves the frequency by `deviation` (Hz)."""
    _require_positive(rating=rating, deviation=deviation, frequency=frequency)
    return rating / (math.tau * frequency * math.tau * deviation)
