"""A running system: advance it, read from it, write to it."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from fmpy.fmi1 import FMICallException

from fmuloop._support.errors import InputError, RunError
from fmuloop._support.native.callbacks import HEADER_WORDS, Callback
from fmuloop._support.native.structs import Ints, StateMemory
from fmuloop.description.base import Quantity
from fmuloop.description.units import convert
from fmuloop.fmi.console import CapturedConsole
from fmuloop.fmi.quirks import BOUND_VIOLATION, cleaned_console
from fmuloop.metrics.evaluator import RowsNeeded
from fmuloop.results.rows import Table
from fmuloop.simulation import access, faults, heartbeat
from fmuloop.simulation.assembly import Assembly
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.termination import catch_terminate
from fmuloop.simulation.master.entry import master_loop
from fmuloop.simulation.master.layout import NEVER, Fault, Monitor, NumberType, Pulse, Stage
from fmuloop.simulation.metric_rows import MetricRecording
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.row_store import Chunk

SECONDS_PER_CALL = 0.05  # the loop hands back this often, for progress and Ctrl-C
FIRST_WORK, MAX_WORK = 16, 100_000
MAX_LINES_KEPT = 200
# Looking a member up in its enumeration costs as much as a sample of a small plant.
COMPONENT, STOP, FINISHED = Pulse.COMPONENT.value, Pulse.STOP.value, Stage.FINISHED.value

log = logging.getLogger("fmuloop")


@dataclass(frozen=True)
class RunState:
    """A copy of all that changes in a run, apart from the recorded rows and the insides of FMUs."""

    memory: list[bytes]
    blocks: list[object]
    rows_spilled: int
    metric_rows: list[Chunk | None]
    note: str


def _poll(recording: MetricRecording, beat: heartbeat.Heartbeat) -> None:
    """The loop calls this when a buffer is full, and now and then within a very long sample."""
    if not recording.make_room():
        beat.raise_if_interrupted()


class Simulation:
    """Between calls it rests at an instant with the plants sampled and the controllers not yet run.

    It holds `capacity` rows; when they are full it hands them to `spill`, and overwrites them. Apart
    from those it keeps the rows that the metrics need, in `scratch_folder` if there are many.
    """

    def __init__(
        self,
        plan: Plan,
        capacity: int,
        spill: Callable[[Table], None] | None = None,
        metric_needs: Sequence[RowsNeeded] = (),
        scratch_folder: Path | None = None,
    ) -> None:
        self.plan, self._spill = plan, spill
        self.seconds, self.rows_spilled = 0.0, 0
        self.failure: str | None = None
        self.note = ""
        self._loop, self._work = master_loop(), FIRST_WORK
        self._console, self._printed = CapturedConsole(), deque[str](maxlen=MAX_LINES_KEPT)
        self._readers: dict[str, access.Reader] = {}
        self._writers: dict[str, access.Writer] = {}
        self._was_written = self.is_closed = False
        self._components = list(plan.wiring.components.values())
        self._heartbeat = heartbeat.current()
        self._begin_heartbeat()
        self._monitor = Monitor(pulse=self._heartbeat.pulse, poll_words=[0] * HEADER_WORDS)
        self._assembly = Assembly(plan, self._monitor, capacity)
        self._system = self._assembly.system
        self.metric_recording = MetricRecording(plan, self._system, metric_needs, scratch_folder)
        self._poll = Callback(
            partial(_poll, self.metric_recording, self._heartbeat), self._monitor.poll_words
        )
        self._monitor.poll = self._poll.address

    def _begin_heartbeat(self) -> None:
        timebase, titles = self.plan.timebase, [faults.title(each) for each in self._components]
        self._heartbeat.begin(titles, timebase.start, float(timebase.tick), timebase.stop_tick)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def time(self) -> float:
        return self._system.time

    @property
    def finished(self) -> bool:
        return self._system.stage == FINISHED or self.is_closed

    @property
    def has_reached_end(self) -> bool:
        return self._system.stage == FINISHED

    @property
    def position(self) -> int:
        """What to give `run_to` to come here."""
        return NEVER if self.has_reached_end else self._system.tick

    @cached_property
    def _memory(self) -> StateMemory:
        return StateMemory(self._system)

    @property
    def state_size(self) -> int:
        """In bytes, with the room for rows."""
        return self._memory.size + self._system.recorder.table.nbytes

    def save_state(self) -> RunState:
        blocks = [each.program.save_python_state() for each in self.plan.blocks]
        return RunState(
            self._memory.copy(), blocks, self.rows_spilled, self.metric_recording.save(), self.note
        )

    def load_state(self, state: RunState) -> None:
        self._memory.load(state.memory)
        for block, saved in zip(self.plan.blocks, state.blocks, strict=True):
            block.program.restore_python_state(saved)
        self.metric_recording.load(state.metric_rows)
        self.rows_spilled, self.note = state.rows_spilled, state.note
        self.failure, self._was_written = None, False
        self._writers.clear()  # making one changes the state
        self._printed.clear()
        for fmu in self.plan.fmus:
            fmu.instance.messages.clear()

    def reset(self, start: RunState) -> None:
        """Go to a state that was saved before `initialise`, with fresh instances of the FMUs."""
        self.close()
        self.load_state(start)
        self._begin_heartbeat()
        self.is_closed, self.seconds, generation = False, 0.0, Monitor()
        for fmu in reversed(self.plan.fmus):  # the copy of a binary that was given back last is lent first
            fmu.reload(generation)

    def initialise(self) -> None:
        timebase, fmus = self.plan.timebase, self.plan.fmus
        self._terminate_handler = catch_terminate(fmus)
        for fmu in fmus:
            with self.calling(fmu, "to initialise"):
                fmu.enter_initialisation(timebase, self.plan.description.tolerance)
        if not self._pass_initial_values():
            self._system.stage = Stage.SOLVING_INITIAL_LOOPS
            self._call_loop()
        for fmu in fmus:
            with self.calling(fmu, "to initialise"):
                fmu.exit_initialisation()
        self._sample()

    def _pass_initial_values(self) -> bool:
        """An initial state may depend on an input, so values go round. False if they keep changing."""
        fmus, inputs = self.plan.fmus, None
        for _ in range(len(fmus) + 2):
            self._call_loop()
            inputs, earlier = [fmu.input_state() for fmu in fmus], inputs
            if inputs == earlier or (len(fmus) < 2 and not self.plan.coupling.connections):
                return True
        return False

    def advance(self, duration: Quantity | None = None, *, until: Quantity | None = None) -> None:
        """Go on for `duration`, or `until` a time, or else to the end. It stops at the first instant due."""
        self._require_running()
        if duration is not None:
            until = self.time + convert(duration, "s")
        timebase = self.plan.timebase
        tick = NEVER if until is None else math.ceil(min(timebase.tick_at(convert(until, "s")), NEVER))
        if tick < self._system.tick:
            raise InputError(f"the simulation is at {self.time:g} s and cannot go back. Start a new one.")
        self.run_to(tick if tick < timebase.stop_tick else NEVER)

    def run_to(self, pause: int, on_progress: Callable[[float], None] | None = None) -> None:
        """Go on until the first instant at or after a tick."""
        system = self._system
        system.pause_tick = pause
        while system.tick < pause and system.stage != FINISHED:
            self._monitor.work_left = self._work
            elapsed = self._call_loop()
            self.seconds += elapsed
            if self._heartbeat.pulse[STOP]:
                raise KeyboardInterrupt
            if self._monitor.work_left < 0:
                self._work = int(min(MAX_WORK, self._work * min(16, SECONDS_PER_CALL / elapsed)) + 1)
            if self._spill and system.recorder.rows == system.recorder.capacity:
                self._spill(self.rows())
                self.rows_spilled += system.recorder.rows
                system.recorder.rows = 0
            if on_progress:
                on_progress(system.tick / system.stop_tick)

    def read(self, name: str | Sequence[str]) -> Any:
        """A signal, a port, a state or a parameter as it is now. A list of names gives a list of values."""
        if not isinstance(name, str):
            return [Simulation.read(self, each) for each in name]
        if self._was_written:
            self._sample()
        if name not in self._readers:
            self._readers[name] = access.reader(self.plan.wiring, name, self.calling)
        return self._readers[name]()

    def write(self, name: str, value: Any) -> None:
        """From now on: hold a signal, or set an unconnected input, a tunable parameter or a block's state."""
        if not self._was_written:
            self._require_running()
            # This instant's signals and samples are taken again.
            self._system.stage, self._system.only_recording, self._was_written = Stage.SAMPLING, False, True
        try:
            if name not in self._writers:
                self._writers[name] = access.writer(self.plan.wiring, name, self.calling)
            self._writers[name](value)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def apply_writes(self) -> None:
        """Take this instant's signals and samples again, if anything has been written."""
        if self._was_written:
            self._sample()

    def recorded_words(self) -> Ints:
        """A view of the rows held now: one line for each column, time first."""
        recorder = self._system.recorder
        return recorder.table.reshape(-1, recorder.capacity)[:, : recorder.rows]

    def rows(self) -> Table:
        """Those held now, as views of the recorder's memory."""
        recorder, words = self._system.recorder, self.recorded_words()
        table: Table = {"time": words[0].view(np.float64)}
        for terminal, cell, column in zip(self.plan.recorded, recorder.columns, words[1:], strict=True):
            dtype = terminal.port.dtype
            fills_word = cell.number <= NumberType.UINT64
            table[str(terminal)] = column.view(dtype) if fills_word else column.view(np.float64).astype(dtype)
        return table

    def close(self) -> None:
        """Free the FMUs, and pass on what they had to say."""
        if self.is_closed:
            return
        for fmu in self.plan.fmus:
            with self.calling(fmu, "to end"):
                fmu.close()
            if fmu.instance.messages and not (self.failure or fmu.struct.terminated):
                log.warning(f"{faults.title(fmu)} warned:{faults.quote(fmu.instance.messages)}")
        self.is_closed, self._was_written = True, False
        if self._printed and not (self.failure or self.note):
            is_violation = any(BOUND_VIOLATION in line for line in self._printed)
            log.log(
                logging.WARNING if is_violation else logging.INFO,
                f"The FMUs printed:{faults.quote(self._printed)}",
            )

    def _require_running(self) -> None:
        if self.failure or self.finished:
            raise RunError(
                self.failure or f"The simulation has ended, at t = {self.time:g} s. Start a new one."
            )

    def _sample(self) -> None:
        self._system.stage, self._system.pause_tick = Stage.SAMPLING, self._system.tick
        self._call_loop()

    def _call_loop(self) -> float:
        self._was_written, started = False, time.perf_counter()
        with self._console:
            has_halted = self._loop(self._system.pointer)
        elapsed = time.perf_counter() - started
        pulse = self._heartbeat.pulse
        active, pulse[COMPONENT] = self._components[pulse[COMPONENT]], heartbeat.IDLE
        if self._console.lines:
            self._printed.extend(cleaned_console(self._console.lines))
        if has_halted and self._monitor.fault != Fault.TERMINATED:
            # It stays so if Ctrl-C was the cause.
            self.failure = f"The sample at t = {self.time:g} s was interrupted halfway. Start a new run."
            if interruption := self._poll.exception():
                raise interruption
            if isinstance(active, FmuComponent) and self._monitor.fault == Fault.FMU_STATUS:
                active.instance.note_failure(self._monitor.fault_detail)
            self.failure = faults.explain(self._monitor, active, self._assembly, list(self._printed))
            raise RunError(self.failure)
        if has_halted or (self._monitor.terminated and self._system.stage == FINISHED):
            self._system.stage = FINISHED
            ender = next(fmu for fmu in self.plan.fmus if fmu.struct.terminated)
            self.note = f"{faults.title(ender)} ended the run at t = {ender.struct.solver.time:.9g} s."
            self.note += faults.quote([*ender.instance.messages, *self._printed])
        return elapsed

    @contextmanager
    def calling(self, fmu: FmuComponent, purpose: str) -> Iterator[None]:
        """Round calls into an FMU from Python: name it if it crashes, and quote it if it fails."""
        if self.is_closed:
            raise RunError(
                f"{fmu.name} cannot be asked once the simulation is closed. Record the variable instead."
            )
        self._heartbeat.pulse[COMPONENT] = fmu.struct.index
        try:
            with self._console:
                yield
        except FMICallException as error:
            fmu.instance.note_failure(error.status)
            said = faults.quote([*fmu.instance.messages, *cleaned_console(self._console.lines)])
            self.failure = f"{faults.title(fmu)} failed {purpose}: {error}{said}"
            raise RunError(self.failure) from None
        finally:
            self._heartbeat.leave_component()
        self._printed.extend(cleaned_console(self._console.lines))
