"""Where jobs run: in supervised processes here, or in the same on a cluster's workers."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from fmuloop._support.errors import InputError, require_choice
from fmuloop.blocks.program import Engine
from fmuloop.studies.runner.context import Job, JobContext
from fmuloop.studies.runner.preflight import Preflight
from fmuloop.studies.runner.worker_process import WorkerFailure
from fmuloop.studies.runner.workers import DEFAULT_HANG_TIMEOUT, Workers, core_count

DEFAULT_TIME_LIMIT = 600.0
MAX_WORKERS = 1024

Pool = Callable[[Iterable[Job[Any]]], Iterator[tuple[int, Any]]]
"""Yields each job's position with its value or a `WorkerFailure`, as it finishes. Ctrl-C raises."""


@dataclass(frozen=True)
class Settings:
    """How to run the cases. None of it changes what a case computes."""

    workers: int | None = None
    """Local processes; by default, one a core."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a `distributed.Client`."""
    engine: Engine = "auto"
    time_limit: float = DEFAULT_TIME_LIMIT
    """Seconds of wall time for one case."""
    hang_timeout: float = DEFAULT_HANG_TIMEOUT
    report: bool = True
    command: str = ""
    """What the report gives as the way to reproduce it."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise InputError("workers and scheduler exclude each other, as a cluster has its own. Keep one.")
        if self.workers is not None and self.workers not in range(1, MAX_WORKERS + 1):
            raise InputError(f"workers: expected a number from 1 to {MAX_WORKERS}, but got {self.workers}.")
        require_choice("engine", self.engine, get_args(Engine))
        for key in ("time_limit", "hang_timeout"):
            if not 0 < getattr(self, key) <= math.inf:
                raise InputError(f"{key}: expected a positive time in seconds, but got {getattr(self, key)}.")


@contextmanager
def open_pool(bench: JobContext, survey: Preflight, settings: Settings) -> Iterator[Pool]:
    if settings.scheduler is not None:
        from fmuloop.studies.runner.cluster import cluster_pool
        from fmuloop.studies.runner.payload import pack

        shipment = pack(bench, survey, settings.time_limit, settings.hang_timeout)
        survey.require_unchanged()
        with cluster_pool(settings.scheduler, shipment) as pool:
            yield pool
        return
    with Workers(
        settings.workers or core_count(),
        hang_timeout=settings.hang_timeout,
        time_limit=settings.time_limit,
        handler=bench,
    ) as workers:
        yield partial(_run_locally, workers, survey)


def _run_locally(workers: Workers, survey: Preflight, jobs: Iterable[Job[Any]]) -> Iterator[tuple[int, Any]]:
    for position, value in workers.run(jobs):
        survey.require_unchanged()
        if not (isinstance(value, WorkerFailure) and value.was_interrupted):
            yield position, value
    if workers.interrupted:
        raise KeyboardInterrupt
