"""Python that is compiled in the place of NumPy's functions, where Numba lacks them or needs BLAS.

Only Numba runs this code. It has no annotations, as each function serves many types.
"""
# mypy: allow-untyped-defs, allow-untyped-calls

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from fmuloop.blocks.compiled.values import TypedConstant, by_type, c_function

_fused_multiply_add: Any = TypedConstant(c_function("fma", 3))


def filled_like(array, value):
    result = np.empty(array.shape, array.dtype)
    for index in range(result.size):
        result.flat[index] = value
        if result.flat[index] != value and value == value:
            raise ValueError
    return result


def converted_like(array, source):
    result = np.empty(source.shape, array.dtype)
    for index, value in enumerate(source.flat):
        result.flat[index] = value
        if result.flat[index] != value and value == value:
            raise ValueError
    return result


def copy_elements(source, target):
    for index in range(target.size):
        target.flat[index] = source.flat[index]


def as_list(array):
    return [array[index] for index in range(len(array))]


def store_list(items, array):
    if len(items) != len(array):
        raise ValueError
    for index in range(len(array)):
        array[index] = items[index]


def copy_into_row(array, where, source):
    target, values = array[where], source.copy()
    _check_broadcasts(target, values)
    for index in range(target.size):
        target[index] = values[min(index, values.size - 1)]


