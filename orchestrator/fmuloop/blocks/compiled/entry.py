"""The C function that the master calls. It backs up the memory, runs the step, and falls back on failure."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled.array_slots import ArraySlots
from fmuloop.blocks.compiled.values import (
    WORD_TYPE,
    CallPlan,
    Operation,
    TypedConstant,
    fail_if,
    load_word,
    pointer,
)
from fmuloop.blocks.layout import HEADER_BYTES, Header, Layout
from fmuloop.blocks.memory import PREFIX_WORDS

ARGUMENTS = (types.voidptr, types.float64, types.float64)

_BYTE = ir.IntType(8)


def _operation(plan: Callable[[], CallPlan]) -> Any:
    return TypedConstant(Operation(plan.__name__, lambda *_: plan()))


def _is_set(builder: Any, memory: Any, word: Header) -> Any:
    return builder.icmp_signed("!=", load_word(builder, memory, WORD * word), WORD_TYPE(0))


def entry_function(unit: Any, layout: Layout) -> Callable[..., None]:
    def emit_begin(lower: Any, values: list[Any]) -> Any:
        builder, [memory] = lower.builder, values
        fail_if(lower, _is_set(builder, memory, Header.IS_INTERPRETED))
        offset, size = (
            load_word(builder, memory, WORD * k) for k in (Header.BACKUP_OFFSET, Header.BACKUP_SIZE)
        )
        cgutils.raw_memcpy(builder, builder.gep(memory, [offset]), memory, size, 1)
        ArraySlots(unit, layout).emit_begin(lower, memory)
        return pointer(builder, memory, HEADER_BYTES, _BYTE)

    def emit_end(lower: Any, values: list[Any]) -> Any:
        ArraySlots(unit, layout).emit_end(lower, values[0])
        return lower.context.get_dummy_value()

    begin = _operation(lambda: CallPlan(unit.block_type(layout.record), emit_begin))
    end = _operation(lambda: CallPlan(types.none, emit_end))

    def attempt(memory: Any, t: float, dt: float) -> None:
        begin(memory).step(t, dt)
        end(memory)

    def plan_run() -> CallPlan:
        compiled = unit.compile(attempt, ARGUMENTS)

        def emit(lower: Any, values: list[Any]) -> Any:
            context, builder, [memory, t, dt] = lower.context, lower.builder, values
            status, _ = context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            with cgutils.if_unlikely(builder, status.is_error):
                fail_if(lower, builder.not_(_is_set(builder, memory, Header.HAS_FALLBACK)))
                signature = ir.FunctionType(ir.IntType(32), [value.type for value in values])
                interpreter = builder.inttoptr(load_word(builder, memory, -WORD), signature.as_pointer())
                outcome = builder.call(
                    interpreter, [pointer(builder, memory, -WORD * PREFIX_WORDS, _BYTE), t, dt]
                )
                fail_if(lower, cgutils.is_not_null(builder, outcome))
            return context.get_dummy_value()

        return CallPlan(types.none, emit)

    run = _operation(plan_run)

    def entry(memory: Any, t: float, dt: float) -> None:
        run(memory, t, dt)

    return entry
