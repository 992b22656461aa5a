"""A Numba pass that rewrites a function before it is typed, so that it means what it does in Python."""

import operator
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import analysis, inline_closurecall, ir, ir_utils, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass

from fmuloop.blocks.compiled import functions, operands, sequences
from fmuloop.blocks.compiled.block_type import BlockType
from fmuloop.blocks.compiled.dataflow import (
    OPERATORS,
    is_math_function,
    is_numpy_function,
    maybe_unassigned,
    operation_of,
    operator_of,
    read_by,
)
from fmuloop.blocks.compiled.function_facts import FunctionFacts
from fmuloop.blocks.compiled.numbers import UFUNCS
from fmuloop.blocks.compiled.object_type import assignment
from fmuloop.blocks.compiled.values import current_unit
from fmuloop.blocks.fields import DTYPES
from fmuloop.blocks.objects import is_library

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)

Statements = Generator[Any, None, Any]
"""Yields statements, and returns the variable that holds their result."""


@register_pass(mutates_CFG=True, analysis_only=False)
class InlineComprehensions(untyped_passes.InlineClosureLikes):  # type: ignore[misc]
    """Without Numba's shortcut for `np.array([... for ...])`, which fails if the items are arrays."""

    _name = "fmuloop_inline"

    def run_pass(self, state: Any) -> Any:
        before, inline_closurecall.enable_inline_arraycall = inline_closurecall.enable_inline_arraycall, False
        try:
            return super().run_pass(state)
        finally:
            inline_closurecall.enable_inline_arraycall = before


@register_pass(mutates_CFG=False, analysis_only=False)
class Rewrite(FunctionPass):  # type: ignore[misc]
    _name = "fmuloop_rewrite"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        _simplify_raises(blocks)
        rewriter = _Rewriter(current_unit(), blocks, state.args, state.func_id.func.__globals__)
        for block in blocks.values():
            block.body = [new for old in block.body for new in rewriter.rewrite(old)]
        rewriter.guard_unassigned_variables()
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


def _simplify_raises(blocks: dict[int, Any]) -> None:
    """Raise as soon as nothing else can follow. The interpreter gives the message, which Numba could not."""
    always_raising: set[int] = set()
    for label in reversed(ir_utils.find_topo_order(blocks)):
        last = blocks[label].terminator
        if isinstance(last, ir.Raise) or (
            last.get_targets() and always_raising.issuperset(last.get_targets())
        ):
            blocks[label].body = [ir.StaticRaise(RuntimeError, None, last.loc)]
            always_raising.add(label)
    for label in analysis.compute_cfg_from_blocks(blocks).dead_nodes():
        del blocks[label]


