"""What the master's compiled code needs beyond plain Numba: structs, raw memory, and calls by address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

from fmuloop._support.native.structs import WORD, Member, Struct

_WORD_TYPE = ir.IntType(64)
_NUMBERS = {float: types.float64, int: types.int64, bool: types.boolean}


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(struct.__name__)


register_model(StructType)(models.OpaqueModel)


def _type_of(member: Member) -> Any:
    item = _NUMBERS.get(member.item) or StructType(member.item)
    return types.Array(item, 1, "C") if member.is_sequence else item


@templates.infer_getattr
class _StructAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        member = owner.struct.members.get(name)
        return member and _type_of(member)


def _word(builder: Any, struct: Any, index: int, held: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [_WORD_TYPE(WORD * index)]), held.as_pointer())


@imputils.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_member(context: Any, builder: Any, owner: StructType, struct: Any, name: str) -> Any:
    member = owner.struct.members[name]
    kind = _type_of(member)
    if not member.is_sequence:
        return context.unpack_value(
            builder, kind, _word(builder, struct, member.word, context.get_data_type(kind))
        )
    array = context.make_array(kind)(context, builder)
    data = builder.load(_word(builder, struct, member.word, array.data.type))
    length = builder.load(_word(builder, struct, member.word + 1, _WORD_TYPE))
    populate_array(array, data, [length], [_WORD_TYPE(WORD)], _WORD_TYPE(WORD), meminfo=None)
    return array._getvalue()


@imputils.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_member(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    member = signature.args[0].struct.members[name]
    kind = _type_of(member)
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    context.pack_value(
        builder, kind, value, _word(builder, arguments[0], member.word, context.get_data_type(kind))
    )


def _call(_: Any, address: Any, *arguments: Any) -> Any:
    """`call(address, ...)`: a C function that returns a status. An array is passed as its first item."""
    packed = types.StarArgTuple.from_types(arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = []
        for index, kind in enumerate(signature.args[1]):
            value = builder.extract_value(values[1], index)
            is_array = isinstance(kind, types.Array)
            passed.append(context.make_array(kind)(context, builder, value).data if is_array else value)
        function = ir.FunctionType(ir.IntType(32), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)

    return types.int32(address, packed), generate


def _peek(_: Any, address: Any, dtype: Any) -> Any:
    """`peek(address, np.float64)`: the number stored there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.get_data_type(signature.return_type)
        return builder.load(builder.inttoptr(values[0], held.as_pointer()), align=1)

    return dtype.instance_type(address, dtype), generate


def _poke(_: Any, address: Any, value: Any) -> Any:
    """`poke(address, value)`: store a number there, in the width of its type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), align=1)

    return types.void(address, value), generate


call: Callable[..., int] = intrinsic(_call)
peek: Callable[[int, type], Any] = intrinsic(_peek)
poke: Callable[[int, Any], None] = intrinsic(_poke)
