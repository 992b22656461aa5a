import signal

import numpy as np
import pytest
from blocks.block_driver import Driver, StepError
from blocks.plain_object import assert_means_the_same
from scipy import special

from fmuloop import Array, Block, InputError, Output, RunError, State, field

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

    def step(self, t, dt):
        self.total = np.ones(2)
        self.y = 2 * dt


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
        self.y = next(2 * dt for _ in range(2))


@pytest.mark.parametrize(
    ("block_class", "reason", "line"),
    [
        (Scientific, "j0", "return special.j0(x)"),
        (Logging, "append", "LOG.append(t)"),
        (Noisy, "normal", "np.random.normal()"),
        (Undeclared, "before the first step", "self.total = np.ones(2)"),
        (Trying, "`try`", "except ZeroDivisionError"),
        (Importing, "cannot import", "import math"),
        (Generating, "generators only in", "next(2 * dt for"),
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


def test_all_obstacles_are_listed_at_once():
    class Many(Block):
        y: Output

        def step(self, t, dt):
            bessel = special.j0(t)
            self.y = self.noisy(2 * bessel)
            try:
                print(self.y)
            except OSError:
                return
            LOG.append(t)

        def noisy(self, x):
            return x + np.random.normal()

    with pytest.raises(InputError, match="it has 5 obstacles") as refusal:
        Driver(Many, "compiled")
    for line in ("special.j0(t)", "print(self.y)", "LOG.append(t)", "np.random.normal()", "`try`"):
        assert line in str(refusal.value)


class Growing(Block):
    y: Output
    w: State[Array] = field(1.0, shape=2)

    def setup(self):
        self.history, self.rng, self.count = np.zeros(1), np.random.default_rng(5), 0

    def step(self, t, dt):
        self.w += self.rng.random()
        self.count += dt
        if t > 0.7:
            self.history = np.append(self.history, self.w[0])
        self.y = self.history.sum() + self.count


def test_the_interpreter_takes_over_where_compiled_code_cannot_go_on(caplog):
    assert assert_means_the_same(Growing, "auto", steps=5).program.engine == "python"
    [note] = caplog.messages
    assert "from t = 1 s on" in note
    with pytest.raises(StepError, match=r"is valid Python, but .* changes its size"):
        assert_means_the_same(Growing, "compiled")


def test_a_restore_leads_back_from_the_interpreter_to_compiled_code():
    block = Driver(Growing, "auto").step()
    program, outcomes = block.program, []
    words, saved = program.memory.words.copy(), program.save_python_state()
    for _ in range(2):
        assert program.engine == "compiled"
        outcomes.append([block.step().values() for _ in range(3)])
        program.memory.words[:], block.count = words, 1
        program.restore_python_state(saved)
    assert outcomes[0] == outcomes[1]


def test_a_fault_of_the_compiler_is_neither_blamed_on_the_block_nor_cached(monkeypatch, tmp_path, caplog):
    class Valid(Block):
        y: Output

        def step(self, t, dt):
            self.y = 1 + t

    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path))
    with monkeypatch.context() as broken:
        broken.setattr("fmuloop.blocks.compiled.block_type.pointer", lambda *_: {}["lost"])
        assert Driver(Valid, "auto").step()["y"] == 1
        with pytest.raises(RunError, match="failed internally") as fault:
            Driver(Valid, "compiled")
    [note] = caplog.messages
    for message in (note, str(fault.value)):
        assert "KeyError" in message and "not a fault of the block" in message and "self.y" not in message
    assert Driver(Valid, "auto").program.engine == "compiled"
