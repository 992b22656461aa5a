"""Type a function, and collect all that keeps it from being compiled faithfully."""

import operator
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, ir, typeinfer
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NopythonTypeInference

from fmuloop.blocks.compiled.dataflow import OPERATORS, operation_of, operator_of
from fmuloop.blocks.compiled.numbers import UFUNCS, is_narrow, is_number, is_sum_of_booleans, narrows
from fmuloop.blocks.compiled.object_type import ObjectType
from fmuloop.blocks.compiled.values import UNTYPED, Operation, Unusable, current_unit, refusal

_SAFE_WITH_NARROW_NUMBERS = {
    *(len, bool, zip, enumerate, slice, "array.astype", "array.copy", "array.reshape", "array.ravel"),
    *(np.zeros_like, np.ones_like, np.empty_like, np.copy, np.roll),
}


class TypingErrors(Exception):
    """All of one function's."""

    def __init__(self, found: list[Exception]) -> None:
        super().__init__()
        self.found = found


class TypesOnly(Exception):
    """Ends a compilation whose code would be discarded, because some attribute's type has changed."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckedTyping(NopythonTypeInference):  # type: ignore[misc]
    _name = "fmuloop_typing"

    def run_pass(self, state: Any) -> bool:
        unit = current_unit()
        try:
            super().run_pass(state)
        except errors.TypingError as error:
            raise TypingErrors(_all_errors(state) or [error]) from None
        except AssertionError as error:
            raise TypingErrors([_keyword_refusal(error)]) from None
        if unit.types_have_changed:
            raise TypesOnly(state.return_type)
        if any(kind is UNTYPED for kind in state.args):
            raise TypingErrors([refusal(UNTYPED.name)])
        if unit.active.is_users:
            checker = _Checker(state.typemap, unit.active.is_thorough)
            if found := [
                refusal(why, each.loc) for each in _statements(state) for why in checker.check(each)
            ]:
                raise TypingErrors(found)
        return True


def _keyword_refusal(error: AssertionError) -> Exception:
    """Many of Numba's functions refuse keyword arguments with `assert not kws`."""
    if "not kws" not in (traceback.extract_tb(error.__traceback__)[-1].line or ""):
        raise error
    calls = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    call = next(each for each in calls if isinstance(each, typeinfer.CallConstraint))
    return refusal("compiled code takes no keyword arguments in this call", call.loc)


def _statements(state: Any) -> Iterator[Any]:
    return (statement for block in state.func_ir.blocks.values() for statement in block.body)


def _all_errors(state: Any) -> list[Exception]:
    """Numba finds them all but raises only the first, and skips a call whose arguments have no type."""
    warnings = errors.WarningsFixer(errors.NumbaWarning)  # type: ignore[attr-defined]
    inferer = typeinfer.TypeInferer(state.typingctx, state.func_ir, warnings)
    for index, (name, kind) in enumerate(zip(state.func_ir.arg_names, state.args, strict=True)):
        inferer.seed_argument(name, index, kind)
    inferer.build_constraint()
    found: list[Exception] = inferer.propagate(raise_errors=False) or []

    def type_of(variable: Any) -> Any:
        return inferer.typevars[variable.name].type or UNTYPED

    for call in (each.value for each in _statements(state) if isinstance(each, ir.Assign)):
        if operation_of(call) != "call" or call.vararg or not found:
            continue
        callee, arguments = type_of(call.func), list(map(type_of, call.args))
        keywords = {name: type_of(variable) for name, variable in call.kws}
        if UNTYPED not in (*arguments, *keywords.values()):
            continue
        if isinstance(callee, Unusable):
            found.append(errors.TypingError(callee.name, call.loc))
        elif isinstance(callee, ObjectType) or (isinstance(callee, Operation) and callee.is_function):
            try:
                callee.get_call_type(state.typingctx, arguments, keywords)
            except errors.TypingError as error:
                found.append(errors.TypingError(str(error), call.loc))
    return found


