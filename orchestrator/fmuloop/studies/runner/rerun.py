"""Running a system again with other parameters. Setting it up anew takes as long as a short run does."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.blocks.program import Engine
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.plan import Plan
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.execution import Execution

MAX_BYTES_KEPT = 2**24


def seed_globals(seed: int) -> None:
    """A controller that draws from the global generators must not depend on the cases before it."""
    random.seed(seed)
    np.random.seed(seed)


class Rerunnable(Execution):
    """An execution that can go back to before its initialisation, and take other `values` there.

    That suits a parameter of an FMU, and one that a compiled block's `setup` does not read. The first time
    that a path changes, the outcome is compared with a fresh plan; so reuse changes no result.
    """

    def __init__(self, case: Case, engine: Engine, values: Mapping[str, Any]) -> None:
        super().__init__(case, engine)
        self._engine, self._values = engine, values
        self._proven: set[str] = set()
        can_rerun = all(each.program.engine == "compiled" for each in self.plan.blocks) and not any(
            each.model.capabilities(each.interface).canBeInstantiatedOnlyOncePerProcess
            for each in self.plan.fmus
        )
        self._free = {path for path, value in values.items() if can_rerun and self._holds(path, value)}
        if self._free and self.state_size > MAX_BYTES_KEPT:
            self._free = set()
        self._start = self.save_state() if self._free else None

    @property
    def is_worth_keeping(self) -> bool:
        return bool(self._free)

    def restart(self, case: Case, values: Mapping[str, Any]) -> bool:
        """After `close`. If it returns False, this object is of no more use."""
        if values.keys() != self._values.keys():
            return False
        changed = {path for path, value in values.items() if not _is_same(value, self._values[path])}
        if not (self._start and changed <= self._free):
            return False
        self.case = case
        self.reset(self._start)
        if self._take(values, changed):
            return True
        self.close()
        return False

    def _take(self, values: Mapping[str, Any], changed: set[str]) -> bool:
        if not all(self._put(path, values[path]) for path in self._free):
            return False
        if not (self._proven and changed <= self._proven):
            if not self._matches_fresh_plan():
                return False
            self._proven |= changed
        return True

    def _put(self, path: str, value: Any) -> bool:
        owner, _, name = path.partition(".parameters.")
        component = self.plan.wiring.components.get(owner.partition(".")[2])
        if not (component and isinstance(value, int | float | str) and name in component.ports):
            return False
        if component.ports[name].role != "parameter" or component.ports[name].dtype.kind != "f":
            return False
        try:
            if isinstance(component, BlockComponent):
                component.write(name, value)
                return True
            assert isinstance(component, FmuComponent)
            variable = component.model.variables.get(name)
            if variable is None or variable not in component.values or name in component.addresses:
                return False
            component.values[variable] = variable.checked(value)
        except InputError:
            return False  # a fresh plan will say why
        return True

    def _holds(self, path: str, value: Any) -> bool:
        """Whether a value stands in its place as it was given."""
        blocks = [(each.program.memory.words, each.program.memory.words.copy()) for each in self.plan.blocks]
        fmus = [(each, dict(each.values)) for each in self.plan.fmus]
        before = _settings(self.plan)
        holds = self._put(path, value) and _settings(self.plan) == before
        for words, content in blocks:
            words[:] = content
        for fmu, values in fmus:
            fmu.values = values
        return holds

    def _matches_fresh_plan(self) -> bool:
        """Not if a `setup` draws random numbers, either: each case must get its own."""
        seed_globals(0)
        untouched = random.random(), np.random.random()
        seed_globals(0)
        fresh = _settings(self.case.plan(self._engine))
        return untouched == (random.random(), np.random.random()) and fresh == _settings(self.plan)


def _settings(plan: Plan) -> list[Any]:
    blocks = [(each.program.step_address, each.program.memory.words.tobytes()) for each in plan.blocks]
    return [blocks, [dict(each.values) for each in plan.fmus]]


def _is_same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and isinstance(first, int | float | str) and first == second
