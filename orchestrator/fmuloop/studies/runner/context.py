"""What all jobs of a study share."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from fmuloop.blocks.program import Engine
from fmuloop.studies.runner.case import Case

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment
    from fmuloop.studies.runner.rerun import Rerunnable

Value = TypeVar("Value")
Job = Callable[["JobContext"], Value]

_BUILT_FROM = ("modelica", "libraries")  # as they are written, these are the keys of `JobContext.built`


class Choice(NamedTuple):
    """One case. Among the paths of `values`, "fidelity" stands for the level of every plant."""

    scenario: str | None
    variant: str | None
    values: Mapping[str, Any]


@dataclass
class JobContext:
    experiment: "Experiment"
    engine: Engine = "auto"
    fidelity: str | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    built: dict[str, Path] = field(default_factory=dict)
    """The FMUs made from Modelica, so that no case needs OpenModelica or has to look them up."""
    mirror: str = ""
    """On a cluster's worker, the folder that holds the client's files under their full paths."""
    kept_systems: dict[tuple[str | None, str | None], "Rerunnable"] = field(default_factory=dict)
    """In a worker, the systems that ran last, by scenario and variant."""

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
