"""Seeded random controllers, against the same code on a plain object.

For a longer search: FMULOOP_RANDOM_CONTROLLERS=200 pytest tests/blocks/test_random_controllers.py
"""

import os
import random
import re

import numpy as np
import pytest
from blocks.plain_object import assert_means_the_same

from fmuloop.blocks.loading import load_block_class

COMPILED = int(os.environ.get("FMULOOP_RANDOM_CONTROLLERS", 4))

TEMPLATE = """
import math
from dataclasses import dataclass

import numpy as np

from fmuloop import Array, Block, Input, Output, State, field


@dataclass
class Lag:
    gain: float
    value: float = 0

    def update(self, x):
        self.value += self.gain * (x - self.value)
        return self.value


class Buffer:
    def __init__(self):
        self.items = np.zeros(3)

    def swap(self, new):
        old, self.items = self.items, new
        return old


def bump(array, by):
    array[1] += math.sin(by)
    return by


class Random(Block):
    x: Input
    u: Input[Array] = field(shape=3)
    y: Output[Array] = field(shape=8)
    s: State = 0.5
    n: State[int] = 3
    w: State[Array] = field([1.0, -2.0, 0.5])
    v: State[Array] = field([0.3, 0.1, -0.7])
    m: State[Array] = field([[1.0, 0.2, 0.0], [-0.5, 1.0, 0.3], [0.1, 0.0, 0.8]])

    def setup(self):
        self.total, self.past, self.z = 0, [0, 0, 0], np.ones(3)
        self.lag, self.buffer, self.rng = Lag(0.3), Buffer(), np.random.default_rng(7)

    def step(self, t, dt):
        p, k, a, made = self.x, self.n, self.w, Lag(0.5)
{body}
        self.y[0], self.y[1], self.y[2], self.y[3] = p, k, a.sum(), self.z.sum()
        self.y[4], self.y[5], self.y[6] = self.total, sum(self.past), self.buffer.items.sum()
        self.y[7] = made.value + self.lag.value
"""

# F is a float, I an integer, B a condition, A a vector and S a statement. FP, IP and AP can be assigned.
# No form is discontinuous in a float, so rounding cannot grow into a large difference.
LEAVES = {
    "F": ["p", "t", "self.x", "self.s", "self.total", "0.75", "self.w[1]", "a[-1]", "self.lag.value"],
    "I": ["k", "self.n", "2", "-7", "len(a)"],
    "B": ["t > 0.7", "self.x < 0", "k == 2"],
    "A": ["a", "self.w", "self.v", "self.z", "self.u", "self.buffer.items"],
    "FP": ["p", "self.s", "self.total", "self.w[0]", "a[2]", "self.past[1]", "self.m[1, 2]", "made.value"],
    "IP": ["k", "self.n"],
    "AP": ["a", "self.w", "self.v", "self.z", "self.buffer.items"],
    "S": ["self.w, self.v = self.v, self.w", "self.past = [p, self.past[0], self.past[1]]"],
}
FORMS = {
    "F": [
        *("(<F> + <F>)", "(<F> * <I>)", "(<F> / (1 + <F> ** 2))", "math.tanh(<F>)", "min(<F>, <F>)"),
        *("(<F> if <B> else <F>)", "np.clip(<F>, -1, 1)", "(<A> @ <A>)", "<A>[<I> % 3]", "bump(<A>, <F>)"),
        *(
            "sum(e * <F> for e in <A>)",
            "max(abs(e) for e in <A>)",
            "self.lag.update(<F>)",
            "made.update(<F>)",
        ),
        *(
            "self.rng.normal(<F>, 0.1)",
            "abs(complex(<F>, <I>) * 1j)",
            "np.interp(<F>, [-1, 0, 2], [1, 0.5, 3])",
        ),
        *("(<I> / 4)", "2 ** -abs(<I> % 5)", "self.past[<I> % 3]"),
    ],
    "I": [
        *("(<I> + <I>)", "(<I> * <I> % 11)", "(<I> // -3)", "(<I> % -5)", "(3 ** (<I> % 38) % 10)"),
        *("(<I> << 2 ^ <I>)", "int(<B>)", "int(np.uint8(<I> % 256) - np.uint8(200))", "max(<I>, <I>)"),
        "int(self.rng.integers(5))",
    ],
    "B": ["<I> > <I>", "(<B> and <B>)", "(<B> or not <B>)", "<I> in (1, 2)", "0 <= <I> < 3"],
    "A": [
        *("(<A> + <A>)", "np.tanh(<A> * <F>)", "(<A> * [1, 0.5, dt])", "<A>[::-1]", "<A>.copy()"),
        *("np.array([<F>, 1, dt * <F>])", "(self.m @ <A>)", "self.m[<I> % 3]", "self.m[:, 1]", "(<A> - <F>)"),
        *("self.buffer.swap(<A>)", "(<A> if <B> else <A>)", "np.where(self.u > 0, <A>, 0.5)"),
    ],
    "S": [
        *("<FP> = math.atan(<F>)", "<FP> += math.sin(<F>)", "<IP> = <I> % 17", "<AP> = <AP>", "<AP> = <A>"),
        *("<AP> = np.tanh(<A>)", "<AP> *= 0.5", "<AP> += np.sin(<A>)", "<AP>[:] = np.cos(<A>)"),
        *("<AP>, <AP> = <A>, <A>", "<AP>[1:] = <AP>[:-1]", "self.m[:, 0] = np.tanh(<A>)"),
        *("if <B>:\n    <S>\nelse:\n    <S>", "for _ in range(<I> % 3):\n    <S>"),
    ],
}


def expand(kind, generator, depth):
    is_leaf = kind not in FORMS or depth == 0 or generator.random() < (0.1 if kind == "S" else 0.3)
    form = generator.choice(LEAVES[kind] if is_leaf else FORMS[kind])
    return re.sub(
        r"<([A-Z]+)>", lambda part: expand(part[1], generator, depth - 1).replace("\n", "\n    "), form
    )


def random_controller(seed, folder):
    generator = random.Random(seed)
    body = "\n".join(expand("S", generator, 3) for _ in range(10))
    file = folder / f"random_{seed}.py"
    file.write_text(TEMPLATE.format(body="\n".join(f"        {line}" for line in body.splitlines())))
    return load_block_class(f"{file.name}:Random", folder)


def inputs(k):
    return {"x": 1.3 * (k % 3) - 1, "u": np.array([k + 0.5, 1, -k]) / 4}


@pytest.mark.parametrize("seed", range(COMPILED))
def test_compiled_code_gives_what_python_gives(seed, tmp_path):
    assert_means_the_same(random_controller(seed, tmp_path), "compiled", steps=8, inputs=inputs, rel=1e-9)


def test_the_interpreter_gives_what_python_gives(tmp_path):
    for seed in range(25 * COMPILED):
        assert_means_the_same(random_controller(seed, tmp_path), "python", steps=8, inputs=inputs, rel=0)
