"""The steps that every study takes: check its cases, run them somewhere, and store the result."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fmuloop
from fmuloop.results.folder import PAGE, new_result
from fmuloop.results.summary import Kind, Summary
from fmuloop.studies.reports import write_report
from fmuloop.studies.runner.context import Choice, Job, JobContext, Value
from fmuloop.studies.runner.executors.executor import Executor, InProcess, WorkerFailure
from fmuloop.studies.runner.executors.workers import Workers
from fmuloop.studies.runner.preflight import Preflight, run_preflight
from fmuloop.studies.runner.settings import Settings

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment

LIBRARIES = ("numba", "numpy", "fmpy", "pyarrow")


@functools.cache
def _versions() -> dict[str, str]:
    own = {
        "fmuloop": fmuloop.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    return own | {name: importlib.metadata.version(name) for name in LIBRARIES}


class Runner:
    def __init__(self, kind: Kind, experiment: "Experiment", settings: Settings) -> None:
        self.kind, self.experiment, self.settings = kind, experiment, settings
        self.context = JobContext(experiment, settings.engine, settings.fidelity, settings.set)
        self.preflight = Preflight([], [])

    def check(self, groups: Sequence[Sequence[Choice]], files: Iterable[Path] = ()) -> None:
        """Set `preflight`. The cases of a group differ only in numbers, and one of them must be valid."""
        self.preflight = run_preflight(self.context, groups, self.settings.time_limit, files)

    @property
    def allows_debugger(self) -> bool:
        """A debugger needs the terminal for itself, and unlimited time."""
        return self.settings.engine == "python" and self.kind in ("run", "compare")

    @contextmanager
    def started(self) -> Iterator[Executor]:
        """Jobs can be run within this block."""
        with self._open_executor() as self._executor:
            yield self._executor

    def _open_executor(self) -> AbstractContextManager[Executor]:
        settings, context = self.settings, self.context
        if not settings.supervised:
            return nullcontext(InProcess(context))
        if settings.scheduler is None:
            return Workers(
                lambda: context,
                1 if self.allows_debugger else settings.workers,
                hang_timeout=settings.hang_timeout,
                time_limit=settings.time_limit,
                allows_debugger=self.allows_debugger,
            )
        from fmuloop.studies.runner.executors.cluster import open_cluster
        from fmuloop.studies.runner.executors.cluster_payload import pack

        return open_cluster(settings.scheduler, pack(context, self.preflight, settings))

    def run(self, jobs: Iterable[Job[Value]]) -> Iterator[tuple[int, Value | WorkerFailure]]:
        """As `Executor.run`, but without the jobs that Ctrl-C stopped. It fails if an input file changes."""
        for position, value in self._executor.run(jobs):
            if self.settings.scheduler is None:  # a cluster has its own copy of the files
                self.preflight.require_unchanged()
            if not (isinstance(value, WorkerFailure) and value.was_interrupted):
                yield position, value

    def summary(self, **parts: Any) -> Summary:
        """What every kind of study has in summary.json, with the parts of its own."""
        summary = self.experiment.summary(self.settings.set, self.settings.fidelity)
        for preview in self.preflight.previews:
            summary.add_hashes(preview.components)
        common = {"kind": self.kind, "command": self.settings.command, "versions": dict(_versions())}
        return summary.model_copy(update=common | parts)

    def new_result(self, names: Iterable[str]) -> AbstractContextManager[Path | None]:
        """The folder in which to write these files and the summary; None if the result stays in memory."""
        if self.settings.out is None:
            return nullcontext()
        return new_result(Path(self.settings.out), [*names, *[PAGE] * self.settings.report])

    def write_report(self) -> None:
        """Call this after the result is stored, so that a failure in the report cannot lose the result."""
        settings = self.settings
        if settings.out is not None and (settings.report or settings.figures):
            write_report(Path(settings.out), self.kind, page=settings.report, figures=settings.figures)
