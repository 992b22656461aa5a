import signal

import numpy as np
import pytest
from blocks.block_driver import Driver
from scipy import special

from fmuloop import Block, InputError, Output, RunError, State

LOG = []


class Scientific(Block):
    y: Output

    def step(self, t, dt):
        self.y = self.bessel(t)

    def bessel(self, x):
        return special.j0(x)


class Logging(Block):
    y: Output

    def step(self, t, dt):
        LOG.append(t)
        self.y = 1


class Noisy(Block):
    y: Output

    def step(self, t, dt):
        self.y = 1 + 0 * np.random.normal()


class Undeclared(Block):
    y: Output

    def setup(self):
        self.total = 0

    def step(self, t, dt):
        self.total += dt
        self.y = 2 * self.total


class Trying(Block):
    y: Output

    def step(self, t, dt):
        try:
            self.y = 1 / t
        except ZeroDivisionError:
            self.y = 1


class Importing(Block):
    y: Output

    def step(self, t, dt):
        import math

        self.y = math.cos(t)


class Generating(Block):
    y: Output

    def step(self, t, dt):
        self.y = 0
        self.y = sum(dt for _ in range(2))


@pytest.mark.parametrize(
    ("block_class", "reason", "line"),
    [
        (Scientific, "j0", "return special.j0(x)"),
        (Logging, "append", "LOG.append(t)"),
        (Noisy, "normal", "np.random.normal()"),
        (Undeclared, "declare it as a State", "self.total += dt"),
        (Trying, "`try`", "except ZeroDivisionError"),
        (Importing, "IMPORT_NAME", "import math"),
        (Generating, "", "sum(dt for"),
    ],
)
def test_what_cannot_be_compiled_runs_interpreted_and_says_why_once(block_class, reason, line, caplog):
    block = Driver(block_class, "auto")
    Driver(block_class, "auto")
    assert (block.program.engine, block.step()["y"]) == ("python", 1)
    [note] = caplog.messages
    assert "\n" not in note
    for part in (f"control ({block_class.__name__})", reason, line, "test_fall_back.py:"):
        assert part in note
    with pytest.raises(InputError, match="cannot be compiled") as refusal:
        Driver(block_class, "compiled")
    assert line in str(refusal.value)


def test_an_interrupt_in_an_interpreted_block_reaches_the_caller():
    class Interrupted(Block):
        def step(self, t, dt):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        Driver(Interrupted, "python").step()


def test_a_foreign_number_does_not_outlive_the_step():
    class Single(Block):
        x: State = 1.0
        seen: State[bool]

        def step(self, t, dt):
            self.seen = type(self.x) is float
            self.x = np.float32(0.1)

    block = Driver(Single, "python").step().step()
    assert block["seen"]
    assert block["x"] == float(np.float32(0.1))


def test_a_fault_of_the_compiler_is_neither_blamed_on_the_block_nor_cached(monkeypatch, tmp_path, caplog):
    class Valid(Block):
        y: Output

        def step(self, t, dt):
            self.y = 1 + t

    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path))
    with monkeypatch.context() as broken:
        broken.setattr("fmuloop.blocks.compiled.block_type._pointer", lambda *_: {}["lost"])
        assert Driver(Valid, "auto").step()["y"] == 1
        with pytest.raises(RunError, match="failed internally") as fault:
            Driver(Valid, "compiled")
    [note] = caplog.messages
    for message in (note, str(fault.value)):
        assert "KeyError" in message and "not a fault of the block" in message and "self.y" not in message
    assert Driver(Valid, "auto").program.engine == "compiled"
