"""The block that applies a connection's Boolean, integer or enumeration mapping."""

from fmuloop.blocks.api import Block, Input, IntArray, Output


class Mapping(Block):
    """value = targets[k] if source = sources[k] for some k; otherwise value = source."""

    sources: IntArray
    targets: IntArray
    source: Input[int]
    value: Output[int]

    def step(self, t: float, dt: float) -> None:
        self.value = self.source
        for k in range(len(self.sources)):
            if self.sources[k] == self.source:
                self.value = self.targets[k]
