"""Operations that pass a value on, after making it mean to Numba what it means to Python and NumPy."""

from collections.abc import Callable
from typing import Any

from numba import types

from fmuloop.blocks.compiled import functions, numbers
from fmuloop.blocks.compiled.numbers import NUMBERS, is_narrow, is_number, item_type, width
from fmuloop.blocks.compiled.sequences import is_sequence, plan_as_array
from fmuloop.blocks.compiled.values import (
    CallPlan,
    Operation,
    TypedConstant,
    current_unit,
    fail_if,
    refusal,
    unchanged,
)
from fmuloop.blocks.forms import KINDS


def _operation(plan: Callable[..., CallPlan]) -> TypedConstant:
    return TypedConstant(Operation(plan.__name__, lambda arguments, keywords: plan(*arguments)))


def _cast(kind: Any, result: Any, position: int = 0) -> CallPlan:
    if not is_number(kind):
        return unchanged(kind, position)
    return CallPlan(
        result, lambda lower, values: lower.context.cast(lower.builder, values[position], kind, result)
    )


@_operation
def NONZERO(kind: Any) -> CallPlan:
    """Fail if the value is or holds a zero. Numba checks only divisions of two scalars."""

    def emit(lower: Any, values: list[Any]) -> Any:
        if isinstance(kind, types.Array):
            current_unit().planner(functions.check_nonzero)([kind], {}).emit(lower, values)
        elif is_number(kind):
            is_true = lower.context.is_true(lower.builder, types.unliteral(kind), values[0])
            fail_if(lower, lower.builder.not_(is_true))
        return lower.shared(kind, values[0])

    return CallPlan(kind, emit)


@_operation
def REAL(kind: Any) -> CallPlan:
    """Make a real number a float64: Numba has no `float(True)`, and its `float` keeps a float32."""
    return _cast(kind, types.float64 if width(kind) < width(types.complex128) else types.complex128)


@_operation
def WIDE(kind: Any) -> CallPlan:
    """Make a narrow NumPy number the Python number that `int` or `math.sin` takes it as."""
    return (
        _cast(kind, NUMBERS[KINDS[width(kind)]]) if is_number(kind) and is_narrow(kind) else unchanged(kind)
    )


@_operation
def EXPONENT(base: Any, exponent: Any) -> CallPlan:
    """Make an integer exponent a float, because to Numba `2 ** -1` is 0."""
    is_whole = width(exponent) < width(types.float64) and not (is_narrow(base) or is_narrow(exponent))
    return _cast(exponent, types.float64, 1) if is_whole else unchanged(exponent, 1)


@_operation
def EXACT_POWER(result: Any, base: Any, exponent: Any) -> CallPlan:
    """Fail if that float has lost digits of a power that Python computes as an integer."""

    def emit(lower: Any, values: list[Any]) -> Any:
        builder, [power, whole_base, _] = lower.builder, values
        is_large = builder.fcmp_ordered(
            ">", lower.magnitude(power), power.type(numbers.LARGEST_EXACT_INTEGER)
        )
        fail_if(lower, builder.and_(is_large, builder.icmp_signed("!=", whole_base, whole_base.type(2))))
        return power

    are_whole = all(isinstance(kind, types.Integer) for kind in (base, exponent))
    return CallPlan(result, emit) if are_whole and result == types.float64 else unchanged(result)


@_operation
def UPDATE(target: Any, source: Any) -> CallPlan:
    """The right side of `target += source`. Numba checks neither its shape nor for an overlap."""
    if not (isinstance(target, types.Array) and isinstance(source, types.Array)):
        return _as_array_beside(target, source, 1) or unchanged(source, 1)
    is_contiguous = target.layout == source.layout == "C"
    function = functions.contiguous_operand if is_contiguous else functions.strided_operand
    result = source if is_contiguous else types.Array(source.dtype, source.ndim, "C")

    def emit(lower: Any, values: list[Any]) -> Any:
        plan = current_unit().planner(function)([target, source], {})
        return lower.context.cast(lower.builder, plan.emit(lower, values), plan.result, result)

    return CallPlan(result, emit)


@_operation
def INVERTIBLE(kind: Any) -> CallPlan:
    if isinstance(kind, types.Boolean):
        raise refusal("`~` on a Boolean means one thing in Python and another in NumPy; write `not`")
    return unchanged(kind)


@_operation
def EVALUATED(kind: Any) -> CallPlan:
    """Keeps Numba from merging an array expression into a later one, which would compute it too late."""
    return unchanged(kind)


@_operation
def LIKE_OPERAND(result: Any, operand: Any) -> CallPlan:
    """The result of `-x`, `~x` or `abs(x)`, which keeps a narrow integer's type."""
    return (
        _cast(result, operand)
        if isinstance(operand, types.Integer) and is_narrow(operand)
        else unchanged(result)
    )


@_operation
def ITEMS(target: Any, source: Any) -> CallPlan:
    """The right side of `target[...] = source`."""
    return _as_array_beside(target, source, 1) or unchanged(source, 1)


def _as_array_beside(other: Any, kind: Any, position: int) -> CallPlan | None:
    if not (isinstance(other, types.Array) and is_sequence(kind)):
        return None
    plan = plan_as_array(current_unit(), kind)
    return CallPlan(plan.result, lambda lower, values: plan.emit(lower, [values[position]]))


class NumpyOperator:
    """Converts the two operands of an operator, and then its result, as NumPy does."""

    def __init__(self, function: Any, are_python: tuple[bool, bool], *, is_in_place: bool) -> None:
        self._function, self._are_python, self._is_in_place = function, are_python, is_in_place
        self.left = _operation(lambda *kinds: self._plan_operand(list(kinds), 0))
        self.right = _operation(lambda *kinds: self._plan_operand(list(kinds), 1))
        self.result = _operation(self._plan_result)

    def _signature(self, kinds: list[Any]) -> list[Any] | None:
        if any(map(is_narrow, kinds)) and all(is_number(item_type(kind)) for kind in kinds):
            return numbers.numpy_signature(self._function, kinds, self._are_python)
        return None

    def _plan_operand(self, kinds: list[Any], side: int) -> CallPlan:
        kind = kinds[side]
        if numbers.is_sum_of_booleans(self._function, kinds) and not all(self._are_python):
            raise refusal("`True + True` is 2 in Python but True in NumPy; write int(...) around one of them")
        if (side or not self._is_in_place) and (plan := _as_array_beside(kinds[1 - side], kind, side)):
            return plan
        if not (is_number(kind) and (signature := self._signature(kinds))):
            return unchanged(kind, side)

        def emit(lower: Any, values: list[Any]) -> Any:
            lower.check_in_range(values[side], kind, signature[side])
            return lower.context.cast(lower.builder, values[side], kind, signature[side])

        return CallPlan(signature[side], emit)

    def _plan_result(self, result: Any, *kinds: Any) -> CallPlan:
        if not (signature := self._signature(list(kinds))):
            return unchanged(result)
        if isinstance(result, types.Array) and result.dtype != signature[2]:
            raise refusal(f"Numba would give {result.dtype} here, and NumPy {signature[2]}; use astype first")
        return _cast(result, signature[2])
