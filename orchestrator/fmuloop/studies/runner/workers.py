"""Supervised worker processes: an FMU that crashes or hangs costs one task, and becomes a message."""

import multiprocessing
import operator
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any, Self, TypeVar

import cloudpickle

from fmuloop._support import keyboard
from fmuloop.simulation import heartbeat
from fmuloop.studies.runner.worker_process import Handler, Reply, WorkerFailure, serve

Value = TypeVar("Value")

DEFAULT_HANG_TIMEOUT = 60.0
TASKS_PER_PROCESS = 500  # FMUs leak memory, so no process lives long
POLL_SECONDS, SECONDS_TO_STOP = 0.05, 0.2

# A forked worker starts at once, with everything that this process has imported and compiled.
_context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Worker:
    def __init__(self, handler: Handler, may_debug: bool) -> None:
        memory = _context.RawArray("b", heartbeat.SIZE)
        self.heartbeat = heartbeat.Heartbeat(memory)
        self.connection, theirs = _context.Pipe()
        self.process = _context.Process(target=serve, args=(theirs, memory, handler, os.getpid(), may_debug))
        self.process.start()
        theirs.close()
        self.tasks_done = 0
        self.loss: WorkerFailure | None = None
        """Once it has been given up on."""

    def begin(self, index: int, task: Callable[..., Any]) -> None:
        self.heartbeat.clear()
        self.index, self.pulse = index, self.heartbeat.pulse.tobytes()
        self.started = self.last_change = time.monotonic()
        self.connection.send_bytes(cloudpickle.dumps(task))

    def seconds_stuck(self) -> float:
        """For how long one component has been running at one instant."""
        pulse = self.heartbeat.pulse.tobytes()
        if pulse != self.pulse or not self.heartbeat.is_in_component:
            self.pulse, self.last_change = pulse, time.monotonic()
        return time.monotonic() - self.last_change

    def lost(self, what: str, advice: str = "", **cause: bool) -> WorkerFailure:
        beat = self.heartbeat
        when = f" at t = {beat.time:.9g} s" if beat.has_begun else ""
        message = f"{beat.active_component or 'the run'} {what}{when}. {advice}".strip()
        return WorkerFailure(message, beat.time if beat.has_begun else None, **cause)

    def death(self) -> WorkerFailure:
        self.process.join()
        code = self.process.exitcode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return self.lost(f"crashed ({how})", "Check its parameters and inputs, and tell its author.")

    def give_up(self, what: str, advice: str = "", **cause: bool) -> None:
        """It gets a moment more, for its last words."""
        self.loss = self.lost(what, advice, **cause)
        self.heartbeat.give_up()
        self.given_up_at = time.monotonic()

    def is_past_saving(self) -> bool:
        is_speaking = self.heartbeat.is_speaking_last
        return not is_speaking and time.monotonic() - self.given_up_at > SECONDS_TO_STOP

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class Workers:
    """A context with up to `count` processes. In it, Ctrl-C makes running simulations stop and report.

    `hang_timeout` is for one call into one component; `time_limit` is for a whole task. A process gets the
    `handler` once, when it starts, and gives it each task; so what all tasks share belongs there. With
    `may_debug` it can read the terminal, and a controller may take any time.
    """

    def __init__(
        self,
        count: int,
        *,
        hang_timeout: float = DEFAULT_HANG_TIMEOUT,
        time_limit: float | None = None,
        handler: Handler = operator.call,
        may_debug: bool = False,
    ) -> None:
        self.count, self.hang_timeout, self.time_limit = count, hang_timeout, time_limit
        self._handler, self._may_debug = handler, may_debug
        self.interrupted = False
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        self._context = ExitStack()

    def __enter__(self) -> Self:
        self._context.enter_context(keyboard.handled_by(self._interrupt))
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *self._busy]:
            worker.kill()
        self._idle, self._busy = [], []
        self._context.close()

    def _interrupt(self) -> None:
        self.interrupted = True
        for worker in self._busy:
            worker.heartbeat.interrupt()
            with suppress(ProcessLookupError):
                os.kill(worker.process.pid, signal.SIGINT)

    def run(
        self, tasks: Iterable[Callable[..., Value]], on_progress: Callable[[float], None] | None = None
    ) -> Iterator[tuple[int, Value | WorkerFailure]]:
        """Yield each task's position and value as it finishes. An exception in a task is raised here.

        Tasks are drawn only as workers come free, and none after Ctrl-C. Progress is counted in tasks.
        """
        waiting, done, shown = enumerate(tasks), 0, time.monotonic()
        self._hand_out(waiting)
        while self._busy:
            ready = wait([worker.connection for worker in self._busy], POLL_SECONDS)
            replies = [
                (worker.index, self._collect(worker, worker.connection in ready)) for worker in self._busy[:]
            ]
            self._hand_out(waiting)
            for index, reply in replies:
                if reply is not None:
                    if reply[1] is not None:
                        raise reply[1]
                    done += 1
                    yield index, reply[0]
            if on_progress and time.monotonic() - shown >= POLL_SECONDS:
                shown = time.monotonic()
                on_progress(done + sum(worker.heartbeat.share_done for worker in self._busy))

    def _hand_out(self, waiting: Iterator[tuple[int, Callable[..., Any]]]) -> None:
        while len(self._busy) < self.count and not self.interrupted and (task := next(waiting, None)):
            self._idle = [worker for worker in self._idle if worker.process.is_alive()]
            self._busy.append(self._idle.pop() if self._idle else _Worker(self._handler, self._may_debug))
            self._busy[-1].begin(*task)

    def _collect(self, worker: _Worker, has_replied: bool) -> Reply | None:
        """The value and the exception of a worker's task, or None while it is still at work."""
        if not has_replied and not worker.loss:
            self._give_up_if_overdue(worker)
        if not (has_replied or (worker.loss and worker.is_past_saving())):
            return None
        value = error = None
        try:
            if has_replied:
                value, error = cloudpickle.loads(worker.connection.recv_bytes())
        except (EOFError, ConnectionError):
            worker.loss = worker.loss or worker.death()
        self._busy.remove(worker)
        worker.tasks_done += 1
        if worker.loss or worker.tasks_done == TASKS_PER_PROCESS:
            worker.kill()
        else:
            self._idle.append(worker)
        if worker.loss:
            return replace(worker.loss, last_words=None if isinstance(value, WorkerFailure) else value), None
        return value, error

    def _give_up_if_overdue(self, worker: _Worker) -> None:
        stuck = worker.seconds_stuck()
        if self.interrupted and (stuck > SECONDS_TO_STOP or not worker.heartbeat.has_begun):
            worker.give_up("was interrupted", was_interrupted=True)
        elif stuck > self.hang_timeout and not self._may_be_at_a_breakpoint(worker):
            advice = "If it is only slow, raise --timeout."
            worker.give_up(f"hung for {self.hang_timeout:g} s", advice, was_overdue=True)
        elif self.time_limit and time.monotonic() - worker.started > self.time_limit:
            advice = "If it is only slow, raise --time-limit."
            worker.give_up(f"passed the time limit of {self.time_limit:g} s", advice, was_overdue=True)

    def _may_be_at_a_breakpoint(self, worker: _Worker) -> bool:
        return self._may_debug and (worker.heartbeat.active_component or "").startswith("controller")
