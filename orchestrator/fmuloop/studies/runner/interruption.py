"""Ctrl-C during a run: it takes effect at once, but never between two writes of the rows."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from fmuloop._support import keyboard
from fmuloop.simulation import heartbeat


class CtrlC:
    """While `handled`, it raises only in a component or where `allowed`. Elsewhere it requests a stop."""

    def __init__(self, beat: heartbeat.Heartbeat) -> None:
        self._beat = beat
        self._is_allowed = False

    def handled(self) -> AbstractContextManager[None]:
        return keyboard.handled_by(self._press)

    @property
    def was_pressed(self) -> bool:
        return self._beat.is_interrupted

    def _press(self) -> None:
        self._beat.interrupt()
        if self._is_allowed or self._beat.is_in_component:
            # A worker gets it twice: from the terminal, and from its supervisor.
            self._is_allowed = False
            self._beat.leave_component()
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._is_allowed = True
        try:
            self._beat.raise_if_interrupted()
            yield
        finally:
            self._is_allowed = False
