"""`self` in compiled code: a pointer into the block's memory, with attributes to read and assign."""

import enum
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from fmuloop._support.errors import suggest
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.compiled import functions
from fmuloop.blocks.compiled.values import CallPlan, Operation, fail_if, refusal, symbol, unique
from fmuloop.blocks.dependencies import namespace_of
from fmuloop.blocks.fields import choice_codes
from fmuloop.blocks.layout import ArrayHeader, BlockRecord, Constant, Form, Scalar, Slot

_NUMBERS = {float: types.float64, int: types.int64, bool: types.boolean, complex: types.complex128}
_WIDTHS = (types.Boolean, types.Integer, types.Float, types.Complex)
_WORD = ir.IntType(64)


class BlockType(types.Opaque):  # type: ignore[misc]
    def __init__(self, unit: Any, record: BlockRecord) -> None:
        super().__init__(unique(record.kind.__name__))
        self.unit, self.block_class = unit, record.kind
        self.slots = {slot.name: slot for slot in record.slots}
        self._methods: dict[str, Operation] = {}

    def member(self, name: str) -> Slot | Operation | property:
        if (found := self.find(name)) is None:
            advice = suggest(name, self.slots).rstrip(".")
            raise refusal(f"{self.block_class.__name__} has no field {name} ({advice})")
        return found

    def find(self, name: str) -> Slot | Operation | property | None:
        """What `name` is: a value (of the block, or a constant of its class), a method or a property."""
        if name in self.slots:
            return self.slots[name]
        tables = namespace_of(self.block_class)
        if not any(name in table for table in tables):
            return None
        found = next(table[name] for table in tables if name in table)
        if isinstance(found, FunctionType):
            if name not in self._methods:
                self._methods[name] = Operation(name, self.unit.planner(found), receiver=self)
            return self._methods[name]
        return found if type(found) is property else Slot(name, 0, Constant(found))

    def type_of(self, name: str) -> Any:
        member = self.member(name)
        if isinstance(member, property):
            return self.unit.planner(member.fget)([self], {}).result
        return _type_of(self.unit, member.form) if isinstance(member, Slot) else member

    def read(self, lower: Any, block: Any, name: str) -> Any:
        member = self.member(name)
        if isinstance(member, property):
            return self.unit.planner(member.fget)([self], {}).emit(lower, [block])
        return _read(self.unit, lower, block, member) if isinstance(member, Slot) else block


register_model(BlockType)(models.OpaqueModel)


@infer_getattr
class _BlockAttributes(AttributeTemplate):  # type: ignore[misc]
    key = BlockType

    def generic_resolve(self, block: BlockType, name: str) -> Any:
        return block.type_of(name)


def _type_of(unit: Any, form: Form) -> Any:
    if isinstance(form, Constant):
        return unit.type_of(unit.constant(form.value))
    if isinstance(form, ArrayHeader):
        return types.Array(_NUMBERS[form.kind], form.dimensions, "C")
    if isinstance(form, Scalar):
        if all(isinstance(choice, int) for choice in form.choices):
            return _NUMBERS[form.kind]
        if not all(isinstance(choice, str | enum.Enum) for choice in form.choices):
            raise refusal("compiled choices are all strings, all integers, or members of one Enum")
        return symbol(form.choices[0]).type
    if form.kind is tuple:
        return types.BaseTuple.from_types([_type_of(unit, slot.form) for slot in form.slots])
    return unit.block_type(form)


def _pointer(builder: Any, base: Any, offset: Any, target: Any) -> Any:
    offset = _WORD(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(base, [offset], inbounds=True), target.as_pointer())


def _read(unit: Any, lower: Any, block: Any, slot: Slot) -> Any:
    context, builder, form = lower.context, lower.builder, slot.form
    kind = _type_of(unit, form)
    if isinstance(form, Constant):
        return context.get_constant_generic(builder, kind, unit.constant(form.value))
    place = _pointer(builder, block, slot.offset, ir.IntType(8))
    if isinstance(form, ArrayHeader):
        return _read_array(lower, place, kind)
    if isinstance(form, BlockRecord):
        if form.kind is not tuple:
            return place
        return context.make_tuple(builder, kind, [_read(unit, lower, place, item) for item in form.slots])
    stored = _NUMBERS[form.kind]
    value = context.unpack_value(builder, stored, _pointer(builder, place, 0, context.get_data_type(stored)))
    return _recode(builder, value, dict(_codes(form)))[0] if form.choices else value


def _codes(form: Scalar) -> list[tuple[int, int]]:
    """For each choice, what stands for it in memory and what in compiled code."""
    codes = choice_codes(form.choices).items()
    return [(code, int(choice) if isinstance(choice, int) else symbol(choice).code) for choice, code in codes]


