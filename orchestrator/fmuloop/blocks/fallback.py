"""Repeat in the interpreter a step that compiled code could not finish.

Compiled code stops wherever it cannot do exactly what Python does. If Python raises an exception there too,
that is the error to report. If it does not, the interpreter can take over for the rest of the run.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fmuloop._support.native.callbacks import Callback, raised_by
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import DTYPES
from fmuloop.blocks.forms import KINDS, Absent, ArrayHeader, Binding, Content, Scalar
from fmuloop.blocks.instances import is_block, values_of
from fmuloop.blocks.interpreter import make_stepper, stays_at_home
from fmuloop.blocks.layout import Header, Location
from fmuloop.blocks.memory import Memory


class Fallback:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._stepper: Callable[[], None] | None = None
        self._callback: Callback | None = None

    @property
    def has_taken_over(self) -> bool:
        return bool(self._memory.words[Header.IS_INTERPRETED])

    def arm(self, announce: Callable[[float], None]) -> None:
        """Make compiled code call the interpreter. `announce` gets the time at which that takes over."""
        memory = self._memory
        large_arrays = memory.bytes[memory.small_size : memory.size]
        initial, clock = large_arrays.copy(), memory.prefix.view(np.float64)[:2]

        def step() -> None:
            t, dt = clock.tolist()
            if self.has_taken_over:
                self._step(t, dt)
            elif not np.array_equal(large_arrays, initial):  # they have no backup
                raise _CannotRepeatError
            else:
                self._repeat(t, dt)
                memory.words[Header.IS_INTERPRETED] = 1
                announce(t)

        self._callback = Callback(step, memory.prefix)
        memory.prefix[-1] = self._callback.address
        memory.words[Header.HAS_FALLBACK] = 1

    def exception(self, t: float, dt: float) -> BaseException | None:
        """What Python raises in the step that has just failed, if anything."""
        error = self._callback.exception() if self._callback else _CannotRepeatError()
        if not isinstance(error, _CannotRepeatError):
            return error
        after = self._memory.bytes.copy()
        try:
            return raised_by(lambda: self._repeat(t, dt))
        finally:
            self._memory.bytes[:] = after

    def _repeat(self, t: float, dt: float) -> None:
        memory = self._memory
        memory.bytes[: memory.small_size] = memory.bytes[memory.size :]
        _load_objects(memory)
        self._step(t, dt)

    def _step(self, t: float, dt: float) -> None:
        words = self._memory.words
        self._stepper = self._stepper or make_stepper(self._memory)
        header = words[:2].copy()
        words.view(np.float64)[:2] = t, dt
        try:
            self._stepper()
        finally:
            words[:2] = header


class _CannotRepeatError(Exception):
    pass


def _load_objects(memory: Memory) -> None:
    """Give the Python objects the values that compiled code has left in the memory."""
    layout = memory.layout
    for location in layout.numbers:
        form = location.slot.form
        if isinstance(form, Scalar) and form.may_widen:
            held = memory.words[location.offset // WORD + 2]
            if held >= 0:
                _assign(location, np.ndarray((), DTYPES[KINDS[held]], memory.words, location.offset).item())
            elif held == Absent.NONE:
                _assign(location, None)
            elif hasattr(location.owner, location.slot.name):
                delattr(location.owner, location.slot.name)
    arrays = [_own_array(memory, location) for location in layout.arrays]
    for location, array in zip(layout.arrays, arrays, strict=True):
        form = location.slot.form
        assert isinstance(form, ArrayHeader)
        if location.owner is not None:
            value = _linked_view(memory, location, array, arrays) if form.is_rebound else array
            _assign(location, value.tolist() if form.is_list else value)
    for value, offset in layout.linked.values():
        if id(value) not in layout.records:
            memory.load_generator(value, offset)


def _assign(location: Location, value: Any) -> None:
    if is_block(location.owner):
        values_of(location.owner)[location.slot.name] = value
    else:
        object.__setattr__(location.owner, location.slot.name, value)


def _own_array(memory: Memory, location: Location) -> Any:
    form, home = location.slot.form, memory.home(location)
    assert isinstance(form, ArrayHeader)
    if stays_at_home(memory, location):
        return home
    if location.owner is None:
        if form.is_shared:
            return home.copy()
        location.value[...] = home
        return location.value
    if form.kind is int and (form.is_rebound or form.is_list):
        content = memory.binding(location)[Binding.CONTENT]
        if content != Content.INITIAL:
            return home.view(np.float64).astype(float if content == Content.FLOATS else int)
    return home.copy()


def _linked_view(memory: Memory, location: Location, own: Any, arrays: list[Any]) -> Any:
    """The part of another array that the attribute refers to, or else its own array."""
    binding = memory.binding(location)
    address = memory.address + location.offset + int(binding[Binding.DATA])
    for other, array in zip(memory.layout.arrays, arrays, strict=True):
        offset = address - memory.home(other).ctypes.data
        if other is not location and 0 <= offset < array.nbytes:
            view = np.ndarray(own.shape, own.dtype, array, offset, binding[-own.ndim :].tolist())
            if view.tobytes() == own.tobytes():
                return array if view.__array_interface__ == array.__array_interface__ else view
    return own