class _Rewriter(FunctionFacts):
    def __init__(self, unit: Any, blocks: dict[int, Any], arguments: tuple[Any, ...], scope: Any) -> None:
        super().__init__(unit, blocks, arguments, scope)
        self.scope, self.loc = blocks[min(blocks)].scope, blocks[min(blocks)].loc

    def rewrite(self, statement: Any) -> Iterator[Any]:
        self.loc = statement.loc
        if isinstance(statement, ir.SetAttr):
            yield from self._call(assignment(statement.attr), statement.target, statement.value)
        elif isinstance(statement, ir.SetItem):
            if self._puts_array_back(statement):
                return
            yield from self._note_item(statement.target, statement.value)
            if self.is_thorough:
                statement.value = yield from self._call(operands.ITEMS, statement.target, statement.value)
            yield statement
        elif not isinstance(statement, ir.Assign):
            yield statement
        elif id(statement) in self.values:
            value = self.values[id(statement)]
            if not isinstance(value, BlockType) and not isinstance(statement.value, ir.Var):
                statement.value = self._load(value, statement.value, statement.loc)
            yield statement
        else:
            statement.value = yield from self._rewrite_expression(statement)
            if statement.target.name in self.too_late:
                statement.value = yield from self._call(
                    operands.EVALUATED, (yield from self._hold(statement.value))
                )
            yield statement

    def _rewrite_expression(self, statement: Any) -> Statements:
        node, operation = statement.value, operation_of(statement.value)
        if statement.target.name in self.none_tests:
            return (yield from self._call(self.known[node.value.name].none_test(node.attr), node.value))
        if operation == "binop" and node.lhs.name in self.none_tests:
            return node.lhs if node.fn is operator.is_ else ir.Expr.unary(operator.not_, node.lhs, node.loc)
        if operation in OPERATORS:
            return (yield from self._rewrite_operator(node, id(statement) in self.whole_powers))
        if operation == "call":
            return (yield from self._rewrite_call(node))
        if operation == "unary" and node.fn is not operator.not_:
            if node.fn is operator.invert:
                node.value = yield from self._call(operands.INVERTIBLE, node.value)
            if self.is_thorough:
                return (
                    yield from self._call(operands.LIKE_OPERAND, (yield from self._hold(node)), node.value)
                )
        elif operation == "build_list" and statement.target.name in self.as_tuples:
            node = ir.Expr.build_tuple(node.items, node.loc)
            if statement.target.name in self.matrices:
                return (yield from self._call(sequences.UNIFORM, (yield from self._hold(node))))
        elif operation == "build_list" and statement.target.name in self.float_lists:
            for index, item in enumerate(items := list(node.items)):
                items[index] = yield from self._call(operands.REAL, item)
            node.items = items
        elif self.is_thorough and (
            operation == "getiter" or (operation == "getitem" and node.index.name not in self.known)
        ):
            node.value = yield from self._call(sequences.UNIFORM, node.value)
        return node

    def _attribute(self, variable: Any) -> tuple[Any, str]:
        """The block and the name of the attribute that a variable was read from, if it was."""
        source = self.flow.origin(variable)
        owner = self.known.get(source.value.name) if operation_of(source) == "getattr" else None
        return (
            (owner, source.attr)
            if isinstance(owner, BlockType) and source.attr in owner.slots
            else (None, "")
        )

    def _note_item(self, container: Any, item: Any) -> Iterator[Any]:
        """A list of integers on a block may get a float."""
        owner, name = self._attribute(container)
        if owner:
            yield from self._call(owner.item_notice(name), item)

    def _puts_array_back(self, statement: Any) -> bool:
        """Whether this ends `self.layers[k] -= ...` on a list of arrays, and so changes nothing."""
        owner, name = self._attribute(statement.target)
        kind = owner and owner.held_type(owner.slots[name])
        update = self.flow.origin(statement.value)
        if not isinstance(kind, types.BaseTuple) or operation_of(update) != "inplace_binop":
            return False
        is_item = update.lhs.is_temp and operation_of(self.flow.origin(update.lhs)) == "getitem"
        return is_item and all(isinstance(item, types.Array) for item in kind)

    def _load(self, value: Any, original: Any, loc: Any) -> Any:
        constant = self.unit.constant(value)
        if constant is value and not isinstance(original, ir.Expr):
            return original
        return ir.Const(constant, loc) if constant is None else ir.Global("constant", constant, loc)

    def _rewrite_call(self, node: Any) -> Statements:
        callee, arguments = self.flow.callee(node), list(node.args)
        if node.vararg:
            return node
        if (owner := self._owner_of_dot(node)) is not None:
            return (yield from self._call_numpy(np.dot, owner, *arguments))
        method = self.flow.definition(node.func)
        if operation_of(method) == "getattr" and method.attr in ("append", "insert") and arguments:
            yield from self._note_item(method.value, arguments[-1])
        if operation_of(method) == "getattr" and method.attr == "astype":
            yield from self._name_dtypes(node)
        if not is_library(callee):
            return node
        if callee is round and len(arguments) == 2:
            rounding = functions.round_python if self.is_python(arguments[0]) else functions.round_either
            return (yield from self._call(self.unit.constant(rounding), *arguments))
        keywords = dict(node.kws)
        if callee is zip and "strict" in keywords:
            for other in arguments[1:]:
                yield from self._call(
                    self.unit.constant(functions.check_zip), keywords["strict"], arguments[0], other
                )
            node.kws = []
        elif callee is enumerate and "start" in keywords:
            arguments, node.kws = [*arguments, keywords["start"]], []
        elif callee in (min, max) and len(arguments) == 1:
            chosen = sequences.smallest if callee is min else sequences.largest
            node.func = yield from self._hold(ir.Global("operation", self.unit.constant(chosen), node.loc))
        elif callee is abs and self.is_thorough:
            return (yield from self._call(operands.LIKE_OPERAND, (yield from self._hold(node)), *arguments))
        for index, argument in enumerate(arguments):
            if conversion := self._conversion(callee, index, argument):
                arguments[index] = yield from self._call(conversion, argument)
        node.args = arguments
        if is_numpy_function(callee):
            yield from self._name_dtypes(node)
        return node

    def _name_dtypes(self, node: Any) -> Iterator[Any]:
        """Numba takes `np.float64` as a dtype, but not always `float`."""

        def converted(argument: Any) -> Statements:
            kind = self.known.get(argument.name)
            if not any(kind is each for each in DTYPES):
                return argument
            return (yield from self._hold(ir.Global("dtype", DTYPES[kind].type, node.loc)))

        node.args, node.kws = list(node.args), list(node.kws)
        for index, argument in enumerate(node.args):
            node.args[index] = yield from converted(argument)
        for index, (name, argument) in enumerate(node.kws):
            node.kws[index] = name, (yield from converted(argument))

    def _conversion(self, callee: Any, index: int, argument: Any) -> Any:
        """What an argument of one of Python's or NumPy's functions must pass through."""
        if callee is float:
            return operands.REAL
        if is_numpy_function(callee):
            if callee in sequences.JOINING:
                return None if index else sequences.AS_PIECES
            # A conversion keeps Numba from merging a ufunc with the arithmetic in its argument.
            is_computed = operation_of(self.flow.definition(argument)) in ("binop", "unary", "call")
            is_skipped = isinstance(callee, np.ufunc) and is_computed and not self.is_thorough
            is_constant = not isinstance(self.known.get(argument.name, ()), tuple | list)
            return (
                None if is_skipped or is_constant or callee in sequences.TAKING_SHAPES else sequences.AS_ARRAY
            )
        if not self.is_thorough:
            return None
        if callee in (int, complex, round, range) or is_math_function(callee):
            return operands.WIDE
        return sequences.UNIFORM if callee in (zip, enumerate, list) else None

    def _call_numpy(self, function: Any, *arguments: Any) -> Statements:
        arrays = []
        for argument in arguments:
            arrays.append((yield from self._call(sequences.AS_ARRAY, argument)))
        return (yield from self._call(self.unit.constant(function), *arrays))

    def _owner_of_dot(self, node: Any) -> Any:
        """The `a` of a call `a.dot(b)`, which Numba would send to BLAS."""
        method = self.flow.definition(node.func)
        if node.kws or operation_of(method) != "getattr" or method.attr != "dot":
            return None
        is_other = node.func.name in self.known or isinstance(self.known.get(method.value.name), BlockType)
        return None if is_other else method.value

    def _rewrite_operator(self, node: Any, is_whole_power: bool) -> Statements:
        function, is_in_place = operator_of(node), node.op == "inplace_binop"
        given = left, right = node.lhs, node.rhs
        constant = self.known.get(right.name)
        is_number = type(constant) in (int, float)
        if function is operator.matmul and not is_in_place:
            return (yield from self._call_numpy(np.matmul, left, right))
        numpy = None
        if self.is_thorough and function in UFUNCS:
            are_python = self.is_python(left), self.is_python(right)
            numpy = operands.NumpyOperator(function, are_python, is_in_place=is_in_place)
            left = yield from self._call(numpy.left, *given)
            right = yield from self._call(numpy.right, *given)
        is_real_power = function is operator.pow and not (is_whole_power or (is_number and constant >= 0))  # type: ignore[operator]
        if function in DIVISIONS and not (is_number and constant != 0):
            right = yield from self._call(operands.NONZERO, right)
        elif is_real_power:
            right = yield from self._call(operands.EXPONENT, left, right)
        if is_in_place and not is_number:
            right = yield from self._call(operands.UPDATE, left, right)
        result = ir.Expr(node.op, node.loc, **(node._kws | {"lhs": left, "rhs": right}))
        if is_real_power:
            result = yield from self._call(operands.EXACT_POWER, (yield from self._hold(result)), *given)
        if numpy:
            result = yield from self._call(numpy.result, (yield from self._hold(result)), *given)
        return result

    def guard_unassigned_variables(self) -> None:
        """Make it fail to read a variable that no branch has assigned yet. Numba would read zero."""
        first = self.blocks[min(self.blocks)]
        flags = {
            name: self.scope.redefine("assigned", first.loc) for name in sorted(maybe_unassigned(self.blocks))
        }

        def guarded(statement: Any) -> Iterator[Any]:
            for variable in read_by(statement):
                if variable.name in flags:
                    yield from self._call(operands.NONZERO, flags[variable.name])
            yield statement
            if isinstance(statement, ir.Assign) and statement.target.name in flags:
                yield ir.Assign(ir.Const(1, statement.loc), flags[statement.target.name], statement.loc)

        for block in self.blocks.values() if flags else ():
            block.body = [new for old in block.body for new in guarded(old)]
        first.body[:0] = [ir.Assign(ir.Const(0, first.loc), flag, first.loc) for flag in flags.values()]

    def _hold(self, node: Any) -> Statements:
        if isinstance(node, ir.Var):
            return node
        variable = self.scope.redefine("$fmuloop", self.loc)
        yield ir.Assign(node, variable, self.loc)
        return variable

    def _call(self, operation: Any, *arguments: Any) -> Statements:
        callee = yield from self._hold(ir.Global("operation", operation, self.loc))
        return (yield from self._hold(ir.Expr.call(callee, list(arguments), (), self.loc)))
