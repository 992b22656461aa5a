"""One run of an experiment, with every override applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice, suggest
from fmuloop.blocks.program import Engine
from fmuloop.description.experiment import Description, validate
from fmuloop.description.overrides import Document, overridden
from fmuloop.metrics import declared
from fmuloop.metrics.evaluator import MetricEvaluator
from fmuloop.simulation.components.plants import Built, choose_plant, level_names
from fmuloop.simulation.plan import Plan
from fmuloop.toolchain.library import FAMILIES

DEFAULT_RUN = "default"


@dataclass(frozen=True)
class Case:
    name: str
    document: Document
    directory: Path
    """The document's paths are relative to this."""
    label: str
    """What a message about this case starts with."""
    scenario: str | None = None
    variant: str | None = None
    built: Built | None = None
    """FMUs already built from Modelica. The case takes these as they are, and adds any that it builds."""
    keeps_rows: bool = True
    """False if only its metrics are wanted."""

    def description(self) -> Description:
        with located(self.label):
            return validate(Description, self.document)

    def build_plants(self) -> None:
        """Call this before any worker starts, so that each FMU is built once and its progress is shown."""
        plants = self.description().plants
        with located(self.label):
            for name, plant in plants.items():
                choose_plant(name, plant, self.directory, self.built)

    def plan(self, engine: Engine) -> Plan:
        """Build and compile what the run needs, and check all that can be checked before it starts."""
        description, scenario, variant = self.description(), self.scenario, self.variant
        with located(self.label):
            needed = declared.signals_used(description.metrics, scenario, variant)
            plan = Plan(description, self.directory, engine, needed, self.built)
            if description.metrics:
                declared.check(description.metrics, plan.columns, plan.stop, scenario, variant, plan.start)
        return plan

    def evaluators(self, plan: Plan) -> dict[str, MetricEvaluator]:
        return declared.evaluators_for(plan.description.metrics, plan.columns, self.scenario, self.variant)


def chosen(kind: str, wanted: str | Sequence[str] | None, table: Mapping[str, Any]) -> list[str | None]:
    """The scenarios or the variants to run; `None` stands for the base where there are none."""
    names = [wanted] if isinstance(wanted, str) else list(wanted or table)
    for name in names:
        require_choice(kind, name, table)
    return [*dict.fromkeys(names)] or [None]


def with_fidelity(document: Document, fidelity: str, directory: Path) -> Document:
    """Every plant that has the level takes it. A library plant that has only one level stands for all."""
    plants = validate(Description, document).plants
    levels = {}
    for name, plant in plants.items():
        with located(f"plants.{name}.model" if plant.model else f"plants.{name}"):
            levels[name] = level_names(plant, directory)
    known = [level for names in levels.values() for level in names]
    if any(plant.model for plant in plants.values()):
        known += [level for family in FAMILIES.values() for level in family.levels]
    if fidelity not in known:
        raise InputError(
            f'no plant has the fidelity level "{fidelity}". {suggest(fidelity, dict.fromkeys(known))}'
        )
    changes = {f"plants.{name}.fidelity": fidelity for name, names in levels.items() if fidelity in names}
    return overridden(document, changes)


def refuse_stray_signals(base: Document, document: Document) -> None:
    """A misspelt override would otherwise add a signal that nothing uses, and change nothing."""
    before, after = base.get("signals", {}), document.get("signals", {})
    for name in after.keys() - before.keys() if isinstance(after, dict) else ():
        if repr(name) not in repr(
            [document.get(key) for key in ("connections", "sensors", "metrics", "record")]
        ):
            raise InputError(f"signals.{name}: nothing uses this new signal. {suggest(name, before)}")
