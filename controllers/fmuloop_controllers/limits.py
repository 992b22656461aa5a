"""Limits on a value and on its rate."""


def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def slew(value: float, target: float, fall: float, rise: float) -> float:
    """`value` moved towards `target`, by no more than `fall` downwards or `rise` upwards."""
    return clamp(target, value - fall, value + rise)


def shorten(vector: complex, length: float) -> complex:
    """The vector in its own direction, but no longer than `length`."""
    size = abs(vector)
    return vector * (length / size) if size > length else vector
