"""A Numba pass that rewrites a function before it is typed, so that it means what it does in Python."""

import operator
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numba.core import analysis, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

from fmuloop.blocks.compiled import constants, operands
from fmuloop.blocks.compiled.block_type import BlockType, assignment
from fmuloop.blocks.compiled.values import TypedConstant
from fmuloop.blocks.layout import BlockRecord, Constant

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_NAMED_FLOATS = ("inf", "+inf", "-inf", "Inf", "-Inf", "nan", "NaN")


@register_pass(mutates_CFG=False, analysis_only=False)
class Rewrite(FunctionPass):  # type: ignore[misc]
    _name = "fmuloop_rewrite"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        _simplify_raises(blocks)
        rewriter = _Rewriter(state.library.unit, blocks, state.args)
        for label in ir_utils.find_topo_order(blocks):
            blocks[label].body = [new for old in blocks[label].body for new in rewriter.rewrite(old)]
        rewriter.guard_unassigned_variables()
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


def _simplify_raises(blocks: dict[int, Any]) -> None:
    """Raise as soon as nothing else can follow. The replay gives the message, which Numba could not."""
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


def _maybe_unassigned(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path from the function's start reads before it assigns them."""
    variables = analysis.compute_use_defs(blocks)
    live: dict[int, set[str]] = variables.usemap
    order = ir_utils.find_topo_order(blocks)[::-1]
    changed = True
    while changed:
        changed = False
        for label in order:
            for successor in blocks[label].terminator.get_targets():
                if more := live[successor] - variables.defmap[label] - live[label]:
                    live[label] |= more
                    changed = True
    return {name for name in live[min(blocks)] if not name.startswith("$")}


class _Rewriter:
    def __init__(self, unit: Any, blocks: dict[int, Any], arguments: tuple[Any, ...]) -> None:
        self.unit, self.blocks, self.arguments = unit, blocks, arguments
        self.scope = blocks[min(blocks)].scope
        self.definitions = ir_utils.build_definitions(blocks)
        self.known: dict[str, Any] = {}
        """The variables that have one value throughout: a Python object, or the type of a block."""

    def rewrite(self, statement: Any) -> Iterator[Any]:
        if isinstance(statement, ir.SetAttr):
            operation = TypedConstant(assignment(statement.attr, is_update=self._is_update(statement)))
            yield from self._call(
                operation, [statement.target, statement.value], self._temporary(statement.loc)
            )
        elif not isinstance(statement, ir.Assign):
            yield statement
        elif (value := self._evaluate(statement.value)) is not constants.UNKNOWN:
            if len(self.definitions[statement.target.name]) == 1:
                self.known[statement.target.name] = value
            if not isinstance(value, BlockType) and not isinstance(statement.value, ir.Var):
                statement.value = self._load(value, statement.value, statement.loc)
            yield statement
        elif getattr(statement.value, "op", None) in ("binop", "inplace_binop"):
            yield from self._rewrite_operator(statement)
        elif getattr(statement.value, "op", None) == "unary" and statement.value.fn is operator.invert:
            statement.value.value = yield from self._filter(operands.INVERTIBLE, statement.value.value)
            yield statement
        elif (argument := self._argument_of_float(statement.value)) is not None:
            statement.value.args = [(yield from self._filter(operands.REAL, argument))]
            yield statement
        elif (owner := self._owner_of_dot(statement.value)) is not None:
            yield from self._call(
                self.unit.constant(np.dot), [owner, *statement.value.args], statement.target
            )
        else:
            yield statement

    def _is_update(self, statement: Any) -> bool:
        """Whether this assignment ends a `self.name += value`, which leaves an array where it is."""
        [update, *others] = self.definitions[statement.value.name] or [None]
        if others or getattr(update, "op", None) != "inplace_binop" or not update.lhs.is_temp:
            return False
        [source, *others] = self.definitions[update.lhs.name] or [None]
        is_field = not others and getattr(source, "op", None) == "getattr"
        return is_field and (source.value.name, source.attr) == (statement.target.name, statement.attr)

    def _argument_of_float(self, node: Any) -> Any:
        """The `x` of a call `float(x)`."""
        is_float = getattr(node, "op", None) == "call" and self.known.get(node.func.name) is float
        return node.args[0] if is_float and len(node.args) == 1 else None

    def _owner_of_dot(self, node: Any) -> Any:
        """The `a` of a call `a.dot(b)`, which Numba would send to BLAS."""
        if getattr(node, "op", None) != "call" or node.kws or node.vararg:
            return None
        [callee, *others] = self.definitions[node.func.name] or [None]
        if others or getattr(callee, "op", None) != "getattr" or callee.attr != "dot":
            return None
        is_other = node.func.name in self.known or isinstance(self.known.get(callee.value.name), BlockType)
        return None if is_other else callee.value

    def _evaluate(self, node: Any) -> Any:
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return node.value
        if isinstance(node, ir.Var):
            return self.known.get(node.name, constants.UNKNOWN)
        if isinstance(node, ir.Arg):
            kind = self.arguments[node.index]
            return kind if isinstance(kind, BlockType) else constants.UNKNOWN
        if (argument := self._argument_of_float(node)) is not None:
            text = self.known.get(argument.name)
            return float(text) if type(text) is str and text in _NAMED_FLOATS else constants.UNKNOWN
        if (
            not isinstance(node, ir.Expr)
            or node.op not in ("getattr", "getitem")
            or node.value.name not in self.known
        ):
            return constants.UNKNOWN
        owner = self.known[node.value.name]
        if node.op == "getitem":
            return constants.item(owner, self.known.get(node.index.name, constants.UNKNOWN))
        if not isinstance(owner, BlockType):
            return constants.attribute(owner, node.attr)
        # Knowing a block's constants this early lets Numba prune `if self.limit is not None`.
        form = getattr(owner.find(node.attr), "form", None)
        if isinstance(form, BlockRecord) and form.kind is not tuple:
            return self.unit.block_type(form)
        return form.value if isinstance(form, Constant) else constants.UNKNOWN

    def _load(self, value: Any, original: Any, loc: Any) -> Any:
        constant = self.unit.constant(value)
        if constant is value and not isinstance(original, ir.Expr):
            return original
        return ir.Const(constant, loc) if constant is None else ir.Global("constant", constant, loc)

    def _rewrite_operator(self, statement: Any) -> Iterator[Any]:
        expression = statement.value
        function = expression.immutable_fn if expression.op == "inplace_binop" else expression.fn
        right = self.known.get(expression.rhs.name)
        is_number = type(right) in (int, float)
        if function is operator.matmul and expression.op == "binop":
            yield from self._call(
                self.unit.constant(np.matmul), [expression.lhs, expression.rhs], statement.target
            )
            return
        if function in DIVISIONS and not (is_number and right != 0):
            expression.rhs = yield from self._filter(operands.NONZERO, expression.rhs)
        elif function is operator.pow and not (is_number and right >= 0):  # type: ignore[operator]
            expression.rhs = yield from self._filter(operands.REAL, expression.rhs)
        if expression.op == "inplace_binop" and not is_number:
            expression.rhs = yield from self._filter(operands.UPDATE, expression.lhs, expression.rhs)
        yield statement

    def _filter(self, operation: TypedConstant, *arguments: Any) -> Generator[Any, None, Any]:
        """The statements of a call. Returns the variable that holds its result."""
        result = self._temporary(arguments[-1].loc)
        yield from self._call(operation, list(arguments), result)
        return result

    def guard_unassigned_variables(self) -> None:
        """Make it fail to read a variable that no branch has assigned yet. Numba would read zero."""
        unassigned = _maybe_unassigned(self.blocks)
        first = self.blocks[min(self.blocks)]
        flags = {name: self.scope.redefine("assigned", first.loc) for name in sorted(unassigned)}

        def guarded(statement: Any) -> Iterator[Any]:
            is_assignment = isinstance(statement, ir.Assign)
            source = statement.value if is_assignment else statement
            read = source.list_vars() if isinstance(source, ir.Inst) else [source]
            for variable in read:
                if isinstance(variable, ir.Var) and variable.name in flags:
                    yield from self._filter(operands.NONZERO, flags[variable.name])
            yield statement
            if is_assignment and statement.target.name in flags:
                yield ir.Assign(ir.Const(1, statement.loc), flags[statement.target.name], statement.loc)

        for block in self.blocks.values() if flags else ():
            block.body = [new for old in block.body for new in guarded(old)]
        first.body[:0] = [ir.Assign(ir.Const(0, first.loc), flag, first.loc) for flag in flags.values()]

    def _temporary(self, loc: Any) -> Any:
        return self.scope.redefine("$fmuloop", loc)

    def _call(self, operation: TypedConstant, arguments: list[Any], result: Any) -> Iterator[Any]:
        loc = result.loc
        callee = self._temporary(loc)
        yield ir.Assign(ir.Global("operation", operation, loc), callee, loc)
        yield ir.Assign(ir.Expr.call(callee, arguments, (), loc), result, loc)
