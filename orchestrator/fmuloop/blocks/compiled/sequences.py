"""Lists and tuples where NumPy takes them as arrays. Numba needs all their items to have one type."""
# mypy: allow-untyped-defs, allow-untyped-calls

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import _empty_nd_impl

from fmuloop.blocks.compiled.functions import Unsubstituted
from fmuloop.blocks.compiled.numbers import common_type, is_narrow, is_number
from fmuloop.blocks.compiled.values import (
    WORD_TYPE,
    CallPlan,
    Operation,
    TypedConstant,
    by_type,
    current_unit,
    refusal,
    unchanged,
)

JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
"""Their first argument is a sequence of arrays."""
TAKING_SHAPES = (
    *(np.zeros, np.ones, np.empty, np.full, np.reshape, np.resize, np.broadcast_to, np.broadcast_shapes),
    *(np.transpose, np.tile, np.ndindex, np.indices, np.array, np.asarray, np.block, np.select, np.dstack),
)
"""The functions whose tuples and lists must stay as they are. Any other takes them as arrays."""


def is_sequence(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple | types.List)


def _shape(kind: Any) -> tuple[int, ...] | None:
    """That of nested tuples of numbers, if they are rectangular."""
    if not isinstance(kind, types.BaseTuple):
        return () if is_number(kind) else None
    shapes = {_shape(item) for item in kind}
    return (len(kind), *shape) if len(shapes) == 1 and (shape := shapes.pop()) is not None else None


def _leaves(kind: Any, value: Any = None, builder: Any = None) -> Iterator[tuple[Any, Any]]:
    if not isinstance(kind, types.BaseTuple):
        yield kind, value
        return
    for index, item in enumerate(kind):
        yield from _leaves(item, builder and builder.extract_value(value, index), builder)


def plan_as_array(unit: Any, kind: Any) -> CallPlan:
    """A new array of a list or a tuple."""
    if shape := _shape(kind):
        result = types.Array(common_type(leaf for leaf, _ in _leaves(kind)), len(shape), "C")

        def emit(lower: Any, values: list[Any]) -> Any:
            context, builder = lower.context, lower.builder
            array = _empty_nd_impl(context, builder, result, [WORD_TYPE(length) for length in shape])
            for index, (leaf, value) in enumerate(_leaves(kind, values[0], builder)):
                cast = context.cast(builder, value, leaf, result.dtype)
                context.pack_value(builder, result.dtype, cast, cgutils.gep(builder, array.data, index))
            return array._getvalue()

        return CallPlan(result, emit)
    if isinstance(kind, types.List):
        function = _from_numbers if is_number(kind.dtype) else _from_rows
    elif len(kind):
        function = _from_mixed_rows
    else:
        raise refusal("compiled code cannot make an array of an empty sequence")
    plan: CallPlan = unit.planner(function)([kind], {})
    return plan


def _plan_each(kind: Any, plan_item: Callable[[Any], CallPlan]) -> CallPlan:
    """A tuple with each item converted."""
    plans = [plan_item(item) for item in kind]
    result = types.BaseTuple.from_types([plan.result for plan in plans])

    def emit(lower: Any, values: list[Any]) -> Any:
        items = cgutils.unpack_tuple(lower.builder, values[0], len(plans))
        converted = [plan.emit(lower, [item]) for plan, item in zip(plans, items, strict=True)]
        return lower.context.make_tuple(lower.builder, result, converted)

    return CallPlan(result, emit)


def _plan_array_like(kind: Any) -> CallPlan:
    return plan_as_array(current_unit(), kind) if is_sequence(kind) else unchanged(kind)


def _plan_pieces(kind: Any) -> CallPlan:
    """The arrays to join. A number counts as an array of one."""

    def plan_piece(item: Any) -> CallPlan:
        plan: CallPlan = (
            current_unit().planner(_of_one)([item], {}) if is_number(item) else _plan_array_like(item)
        )
        return plan

    return _plan_each(kind, plan_piece) if isinstance(kind, types.BaseTuple) else unchanged(kind)


def _plan_uniform(kind: Any, common: Any = None) -> CallPlan:
    """Numbers in a tuple cast to one type, so that a loop or a variable index can reach them."""
    if common is None:
        leaves = [leaf for leaf, _ in _leaves(kind)]
        if not _shape(kind) or any(map(is_narrow, leaves)):
            return unchanged(kind)
        common = common_type(leaves)
    if isinstance(kind, types.BaseTuple):
        return _plan_each(kind, lambda item: _plan_uniform(item, common))
    return CallPlan(common, lambda lower, values: lower.context.cast(lower.builder, values[0], kind, common))


def _operation(plan: Callable[[Any], CallPlan]) -> Any:
    return TypedConstant(Operation(plan.__name__, lambda arguments, keywords: plan(*arguments)))


AS_ARRAY, AS_PIECES, UNIFORM = (
    _operation(_plan_array_like),
    _operation(_plan_pieces),
    _operation(_plan_uniform),
)
"""Each passes on unchanged whatever it does not apply to."""


