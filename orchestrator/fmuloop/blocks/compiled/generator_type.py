"""A `numpy.random.Generator` whose PCG64 state lies in the block's memory. It gives NumPy's own sequence."""
# mypy: allow-untyped-defs, allow-untyped-calls

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled.object_type import ObjectType
from fmuloop.blocks.compiled.sequences import AS_ARRAY
from fmuloop.blocks.compiled.values import WORD_TYPE, CallPlan, Operation, TypedConstant, by_type, pointer

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_NUMBA_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class GeneratorType(ObjectType):
    def __init__(self, unit: Any) -> None:
        super().__init__(unit, Generator)

    def missing(self, name: str) -> str:
        methods = ", ".join(name for name in self.of_class if not name.startswith("_"))
        return f"a compiled Generator has no {name}, only {methods}"


register_model(GeneratorType)(models.OpaqueModel)


def _next_uint64(builder: Any, state: Any) -> Any:
    wide = ir.IntType(128)
    place, increment = (pointer(builder, state, offset, wide) for offset in (0, 2 * WORD))
    new = builder.add(
        builder.mul(builder.load(place, align=WORD), wide(_MULTIPLIER)), builder.load(increment, align=WORD)
    )
    builder.store(new, place, align=WORD)
    high = builder.trunc(builder.lshr(new, wide(64)), WORD_TYPE)
    folded, turns = builder.xor(high, builder.trunc(new, WORD_TYPE)), builder.lshr(high, WORD_TYPE(58))
    back = builder.and_(builder.neg(turns), WORD_TYPE(63))
    return builder.or_(builder.lshr(folded, turns), builder.shl(folded, back))


def _next_uint32(builder: Any, state: Any) -> Any:
    """The low half of 64 bits, and the high half at the next call."""
    has_half, half = (pointer(builder, state, WORD * word, WORD_TYPE) for word in (4, 5))
    with builder.if_then(builder.icmp_signed("!=", builder.load(has_half), WORD_TYPE(0))):
        builder.store(WORD_TYPE(0), has_half)
        builder.ret(builder.trunc(builder.load(half), ir.IntType(32)))
    bits = _next_uint64(builder, state)
    builder.store(WORD_TYPE(1), has_half)
    builder.store(builder.lshr(bits, WORD_TYPE(32)), half)
    return builder.trunc(bits, ir.IntType(32))


def _next_double(builder: Any, state: Any) -> Any:
    bits = builder.uitofp(builder.lshr(_next_uint64(builder, state), WORD_TYPE(11)), ir.DoubleType())
    return builder.fmul(bits, bits.type(2.0**-53))


def _emit_numba_generator(lower: Any, values: list[Any]) -> Any:
    context, builder = lower.context, lower.builder
    bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
    bits.state = builder.ptrtoint(values[0], WORD_TYPE)
    for body, result in [
        (_next_uint64, WORD_TYPE),
        (_next_uint32, ir.IntType(32)),
        (_next_double, ir.DoubleType()),
    ]:
        name = lower.module.get_unique_name(f"pcg64{body.__name__}")
        function = ir.Function(lower.module, ir.FunctionType(result, [WORD_TYPE]), name)
        function.linkage = "internal"
        inner = ir.IRBuilder(function.append_basic_block())
        inner.ret(body(inner, inner.inttoptr(function.args[0], values[0].type)))
        setattr(bits, f"fnptr{body.__name__}", builder.ptrtoint(function, WORD_TYPE))
    generator = context.make_helper(builder, _NUMBA_GENERATOR)
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


_numba: Any = TypedConstant(
    Operation("generator", lambda *_: CallPlan(_NUMBA_GENERATOR, _emit_numba_generator))
)
"""Numba has NumPy's algorithms for the distributions, but takes fewer kinds of argument and checks none."""


def _is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)


_shape = by_type(
    lambda like, size: (
        (lambda like, size: like.shape) if _is_array(like) and size == types.none else lambda like, size: size
    )
)
_least = by_type(lambda kind: (lambda values: values.min()) if _is_array(kind) else lambda value: value)
_choose = by_type(
    lambda generator, among: (
        (lambda generator, among: among[generator.integers(len(among))])
        if _is_array(among)
        else lambda generator, count: generator.integers(count)
    )
)


def _not_negative(values):
    if _least(values) < 0:
        raise ValueError
    return values


class Generator:
    """The methods that compile. Only Numba runs this code."""

    def random(self, size=None):
        return _numba(self).random(size)

    def standard_normal(self, size=None):
        return _numba(self).standard_normal(size)

    def normal(self, loc=0.0, scale=1.0, size=None):
        mean, spread = AS_ARRAY(loc), _not_negative(AS_ARRAY(scale))
        return mean + spread * self.standard_normal(_shape(mean + spread, size))

    def uniform(self, low=0.0, high=1.0, size=None):
        start = AS_ARRAY(low)
        span = _not_negative(AS_ARRAY(high) - start)
        return start + span * self.random(_shape(span, size))

    def exponential(self, scale=1.0, size=None):
        mean = _not_negative(AS_ARRAY(scale))
        return mean * _numba(self).standard_exponential(_shape(mean, size))

    def integers(self, low, high=None, size=None):
        if high is None:
            return _numba(self).integers(0, low, size, np.int64, False)
        return _numba(self).integers(low, high, size, np.int64, False)

    def laplace(self, loc=0.0, scale=1.0, size=None):
        return _numba(self).laplace(loc, _not_negative(scale), size)

    def lognormal(self, mean=0.0, sigma=1.0, size=None):
        return _numba(self).lognormal(mean, _not_negative(sigma), size)

    def poisson(self, lam=1.0, size=None):
        return _numba(self).poisson(_not_negative(lam), size)

    def choice(self, a):
        return _choose(self, AS_ARRAY(a))
