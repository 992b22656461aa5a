"""Inside a supervised worker process: running the jobs that it is sent."""

import functools
import gc
import linecache
import logging
import logging.handlers
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from fmuloop.simulation import heartbeat
from fmuloop.studies.runner.executors.executor import INTERRUPTED_JOB

POLL_SECONDS = 0.02

_supervisor: Any = None
_sending, _watching = threading.Lock(), threading.Lock()


class JobReply(NamedTuple):
    value: Any
    error: Exception | None = None


def _notebook_sources() -> dict[str, Any]:
    """The code of notebook cells is in no file. `linecache` has it, with no time of modification."""
    return {name: each for name, each in list(linecache.cache.items()) if len(each) > 1 and each[1] is None}


@dataclass(frozen=True)
class WorkerSetup:
    """The first message to a worker: what it needs of the supervisor's state."""

    load_context: bytes
    """A pickled function that returns the `JobContext`."""
    log_level: int = field(default_factory=logging.getLogger("fmuloop").getEffectiveLevel)
    sources: dict[str, Any] = field(default_factory=_notebook_sources)
    random_state: Any = field(
        default_factory=lambda: np.random.get_state() if "numpy.random" in sys.modules else None
    )

    def apply(self) -> None:
        log = logging.getLogger("fmuloop")
        log.handlers, log.filters, log.propagate = [_ToSupervisor(None)], [], False  # type: ignore[arg-type]
        log.setLevel(self.log_level)
        linecache.cache.update(self.sources)
        if self.random_state is not None:
            np.random.set_state(self.random_state)


class _ToSupervisor(logging.handlers.QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        _send(record)


def serve(connection: Any, memory: Any) -> None:
    global _supervisor
    gc.freeze()  # otherwise every collection would visit, and so copy, the inherited memory
    _supervisor, heartbeat.shared = connection, heartbeat.Heartbeat(memory)
    setup: WorkerSetup = connection.recv()
    setup.apply()
    # It is loaded within the first job, so that an error in loading reaches the supervisor.
    context = functools.cache(lambda: pickle.loads(setup.load_context)())

    def run(job: bytes) -> Any:
        loaded = context()
        return pickle.loads(job)(loaded)

    while True:
        try:
            job = connection.recv_bytes()
        except (EOFError, ConnectionError):
            return
        _reply(functools.partial(run, job))


def _reply(function: Callable[[], Any]) -> None:
    try:
        reply = JobReply(function())
    except KeyboardInterrupt:
        reply = JobReply(INTERRUPTED_JOB)
    except Exception as error:
        error.add_note(traceback.format_exc())
        reply = JobReply(None, error)
    sys.stdout.flush()
    _send(reply)


def _send(message: JobReply | logging.LogRecord) -> None:
    with _sending:
        _supervisor.send_bytes(cloudpickle.dumps(message))


@contextmanager
def partial_result(function: Callable[[], Any]) -> Iterator[None]:
    """If the supervisor abandons the block, another thread sends what `function` gives and ends the process.

    Of nested blocks, the outermost one replies. Outside a worker this does nothing.
    """
    if not (beat := heartbeat.shared) or not _watching.acquire(blocking=False):
        yield
        return
    has_ended = threading.Event()

    def watch() -> None:
        while not (has_ended.wait(POLL_SECONDS) or beat.is_abandoned):
            pass
        if beat.is_abandoned:
            beat.announce_result()
            _reply(function)
            os._exit(0)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        _watching.release()