def copy_into_matrix(array, where, source):
    target = array[where]
    _check_broadcasts(target, source)
    values = source.copy().reshape((source.size // source.shape[-1], source.shape[-1]))
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = values[min(row, values.shape[0] - 1), min(column, values.shape[1] - 1)]


def _check_broadcasts(target, source):
    if source.ndim > target.ndim:
        raise ValueError
    for axis in range(1, source.ndim + 1):
        if source.shape[-axis] != target.shape[-axis] and source.shape[-axis] != 1:
            raise ValueError


def contiguous_operand(target, source):
    _check_broadcasts(target, source)
    start, source_start = target.ctypes.data, source.ctypes.data
    overlaps = start < source_start + source.nbytes and source_start < start + target.nbytes
    return source.copy() if overlaps else source


def strided_operand(target, source):
    _check_broadcasts(target, source)
    return source.copy()


def check_zip(strict, first, other):
    if strict and len(first) != len(other):
        raise ValueError


def check_nonzero(divisor):
    for item in divisor.flat:
        if item == 0:
            raise ZeroDivisionError


def complex_power(base, exponent):
    if exponent.imag == 0 and abs(exponent.real) <= 100 and exponent.real == int(exponent.real):
        result = 1 + 0j
        for _ in range(abs(int(exponent.real))):
            result *= base
        return result if exponent.real >= 0 else 1 / result
    if base == 0 and exponent.imag == 0 and exponent.real > 0:
        return 0j
    return _complex_exp(exponent * complex(math.log(abs(base)), math.atan2(base.imag, base.real)))


def _round_exactly(x, digits):
    """As Python rounds a float: by its exact value, where NumPy first rounds the product with the scale."""
    if abs(digits) > 22:  # the scale would not be exact
        raise ValueError
    scale = 10.0 ** float(abs(digits))
    scaled = x * scale if digits >= 0 else x / scale
    if not abs(scaled) < 2.0**53:
        return x
    lost = _fused_multiply_add(x, scale, -scaled) if digits >= 0 else _fused_multiply_add(-scaled, scale, x)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and lost != 0:
        whole = scaled + math.copysign(0.5, lost)
    return math.copysign(whole / scale if digits >= 0 else whole * scale, x)


def _round_if_unambiguous(x, digits):
    """For a float that may be Python's or NumPy's."""
    result = _round_exactly(x, digits)
    if result != np.round(x, digits) and abs(x) * 10.0**digits < 2.0**53:
        raise ValueError
    return result


def _round_integer(x, digits):
    if digits < 0:
        raise ValueError
    return x


round_python = by_type(lambda x, digits: _round_integer if isinstance(x, types.Integer) else _round_exactly)
round_either = by_type(
    lambda x, digits: _round_integer if isinstance(x, types.Integer) else _round_if_unambiguous
)


def _complex_exp(z):
    length = math.exp(z.real)
    return complex(length * math.cos(z.imag), length * math.sin(z.imag))


def _clip_scalar(a, a_min, a_max):
    if a_min is not None and (a < a_min or a_min != a_min):
        a = a_min
    if a_max is not None and (a > a_max or a_max != a_max):
        a = a_max
    return a


def _clip_array(a, a_min, a_max):
    if a_min is None:
        return np.minimum(a, a_max)
    if a_max is None:
        return np.maximum(a, a_min)
    return np.minimum(np.maximum(a, a_min), a_max)


def _vector_vector(a, b):
    if a.size != b.size:
        raise ValueError
    total = 0
    for index in range(a.size):
        total += a[index] * b[index]
    return total


def _matrix_vector(a, b):
    product = np.full(a.shape[0], _vector_vector(a[0], b))
    for row in range(1, a.shape[0]):
        product[row] = _vector_vector(a[row], b)
    return product


def _vector_matrix(a, b):
    return _matrix_vector(b.T, a)


def _matrix_matrix(a, b):
    product = np.full((a.shape[0], b.shape[1]), _vector_vector(a[0], b[:, 0]))
    for row in range(a.shape[0]):
        for column in range(b.shape[1]):
            product[row, column] = _vector_vector(a[row], b[:, column])
    return product


def _norm(x):
    total = 0.0
    for item in x.flat:
        total += item.real * item.real + item.imag * item.imag
    return math.sqrt(total)


def _vector_norm(x, ord):
    if ord == 2:
        return _norm(x)
    total = 0.0
    for item in x:
        size = abs(item)
        total = total + size**ord if ord != math.inf else size if size > total or size != size else total
    if not ord > 0:
        raise ValueError
    return total if ord == math.inf else total ** (1 / ord)


def _norms(x, axis):
    if not -2 <= axis < 2:
        raise ValueError
    if axis % 2:
        return np.array([_norm(x[row]) for row in range(x.shape[0])])
    return np.array([_norm(x[:, column]) for column in range(x.shape[1])])


def _outer(a, b):
    return a[:, None] * b


def _is_close(a, b, *, rel_tol=1e-9, abs_tol=0.0):
    return a == b or abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol) < math.inf


def _solve_matrix(a, b):
    """Gauss-Jordan elimination with partial pivoting. A singular matrix fails by dividing by zero."""
    size = a.shape[0]
    if a.shape[1] != size or b.shape[0] != size:
        raise ValueError
    left, right = a * 1.0, b * (a[0, 0] * 0.0 + 1.0)
    for column in range(size):
        pivot = column
        for row in range(column + 1, size):
            if abs(left[row, column]) > abs(left[pivot, column]):
                pivot = row
        scale = 1 / left[pivot, column]
        _swap_and_scale(left, column, pivot, scale)
        _swap_and_scale(right, column, pivot, scale)
        for row in range(size):
            if row != column:
                factor = left[row, column]
                _subtract_row(left, row, column, factor)
                _subtract_row(right, row, column, factor)
    return right


def _swap_and_scale(matrix, row, other, scale):
    for column in range(matrix.shape[1]):
        matrix[other, column], matrix[row, column] = matrix[row, column], matrix[other, column] * scale


def _subtract_row(matrix, row, other, factor):
    for column in range(matrix.shape[1]):
        matrix[row, column] -= factor * matrix[other, column]


def _solve_vector(a, b):
    return _solve_matrix(a, b[:, None]).ravel()


def _inverse(a):
    return _solve_matrix(a, np.eye(a.shape[0]))


def _interpolate(x, xp, fp):
    """For one point. Numba's own takes seconds to compile, and allocates."""
    if len(xp) != len(fp):
        raise ValueError
    if x != x:
        return x * 1.0
    if x <= xp[0] and not (len(xp) > 1 and x == xp[1]):
        return fp[0] * 1.0
    if x >= xp[-1]:
        return fp[-1] * 1.0
    low, high = 0, len(xp) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if xp[middle] <= x else (low, middle)
    return (fp[high] - fp[low]) / (xp[high] - xp[low]) * (x - xp[low]) + fp[low]


def _divide(a, b):
    return a / b


def _remainder(a, b):
    return a % b


def _power(base, exp):
    return base**exp


def _logarithm(x, base):
    return math.log(x) / math.log(base)


def _where(condition, x, y):
    return x if condition else y


@dataclass(frozen=True)
class Unsubstituted:
    function: Any


@functools.cache
def numba_version(function):
    original: Any = Unsubstituted(function)
    return lambda *arguments: original(*arguments)


def _clip(ranks: tuple[int, ...], names: set[str]) -> Any:
    return _clip_array if any(ranks) else _clip_scalar


def _choose_norm(ranks: tuple[int, ...], names: set[str]) -> Any:
    return _norms if ranks == (2, 0) and "axis" in names else _vector_norm if ranks == (1, 0) else _norm


def _product(ranks: tuple[int, ...], names: set[str]) -> Any:
    products: dict[Any, Any] = {
        (1, 1): _vector_vector,
        (2, 1): _matrix_vector,
        (1, 2): _vector_matrix,
        (2, 2): _matrix_matrix,
    }
    return products.get(ranks)


SUBSTITUTES: dict[Any, Callable[[tuple[int, ...], set[str]], Any]] = {
    math.isclose: lambda ranks, names: _is_close,
    math.log: lambda ranks, names: _logarithm if len(ranks) == 2 else None,
    pow: lambda ranks, names: _power,
    np.mod: lambda ranks, names: _remainder,
    np.where: lambda ranks, names: _where if ranks == (0, 0, 0) else None,
    np.clip: _clip,
    np.divide: lambda ranks, names: _divide,
    np.dot: _product,
    np.interp: lambda ranks, names: _interpolate if ranks == (0, 1, 1) and not names else None,
    np.matmul: _product,
    np.outer: lambda ranks, names: _outer if ranks == (1, 1) else None,
    np.linalg.inv: lambda ranks, names: _inverse,
    np.linalg.norm: _choose_norm,
    np.linalg.solve: lambda ranks, names: _solve_vector if ranks == (2, 1) else _solve_matrix,
}
"""For each function, what chooses its substitute from the arguments' dimensions and the keywords.

None leaves the call to Numba.
"""

C_FUNCTIONS = {
    math.cbrt: "cbrt",
    math.exp2: "exp2",
    math.fmod: "fmod",
    math.gamma: "tgamma",
    math.remainder: "remainder",
}
"""Those of real numbers that are called in the C library directly."""
