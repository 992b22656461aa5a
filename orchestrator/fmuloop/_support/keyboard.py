"""Handling Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_was_pressed = False


def remember_presses() -> None:
    """For a program that Ctrl-C must end: libraries can swallow the exception, or turn it into another."""
    signal.signal(signal.SIGINT, _remember)


def _remember(*_: object) -> None:
    global _was_pressed
    _was_pressed = True
    raise KeyboardInterrupt


def was_pressed() -> bool:
    return _was_pressed


def heed_earlier_press() -> None:
    """Before long work, in case a library swallowed the exception."""
    if _was_pressed:
        raise KeyboardInterrupt


@contextmanager
def _replacing_handler(handler: Callable[[], None]) -> Iterator[None]:
    earlier = signal.getsignal(signal.SIGINT)
    is_users_own = earlier not in (signal.default_int_handler, signal.SIG_IGN, _remember)
    if is_users_own or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


@contextmanager
def handled_by(handler: Callable[[], None]) -> Iterator[None]:
    """Around long work that stops in its own way. It does not begin if Ctrl-C has been pressed already."""
    heed_earlier_press()
    with _replacing_handler(handler):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Around short work that must not be left half done."""
    pressed = threading.Event()
    with _replacing_handler(pressed.set):
        yield
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)
