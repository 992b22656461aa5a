"""Going back to an earlier point of a run.

The master's state is copied. So is an FMU's, where it can be. OpenModelica's FMUs with events or other
history cannot be copied, but they repeat exactly: the run is then played again from its start.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fmuloop._support.errors import InputError, RunError
from fmuloop.simulation.components.fmu_state import Saving, save_fmu, saving_of
from fmuloop.simulation.faults import title
from fmuloop.simulation.simulation import RunState, Simulation


class _Rows(NamedTuple):
    """Those recorded since an earlier snapshot, so that many snapshots hold each row once."""

    earlier: "_Rows | None"
    first: int
    words: np.ndarray[Any, Any]


class _Action(NamedTuple):
    earlier: "_Action | None"
    position: int
    method: Callable[..., Any]
    arguments: tuple[Any, ...]


_Linked = TypeVar("_Linked", _Rows, _Action)


def _newest_first(last: _Linked | None) -> Iterator[_Linked]:
    while last is not None:
        yield last
        last = last.earlier


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """A point of a run, to which `restore` can return any number of times."""

    time: float
    position: int
    owner: "History"
    state: RunState
    restorers: list[Callable[[], None]]
    rows: _Rows
    actions: _Action | None
    plant_values: bytes

    def __repr__(self) -> str:
        return f"<Snapshot at t = {self.time:.9g} s>"


class History:
    """Of a simulation that holds all its rows in memory. Make it before the simulation is initialised."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._savings = {fmu: saving_of(fmu) for fmu in simulation.plan.fmus}
        self._rows: _Rows | None = None
        self._actions: _Action | None = None
        savings = self._savings.values()
        self.replays = Saving.REPLAY in savings and Saving.IMPOSSIBLE not in savings
        self._start: RunState | InputError | None = None
        try:
            self._start = simulation.save_state() if self.replays else None
        except InputError as error:
            self._start = error  # it matters only if a snapshot is taken

    def note(self, method: Callable[..., Any], *arguments: Any) -> None:
        """A call from outside, which a replay must repeat."""
        self._actions = _Action(self._actions, self._simulation.position, method, copy.deepcopy(arguments))

    def snapshot(self) -> Snapshot:
        simulation = self._simulation
        for fmu, saving in self._savings.items():
            has_time_events = saving is Saving.VALUES and fmu.struct.next_event_time < math.inf
            if saving is Saving.IMPOSSIBLE or has_time_events:
                raise InputError(
                    f"The state of {title(fmu)} cannot be saved, as its FMU does not declare "
                    "canGetAndSetFMUstate. Export it again with that, or start a new run for each branch."
                )
        if isinstance(self._start, InputError):
            raise self._start
        if simulation.failure:
            raise RunError(f"A run that has failed has no state to save. {simulation.failure}")
        simulation.apply_writes()
        restorers = []
        if self.replays:
            self.note(Simulation.apply_writes)
        else:
            for fmu, saving in self._savings.items():
                with simulation.calling(fmu, "to save its state"):
                    restorers.append(save_fmu(fmu, saving))
        first = self._rows.first + self._rows.words.shape[1] if self._rows else 0
        self._rows = _Rows(self._rows, first, simulation.recorded_words()[:, first:].copy())
        return Snapshot(
            simulation.time,
            simulation.position,
            self,
            simulation.save_state(),
            restorers,
            self._rows,
            self._actions,
            self._plant_values(),
        )

    def restore(self, snapshot: Snapshot) -> None:
        if not isinstance(snapshot, Snapshot) or snapshot.owner is not self:
            raise InputError("restore takes what snapshot() gave on this same run.")
        if self._simulation.is_closed:
            raise RunError("The run is closed. Restore within its `with` block.")
        if self.replays:
            self._replay(snapshot)
        else:
            self._load(snapshot)
        self._rows, self._actions = snapshot.rows, snapshot.actions

    def _load(self, snapshot: Snapshot) -> None:
        simulation = self._simulation
        if not simulation.failure:
            simulation.apply_writes()  # which takes the FMUs out of event mode
        simulation.load_state(snapshot.state)
        for fmu, restore in zip(self._savings, snapshot.restorers, strict=True):
            with simulation.calling(fmu, "to restore its state"):
                restore()
        present, table = set(map(id, _newest_first(self._rows))), simulation.recorded_words()
        for rows in _newest_first(snapshot.rows):
            if id(rows) in present:
                break
            table[:, rows.first : rows.first + rows.words.shape[1]] = rows.words

    def _replay(self, snapshot: Snapshot) -> None:
        simulation = self._simulation
        assert isinstance(self._start, RunState)
        simulation.reset(self._start)
        simulation.initialise()
        for action in reversed(list(_newest_first(snapshot.actions))):
            simulation.run_to(action.position)
            with suppress(InputError):  # as it was raised the first time
                action.method(simulation, *action.arguments)
        if self._plant_values() != snapshot.plant_values:
            names = ", ".join(title(fmu) for fmu, saving in self._savings.items() if saving is Saving.REPLAY)
            simulation.failure = (
                f"The state of {names} cannot be restored: played again, the run did not repeat exactly. "
                "Seed whatever is random in it."
            )
            raise RunError(simulation.failure)

    def _plant_values(self) -> bytes:
        arrays = (
            array
            for fmu in self._savings
            for array in (fmu.struct.states, *(each.values for each in fmu.struct.outputs))
        )
        return b"".join(array.tobytes() for array in arrays)
