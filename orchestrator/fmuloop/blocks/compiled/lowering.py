"""Numba's code generation, with our calls and attributes, and the checks that only Python would make."""

import cmath
import math
import operator
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.cpython import slicing

from fmuloop.blocks.compiled import functions
from fmuloop.blocks.compiled.block_type import BlockType, narrows
from fmuloop.blocks.compiled.values import Operation, fail_if, refusal

_PARTIAL_FUNCTIONS = {
    *(math.acos, math.acosh, math.asin, math.atanh, math.cosh, math.sinh),
    *(
        math.exp,
        math.expm1,
        math.log,
        math.log10,
        math.log1p,
        math.log2,
        math.pow,
        math.sqrt,
        cmath.exp,
        cmath.log,
        cmath.log10,
    ),
}
_PERIODIC_FUNCTIONS = {math.cos, math.sin, math.tan}
_ROUNDINGS = {int, round, math.floor, math.ceil, math.trunc}
_OVERFLOWS = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}


class _CheckedLower(Lower):  # type: ignore[misc]
    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            if index is not None and self._copied_into_slice(statement.target, index, statement.value):
                return
            self._check_index(statement.target, index)
            self._check_item(statement.target, statement.value, index)
            if getattr(self.typeof(statement.target.name), "dtype", None) == types.int64:
                for value in self._reals([statement.value]):
                    self.check_fits_integer(value)
        super().lower_inst(statement)

    def _refuse_narrowing(self, variable: Any, taken: Any) -> None:
        """Numba gives a list one type, and would cut 0.5 to 0 to put it into `[0, 0]` or find it there."""
        given = types.unliteral(self.typeof(variable.name))
        if narrows(given, taken):
            held = getattr(taken, "dtype", taken)
            raise refusal(f"{given} would be cut to {held} here; start a list with floats, as in [0.0]")

    def _check_item(self, container: Any, item: Any, key: Any = None) -> None:
        kind = self.typeof(container.name)
        if isinstance(kind, types.List | types.Set):
            self._refuse_narrowing(item, kind)
            self._refuse_narrowing(item, kind.dtype)
        elif isinstance(kind, types.DictType):
            self._refuse_narrowing(item, kind.value_type)
            if key is not None:
                self._refuse_narrowing(key, kind.key_type)

    def _copied_into_slice(self, *variables: Any) -> bool:
        """Lower `array[index] = source` ourselves, if it is one row of values into a slice or a row."""
        array, index, source = kinds = [self.typeof(variable.name) for variable in variables]
        if not (isinstance(array, types.Array) and isinstance(source, types.Array) and source.ndim == 1):
            return False
        if not isinstance(index, {1: types.SliceType, 2: types.Integer}.get(array.ndim, ())):
            return False
        plan = self.library.unit.planner(functions.copy_into_slice)(kinds, {})
        plan.emit(self, [self.loadvar(variable.name) for variable in variables])
        return True

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "getattr" and isinstance(block := self.typeof(expression.value.name), BlockType):
            value = block.read(self, self.loadvar(expression.value.name), expression.attr)
            return self.context.cast(self.builder, value, block.type_of(expression.attr), result)
        if expression.op == "getitem":
            self._check_index(expression.value, expression.index)
        elif expression.op == "static_getitem":
            self._check_index(expression.value, expression.index_var)
        return super().lower_expr(result, expression)

    def lower_call(self, result: Any, expression: Any) -> Any:
        callee = self.typeof(expression.func.name)
        if isinstance(callee, Operation):
            return self._call_operation(callee, result, expression)
        if isinstance(getattr(callee, "this", None), types.List | types.Set):
            for argument in expression.args[-1:] if callee.typing_key != "list.pop" else ():
                self._refuse_narrowing(argument, callee.this)
        function = getattr(callee, "typing_key", None)
        reals = self._reals([*expression.args, *filter(None, [expression.vararg])])
        if function is range and reals:
            raise refusal("range takes integers, not floats")
        if function in _ROUNDINGS and len(expression.args) == len(reals) == 1:
            self.check_fits_integer(reals[0])
        # Checked beforehand, so that no branch parts a sine from its cosine and LLVM computes both at once.
        for angle in reals if function in _PERIODIC_FUNCTIONS else ():
            fail_if(self, self.builder.fcmp_ordered("==", self._magnitude(angle), angle.type(math.inf)))
        symbols, libraries = len(self.module.globals), len(self.library._linking_libraries)
        value = super().lower_call(result, expression)
        declared = list(self.module.globals)[symbols:]
        linked = [library.get_llvm_str for library in self.library._linking_libraries[libraries:]]
        self.library.unit.references.append((expression.loc, [declared.__repr__, *linked]))
        for part in self._parts(result, value) if function in _PARTIAL_FUNCTIONS else ():
            self.check_finite(part, reals)
        return value

    def _call_operation(self, callee: Operation, result: Any, expression: Any) -> Any:
        kinds = [self.typeof(variable.name) for variable in expression.args]
        values = [self.loadvar(variable.name) for variable in expression.args]
        if expression.vararg:
            kinds += self.typeof(expression.vararg.name)
            values += cgutils.unpack_tuple(self.builder, self.loadvar(expression.vararg.name))
        if callee.receiver:
            values.insert(0, self.loadvar(expression.func.name))
        named = dict(expression.kws)
        values += [self.loadvar(variable.name) for variable in named.values()]
        plan = callee.plan(kinds, {name: self.typeof(variable.name) for name, variable in named.items()})
        return self.context.cast(self.builder, plan.emit(self, values), plan.result, result)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        kind, operands = signature.return_type, (expression.lhs, expression.rhs)
        if function in (operator.contains, operator.iadd):
            self._check_item(*operands)
        if function is operator.pow and kind == types.complex128:
            plan = self.library.unit.planner(functions.complex_power)([kind, kind], {})
            value = plan.emit(self, [self._cast_var(operand, kind) for operand in operands])
            return self.context.cast(self.builder, value, kind, result)
        if kind == types.int64 and all(isinstance(operand, types.Integer) for operand in signature.args):
            self._check_overflow(function, *(self._cast_var(operand, kind) for operand in operands))
        value = super().lower_binop(result, expression, function)
        if function is operator.pow and result == types.float64:
            self.check_finite(value, self._reals(operands))
        return value

    def _reals(self, variables: Any) -> list[Any]:
        return [
            part for var in variables for part in self._parts(self.typeof(var.name), self.loadvar(var.name))
        ]

    def _parts(self, kind: Any, value: Any) -> list[Any]:
        """The floats that a value consists of."""
        if kind == types.complex128 or kind == types.UniTuple(types.float64, 1):
            return list(cgutils.unpack_tuple(self.builder, value))
        return [value] if kind == types.float64 else []

    def _magnitude(self, value: Any) -> Any:
        return self.builder.call(self.module.declare_intrinsic("llvm.fabs", [value.type]), [value])

    def check_finite(self, value: Any, arguments: list[Any]) -> None:
        """Fail on a NaN that came from no NaN, and on an infinity that came from no infinity."""
        builder, infinity = self.builder, value.type(math.inf)
        with cgutils.if_unlikely(builder, builder.fcmp_unordered("==", self._magnitude(value), infinity)):
            is_number = builder.fcmp_ordered("ord", value, value)
            propagated = cgutils.false_bit
            for argument in arguments:
                is_infinite = builder.fcmp_ordered("==", self._magnitude(argument), infinity)
                is_nan = builder.fcmp_unordered("uno", argument, argument)
                propagated = builder.or_(
                    propagated, builder.or_(is_nan, builder.and_(is_infinite, is_number))
                )
            fail_if(self, builder.not_(propagated))

    def check_fits_integer(self, value: Any) -> None:
        fail_if(self, self.builder.fcmp_unordered(">=", self._magnitude(value), value.type(2.0**63)))

    def _check_overflow(self, function: Any, left: Any, right: Any) -> None:
        builder = self.builder
        if function in _OVERFLOWS:
            outcome = getattr(builder, f"{_OVERFLOWS[function]}_with_overflow")(left, right)
            fail_if(self, builder.extract_value(outcome, 1))
        elif function in (operator.lshift, operator.rshift):
            fail_if(self, builder.icmp_unsigned(">", right, right.type(63)))
            if function is operator.lshift:
                fail_if(self, builder.icmp_signed("!=", builder.ashr(builder.shl(left, right), right), left))
        elif function is operator.pow:
            real = llvm_ir.DoubleType()
            power = self.module.declare_intrinsic("llvm.pow", [real])
            self.check_fits_integer(
                builder.call(power, [builder.sitofp(left, real), builder.sitofp(right, real)])
            )

    def _check_index(self, container: Any, index: Any) -> None:
        """Numba checks an index into an array, but not one into a list or an array's `flat`."""
        kind = self.typeof(container.name)
        if index is None or not isinstance(self.typeof(index.name), types.Integer):
            return
        if isinstance(kind, types.List | types.NumpyFlatType):
            measure = self.context.get_function(len, types.intp(kind))
            length = measure(self.builder, [self.loadvar(container.name)])
            position = self._cast_var(index, types.intp)
            if isinstance(kind, types.List):
                position = slicing.fix_index(self.builder, position, length)
            fail_if(self, self.builder.icmp_unsigned(">=", position, length))


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckedLowering(NativeLowering):  # type: ignore[misc]
    _name = "fmuloop_lowering"
    lowering_class = _CheckedLower
