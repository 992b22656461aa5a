"""Supervised worker processes: an FMU that crashes or hangs costs one task, and becomes a message."""

import ctypes
import gc
import multiprocessing
import operator
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, Self, TypeVar

import cloudpickle

from fmuloop.system import heartbeat

Value = TypeVar("Value")
Handler = Callable[[Any], Any]

DEFAULT_HANG_TIMEOUT = 60.0
TASKS_A_PROCESS = 500  # FMUs leak memory, so no process lives long
POLL_SECONDS, SECONDS_TO_STOP = 0.1, 0.4
PR_SET_PDEATHSIG = 1

# A forked worker starts at once, with everything that this process has imported and compiled.
_context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class Lost:
    """In place of the value of a task whose process died or had to be killed."""

    message: str
    time: float | None = None
    """Of the simulation, if one had begun."""
    was_interrupted: bool = False
    was_overdue: bool = False


def _serve(connection: Any, memory: Any, handler: Handler, supervisor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor decides how to stop
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != supervisor:
            return  # it died too early for that signal
    gc.freeze()  # or every collection would walk, and so copy, the inherited memory
    heartbeat.shared = heartbeat.Heartbeat(memory)
    reply: tuple[Any, Exception | None]
    while True:
        try:
            task = connection.recv_bytes()
        except EOFError:
            return
        try:
            reply = (handler(cloudpickle.loads(task)), None)
        except KeyboardInterrupt:
            reply = (Lost("Interrupted.", was_interrupted=True), None)
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = (None, error)
        sys.stdout.flush()
        connection.send_bytes(cloudpickle.dumps(reply))


class _Worker:
    def __init__(self, handler: Handler) -> None:
        memory = _context.RawArray("b", heartbeat.SIZE)
        self.heartbeat = heartbeat.Heartbeat(memory)
        self.connection, theirs = _context.Pipe()
        self.process = _context.Process(target=_serve, args=(theirs, memory, handler, os.getpid()))
        self.process.start()
        theirs.close()
        self.tasks_done = 0

    def begin(self, index: int, task: Callable[..., Any]) -> None:
        self.heartbeat.clear()
        self.index, self.pulse = index, self.heartbeat.pulse.tobytes()
        self.started = self.last_change = time.monotonic()
        self.connection.send_bytes(cloudpickle.dumps(task))

    def seconds_stuck(self) -> float:
        """For how long one component has been running at one instant."""
        pulse = self.heartbeat.pulse.tobytes()
        if pulse != self.pulse or self.heartbeat.pulse[0] == heartbeat.IDLE:
            self.pulse, self.last_change = pulse, time.monotonic()
        return time.monotonic() - self.last_change

    def lose(self, what: str, advice: str = "", **cause: bool) -> Lost:
        self.kill()
        beat = self.heartbeat
        when = f" at t = {beat.time:.9g} s" if beat.has_begun else ""
        message = f"{beat.active_component or 'the run'} {what}{when}. {advice}".strip()
        return Lost(message, beat.time if beat.has_begun else None, **cause)

    def death(self) -> Lost:
        self.process.join()
        code = self.process.exitcode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return self.lose(f"crashed ({how})", "Check its parameters and inputs, and tell its author.")

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class Workers:
    """A context with up to `count` processes. In it, Ctrl-C makes running simulations stop and report.

    `hang_timeout` is for one call into one component; `time_limit` is for a whole task. A process gets the
    `handler` once, when it starts, and gives it each task; so what all tasks share belongs there.
    """

    def __init__(
        self,
        count: int,
        *,
        hang_timeout: float = DEFAULT_HANG_TIMEOUT,
        time_limit: float | None = None,
        handler: Handler = operator.call,
    ) -> None:
        self.count, self.hang_timeout, self.time_limit = count, hang_timeout, time_limit
        self._handler = handler
        self.interrupted = False
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        self._earlier_handler: Any = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._earlier_handler = signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *self._busy]:
            worker.kill()
        self._idle, self._busy = [], []
        if self._earlier_handler is not None:
            signal.signal(signal.SIGINT, self._earlier_handler)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        for worker in self._busy:
            worker.heartbeat.request_stop()

    def run(
        self, tasks: Iterable[Callable[..., Value]], on_progress: Callable[[float], None] | None = None
    ) -> Iterator[tuple[int, Value | Lost]]:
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
            self._busy.append(self._idle.pop() if self._idle else _Worker(self._handler))
            self._busy[-1].begin(*task)

    def _collect(self, worker: _Worker, has_replied: bool) -> tuple[Any, Exception | None] | None:
        """The value and the exception of a worker's task, or None while it is still at work."""
        reply: tuple[Any, Exception | None]
        if has_replied:
            try:
                reply = cloudpickle.loads(worker.connection.recv_bytes())
            except (EOFError, ConnectionError):
                reply = worker.death(), None
            else:
                worker.tasks_done += 1
                self._idle.append(worker) if worker.tasks_done < TASKS_A_PROCESS else worker.kill()
        elif lost := self._kill_if_overdue(worker):
            reply = lost, None
        else:
            return None
        self._busy.remove(worker)
        return reply

    def _kill_if_overdue(self, worker: _Worker) -> Lost | None:
        stuck = worker.seconds_stuck()
        if self.interrupted and (stuck > SECONDS_TO_STOP or not worker.heartbeat.has_begun):
            return worker.lose("was interrupted", was_interrupted=True)
        if stuck > self.hang_timeout:
            advice = "If it is only slow, raise --timeout."
            return worker.lose(f"hung for {self.hang_timeout:g} s", advice, was_overdue=True)
        if self.time_limit and time.monotonic() - worker.started > self.time_limit:
            advice = "If it is only slow, raise --time-limit."
            return worker.lose(f"passed the time limit of {self.time_limit:g} s", advice, was_overdue=True)
        return None
