"""Read and assign an array or a list in a block's memory.

As in Python, assignment only makes the attribute refer to another array. `commit` copies the elements into
the memory when the step ends.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled import commit, functions
from fmuloop.blocks.compiled.numbers import NUMBERS, is_narrow, width
from fmuloop.blocks.compiled.scalar_slots import Store
from fmuloop.blocks.compiled.sequences import is_sequence, plan_as_array
from fmuloop.blocks.compiled.values import WORD_TYPE, CallPlan, fail_if, load_word, pointer, refusal
from fmuloop.blocks.fields import DTYPES
from fmuloop.blocks.forms import ArrayHeader, Binding, Content, Slot
from fmuloop.blocks.layout import Layout, Location


def read(lower: Any, place: Any, form: ArrayHeader, kind: Any) -> Any:
    context, builder = lower.context, lower.builder
    if form.is_list:
        meminfo = builder.load(_meminfo_place(builder, place, form))
        return ListInstance.from_meminfo(context, builder, kind, meminfo).value
    if not form.is_rebound:
        return _home(lower, place, kind)
    first = form.binding_offset(Binding.DATA)
    distance, *sizes = (load_word(builder, place, first + WORD * k) for k in range(1 + 2 * kind.ndim))
    shape, strides = sizes[: kind.ndim], sizes[kind.ndim :] if kind.layout == "A" else None
    # Through integers, because the elements may lie in another allocation.
    data = builder.inttoptr(builder.add(builder.ptrtoint(place, WORD_TYPE), distance), cgutils.voidptr_t)
    meminfo = builder.load(_meminfo_place(builder, place, form))
    return lower.shared(kind, _make_array(lower, kind, data, shape, strides, meminfo))


def _meminfo_place(builder: Any, place: Any, form: ArrayHeader) -> Any:
    return pointer(builder, place, form.binding_offset(Binding.MEMINFO), cgutils.voidptr_t)


def _home(lower: Any, place: Any, kind: Any) -> Any:
    builder = lower.builder
    # Without `invariant`, LLVM reads these again after every store to an element.
    distance, *shape = (load_word(builder, place, WORD * k, invariant=True) for k in range(1 + kind.ndim))
    return _make_array(lower, kind, pointer(builder, place, distance, ir.IntType(8)), shape, None, None)


def _make_array(lower: Any, kind: Any, data: Any, shape: list[Any], strides: Any, meminfo: Any) -> Any:
    context, builder = lower.context, lower.builder
    for length in shape:
        builder.assume(builder.icmp_signed(">=", length, WORD_TYPE(0)))
    element = context.get_data_type(kind.dtype)
    size = WORD_TYPE(context.get_abi_sizeof(element))
    if strides is None:
        strides = [size]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(data, element.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=meminfo)
    return array._getvalue()


def plan_store(unit: Any, slot: Slot, held: Any, given: Any) -> tuple[Any, Store]:
    """The type that the slot must have to take a value of the type `given`, and how to store that."""
    form = slot.form
    assert isinstance(form, ArrayHeader)
    if not (form.is_rebound or form.is_list):
        if given != held or slot.name not in unit.usage.assigned:
            raise refusal(f"compiled code cannot assign to {slot.name} in this way")
        return held, lambda lower, place, value: None  # the end of `self.w += ...`, which works in place
    conversion = _plan_conversion(unit, slot, held, given) if slot.declared else None
    new = conversion.result if conversion else given
    if type(new) is not type(held) or getattr(new, "ndim", 1) != form.dimensions:
        raise refusal(f"{slot.name} holds {held}, and is assigned {given}")
    if new.dtype != held.dtype and (held.dtype, new.dtype) != (types.int64, types.float64):
        raise refusal(f"{slot.name} holds {held.dtype} values, and is assigned {new.dtype} values")
    if form.is_list:
        kind = types.List(new.dtype)
    else:
        layout = "C" if held.layout == new.layout == "C" else "A"
        kind = types.Array(new.dtype, new.ndim, layout, readonly=not (held.mutable and new.mutable))

    def store(lower: Any, place: Any, value: Any) -> None:
        old = read(lower, place, form, kind)
        _bind(lower, place, form, new, conversion.emit(lower, [old, value]) if conversion else value)
        if not conversion:
            lower.incref(new, value)
        for _ in ("the slot's reference", "ours"):
            lower.decref(kind, old)

    return kind, store


def _bind(lower: Any, place: Any, form: ArrayHeader, kind: Any, value: Any) -> None:
    builder, parts = lower.builder, lower.context.make_helper(lower.builder, kind, value)
    builder.store(builder.bitcast(parts.meminfo, cgutils.voidptr_t), _meminfo_place(builder, place, form))
    if not form.is_list:
        distance = builder.sub(builder.ptrtoint(parts.data, WORD_TYPE), builder.ptrtoint(place, WORD_TYPE))
        sizes = (*cgutils.unpack_tuple(builder, parts.shape), *cgutils.unpack_tuple(builder, parts.strides))
        for index, word in enumerate((distance, *sizes)):
            offset = form.binding_offset(Binding.DATA) + WORD * index
            builder.store(word, pointer(builder, place, offset, WORD_TYPE))


def _plan_conversion(unit: Any, slot: Slot, held: Any, given: Any) -> CallPlan | None:
    """A declared field makes a new array of a number, a sequence, or an array of another kind."""
    source = plan_as_array(unit, given) if is_sequence(given) else None
    plain = source.result if source else given
    item = getattr(plain, "dtype", plain)
    if is_narrow(item) or width(item) > max(width(held.dtype), width(types.float64)):
        raise refusal(f"{slot.name} holds {held.dtype} values, and is assigned {item}")
    if not isinstance(plain, types.Array):
        converting = unit.planner(functions.filled_like)([held, plain], {})
    elif plain.dtype != held.dtype:
        converting = unit.planner(functions.converted_like)([held, plain], {})
    else:
        return source and CallPlan(plain, lambda lower, values: source.emit(lower, values[1:]))

    def emit(lower: Any, values: list[Any]) -> Any:
        value = source.emit(lower, values[1:]) if source else values[1]
        result = converting.emit(lower, [values[0], value])
        if source:
            lower.decref(plain, value)
        return result

    return CallPlan(converting.result, emit)


class ArraySlots:
    """What must be done with all of a block's arrays and lists before its step, and after it."""

    def __init__(self, unit: Any, layout: Layout) -> None:
        self._unit = unit
        self._slots: list[tuple[Location, Any, Any]] = []
        for location in sorted(layout.arrays, key=lambda each: not getattr(each.slot.form, "is_rebound", 0)):
            is_item = location.owner is None
            kind = (
                None
                if is_item
                else unit.block_type(layout.records[id(location.owner)]).held_type(location.slot)
            )
            self._slots.append((location, location.slot.form, kind))
        rows = [
            (
                location.offset,
                form.dimensions,
                DTYPES[form.kind].itemsize,
                form.is_rebound,
                layout.is_input(location),
            )
            for location, form, _ in self._slots
            if form.is_rebound or not (form.is_list or layout.is_input(location))
        ]
        self._table = np.array(rows, np.int64)
        self._rebound = sum(form.is_rebound for _, form, _ in self._slots)

    def emit_begin(self, lower: Any, memory: Any) -> None:
        builder = lower.builder
        for location, form, kind in self._slots:
            if not (form.is_rebound or form.is_list):
                continue
            place = pointer(builder, memory, location.offset, ir.IntType(8))
            home_type = types.Array(kind.dtype, form.dimensions, "C")
            if kind.dtype != NUMBERS[form.kind]:
                content = pointer(builder, place, form.binding_offset(Binding.CONTENT), WORD_TYPE)
                is_initial = builder.icmp_signed("==", builder.load(content), WORD_TYPE(int(Content.INITIAL)))
                with cgutils.if_unlikely(builder, is_initial):
                    kinds = [home_type.copy(dtype=types.int64), home_type]
                    self._call(lower, functions.copy_elements, kinds, [_home(lower, place, k) for k in kinds])
                    now = Content.FLOATS if form.is_list else Content.INTEGERS_AS_FLOATS
                    builder.store(WORD_TYPE(int(now)), content)
            if form.is_list:
                items = self._call(lower, functions.as_list, [home_type], [_home(lower, place, home_type)])
                _bind(lower, place, form, kind, items)
        self._call_with_table(lower, commit.unlink_written_arrays, memory)

    def emit_end(self, lower: Any, memory: Any) -> None:
        builder = lower.builder
        for location, form, kind in self._slots:
            if form.is_list:
                place = pointer(builder, memory, location.offset, ir.IntType(8))
                meminfo = _meminfo_place(builder, place, form)
                holders = load_word(builder, builder.load(meminfo), 0)
                fail_if(lower, builder.icmp_signed("!=", holders, WORD_TYPE(1)))  # homes cannot be shared
                items, home_type = read(lower, place, form, kind), types.Array(kind.dtype, 1, "C")
                self._call(
                    lower, functions.store_list, [kind, home_type], [items, _home(lower, place, home_type)]
                )
                for _ in ("the slot's reference", "ours"):
                    lower.decref(kind, items)
                builder.store(cgutils.voidptr_t(None), meminfo)
        self._call_with_table(lower, commit.commit, memory)

    def _call(self, lower: Any, function: Any, kinds: list[Any], values: list[Any]) -> Any:
        return self._unit.planner(function)(kinds, {}).emit(lower, values)

    def _call_with_table(self, lower: Any, function: Any, memory: Any) -> None:
        if self._rebound:
            table = self._unit.plan_constant(self._table)
            kinds = types.int64, table.result, types.int64
            address = lower.builder.ptrtoint(memory, WORD_TYPE)
            values = [address, table.emit(lower, []), WORD_TYPE(self._rebound)]
            declared = self._unit.precompiled(function, kinds)
            lower.context.call_internal(lower.builder, declared, types.none(*kinds), values)