class _Checker:
    """Finds what Numba would compile, but with another meaning than in Python."""

    def __init__(self, typemap: Any, is_thorough: bool) -> None:
        self._typemap, self._is_thorough = typemap, is_thorough

    def _type(self, variable: Any) -> Any:
        return types.unliteral(self._typemap[variable.name])

    def check(self, statement: Any) -> Iterator[str]:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            yield from self._check_item(statement.target, statement.value, index)
        if not isinstance(statement, ir.Assign):
            return
        node, operation, result = statement.value, operation_of(statement.value), self._type(statement.target)
        if isinstance(node, ir.Var):
            yield from self._check_merge([node], result)
        elif operation == "phi":
            yield from self._check_merge([v for v in node.incoming_values if isinstance(v, ir.Var)], result)
        elif operation == "cast":
            yield from self._check_merge([node.value], result)
        elif operation == "build_list" and isinstance(result, types.List):
            yield from self._check_merge(node.items, result.dtype)
        elif operation == "getattr" and isinstance(owner := self._type(node.value), ObjectType):
            if (
                isinstance(result, types.List)
                and (held := owner.plan_read(node.attr).result).dtype != result.dtype
            ):
                yield f"{node.attr} holds {held.dtype} values, and gets {result.dtype}; start it with floats"
        elif operation == "call":
            yield from self._check_call(self._typemap[node.func.name], node.args)
        elif operation in (*OPERATORS, "unary"):
            yield from self._check_operator(node)

    def _check_merge(self, variables: Any, merged: Any) -> Iterator[str]:
        for kind in map(self._type, variables):
            if is_number(kind) and kind != merged and (is_narrow(kind) or is_narrow(merged)):
                yield f"a value is both {kind} and {merged} here; convert it to one type"
            elif isinstance(kind, types.List) and kind.dtype != getattr(merged, "dtype", kind.dtype):
                yield f"a list holds either {kind.dtype} or {merged.dtype} here; write its numbers as floats"

    def _check_operator(self, node: Any) -> Iterator[str]:
        function = operator_of(node)
        operands = [node.value] if node.op == "unary" else [node.lhs, node.rhs]
        kinds = list(map(self._type, operands))
        if node.fn in (operator.contains, operator.iadd):
            yield from self._check_item(node.lhs, node.rhs)
        if node.op == "inplace_binop" and isinstance(kinds[0], types.Array) and not kinds[0].mutable:
            yield READ_ONLY
        is_delicate = any(map(is_narrow, kinds)) or is_sum_of_booleans(function, kinds)
        if is_delicate and not self._is_thorough and (function in UFUNCS or node.op == "unary"):
            yield "this needs NumPy's rules"

    def _check_call(self, callee: Any, arguments: Any) -> Iterator[str]:
        function, kinds = getattr(callee, "typing_key", None), list(map(self._type, arguments))
        owner = getattr(callee, "this", None)
        if isinstance(owner, types.List | types.Set) and function != "list.pop":
            yield from (why for item in arguments[-1:] for why in self._check_narrowing(item, owner))
        if function is range and any(isinstance(kind, types.Float) for kind in kinds):
            yield "range takes integers, not floats"
        narrow = next(filter(is_narrow, (owner, *kinds)), None)
        if narrow is None or isinstance(callee, types.NumberClass | Operation | ObjectType):
            return
        is_exact = function is abs and self._is_thorough
        is_alike = (function in (min, max) or isinstance(function, np.ufunc)) and len(set(kinds)) == 1
        keeps_type = is_alike and (
            function in (min, max) or isinstance(getattr(narrow, "dtype", narrow), types.Float)
        )
        if not (is_exact or keeps_type or function in _SAFE_WITH_NARROW_NUMBERS):
            name = getattr(function, "__name__", function)
            yield f"compiled code has no {name} for {narrow}; convert it first"

    def _check_item(self, container: Any, item: Any, key: Any = None) -> Iterator[str]:
        kind = self._type(container)
        if isinstance(kind, types.List | types.Set):
            yield from self._check_narrowing(item, kind)
            yield from self._check_narrowing(item, kind.dtype)
        elif isinstance(kind, types.DictType):
            yield from self._check_narrowing(item, kind.value_type)
            if key is not None:
                yield from self._check_narrowing(key, kind.key_type)

    def _check_narrowing(self, variable: Any, taken: Any) -> Iterator[str]:
        """Numba gives a list one type, and would cut 0.5 to 0 to put it into `[0, 0]` or find it there."""
        if narrows(given := self._type(variable), taken):
            held = getattr(taken, "dtype", taken)
            yield f"{given} would be cut to {held} here; start a list with floats, as in [0.0]"


READ_ONLY = "compiled code cannot change in place an array that is a constant, or that setup left shared"
