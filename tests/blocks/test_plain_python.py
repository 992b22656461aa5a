"""A step means what the same code means on a plain object, which gives every expected value here."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from blocks import natural_controllers
from blocks.block_driver import ENGINES, Driver, StepError
from blocks.plain_object import assert_means_the_same

from fmuloop import Array, Block, Input, InputError, Output, State, field

both_engines = pytest.mark.parametrize("engine", ENGINES)


class Base(Block):
    u: Input[Array] = field(0.0, shape=3)
    x: Input = 0.0
    n: int = 35
    y: Output[Array] = field(shape=8)
    w: State[Array] = field([1.0, 2.0, 4.0])
    v: State[Array] = field([3.0, 5.0, 7.0])
    pair: State[Array] = field(1.0, shape=2)
    square: State[Array] = field([[1.0, 2.0], [3.0, 5.0]])


def inputs(k):
    return {"u": np.array([k + 0.5, 1, -k]), "x": 1.3 * k - 1}


def bump(array):
    array[0] += 10
    return 0.0


class KeepsOldValues(Base):
    def setup(self):
        self.last_input = np.zeros(3)

    def step(self, t, dt):
        old = self.w
        self.w = self.w + 1.0
        self.y[0] = (self.w - old)[0]
        self.w, self.v = self.w * 2, self.w
        self.w, self.v = self.v, self.w
        self.y[1] = (self.u - self.last_input)[0]
        self.last_input = self.u
        self.y[2] = (self.w * 2 + bump(self.w))[0]
        self.square = self.square.T


class SharesArraysAcrossSteps(Base):
    def step(self, t, dt):
        self.w += self.x
        self.square[0, 1] += 1
        self.y[0], self.y[1] = self.v[0], self.pair[0]
        self.pair *= 2
        self.v, self.pair = self.w, self.square[:, 1]


class NarrowNumbers(Base):
    def step(self, t, dt):
        self.y[0] = np.uint16(self.n - 25) - np.uint16(65530)
        self.y[1] = np.int16(30000) + np.int16(self.n + 2965)
        self.y[2] = (np.float32(1e8) + self.n / 35) - 1e8
        self.y[3] = (3**self.n * 2) % 1000 + 10**-self.n
        self.y[4] = float(-np.uint8(3)) + math.sin(np.float32(0.1)) + float(np.float32(0.1)) * 3
        self.y[5] = (self.w.astype(np.int8) * np.int8(100) // 3)[1]
        self.y[6] = round(2.675 + t, 2) + round(1250.0 + t, -2)
        self.y[7] = (self.x > 0) + (t > 0)


class Literals(Base):
    def step(self, t, dt):
        transition = [[1, dt], [0, 1]]
        self.pair = transition @ self.pair
        self.square = np.array(transition) + np.diag([1, dt]) + [[1, 0], [t, 1]]
        self.w = self.w * [1, 0.5, 2] + (1, 2, 3)
        self.v += [1, dt, 0]
        self.y[0] = (np.block([[self.square, self.pair[:, None]], [self.pair, 1]]) @ self.w)[2]
        self.y[1] = np.linalg.norm([1, self.x], 1) + np.interp(self.x, [0, 1, 2.5], [0, 10, 5])


class Iterates(Base):
    def setup(self):
        self.errors = [0] * 3
        self.layers = [np.ones((2, 3)), np.ones((1, 2))]

    def step(self, t, dt):
        self.errors.append(self.x)
        self.errors.pop(0)
        self.y[0] = sum(k * error for k, error in enumerate(self.errors, start=1))
        self.y[1] = max(abs(a) for a in self.w) + min(a * b for a in self.w for b in self.u if b > 0)
        self.y[2], self.y[3] = min(((self.x - k) ** 2, k) for k in range(8))
        self.y[4] = any(a > 2 for a in self.u) + 2 * all(abs(a) > 0.7 for a in self.u)
        self.y[5] = sum(self.v * k for k in (1, 0.5))[1]
        self.y[6] = max(range(8), key=self.merit)
        for k in range(2):
            self.layers[k] -= self.x
        self.y[7] = self.layers[1][0, 1]
        if t == 1:
            self.errors = [0, 0, 0]

    def merit(self, k):
        return -abs(k - 2 * self.x)


class Differentiator:
    def __init__(self):
        self.last = None

    def update(self, x):
        self.rate = 0 if self.last is None else x - self.last
        self.last = x

    def reset(self):
        if self.last is not None:
            self.last = None


class StartsEmpty(Base):
    def setup(self):
        self.differentiator = Differentiator()

    def step(self, t, dt):
        self.error = 1 - self.x
        if t == 1:
            self.differentiator.reset()
        self.differentiator.update(self.error)
        self.y[0] = self.differentiator.rate


class PassesNoneOn(Base):
    def setup(self):
        self.last = None

    def step(self, t, dt):
        last, self.last = self.last, self.x
        self.y[0] = -5 if last is None else last


class Draws(Base):
    def setup(self):
        self.rng = self.same = np.random.default_rng(3)

    def step(self, t, dt):
        rng = self.rng
        self.y[0] = sum(rng.normal() for _ in range(5000))  # often enough to reach the tails
        self.y[1] = rng.uniform(-1, 2) + self.same.random() + rng.exponential(2)
        self.y[2] = rng.integers(10) + 10 * rng.integers(2, 5) + 100 * rng.choice([-1, 1])
        self.y[3] = sum(rng.laplace() + rng.lognormal(0, 0.5) + rng.poisson(k / 9) for k in range(500))
        self.w = rng.normal(0, [1, 2, 3])


@both_engines
@pytest.mark.parametrize(
    "block", [KeepsOldValues, SharesArraysAcrossSteps, NarrowNumbers, Literals, Iterates, StartsEmpty, Draws]
)
def test_what_people_write_compiles_and_keeps_its_meaning(block, engine):
    assert_means_the_same(block, engine, inputs=inputs)


@both_engines
@pytest.mark.parametrize("name", ["ExtendedKalmanFilter", "BackPropagationPID", "SensorlessDrive"])
def test_textbook_controllers_compile_as_they_are_written(name, engine):
    def currents(k):
        return {"a": math.sin(k / 9), "b": math.cos(k / 7)}

    block = getattr(natural_controllers, name)
    assert_means_the_same(block, engine, steps=60, inputs=currents, dt=1e-4, rel=1e-9)


class AddsBooleans(Base):
    def step(self, t, dt):
        self.y[0] = (self.w[0] > 0) + (self.w[1] > 0)


class KeepsNarrowType(Base):
    count: State[int]

    def step(self, t, dt):
        self.y[0] = self.count - np.uint16(7)
        self.count = np.uint16(self.count) - np.uint16(2)
        self.y[1] = self.count + 3


class OutgrowsSixtyFourBits(Base):
    def setup(self):
        self.product = 1

    def step(self, t, dt):
        self.product *= 10**7
        self.y[0] = self.product % 7


class SharesList(Base):
    def setup(self):
        self.first, self.second = [0.0], [0.0]

    def step(self, t, dt):
        self.first[0] += 1
        self.y[0] = self.second[0]
        self.second = self.first


class ChoosesMethod(Base):
    def setup(self):
        self.law = self.integrate

    def integrate(self):
        old, self.w = self.w, self.w + 1
        self.y[0] = (self.w - old)[0]

    def step(self, t, dt):
        self.law()


class AsksForType(Base):
    def step(self, t, dt):
        self.y[0] = isinstance(0.5 if t > 1 else 0, int)


class OverlapsPartly(Base):
    def setup(self):
        self.head, self.tail = np.zeros(2), np.zeros(2)

    def step(self, t, dt):
        self.head[1] += 1
        self.y[0] = self.tail[0]
        whole = self.w * t
        self.head, self.tail = whole[:2], whole[1:]


@pytest.mark.parametrize(
    "block",
    [
        AddsBooleans,
        KeepsNarrowType,
        OutgrowsSixtyFourBits,
        SharesList,
        OverlapsPartly,
        ChoosesMethod,
        AsksForType,
        PassesNoneOn,
    ],
)
def test_what_compiled_code_cannot_do_keeps_its_meaning_in_the_interpreter(block):
    assert assert_means_the_same(block, "auto", inputs=inputs).program.engine == "python"


def test_a_helper_that_is_also_a_global_stays_one_object():
    @dataclass
    class Counter:
        calls: int = 0

    counter = Counter()

    class Counts(Block):
        y: Output

        def setup(self):
            self.counter = counter

        def step(self, t, dt):
            self.counter.calls += 1
            self.y = counter.calls

    assert Driver(Counts, "auto").step().step()["y"] == 2


@both_engines
def test_a_write_from_outside_replaces_a_shared_array(engine):
    block = Driver(SharesArraysAcrossSteps, engine).step()
    block["v[0]"] = 50.0
    assert block.step(x=1.0)["y[0]"] == 50 and block["w[0]"] == 2


@pytest.mark.parametrize("engine", ["auto", "python"])
def test_a_numpy_complex_in_a_float_field_fails_with_its_line(engine):
    class LosesImaginaryPart(Block):
        x: State

        def step(self, t, dt):
            self.x = np.exp(1j * dt)

    with pytest.raises(StepError, match=r"x holds a float, and cannot take \(0.87.*`self.x = np.exp"):
        Driver(LosesImaginaryPart, engine).step()


class Scales(Block):
    size: int = 2
    gains: Array = field(1.0, shape="size")
    x: Input
    y: Output

    def step(self, t, dt):
        self.y = self.gains.sum() * self.x


def test_an_instance_gives_the_defaults_and_stays_untouched():
    instance = Scales(size=3, gains=2.0)
    assert Driver(instance, "python").step(x=1.0)["y"] == 6
    block = Driver(instance, "python", {"size": 5})
    assert block.step(x=1.0)["y"] == 10 and not block.program.variables["x"].has_default
    assert (instance.y, Scales().size) == (0, 2)
    instance.step(0.0, 0.1)
    with pytest.raises(InputError, match="already been set up or stepped"):
        Driver(instance, "python")
