"""Current control of an inverter with an LC filter, and grid-following control on top of it.

Vectors are peak values, d + jq. The defaults suit the `inverter` plant: 10 kVA, 380 V, 10 kHz, one sample of
delay.
"""

import math

from fmuloop import Block, Input, Output, State, field
from fmuloop_controllers.filters import LowPass
from fmuloop_controllers.limits import shorten
from fmuloop_controllers.modulation import Modulator
from fmuloop_controllers.pi import VectorPI
from fmuloop_controllers.synchronisation import PLL
from fmuloop_controllers.transforms import PEAK_PER_LINE_RMS, clarke, complex_power, inverse_park, park


class Converter(Block):
    """The ports, power measurement and current loop that grid-forming and grid-following control share.

    A subclass's `step` calls `measure` in its own frame, chooses the inductor current, and calls `drive`.
    """

    rated_voltage: float = field(380.0, "V", "Rated voltage, line-to-line RMS", above=0)
    rated_frequency: float = field(50.0, "Hz", "Rated frequency", above=0)
    Lf: float = field(2e-3, "H", "Filter inductance, for decoupling", min=0)
    Cf: float = field(30e-6, "F", "Filter capacitance, for decoupling", min=0)
    current_limit: float = field(32.0, "A", "Largest peak inductor current asked for", above=0)
    advance: float = field(1.5, "", "Samples from measuring to the middle of the voltage's action", min=0)
    current_pi: VectorPI = VectorPI(kp=4.0, ki=100.0)
    P_filter: LowPass
    Q_filter: LowPass
    pll: PLL
    modulator: Modulator

    Q_ref: Input = field(0.0, "var")
    i_a: Input = field(unit="A", description="Inductor current")
    i_b: Input = field(unit="A")
    i_c: Input = field(unit="A")
    v_a: Input = field(unit="V", description="Capacitor voltage")
    v_b: Input = field(unit="V")
    v_c: Input = field(unit="V")
    io_a: Input = field(unit="A", description="Output current")
    io_b: Input = field(unit="A")
    io_c: Input = field(unit="A")
    vg_a: Input = field(0.0, "V", "Grid voltage, beyond the breaker")
    vg_b: Input = field(0.0, "V")
    vg_c: Input = field(0.0, "V")
    u_dc: Input = field(unit="V", description="Bus voltage")
    duty_a: Output = 0.5
    duty_b: Output = 0.5
    duty_c: Output = 0.5
    P: Output = field(unit="W", description="Filtered active power")
    Q: Output = field(unit="var", description="Filtered reactive power")

    angle: State = field(0.0, "rad", "Of the d axis")
    current: State[complex] = field(0j, "A", "Inductor current")
    voltage: State[complex] = field(0j, "V", "Capacitor voltage")
    output_current: State[complex] = field(0j, "A")

    def setup(self) -> None:
        self.pll.rated_frequency = self.rated_frequency
        self.rated_peak = PEAK_PER_LINE_RMS * self.rated_voltage

    def measure(self) -> None:
        """Take the measurements into the frame at `angle`, and filter the power."""
        into_frame = park(1 + 0j, self.angle)
        self.current = into_frame * clarke(self.i_a, self.i_b, self.i_c)
        self.voltage = into_frame * clarke(self.v_a, self.v_b, self.v_c)
        self.output_current = into_frame * clarke(self.io_a, self.io_b, self.io_c)
        power = complex_power(self.voltage, self.output_current)
        self.P, self.Q = self.P_filter.update(power.real), self.Q_filter.update(power.imag)

    def drive(self, reference: complex, voltage: complex, frequency: float, dt: float) -> None:
        """Set the duties that take the inductor current to `reference`, against the capacitor's `voltage`."""
        speed = math.tau * frequency
        feedforward = voltage + 1j * speed * self.Lf * self.current
        reach = self.modulator.reach(self.u_dc)
        bridge = self.current_pi.update(reference - self.current, feedforward, reach, dt)
        bridge = inverse_park(bridge, self.angle + self.advance * speed * dt)
        self.duty_a, self.duty_b, self.duty_c = self.modulator.duties(bridge, self.u_dc)


class GridFollowing(Converter):
    """Grid-following PQ control: a current source, in the frame of a PLL on the capacitor voltage v.

        i* = (P_ref - j Q_ref) / (1.5 V) + jωC V,   limited to current_limit;   V is v_d, filtered
        u = PI(i* - i) + V + jωL i

    It needs a grid to follow: while `connect` is false it opens the breaker and asks for no current.
    """

    voltage_filter: LowPass
    P_ref: Input = field(unit="W")
    connect: Input[bool] = True
    breaker: Output = field(0.0, "", "1 closes the breaker to the grid")
    frequency: Output = field(50.0, "Hz", "As the PLL measures it")

    def step(self, t: float, dt: float) -> None:
        self.angle = self.pll.angle
        self.measure()
        self.frequency = self.pll.update(clarke(self.v_a, self.v_b, self.v_c), dt)
        voltage = self.voltage_filter.update(self.voltage.real)
        reference = 0j
        if self.connect:
            reference = complex(self.P_ref, -self.Q_ref) / (1.5 * max(voltage, 0.1 * self.rated_peak))
            reference += 1j * math.tau * self.frequency * self.Cf * voltage
        self.breaker = 1.0 if self.connect else 0.0
        self.drive(shorten(reference, self.current_limit), complex(voltage), self.frequency, dt)
