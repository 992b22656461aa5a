"""Running jobs on a Dask cluster, in batches of about a quarter of a second.

That is long enough to hide the scheduler's overhead, and short enough that a kill loses little.
"""

import itertools
import logging
import pickle
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import fmuloop
from fmuloop._support.errors import InputError, RunError
from fmuloop.studies.runner.context import Job, Value
from fmuloop.studies.runner.executors.cluster_payload import ClusterPayload
from fmuloop.studies.runner.executors.executor import Executor, OnProgress, WorkerFailure
from fmuloop.studies.runner.executors.pickling import CodePickler

SECONDS_PER_BATCH, MAX_JOBS_PER_BATCH = 0.25, 64
BATCHES_PER_THREAD = 2
SECONDS_TO_CONNECT = 10
SECONDS_BETWEEN_COUNTS = 2.0


@contextmanager
def open_cluster(scheduler: Any, payload: ClusterPayload) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask. Install it: pip install "fmuloop[dask]"') from None
    with (
        nullcontext(scheduler) if isinstance(scheduler, distributed.Client) else _connect(scheduler) as client
    ):
        try:
            yield _Cluster(client, payload)
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise RunError(f"The cluster failed ({error}). Run the same command once it is back.") from None


def _connect(address: Any) -> Any:
    from distributed import Client

    advice = "Give its address, as in tcp://host:8786."
    # Dask itself takes 20 s to fail on an address that it cannot parse.
    if not (
        isinstance(address, str) and re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[\w:.]+\]):\d{1,5}", address)
    ):
        raise InputError(f"{address!r} is not the address of a Dask scheduler. {advice}")
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, TypeError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}). {advice}") from None


def _task() -> Callable[[str, str, bytes, list[bytes]], tuple[bytes, float] | str]:
    """A nested function is pickled with its code, so the scheduler itself needs no fmuloop."""

    def run_batch(version: str, key: str, payload: bytes, jobs: list[bytes]) -> tuple[bytes, float] | str:
        import importlib.util

        found = importlib.util.find_spec("fmuloop") and importlib.import_module("fmuloop").__version__
        if found != version:
            return f"A worker of the cluster has {f'fmuloop {found}' if found else 'no fmuloop'}."
        started = time.monotonic()
        values = importlib.import_module("fmuloop.studies.runner.executors.cluster_worker").run_batch(
            key, payload, jobs
        )
        return values, time.monotonic() - started

    return run_batch


class _Cluster:
    def __init__(self, client: Any, payload: ClusterPayload) -> None:
        self.client, self.key, self.task = client, uuid.uuid4().hex, _task()
        # Not scattered: as a task it stays with the scheduler, for workers that join or restart later.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self.payload = client.submit(bytes, pickle.dumps(payload), key=f"fmuloop-files-{self.key}")
        self.batch_size, self.pickler = 1, CodePickler()
        self._threads, self._counted = 0, 0.0
        if not self.threads():
            logging.getLogger("fmuloop").warning("Waiting for a worker to join the cluster.")

    def threads(self) -> int:
        if time.monotonic() - self._counted > SECONDS_BETWEEN_COUNTS:
            self._threads, self._counted = sum(self.client.nthreads().values()), time.monotonic()
        return self._threads

    def run(
        self, jobs: Iterable[Job[Value]], on_progress: OnProgress = None
    ) -> Iterator[tuple[int, Value | WorkerFailure]]:
        from distributed import as_completed

        # A short list, such as one generation of a tuning, must reach every thread.
        largest_batch = (
            -(-len(jobs) // max(1, self.threads())) if isinstance(jobs, list) else MAX_JOBS_PER_BATCH
        )
        waiting, positions, done = enumerate(jobs), {}, 0
        running = as_completed(loop=self.client.loop)
        while True:
            while running.count() < BATCHES_PER_THREAD * max(1, self.threads()):
                if not (batch := dict(itertools.islice(waiting, min(self.batch_size, largest_batch)))):
                    break
                pickled = [self.pickler.dumps(job) for job in batch.values()]
                arguments = (fmuloop.__version__, self.key, self.payload, pickled)
                future = self.client.submit(self.task, *arguments, key=f"fmuloop-cases-{uuid.uuid4().hex}")
                positions[future.key] = list(batch)
                running.add(future)
            if not positions:
                return
            future = next(running)
            done += len(positions[future.key])
            yield from zip(positions.pop(future.key), self._values(future.result()), strict=True)
            if on_progress:
                on_progress(done)

    def _values(self, reply: tuple[bytes, float] | str) -> list[Any]:
        if isinstance(reply, str):
            raise RunError(f"{reply} Install fmuloop {fmuloop.__version__} on every worker.")
        values, seconds = pickle.loads(reply[0]), reply[1]
        if isinstance(values, Exception):
            raise values
        fitting = int(SECONDS_PER_BATCH * len(values) / seconds)
        self.batch_size = max(1, min(fitting, 2 * self.batch_size, MAX_JOBS_PER_BATCH))
        return list(values)
