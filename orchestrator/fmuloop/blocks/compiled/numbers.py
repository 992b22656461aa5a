"""The kinds of number in compiled code, and NumPy's rules for its narrow ones, such as uint16 and float32.

Numba widens those to 64 bits. NumPy keeps them narrow, even in arithmetic with a Python number.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core.typing.npydecl import NumpyRulesArrayOperator
from numba.np.numpy_support import as_dtype, from_dtype

from fmuloop.blocks.compiled.values import refusal
from fmuloop.blocks.forms import KINDS

NUMBERS = {bool: types.boolean, int: types.int64, float: types.float64, complex: types.complex128}
LARGEST_EXACT_INTEGER = 2.0**53
UFUNCS = {function: getattr(np, name) for function, name in NumpyRulesArrayOperator._op_map.items()}

_FAMILIES = (types.Boolean, types.Integer, types.Float, types.Complex)


def width(kind: Any) -> int:
    """The position in `KINDS`, or past them for what is no number."""
    return next((index for index, family in enumerate(_FAMILIES) if isinstance(kind, family)), len(KINDS))


def is_number(kind: Any) -> bool:
    return isinstance(kind, _FAMILIES)


def item_type(kind: Any) -> Any:
    return types.unliteral(kind.dtype if isinstance(kind, types.Array) else kind)


def is_narrow(kind: Any) -> bool:
    """Whether this is a number, or an array of numbers, of a type that Python has no equal of."""
    return is_number(item_type(kind)) and item_type(kind) not in NUMBERS.values()


def narrows(given: Any, taken: Any) -> bool:
    """Whether a cast would drop a part of some number, as from a float to an integer."""
    if isinstance(given, types.BaseTuple) and isinstance(taken, types.BaseTuple):
        return any(map(narrows, given, taken))
    if isinstance(taken, types.List | types.Set):
        items = given if isinstance(given, types.BaseTuple) else [getattr(given, "dtype", given)]
        return any(narrows(item, taken.dtype) for item in items)
    return width(taken) < width(getattr(given, "type", given)) < len(KINDS)


def common_type(kinds: Any) -> Any:
    """That of an array which holds numbers of all these types."""
    return from_dtype(np.result_type(*(as_dtype(item_type(kind)) for kind in kinds)))


def numpy_signature(function: Any, kinds: list[Any], are_python: tuple[bool, bool]) -> list[Any]:
    """The types to which NumPy casts the two operands, and then that of the result.

    Numba has one type for a Python float and a NumPy float64, so `are_python` says what is certain.
    """
    exact = [as_dtype(item_type(kind)) for kind in kinds]
    weak = [
        KINDS[width(kind)] if is_number(kind) and not is_narrow(kind) and width(kind) else dtype
        for kind, dtype in zip(kinds, exact, strict=True)
    ]
    doubtful = [
        one if is_python else other for one, other, is_python in zip(weak, exact, are_python, strict=True)
    ]
    if UFUNCS[function].resolve_dtypes((np.dtype(int), np.dtype(int), None))[2].kind == "b" and all(
        dtype.kind in "biu" and dtype != np.uint64 for dtype in exact
    ):
        return [types.int64, types.int64, types.boolean]  # integers are compared by their values
    try:
        found, other = (UFUNCS[function].resolve_dtypes((*pair, None)) for pair in (weak, doubtful))
    except TypeError:
        raise refusal(f"NumPy has no {function.__name__} of {kinds[0]} and {kinds[1]}") from None
    if found != other:
        raise refusal(
            f"{function.__name__} of {kinds[0]} and {kinds[1]} depends on whether one is a Python number or "
            "a NumPy number; convert both to one type"
        )
    return [from_dtype(dtype) for dtype in found]


def is_sum_of_booleans(function: Any, kinds: list[Any]) -> bool:
    """`True + True` is 2 in Python, but True in NumPy."""
    return function is operator.add and all(isinstance(kind, types.Boolean) for kind in kinds)
