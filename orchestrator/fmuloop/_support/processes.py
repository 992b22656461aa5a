"""Child processes. All that depends on the platform in starting and stopping them is here.

Forking is by far the quickest start, but it is safe only in a process that has one thread. So on Linux:

- a process with one thread, such as the command line, forks itself;
- any other asks a fork server: a second interpreter with one thread, which is started once.

On other platforms each child is a new interpreter. No child imports the user's `__main__`, so a script needs
no `if __name__ == "__main__"` guard.
"""

import atexit
import ctypes
import mmap
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing import connection as connections
from pathlib import Path
from typing import Any, NoReturn

from fmuloop._support.errors import RunError

CAN_FORK = sys.platform == "linux"
PR_SET_PDEATHSIG = 1
# Without these settings, OpenBLAS and Arrow's allocator start threads as soon as they are imported.
_NO_LIBRARY_THREADS = {"OPENBLAS_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}

is_child = False


@dataclass(frozen=True)
class ChildProgram:
    """What a child runs. Both functions are named as "module:function"."""

    main: str
    """It takes the connection to the parent and the shared memory."""
    preload: str
    """It takes nothing. A fork server calls it once, so that its children start with that work done."""
    memory_size: int
    reads_terminal: bool = False


@dataclass(frozen=True)
class ChildProcess:
    pid: int
    connection: Any
    memory: mmap.mmap
    """Shared with the child, and still readable after it has crashed."""
    _wait: Callable[[], int]

    def interrupt(self) -> None:
        # A Windows console sends Ctrl-C to every process itself, and there `os.kill` would end the child.
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGINT)

    def kill(self) -> str:
        """End it unless it has ended, and say how it ended. Call this exactly once."""
        with suppress(ProcessLookupError, PermissionError):  # Windows gives the second
            os.kill(self.pid, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)
        self.connection.close()
        code = self._wait()
        return str(signal.strsignal(-code)) if code < 0 else f"exit status {code}"


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def avoid_library_threads() -> None:
    """Call this before NumPy is imported, so that this process can fork. The user's own settings stay."""
    for name, value in _NO_LIBRARY_THREADS.items():
        os.environ.setdefault(name, value)


def start_child(program: ChildProgram) -> ChildProcess:
    """The child has this process's present folder, environment and import path. It ignores Ctrl-C."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    ours, theirs = Pipe()
    with theirs:
        pid, memory, wait = (_start_forked if CAN_FORK else _start_spawned)(program, theirs)
    with suppress(ConnectionError):  # the caller learns of an early death when it reads
        ours.send((program, Path.cwd(), dict(os.environ), sys.path))
    return ChildProcess(pid, ours, memory, wait)


def _run_child(connection: Any, memory: mmap.mmap) -> None:
    global is_child
    is_child = True
    program, folder, environment, sys.path[:] = connection.recv()
    os.chdir(folder)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    if program.reads_terminal:
        sys.stdin = os.fdopen(0, closefd=False)
    pkgutil.resolve_name(program.main)(connection, memory)


def _start_interpreter(function: Callable[..., Any], *arguments: object, **options: Any) -> Any:
    code = f"from {__name__} import {function.__name__} as main; main(*{arguments!r})"
    environment = os.environ | _NO_LIBRARY_THREADS | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return subprocess.Popen([sys.executable, "-P", "-c", code], env=environment, **options)


def _start_spawned(program: ChildProgram, connection: Any) -> tuple[int, mmap.mmap, Callable[[], int]]:
    handle = connection.fileno()
    options: dict[str, Any] = {"stdin": None if program.reads_terminal else subprocess.DEVNULL}
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
    else:
        options["pass_fds"] = [handle]
    with tempfile.NamedTemporaryFile(prefix="fmuloop-", delete=False) as file:
        file.truncate(program.memory_size)
        memory = mmap.mmap(file.fileno(), 0)
    process = _start_interpreter(_run_spawned, handle, file.name, **options)

    def wait() -> int:
        code: int = process.wait()
        with suppress(PermissionError):  # Windows keeps a file while it is mapped
            Path(file.name).unlink()
        return code

    return process.pid, memory, wait


def _run_spawned(handle: int, memory_file: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Path(memory_file).open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    if sys.platform == "win32":
        _run_child(connections.PipeConnection(handle), memory)
    else:
        _run_child(connections.Connection(handle), memory)


def os_thread_count() -> int:
    """On Linux. Unlike `threading.active_count`, it includes the threads of C libraries."""
    return sum(1 for _ in Path("/proc/self/task").iterdir())


def _start_forked(program: ChildProgram, connection: Any) -> tuple[int, mmap.mmap, Callable[[], int]]:
    with ExitStack() as files:
        files.callback(os.close, memory_file := os.memfd_create("fmuloop"))
        os.ftruncate(memory_file, program.memory_size)
        stdin = 0 if program.reads_terminal else files.enter_context(Path(os.devnull).open("rb")).fileno()
        descriptors = [connection.fileno(), memory_file, stdin, 1, 2]
        memory = mmap.mmap(memory_file, 0)
        if os_thread_count() == 1:
            pid = _fork(descriptors)
            return pid, memory, lambda: _exit_code(pid)
        server = _fork_server(program.preload)
        pid = server.fork(descriptors)
        return pid, memory, lambda: server.exit_code(pid)


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """A child inherits the block, so Ctrl-C cannot reach it before it has chosen to ignore that."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _ignore_sigint() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _fork(descriptors: list[int]) -> int:
    """The descriptors are the child's connection, its shared memory, and its three standard streams."""
    parent = os.getpid()
    with _sigint_blocked():
        return os.fork() or _run_forked(parent, *descriptors)


