"""An experiment, from a file or from Python, and the ways to run it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import file_digest
from fmuloop.blocks.program import Engine
from fmuloop.description.experiment import Description, validate
from fmuloop.description.loading import find_experiment
from fmuloop.description.opening import open_document
from fmuloop.description.overrides import Document, overridden
from fmuloop.metrics.declared import check_names
from fmuloop.results.result import Result, Results, RunFailedError, RunInterrupted
from fmuloop.results.summary import Summary
from fmuloop.simulation.components.plants import level_names
from fmuloop.studies.live import LiveRun
from fmuloop.studies.runner.case import DEFAULT_RUN, Case, chosen, refuse_stray_signals, with_fidelity
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.runner.settings import CompareOptions, Names, Overrides, RunOptions, Settings
from fmuloop.studies.runs import run_cases


class Experiment:
    """Give an experiment file's keys as keywords or as one mapping. Paths are relative to `directory`."""

    def __init__(self, document: Overrides = None, /, *, directory: str | Path = ".", **keys: Any) -> None:
        self.document: Document = {**(document or {}), **keys}
        self.directory = Path(directory).absolute()
        self.path: Path | None = None
        self.description = validate(Description, self.document)

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """From an experiment file, an FMU, an SSP, or the name of a shipped study."""
        path = find_experiment(name)
        with located(path.name):
            document, directory = open_document(path)
            experiment = cls(document, directory=directory)
        experiment.path = path
        return experiment

    @property
    def name(self) -> str:
        return self.path.absolute().stem if self.path else "experiment"

    def cases(
        self,
        *,
        scenario: Names = None,
        variant: Names = None,
        fidelity: str | None = None,
        set: Overrides = None,
    ) -> list[Case]:
        """Every chosen scenario with every chosen variant; then `fidelity` and `set` apply, in that order."""
        file = self.path.name if self.path else "experiment"
        tables = {"scenarios": self.description.scenarios, "variants": self.description.variants}
        with located(file):
            own = {path: value for path, value in (set or {}).items() if path.partition(".")[0] in tables}
            tables = overridden(tables, own)
            pairs = [
                (one, other)
                for one in chosen("scenario", scenario, tables["scenarios"])
                for other in chosen("variant", variant, tables["variants"])
            ]
        base = {key: value for key, value in self.document.items() if key not in tables}
        late = {path: value for path, value in (set or {}).items() if path not in own}
        cases = []
        for pair in pairs:
            name, document = "-".join(filter(None, pair)) or DEFAULT_RUN, base
            label = f"{file} ({name})" if any(pair) else file
            with located(label):
                for table, key in zip(tables.values(), pair, strict=True):
                    document = overridden(document, table[key]) if key else document
                document = with_fidelity(document, fidelity, self.directory) if fidelity else document
                final = overridden(document, late)
                refuse_stray_signals(document, final)
                metrics = self.description.metrics
                if final.get("metrics") is not base.get("metrics"):
                    metrics = validate(Description, final).metrics
                check_names(metrics, tables["scenarios"], tables["variants"])
            cases.append(Case(name, final, self.directory, label, *pair))
        return cases

    def case(self, **choice: Any) -> Case:
        """The one case that the arguments of `cases` choose."""
        first, *others = self.cases(**choice)
        if others:
            names = ", ".join(each.name for each in (first, *others))
            raise InputError(f"{self.name} has several runs ({names}). Choose a scenario and a variant.")
        return first

    def run(self, **options: Unpack[RunOptions]) -> Result:
        """One run, in memory or streamed into the folder `out`. `Settings` explains the keywords.

        Raises `RunFailedError`, which holds the rows so far, if the run fails.
        """
        settings = Settings.for_runs(options)
        (result,) = run_cases(Runner("run", self, settings), [self.case(**settings.selection)]).values()
        if result.status == "failed":
            raise RunFailedError(result.summary.message, result)
        if result.status == "interrupted":
            raise RunInterrupted(result)
        return result

    def run_all(self, **options: Unpack[RunOptions]) -> Results:
        """Every scenario with every variant. A run that fails has that status, and the others go on."""
        settings = Settings.for_runs(options)
        return run_cases(Runner("run", self, settings), self.cases(**settings.selection))

    def compare(self, fidelity: Sequence[str] = (), **options: Unpack[CompareOptions]) -> Results:
        """Run at several levels, by default all, and measure each against the first."""
        settings = Settings.for_runs(options)
        as_given = self.cases(**settings.selection)
        plants = [plant for case in as_given for plant in case.description().plants.values()]
        levels = list(
            dict.fromkeys(
                fidelity or (level for plant in plants for level in level_names(plant, self.directory))
            )
        )
        if len(levels) < 2:
            raise InputError(
                f"{self.name}: a comparison needs two fidelity levels or more. Give a plant levels."
            )
        by_level = [
            [
                replace(case, name=level if case.name == DEFAULT_RUN else f"{case.name}-{level}")
                for case in self.cases(**replace(settings, fidelity=level).selection)
            ]
            for level in levels
        ]
        cases = [case for same_run in zip(*by_level, strict=True) for case in same_run]
        return run_cases(Runner("compare", self, settings), cases)

    def start(self, *, engine: Engine = "auto", **choice: Any) -> LiveRun:
        """A run to drive from Python; use it in a `with` block. It takes the arguments of `cases`."""
        run = LiveRun(self.case(**choice), engine)
        try:
            run.initialise()
        except BaseException:
            run.close()
            raise
        return run

    def summary(self, set: Overrides = None, fidelity: str | None = None) -> Summary:
        """The part of summary.json that is known before anything runs."""
        document = self.document
        # An override may suit only the runs, as when it names what a variant adds; they hold it then.
        with contextlib.suppress(InputError):
            document = overridden(
                with_fidelity(document, fidelity, self.directory) if fidelity else document, set or {}
            )
        hashes = {self.path.name: file_digest(self.path)} if self.path and self.path.is_file() else {}
        return Summary(title=str(document.get("title") or self.name), experiment=document, hashes=hashes)
