"""Each engine against values worked out by hand or by NumPy, on the cases where Numba and Python differ."""

import cmath
import enum
import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numba
import numpy as np
import pytest
from blocks.block_driver import ENGINES, Driver, StepError, require_below
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop import Array, Block, ComplexArray, Input, IntArray, Output, State, field

both_engines = pytest.mark.parametrize("engine", ENGINES)


class Assigning(Block):
    x: Input
    count: State[int]
    flag: State[bool]
    z: State[complex]
    whole: State[IntArray] = field(0, shape=3)
    filled: State[ComplexArray] = field(0, shape=(2, 2))

    def step(self, t, dt):
        self.count = self.x
        self.flag = self.x / 2
        self.z = self.count
        self.whole = (self.x, -self.x, 1 + t)
        self.filled = 1j


@both_engines
def test_a_declared_field_converts_a_value_only_without_loss(engine):
    block = Driver(Assigning, engine).step(x=2.0)
    assert [block[name] for name in ("count", "flag", "z.re", "z.im")] == [2, True, 2, 0]
    assert [block[f"whole[{k}]"] for k in range(3)] == [2, -2, 1]
    assert (block["filled[1,0].re"], block["filled[1,0].im"]) == (0, 1)
    for x, message in [(2.7, r"count .* cannot hold 2.7: write int\("), (4.0, r"flag .* write bool\(")]:
        with pytest.raises(StepError, match=message):
            Driver(Assigning, engine).step(x=x)
    with pytest.raises(StepError, match=r"whole .* cannot hold .*1\.5"):
        block.step(x=2.0)


def ratio(a, b):
    return a / b


class Failing(Block):
    case: Input[int]
    zero: float = 0.0
    n: int = 3
    y: Output
    count: State[int]
    w: State[Array] = field(0.0, shape="n")
    calls: State[int]

    def step(self, t, dt):
        self.calls += 1
        self.w[1] += 1
        case = self.case
        if case == 1:
            self.y = ratio(1, self.zero)
        elif case == 2:
            self.y = self.w[0] / self.w[2]
        elif case == 3:
            self.y = (1 / self.w)[1]
        elif case == 4:
            self.y = self.n % self.count
        elif case == 5:
            self.y = self.w[self.n]
        elif case == 6:
            self.w[-self.n - 1] = 0
        elif case == 7:
            self.y = [t, dt][self.n]
        elif case == 8:
            self.y = (t, dt)[self.n]
        elif case == 9:
            self.y = min(1.0, math.sqrt(self.zero - 1))
        elif case == 10:
            self.y = 1 / (1 + math.exp(1000 + t))
        elif case == 11:
            self.count = math.nan
        elif case == 12:
            self.y = round(math.inf + t)
        elif case == 13:
            self.w = self.w[1:]
        elif case == 14:
            self.count = self.n * 2**62
        elif case == 15:
            self.y = (self.zero - 8) ** 0.5
        elif case == 16:
            raise ValueError(f"call {self.calls} with {self.w[1]:.2f}")
        elif case == 17:
            require_below(self.n, 3)
        elif case == 18:
            if self.n < 0:
                late = 1.0
            self.y = late
        elif case == 19:
            self.y = abs(1j / complex(self.zero))
        elif case == 20:
            self.y = self.zero**-1
        elif case == 21:
            self.w += self.w[1:]
        elif case == 22:
            self.y = self.w.flat[self.n]
        elif case == 23:
            self.y = cmath.log(self.zero).real + math.log(2.0)


