import ctypes
import math
import subprocess
import sys

import numba
import numpy as np
import pytest

from fmuloop._support.native.compiler import NotRelocatableError, emit_entry
from fmuloop._support.native.loader import imported_symbols, load_entry

POINTER = (numba.types.CPointer(numba.float64),)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path))


def compile_entry(function, argument_types):
    function.compile(tuple(argument_types))
    return emit_entry(function.overloads[tuple(argument_types)], generic_cpu=False)


def call(address, *values):
    data = np.array(values, dtype=float)
    return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)(data.ctypes.data), data


def test_entry_computes_and_reports_an_exception_as_its_status():
    @numba.njit(_nrt=False)
    def function(data):
        data[0] = math.sin(data[0]) / data[1]

    code = compile_entry(function, POINTER)
    address = load_entry("status", lambda: code)
    status, data = call(address, 1.0, 2.0)
    assert (status, data[0]) == (0, math.sin(1.0) / 2)
    assert call(address, 1.0, 0.0)[0] != 0
    assert set(imported_symbols(code)) <= {"sin"}


def test_cached_arrays_and_lists_run_in_a_process_without_numba():
    @numba.njit
    def function(data):
        squares = [0.5]
        for k in range(int(data[0])):
            squares.append(float(k * k))
        data[0] = (np.array(squares) + 1).sum()

    load_entry("arrays", lambda: compile_entry(function, POINTER))
    script = """
import ctypes, sys
from fmuloop._support.native.loader import load_entry
value = ctypes.c_double(100)
status = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(load_entry("arrays", None))(ctypes.byref(value))
print(status, value.value, "numba" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed.split() == ["0", str(99 * 100 * 199 / 6 + 0.5 + 101), "False"]


def test_code_that_calls_into_numba_still_loads():
    @numba.njit
    def function(data):
        data[0] = math.gamma(data[0])

    code = compile_entry(function, POINTER)
    assert imported_symbols(code) == ["numba_gamma"]
    assert call(load_entry("gamma", lambda: code), 5.0)[1][0] == 24


def test_code_that_holds_an_address_is_refused():
    callback = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: 1.0)

    @numba.njit
    def function(data):
        data[0] = callback()

    with pytest.raises(NotRelocatableError):
        compile_entry(function, POINTER)
