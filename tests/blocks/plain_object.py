"""The reference for what a step means: the same methods on an object that fmuloop has never touched."""

import copy
import re
from types import FunctionType

import numpy as np
import pytest
from blocks.block_driver import Driver

from fmuloop import Block


def plain_object(block_class, sample_time):
    bases = [base for base in reversed(block_class.__mro__) if issubclass(base, Block) and base is not Block]
    methods = {
        name: member
        for base in bases
        for name, member in vars(base).items()
        if isinstance(member, FunctionType | property | int | float)
    }
    plain, initial = type("Plain", (), methods)(), vars(block_class())
    vars(plain).update({name: copy.deepcopy(initial[name]) for name in block_class.__fields__})
    plain.sample_time = sample_time
    getattr(plain, "setup", lambda: None)()
    return plain


def read(plain, name):
    """A variable such as `w[1,0]` or `z.im`."""
    expression = re.sub(r"\.im$", ".imag", re.sub(r"\.re$", ".real", name))
    return eval(expression, dict(vars(plain)))


def assert_means_the_same(block_class, engine, *, steps=4, inputs=lambda k: {}, dt=0.5, rel=1e-12):
    """After each step, every port and state. Returns the driver."""
    block, plain = Driver(block_class, engine, dt=dt), plain_object(block_class, dt)
    for k in range(steps):
        given = inputs(k)
        for name, value in given.items():
            setattr(plain, name, copy.copy(value))
            for index, item in np.ndenumerate(value):
                block[f"{name}[{index[0]}]" if index else name] = item
        with np.errstate(all="ignore"):
            plain.step(k * dt, dt)
        got = block.step().values()
        expected = {name: float(read(plain, name)) for name in got}
        assert got == pytest.approx(expected, rel=rel, abs=rel, nan_ok=True), f"step {k}"
    return block
