"""The block that makes an output of a package's top system a column of the result."""

from fmuloop.blocks.api import Block, Input, Output


class Outlet(Block):
    """An output connector of the system: value = source."""

    source: Input
    value: Output

    def step(self, t: float, dt: float) -> None:
        self.value = self.source
