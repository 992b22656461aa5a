"""A block or a helper object in compiled code: a pointer to its record in the memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import models, register_model

from fmuloop.blocks.compiled import array_slots, scalar_slots
from fmuloop.blocks.compiled.numbers import NUMBERS
from fmuloop.blocks.compiled.object_type import ObjectType
from fmuloop.blocks.compiled.values import (
    CallPlan,
    Operation,
    TypedConstant,
    load_word,
    pointer,
    refusal,
    unchanged,
)
from fmuloop.blocks.forms import (
    ArrayHeader,
    Constant,
    Form,
    GeneratorState,
    ObjectRecord,
    Scalar,
    SharedObject,
    Slot,
)


class BlockType(ObjectType):
    def __init__(self, unit: Any, record: ObjectRecord) -> None:
        super().__init__(unit, record.kind)
        self.slots = {slot.name: slot for slot in record.slots}
        self._widened: dict[str, Any] = {}
        """The types of the attributes that the step assigns something wider than `setup` did."""

    def own_names(self) -> list[str]:
        return list(self.slots)

    def held_type(self, slot: Slot) -> Any:
        return self._widened.get(slot.name) or self._initial_type(slot.form)

    def _initial_type(self, form: Form) -> Any:
        if isinstance(form, Constant):
            return self.unit.plan_constant(form.value).result
        if isinstance(form, ArrayHeader):
            if form.is_list:
                return types.List(NUMBERS[form.kind])
            return types.Array(NUMBERS[form.kind], form.dimensions, "C", readonly=form.is_shared)
        if isinstance(form, Scalar):
            return scalar_slots.initial_type(form)
        if isinstance(form, SharedObject):
            return self._initial_type(form.target)
        if isinstance(form, GeneratorState):
            return self.unit.generator_type
        if form.kind is tuple:
            return types.BaseTuple.from_types([self._initial_type(slot.form) for slot in form.slots])
        return self.unit.block_type(form)

    def plan_read_own(self, name: str) -> CallPlan:
        slot = self.slots[name]
        return CallPlan(self.held_type(slot), lambda lower, values: self._read(lower, values[0], slot))

    def _read(self, lower: Any, record: Any, slot: Slot) -> Any:
        builder, form, kind = lower.builder, slot.form, self.held_type(slot)
        if isinstance(form, Constant):
            return self.unit.plan_constant(form.value).emit(lower, [])
        place = pointer(builder, record, slot.offset, ir.IntType(8))
        if isinstance(form, ArrayHeader):
            return array_slots.read(lower, place, form, kind)
        if isinstance(form, Scalar):
            return scalar_slots.read(lower, place, form, kind)
        if isinstance(form, SharedObject):
            return pointer(builder, place, load_word(builder, place, 0, invariant=True), ir.IntType(8))
        if isinstance(form, ObjectRecord) and form.kind is tuple:
            items = [self._read(lower, place, item) for item in form.slots]
            return lower.context.make_tuple(builder, kind, items)
        return place

    def _widen(self, slot: Slot, kind: Any) -> None:
        if kind != self.held_type(slot):
            self._widened[slot.name] = kind
            self.unit.types_have_changed = True

    def item_notice(self, name: str) -> TypedConstant:
        """To call with each item that is put into the attribute. It only widens a list."""

        def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
            slot = self.slots[name]
            if self.held_type(slot) == types.List(types.int64) and arguments == [types.float64]:
                self._widen(slot, types.List(types.float64))
            return unchanged(arguments[0])

        return TypedConstant(Operation("item", plan))

    def none_test(self, name: str) -> TypedConstant:
        """Takes the block, and says whether an attribute that `may_be_absent` is None."""

        def emit(lower: Any, values: list[Any]) -> Any:
            place = pointer(lower.builder, values[0], self.slots[name].offset, ir.IntType(8))
            return scalar_slots.is_none(lower, place)

        return TypedConstant(Operation("is None", lambda *_: CallPlan(types.boolean, emit)))

    def plan_assign_own(self, name: str, given: Any) -> CallPlan:
        slot = self.slots.get(name)
        if slot is None:
            raise refusal(f"{self.missing(name)}; give it a first value before the first step")
        if not isinstance(slot.form, Scalar | ArrayHeader):
            raise refusal(f"compiled code cannot assign to {name}, which starts as no number or array")
        held = self.held_type(slot)
        if isinstance(slot.form, Scalar):
            kind, store = scalar_slots.plan_store(slot, held, given, name in self.unit.usage.read)
        else:
            kind, store = array_slots.plan_store(self.unit, slot, held, given)
        self._widen(slot, kind)

        def emit(lower: Any, values: list[Any]) -> Any:
            store(lower, pointer(lower.builder, values[0], slot.offset, ir.IntType(8)), values[1])
            return lower.context.get_dummy_value()

        return CallPlan(types.none, emit)


register_model(BlockType)(models.OpaqueModel)
# A helper object that is a constant has only constant attributes, so its pointer is never used.
lower_constant(BlockType)(lambda context, builder, kind, value: context.get_dummy_value())
