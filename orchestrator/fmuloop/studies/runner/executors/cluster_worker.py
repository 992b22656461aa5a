"""On a Dask worker: each of its threads runs the jobs in a supervised process of its own."""

import pickle
import threading
from functools import partial
from typing import Any

from fmuloop._support.errors import FmuloopError, RunError
from fmuloop.simulation.master.entry import master_loop
from fmuloop.studies.runner.context import JobContext
from fmuloop.studies.runner.executors.cluster_payload import ClusterPayload
from fmuloop.studies.runner.executors.executor import WorkerFailure
from fmuloop.studies.runner.executors.workers import Workers
from fmuloop.studies.runner.preflight import SECONDS_TO_COMPILE

IDLE_SECONDS = 20.0  # a client that was killed cannot say that it has gone

_idle: dict[tuple[int, str], tuple[Workers, threading.Timer]] = {}
"""By thread and study: the process of the last batch, and the timer that will stop it."""


def run_batch(key: str, payload: bytes, jobs: list[bytes]) -> bytes:
    """The task that Dask runs. It takes pickled jobs, and returns their pickled values or an exception."""
    owner = threading.get_ident(), key
    workers = None
    try:
        workers = _take_idle(owner) or _set_up(pickle.loads(payload))
        return pickle.dumps(_values(workers, jobs))
    except FmuloopError as error:
        return pickle.dumps(error)
    finally:
        if workers:
            timer = threading.Timer(IDLE_SECONDS, _stop_idle, [owner])
            timer.daemon, _idle[owner] = True, (workers, timer)
            timer.start()


def _take_idle(owner: tuple[int, str]) -> Workers | None:
    workers, timer = _idle.pop(owner, (None, None))
    if timer:
        timer.cancel()
    return workers


def _stop_idle(owner: tuple[int, str]) -> None:
    if workers := _take_idle(owner):
        workers.close()


def _set_up(payload: ClusterPayload) -> Workers:
    mirror = payload.write_files()
    load_context = payload.context_loader(mirror)
    master_loop()
    # Compiling must not count towards the time limit of the first case.
    with Workers(load_context, 1, time_limit=payload.time_limit + SECONDS_TO_COMPILE) as workers:
        try:
            _values(workers, payload.setup_jobs)
        except FmuloopError as error:
            raise RunError(f"On a worker of the cluster: {str(error).replace(str(mirror), '')}") from None
    return Workers(load_context, 1, hang_timeout=payload.hang_timeout, time_limit=payload.time_limit)


def _values(workers: Workers, jobs: list[bytes]) -> list[Any]:
    values = [value for _, value in workers.run(partial(_run_pickled, job) for job in jobs)]
    if any(isinstance(value, WorkerFailure) and value.was_interrupted for value in values):
        raise RunError("A worker of the cluster was interrupted. Run the same command once it is back.")
    return values


def _run_pickled(job: bytes, context: JobContext) -> Any:
    """A job may hold the user's code, which only the supervised process should load."""
    return pickle.loads(job)(context)
