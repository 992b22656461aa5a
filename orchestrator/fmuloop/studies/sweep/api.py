"""Running a sweep into a folder, from where it stopped last time."""

import json
import logging
import shutil
import tempfile
import time
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import STUDIES, digest
from fmuloop._support.progress import progress_bar
from fmuloop.description.experiment import validate
from fmuloop.description.toml_text import as_text, inline
from fmuloop.results.folder import PAGE, locked, new_result, save_summary
from fmuloop.studies.experiment import Experiment, Names, Overrides
from fmuloop.studies.runner.context import JobContext, measure
from fmuloop.studies.runner.pool import Settings, open_pool
from fmuloop.studies.runner.preflight import Preflight, expand, survey
from fmuloop.studies.sweep.axes import read_axes
from fmuloop.studies.sweep.design import Design, SweepTable
from fmuloop.studies.sweep.journal import FOLDER, Journal
from fmuloop.studies.sweep.setup import given, load_result, new_summary, warn_of_ignored
from fmuloop.studies.sweep.table import (
    CASES,
    SweepSummary,
    describe_columns,
    is_intact,
    read_cases,
    write_cases,
)

if TYPE_CHECKING:
    import pandas as pd

SECONDS_BETWEEN_DRAWINGS = 0.2

log = logging.getLogger("fmuloop")


class Sweep:
    """A finished sweep."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.summary, self.counts = load_result(directory, "sweep", SweepSummary)

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        return cls(Path(directory))

    @cached_property
    def cases(self) -> "pd.DataFrame":
        """A row a case, as in cases.csv, with the columns' units in `attrs["units"]`."""
        return read_cases(self.directory, self.counts)

    @property
    def passed(self) -> bool:
        """Whether every case ran to its end and every check held."""
        return not (self.counts.failed or self.counts.failing_checks)

    def trace(self, case: int) -> "pd.DataFrame":
        """The signals of one case, indexed by time."""
        import pandas as pd

        if not (name := self.cases.loc[case].get("trace")):
            raise InputError(f"case {case} has no trace. Ask for traces; a case that crashed leaves none.")
        return pd.read_parquet(self.directory / name).set_index("time")

    def __repr__(self) -> str:
        return f"<Sweep of {self.summary.title}: {self.counts.cases} cases, {self.counts.failed} failed>"


def run_sweep(
    experiment: Experiment,
    vary: Mapping[str, Any] | None = None,
    *,
    samples: int | None = None,
    method: str | None = None,
    seed: int | None = None,
    scenario: Names = None,
    variant: Names = None,
    fidelity: str | None = None,
    set: Overrides = None,
    traces: bool | None = None,
    checks: bool | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    **settings: Any,
) -> Sweep:
    """Run every case, in worker processes. What is left out comes from the experiment's `[sweep]` table.

    With `out`, a sweep that was stopped goes on from there, unless it is `fresh`. See
    `fmuloop.studies.runner.pool.Settings` for the other keywords.
    """
    keys = given(
        vary=vary and dict(vary), samples=samples, method=method, seed=seed, traces=traces, checks=checks
    )
    with located(f"{experiment.name}: sweep"):
        own = dict(experiment.description.sweep or {})
        if vary:
            own.pop("samples", None)  # it belongs to the values that these replace
        table = validate(SweepTable, own | keys | given(scenarios=scenario, variants=variant))
        axes = read_axes(table.vary)
        files = expand(experiment.directory / file for file in table.files)
    cases = experiment.cases(scenario=table.scenarios, variant=table.variants)
    with located(f"{experiment.name}: sweep"):
        design = Design(table, axes, [(case.scenario, case.variant) for case in cases])
        if table.traces and out is None:
            raise InputError("traces need a folder. Give out=FOLDER.")
    how = Settings(**(settings | {"report": False} if out is None else settings))
    bench = JobContext(experiment, how.engine, fidelity, set or {})
    run = _SweepRun(bench, table, design, survey(bench, design.kinds(), how.time_limit, files), how)
    if out is not None:
        return run.into(Path(out), fresh)
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        sweep = run.into(Path(scratch), fresh)
        sweep.cases = read_cases(sweep.directory, sweep.counts)
    return sweep