@both_engines
@pytest.mark.parametrize(
    ("case", "exception", "line"),
    [
        (1, "ZeroDivisionError", "return a / b"),
        (1, "called from", "self.y = ratio(1, self.zero)"),
        (2, "ZeroDivisionError", "self.y = self.w[0] / self.w[2]"),
        (3, "ZeroDivisionError", "self.y = (1 / self.w)[1]"),
        (4, "ZeroDivisionError", "self.y = self.n % self.count"),
        (5, "IndexError: index 3 is out of bounds", "self.y = self.w[self.n]"),
        (6, "IndexError", "self.w[-self.n - 1] = 0"),
        (7, "IndexError", "self.y = [t, dt][self.n]"),
        (8, "IndexError", "self.y = (t, dt)[self.n]"),
        (9, "ValueError", "math.sqrt(self.zero - 1)"),
        (10, "OverflowError", "math.exp(1000 + t)"),
        (11, "ValueError", "self.count = math.nan"),
        (12, "OverflowError", "round(math.inf + t)"),
        (13, "w has the shape (3,), not (2,)", "self.w = self.w[1:]"),
        (14, "count holds a 64-bit int", "self.count = self.n * 2**62"),
        (15, "y holds a float", "self.y = (self.zero - 8) ** 0.5"),
        (16, "ValueError: call 2 with 2.00", "raise ValueError"),
        (17, "AssertionError: too many", "require_below(self.n, 3)"),
        (18, "UnboundLocalError", "self.y = late"),
        (19, "ZeroDivisionError", "complex(self.zero)"),
        (20, "ZeroDivisionError", "self.y = self.zero**-1"),
        (21, "could not be broadcast", "self.w += self.w[1:]"),
        (22, "IndexError", "self.w.flat[self.n]"),
        (23, "ValueError", "cmath.log(self.zero)"),
    ],
)
def test_what_fails_in_python_fails_with_the_users_line(engine, case, exception, line):
    block = Driver(Failing, engine).step(case=0)
    with pytest.raises(StepError) as failure:
        block.step(case=case)
    assert exception in str(failure.value)
    assert line in str(failure.value)
    assert f"{__file__}:" in str(failure.value)


class Mode(enum.Enum):
    IDLE = 10
    RUN = 20


class Shape(enum.StrEnum):
    ROUND = "round"
    SQUARE = "square"


class Pair(NamedTuple):
    d: float
    q: float


@dataclass(frozen=True)
class Machine:
    poles: int = 4


MACHINE = Machine()
GAINS = {"p": 3.0}
TABLE = np.array([0.0, 10.0, 40.0])
ORDERS = [5, 7]


def scaled(x, factor=2.0, *others, offset=None):
    x += len(others)
    return x * factor if offset is None else x * factor + offset


@numba.njit
def already_jitted(x):
    return x + MACHINE_POLES


MACHINE_POLES = 4


class Accumulator(Block):
    gain: float = 1.0
    total: State

    def add(self, x):
        self.total += self.gain * x
        return self.total


class Base(Block):
    LIMIT: ClassVar[float] = 5.0
    x: Input
    base: Output

    def step(self, t, dt):
        self.base = self.hook()

    def hook(self):
        return -1.0


