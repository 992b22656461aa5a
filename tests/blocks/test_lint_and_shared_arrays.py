import numpy as np
import pytest
from blocks.block_driver import ENGINES, Driver

from fmuloop import Array, Block, Input, InputError, Output, State, field


class Base(Block):
    duty: Output
    integral: State


class Returns(Base):
    def step(self, t, dt):
        return t + 1


class ForgetsSelf(Base):
    def step(self, t, dt):
        duty = t + 1
        self.integral += duty


class MisspellsOutput(Base):
    def step(self, t, dt):
        self.Duty = t + 1


class MisspellsState(Base):
    def step(self, t, dt):
        self.integal = self.integral + dt
        self.duty = self.integral


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize(
    ("block", "message"),
    [
        (Returns, r"returns a value.*self.duty = .*`return t \+ 1`"),
        (ForgetsSelf, r"Write self.duty, at .*`duty = t \+ 1`"),
        (MisspellsOutput, "never assigns the output duty, but assigns Duty"),
        (MisspellsState, "never assigns the state integral, but assigns integal"),
    ],
)
def test_a_step_that_misses_its_field_is_refused_with_the_line(block, message, engine):
    with pytest.raises(InputError, match=message):
        Driver(block, engine)


class Delegates(Base):
    def step(self, t, dt):
        duty = t + 1
        return self.apply(duty)

    def apply(self, value):
        self.duty = value
        return value


class SetsByName(Base):
    def step(self, t, dt):
        duty = t + 1
        for name in ["duty"]:
            setattr(self, name, duty)


class Holds(Base):
    duty: Output = 1.0

    def step(self, t, dt):
        if t > 1:
            return
        self.integral += dt


@pytest.mark.parametrize("block", [Delegates, SetsByName, Holds])
def test_an_output_may_be_set_indirectly_or_held(block):
    assert Driver(block, "python").step()["duty"] == 1


class Sliced(Base):
    def setup(self):
        self.all = np.zeros(3)
        self.head = self.all[:1]

    def step(self, t, dt):
        self.all[0] += 1
        self.duty = self.head[0]


class Layered(Base):
    def setup(self):
        self.first, self.second = np.zeros(2), np.zeros(2)
        self.layers = [self.first, self.second]

    def step(self, t, dt):
        self.second[0] += 1
        self.duty = self.layers[1][0]


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("block", [Sliced, Layered])
def test_arrays_that_setup_shares_stay_shared(block, engine):
    assert Driver(block, engine).step().step()["duty"] == 2


class Transposes(Base):
    corner: float = 2.0

    def setup(self):
        self.matrix = np.array([[1.0, self.corner], [3.0, 4.0]])
        self.transposed = self.matrix.T

    def step(self, t, dt):
        self.duty = (self.matrix @ self.transposed)[0, 1]


def test_shared_arrays_that_are_only_read_compile():
    assert Driver(Transposes).step()["duty"] == 11
    assert Driver(Transposes, parameters={"corner": 5}).step()["duty"] == 23


class ViewsState(Sliced):
    all: State[Array] = field(0.0, shape=3)


def test_a_view_of_a_declared_state_follows_it():
    block = Driver(ViewsState, "auto").step().step()
    assert block["duty"] == block["all[0]"] == 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_view_of_an_input_is_refused(engine):
    class ViewsInput(Sliced):
        all: Input[Array] = field(0.0, shape=3)

    with pytest.raises(InputError, match="all: setup keeps a view of this input"):
        Driver(ViewsInput, engine)
