"""Small parts that shape a signal in time."""

import math

from fmuloop import Block, State, field


class FirstOrder(Block):
    """A first-order filter.

        d value/dt = bandwidth (input - value)

    It is exact for an input that is held over each sample.
    """

    bandwidth: float = field(200.0, "rad/s", "Corner frequency", above=0)

    def setup(self) -> None:
        self.gain = -math.expm1(-self.bandwidth * self.sample_time)


class LowPass(FirstOrder):
    value: State

    def update(self, sample: float) -> float:
        self.value += self.gain * (sample - self.value)
        return self.value


class VectorLowPass(FirstOrder):
    value: State[complex]

    def update(self, sample: complex) -> complex:
        self.value += self.gain * (sample - self.value)
        return self.value


class Divider(Block):
    """Says when a slower part of a block is due: at the first sample, and then once a period."""

    period: float = field(1e-3, "s", "Time between two runs of the slower part", above=0)
    countdown: State[int]

    def setup(self) -> None:
        self.samples = round(self.period / self.sample_time)
        if not math.isclose(self.samples * self.sample_time, self.period):
            raise ValueError(f"period must be a whole number of samples of {self.sample_time:g} s.")

    def is_due(self) -> bool:
        """Call it once a sample."""
        due = self.countdown == 0
        self.countdown = (self.samples if due else self.countdown) - 1
        return due
