"""Three phases as one complex space vector, scaled so that its length is a phase's peak value."""

import math

SQRT3 = math.sqrt(3)
PEAK_PER_LINE_RMS = math.sqrt(2 / 3)


def clarke(a: float, b: float, c: float) -> complex:
    """α + jβ of three phases. What they have in common, the zero sequence, is dropped."""
    return complex((2 * a - b - c) / 3, (b - c) / SQRT3)


def inverse_clarke(vector: complex) -> tuple[float, float, float]:
    """The phases a, b and c of α + jβ."""
    common, apart = -0.5 * vector.real, 0.5 * SQRT3 * vector.imag
    return vector.real, common + apart, common - apart


def park(vector: complex, angle: float) -> complex:
    """d + jq of α + jβ, where the d axis lies at `angle` (rad)."""
    return vector * complex(math.cos(angle), -math.sin(angle))


def inverse_park(vector: complex, angle: float) -> complex:
    """α + jβ of d + jq, where the d axis lies at `angle` (rad)."""
    return vector * complex(math.cos(angle), math.sin(angle))


def complex_power(voltage: complex, current: complex) -> complex:
    """P + jQ of all three phases, from two vectors in one frame. Q is positive for a lagging current."""
    return 1.5 * voltage * current.conjugate()


def turn(angle: float, frequency: float, dt: float) -> float:
    """`angle` after turning at `frequency` (Hz) for `dt`, wrapped so that it never loses precision."""
    return (angle + math.tau * frequency * dt) % math.tau
