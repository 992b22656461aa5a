"""An experiment, from a file or from Python, and the ways to run it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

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
from fmuloop.simulation.master.layout import Stage
from fmuloop.studies.runner.batch import Settings, run_cases, run_into_folder
from fmuloop.studies.runner.case import DEFAULT_RUN, Case, chosen, refuse_stray_signals, with_fidelity
from fmuloop.studies.runner.execution import Execution

Names = str | Sequence[str] | None
Overrides = Mapping[str, Any] | None


class LiveRun(Execution):
    """A run that you drive: `advance`, `read`, `write`, and then `result`."""

    def result(self) -> Result:
        """The rows so far; the metrics too, once it has finished."""
        if self.failure:
            return Result.of(self.outcome("failed", self.failure))
        return Result.of(self.outcome("ok" if self._system.stage == Stage.FINISHED else "interrupted"))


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
                document = with_fidelity(document, fidelity) if fidelity else document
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

    def run(
        self,
        *,
        scenario: str | None = None,
        variant: str | None = None,
        fidelity: str | None = None,
        set: Overrides = None,
        out: str | Path | None = None,
        **settings: Any,
    ) -> Result:
        """One run, in memory or streamed into the folder `out`. See `Settings` for the other keywords.

        Raises `RunFailedError`, which holds the rows so far, if the run fails.
        """
        case = self.case(scenario=scenario, variant=variant, fidelity=fidelity, set=set)
        (result,) = self._run([case], self.summary(set, fidelity), out, Settings(**settings)).values()
        if result.status == "failed":
            raise RunFailedError(result.summary.message, result)
        if result.status == "interrupted":
            raise RunInterrupted(result)
        return result

    def run_all(
        self,
        *,
        scenario: Names = None,
        variant: Names = None,
        fidelity: str | None = None,
        set: Overrides = None,
        out: str | Path | None = None,
        **settings: Any,
    ) -> Results:
        """Every scenario with every variant. A run that fails has that status, and the others go on."""
        cases = self.cases(scenario=scenario, variant=variant, fidelity=fidelity, set=set)
        return self._run(cases, self.summary(set, fidelity), out, Settings(**settings))

    def compare(
        self,
        fidelity: Sequence[str] = (),
        *,
        scenario: Names = None,
        variant: Names = None,
        set: Overrides = None,
        out: str | Path | None = None,
        **settings: Any,
    ) -> Results:
        """Run at several levels, by default all, and measure each against the first."""
        choice: dict[str, Any] = {"scenario": scenario, "variant": variant, "set": set}
        plants = [plant for case in self.cases(**choice) for plant in case.description().plants.values()]
        levels = list(dict.fromkeys(fidelity or (level for plant in plants for level in level_names(plant))))
        if len(levels) < 2:
            raise InputError(
                f"{self.name}: a comparison needs two fidelity levels or more. Give a plant levels."
            )
        by_level = [
            [
                replace(case, name=level if case.name == DEFAULT_RUN else f"{case.name}-{level}")
                for case in self.cases(fidelity=level, **choice)
            ]
            for level in levels
        ]
        cases = [case for same_run in zip(*by_level, strict=True) for case in same_run]
        summary = self.summary(set).model_copy(update={"kind": "compare"})
        return self._run(cases, summary, out, Settings(**settings))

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
            document = overridden(with_fidelity(document, fidelity) if fidelity else document, set or {})
        hashes = {self.path.name: file_digest(self.path)} if self.path and self.path.is_file() else {}
        return Summary(title=str(document.get("title") or self.name), experiment=document, hashes=hashes)

    def _run(
        self, cases: list[Case], summary: Summary, out: str | Path | None, settings: Settings
    ) -> Results:
        summary.command = settings.command
        if out is not None:
            return Results(summary, run_into_folder(cases, settings, summary, Path(out)))
        return Results(summary, run_cases(cases, settings, summary))
