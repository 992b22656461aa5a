"""Saturation of numbers and of vectors."""


def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def shorten(vector: complex, length: float) -> complex:
    """The vector in its own direction, but no longer than `length`."""
    size = abs(vector)
    return vector * (length / size) if size > length else vector
