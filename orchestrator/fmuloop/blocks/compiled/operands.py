"""Operations that pass an operand on, after making it mean to Numba what it means to Python and NumPy."""

from typing import Any

from numba import types

from fmuloop.blocks.compiled import functions
from fmuloop.blocks.compiled.values import CallPlan, Operation, TypedConstant, fail_if, refusal


def _plan_nonzero(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
    """Pass a value on, but fail if it is or holds a zero. Numba checks only divisions of two scalars."""
    [kind] = arguments

    def emit(lower: Any, values: list[Any]) -> Any:
        if isinstance(kind, types.Array):
            lower.library.unit.planner(functions.check_nonzero)(arguments, {}).emit(lower, values)
        elif isinstance(kind, types.Number | types.Boolean):
            is_true = lower.context.is_true(lower.builder, types.unliteral(kind), values[0])
            fail_if(lower, lower.builder.not_(is_true))
        return _same(lower, kind, values[0])

    return CallPlan(kind, emit)


def _plan_real(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
    """Make an integer or a Boolean a float: to Numba, `2 ** -1` is 0, and there is no `float(True)`."""
    [kind] = arguments
    result = types.float64 if isinstance(kind, types.Integer | types.Boolean) else kind

    def emit(lower: Any, values: list[Any]) -> Any:
        return lower.context.cast(lower.builder, _same(lower, kind, values[0]), kind, result)

    return CallPlan(result, emit)


def _plan_update(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
    """The right side of `target += source`. Numba checks neither its shape nor for an overlap."""
    source = arguments[1]
    if not all(isinstance(kind, types.Array) for kind in arguments):
        return CallPlan(source, lambda lower, values: _same(lower, source, values[1]))
    is_contiguous = all(kind.layout == "C" for kind in arguments)
    function = functions.contiguous_operand if is_contiguous else functions.strided_operand
    result = source if is_contiguous else types.Array(source.dtype, source.ndim, "C")

    def emit(lower: Any, values: list[Any]) -> Any:
        plan = lower.library.unit.planner(function)(arguments, {})
        return lower.context.cast(lower.builder, plan.emit(lower, values), plan.result, result)

    return CallPlan(result, emit)


def _plan_invertible(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
    [kind] = arguments
    if isinstance(kind, types.Boolean):
        raise refusal("`~` on a Boolean means one thing in Python and another in NumPy; write `not`")
    return CallPlan(kind, lambda lower, values: _same(lower, kind, values[0]))


def _same(lower: Any, kind: Any, value: Any) -> Any:
    lower.incref(kind, value)
    return value


NONZERO = TypedConstant(Operation("nonzero", _plan_nonzero))
REAL = TypedConstant(Operation("real", _plan_real))
UPDATE = TypedConstant(Operation("update", _plan_update))
INVERTIBLE = TypedConstant(Operation("invertible", _plan_invertible))
