"""Running a sweep into a folder, from where it stopped last time."""

import json
import logging
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import STUDIES, digest
from fmuloop._support.progress import progress_bar
from fmuloop.description.experiment import validate
from fmuloop.description.toml_text import as_text, inline
from fmuloop.results.folder import load_study, locked, save_summary
from fmuloop.results.sweep_summary import SweepSummary
from fmuloop.studies.axes import read_axes
from fmuloop.studies.experiment import Experiment
from fmuloop.studies.runner.measuring import measure
from fmuloop.studies.runner.preflight import files_within
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.runner.settings import ParallelOptions, Settings
from fmuloop.studies.sweep.design import Design, SweepTable
from fmuloop.studies.sweep.journal import FOLDER, Journal
from fmuloop.studies.sweep.table import (
    CASES,
    describe_columns,
    is_intact,
    read_cases,
    write_cases,
)
from fmuloop.studies.table_keys import given

if TYPE_CHECKING:
    import pandas as pd

SECONDS_BETWEEN_REDRAWS = 0.2

log = logging.getLogger("fmuloop")


class Sweep:
    """A finished sweep."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.summary, self.counts = load_study(directory, "sweep", SweepSummary)

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        return cls(Path(directory))

    @cached_property
    def cases(self) -> "pd.DataFrame":
        """One row per case, as in cases.csv, with the columns' units in `attrs["units"]`."""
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
    traces: bool | None = None,
    checks: bool | None = None,
    fresh: bool = False,
    **options: Unpack[ParallelOptions],
) -> Sweep:
    """Run every case, in worker processes. What is left out comes from the experiment's `[sweep]` table.

    With `out`, a sweep that was stopped goes on from there, unless it is `fresh`. `Settings` explains
    the other keywords.
    """
    settings = Settings.for_parallel_study(options)
    keys = given(
        vary=vary and dict(vary), samples=samples, method=method, seed=seed, traces=traces, checks=checks
    )
    with located(f"{experiment.name}: sweep"):
        own = dict(experiment.description.sweep or {})
        if vary:
            own.pop("samples", None)  # it belongs to the values that these replace
        table = validate(
            SweepTable, own | keys | given(scenarios=settings.scenario, variants=settings.variant)
        )
        axes = read_axes(table.vary)
        files = files_within(experiment.directory / file for file in table.files)
    cases = experiment.cases(scenario=table.scenarios, variant=table.variants)
    with located(f"{experiment.name}: sweep"):
        design = Design(table, axes, [(case.scenario, case.variant) for case in cases])
        if table.traces and settings.out is None:
            raise InputError("traces need a folder. Give out=FOLDER.")
    if settings.out is not None:
        return _SweepRun(Runner("sweep", experiment, settings), table, design, files).run(fresh)
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        runner = Runner("sweep", experiment, replace(settings, out=scratch, report=False))
        sweep = _SweepRun(runner, table, design, files).run(fresh)
        sweep.cases = read_cases(sweep.directory, sweep.counts)
    return sweep


class _SweepRun:
    def __init__(self, runner: Runner, table: SweepTable, design: Design, files: set[Path]) -> None:
        runner.check(design.kinds(), files)
        self.runner, self.preflight, self.table, self.design = runner, runner.preflight, table, design
        self.directory = Path(str(runner.settings.out))
        self.limits = [runner.settings.time_limit, runner.settings.hang_timeout]
        self.summary = runner.summary()
        varied, self.metrics = describe_columns(design, self.preflight)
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
        context, previews = self.runner.context, self.preflight.previews
        return digest(
            inline([context.case(preview.choice).document for preview in previews]),
            inline([[each.hash for each in preview.components.values()] for preview in previews]),
            inline([vars(axis) for axis in self.design.axes]),
            json.dumps([self.design.runs, context.engine, self.summary.versions]),
            self.table.model_dump_json(include={"samples", "method", "seed", "traces", "checks"}),
            *self.preflight.digests,
        )

    def _run_arguments(self) -> list[str]:
        context, path = self.runner.context, self.runner.context.experiment.path
        if path is None:
            return []
        arguments = [path.stem if path.is_relative_to(STUDIES) else str(path)]
        arguments += ["--fidelity", context.fidelity] if context.fidelity else []
        return arguments + [
            part for key, value in context.set.items() for part in ("--set", f"{key}={as_text(value)}")
        ]

    def run(self, fresh: bool) -> Sweep:
        if not self.metrics and not self.table.traces:
            log.warning("The experiment has no metrics, so the sweep can only tell which cases fail.")
        self.preflight.warn_of_ignored(path for axis in self.design.axes for path in axis.overrides(None))
        # This is held for longer than the result's own lock, until the journal has been removed.
        with locked(self.directory, f"{FOLDER}.lock"):
            if fresh or not self._is_finished(self.directory):
                self._run_into(self.directory, fresh)
        self.runner.write_report()
        return Sweep.load(self.directory)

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
            self.runner.new_result([CASES]) as staging,
            Journal(directory, self.counts.identity, len(self.design), self.limits, fresh=fresh) as journal,
        ):
            assert staging is not None
            self._run_missing(journal)
            write_cases(staging, self.counts, self.metrics, self.design, journal, self.table.traces)
            save_summary(staging, self.summary.model_copy(update={"sweep": self.counts}))
            journal.link_traces_into(staging)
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
            with self.runner.started(), progress_bar("Sweeping", total) as show:
                for position, outcome in self.runner.run(jobs):
                    journal.add(missing[position], outcome)
                    done += 1
                    if time.monotonic() - drawn > SECONDS_BETWEEN_REDRAWS:
                        drawn = time.monotonic()
                        show(done)
        except KeyboardInterrupt:
            log.warning(
                f"Interrupted with {done:,} of {total:,} cases done. The same command goes on from there."
            )
            raise

    def _require_room(self, cases: int, folder: Path) -> None:
        size = 8 * cases * max(preview.recorded_values for preview in self.preflight.previews)
        if size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the traces need up to {size / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB. "
                "List fewer signals in record, raise record_interval, or do without traces."
            )