class Language(Base):
    law: Literal["linear", "cubic"] = "linear"
    shape: Shape = Shape.ROUND
    ceiling: float | None = None
    weights: tuple[float, ...] = (1.0, 2.0)
    mode: State[Mode] = Mode.IDLE
    y: Output[Array] = field(shape=12)
    inner: Accumulator = Accumulator(gain=2)

    def setup(self):
        self.bank = [Accumulator(gain=k) for k in (1, 10)]
        self.helper = scaled
        self.ticks = 0

    def hook(self):
        return self.x + self.LIMIT

    @property
    def twice(self):
        return 2 * self.x

    @twice.setter
    def twice(self, value):
        self.inner.total = value / 2

    @staticmethod
    def cube(x):
        return x**3

    def step(self, t, dt):
        super().step(t, dt)
        self.ticks += 1
        match self.law:
            case "linear":
                self.y[0] = self.x
            case _:
                self.y[0] = self.cube(self.x)
        if self.mode is Mode.IDLE and self.shape in (Shape.SQUARE, "other"):
            self.mode = Mode.RUN
        self.y[1] = self.mode.value
        self.y[2] = self.x if self.ceiling is None else min(self.x, self.ceiling)
        self.twice = 8.0
        self.y[3] = self.inner.add(self.twice)
        for member in self.bank:
            self.y[4] += member.add(x=self.x)
        self.y[5] = scaled(self.x) + self.helper(1.0, 3.0, 1.0, offset=0.5)
        pair = Pair(self.x, 1.0)
        self.y[6] = pair.d - pair.q + self.weights[1]
        self.y[7] = GAINS["p"] * MACHINE.poles + TABLE[self.ticks] + ORDERS[1]
        self.y[8] = 2**-self.ticks + already_jitted(0.0)
        self.y[9] = (cmath.exp(1j * math.pi / 2) ** 2).real + abs((self.x * 1j) ** 0.5)
        self.y[10] = self.sample_time + self.bank[1].sample_time
        self.y[11] = np.clip(self.x, -1, 1) + np.clip(-self.x, None, 0.0) + (-7 // 2) + (-7.5 % 2)


@both_engines
def test_ordinary_python_means_what_it_says(engine):
    parameters = {"law": "cubic", "shape": "square", "ceiling": 3, "weights": [0, 5]}
    block = Driver(Language, engine, parameters).step(x=4.0)
    expected = [64, 20, 3, 20, 44, 14.5, 8, 29, 4.5, 1, 1, -6.5]
    assert [block[f"y[{k}]"] for k in range(12)] == pytest.approx(expected, rel=1e-14)
    assert (block["base"], block["mode"], block["bank[1].total"]) == (9, 20, 40)


@both_engines
def test_an_absent_optional_parameter_and_the_other_choices(engine):
    block = Driver(Language, engine).step(x=4.0)
    assert [block[f"y[{k}]"] for k in range(3)] == [4, 10, 4]


MATRIX = np.array([[0.0, 2.0, 1.0], [3.0, 1.0, -1.0], [1.0, 1.0, 4.0]])


class Algebra(Block):
    e: Input
    centres: Array = field([-1.0, 0.0, 1.0])
    a: Array = field(MATRIX)
    phi: Output[Array] = field(shape=3)
    solved: Output[Array] = field(shape=3)
    product: Output[Array] = field(shape=(3, 3))
    size: Output

    def step(self, t, dt):
        phi = np.exp(-((self.e - self.centres) ** 2))
        self.phi = np.clip(phi, 0.1, 0.9)
        self.solved = np.linalg.solve(self.a, phi @ self.a)
        self.product = np.linalg.inv(self.a) @ self.a.T
        self.size = np.linalg.norm(self.a @ phi) + np.dot(phi, phi)


def test_array_expressions_and_linear_algebra_match_numpy():
    block = Driver(Algebra).step(e=0.2)
    phi = np.exp(-((0.2 - np.array([-1, 0, 1])) ** 2))
    outputs = [block[name] for name, known in block.program.variables.items() if known.role == "output"]
    expected = [
        *np.clip(phi, 0.1, 0.9),
        *np.linalg.solve(MATRIX, phi @ MATRIX),
        *(np.linalg.inv(MATRIX) @ MATRIX.T).flat,
        np.linalg.norm(MATRIX @ phi) + phi @ phi,
    ]
    assert outputs == pytest.approx(expected, abs=1e-14)


class Shifting(Block):
    line: State[Array] = field([1.0, 2.0, 4.0])
    sums: State[Array] = field([1.0, 2.0, 4.0])
    square: State[Array] = field([[1.0, 2.0], [3.0, 4.0]])
    y: Output

    def step(self, t, dt):
        self.line[1:] = self.line[:-1]
        self.sums[1:] += self.sums[:-1]
        self.square += self.square.T
        self.y = self.square.reshape(4)[1:].dot(self.sums) + math.remainder(7, 4) + pow(2, -len(self.line))


@both_engines
def test_overlapping_views_are_read_before_they_are_written(engine):
    assert list(Driver(Shifting, engine).step().values().values()) == [1, 1, 2, 1, 3, 6, 2, 5, 5, 8, 67.125]


class Mixed(Block):
    a: Input
    b: Input
    k: Input[int]
    real: State
    whole: State[int]
    phasor: State[complex]
    memory: State[Array] = field(1.0, shape=4)
    inner: Accumulator

    def step(self, t, dt):
        self.memory[self.k] = self.a % self.b
        self.real = self.inner.add(self.a // self.b) + math.log(abs(self.a)) + abs(self.b) ** 0.3
        self.whole = self.whole // 2 + round(self.a) % self.k + math.floor(self.b) - int(self.a)
        self.phasor = 0.5 * self.phasor + cmath.rect(self.a, self.b) / complex(self.k, self.b)


NUMBERS = st.one_of(st.integers(-3, 3).map(lambda n: n / 2), st.floats(-1e3, 1e3).map(lambda x: round(x, 3)))


@settings(max_examples=150)
@given(st.lists(st.fixed_dictionaries({"a": NUMBERS, "b": NUMBERS, "k": st.integers(-5, 4)}), max_size=6))
def test_the_engines_agree_on_any_inputs(samples):
    def outcomes(engine):
        block = Driver(Mixed, engine)
        for inputs in samples:
            try:
                yield block.step(**inputs).values()
            except StepError as error:
                yield str(error)
                return

    for compiled, interpreted in zip(*map(outcomes, ENGINES), strict=True):
        assert compiled == (
            interpreted if isinstance(interpreted, str) else pytest.approx(interpreted, rel=1e-12)
        )


@both_engines
def test_states_and_parameters_may_be_written_between_steps(engine):
    block = Driver(Language, engine).step(x=1.0)
    block["bank[0].total"], block["bank[0].gain"], block["law"] = 100.0, 7.0, 1
    block.step(x=2.0)
    assert (block["bank[0].total"], block["y[0]"]) == (114, 8)
