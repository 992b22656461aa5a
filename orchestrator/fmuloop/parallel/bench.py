"""What every job of a sweep, a tuning or a frequency response shares, and the commonest job."""

import logging
import random
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fmuloop.blocks.program import Engine
from fmuloop.errors import FmuloopError, RunError
from fmuloop.experiment import Experiment
from fmuloop.metrics import declared
from fmuloop.results.rows import MemoryRows
from fmuloop.results.summary import Measurement
from fmuloop.running.case import Case
from fmuloop.running.execution import Execution

Value = TypeVar("Value")
Job = Callable[["Bench"], Value]

_BUILT_FROM = ("modelica", "libraries")  # as they are written, these are the keys of `Bench.built`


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
class Bench:
    experiment: Experiment
    engine: Engine = "auto"
    fidelity: str | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    built: dict[str, Path] = field(default_factory=dict)
    """The FMUs made from Modelica, so that no case needs OpenModelica or even looks for them."""
    mirror: str = ""
    """On a cluster's worker, the folder under which the files of the client lie by their full paths."""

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


def measure(choice: Choice, bench: Bench, *, seed: int = 0, trace: bool = False) -> Outcome:
    """Run a case for its metrics. Whatever is wrong with the case, its values included, is in the outcome."""
    # A controller that draws from the global generators must not depend on the cases before it.
    random.seed(seed)
    np.random.seed(seed)
    try:
        with tempfile.TemporaryDirectory(prefix="fmuloop-") if trace else nullcontext() as scratch:
            outcome = _run(
                bench.case(choice), bench.engine, Path(scratch, "rows.parquet") if scratch else None
            )
    except FmuloopError as error:
        outcome = Outcome(False, str(error))
    return outcome._replace(message=outcome.message.replace(bench.mirror, ""))


def _run(case: Case, engine: Engine, file: Path | None) -> Outcome:
    """As `run_case`, but with no file it records only what the metrics need, and describes nothing."""
    case = case if file else replace(case, document=case.document | {"record": []})
    with _warnings() as warnings, Execution(case, engine, file) as run:
        warnings.clear()  # those about the set-up were shown once, before any case ran
        try:
            run.initialise()
            run.advance()
        except RunError as error:
            run.failure = str(error)
        if file:
            measurements = run.outcome("failed" if run.failure else "ok").summary.measurements
        else:
            metrics, read = {} if run.failure else run.plan.description.metrics, MemoryRows(run.rows()).read
            measurements = declared.measure(metrics, read, run.plan.columns, case.scenario, case.variant)
    message = "\n".join(filter(None, [run.failure or run.note, *warnings]))
    return Outcome(not run.failure, message, measurements, file.read_bytes() if file else None)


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
