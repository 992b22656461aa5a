"""Run a block as plain Python, behind the same C function and on the same memory as a compiled one.

The block keeps its values in ordinary attributes. One generated function takes from the memory what has been
written there since the last step, calls `step`, and copies the declared fields back.
"""

import contextvars
import functools
import struct
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import choice_codes
from fmuloop.blocks.forms import ArrayHeader, Scalar
from fmuloop.blocks.instances import fields_of, metadata, needs_cast, values_of
from fmuloop.blocks.layout import HEADER_BYTES, Location
from fmuloop.blocks.memory import Memory

_FORMATS = {float: "d", int: "q", bool: "?7x", complex: "dd"}


class FieldTypeError(TypeError):
    """`step` left a value in a field that the field cannot hold."""

    def __init__(self, location: Location, kind: type, value: Any) -> None:
        size = "64-bit " if kind is int else ""
        super().__init__(f"{location.path} holds a {size}{kind.__name__}, and cannot take {value!r}")
        self.attribute = location.slot.name


class _ArithmeticErrors:
    """Makes NumPy refuse the divisions and powers that Python refuses. Only its log names the operation."""

    def write(self, message: str) -> None:
        operation = message.partition(" encountered in ")[2].strip().removeprefix("scalar ")
        if operation in ("divide", "floor_divide", "remainder", "divmod"):
            raise ZeroDivisionError("division by zero")
        if operation == "cast" and "invalid" in message:
            raise ValueError("cannot convert the value to an integer")
        if "scalar power" in message:
            raise ArithmeticError("the power has no finite real value")


def stays_at_home(memory: Memory, location: Location) -> bool:
    """Whether the interpreter can work on an array's home itself, and so need not copy it at each step."""
    form, layout = location.slot.form, memory.layout
    assert isinstance(form, ArrayHeader)
    may_move = form.is_rebound or form.is_shared or layout.usage.is_indirect or layout.is_input(location)
    return location.slot.declared and not may_move


def make_stepper(memory: Memory) -> Callable[[], None]:
    """One step, at the `t` and `dt` in the memory's first two words."""
    layout = memory.layout
    names: dict[str, Any] = {"memory": memory.words.data, "step": layout.block.step}
    owners = {id(block): f"block{index}" for index, block in enumerate(layout.blocks.values())}
    for owner, block in zip(owners.values(), layout.blocks.values(), strict=True):
        names[owner], names[f"{owner}_values"] = block, values_of(block)
    # What setup added stays out of the memory, so that step may do with it whatever Python allows.
    numbers = [location for location in layout.numbers if location.slot.declared]
    formats, end = "", HEADER_BYTES
    loads: list[str] = []
    before: list[str] = []
    after: list[str] = []
    stores: list[str] = []
    for index, location in enumerate(numbers):
        form, name, owner = location.slot.form, location.slot.name, owners[id(location.owner)]
        assert isinstance(form, Scalar)
        formats += f"{location.offset - end}x{_FORMATS[form.kind]}"
        end = location.offset + form.size
        is_cast = needs_cast(fields_of(location.owner)[name])
        target, value = f"{owner}_values[{name!r}]" if is_cast else f"{owner}.{name}", f"value{index}"
        is_assigned = name in layout.usage.assigned or layout.usage.is_indirect
        if form.choices:
            names[f"codes{index}"] = codes = choice_codes(form.choices)
            names[f"choices{index}"] = {code: choice for choice, code in codes.items()}
            loads.append(value)
            before.append(f"{target} = choices{index}[{value}]")
            stores.append(f"codes{index}[{target}]")
            continue
        if form.kind is complex:
            loads += [f"re{index}", f"im{index}"]
            before.append(f"{value} = complex(re{index}, im{index})")
            stores += [f"{target}.real", f"{target}.imag"]
        else:
            loads.append(value if is_assigned else target)
            stores.append(target)
        if is_assigned or form.kind is complex:
            # An unchanged value keeps its type: NumPy's float32 or uint16 computes differently.
            before.append(f"if {target} != {value}: {target} = {value}")
        if is_assigned and form.kind is float:
            after.append(f"if type({target}) is not float and isinstance({target}, Complex): raise TypeError")
    for index, location in enumerate(layout.arrays):
        if not location.slot.declared:
            continue
        name, home = location.slot.name, f"home{index}"
        names[home] = memory.home(location)
        target = f"{owners[id(location.owner)]}_values[{name!r}]"
        if stays_at_home(memory, location):
            values_of(location.owner)[name] = names[home]
            metadata(location.owner).at_home.add(name)
            continue
        is_written = f"if asarray({target}, {home}.dtype).tobytes() != {home}.tobytes(): "
        before.append(f"{'' if layout.is_input(location) else is_written}{target} = {home}.copy()")
        after.append(f"{home}[...] = {target}")
    names |= {
        "unpack": struct.Struct(f"dd{HEADER_BYTES - 2 * WORD}x{formats}").unpack_from,
        "pack": struct.Struct(formats).pack_into,
        "find_invalid_field": functools.partial(_find_invalid_field, numbers),
        "asarray": np.asarray,
        "Complex": np.complexfloating,
    }
    exec(_compile(", ".join(loads), tuple(before), tuple(after), ", ".join(stores)), names)
    context = contextvars.copy_context()
    context.run(np.seterrcall, _ArithmeticErrors())
    context.run(np.seterr, all="log", under="ignore")
    return functools.partial(context.run, names["advance"])


@functools.lru_cache(maxsize=256)
def _compile(loads: str, before: tuple[str, ...], after: tuple[str, ...], stores: str) -> CodeType:
    body = [
        f"t, dt, {loads} = unpack(memory)",
        *before,
        "step(t, dt)",
        "try:",
        *(f"    {line}" for line in (*after, f"pack(memory, {HEADER_BYTES}, {stores})")),
        "except Exception:",
        "    find_invalid_field()",
        "    raise",
    ]
    return compile("\n    ".join(["def advance():", *body]), "<fmuloop>", "exec")


def _find_invalid_field(numbers: list[Location]) -> None:
    for location in numbers:
        form, value = location.slot.form, values_of(location.owner)[location.slot.name]
        if isinstance(form, Scalar) and not form.choices:
            if form.kind is not complex and isinstance(value, np.complexfloating):
                raise FieldTypeError(location, form.kind, complex(value)) from None
            try:
                parts = (value.real, value.imag) if form.kind is complex else (value,)
                struct.pack(_FORMATS[form.kind], *parts)
            except Exception:
                raise FieldTypeError(location, form.kind, value) from None