class _SweepRun:
    def __init__(
        self, bench: JobContext, table: SweepTable, design: Design, found: Preflight, how: Settings
    ) -> None:
        self.bench, self.table, self.design, self.survey, self.how = bench, table, design, found, how
        self.limits = [how.time_limit, how.hang_timeout]
        self.summary = new_summary("sweep", bench, found, how)
        varied, self.metrics = describe_columns(design, found)
        self.counts = SweepSummary(
            identity=self._identity(),
            varied=varied,
            metrics=list(self.metrics.values()),
            sampling=f"{table.samples:,} {table.method} samples with seed {table.seed}"
            if table.samples
            else "",
            checks=table.checks,
            run_arguments=self._run_arguments(),
        )

    def _identity(self) -> str:
        bench, layouts = self.bench, self.survey.layouts
        return digest(
            inline([bench.case(layout.choice).document for layout in layouts]),
            inline([[each.hash for each in layout.components.values()] for layout in layouts]),
            inline([vars(axis) for axis in self.design.axes]),
            json.dumps([self.design.runs, bench.engine, self.summary.versions]),
            self.table.model_dump_json(include={"samples", "method", "seed", "traces", "checks"}),
            *self.survey.digests,
        )

    def _run_arguments(self) -> list[str]:
        bench, path = self.bench, self.bench.experiment.path
        if path is None:
            return []
        arguments = [path.stem if path.is_relative_to(STUDIES) else str(path)]
        arguments += ["--fidelity", bench.fidelity] if bench.fidelity else []
        return arguments + [
            part for key, value in bench.set.items() for part in ("--set", f"{key}={as_text(value)}")
        ]

    def into(self, directory: Path, fresh: bool) -> Sweep:
        if not self.metrics and not self.table.traces:
            log.warning("The experiment has no metrics, so the sweep can only tell which cases fail.")
        warn_of_ignored(self.design.axes, self.survey)
        # Held for longer than the result's own lock, until the journal has gone.
        with locked(directory, f"{FOLDER}.lock"):
            if fresh or not self._is_finished(directory):
                self._run_into(directory, fresh)
        if self.how.report:
            from fmuloop.studies.sweep.report import sweep_page

            sweep_page(directory).write()
        return Sweep.load(directory)

    def _is_finished(self, directory: Path) -> bool:
        try:
            earlier = Sweep.load(directory)
        except InputError:
            return False
        counts = earlier.counts
        is_same = counts.identity == self.counts.identity and counts.overdue_at in (None, self.limits)
        if not (is_same and is_intact(directory, counts)):
            return False
        if self.table.traces and not all((directory / name).exists() for name in earlier.cases["trace"]):
            return False
        log.info(f"{directory} holds this very sweep, finished. To run it again, give --fresh.")
        return True

    def _run_into(self, directory: Path, fresh: bool) -> None:
        with (
            new_result(directory, [CASES, *[PAGE] * self.how.report]) as staging,
            Journal(directory, self.counts.identity, len(self.design), self.limits, fresh=fresh) as journal,
        ):
            self._run_missing(journal)
            write_cases(staging, self.counts, self.metrics, self.design, journal, self.table.traces)
            save_summary(staging, self.summary.model_copy(update={"sweep": self.counts.model_dump()}))
            journal.hand_over_traces(staging)
        journal.discard()

    def _run_missing(self, journal: Journal) -> None:
        missing, total = journal.missing(), len(self.design)
        done, drawn = total - len(missing), 0.0
        if done:
            log.info(f"Resuming: {done:,} of {total:,} cases are done.")
        if self.table.traces:
            self._require_room(len(missing), journal.folder)
        jobs = (
            partial(measure, self.design.choice(case), seed=case, trace=self.table.traces) for case in missing
        )
        try:
            with (
                open_pool(self.bench, self.survey, self.how) as pool,
                progress_bar("Sweeping", total) as show,
            ):
                for position, outcome in pool(jobs):
                    journal.add(missing[position], outcome)
                    done += 1
                    if time.monotonic() - drawn > SECONDS_BETWEEN_DRAWINGS:
                        drawn = time.monotonic()
                        show(done)
        except KeyboardInterrupt:
            log.warning(
                f"Interrupted with {done:,} of {total:,} cases done. The same command goes on from there."
            )
            raise

    def _require_room(self, cases: int, folder: Path) -> None:
        size = 8 * cases * max(layout.recorded_values for layout in self.survey.layouts)
        if size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the traces need up to {size / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB. "
                "List fewer signals in record, raise record_interval, or do without traces."
            )
