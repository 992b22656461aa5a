"""The sections that say what was simulated: the diagram, the laws, the parameters and the solver."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from fmuloop.description.experiment import DEFAULT_TOLERANCE
from fmuloop.report.diagram import block_diagram
from fmuloop.report.document import Block, Cell, Drawing, Section, Table, Text
from fmuloop.report.study import Run, Study
from fmuloop.report.tables import Row, verification_table
from fmuloop.report.wording import duration, listing, number, parameter_value, quantity, unit_symbol
from fmuloop.results.summary import Component

MOST_DIAGRAMS = 3

Key = TypeVar("Key", bound=Hashable)

_INTERFACES = {
    "model_exchange": "FMI Model Exchange, integrated by fmuloop",
    "co_simulation": "FMI Co-Simulation, with the FMU's own solver",
    "compiled": "compiled Python",
    "python": "interpreted Python",
}
_OTHER_WORK = {"rejected": "Rejected steps", "evaluations": "Evaluations", "events": "Events"}


def _grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups: dict[Key, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _components(study: Study) -> dict[tuple[str, str], dict[Run, Component]]:
    """By name and model, plants first: a variant may put another block under the same name."""
    found: dict[tuple[str, str], dict[Run, Component]] = {}
    for kind in ("plant", "controller", "sensor"):
        for run in study.runs:
            for name, component in run.summary.components.items():
                if component.kind == kind:
                    found.setdefault((name, component.model), {})[run] = component
    return found


def _only_in(study: Study, runs: Iterable[Run]) -> str:
    return f", in {which}" if (which := study.which(list(runs))) else ""


def diagram_section(study: Study) -> Section:
    wired = (run for run in study.runs if run.summary.components)
    # Variants that only swap one block, or change which signals are applied, share a picture.
    groups = _grouped(wired, lambda run: frozenset(run.summary.components))
    blocks: list[Block] = []
    for runs in list(groups.values())[:MOST_DIAGRAMS]:
        alike = next(iter(_grouped(runs, lambda run: block_diagram(run.summary)).items()))
        caption = f"The system as wired{_only_in(study, alike[1])}. Applied signals enter from above."
        blocks.append(Drawing(caption, alike[0]))
    return Section("Block diagram", blocks)


def laws_section(study: Study) -> Section:
    sections = []
    told: set[tuple[str, str]] = set()
    for (name, model), uses in _components(study).items():
        blocks: list[Block] = []
        texts = dict.fromkeys(
            entry for component in uses.values() for entry in component.documentation.items()
        )
        for index, (title, text) in enumerate(texts):
            if text.strip() and (title, text) not in told:
                prose = Text(text.replace("`", ""))
                blocks.append(Section(title, [prose]) if index else prose)
        if not blocks:
            blocks.append(Text("As above." if told & texts.keys() else "It has no documentation of its own."))
        told.update(texts)
        kind = next(iter(uses.values())).kind
        sections.append(Section(f"{kind.capitalize()} “{name}”: {model}{_only_in(study, uses)}", blocks))
    return Section("Plants and control laws", sections)


def parameters_section(study: Study) -> Section:
    blocks: list[Block] = []
    for (name, model), uses in _components(study).items():
        rows: list[Row] = []
        for symbol in dict.fromkeys(symbol for component in uses.values() for symbol in component.parameters):
            having = {run: part.parameters[symbol] for run, part in uses.items() if symbol in part.parameters}
            values: dict[str, list[Run]] = {}
            for run, parameter in having.items():
                values.setdefault(parameter_value(parameter.value), []).append(run)
            for index, (value, runs) in enumerate(sorted(values.items(), key=lambda item: -len(item[1]))):
                parameter = having[runs[0]]
                if index:
                    rows.append(
                        [
                            "",
                            Cell(value, "number"),
                            unit_symbol(parameter.unit),
                            Cell("", note=f"in {study.which(runs)}"),
                        ]
                    )
                else:
                    note = f"in {study.which(runs)}" if len(having) < len(uses) else ""
                    rows.append(
                        [
                            Cell(symbol, "code"),
                            Cell(value, "number"),
                            unit_symbol(parameter.unit),
                            Cell(parameter.description, note=note),
                        ]
                    )
        blocks.append(
            Table(
                f"Parameters of {name} ({model}){_only_in(study, uses)}.",
                ["Symbol", "Value", "Unit", "Description"],
                rows,
            )
        )
        for level, ignored in dict.fromkeys(
            (part.fidelity, listing(part.ignored_parameters)) for part in uses.values()
        ):
            if ignored:
                blocks.append(Text(f"Set, but without effect at the {level} level: {ignored}."))
    return Section("Parameters", blocks)


def _rates(study: Study) -> Table:
    rows: list[Row] = []
    for (name, _), uses in _components(study).items():
        settings: dict[tuple[str, str, str, str, str], list[Run]] = {}
        for run, part in uses.items():
            period = duration(part.sample_time) if part.sample_time else "continuous"
            delay = "" if part.kind == "plant" else str(part.delay)
            if part.delay and part.sample_time:
                delay += f" ({duration(part.delay * part.sample_time)})"
            pwm = quantity(part.pwm_frequency / 1000, "kHz") if part.pwm_frequency else ""
            setting = (_INTERFACES[part.interface], part.fidelity or "", period, delay, pwm)
            settings.setdefault(setting, []).append(run)
        for setting, runs in settings.items():
            which = study.which(runs)
            rows.append([name, *setting, "" if which in setting else which])
    headings = ["Component", "Runs as", "Fidelity", "Sample time", "Delay in samples", "PWM", "Only in"]
    return Table("How each component runs.", headings, rows)


def _solver_work(study: Study) -> Table:
    totals: dict[tuple[str, str | None], Counter[str]] = {}
    for run in study.runs:
        for name, part in run.summary.components.items():
            if any(part.solver.values()):
                totals.setdefault((name, part.fidelity), Counter()).update(part.solver)
    kinds = sorted(
        {kind for counts in totals.values() for kind in +counts}, key=lambda kind: (kind in _OTHER_WORK, kind)
    )
    return Table(
        "The solver's work, over all runs.",
        [
            "Plant",
            "Fidelity",
            *(_OTHER_WORK.get(kind, f"{kind.replace('_', ' ').title()} steps") for kind in kinds),
        ],
        [
            [name, level or "", *(Cell(f"{counts[kind]:,}", "number") for kind in kinds)]
            for (name, level), counts in totals.items()
        ],
    )


def solver_section(study: Study) -> Section:
    tolerances = _grouped(study.runs, lambda run: run.summary.experiment.get("tolerance", DEFAULT_TOLERANCE))
    each = "; ".join(f"{number(float(value))}{_only_in(study, runs)}" for value, runs in tolerances.items())
    blocks: list[Block] = [Text(f"The relative tolerance is {each}."), _rates(study), _solver_work(study)]
    tighter = {result["tolerance"] for run in study.runs if (result := run.summary.verification)}
    if tighter:
        blocks.append(
            Text(f"Each run was repeated at a tolerance of {listing(map(number, sorted(tighter)))}.")
        )
        blocks += [verification_table(study, runs) for runs in study.scenarios.values()]
    return Section("Solver, rates, delays and fidelity", blocks)
