"""The sections that say what was simulated: the diagram, the laws, the parameters and the solver."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from fmuloop.description.experiment import DEFAULT_TOLERANCE
from fmuloop.results.report.diagram import block_diagram
from fmuloop.results.report.document import Block, Drawing, PageSection, PageTable, Row, TableCell, Text
from fmuloop.results.report.study import Run, Study
from fmuloop.results.report.tables import verification_table
from fmuloop.results.report.wording import (
    duration,
    listing,
    number,
    parameter_value,
    quantity,
    quoted,
    unit_symbol,
)
from fmuloop.results.summary import ComponentSummary

MAX_DIAGRAMS = 3

Key = TypeVar("Key", bound=Hashable)

_INTERFACES = {
    "model_exchange": "FMI Model Exchange",
    "co_simulation": "FMI Co-Simulation",
    "compiled": "compiled Python",
    "python": "interpreted Python",
}
_OTHER_WORK = {"rejected": "Rejected steps", "evaluations": "Evaluations", "events": "Events"}


def _grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups: dict[Key, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _components(study: Study) -> dict[tuple[str, str], dict[Run, ComponentSummary]]:
    """By name and model, plants first: a variant may put another block under the same name."""
    uses = [(run, name, part) for run in study.runs for name, part in run.summary.components.items()]
    names = list(dict.fromkeys(name for _, name, _ in uses))
    kinds = ["plant", "controller", "sensor"]
    found: dict[tuple[str, str], dict[Run, ComponentSummary]] = {}
    for run, name, part in sorted(uses, key=lambda use: (kinds.index(use[2].kind), names.index(use[1]))):
        found.setdefault((name, part.model), {})[run] = part
    return found


def _only_in(study: Study, runs: Iterable[Run]) -> str:
    return f", in {which}" if (which := study.which(list(runs))) else ""


def diagram_section(study: Study) -> PageSection:
    def wiring(run: Run) -> frozenset[tuple[str, str]]:
        """Runs that only swap one block for another, or apply other signals, share a picture."""
        pairs = run.summary.connections.items()
        return frozenset(
            (end.partition(".")[0], start.partition(".")[0]) for end, start in pairs if "." in start
        )

    groups = _grouped((run for run in study.runs if run.summary.components), wiring)
    blocks: list[Block] = []
    for runs in list(groups.values())[:MAX_DIAGRAMS]:
        pictures = [block_diagram(run.summary) for run in runs]
        caption = f"The system{_only_in(study, runs) if blocks else ''}. Applied signals enter from above."
        if len(set(pictures)) > 1:
            caption += f" The blocks shown are those of “{study.full_label(runs[0])}”."
        blocks.append(Drawing(caption, pictures[0]))
    return PageSection("Block diagram", blocks)


def laws_section(study: Study) -> PageSection:
    by_model: dict[str, list[tuple[str, Run, ComponentSummary]]] = {}
    for (name, model), uses in _components(study).items():
        by_model.setdefault(model, []).extend((name, run, part) for run, part in uses.items())
    sections = []
    told: set[tuple[str, str]] = set()
    for model, users in by_model.items():
        names, runs, parts = zip(*users, strict=True)
        texts = [entry for part in parts for entry in part.documentation.items() if entry[1].strip()]
        levels = {text: part.fidelity for part in parts for text in part.documentation.values()}
        blocks: list[Block] = []
        for index, (title, text) in enumerate(dict.fromkeys(texts)):
            if index and levels[text]:
                # A finer level repeats the equations of the first before it adds its own.
                title, text = f"At the {levels[text]} level", text.removeprefix(texts[0][1]).strip()
            prose = Text(text.replace("`", ""))
            # A model's own law is always given; one that it inherits or nests is given once.
            if not index or (title, text) not in told:
                blocks.append(PageSection(title, [prose]) if index else prose)
        told.update(texts)
        heading = f"{parts[0].kind.capitalize()} {quoted(dict.fromkeys(names))}: {model}"
        where = _only_in(study, dict.fromkeys(runs))
        sections.append(PageSection(heading + where, blocks or [Text("It has no documentation of its own.")]))
    return PageSection("Plants and control laws", sections)


def _parameter_rows(study: Study, uses: dict[Run, ComponentSummary]) -> Iterator[Row]:
    """Each parameter's usual value, then its other values with the runs that have them."""
    for symbol in dict.fromkeys(symbol for part in uses.values() for symbol in part.parameters):
        having = {run: part.parameters[symbol] for run, part in uses.items() if symbol in part.parameters}
        values: dict[str, list[Run]] = {}
        for run, parameter in having.items():
            values.setdefault(parameter_value(parameter.value), []).append(run)
        for index, (value, runs) in enumerate(sorted(values.items(), key=lambda item: -len(item[1]))):
            parameter = having[runs[0]]
            which = study.which(having if 2 * len(runs) > len(having) else runs, uses)
            about = TableCell("" if index else parameter.description, note=which and f"in {which}")
            yield [
                "" if index else TableCell(symbol, "code"),
                TableCell(value, "number"),
                unit_symbol(parameter.unit),
                about,
            ]