def _run_forked(parent: int, connection: int, memory_file: int, *streams: int) -> NoReturn:
    try:
        _ignore_sigint()
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:  # otherwise the parent died too early for that signal
            for target, stream in enumerate(streams):
                os.dup2(stream, target)
            _run_child(connections.Connection(connection), mmap.mmap(memory_file, 0))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _exit_code(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


class _ForkServer:
    """It ends when this process closes its socket or dies, and the children that it forked end with it."""

    def __init__(self, preload: str) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        with theirs, _sigint_blocked():
            streams = dict.fromkeys(["stdin", "stdout"], subprocess.DEVNULL)
            self._process = _start_interpreter(
                _serve_forks, theirs.fileno(), preload, pass_fds=[theirs.fileno()], **streams
            )
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._socket.close)

    @property
    def is_running(self) -> bool:
        return self._socket.fileno() >= 0 and self._process.poll() is None

    def fork(self, descriptors: list[int]) -> int:
        if (pid := self._ask(b"fork", descriptors)) is None:
            raise RunError("The process that starts the workers has ended. See the message above, if any.")
        return pid

    def exit_code(self, pid: int) -> int:
        code = self._ask(str(pid).encode(), [])
        return -signal.SIGKILL if code is None else code

    def _ask(self, request: bytes, descriptors: list[int]) -> int | None:
        """None if the server has gone."""
        with self._lock:
            try:
                socket.send_fds(self._socket, [request], descriptors)
                return int(self._socket.recv(64))
            except (OSError, ValueError):
                return None
            except BaseException:
                self.stop()  # the next request would get the answer to this one
                raise

    def stop(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()


_servers: dict[str, _ForkServer] = {}
_servers_lock = threading.Lock()


def _fork_server(preload: str) -> _ForkServer:
    with _servers_lock:
        if preload not in _servers or not _servers[preload].is_running:
            _servers[preload] = _ForkServer(preload)
        return _servers[preload]


def _serve_forks(descriptor: int, preload: str) -> None:
    _ignore_sigint()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # a child's may be a terminal
    pkgutil.resolve_name(preload)()
    client = socket.socket(fileno=descriptor)
    os.register_at_fork(after_in_child=client.close)
    with suppress(ConnectionError):
        while True:
            request, descriptors, _, _ = socket.recv_fds(client, 64, 8)
            if not request:
                break
            client.send(b"%d" % (_fork(descriptors) if descriptors else _exit_code(int(request))))
            for each in descriptors:
                os.close(each)
    os._exit(0)
