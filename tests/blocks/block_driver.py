"""Drive a block's program by address, as the master does."""

import ctypes

import numpy as np

from fmuloop.blocks.program import BlockProgram

STEP = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_double, ctypes.c_double)
ENGINES = ["compiled", "python"]


class StepError(Exception):
    pass


class Driver:
    def __init__(self, block_class, engine="compiled", parameters=None, dt=0.5):
        self.program = BlockProgram(
            block_class, parameters or {}, name="control", sample_time=dt, engine=engine
        )
        self.dt, self.count = dt, 0

    def _cell(self, name):
        variable = self.program.variables[name]
        return np.ctypeslib.as_ctypes_type(variable.dtype).from_address(variable.address)

    def __getitem__(self, name):
        return self._cell(name).value

    def __setitem__(self, name, value):
        self._cell(name).value = value

    def values(self):
        return {name: self[name] for name in self.program.variables}

    def step(self, **inputs):
        for name, value in inputs.items():
            self[name] = value
        t = self.count * self.dt
        self.count += 1
        if STEP(self.program.step_address)(self.program.address, t, self.dt):
            raise StepError(self.program.failure(t, self.dt))
        return self


def require_below(value, limit):
    """A plain assert, in a module that pytest does not rewrite."""
    assert value < limit, "too many"
