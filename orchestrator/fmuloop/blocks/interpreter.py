"""Run a block as plain Python, behind the same C function and on the same memory as a compiled one.

The block keeps its numbers in ordinary attributes, which Python reads fastest. One generated function
copies them from the memory, calls `step`, and copies them back.
"""

import contextvars
import functools
import struct
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from fmuloop._support.native.callbacks import Callback, raised_by
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import choice_codes
from fmuloop.blocks.instances import fields_of, needs_cast, values_of
from fmuloop.blocks.layout import HEADER_BYTES, Location, Memory, Scalar

_FORMATS = {float: "d", int: "q", bool: "?7x", complex: "dd"}


class FieldTypeError(TypeError):
    """`step` left a value in a field that the field cannot hold."""

    def __init__(self, location: Location, kind: type, value: Any) -> None:
        size = "64-bit " if kind is int else ""
        super().__init__(f"{location.path} holds a {size}{kind.__name__}, and cannot take {value!r}")
        self.attribute = location.slot.name


def interpreted_step(memory: Memory) -> Callback:
    # What setup added stays out of the memory, so that step may do with it whatever Python allows.
    declared = [location for location in memory.numbers if location.slot.declared]
    return Callback(_stepper(memory, declared), memory.words)


def replay(memory: Memory, t: float, dt: float) -> BaseException | None:
    """What the interpreter raises on the step that compiled code just failed. The memory is unchanged."""
    after = memory.bytes.copy()
    memory.bytes[: memory.small_size] = after[memory.size :]
    memory.words.view(np.float64)[:2] = t, dt
    try:
        return raised_by(_stepper(memory, memory.numbers))
    finally:
        memory.bytes[:] = after


class _ArithmeticErrors:
    """Makes NumPy refuse the divisions and powers that Python refuses. Only its log names the operation."""

    def write(self, message: str) -> None:
        operation = message.partition(" encountered in ")[2].strip().removeprefix("scalar ")
        if operation in ("divide", "floor_divide", "remainder", "divmod"):
            raise ZeroDivisionError("division by zero")
        if operation == "cast":
            raise ValueError("cannot convert the value to an integer")
        if "scalar power" in message:
            raise ArithmeticError("the power has no finite real value")


def _stepper(memory: Memory, numbers: list[Location]) -> Callable[[], None]:
    names: dict[str, Any] = {"memory": memory.words.data, "step": memory.block.step}
    owners = {id(block): f"block{index}" for index, block in enumerate(memory.blocks.values())}
    names.update(zip(owners.values(), memory.blocks.values(), strict=True))
    layout, loads, conversions, stores = "", [], [], []
    end = HEADER_BYTES
    for index, location in enumerate(numbers):
        form, name, owner = location.slot.form, location.slot.name, owners[id(location.block)]
        assert isinstance(form, Scalar)
        layout += f"{location.offset - end}x{_FORMATS[form.kind]}"
        end = location.offset + form.size
        declared = fields_of(location.block).get(name)
        target = f"{owner}.{name}"
        if not declared or needs_cast(declared):
            names[f"{owner}_values"] = values_of(location.block)
            target = f"{owner}_values[{name!r}]"
        if form.kind is complex:
            loads += [f"re{index}", f"im{index}"]
            conversions.append(f"{target} = complex(re{index}, im{index})")
            stores += [f"{target}.real", f"{target}.imag"]
        elif form.choices:
            names[f"codes{index}"] = codes = choice_codes(form.choices)
            names[f"choices{index}"] = {code: choice for choice, code in codes.items()}
            loads.append(f"code{index}")
            conversions.append(f"{target} = choices{index}[code{index}]")
            stores.append(f"codes{index}[{target}]")
        else:
            loads.append(target)
            stores.append(target)
    names["unpack"] = struct.Struct(f"dd{HEADER_BYTES - 2 * WORD}x{layout}").unpack_from
    names["pack"] = struct.Struct(layout).pack_into
    names["find_invalid_field"] = functools.partial(_find_invalid_field, numbers)
    exec(_compile(", ".join(loads), "; ".join(conversions), ", ".join(stores)), names)
    context = contextvars.copy_context()
    context.run(np.seterrcall, _ArithmeticErrors())
    context.run(np.seterr, all="log", under="ignore")
    return functools.partial(context.run, names["advance"])


@functools.lru_cache(maxsize=256)
def _compile(loads: str, conversions: str, stores: str) -> CodeType:
    source = f"""
def advance():
    t, dt, {loads} = unpack(memory)
    {conversions}
    step(t, dt)
    try:
        pack(memory, {HEADER_BYTES}, {stores})
    except Exception:
        find_invalid_field()
        raise
"""
    return compile(source, "<fmuloop>", "exec")


def _find_invalid_field(numbers: list[Location]) -> None:
    for location in numbers:
        form, value = location.slot.form, values_of(location.block).get(location.slot.name)
        if isinstance(form, Scalar) and not form.choices:
            try:
                parts = (value.real, value.imag) if form.kind is complex else (value,)  # type: ignore[union-attr]
                struct.pack(_FORMATS[form.kind], *parts)
            except Exception:
                raise FieldTypeError(location, form.kind, value) from None
