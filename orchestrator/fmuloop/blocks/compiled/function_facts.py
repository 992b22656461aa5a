"""What the rewriting needs to know about a function: its constants, and which values need special care."""

import operator
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core import ir, ir_utils

from fmuloop.blocks.compiled import constants
from fmuloop.blocks.compiled.block_type import BlockType
from fmuloop.blocks.compiled.dataflow import (
    OPERATORS,
    Dataflow,
    operation_of,
    operator_of,
)
from fmuloop.blocks.compiled.values import TypedConstant, Unusable
from fmuloop.blocks.forms import Constant, Scalar
from fmuloop.blocks.objects import is_library

_NAMED_FLOATS = ("inf", "+inf", "-inf", "Inf", "-Inf", "nan", "NaN")


class FunctionFacts:
    def __init__(self, unit: Any, blocks: dict[int, Any], arguments: tuple[Any, ...], scope: Any) -> None:
        self.unit, self.blocks, self.arguments, self.globals = unit, blocks, arguments, scope
        self.is_thorough: bool = unit.active.is_thorough
        self.known: dict[str, Any] = {}
        """The variables that have one value throughout: a Python object, or the type of a block."""
        self.values: dict[int, Any] = {}
        """The same for each assignment, by its id."""
        self.flow = Dataflow(blocks, self.known)
        assignments = [
            each for label in ir_utils.find_topo_order(blocks) for each in blocks[label].find_insts(ir.Assign)
        ]
        for statement in assignments:
            if (value := self._evaluate(statement.value)) is not constants.UNKNOWN:
                self.values[id(statement)] = value
                if self.flow.definition(statement.target) is not None:
                    self.known[statement.target.name] = value
        self.python_numbers = self.flow.python_numbers(self._is_python_source)
        self.too_late = self.flow.computed_too_late(self._may_change_arrays)
        lists = [
            each for each in assignments if operation_of(each.value) == "build_list" and each.value.items
        ]
        self.as_tuples = {each.target.name for each in lists if self.flow.is_only_for_numpy(each.target)}
        self.matrices: set[str] = set()
        for each in lists if self.is_thorough else ():
            if each.target.name not in self.as_tuples and (rows := self.flow.mixed_rows(each.value)):
                self.matrices.add(each.target.name)
                self.as_tuples |= {each.target.name, *(row.name for row in rows)}
        self.float_lists = {  # as in `self.errors = [0, 0]`, where other steps store floats
            each.value.name
            for block in blocks.values()
            for each in block.find_insts(ir.SetAttr)
            if isinstance(owner := self.known.get(each.target.name), BlockType)
            and each.attr in owner.slots
            and owner.held_type(owner.slots[each.attr]) == types.List(types.float64)
        }
        self.none_tests = {  # the attribute that is read for `self.last is None`
            each.value.lhs.name
            for each in assignments
            if operation_of(each.value) == "binop"
            and each.value.fn in (operator.is_, operator.is_not)
            and self.known.get(each.value.rhs.name, ...) is None
            and self._may_be_absent(each.value.lhs)
        }
        self.whole_powers = {
            id(each)
            for each in assignments
            if operation_of(each.value) in OPERATORS
            and operator_of(each.value) is operator.pow
            and operation_of(self.flow.definition(each.value.rhs)) != "unary"  # as in `2 ** -bits`
            and self.flow.is_used_as_integer(each.target)
        }

    def _evaluate(self, node: Any) -> Any:
        operation = operation_of(node)
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return node.value
        if isinstance(node, ir.Var):
            return self.known.get(node.name, constants.UNKNOWN)
        if isinstance(node, ir.Arg):
            kind = self.arguments[node.index]
            return kind if isinstance(kind, BlockType) else constants.UNKNOWN
        if operation == "make_function":  # one that Numba could not inline
            if node.closure is None and node.defaults is None:
                return FunctionType(node.code, self.globals)
            return TypedConstant(
                Unusable("compiled code cannot pass on a function that uses local variables")
            )
        if self.flow.callee(node) is float and len(node.args) == 1:
            text = self.known.get(node.args[0].name)
            return float(text) if type(text) is str and text in _NAMED_FLOATS else constants.UNKNOWN
        if operation not in ("getattr", "getitem") or node.value.name not in self.known:
            return constants.UNKNOWN
        owner = self.known[node.value.name]
        if operation == "getitem":
            return constants.item(owner, self.known.get(node.index.name, constants.UNKNOWN))
        if not isinstance(owner, BlockType):
            return constants.attribute(owner, node.attr)
        # Knowing a block's constants this early lets Numba prune `if self.limit is not None`.
        if (slot := owner.slots.get(node.attr)) is None:
            found = owner.of_class.get(node.attr, constants.UNKNOWN)
            return constants.UNKNOWN if isinstance(found, FunctionType | property) else found
        if isinstance(slot.form, Constant):
            return slot.form.value
        is_block = not isinstance(slot.form, Scalar) and isinstance(owner.held_type(slot), BlockType)
        return owner.held_type(slot) if is_block else constants.UNKNOWN

    def _may_be_absent(self, variable: Any) -> bool:
        node = self.flow.definition(variable) if variable.is_temp else None
        owner = self.known.get(node.value.name) if node and operation_of(node) == "getattr" else None
        slot = owner.slots.get(node.attr) if node and isinstance(owner, BlockType) else None
        return bool(slot and getattr(slot.form, "may_be_absent", False))

    def _is_python_source(self, node: Any) -> bool:
        if isinstance(node, ir.Arg):
            return bool(self.unit.active.is_step)
        if operation_of(node) != "getattr" or not isinstance(
            owner := self.known.get(node.value.name), BlockType
        ):
            return isinstance(node, ir.Const)
        is_number = isinstance(getattr(owner.slots.get(node.attr), "form", None), Scalar)
        return is_number and node.attr not in (*self.unit.usage.assigned, *(self.unit.numpy_names or ()))

    def is_python(self, variable: Any) -> bool:
        return self.unit.numpy_names is None or variable.name in self.python_numbers

    def _may_change_arrays(self, statement: Any) -> bool:
        node: Any = statement.value if isinstance(statement, ir.Assign) else None
        if operation_of(node) == "getattr":
            owner = self.known.get(node.value.name)
            return isinstance(owner, BlockType) and type(owner.of_class.get(node.attr)) is property
        if operation_of(node) == "call":
            callee = self.flow.callee(node)
            has_output = isinstance(callee, np.ufunc) and len(node.args) + len(node.kws) > callee.nin
            return has_output or not is_library(callee)
        return isinstance(statement, ir.SetItem | ir.SetAttr) or operation_of(node) == "inplace_binop"
