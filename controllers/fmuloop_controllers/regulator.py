"""The ports that single-loop controllers share, so that an experiment can swap one for another."""

import math

from fmuloop import Block, Input, Output, field


class Regulator(Block):
    """Drives `measured` to `reference` with a `command` within ±limit."""

    limit: float = field(math.inf, "", "Largest size of the command", above=0)
    reference: Input
    measured: Input
    command: Output
