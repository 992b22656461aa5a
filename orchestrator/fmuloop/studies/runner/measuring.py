"""The job of a sweep or a tuning: run one case for its metrics."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fmuloop._support.errors import FmuloopError
from fmuloop.results.records import Measurement
from fmuloop.studies.runner.context import Choice, JobContext
from fmuloop.studies.runner.execution import Execution, run_case
from fmuloop.studies.runner.rerun import Rerunnable, seed_globals

MAX_SYSTEMS_KEPT = 8


class Outcome(NamedTuple):
    ok: bool
    message: str
    measurements: Mapping[str, Measurement] = {}
    trace: bytes | None = None
    """The rows, as a Parquet file."""


def measure(choice: Choice, context: JobContext, *, seed: int = 0, trace: bool = False) -> Outcome:
    """Whatever is wrong with the case, its values included, is reported in the outcome."""
    try:
        with _collected_warnings() as warnings:
            outcome = (_with_trace if trace else _without_trace)(choice, context, seed, warnings)
    except FmuloopError as error:
        outcome, warnings = Outcome(False, str(error)), []
    message = "\n".join(filter(None, [outcome.message, *warnings]))
    return outcome._replace(message=message.replace(context.mirror, ""))


def _without_trace(choice: Choice, context: JobContext, seed: int, warnings: list[str]) -> Outcome:
    """It keeps no rows, and reuses the system of an earlier case if it can."""
    case, kept = context.case(choice), context.kept_systems
    case = replace(case, document=case.document | {"record": []}, keeps_rows=False)
    run = kept.pop(choice[:2], None)
    if not (run and run.restart(case, choice.values)):
        seed_globals(seed)
        run = Rerunnable(case, context.engine, choice.values)
    warnings.clear()  # those about the set-up were shown once, before any case ran
    with run:
        run.simulate()
    if run.failure:
        return Outcome(False, run.failure)
    if run.is_worth_keeping:
        kept[choice[:2]] = run
    if len(kept) > MAX_SYSTEMS_KEPT:
        del kept[next(iter(kept))]
    measurements, _ = run.measure()
    return Outcome(True, run.note, measurements)


def _with_trace(choice: Choice, context: JobContext, seed: int, warnings: list[str]) -> Outcome:
    seed_globals(seed)
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        execution = Execution(context.case(choice), context.engine, file := Path(scratch, "rows.parquet"))
        warnings.clear()
        summary = run_case(execution).summary
        if summary.status == "interrupted":
            raise KeyboardInterrupt
        return Outcome(summary.status == "ok", summary.message, summary.measurements, file.read_bytes())


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """No message is logged meanwhile, because on the terminal it would be repeated for every case."""
    warnings: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    log = logging.getLogger("fmuloop")
    log.addFilter(collect)
    try:
        yield warnings
    finally:
        log.removeFilter(collect)
