"""Grid-forming control: a source behind a virtual impedance, and the virtual synchronous generator."""

import math

from fmuloop import Input, Output, field
from fmuloop_controllers.converter import Converter
from fmuloop_controllers.pi import VectorPI
from fmuloop_controllers.rotor import Rotor
from fmuloop_controllers.synchronisation import Synchroniser
from fmuloop_controllers.transforms import clarke, park, turn


class GridForming(Converter):
    """The reactive droop, virtual impedance and voltage loop. A subclass calls `measure`, then `form`."""

    kq: float = field(1.55e-3, "V/var", "Reactive droop, in peak phase voltage", min=0)
    Rv: float = field(0.5, "Ohm", "Virtual resistance", min=0)
    Lv: float = field(3e-3, "H", "Virtual inductance", min=0)
    feedforward: float = field(0.6, "", "Share F of the output current fed forward", min=0, max=1)
    voltage_pi: VectorPI = VectorPI(kp=0.05, ki=10.0)

    def form(self, frequency: float, voltage_offset: float, dt: float) -> None:
        """Hold the capacitor at the internal voltage less the virtual drop, and turn on at `frequency`."""
        internal = self.rated_peak + voltage_offset + self.kq * (self.Q_ref - self.Q)
        drop = complex(self.Rv, math.tau * self.rated_frequency * self.Lv) * self.output_current
        known = self.feedforward * self.output_current + 1j * math.tau * frequency * self.Cf * self.voltage
        reference = self.voltage_pi.update(internal - drop - self.voltage, known, self.current_limit, dt)
        self.drive(reference, self.voltage, frequency, dt)
        self.angle = turn(self.angle, frequency, dt)


class VoltageSource(GridForming):
    """A virtual synchronous generator less its rotor: it forms a voltage at the frequency it is given.

        E = E0 + kq (Q_ref - Q);   v* = E - (Rv + jω0 Lv) io
        i* = PI(v* - v) + F io + jωC v,   limited to current_limit
        u = PI(i* - i) + v + jωL i

    Like the phasor plant, it takes `frequency` and gives `P` and `bus_frequency`, so the same rotor drives
    either.
    """

    frequency: Input = field(unit="Hz")
    bus_frequency: Output = field(50.0, "Hz", "Of the grid voltage, as the PLL measures it")

    def step(self, t: float, dt: float) -> None:
        self.measure()
        self.bus_frequency = self.pll.update(clarke(self.vg_a, self.vg_b, self.vg_c), dt)
        self.form(self.frequency, 0.0, dt)


class VSG(GridForming):
    """A virtual synchronous generator, in peak-value vectors in its own rotor's frame.

        P + jQ = 1.5 v conj(io),   filtered
        J dΔω/dt = (P_ref - droop Δω - P)/ω0 - D Δω
        E = E0 + kq (Q_ref - Q);   v* = E - (Rv + jω0 Lv) io
        i* = PI(v* - v) + F io + jωC v,   limited to current_limit
        u = PI(i* - i) + v + jωL i

    v is the capacitor voltage, i the inductor current and io the output current. When `connect` turns true,
    it matches the grid's voltage and then closes the breaker.
    """

    rotor: Rotor
    synchroniser: Synchroniser
    P_ref: Input = field(unit="W")
    connect: Input[bool] = False
    breaker: Output = field(0.0, "", "1 closes the breaker to the grid")
    frequency: Output = field(50.0, "Hz")

    def setup(self) -> None:
        super().setup()
        self.frequency = self.rotor.rated_frequency = self.rated_frequency

    def step(self, t: float, dt: float) -> None:
        self.measure()
        grid = clarke(self.vg_a, self.vg_b, self.vg_c)
        grid_frequency = self.pll.update(grid, dt)
        slip = grid_frequency - self.frequency
        closed = self.synchroniser.update(self.connect, self.voltage, park(grid, self.angle), slip, dt)
        self.breaker = 1.0 if closed else 0.0
        bus_frequency = grid_frequency if closed else self.rotor.frequency
        self.frequency = self.rotor.update(self.P_ref, self.P, bus_frequency, dt)
        self.frequency += self.synchroniser.frequency_offset
        self.form(self.frequency, self.synchroniser.voltage_offset, dt)
