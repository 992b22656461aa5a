"""The block that stands in a connection where an experiment puts a sensor."""

import math

from fmuloop.blocks.api import Block, Input, Output, State, field


class Sensor(Block):
    """A measurement, impaired in this order.

    encoder        an angle is counted in whole steps; a speed is the change of that count over a sample
    filter         T dy/dt = x - y, exact for an input that is linear between samples
    errors         y (1 + gain_error) + offset + noise
    quantisation   to the nearest multiple
    injection      a signal is added
    """

    encoder_step: float = field(0.0, "rad", "Angle of one count; 0 for no encoder", min=0)
    counts_speed: bool = field(False, description="The encoder measures a speed")
    filter: float = field(0.0, "s", "Time constant of the filter", min=0)
    gain_error: float = field(0.0, "1", "Relative error of the gain")
    offset: float = field(0.0, description="Added to the measurement")
    noise: float = field(0.0, description="Standard deviation of the noise", min=0)
    quantisation: float = field(0.0, description="Step of the converter; 0 for none", min=0)
    actual: Input = field(description="True value")
    unit_noise: Input = field(0.0, description="Gaussian noise of variance 1")
    injected: Input = field(0.0, description="Added last")
    measured: Output = field(description="Measured value")
    has_started: State[bool]
    last_actual: State
    angle_past_count: State
    last_unfiltered: State
    filtered: State

    def setup(self) -> None:
        self.decay = math.exp(-self.sample_time / self.filter) if self.filter else 0.0
        self.lag = self.filter / self.sample_time * (1 - self.decay)

    def encode(self, dt: float) -> float:
        if not self.counts_speed:
            return self.actual // self.encoder_step * self.encoder_step
        earlier = self.last_actual if self.has_started else self.actual
        angle = self.angle_past_count + dt * (earlier + self.actual) / 2
        self.last_actual, self.angle_past_count = self.actual, angle % self.encoder_step
        return angle // self.encoder_step * self.encoder_step / dt

    def step(self, t: float, dt: float) -> None:
        value = self.encode(dt) if self.encoder_step else self.actual
        if not self.has_started:
            self.has_started, self.last_unfiltered, self.filtered = True, value, value
        settling = self.decay * (self.filtered - self.last_unfiltered)
        self.filtered = value + settling - self.lag * (value - self.last_unfiltered)
        self.last_unfiltered = value
        self.measured = self.filtered * (1 + self.gain_error) + self.offset + self.noise * self.unit_noise
        if self.quantisation:
            self.measured = (self.measured / self.quantisation + 0.5) // 1 * self.quantisation
        self.measured += self.injected
