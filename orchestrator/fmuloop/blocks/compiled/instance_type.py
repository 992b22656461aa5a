"""A plain object or a dataclass that the step itself creates. It lives on the heap until the step ends."""

import dataclasses
import inspect
import operator
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model

from fmuloop.blocks.compiled.numbers import is_narrow
from fmuloop.blocks.compiled.object_type import ObjectType
from fmuloop.blocks.compiled.values import WORD_TYPE, CallPlan, Operation, fail_if, refusal
from fmuloop.blocks.fields import NUMBER_TYPES
from fmuloop.blocks.objects import python_function

_MEMINFO = types.MemInfoPointer(types.voidptr)


class InstanceType(ObjectType):
    """Its attributes are those that the code assigns. Each is stored with a flag that it has a value."""

    def __init__(self, unit: Any, python_class: type) -> None:
        super().__init__(unit, python_class)
        self._attributes: dict[str, Any] = {}

    def own_names(self) -> list[str]:
        return list(self._attributes)

    def _contents(self) -> Any:
        return types.Tuple([part for kind in self._attributes.values() for part in (types.int64, kind)])

    def _places(self, lower: Any, instance: Any, name: str) -> tuple[Any, Any]:
        """Those of the attribute's flag and value."""
        context, builder = lower.context, lower.builder
        data = context.nrt.meminfo_data(builder, context.make_helper(builder, self, instance).meminfo)
        contents = builder.bitcast(data, context.get_data_type(self._contents()).as_pointer())
        index = 2 * self.own_names().index(name)
        return cgutils.gep(builder, contents, 0, index), cgutils.gep(builder, contents, 0, index + 1)

    def plan_read_own(self, name: str) -> CallPlan:
        kind = self._attributes[name]

        def emit(lower: Any, values: list[Any]) -> Any:
            flag, place = self._places(lower, values[0], name)
            fail_if(lower, lower.builder.icmp_signed("==", lower.builder.load(flag), WORD_TYPE(0)))
            return lower.shared(kind, lower.context.unpack_value(lower.builder, kind, place))

        return CallPlan(kind, emit)

    def plan_assign_own(self, name: str, given: Any) -> CallPlan:
        given = types.unliteral(given)
        held = self._attributes.get(name, given)
        kind = cpu_target.typing_context.unify_pairs(held, given)
        if kind is None or (held != given and (is_narrow(held) or is_narrow(given))):
            raise refusal(f"{name} of a {self.python_class.__name__} is assigned both {held} and {given}")
        if kind != self._attributes.get(name):
            self._attributes[name] = kind
            self.unit.types_have_changed = True

        def emit(lower: Any, values: list[Any]) -> Any:
            context, builder = lower.context, lower.builder
            flag, place = self._places(lower, values[0], name)
            old = context.unpack_value(builder, kind, place)
            context.pack_value(
                builder, kind, lower.shared(kind, context.cast(builder, values[1], given, kind)), place
            )
            builder.store(WORD_TYPE(1), flag)
            lower.decref(kind, old)
            return context.get_dummy_value()

        return CallPlan(types.none, emit)

    def _allocate(self, lower: Any) -> Any:
        context, builder, contents = lower.context, lower.builder, self._contents()
        stored = context.get_data_type(contents)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, WORD_TYPE, cgutils.voidptr_t])
        destructor = ir.Function(lower.module, signature, lower.module.get_unique_name("release_attributes"))
        destructor.linkage = "internal"
        inner = ir.IRBuilder(destructor.append_basic_block())
        place = inner.bitcast(destructor.args[0], stored.as_pointer())
        context.nrt.decref(inner, contents, context.unpack_value(inner, contents, place))
        inner.ret_void()
        instance = context.make_helper(builder, self)
        size = WORD_TYPE(context.get_abi_sizeof(stored))
        instance.meminfo = context.nrt.meminfo_alloc_dtor(builder, size, destructor)
        builder.store(
            stored(None), builder.bitcast(context.nrt.meminfo_data(builder, instance.meminfo), place.type)
        )
        return instance._getvalue()

    def plan_creation(self, arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        given = [*arguments, *keywords.values()]
        initialiser = python_function(self.of_class.get("__init__"))
        # Each attribute's first value: how to make it, or the position of an argument.
        sources: dict[str, CallPlan | int] = {
            name: self.unit.plan_constant(value)
            for name, value in self.of_class.items()
            if name in self.unit.usage.assigned and type(value) in NUMBER_TYPES
        }
        positions = {name: len(arguments) + index for index, name in enumerate(keywords)}
        finish, passed = None, 0
        if self.python_class is SimpleNamespace and not arguments:
            sources |= positions
        elif initialiser and _is_written_by_dataclass(self.python_class, initialiser):
            sources |= self._dataclass_sources(len(arguments), positions)
            finish = python_function(self.of_class.get("__post_init__"))
        elif initialiser:
            finish, passed = initialiser, len(given)
        elif given:
            raise refusal(f"{self.python_class.__name__} takes no arguments")
        stores = [
            (source, self.plan_assign_own(name, given[source] if isinstance(source, int) else source.result))
            for name, source in sources.items()
        ]
        call = finish and self.unit.planner(finish)([self, *arguments[:passed]], keywords if passed else {})

        def emit(lower: Any, values: list[Any]) -> Any:
            instance = self._allocate(lower)
            for source, store in stores:
                if isinstance(source, int):
                    store.emit(lower, [instance, values[source]])
                else:
                    store.emit(lower, [instance, value := source.emit(lower, [])])
                    lower.decref(source.result, value)
            if call:
                call.emit(lower, [instance, *values[:passed]])
            return instance

        return CallPlan(self, emit)

    def _dataclass_sources(self, count: int, positions: dict[str, int]) -> dict[str, CallPlan | int]:
        try:
            bound = inspect.signature(self.python_class).bind(*range(count), **positions).arguments
        except TypeError as error:
            raise refusal(f"{self.python_class.__name__}(): {error}") from None
        sources: dict[str, CallPlan | int] = {}
        for field in dataclasses.fields(self.python_class):
            if field.name in bound:
                sources[field.name] = bound[field.name]
            elif field.default is not dataclasses.MISSING:
                sources[field.name] = self.unit.plan_constant(field.default)
            elif field.default_factory is not dataclasses.MISSING:
                factory = self.unit.plan_constant(field.default_factory).result
                if not isinstance(factory, Operation):
                    raise refusal(f"compiled code cannot call the default_factory of {field.name}")
                sources[field.name] = factory.plan([], {})
        return sources


def _is_written_by_dataclass(kind: type, initialiser: Any) -> bool:
    return dataclasses.is_dataclass(kind) and initialiser.__code__.co_filename == "<string>"


@lower_builtin(operator.is_, InstanceType, InstanceType)  # type: ignore[untyped-decorator]
def _is_same(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
    return builder.icmp_unsigned("==", *(builder.extract_value(instance, 0) for instance in pair))


register_model(InstanceType)(lambda manager, kind: models.StructModel(manager, kind, [("meminfo", _MEMINFO)]))
