"""Numba types for what Numba has none, or a slow one: plain functions, choices, and values it cannot use."""

import contextvars
import enum
import functools
import inspect
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, typing
from numba.core.errors import TypingError
from numba.core.imputils import lower_builtin, lower_constant
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr, models, register_model, type_callable, typeof_impl

from fmuloop._support.files import digest
from fmuloop.blocks.fields import choice_codes

OPEN, CLOSE = "«", "»"
"""These mark our own words within Numba's error messages."""

WORD_TYPE = ir.IntType(64)

unit_in_progress: contextvars.ContextVar[Any] = contextvars.ContextVar("unit")
current_unit = unit_in_progress.get
"""The `CompilationUnit`, for the passes and types that Numba calls."""

_serial_numbers = itertools.count()


def refusal(reason: str, loc: Any = None) -> Exception:
    """An error that Numba passes on, adding the place that it is working on."""
    error: Exception = TypingError(f"{OPEN}{reason}{CLOSE}", loc)
    return error


def fail_if(lower: Any, condition: Any) -> None:
    """Emit a check. Which exception it raises does not matter, as the interpreter finds the real one."""
    with cgutils.if_unlikely(lower.builder, condition):
        lower.context.call_conv.return_user_exc(lower.builder, RuntimeError)


def pointer(builder: Any, base: Any, offset: Any, target: Any) -> Any:
    offset = WORD_TYPE(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(base, [offset], inbounds=True), target.as_pointer())


def load_word(builder: Any, base: Any, offset: int, *, invariant: bool = False) -> Any:
    word = builder.load(pointer(builder, base, offset, WORD_TYPE))
    if invariant:
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def unique(name: str) -> str:
    """Numba takes two types with the same name for one."""
    return f"{name}#{next(_serial_numbers)}"


@dataclass(frozen=True)
class TypedConstant:
    """A constant with a type of ours."""

    type: Any
    code: int = 0


class CallPlan(NamedTuple):
    """How to make one call."""

    result: Any
    emit: Callable[[Any, list[Any]], Any]
    """Takes the lowering and the arguments' values: the receiver if any, the positional, the named.
    It returns a new reference."""


Planner = Callable[[list[Any], dict[str, Any]], CallPlan]


def unchanged(kind: Any, position: int = 0) -> CallPlan:
    return CallPlan(kind, lambda lower, values: lower.shared(kind, values[position]))


class Operation(types.Callable, types.Opaque):  # type: ignore[misc]
    """Something to call. `plan` takes the positional and the named arguments' types."""

    def __init__(self, name: str, plan: Planner, receiver: Any = None, *, is_function: bool = False) -> None:
        super().__init__(unique(name))
        self._plan, self.receiver = plan, receiver
        self.is_function = is_function
        """Whether it calls a function written in Python."""

    def plan(self, arguments: Any, keywords: Any) -> CallPlan:
        if not self.is_function and any(UNTYPED.name in str(kind) for kind in arguments):
            raise refusal(UNTYPED.name)
        return self._plan([self.receiver, *arguments] if self.receiver else list(arguments), dict(keywords))

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return typing.signature(self.plan(arguments, keywords).result, *arguments)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        raise refusal("compiled code cannot pass a function to this one")


def by_type(choose: Callable[..., Any]) -> Any:
    """A function for compiled code. `choose` takes the arguments' types, and picks what to compile."""

    def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        try:
            inspect.signature(choose).bind(*arguments, **keywords)
        except TypeError as error:
            raise refusal(f"compiled code cannot make this call: {error}") from None
        chosen: CallPlan = current_unit().planner(choose_once(*arguments, **keywords))(arguments, keywords)
        return chosen

    choose_once = functools.cache(choose)  # or a new lambda would be compiled each time
    return TypedConstant(Operation(choose.__name__, plan))


def c_function(name: str, count: int) -> Operation:
    """A function of the C library, from `count` reals to one."""

    def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        if (
            keywords
            or [isinstance(kind, types.Float | types.Integer) for kind in arguments] != [True] * count
        ):
            raise refusal(f"{name} takes {count} real numbers")

        def emit(lower: Any, values: list[Any]) -> Any:
            pairs = zip(values, arguments, strict=True)
            reals = [lower.context.cast(lower.builder, value, kind, types.float64) for value, kind in pairs]
            signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * count)
            result = lower.builder.call(cgutils.get_or_insert_function(lower.module, signature, name), reals)
            lower.check_finite(result, reals)
            return result

        return CallPlan(types.float64, emit)

    return Operation(name, plan)


class Unusable(types.Opaque):  # type: ignore[misc]
    """Harmless until it is used. Then Numba's message quotes its name, which is the reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(unique(f"{OPEN}{reason}{CLOSE}"))


UNTYPED = Unusable("untyped")
"""Stands for a value that an obstacle has left without a type, so that the search for others can go on."""


class Symbol(types.Type):  # type: ignore[misc]
    """A string or an enumeration's member, held as an integer. All it can do is be compared."""

    def __init__(self, family: type) -> None:
        self.family = family
        super().__init__(family.__name__)

    @property
    def key(self) -> type:
        return self.family


def symbol(value: str | enum.Enum) -> TypedConstant:
    if isinstance(value, str):
        return TypedConstant(Symbol(str), int(digest(str.__str__(value))[:15], 16))
    return TypedConstant(Symbol(type(value)), choice_codes(tuple(type(value)))[value])


# A method's value is that of its object.
register_model(Operation)(
    lambda manager, kind: manager[kind.receiver] if kind.receiver else models.OpaqueModel(manager, kind)
)
register_model(Unusable)(models.OpaqueModel)
register_model(Symbol)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.IntType(64)))
typeof_impl.register(TypedConstant)(lambda value, context: value.type)


@lower_constant(Operation)  # type: ignore[untyped-decorator]
@lower_constant(Unusable)  # type: ignore[untyped-decorator]
def _no_value(context: Any, builder: Any, kind: Any, value: TypedConstant) -> Any:
    return context.get_dummy_value()


@lower_constant(Symbol)  # type: ignore[untyped-decorator]
def _symbol_value(context: Any, builder: Any, kind: Symbol, value: TypedConstant) -> Any:
    return ir.IntType(64)(value.code)


def _define_comparison(function: Any, sign: str) -> None:
    def typer(left, right):  # type: ignore[no-untyped-def]
        return types.boolean if isinstance(left, Symbol) and left == right else None

    type_callable(function)(lambda context: typer)
    lower_builtin(function, Symbol, Symbol)(
        lambda context, builder, _, pair: builder.icmp_signed(sign, *pair)
    )


_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")
_define_comparison(operator.is_, "==")


@infer_getattr
class _SymbolAttributes(AttributeTemplate):  # type: ignore[misc]
    key = Symbol

    def resolve_value(self, kind: Symbol) -> Any:
        if kind.family is str:
            return kind
        return types.int64 if all(type(member.value) is int for member in kind.family) else None  # type: ignore[attr-defined]


lower_getattr(Symbol, "value")(lambda context, builder, kind, value: value)
