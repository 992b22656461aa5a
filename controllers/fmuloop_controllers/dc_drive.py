"""Control of a DC machine on an H-bridge. The defaults suit the `dc_machine` plant at 10 kHz."""

from fmuloop import Block, Input, Output, field
from fmuloop_controllers.filters import Divider
from fmuloop_controllers.modulation import h_bridge_duty
from fmuloop_controllers.pi import PI


class ArmatureControl(Block):
    """The current loop and its ports. A subclass's `step` chooses the current and calls `drive`."""

    Udc: float = field(220.0, "V", "Supply voltage, which also limits the current PI", above=0)
    current_pi: PI = PI(kp=4.17, ki=417.0)
    current: Input = field(unit="A")
    duty: Output = 0.5
    voltage: Output = field(unit="V", description="Armature voltage that the current loop asks for")

    def setup(self) -> None:
        self.current_pi.limit = self.Udc

    def drive(self, reference: float, dt: float) -> None:
        self.voltage = self.current_pi.update(reference - self.current, dt)
        self.duty = h_bridge_duty(self.voltage, self.Udc)


class ArmatureCurrentControl(ArmatureControl):
    """The inner loop of a DC drive, for use under a speed controller of your choice.

        voltage = PI(current_ref - current),   limited to ±Udc

    The H-bridge's duty is (1 + voltage/Udc) / 2.
    """

    current_ref: Input = field(unit="A")

    def step(self, t: float, dt: float) -> None:
        self.drive(self.current_ref, dt)


class DoubleLoop(ArmatureControl):
    """Speed and current control of a DC machine in cascade.

        current_ref = PI(speed_ref - speed),   limited to ±speed_pi.limit
        voltage = PI(current_ref - current),   limited to ±Udc

    The speed loop runs once in `speed_loop.period`. The H-bridge's duty is (1 + voltage/Udc) / 2.
    """

    speed_pi: PI = PI(kp=17.4, ki=1289.0, limit=60.0)
    speed_loop: Divider
    speed_ref: Input = field(unit="rad/s")
    speed: Input = field(unit="rad/s")
    current_ref: Output = field(unit="A", description="Current that the speed loop asks for")

    def step(self, t: float, dt: float) -> None:
        if self.speed_loop.is_due():
            self.current_ref = self.speed_pi.update(self.speed_ref - self.speed, self.speed_loop.period)
        self.drive(self.current_ref, dt)
