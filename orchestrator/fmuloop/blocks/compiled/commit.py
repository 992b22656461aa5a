"""At the end of a step, copy each array that was assigned anew into its home in the block's memory.

An attribute may then refer to another attribute's array, or to a part of it, as after `self.last = self.w`.
It stays linked to the other's home, so that a later change in place shows in both. Its own home gets a copy,
which is what the master reads. Whatever the memory cannot hold raises, and the interpreter takes over.

Only Numba runs this code. It works on addresses, so that one copy serves all types of array. `table` has
a row for each array, and starts with the `rebound` ones.
"""
# mypy: allow-untyped-defs, allow-untyped-calls

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled.values import WORD_TYPE, CallPlan, Operation, TypedConstant, unchanged
from fmuloop.blocks.forms import Binding, Content

OFFSET, DIMENSIONS, ITEM_SIZE, IS_REBOUND, IS_INPUT = range(5)
CONTENT, MEMINFO, DATA, SHAPE = (WORD * word for word in Binding)


def _primitive(result: Any, emit: Any) -> Any:
    """`emit` takes the lowering, the first argument as a pointer, and the others."""

    def emit_call(lower: Any, values: list[Any]) -> Any:
        value = emit(lower, lower.builder.inttoptr(values[0], WORD_TYPE.as_pointer()), *values[1:])
        return lower.context.get_dummy_value() if result is types.none else value

    return TypedConstant(Operation("primitive", lambda *_: CallPlan(result, emit_call)))


def _emit_copy(lower: Any, target: Any, source: Any, size: Any) -> None:
    cgutils.raw_memcpy(lower.builder, target, lower.builder.inttoptr(source, target.type), size, 1)


def _emit_release(lower: Any, meminfo: Any) -> None:
    lower.decref(types.MemInfoPointer(types.voidptr), lower.builder.bitcast(meminfo, cgutils.voidptr_t))


def _load(kind: Any) -> Any:
    def emit(lower: Any, at: Any) -> Any:
        return lower.builder.load(lower.builder.bitcast(at, lower.context.get_data_type(kind).as_pointer()))

    return _primitive(kind, emit)


word_at, float_at, byte_at = _load(types.int64), _load(types.float64), _load(types.uint8)
set_word = _primitive(types.none, lambda lower, at, value: lower.builder.store(value, at))
copy_bytes = _primitive(types.none, _emit_copy)
_keep: Any = TypedConstant(Operation("keep", lambda kinds, _: unchanged(kinds[0])))
"""Numba frees an array after its last use, and does not see uses by address."""
release = _primitive(types.none, _emit_release)


def _view(memory, table, row):
    """The addresses of the array's header and binding, its dimensions, its item size and its home's size."""
    header, dimensions = memory + table[row, OFFSET], table[row, DIMENSIONS]
    size = table[row, ITEM_SIZE]
    for axis in range(dimensions):
        size *= word_at(header + WORD * (1 + axis))
    return header, header + WORD * (1 + dimensions), dimensions, table[row, ITEM_SIZE], size


def _home(view):
    return view[0] + word_at(view[0])


def _element(view, index):
    """The address of an element of the array that the attribute refers to, counted in C order."""
    header, binding, dimensions, _, _ = view
    address = header + word_at(binding + DATA)
    for axis in range(dimensions - 1, -1, -1):
        length = word_at(binding + SHAPE + WORD * axis)
        address += index % length * word_at(binding + SHAPE + WORD * (dimensions + axis))
        index //= length
    return address


def _extent(view):
    """The lowest address of those elements, the end of the highest, and whether they lie in C order."""
    header, binding, dimensions, item_size, _ = view
    low = high = header + word_at(binding + DATA)
    is_contiguous, expected = True, item_size
    for axis in range(dimensions - 1, -1, -1):
        length = word_at(binding + SHAPE + WORD * axis)
        stride = word_at(binding + SHAPE + WORD * (dimensions + axis))
        if length != word_at(header + WORD * (1 + axis)):
            raise ValueError
        is_contiguous = is_contiguous and (stride == expected or length == 1)
        expected *= length
        if stride < 0:
            low += stride * (length - 1)
        else:
            high += stride * (length - 1)
    return low, high + item_size, is_contiguous


