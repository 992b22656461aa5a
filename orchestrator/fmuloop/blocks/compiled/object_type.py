"""What blocks, helper objects and random generators share in compiled code: attributes and methods."""

from types import FunctionType
from typing import Any

from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from fmuloop._support.errors import suggest
from fmuloop.blocks.compiled.values import CallPlan, Operation, TypedConstant, refusal, unique
from fmuloop.blocks.objects import class_attributes, is_frozen


class ObjectType(types.Callable):  # type: ignore[misc]
    """A subclass says where the instance's own attributes are stored."""

    def __init__(self, unit: Any, python_class: type) -> None:
        super().__init__(unique(python_class.__name__))
        self.unit, self.python_class = unit, python_class
        self.of_class = class_attributes(python_class)
        self._methods: dict[str, Operation] = {}

    def own_names(self) -> list[str]:
        return []

    def plan_read_own(self, name: str) -> CallPlan:
        raise NotImplementedError

    def plan_assign_own(self, name: str, given: Any) -> CallPlan:
        raise refusal(f"compiled code cannot assign to {name} of a {self.python_class.__name__}")

    def plan_read(self, name: str) -> CallPlan:
        """How to get `object.name`, from a list with the object's value."""
        if name in self.own_names():
            return self.plan_read_own(name)
        if name not in self.of_class:
            raise refusal(self.missing(name))
        found = self.of_class[name]
        if type(found) is property:
            getter: CallPlan = self.unit.planner(found.fget)([self], {})
            return getter
        if not isinstance(found, FunctionType):
            constant: CallPlan = self.unit.plan_constant(found)
            return constant
        if name not in self._methods:
            self._methods[name] = Operation(name, self.unit.planner(found), receiver=self, is_function=True)
        return CallPlan(self._methods[name], lambda lower, values: lower.shared(self, values[0]))

    def missing(self, name: str) -> str:
        advice = suggest(name, self.own_names()).rstrip(".")
        return f"{self.python_class.__name__} has no attribute {name} ({advice})"

    def call_method(self) -> Operation:
        method = self.plan_read("__call__").result if "__call__" in self.of_class else None
        if not isinstance(method, Operation):
            raise refusal(f"a {self.python_class.__name__} cannot be called")
        return method

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return self.call_method().get_call_type(context, arguments, keywords)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        raise refusal("compiled code cannot pass an object to this function")


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = ObjectType

    def generic_resolve(self, owner: ObjectType, name: str) -> Any:
        return owner.plan_read(name).result


def assignment(name: str) -> TypedConstant:
    """What stands for `target.name = value`."""

    def plan(arguments: list[Any], keywords: dict[str, Any]) -> CallPlan:
        owner, value = arguments
        if not isinstance(owner, ObjectType):
            raise refusal("compiled code can assign only to attributes of blocks and plain objects")
        found = owner.of_class.get(name)
        if is_frozen(owner.python_class) or (type(found) is property and not found.fset):
            raise refusal(f"{name} of a {owner.python_class.__name__} cannot be assigned")
        if type(found) is property:
            setter: CallPlan = owner.unit.planner(found.fset)(arguments, {})
            return setter
        return owner.plan_assign_own(name, types.unliteral(value))

    return TypedConstant(Operation(f"assign {name}", plan))
