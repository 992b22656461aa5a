"""An experiment as it is written: nothing is built or run."""

from collections.abc import Mapping
from typing import Any

from fmuloop.cli.overview.section import Section, facts, shown
from fmuloop.description.base import flatten
from fmuloop.simulation.components.plants import declared_levels
from fmuloop.studies.experiment import Experiment


def describe_experiment(experiment: Experiment) -> list[Section]:
    description, document = experiment.description, experiment.document
    times: dict[str, str] = {
        key: shown(document[key]) for key in ("start_time", "stop_time", "sample_time") if key in document
    }
    general: dict[str, str | None] = {
        "file": str(experiment.path),
        "about": document.get("report", {}).get("text", "").strip(),
        **times,
        "runs": ", ".join(case.name for case in experiment.cases()),
    }
    plants = [
        [
            name,
            str(plant.model or plant.class_name or plant.fmu or ""),
            ", ".join(
                f"{level} (chosen)" if level == plant.fidelity else level for level in declared_levels(plant)
            ),
            _settings(plant.parameters),
        ]
        for name, plant in description.plants.items()
    ]
    controllers = [
        [
            name,
            str(each.block or each.fmu),
            shown(each.sample_time or description.sample_time),
            str(each.delay),
            _settings(each.parameters),
        ]
        for name, each in description.controllers.items()
    ]
    return [
        facts(description.title or experiment.name, general),
        Section("Plants", ["name", "model", "levels", "parameters"], plants),
        Section("Controllers", ["name", "block", "sample time", "delay", "parameters"], controllers),
        Section("Connections", ["input", "source"], list(description.connections.items())),
        *(
            Section(
                key.capitalize(),
                ["name", ""],
                [[name, _settings(entry)] for name, entry in document[key].items()],
            )
            for key in ("scaling", "signals", "sensors", "metrics", "scenarios", "variants")
            if key in document
        ),
    ]


def _settings(entry: Any) -> str:
    if isinstance(entry, list):
        return " + ".join(map(_settings, entry))
    if not isinstance(entry, Mapping):
        return shown(entry)
    return ", ".join(f"{key} = {shown(value)}" for key, value in flatten(entry).items())
