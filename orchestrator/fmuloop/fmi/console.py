"""Catching what FMUs print through C's stdout, where OpenModelica puts its assertions and its chatter.

Only the C stream is replaced, so Python's own output, a debugger's too, goes where it always does.
"""

import ctypes
import platform
import threading
from typing import Any


class _Capture:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.open_memstream.restype = ctypes.c_void_p
        self._text, self._size = ctypes.c_void_p(), ctypes.c_size_t()
        self._stream = ctypes.c_void_p(
            self._libc.open_memstream(ctypes.byref(self._text), ctypes.byref(self._size))
        )
        self._stdout = ctypes.c_void_p.in_dll(self._libc, "stdout")
        self._original = self._stdout.value
        self._users = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            self._users += 1
            self._stdout.value = self._stream.value

    def stop(self) -> str:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stdout.value = self._original
            self._libc.fflush(self._stream)
            if not self._size.value:
                return ""
            text = ctypes.string_at(self._text, self._size.value)
            self._libc.rewind(self._stream)
            return text.decode(errors="replace")


_capture = _Capture() if platform.system() == "Linux" else None


class CapturedConsole:
    """A context in which C's stdout goes to `lines`."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def __enter__(self) -> None:
        if _capture:
            _capture.start()

    def __exit__(self, *_: Any) -> None:
        self.lines = _capture.stop().splitlines() if _capture else []
