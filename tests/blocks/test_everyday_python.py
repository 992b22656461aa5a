import numpy as np
import pytest
from blocks.block_driver import Driver, StepError

from fmuloop import Block, Input, Output


class Base(Block):
    u: Input = 0.5
    y: Output


class SetsItem(Base):
    def step(self, t, dt):
        duties = [0, 0, 0]
        duties[1] = self.u
        self.y = duties[1]


class SetsRow(Base):
    def step(self, t, dt):
        table = [(0, 0), (0, 0)]
        table[1] = (1, self.u)
        self.y = table[1][1]


class SetsSlice(Base):
    def step(self, t, dt):
        duties = [0, 0]
        duties[:1] = [self.u]
        self.y = duties[0]


class SetsFlag(Base):
    def step(self, t, dt):
        flags = [False]
        flags[0] = 2
        self.y = flags[0] / 4


class SetsEntry(Base):
    def step(self, t, dt):
        table = {1: 0}
        table[1] = self.u
        self.y = table[1]


class Extends(Base):
    def step(self, t, dt):
        duties = [0]
        duties += [self.u]
        self.y = duties[1]


class Searches(Base):
    def step(self, t, dt):
        self.y = 0.5 + (self.u in [0, 1]) + (self.u in (0, 1))


class SearchesTuple(Base):
    def step(self, t, dt):
        levels = (0, int(t) + 1)
        self.y = 0.5 + (self.u in levels)


class SearchesList(Base):
    def step(self, t, dt):
        levels = [0, int(t) + 1]
        self.y = 0.5 + (self.u in levels)


class Counts(Base):
    def step(self, t, dt):
        self.y = 0.5 + [0, 1].count(self.u)


@pytest.mark.parametrize(
    "block",
    [
        SetsItem,
        SetsRow,
        SetsSlice,
        SetsFlag,
        SetsEntry,
        Extends,
        Searches,
        SearchesTuple,
        SearchesList,
        Counts,
    ],
)
def test_a_list_of_integers_cuts_no_float(block):
    assert Driver(block, "auto").step()["y"] == 0.5


class Predicts(Base):
    def setup(self):
        self.weights = np.zeros(2)

    def step(self, t, dt):
        self.weights += self.u
        costs = [0.0, 0.0]
        costs[0] = 3
        costs[1] = self.weights[1]
        best = float("inf")
        for cost in costs:
            best = min(best, cost)
        self.y = best * float(best > 0)


def test_updating_an_array_from_setup_and_a_named_infinity_compile():
    assert Driver(Predicts, "compiled").step().step()["y"] == 1


class UpdatesIntegers(Base):
    def setup(self):
        self.weights = np.array([0, 0])

    def step(self, t, dt):
        self.weights += self.u


def test_adding_a_float_to_an_array_of_integers_fails_as_in_numpy():
    with pytest.raises(StepError, match="Cannot cast"):
        Driver(UpdatesIntegers, "auto").step()


class CountsToFloat(Base):
    def step(self, t, dt):
        for _ in range(self.u * 5):
            self.y += 1


def test_a_range_of_a_float_fails_as_in_python():
    with pytest.raises(StepError, match="cannot be interpreted as an integer"):
        Driver(CountsToFloat, "auto").step()


class Stage(Block):
    design: object
    mode: str

    def setup(self):
        self.gain = self.design["gain"]

    def apply(self, u):
        return self.gain * u if self.mode == "scale" else u


class Cascade(Block):
    u: Input
    y: Output

    def setup(self):
        self.stages = [Stage(design={"gain": gain}, mode="SCALE".lower()) for gain in (2.0, 3.0, 5.0)]

    def step(self, t, dt):
        self.y = self.u
        for stage in self.stages:
            self.y = stage.apply(self.y)


def test_blocks_in_a_list_may_hold_equal_text_and_any_object_that_only_setup_uses():
    driver = Driver(Cascade)
    driver.step(u=7)
    assert driver["y"] == 7 * 2 * 3 * 5
