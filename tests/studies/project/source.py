import ctypes
import os
import random
import time
from pathlib import Path

import numpy as np
from calibration import SCALE

from fmuloop import Block, Output

_draws = np.random.default_rng(1)


class Source(Block):
    level: float = 1.0
    name: str = ""
    y: Output

    def setup(self):
        self.offset = float(Path(__file__).with_name("offset.txt").read_text())

    def step(self, t, dt):
        self.y = SCALE * self.level + self.offset


class Troubled(Source):
    """At some levels it misbehaves half way. It notes in a diary each level that it finishes."""

    pause: float = 0.0

    def step(self, t, dt):
        self.y = self.level
        if t > 0.5 and self.level == -1:
            ctypes.string_at(0)
        if t > 0.5 and self.level == -2:
            time.sleep(600)
        if t > 0.5 and self.level == -3:
            self.y = float("nan")
        if self.level == -4:
            time.sleep(0.1)
        if t == 1 and "DIARY" in os.environ:
            time.sleep(self.pause)
            with Path(os.environ["DIARY"]).open("a") as diary:
                diary.write(f"{self.level:g} {__file__}\n")


class Random(Source):
    def setup(self):
        self.offset = _draws.random() + np.random.random() + random.random()
