"""Inside a supervised worker: running the tasks that it is sent."""

import ctypes
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle

from fmuloop.simulation import heartbeat

Handler = Callable[[Any], Any]
Reply = tuple[Any, Exception | None]

PR_SET_PDEATHSIG = 1
SECONDS_BETWEEN_LOOKS = 0.02

_supervisor: Any = None
_watching = threading.Lock()


@dataclass(frozen=True)
class WorkerFailure:
    """In place of the value of a task whose process died or had to be killed."""

    message: str
    time: float | None = None
    """Of the simulation, if one had begun."""
    was_interrupted: bool = False
    was_overdue: bool = False
    last_words: Any = None


def serve(connection: Any, memory: Any, handler: Handler, parent: int, may_debug: bool) -> None:
    global _supervisor
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor decides how to stop
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return  # it died too early for that signal
    if may_debug:
        sys.stdin = os.fdopen(0, closefd=False)  # multiprocessing has put the null device there
    gc.freeze()  # or every collection would walk, and so copy, the inherited memory
    _supervisor, heartbeat.shared = connection, heartbeat.Heartbeat(memory)
    while True:
        try:
            task = connection.recv_bytes()
        except EOFError:
            return
        _answer(lambda pickled: handler(cloudpickle.loads(pickled)), task)


def _answer(function: Callable[..., Any], *arguments: Any) -> None:
    reply: Reply
    try:
        reply = function(*arguments), None
    except KeyboardInterrupt:
        reply = WorkerFailure("Interrupted.", was_interrupted=True), None
    except Exception as error:
        error.add_note(traceback.format_exc())
        reply = None, error
    sys.stdout.flush()
    _supervisor.send_bytes(cloudpickle.dumps(reply))


@contextmanager
def last_words(tell: Callable[[], Any]) -> Iterator[None]:
    """If the supervisor gives up on the block, another thread answers with `tell` and ends the process.

    Of nested blocks, the outermost answers.
    """
    if not (beat := heartbeat.shared) or not _watching.acquire(blocking=False):
        yield
        return
    has_ended = threading.Event()

    def watch() -> None:
        while not (has_ended.wait(SECONDS_BETWEEN_LOOKS) or beat.is_given_up):
            pass
        if beat.is_given_up:
            beat.speak_last()
            _answer(tell)
            os._exit(0)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        _watching.release()
