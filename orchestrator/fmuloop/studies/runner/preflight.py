"""Before any case runs: build and compile, refuse bad input, and find every file that the cases depend on."""

import functools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fmuloop._support.errors import FmuloopError, InputError, RunError, located
from fmuloop._support.files import cache_root, file_digest
from fmuloop.blocks.tracebacks import is_installed
from fmuloop.metrics import declared
from fmuloop.results.records import Measurement
from fmuloop.results.rows import NO_ROWS
from fmuloop.results.summary import ComponentSummary
from fmuloop.simulation.account import describe_components
from fmuloop.simulation.master.entry import master_loop
from fmuloop.simulation.simulation import Simulation
from fmuloop.studies.runner.context import Choice, JobContext, Value
from fmuloop.studies.runner.executors.executor import WorkerFailure
from fmuloop.studies.runner.executors.pickling import own_modules
from fmuloop.studies.runner.executors.workers import Workers

SECONDS_TO_COMPILE = 60.0


@dataclass(frozen=True)
class CasePreview:
    """What the plan of one case shows."""

    choice: Choice
    components: dict[str, ComponentSummary]
    metrics: dict[str, Measurement]
    """With their units and limits, but no values."""
    recorded_values: int
    files: set[Path]


@dataclass
class Preflight:
    previews: list[CasePreview]
    files: list[Path]
    _versions: list[tuple[int, ...]] = field(init=False)

    def __post_init__(self) -> None:
        self._versions = [_version(file) for file in self.files]

    @functools.cached_property
    def digests(self) -> list[str]:
        return [file_digest(file) for file in self.files]

    def warn_of_ignored(self, paths: Iterable[str]) -> None:
        """Varying a parameter that the fidelity level lacks would suggest that it does not matter."""
        ignored = [
            {
                f"plants.{name}.parameters.{key}"
                for name, each in preview.components.items()
                for key in each.ignored_parameters
            }
            for preview in self.previews
            if preview.choice.values
        ]
        for path in dict.fromkeys(paths):
            if all(path in each for each in ignored):
                logging.getLogger("fmuloop").warning(
                    f"{path} has no effect at this level. Choose one with --fidelity."
                )

    def require_unchanged(self) -> None:
        for file, version in zip(self.files, self._versions, strict=True):
            if _version(file) != version:
                raise RunError(
                    f"{file} was changed while its cases ran, so they would no longer agree. Start again."
                )


def _version(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def run_preflight(
    context: JobContext, groups: Sequence[Sequence[Choice]], time_limit: float, files: Iterable[Path] = ()
) -> Preflight:
    """The cases of a group differ only in numbers. One must be valid; the others may be out of range.

    Users' code runs only in a worker, where it can crash or hang without harm.
    """
    for group in groups:
        _first_success(lambda choice: context.case(choice).build_plants(), group)
    master_loop()
    with Workers(lambda: context, 1, time_limit=time_limit + SECONDS_TO_COMPILE) as workers:

        def check_in_worker(choice: Choice) -> CasePreview:
            ((_, preview),) = workers.run([partial(check_case, choice)])
            if isinstance(preview, WorkerFailure):
                raise RunError(f"While setting up, {preview.message}")
            return preview

        previews = [_first_success(check_in_worker, group) for group in groups]
    return Preflight(previews, sorted({*files, *(file for preview in previews for file in preview.files)}))


def _first_success(attempt: Callable[[Choice], Value], choices: Iterable[Choice]) -> Value:
    errors = []
    for choice in choices:
        try:
            return attempt(choice)
        except FmuloopError as error:
            errors.append(error)
    raise errors[0]


def check_case(choice: Choice, context: JobContext) -> CasePreview:
    case = context.case(choice)
    touched = _touched_files()
    plan = case.plan(context.engine)
    with located(case.label), Simulation(plan, capacity=1):
        components = describe_components(plan)
    code = (Path(name) for event, name in touched if event == "exec" and not is_installed(name))
    opened = (Path(name).absolute() for event, name in touched if event == "open")
    data = (file for file in opened if _is_data(file, case.directory))
    given = (fmu.choice.path for fmu in plan.fmus if fmu.choice.path not in context.built.values())
    named = (case.directory / text for text in _strings(case.document))
    files = files_within(given) | {_normal(file) for file in (*code, *data, *named) if os.path.isfile(file)}  # noqa: PTH113 (any text may be tried)
    metrics = declared.measure(case.evaluators(plan), NO_ROWS, case.scenario, case.variant)
    return CasePreview(choice, components, metrics, plan.most_rows * (len(plan.recorded) + 1), files)


def files_within(paths: Iterable[Path]) -> set[Path]:
    """The files themselves, and those within the folders."""
    files = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file {path}. Paths are relative to the experiment file.")
        files |= {_normal(file) for file in (path, *path.rglob("*")) if file.is_file()}
    return files


def _normal(file: Path) -> Path:
    return Path(os.path.abspath(file))  # noqa: PTH100 (`resolve` would follow links, and so rename the file)


def _is_data(file: Path, directory: Path) -> bool:
    """Only what lies beside the experiment: a library may open private files elsewhere."""
    file, directory = _normal(file), _normal(directory)
    is_beside = file.parent == directory or (directory != directory.parent and file.is_relative_to(directory))
    if not is_beside or file.is_relative_to(cache_root()):
        return False
    is_hidden = any(part.startswith(".") for part in file.relative_to(directory).parts)
    return not (is_hidden or file.suffix in (".py", ".pyc") or is_installed(str(file)))


def _strings(value: Any) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(each)


@functools.cache
def _touched_files() -> set[tuple[str, str]]:
    """From now on, each file that this process executes or reads. Only for workers: the hook stays."""
    touched = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            touched.add((event, getattr(arguments[0], "co_filename", "")))
        elif event == "open" and not isinstance(arguments[0], int) and not arguments[2] & _WRITING:
            touched.add((event, os.fsdecode(arguments[0])))

    for name in own_modules():
        del sys.modules[name]  # so that they are executed again, and seen
    sys.addaudithook(note)
    return touched


_WRITING = os.O_WRONLY | os.O_RDWR
