"""What every job of a sweep, a tuning or a frequency response shares, and the commonest job."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fmuloop._support.errors import FmuloopError, RunError
from fmuloop.blocks.program import Engine
from fmuloop.metrics import declared
from fmuloop.results.rows import MemoryRows
from fmuloop.results.summary import Measurement
from fmuloop.studies.experiment import Experiment
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.execution import Execution
from fmuloop.studies.runner.rerun import Rerunnable, seed_globals

Value = TypeVar("Value")
Job = Callable[["JobContext"], Value]

MAX_SYSTEMS_KEPT = 8
_BUILT_FROM = ("modelica", "libraries")  # as they are written, these are the keys of `JobContext.built`


class Choice(NamedTuple):
    """One case. Among the paths of `values`, "fidelity" stands for the level of every plant."""

    scenario: str | None
    variant: str | None
    values: Mapping[str, Any]


class Outcome(NamedTuple):
    ok: bool
    message: str
    measurements: Mapping[str, Measurement] = {}
    trace: bytes | None = None
    """The rows, as a Parquet file."""


@dataclass
class JobContext:
    experiment: Experiment
    engine: Engine = "auto"
    fidelity: str | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    built: dict[str, Path] = field(default_factory=dict)
    """The FMUs made from Modelica, so that no case needs OpenModelica or even looks for them."""
    mirror: str = ""
    """On a cluster's worker, the folder under which the files of the client lie by their full paths."""
    kept: dict[tuple[str | None, str | None], Rerunnable] = field(default_factory=dict)
    """In a worker, the systems that ran last, by scenario and variant."""

    def __call__(self, job: Job[Value]) -> Value:
        return job(self)

    def case(self, choice: Choice) -> Case:
        values = {**self.set, **choice.values}
        fidelity = values.pop("fidelity", self.fidelity)
        case = self.experiment.case(
            scenario=choice.scenario, variant=choice.variant, fidelity=fidelity and str(fidelity), set=values
        )
        return replace(case, built=self.built, document=self._mirrored(case.document))

    def _mirrored(self, value: Any) -> Any:
        """Relative paths follow the experiment's folder by themselves; absolute ones must be moved."""
        if not self.mirror:
            return value
        if isinstance(value, dict):
            return {key: each if key in _BUILT_FROM else self._mirrored(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._mirrored(each) for each in value]
        if isinstance(value, str | Path) and str(value).startswith("/"):
            moved = self.mirror + str(value)
            return type(value)(moved) if Path(re.sub(r"(?<=\.py):\w+$", "", moved)).exists() else value
        return value


def measure(choice: Choice, bench: JobContext, *, seed: int = 0, trace: bool = False) -> Outcome:
    """Run a case for its metrics. Whatever is wrong with the case, its values included, is in the outcome."""
    try:
        with _warnings() as warnings:
            outcome = (_traced if trace else _measured)(choice, bench, seed, warnings)
    except FmuloopError as error:
        outcome, warnings = Outcome(False, str(error)), []
    message = "\n".join(filter(None, [outcome.message, *warnings]))
    return outcome._replace(message=message.replace(bench.mirror, ""))


def _measured(choice: Choice, bench: JobContext, seed: int, warnings: list[str]) -> Outcome:
    """It records only what the metrics need, and reuses the system of an earlier case if it can."""
    case = bench.case(choice)
    case = replace(case, document=case.document | {"record": []})
    run = bench.kept.pop(choice[:2], None)
    if not (run and run.restart(case, choice.values)):
        seed_globals(seed)
        run = Rerunnable(case, bench.engine, choice.values)
    with run:
        _finish(run, warnings)
    if run.failure:
        return Outcome(False, run.failure)
    if run.is_worth_keeping:
        bench.kept[choice[:2]] = run
    if len(bench.kept) > MAX_SYSTEMS_KEPT:
        del bench.kept[next(iter(bench.kept))]
    metrics, read = run.plan.description.metrics, MemoryRows(run.rows()).read
    return Outcome(
        True, run.note, declared.measure(metrics, read, run.plan.columns, case.scenario, case.variant)
    )


def _traced(choice: Choice, bench: JobContext, seed: int, warnings: list[str]) -> Outcome:
    seed_globals(seed)
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        file = Path(scratch, "rows.parquet")
        with Execution(bench.case(choice), bench.engine, file) as run:
            _finish(run, warnings)
            summary = run.outcome("failed" if run.failure else "ok").summary
        if summary.status == "interrupted":
            raise KeyboardInterrupt
        return Outcome(not run.failure, run.failure or run.note, summary.measurements, file.read_bytes())


def _finish(run: Execution, warnings: list[str]) -> None:
    warnings.clear()  # those about the set-up were shown once, before any case ran
    try:
        run.initialise()
        run.advance()
    except RunError as error:
        run.failure = str(error)


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Collect the warnings, and let no note through: on the terminal each would come a thousand times."""
    warnings: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    log = logging.getLogger("fmuloop")
    log.addFilter(divert)
    try:
        yield warnings
    finally:
        log.removeFilter(divert)
