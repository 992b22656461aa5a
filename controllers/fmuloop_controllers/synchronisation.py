"""Finding the grid's phase, and matching it before a breaker closes."""

import cmath
import math

from fmuloop import Block, State, field
from fmuloop_controllers.filters import LowPass, VectorLowPass
from fmuloop_controllers.pi import PI
from fmuloop_controllers.transforms import park, turn


class PLL(Block):
    """A phase-locked loop in the rotating frame. Its gains do not depend on the voltage's size.

        e = the voltage's angle less the loop's
        ω = ω0 + 2 ζ ωn e + ωn² ∫ e dt;   angle = ∫ ω dt

    ωn is the bandwidth and ζ the damping ratio. With no voltage it holds its frequency.
    """

    rated_frequency: float = field(50.0, "Hz", "Frequency at which it starts", above=0)
    bandwidth: float = field(math.tau * 15, "rad/s", "Natural frequency ωn", above=0)
    damping_ratio: float = field(0.707, "", "Damping ratio ζ", above=0)
    least_voltage: float = field(10.0, "V", "Peak voltage below which there is no phase to follow", min=0)
    angle: State = field(0.0, "rad", "Expected at the next sample")
    integral: State = field(0.0, "rad/s")

    def update(self, voltage: complex, dt: float) -> float:
        """Follow the voltage α + jβ for one sample, and return its frequency in Hz."""
        error = cmath.phase(park(voltage, self.angle)) if abs(voltage) > self.least_voltage else 0.0
        self.integral += self.bandwidth * self.bandwidth * error * dt
        deviation = 2 * self.damping_ratio * self.bandwidth * error + self.integral
        frequency = self.rated_frequency + deviation / math.tau
        self.angle = turn(self.angle, frequency, dt)
        return frequency


class Synchroniser(Block):
    """Steers a voltage source onto the grid's voltage, and then closes the breaker.

        frequency_offset = PI(the grid's phase less the source's)
        voltage_offset = voltage_rate ∫ (|grid| - |source|) dt

    The breaker closes once phase, voltage and frequency have stayed within their tolerances for the dwell
    time, and never onto a dead grid. The offsets then fade, which hands the source back to its droops without
    a jump.
    """

    phase_pi: PI = PI(kp=3.0, ki=15.0, limit=0.4)
    voltage_rate: float = field(20.0, "1/s", "Rate at which the voltage is matched", min=0)
    most_offset: float = field(
        0.15, "", "Largest difference in voltage that it sets out to match", above=0, below=1
    )
    phase_tolerance: float = field(math.radians(1), "rad", "Largest difference in phase", above=0)
    voltage_tolerance: float = field(0.01, "", "Largest difference in voltage, as a share", above=0)
    frequency_tolerance: float = field(0.05, "Hz", "Largest difference in frequency", above=0)
    dwell: float = field(0.04, "s", "Time for which all three must hold", min=0)
    fade: float = field(10.0, "1/s", "Rate at which the offsets fade", above=0)
    source_filter: VectorLowPass = VectorLowPass(bandwidth=100.0)
    grid_filter: VectorLowPass = VectorLowPass(bandwidth=100.0)
    slip_filter: LowPass = LowPass(bandwidth=100.0)

    closed: State[bool]
    frequency_offset: State = field(0.0, "Hz")
    voltage_offset: State = field(0.0, "V", "Peak phase voltage")
    phase_error: State = field(0.0, "rad")
    matched_for: State = field(0.0, "s")

    def update(self, connect: bool, source: complex, grid: complex, slip: float, dt: float) -> bool:
        """Whether the breaker is closed. The voltages are in the source's frame; `slip` is in Hz."""
        # Unfiltered, the harmonics that dead time causes would alone exceed the tolerances.
        source, grid = self.source_filter.update(source), self.grid_filter.update(grid)
        slip = self.slip_filter.update(slip)
        self.closed = self.closed and connect
        self.phase_error = cmath.phase(grid * source.conjugate())
        size = abs(grid)
        shortfall = size - abs(source)
        in_reach = abs(shortfall + self.voltage_offset) < self.most_offset * size
        if connect and in_reach and not self.closed:
            self.frequency_offset = self.phase_pi.update(self.phase_error, dt)
            self.voltage_offset += self.voltage_rate * shortfall * dt
            matched = (
                abs(self.phase_error) < self.phase_tolerance
                and abs(shortfall) < self.voltage_tolerance * size
                and abs(slip) < self.frequency_tolerance
            )
            self.matched_for = self.matched_for + dt if matched else 0.0
            self.closed = self.matched_for > self.dwell
        else:
            self.frequency_offset = self.faded(self.frequency_offset, dt)
            self.voltage_offset = self.faded(self.voltage_offset, dt)
            self.phase_pi.integral, self.matched_for = self.frequency_offset, 0.0
        return self.closed

    def faded(self, offset: float, dt: float) -> float:
        # It ends at 0, because decaying into subnormal numbers would slow every later sample.
        return offset / (1 + self.fade * dt) if abs(offset) > 1e-12 else 0.0
