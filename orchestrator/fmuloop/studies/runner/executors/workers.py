"""Supervised worker processes: an FMU that crashes or hangs fails one job, and the others go on."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any, Self

from fmuloop._support import keyboard
from fmuloop._support.processes import ChildProgram, core_count, start_child
from fmuloop.simulation import heartbeat
from fmuloop.studies.runner.context import Job, JobContext, Value
from fmuloop.studies.runner.executors.executor import OnProgress, WorkerFailure
from fmuloop.studies.runner.executors.pickling import CodePickler
from fmuloop.studies.runner.executors.worker_process import JobReply, WorkerSetup
from fmuloop.studies.runner.settings import Settings

JOBS_PER_PROCESS = 500  # FMUs leak memory, so each process is replaced after a while
POLL_SECONDS, SECONDS_TO_STOP = 0.05, 0.2

_PROGRAM = ChildProgram(
    f"{__package__}.worker_process:serve", f"{__package__}.preload:preload", heartbeat.SIZE
)


class _Worker:
    def __init__(self, program: ChildProgram, setup: WorkerSetup) -> None:
        self.process = start_child(program)
        self.connection, self.heartbeat = self.process.connection, heartbeat.Heartbeat(self.process.memory)
        self._send(pickle.dumps(setup))
        self.jobs_done = 0
        self.failure: WorkerFailure | None = None
        """Set once its job has been abandoned."""

    def _send(self, message: bytes) -> None:
        with suppress(ConnectionError):  # `receive` reports that the process has ended
            self.connection.send_bytes(message)

    def begin(self, position: int, job: bytes) -> None:
        self.heartbeat.clear()
        self.position, self._pulse = position, self.heartbeat.pulse.tobytes()
        self.started = self._last_change = time.monotonic()
        self._send(job)

    def receive(self) -> JobReply | None:
        """Its reply, if that comes next. Raises `EOFError` or `ConnectionError` if the process has ended."""
        message = pickle.loads(self.connection.recv_bytes())
        if isinstance(message, JobReply):
            return message
        logging.getLogger(message.name).handle(message)
        return None

    def seconds_stuck(self) -> float:
        """For how long one component has been running at one instant."""
        pulse = self.heartbeat.pulse.tobytes()
        if pulse != self._pulse or not self.heartbeat.is_in_component:
            self._pulse, self._last_change = pulse, time.monotonic()
        return time.monotonic() - self._last_change

    def describe_failure(self, what: str, advice: str = "", **cause: bool) -> WorkerFailure:
        beat = self.heartbeat
        when = f" at t = {beat.time:.9g} s" if beat.has_begun else ""
        message = f"{beat.active_component or 'the run'} {what}{when}. {advice}".strip()
        return WorkerFailure(message, beat.time if beat.has_begun else None, **cause)

    def abandon_job(self, what: str, advice: str = "", **cause: bool) -> None:
        """The process is not killed at once, so that it can send its partial result."""
        self.failure = self.describe_failure(what, advice, **cause)
        self.heartbeat.abandon()
        self._abandoned_at = time.monotonic()

    @property
    def must_be_killed(self) -> bool:
        """Its job was abandoned, and it has not begun to send a partial result in time."""
        if not self.failure or self.heartbeat.is_sending_result:
            return False
        return time.monotonic() - self._abandoned_at > SECONDS_TO_STOP


class Workers:
    """An `Executor` with up to `count` processes, by default one per core. Use it in a `with` block.

    Each process calls `load_context` once. `hang_timeout` is for one call into one component, and
    `time_limit` for a whole job. With `allows_debugger` a process can read the terminal, and a controller may
    take any time.
    """

    def __init__(
        self,
        load_context: Callable[[], JobContext],
        count: int | None,
        *,
        hang_timeout: float = Settings.hang_timeout,
        time_limit: float = math.inf,
        allows_debugger: bool = False,
    ) -> None:
        self._count, self._hang_timeout, self._time_limit = count or core_count(), hang_timeout, time_limit
        self._program, self._pickler = replace(_PROGRAM, reads_terminal=allows_debugger), CodePickler()
        self._setup = WorkerSetup(self._pickler.dumps(load_context))
        self._was_interrupted = False
        self._idle: list[_Worker] = []
        self._busy: list[_Worker] = []
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(keyboard.handled_by(self._interrupt))
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        workers, self._idle, self._busy = [*self._idle, *self._busy], [], []
        for worker in workers:
            worker.process.kill()
        self._exit_stack.close()

    def _interrupt(self) -> None:
        self._was_interrupted = True
        for worker in self._busy:
            worker.heartbeat.interrupt()
            worker.process.interrupt()

    def run(
        self, jobs: Iterable[Job[Value]], on_progress: OnProgress = None
    ) -> Iterator[tuple[int, Value | WorkerFailure]]:
        waiting, done, shown = enumerate(jobs), 0, time.monotonic()
        self._start_jobs(waiting)
        while self._busy:
            ready = wait([worker.connection for worker in self._busy], POLL_SECONDS)
            replies = [
                (worker.position, reply)
                for worker in self._busy[:]
                if (reply := self._collect(worker, worker.connection in ready))
            ]
            self._start_jobs(waiting)
            for position, reply in replies:
                if reply.error is not None:
                    raise reply.error
                done += 1
                yield position, reply.value
            if on_progress and time.monotonic() - shown >= POLL_SECONDS:
                shown = time.monotonic()
                on_progress(done + sum(worker.heartbeat.share_done for worker in self._busy))
        if self._was_interrupted:
            raise KeyboardInterrupt

    def _start_jobs(self, waiting: Iterator[tuple[int, Job[Any]]]) -> None:
        while len(self._busy) < self._count and not self._was_interrupted and (item := next(waiting, None)):
            job = self._pickler.dumps(item[1])
            self._busy.append(self._free_worker())
            self._busy[-1].begin(item[0], job)

    def _free_worker(self) -> _Worker:
        while self._idle:
            if not wait([(worker := self._idle.pop()).connection], 0):
                return worker
            worker.process.kill()  # an idle worker sends nothing, so this one has ended
        return _Worker(self._program, self._setup)

    def _collect(self, worker: _Worker, has_message: bool) -> JobReply | None:
        """The outcome of a worker's job, or None while the job is running."""
        try:
            reply, has_ended = worker.receive() if has_message else None, False
        except (EOFError, ConnectionError):
            reply, has_ended = None, True
        if not (reply or has_ended or worker.failure):
            self._abandon_if_overdue(worker)
        if not (reply or has_ended or worker.must_be_killed):
            return None
        self._busy.remove(worker)
        worker.jobs_done += 1
        if reply and not worker.failure and worker.jobs_done < JOBS_PER_PROCESS:
            self._idle.append(worker)
            return reply
        ending = worker.process.kill()
        if worker.failure:
            partial = None if reply is None or isinstance(reply.value, WorkerFailure) else reply.value
            return JobReply(replace(worker.failure, partial_result=partial))
        advice = "Check its parameters and inputs, and tell its author."
        return reply or JobReply(worker.describe_failure(f"crashed ({ending})", advice))

    def _abandon_if_overdue(self, worker: _Worker) -> None:
        stuck = worker.seconds_stuck()
        if self._was_interrupted and (stuck > SECONDS_TO_STOP or not worker.heartbeat.has_begun):
            worker.abandon_job("was interrupted", was_interrupted=True)
        elif stuck > self._hang_timeout and not self._may_be_at_a_breakpoint(worker):
            advice = "If it is only slow, raise --timeout."
            worker.abandon_job(f"hung for {self._hang_timeout:g} s", advice, was_overdue=True)
        elif time.monotonic() - worker.started > self._time_limit:
            advice = "If it is only slow, raise --time-limit."
            worker.abandon_job(f"passed the time limit of {self._time_limit:g} s", advice, was_overdue=True)

    def _may_be_at_a_breakpoint(self, worker: _Worker) -> bool:
        component = worker.heartbeat.active_component or ""
        return self._program.reads_terminal and component.startswith("controller")
