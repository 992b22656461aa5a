"""Read and assign a number in a block's memory."""

import enum
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled.numbers import LARGEST_EXACT_INTEGER, NUMBERS, is_narrow, width
from fmuloop.blocks.compiled.values import WORD_TYPE, fail_if, load_word, pointer, refusal, symbol
from fmuloop.blocks.fields import choice_codes
from fmuloop.blocks.forms import KINDS, Absent, Scalar, Slot

Store = Callable[[Any, Any, Any], None]
"""Takes the lowering, the slot's address and the value."""

_KIND_OFFSET = 2 * WORD


def initial_type(form: Scalar) -> Any:
    if all(isinstance(choice, int) for choice in form.choices):
        return NUMBERS[form.kind]
    if not all(isinstance(choice, str | enum.Enum) for choice in form.choices):
        raise refusal("compiled choices are all strings, all integers, or members of one Enum")
    return symbol(form.choices[0]).type


def read(lower: Any, place: Any, form: Scalar, kind: Any) -> Any:
    context, builder, initial = lower.context, lower.builder, NUMBERS[form.kind]

    def load(stored: Any) -> Any:
        return context.unpack_value(
            builder, stored, pointer(builder, place, 0, context.get_data_type(stored))
        )

    if form.choices:
        return _recode(builder, load(initial), dict(_codes(form)))[0]
    if form.may_be_absent:
        fail_if(lower, builder.icmp_signed("<", load_word(builder, place, _KIND_OFFSET), WORD_TYPE(0)))
    if kind == initial or form.may_be_absent:
        return load(kind)
    is_widened = builder.icmp_signed("==", load_word(builder, place, _KIND_OFFSET), WORD_TYPE(width(kind)))
    return builder.select(is_widened, load(kind), context.cast(builder, load(initial), initial, kind))


def is_none(lower: Any, place: Any) -> Any:
    builder, held = lower.builder, load_word(lower.builder, place, _KIND_OFFSET)
    fail_if(lower, builder.icmp_signed("==", held, WORD_TYPE(int(Absent.UNASSIGNED))))
    return builder.icmp_signed("==", held, WORD_TYPE(int(Absent.NONE)))


def _store_kind(lower: Any, place: Any, code: int) -> None:
    lower.builder.store(WORD_TYPE(int(code)), pointer(lower.builder, place, _KIND_OFFSET, WORD_TYPE))


def plan_store(slot: Slot, held: Any, given: Any, is_read: bool) -> tuple[Any, Store]:
    """The type that the slot must have to take a value of the type `given`, and how to store that."""
    form, kind = slot.form, held
    assert isinstance(form, Scalar)
    if form.may_be_absent and given == types.none:
        return held, lambda lower, place, value: _store_kind(lower, place, Absent.NONE)
    if form.choices:
        fits = given == held
    elif form.may_widen:
        fits = width(given) < len(KINDS)
        kind = NUMBERS[KINDS[max(width(held), width(given))]] if fits else held
    else:
        fits = width(given) <= max(width(held), width(types.float64))
    if not fits and form.may_be_absent:
        raise refusal(f"{slot.name} is assigned {given}, so it needs such a value before the first step")
    if not fits:
        raise refusal(f"{slot.name} holds {held}, and is assigned {given}")
    if is_narrow(given) and is_read:
        raise refusal(f"{slot.name} cannot keep the type {given}; convert with int(...) or float(...)")

    def store(lower: Any, place: Any, value: Any) -> None:
        context, builder = lower.context, lower.builder
        if kind == types.int64 and isinstance(given, types.Float):
            lower.check_fits_integer(value)
        cast, stored = context.cast(builder, value, given, kind), NUMBERS[form.kind] if form.choices else kind
        if form.choices:
            cast, found = _recode(builder, cast, {inner: code for code, inner in _codes(form)})
            fail_if(lower, builder.not_(found))
        elif width(kind) < width(given):
            compare = builder.fcmp_unordered if isinstance(given, types.Float) else builder.icmp_signed
            fail_if(lower, compare("!=", context.cast(builder, cast, kind, given), value))
        elif given == types.int64 and kind == types.float64 and is_read:
            fail_if(lower, builder.fcmp_ordered(">", lower.magnitude(cast), cast.type(LARGEST_EXACT_INTEGER)))
        context.pack_value(builder, stored, cast, pointer(builder, place, 0, context.get_data_type(stored)))
        if form.may_be_absent or (not form.choices and kind != NUMBERS[form.kind]):
            _store_kind(lower, place, width(kind))

    return kind, store


def _codes(form: Scalar) -> list[tuple[int, int]]:
    """For each choice, what stands for it in memory and what in compiled code."""
    codes = choice_codes(form.choices).items()
    return [(code, int(choice) if isinstance(choice, int) else symbol(choice).code) for choice, code in codes]


def _recode(builder: Any, value: Any, table: dict[int, int]) -> tuple[Any, Any]:
    """The value looked up in the table, and whether it was there."""
    result, found = value, cgutils.false_bit
    for old, new in table.items():
        matches = builder.icmp_signed("==", value, WORD_TYPE(old))
        result, found = builder.select(matches, WORD_TYPE(new), result), builder.or_(found, matches)
    return result, found
