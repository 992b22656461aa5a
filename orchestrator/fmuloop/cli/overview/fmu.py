"""An FMU or a library plant, from its description alone: none of its code is loaded."""

import math
from collections.abc import Collection

from fmpy.validation import validate_fmu

from fmuloop.cli.overview.section import Section, facts, shown
from fmuloop.fmi.model import FmuModel, open_fmu
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.plants import DEFAULT_DEAD_TIME, DEFAULT_PWM_FREQUENCY
from fmuloop.toolchain import library

MAX_PROBLEMS_LISTED = 20


def describe_fmu(model: FmuModel) -> list[Section]:
    description, default = model.description, model.description.defaultExperiment
    timing = {"start": "startTime", "stop": "stopTime", "step": "stepSize", "tolerance": "tolerance"}
    general = {
        "description": description.description,
        "FMI version": description.fmiVersion,
        "made by": description.generationTool,
        "interfaces": ", ".join(model.interfaces),
        "platforms": ", ".join([*model.platforms, *["sources"] * bool(description.buildConfigurations)])
        or "none",
        "default experiment": ", ".join(
            f"{word} {value}" for word, key in timing.items() if (value := getattr(default, key, None))
        ),
    }
    problems = _problems(model)
    if len(problems) > MAX_PROBLEMS_LISTED:
        problems[MAX_PROBLEMS_LISTED:] = [f"And {len(problems) - MAX_PROBLEMS_LISTED} more."]
    return [
        facts(description.modelName, general),
        *_variable_tables(list(model.variables.values())),
        Section("Problems" if problems else "No problems found.", (), [[f"- {each}"] for each in problems]),
    ]


def describe_plant(name: str, fidelity: str | None) -> list[Section]:
    family = library.FAMILIES[name]
    fidelity = fidelity or next(iter(family.levels))
    level = library.level_of(name, fidelity)
    variables = open_fmu(library.library_fmu(name, fidelity)).variables.values()
    own = [each for each in variables if "." not in each.name]
    sections = [
        facts(
            f"{name}, at the {fidelity} level",
            {"description": family.description, "levels": ", ".join(family.levels)},
        ),
        *_variable_tables(own, level.ignored),
    ]
    if any(each.gates for each in family.levels.values()):
        rows = [
            ["pwm_frequency", shown(DEFAULT_PWM_FREQUENCY), "Hz", "Carrier frequency"],
            ["pwm_update", "single", "", "Duty updates a carrier period: single or double"],
            ["dead_time", shown(DEFAULT_DEAD_TIME), "s", "Both switches off; at the detailed level"],
        ]
        sections.append(
            Section("Parameters of the modulator", ["name", "value", "unit", "description"], rows)
        )
    return [*sections, Section("Equations", (), [[library.documentation(name, fidelity)]])]


def _variable_tables(variables: list[Variable], ignored: Collection[str] = ()) -> list[Section]:
    def table(title: str, *causalities: str) -> Section:
        chosen = [each for each in variables if each.causality in causalities]
        if title != "Outputs":
            chosen = [each for each in chosen if each.is_settable]
        rows = [_row(each, is_ignored=each.name in ignored) for each in chosen]
        return Section(title, ["name", "type", "start", "unit", "allowed", "description"], rows)

    return [
        table("Inputs", "input"),
        table("Outputs", "output"),
        table("Parameters", "parameter", "structuralParameter"),
        table("Start values that can be set as parameters", "local", "output"),
    ]


def _row(variable: Variable, *, is_ignored: bool) -> list[str]:
    kind = "Enumeration" if variable.items else variable.accessor
    kind += f"[{', '.join(map(str, variable.dimensions))}]" if variable.dimensions else ""
    bounds = ((">=", variable.minimum), ("<=", variable.maximum))
    allowed = list(variable.items) or [
        f"{sign} {bound:g}" for sign, bound in bounds if variable.accessor != "Boolean" and _is_stated(bound)
    ]
    notes = ["tunable"] * (variable.variability == "tunable") + ["no effect at this level"] * is_ignored
    description = variable.description + (f" ({', '.join(notes)})" if notes else "")
    return [
        variable.name,
        kind,
        shown(variable.start),
        variable.unit,
        ", ".join(allowed),
        description.strip(),
    ]


def _is_stated(bound: float) -> bool:
    """As opposed to the end of a wide type's range."""
    return math.isfinite(bound) and abs(bound) < 2**31 - 1


def _problems(model: FmuModel) -> list[str]:
    refusal = model.refusal()
    problems = [f"It cannot run here: {refusal}"] if refusal else []
    text_ports = [
        each.name
        for each in model.variables.values()
        if each.accessor in ("String", "Binary") and each.causality in ("input", "output")
    ]
    if text_ports:
        problems.append(f"Text and bytes cannot be connected or recorded: {', '.join(text_ports)}.")
    if model.interfaces and model.capabilities(model.interfaces[0]).needsExecutionTool:
        problems.append("It needs the tool that made it to be installed.")
    return problems + [f"Against the standard: {each}" for each in validate_fmu(str(model.directory))]