def _recode(builder: Any, value: Any, table: dict[int, int]) -> tuple[Any, Any]:
    """The value looked up in the table, and whether it was there."""
    result, found = value, cgutils.false_bit
    for old, new in table.items():
        matches = builder.icmp_signed("==", value, _WORD(old))
        result, found = builder.select(matches, _WORD(new), result), builder.or_(found, matches)
    return result, found


def _read_array(lower: Any, place: Any, kind: Any) -> Any:
    context, builder = lower.context, lower.builder
    words = [builder.load(_pointer(builder, place, WORD * index, _WORD)) for index in range(1 + kind.ndim)]
    for word in words:  # or else LLVM reads them again after every store to an element
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    distance, *shape = words
    for length in shape:
        builder.assume(builder.icmp_signed(">=", length, _WORD(0)))
    element = context.get_data_type(kind.dtype)
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = _pointer(builder, place, distance, element)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def assignment(name: str, *, is_update: bool) -> Operation:
    """What stands for `target.name = value`, or with `is_update` for the end of `target.name += value`."""

    def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        block, value = arguments
        if not isinstance(block, BlockType):
            raise refusal("compiled code can assign only to the fields of a block")
        member = block.member(name)
        if isinstance(member, property) and member.fset:
            setter: CallPlan = block.unit.planner(member.fset)(arguments, {})
            return setter
        if not isinstance(member, Slot) or not isinstance(member.form, Scalar | ArrayHeader):
            raise refusal(f"compiled code cannot assign to {name}, which is not a State of numbers")
        if isinstance(member.form, ArrayHeader):
            if not (member.declared or is_update):
                raise refusal(f"{name} is assigned anew; declare it as a State[Array]")
            return _assign_array(block, member, value)
        return _assign_number(block, member, member.form, value)

    return Operation(f"assign {name}", plan)


def _width(kind: Any) -> int:
    return next((width for width, family in enumerate(_WIDTHS) if isinstance(kind, family)), len(_WIDTHS))


def narrows(given: Any, taken: Any) -> bool:
    """Whether a cast would drop a part of some number, as from a float to an integer."""
    if isinstance(given, types.BaseTuple) and isinstance(taken, types.BaseTuple):
        return any(map(narrows, given, taken))
    if isinstance(taken, types.List | types.Set):
        items = given if isinstance(given, types.BaseTuple) else [getattr(given, "dtype", given)]
        return any(narrows(item, taken.dtype) for item in items)
    return _width(taken) < _width(getattr(given, "type", given)) < len(_WIDTHS)


def _assign_number(block: BlockType, slot: Slot, form: Scalar, given: Any) -> CallPlan:
    kind, plain = _type_of(block.unit, form), types.unliteral(given)
    if form.choices:
        fits = plain == kind
    elif slot.declared:
        fits = _width(plain) <= max(_width(kind), _width(types.float64))
    else:  # the interpreter does not cast what setup added, so only what needs no cast is the same in both
        fits = _width(plain) == _width(kind) or _width(types.boolean) < _width(plain) < _width(kind)
    if not fits:
        advice = "" if slot.declared else "; declare it as a State"
        raise refusal(f"{slot.name} holds {kind}, and is assigned {plain}{advice}")

    def emit(lower: Any, values: list[Any]) -> Any:
        context, builder, stored = lower.context, lower.builder, _NUMBERS[form.kind]
        if kind == types.int64 and isinstance(plain, types.Float):
            lower.check_fits_integer(values[1])
        value = context.cast(builder, values[1], given, kind)
        if form.choices:
            value, found = _recode(builder, value, {inner: code for code, inner in _codes(form)})
            fail_if(lower, builder.not_(found))
        place = _pointer(builder, values[0], slot.offset, context.get_data_type(stored))
        context.pack_value(builder, stored, value, place)
        return context.get_dummy_value()

    return CallPlan(types.none, emit)


def _assign_array(block: BlockType, slot: Slot, given: Any) -> CallPlan:
    kind = _type_of(block.unit, slot.form)
    item = types.unliteral(getattr(given, "dtype", given))
    if _width(item) == _width(types.complex128) and kind.dtype != types.complex128:
        raise refusal(f"{slot.name} holds {kind.dtype}, and is assigned {item}")
    if isinstance(given, types.Array):
        if given.ndim != kind.ndim:
            raise refusal(f"{slot.name} has {kind.ndim} dimensions, and is assigned {given.ndim}")
        copier = functions.copy_contiguous if given.layout == "C" else functions.copy_strided
    else:
        copier = functions.fill if _width(given) < len(_WIDTHS) else functions.copy_sequence
    copying = block.unit.planner(copier)([kind, given], {})
    return CallPlan(
        types.none,
        lambda lower, values: copying.emit(lower, [block.read(lower, values[0], slot.name), values[1]]),
    )
