"""On a cluster's worker: a process of our own that supervises the cases.

A Dask worker cannot do that itself. It has threads, so must not fork, and it is usually a daemon, so may not.
"""

import subprocess
import sys
import threading
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from fmuloop._support.errors import FmuloopError, RunError
from fmuloop.simulation.master.entry import master_loop
from fmuloop.studies.runner.payload import ClusterPayload
from fmuloop.studies.runner.preflight import SECONDS_TO_COMPILE, examine
from fmuloop.studies.runner.workers import Workers

IDLE_SECONDS = 20.0  # a client that was killed cannot say that it has gone


class _Node:
    def __init__(self, key: str, shipment: bytes) -> None:
        self.key = key
        self.connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        theirs.close()
        self.connection.send_bytes(shipment)

    def ask(self, jobs: bytes) -> bytes:
        self.connection.send_bytes(jobs)
        return self.connection.recv_bytes()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_of_thread = threading.local()


def run_batch(key: str, shipment: bytes, jobs: bytes) -> bytes:
    """The task that Dask runs: pickled jobs in; their pickled values, or an exception, out."""
    if node := getattr(_of_thread, "node", None):
        try:
            if node.key == key:
                return bytes(node.ask(jobs))
        except (EOFError, ConnectionError):
            pass  # it had been idle for too long
        node.close()
    try:
        node = _of_thread.node = _Node(key, shipment)
        return node.ask(jobs)
    except (EOFError, ConnectionError):
        raise RunError(
            "A worker of the cluster could not set the experiment up. See that worker's log."
        ) from None


def _serve(connection: Connection) -> None:
    shipment: ClusterPayload = connection.recv()
    jobs = connection.recv_bytes()
    bench, choices = shipment.unpack()
    master_loop()
    # Compiling must not count towards the time limit of the first case.
    with Workers(1, time_limit=shipment.time_limit + SECONDS_TO_COMPILE, handler=bench) as workers:
        problem = _values(workers, [partial(examine, choice) for choice in choices])
    if isinstance(problem, FmuloopError):
        connection.send(RunError(f"On a worker of the cluster: {str(problem).replace(bench.mirror, '')}"))
        return
    with Workers(
        1, hang_timeout=shipment.hang_timeout, time_limit=shipment.time_limit, handler=bench
    ) as workers:
        while True:
            values = _values(workers, cloudpickle.loads(jobs))
            if workers.interrupted:
                return
            connection.send(values)
            if not connection.poll(IDLE_SECONDS):
                return
            jobs = connection.recv_bytes()


def _values(workers: Workers, jobs: list[Any]) -> list[Any] | FmuloopError:
    try:
        return [value for _, value in workers.run(jobs)]
    except FmuloopError as error:
        return error


if __name__ == "__main__":
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit()  # the worker has gone
