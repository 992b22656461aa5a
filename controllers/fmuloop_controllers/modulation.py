"""From a voltage to the duties of a bridge. The plant's modulator makes the pulses."""

from typing import Literal

from fmuloop import Block, field
from fmuloop_controllers.limits import clamp
from fmuloop_controllers.transforms import SQRT3, inverse_clarke


class Modulator(Block):
    """Duties of a two-level three-phase bridge.

        duty = 1/2 + (u - u0) / u_dc,   limited to [0, 1]

    Sine modulation has u0 = 0 and reaches u_dc/2. Space-vector modulation centres the three phases between
    the rails, u0 = (max u + min u)/2, and reaches u_dc/√3.
    """

    method: Literal["space_vector", "sine"] = field("space_vector", "", "Modulation")

    def reach(self, u_dc: float) -> float:
        """The longest voltage vector that the bridge makes in every direction."""
        return u_dc / (2.0 if self.method == "sine" else SQRT3)

    def duties(self, voltage: complex, u_dc: float) -> tuple[float, float, float]:
        """Of legs a, b and c, for the voltage α + jβ."""
        if u_dc <= 0:
            return 0.5, 0.5, 0.5
        a, b, c = inverse_clarke(voltage * (1 / u_dc))
        centre = 0.5 if self.method == "sine" else 0.5 - 0.5 * (max(a, b, c) + min(a, b, c))
        return clamp(centre + a, 0.0, 1.0), clamp(centre + b, 0.0, 1.0), clamp(centre + c, 0.0, 1.0)


def h_bridge_duty(voltage: float, u_dc: float) -> float:
    """The duty at which an H-bridge's mean voltage, u_dc (2 duty - 1), is `voltage`."""
    return clamp(0.5 + 0.5 * voltage / u_dc, 0.0, 1.0)