def _bind_to_home(view):
    header, binding, dimensions, stride, _ = view
    set_word(binding + DATA, word_at(header))
    for axis in range(dimensions - 1, -1, -1):
        set_word(binding + SHAPE + WORD * (dimensions + axis), stride)
        stride *= word_at(header + WORD * (1 + axis))


def unlink_written_arrays(memory, table, rebound):
    """A write from outside, to either of two linked arrays, counts as assigning a new array."""
    for row in range(rebound):
        view = header, binding, _, item_size, size = _view(memory, table, row)
        if word_at(binding + DATA) != word_at(header):
            for index in range(size // item_size):
                linked, own = _element(view, index), _home(view) + index * item_size
                for byte in range(item_size):
                    if byte_at(linked + byte) != byte_at(own + byte):
                        _bind_to_home(view)


def _find_owner(memory, table, row, low, high):
    """The largest contiguous array that holds these addresses, and its start. Of equals, one at its home."""
    owner, owner_low, best = row, low, 0
    for other in range(len(table)):
        view = _view(memory, table, other)
        start, end, is_contiguous = _home(view), _home(view) + view[4], True
        if table[other, IS_REBOUND]:
            start, end, is_contiguous = _extent(view)
        rank = 2 * view[4] + (start == _home(view))
        if is_contiguous and start <= low and high <= end and rank > best and not table[other, IS_INPUT]:
            owner, owner_low, best = other, start, rank
    return owner, owner_low


def _share_elements(first, second):
    (low, high, _), (other_low, other_high, _) = _extent(first), _extent(second)
    if low < other_high and other_low < high:
        for index in range(first[4] // first[3]):
            for other in range(second[4] // second[3]):
                if -first[3] < _element(first, index) - _element(second, other) < second[3]:
                    return True
    return False


def _check_integers(view, has_moved):
    """Until it is assigned anew, an array that began as integers must not have taken a fraction."""
    if word_at(view[1] + CONTENT) == Content.INTEGERS_AS_FLOATS:
        for address in range(_home(view), _home(view) + view[4], WORD):
            if float_at(address) != np.rint(float_at(address)):
                raise ValueError
        if has_moved:
            set_word(view[1] + CONTENT, Content.FLOATS)


def commit(memory, table, rebound):
    total = 0
    for row in range(rebound):
        total += _view(memory, table, row)[4]
    # For each array, where its copy is (0 if it has not moved) and its link; then the copies. One array's new
    # elements may lie in another's home, so all are read before any is written.
    notes = np.empty(2 * rebound + total // WORD + 1, np.int64)
    copy = np.int64(notes.ctypes.data) + 2 * WORD * rebound
    for row in range(rebound):
        view = _, binding, _, item_size, size = _view(memory, table, row)
        low, high, is_contiguous = _extent(view)
        has_moved = not (is_contiguous and low == _home(view))
        _check_integers(view, has_moved)
        notes[row], notes[rebound + row] = copy if has_moved else 0, 0
        if not has_moved or size == 0:
            continue
        if is_contiguous:
            copy_bytes(copy, low, size)
        else:
            for index in range(size // item_size):
                copy_bytes(copy + index * item_size, _element(view, index), item_size)
        copy += size
        meminfo = word_at(binding + MEMINFO)
        if table[row, IS_INPUT] or (meminfo != 0 and word_at(meminfo) == 1):  # nothing else refers to it
            continue
        owner, owner_low = _find_owner(memory, table, row, low, high)
        if owner != row:
            link = _home(_view(memory, table, owner)) + word_at(binding + DATA) - owner_low
            notes[rebound + row] = link
            continue
        for other in range(row):
            is_unlinked = notes[other] != 0 and notes[rebound + other] == 0 and not table[other, IS_INPUT]
            if is_unlinked and _share_elements(view, _view(memory, table, other)):
                raise ValueError
    for row in range(rebound):
        view = _, binding, _, _, size = _view(memory, table, row)
        if notes[row] != 0:
            copy_bytes(_home(view), notes[row], size)
            if notes[rebound + row] != 0:
                set_word(binding + DATA, notes[rebound + row])
            else:
                _bind_to_home(view)
        release(word_at(binding + MEMINFO))
        set_word(binding + MEMINFO, 0)
    _keep(notes)
