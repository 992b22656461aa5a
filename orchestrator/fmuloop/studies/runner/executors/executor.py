"""The interface of all executors, and the simplest of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from fmuloop.studies.runner.context import Job, JobContext, Value

OnProgress = Callable[[float], None] | None


@dataclass(frozen=True)
class WorkerFailure:
    """In place of the value of a job that crashed, ran out of time or was interrupted."""

    message: str
    time: float | None = None
    """Of the simulation, if one had begun."""
    was_interrupted: bool = False
    was_overdue: bool = False
    partial_result: Any = None


INTERRUPTED_JOB = WorkerFailure("Interrupted before it began.", was_interrupted=True)


class Executor(Protocol):
    def run(
        self, jobs: Iterable[Job[Value]], on_progress: OnProgress = None
    ) -> Iterator[tuple[int, Value | WorkerFailure]]:
        """Yield each job's position and value as it finishes. An exception in a job is raised here.

        Jobs are taken from `jobs` only as they can start. After Ctrl-C none starts: what the running ones
        can still give is yielded, and then `KeyboardInterrupt` is raised. Progress is counted in jobs.
        """


@dataclass(frozen=True)
class InProcess:
    """One job after another, with no protection from a crash or a hang."""

    context: JobContext

    def run(
        self, jobs: Iterable[Job[Value]], on_progress: OnProgress = None
    ) -> Iterator[tuple[int, Value | WorkerFailure]]:
        for position, job in enumerate(jobs):
            try:
                value = job(self.context)
            except KeyboardInterrupt:
                yield position, INTERRUPTED_JOB
                raise
            yield position, value
            if on_progress:
                on_progress(position + 1)
