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
from fmuloop.blocks.compiled.dataflow import operator_of
from fmuloop.blocks.compiled.numbers import is_number
from fmuloop.blocks.compiled.object_type import ObjectType
from fmuloop.blocks.compiled.values import Operation, current_unit, fail_if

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
            taken, item = getattr(self.typeof(statement.target.name), "dtype", None), statement.value.name
            if taken == types.int64:
                for value in self._reals([statement.value]):
                    self.check_fits_integer(value)
            else:
                self.check_in_range(self.loadvar(item), self.typeof(item), taken)
        super().lower_inst(statement)

    def _copied_into_slice(self, *variables: Any) -> bool:
        """Lower `array[index] = source` for a row or a matrix. Numba takes seconds to compile its own."""
        array, index, source = kinds = [self.typeof(variable.name) for variable in variables]
        if not (isinstance(array, types.Array) and isinstance(source, types.Array)):
            return False
        parts = list(index) if isinstance(index, types.BaseTuple) else [index]
        if not all(isinstance(part, types.SliceType | types.Integer) for part in parts):
            return False
        dimensions = array.ndim - sum(isinstance(part, types.Integer) for part in parts)
        if not 1 <= source.ndim <= dimensions <= 2:
            return False
        copier = functions.copy_into_row if dimensions == 1 else functions.copy_into_matrix
        current_unit().planner(copier)(kinds, {}).emit(self, [self.loadvar(each.name) for each in variables])
        return True

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "getattr" and isinstance(owner := self.typeof(expression.value.name), ObjectType):
            plan = owner.plan_read(expression.attr)
            value = plan.emit(self, [self.loadvar(expression.value.name)])
            return self.context.cast(self.builder, value, plan.result, result)
        if expression.op == "getitem":
            self._check_index(expression.value, expression.index)
        elif expression.op == "static_getitem":
            self._check_index(expression.value, expression.index_var)
        return super().lower_expr(result, expression)

    def lower_call(self, result: Any, expression: Any) -> Any:
        callee = self.typeof(expression.func.name)
        if isinstance(callee, Operation):
            return self._call_operation(callee, result, expression)
        if isinstance(callee, ObjectType):
            return self._call_operation(callee.call_method(), result, expression)
        if isinstance(callee, types.NumberClass) and len(expression.args) == 1:
            [argument] = expression.args
            self.check_in_range(self.loadvar(argument.name), self.typeof(argument.name), callee.instance_type)
        function = getattr(callee, "typing_key", None)
        reals = self._reals([*expression.args, *filter(None, [expression.vararg])])
        if function in _ROUNDINGS and len(expression.args) == len(reals) == 1:
            self.check_fits_integer(reals[0])
        # Checked beforehand, so that no branch parts a sine from its cosine and LLVM computes both at once.
        for angle in reals if function in _PERIODIC_FUNCTIONS else ():
            fail_if(self, self.builder.fcmp_ordered("==", self.magnitude(angle), angle.type(math.inf)))
        symbols, libraries = len(self.module.globals), len(self.library._linking_libraries)
        value = super().lower_call(result, expression)
        declared = list(self.module.globals)[symbols:]
        linked = [library.get_llvm_str for library in self.library._linking_libraries[libraries:]]
        current_unit().references.append((expression.loc, [declared.__repr__, *linked]))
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
        function = operator_of(expression) if is_number(kind) else function
        if function is operator.pow and all(isinstance(operand, types.Integer) for operand in signature.args):
            exponent = self._cast_var(expression.rhs, types.int64)
            fail_if(self, self.builder.icmp_signed("<", exponent, exponent.type(0)))
        if function is operator.pow and kind == types.complex128:
            plan = current_unit().planner(functions.complex_power)([kind, kind], {})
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

    def magnitude(self, value: Any) -> Any:
        return self.builder.call(self.module.declare_intrinsic("llvm.fabs", [value.type]), [value])

    def check_finite(self, value: Any, arguments: list[Any]) -> None:
        """Fail on a NaN that came from no NaN, and on an infinity that came from no infinity."""
        builder, infinity = self.builder, value.type(math.inf)
        with cgutils.if_unlikely(builder, builder.fcmp_unordered("==", self.magnitude(value), infinity)):
            is_number = builder.fcmp_ordered("ord", value, value)
            propagated = cgutils.false_bit
            for argument in arguments:
                is_infinite = builder.fcmp_ordered("==", self.magnitude(argument), infinity)
                is_nan = builder.fcmp_unordered("uno", argument, argument)
                propagated = builder.or_(
                    propagated, builder.or_(is_nan, builder.and_(is_infinite, is_number))
                )
            fail_if(self, builder.not_(propagated))

    def check_fits_integer(self, value: Any) -> None:
        fail_if(self, self.builder.fcmp_unordered(">=", self.magnitude(value), value.type(2.0**63)))

    def check_in_range(self, value: Any, given: Any, taken: Any) -> None:
        """NumPy refuses to make one of its integers of a Python number that is outside its range."""
        given = types.unliteral(given)
        may_exceed = (
            isinstance(taken, types.Integer) and given in (types.int64, types.float64) and given != taken
        )
        if may_exceed and current_unit().active.is_users:
            real = self.context.cast(self.builder, value, given, types.float64)
            fail_if(self, self.builder.fcmp_unordered("<=", real, real.type(taken.minval - 1.0)))
            fail_if(self, self.builder.fcmp_unordered(">=", real, real.type(taken.maxval + 1.0)))

    def shared(self, kind: Any, value: Any) -> Any:
        """One more reference to a value."""
        self.incref(kind, value)
        return value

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
