"""Facts about the variables of a function in Numba's IR, found before their types are known."""

import cmath
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import analysis, ir, ir_utils

from fmuloop.blocks.objects import is_library

OPERATORS = ("binop", "inplace_binop")

_INTEGER_OPERATORS = {
    *(operator.mod, operator.floordiv, operator.lshift, operator.rshift),
    *(operator.and_, operator.or_, operator.xor),
}
_ARITHMETIC = {operator.add, operator.sub, operator.mul, operator.neg, operator.pos, operator.pow}
_CONVERSIONS = (int, float, complex, bool, len, range)


def operation_of(node: Any) -> str | None:
    return node.op if isinstance(node, ir.Expr) else None


def operator_of(node: Any) -> Any:
    return node.immutable_fn if node.op == "inplace_binop" else node.fn


def is_numpy_function(value: Any) -> bool:
    if not is_library(value) or not callable(value) or isinstance(value, type):
        return False
    return (getattr(value, "__module__", None) or "numpy").startswith("numpy")


def is_math_function(value: Any) -> bool:
    return getattr(value, "__self__", None) in (math, cmath) if is_library(value) else False


class Dataflow:
    """`known` has the values of the variables that are constants. Build it before any statement changes."""

    def __init__(self, blocks: dict[int, Any], known: dict[str, Any]) -> None:
        self._blocks, self._known = blocks, known
        self._definitions = ir_utils.build_definitions(blocks)
        self._uses: dict[str, list[Any]] = defaultdict(list)
        for block in blocks.values():
            for statement in block.body:
                for variable in read_by(statement):
                    self._uses[variable.name].append(statement)

    def definition(self, variable: Any) -> Any:
        """The expression that gives a variable its only value, or None."""
        found = self._definitions[variable.name]
        return found[0] if len(found) == 1 else None

    def origin(self, variable: Any) -> Any:
        """As `definition`, but through any copies of the variable."""
        found = self.definition(variable)
        return self.origin(found) if isinstance(found, ir.Var) else found

    def callee(self, node: Any) -> Any:
        return self._known.get(node.func.name) if operation_of(node) == "call" else None

    def is_only_for_numpy(self, variable: Any, seen: frozenset[str] = frozenset()) -> bool:
        """Whether NumPy alone gets this list, so that a tuple would do as well."""

        def is_by_numpy(use: Any) -> bool:
            node = use.value if isinstance(use, ir.Assign) else None
            if isinstance(node, ir.Var) or operation_of(node) in ("build_list", "build_tuple"):
                return self.is_only_for_numpy(use.target, seen | {variable.name})
            if operation_of(node) == "binop":
                return operator_of(node) is operator.matmul
            return is_numpy_function(self.callee(node))

        uses = self._uses[variable.name]
        is_plain = variable.name not in seen and self.definition(variable) is not None
        return is_plain and bool(uses) and all(map(is_by_numpy, uses))

    def mixed_rows(self, node: Any) -> list[Any]:
        """The rows of a literal such as `[[1, dt], [0, 1]]`, which Numba could not give one type."""
        rows = [self.definition(item) for item in node.items]
        if any(operation_of(row) != "build_list" for row in rows):
            return []
        kinds = {all(type(self._known.get(item.name)) is int for item in row.items) for row in rows}
        return list(node.items) if len(kinds) == 2 else []

    def is_used_as_integer(self, variable: Any) -> bool:
        """Whether the value reaches an operation that needs all of an integer's digits."""
        waiting, seen = [variable.name], set()
        while waiting:
            seen.add(name := waiting.pop())
            for use in self._uses[name]:
                node = use.value if isinstance(use, ir.Assign) else use
                operation = operation_of(node)
                function = operator_of(node) if operation in (*OPERATORS, "unary") else None
                is_index = (operation == "getitem" or isinstance(use, ir.SetItem)) and node.index.name == name
                if function in _INTEGER_OPERATORS or is_index or self.callee(node) in (range, divmod):
                    return True
                if (isinstance(node, ir.Var) or function in _ARITHMETIC) and use.target.name not in seen:
                    waiting.append(use.target.name)
        return False

    def python_numbers(self, is_python_source: Callable[[Any], bool]) -> set[str]:
        """The variables that surely hold no NumPy number. The function judges arguments and attributes."""
        found = set(self._definitions)

        def is_python(node: Any) -> bool:
            operation, callee = operation_of(node), self.callee(node)
            if isinstance(node, ir.Var):
                return node.name in found
            if operation in (*OPERATORS, "unary", "getiter", "iternext", "pair_first"):
                return all(variable.name in found for variable in node.list_vars())
            if operation != "call":
                return is_python_source(node)
            if is_library(callee) and callee in (abs, min, max, round):
                return all(variable.name in found for variable in node.args)
            return is_math_function(callee) or (is_library(callee) and callee in _CONVERSIONS)

        while wrong := {
            name
            for name in found
            if not (
                type(self._known[name]) in (bool, int, float, complex)
                if name in self._known
                else all(map(is_python, self._definitions[name]))
            )
        }:
            found -= wrong
        return found

    def computed_too_late(self, may_change_arrays: Callable[[Any], bool]) -> set[str]:
        """The intermediate results that are used only after something else may have changed an array."""
        found = set()
        for block in self._blocks.values():
            pending: set[str] = set()
            for statement in block.body:
                pending -= {variable.name for variable in read_by(statement)}
                if may_change_arrays(statement):
                    found |= pending
                if isinstance(statement, ir.Assign) and statement.target.is_temp:
                    node = statement.value
                    if operation_of(node) in ("binop", "unary") or is_numpy_function(self.callee(node)):
                        pending.add(statement.target.name)
        return found


def read_by(statement: Any) -> Iterator[Any]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    variables = source.list_vars() if isinstance(source, ir.Inst) else [source]
    return (variable for variable in variables if isinstance(variable, ir.Var))


def maybe_unassigned(blocks: dict[int, Any]) -> set[str]:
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