def parameters_section(study: Study) -> PageSection:
    # Models with the same parameters, such as a block and its subclass, share a table.
    tables: dict[tuple[str, frozenset[str]], dict[Run, ComponentSummary]] = {}
    for (name, _), uses in _components(study).items():
        symbols = frozenset(symbol for part in uses.values() for symbol in part.parameters)
        tables.setdefault((name, symbols), {}).update(uses)
    blocks: list[Block] = []
    for (name, _), uses in tables.items():
        models = ", ".join(dict.fromkeys(part.model for part in uses.values()))
        caption = f"Parameters of {name} ({models}){_only_in(study, uses)}."
        blocks.append(
            PageTable(caption, ["Symbol", "Value", "Unit", "Description"], list(_parameter_rows(study, uses)))
        )
        unused = {
            part.fidelity: listing(part.ignored_parameters)
            for part in uses.values()
            if part.ignored_parameters
        }
        blocks += [
            Text(f"Set, but without effect at the {level} level: {names}.") for level, names in unused.items()
        ]
    return PageSection("Parameters", blocks)


def _rates(study: Study) -> PageTable:
    settings: dict[tuple[str, ...], list[Run]] = {}
    for (name, _), uses in _components(study).items():
        for run, part in uses.items():
            period = duration(part.sample_time) if part.sample_time else "continuous"
            delay = "" if part.kind == "plant" else str(part.delay)
            if part.delay and part.sample_time:
                delay += f" ({duration(part.delay * part.sample_time)})"
            pwm = quantity(part.pwm_frequency / 1000, "kHz") if part.pwm_frequency else ""
            setting = (name, _INTERFACES[part.interface], part.fidelity or "", period, delay, pwm)
            settings.setdefault(setting, []).append(run)
    rows = [
        [*setting, "" if (which := study.which(runs)).strip("“”") in setting else which]
        for setting, runs in settings.items()
    ]
    headings = ["Component", "Runs as", "Fidelity", "Sample time", "Delay in samples", "PWM", "Only in"]
    return PageTable("How each component runs.", headings, rows)


def _solver_work(study: Study) -> PageTable:
    totals: dict[tuple[str, str | None], Counter[str]] = {}
    for run in study.runs:
        for name, part in run.summary.components.items():
            if any(part.solver.values()):
                totals.setdefault((name, part.fidelity), Counter()).update(part.solver)
    kinds = sorted(
        {kind for counts in totals.values() for kind in +counts}, key=lambda kind: (kind in _OTHER_WORK, kind)
    )
    return PageTable(
        "The solver's work, over all runs.",
        [
            "Plant",
            "Fidelity",
            *(_OTHER_WORK.get(kind, f"{kind.replace('_', ' ').title()} steps") for kind in kinds),
        ],
        [
            [name, level or "", *(TableCell(f"{counts[kind]:,}", "number") for kind in kinds)]
            for (name, level), counts in totals.items()
        ],
    )


def solver_section(study: Study) -> PageSection:
    tolerances = _grouped(study.runs, lambda run: run.summary.experiment.get("tolerance", DEFAULT_TOLERANCE))
    each = "; ".join(f"{number(float(value))}{_only_in(study, runs)}" for value, runs in tolerances.items())
    blocks: list[Block] = [Text(f"The relative tolerance is {each}."), _rates(study), _solver_work(study)]
    tighter = {result.tolerance for run in study.runs if (result := run.summary.verification)}
    if tighter:
        blocks.append(
            Text(f"Each run was repeated at a tolerance of {listing(map(number, sorted(tighter)))}.")
        )
        blocks += [verification_table(study, runs) for runs in study.scenarios.values()]
    return PageSection("Solver, rates, delays and fidelity", blocks)
