import itertools
import random
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest
from blocks.block_driver import Driver

from fmuloop import Array, Block, InputError, Output, State, field

TOTALS = {"calls": 0}


@dataclass(slots=True)
class Average:
    window: deque
    last: float = 0.0

    def add(self, value):
        self.window.append(value)
        self.last = sum(self.window) / len(self.window) + self.last / 2
        return self.last


class Child(Block):
    def setup(self):
        self.seen = {}


class Everything(Block):
    y: Output
    w: State[Array] = field(1.0, shape=3)
    child: Child
    shared_by_class = []  # noqa: RUF012

    def setup(self):
        self.average = Average(deque(maxlen=3))
        self.add = self.average.add
        self.history = self.alias = history = []
        self.count = lambda: len(history)
        self.buffer = np.zeros(4)
        self.head = self.buffer[:2]
        self.rng, self.other = np.random.default_rng(1), random.Random(2)
        self.numbers = (itertools.count(), iter(range(1000)))

    def step(self, t, dt):
        TOTALS["calls"] += 1
        self.shared_by_class.append(1)
        self.history.append(self.rng.normal() + self.other.random())
        self.buffer += self.alias[-1]
        self.w += self.head[1]
        if len(self.history) == 1:
            self.view = self.w[1:]
        if len(self.history) == 5:
            self.late = 7
        self.child.seen[len(self.child.seen)] = self.add(self.view[0])
        self.y = sum(self.child.seen.values()) + self.count() + sum(map(next, self.numbers))
        self.y += getattr(self, "late", 0) + TOTALS["calls"] + len(self.shared_by_class)


class GlobalNoise(Block):
    y: Output

    def step(self, t, dt):
        self.y = np.random.normal() + random.random()


@pytest.mark.parametrize("block_class", [Everything, GlobalNoise])
def test_what_follows_a_restore_is_the_same_every_time(block_class):
    block = Driver(block_class, "python").step().step()
    program = block.program
    words, saved = program.memory.words.copy(), program.save_python_state()
    first = [block.step()["y"] for _ in range(6)]
    assert len(set(first)) == 6
    for _ in range(2):
        program.memory.words[:] = words
        program.restore_python_state(saved)
        assert [block.step()["y"] for _ in range(6)] == first


def test_the_global_generators_are_left_alone_if_the_block_does_not_use_them():
    program = Driver(Everything, "python").program
    saved = program.save_python_state()
    drawn = np.random.random(), random.random()
    program.restore_python_state(saved)
    assert np.random.random() != drawn[0] and random.random() != drawn[1]


def test_state_that_cannot_be_copied_is_refused_by_name():
    class Lazy(Block):
        child: Child

        def step(self, t, dt):
            self.child.seen["source"] = (k for k in range(3))

    with pytest.raises(InputError, match=r"control \(Lazy\): child.seen\['source'\] holds a generator"):
        Driver(Lazy, "python").step().program.save_python_state()
