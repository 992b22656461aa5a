"""Time as an integer count of ticks, so that no instant is ever missed or doubled by rounding."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from fmuloop._support.errors import InputError, located
from fmuloop.description.base import Quantity
from fmuloop.description.units import convert

MAX_TICKS_IN_SHORTEST_PERIOD = 1000
MAX_INSTANTS = 10**10
SUBDIVISIONS_FOR_STOP = 10**6


def positive_time(where: str, value: Quantity) -> float:
    with located(where):
        seconds = convert(value, "s")
        if seconds < 1e-15:
            raise InputError(f"{value} is not a positive time. Give one such as 1e-4.")
    return seconds


@functools.lru_cache(maxsize=1024)
def exact(seconds: float) -> Fraction:
    """The simplest fraction that the number could stand for: 1/3000 for 0.000333333333333333."""
    for digits in range(20):
        fraction = Fraction(seconds).limit_denominator(10**digits)
        if abs(fraction - seconds) <= 1e-12 * seconds:
            return fraction
    return Fraction(seconds)


def common_tick(first: Fraction, second: Fraction) -> Fraction:
    return Fraction(
        math.gcd(first.numerator, second.numerator), math.lcm(first.denominator, second.denominator)
    )


@dataclass(frozen=True)
class Timebase:
    start: float
    tick: Fraction
    stop_tick: int

    def ticks(self, period: float) -> int:
        return round(exact(period) / self.tick)

    def tick_at(self, time: float) -> float:
        """In ticks, made whole where it is so within rounding."""
        ticks = (time - self.start) * self.tick.denominator / self.tick.numerator
        return round(ticks) if abs(ticks - round(ticks)) <= 1e-6 + 1e-12 * ticks else ticks

    def time(self, tick: int) -> float:
        return self.start + tick * self.tick.numerator / self.tick.denominator


def fit_timebase(start: float, stop: float, periods: Mapping[str, float]) -> Timebase:
    """`periods` are by the key that gave each, the experiment's own sample time first."""
    if not stop > start:
        raise InputError(f"stop_time: {stop:g} s is not after the start, {start:g} s. Raise it.")
    (first_key, first), *_ = periods.items()
    tick, shortest = exact(first), first
    for key, period in periods.items():
        tick, shortest = common_tick(tick, exact(period)), min(shortest, period)
        if shortest > MAX_TICKS_IN_SHORTEST_PERIOD * 1.000001 * tick:
            near = first * round(period / first) if period > first else first / round(first / period)
            raise InputError(
                f"{key}: {period:.15g} s fits no common tick with the other sample times ({first_key} is "
                f"{first:.15g} s). Use a simple multiple or fraction of that, such as {near:.15g}; write a "
                "third and the like to 13 digits."
            )
    if Timebase(start, tick, 0).tick_at(stop) % 1:
        most = min(SUBDIVISIONS_FOR_STOP, max(1, int(2**50 * tick / Fraction(stop - start))))
        tick /= (exact(stop - start) / tick).limit_denominator(most).denominator
    return Timebase(start, tick, max(1, round(Timebase(start, tick, 0).tick_at(stop))))


def refuse_endless(duration: float, periods: Mapping[str, float]) -> None:
    for key, period in periods.items():
        if duration / period > MAX_INSTANTS:
            raise InputError(
                f"stop_time: {duration:g} s at {period:g} s ({key}) is {duration / period:.3g} samples, and "
                f"the limit is {MAX_INSTANTS:.0e}. Shorten the run or lengthen the sample time."
            )