# Only Numba runs the functions below.

_numba_array: Any = Unsubstituted(np.array)
_numba_asarray: Any = Unsubstituted(np.asarray)


def _of_one(number):
    return AS_ARRAY((number,))


def _from_numbers(items):
    return _numba_array(items)


def _from_rows(rows):
    first = AS_ARRAY(rows[0])
    result = np.empty((len(rows), *first.shape), first.dtype)
    for index in range(len(rows)):
        row = AS_ARRAY(rows[index])
        if row.shape != first.shape:
            raise ValueError
        for k in range(row.size):
            result.flat[index * row.size + k] = row.flat[k]
    return result


_each_as_array = _operation(lambda kind: _plan_each(kind, _plan_array_like))


def _from_mixed_rows(rows):
    return np.stack(_each_as_array(rows))


def _new_array(object):
    return AS_ARRAY(object)


def _copy(object):
    return object.copy()


def _array_of_type(object, dtype):
    return AS_ARRAY(object).astype(dtype)


def _choose_array(kind: Any, dtype: Any = None) -> Any:
    if is_number(kind):
        return (lambda object, dtype: _numba_array(object, dtype)) if dtype else _from_numbers
    return _array_of_type if dtype else _new_array if is_sequence(kind) else _copy


def _choose_asarray(kind: Any, dtype: Any = None) -> Any:
    if is_sequence(kind):
        return _choose_array(kind, dtype)
    return (lambda a, dtype: _numba_asarray(a, dtype)) if dtype else lambda a: _numba_asarray(a)


def _side_by_side(left, right):
    result = np.full((left.shape[0], left.shape[1] + right.shape[1]), _zero(left, right))
    if right.shape[0] != left.shape[0]:
        raise ValueError
    for row in range(left.shape[0]):
        for column in range(left.shape[1]):
            result[row, column] = left[row, column]
        for column in range(right.shape[1]):
            result[row, left.shape[1] + column] = right[row, column]
    return result


def _zero(left, right):
    return AS_ARRAY((left.dtype.type(0), right.dtype.type(0)))[0]


def _choose_row(kind: Any) -> Any:
    """How to make a matrix of one row of `np.block`, or of one block in it."""
    if isinstance(kind, types.BaseTuple):
        return _first_block if len(kind) == 1 else _join_blocks
    if is_number(kind):
        return lambda number: AS_ARRAY(((number,),))
    if getattr(kind, "ndim", 0) not in (1, 2):
        raise refusal("compiled np.block takes lists, written out, of numbers, vectors and matrices")
    return (lambda vector: vector[None, :]) if kind.ndim == 1 else lambda matrix: matrix


def _first_block(blocks):
    return _row(blocks[0]).copy()


def _join_blocks(blocks):
    return _side_by_side(_row(blocks[:-1]), _row(blocks[-1]))


def _first_row(arrays):
    return _row(arrays[0])


def _join_rows(arrays):
    return _side_by_side(_block(arrays[:-1]).T, _row(arrays[-1]).T).T.copy()


def _choose_block(kind: Any) -> Any:
    if not isinstance(kind, types.BaseTuple) or not len(kind):
        raise refusal("compiled np.block takes lists that are written out")
    if all(isinstance(row, types.BaseTuple) for row in kind):
        return _first_row if len(kind) == 1 else _join_rows
    is_matrix = any(getattr(item, "ndim", 0) == 2 for item in kind)
    return (lambda arrays: _row(arrays)) if is_matrix else lambda arrays: _row(arrays)[0]


_row, _block = by_type(_choose_row), by_type(_choose_block)


def _sum_of_arrays(items):
    total = items[0] + 0
    for index in range(1, len(items)):
        total = total + items[index]
    return total


def _choose_sum(kind: Any, start: Any = None) -> Any:
    if isinstance(getattr(kind, "dtype", None), types.Array) and start is None:
        return _sum_of_arrays
    return _sum


def _sum(items, start=0):
    total = start
    for item in UNIFORM(items):
        total = total + item
    return total


def _identity(item):
    return item


def smallest(iterable, key=_identity):
    items = iter(UNIFORM(iterable))
    least = key(best := next(items))
    for item in items:
        if (value := key(item)) < least:
            best, least = item, value
    return best


def largest(iterable, key=_identity):
    items = iter(UNIFORM(iterable))
    most = key(best := next(items))
    for item in items:
        if (value := key(item)) > most:
            best, most = item, value
    return best


def _any(items):
    return len([1 for item in UNIFORM(items) if item]) > 0


def _all(items):
    return len([1 for item in UNIFORM(items) if not item]) == 0


REPLACEMENTS = {
    np.array: by_type(_choose_array),
    np.asarray: by_type(_choose_asarray),
    np.block: _block,
    sum: by_type(_choose_sum),
    any: by_type(lambda items: _any),
    all: by_type(lambda items: _all),
}
