"""Running a system again with other parameters. Setting it up anew takes as long as a short run does."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop._support.native.structs import Struct
from fmuloop.blocks.program import Engine
from fmuloop.fmi.instance import FmuInstance
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.fmu_structs import Buffers
from fmuloop.simulation.master.layout import Monitor, Recorder, Term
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
        can_rerun = all(each.program.engine == "compiled" for each in _blocks(self.plan)) and not any(
            each.model.capabilities(each.interface).canBeInstantiatedOnlyOncePerProcess
            for each in self.plan.fmus
        )
        self._free = {path for path, value in values.items() if can_rerun and self._holds(path, value)}
        areas = list(self._native_memory()) if self._free else []
        if sum(area.nbytes for area in areas) + self._system.recorder.table.nbytes > MAX_BYTES_KEPT:
            self._free, areas = set(), []
        self._snapshot = [(area, area.tobytes()) for area in areas]
        self._attributes = dict(vars(self))

    @property
    def is_worth_keeping(self) -> bool:
        return bool(self._free)

    def restart(self, case: Case, values: Mapping[str, Any]) -> bool:
        """After `close`. If it returns False, this object is of no more use."""
        if values.keys() != self._values.keys():
            return False
        changed = {path for path, value in values.items() if not _is_same(value, self._values[path])}
        if not changed <= self._free:
            return False
        vars(self).update(self._attributes, case=case)
        self._printed.clear()
        for area, content in self._snapshot:
            area[:] = content
        self._begin_heartbeat()
        if not all(self._put(path, values[path]) for path in self._free):
            return False
        if not (self._proven and changed <= self._proven):
            if not self._matches_fresh_plan():
                return False
            self._proven |= changed
        return self._reopen_fmus()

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
        blocks = [
            (each.program.memory.words, each.program.memory.words.copy()) for each in _blocks(self.plan)
        ]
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

    def _reopen_fmus(self) -> bool:
        """The structures hold addresses in one copy of each binary, so they need the same copy again."""
        libraries, simulation = [fmu.instance.fmi.dll for fmu in self.plan.fmus], Monitor()
        for fmu in reversed(self.plan.fmus):  # the copy given back last is lent first
            fmu.instance = FmuInstance(fmu.model, fmu.interface, fmu.name, simulation)
        return libraries == [fmu.instance.fmi.dll for fmu in self.plan.fmus]

    def _native_memory(self) -> Iterator[memoryview]:
        """All that the compiled loop can change, but for the recorded rows and the pulse."""
        owners = [self._assembly, *self._components]
        waiting = [each for owner in owners for each in vars(owner).values()]
        waiting += [each.program.memory.words for each in _blocks(self.plan)]
        seen = set()
        while waiting:
            if id(item := waiting.pop()) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, Struct):
                yield memoryview(item.words).cast("B")
                waiting += [] if isinstance(item, Monitor | Recorder | Term) else item.referents.values()
            elif isinstance(item, Buffers):
                waiting.append(item.words)
            elif isinstance(item, list):
                waiting += item
            elif isinstance(item, np.ndarray) and item.size and item.flags.writeable:
                yield item.data.cast("B")


def _blocks(plan: Plan) -> list[BlockComponent]:
    return [each for each in plan.wiring.components.values() if isinstance(each, BlockComponent)]


def _settings(plan: Plan) -> list[Any]:
    blocks = [(each.program.step_address, each.program.memory.words.tobytes()) for each in _blocks(plan)]
    return [blocks, [dict(each.values) for each in plan.fmus]]


def _is_same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and isinstance(first, int | float | str) and first == second
