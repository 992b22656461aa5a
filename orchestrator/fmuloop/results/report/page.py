"""The report of `run` and `compare`, built from a result folder alone."""

from pathlib import Path

from fmuloop.results.folder import load_summary, runs_of
from fmuloop.results.report.conclusions import scenario_conclusions, verdict
from fmuloop.results.report.document import (
    Block,
    Bullets,
    Code,
    Page,
    PageSection,
    PageTable,
    TableCell,
    Text,
)
from fmuloop.results.report.figure import Figure
from fmuloop.results.report.plots import study_figures
from fmuloop.results.report.setup_sections import (
    diagram_section,
    laws_section,
    parameters_section,
    solver_section,
)
from fmuloop.results.report.study import Study
from fmuloop.results.report.tables import comparison_tables, metric_table, run_table
from fmuloop.results.report.wording import listing
from fmuloop.results.summary import Summary


def run_page(directory: Path) -> Page:
    summary = load_summary(directory)
    study = Study(runs_of(summary, directory))
    figures = study_figures(study)
    sections = [
        _overview(study),
        diagram_section(study),
        laws_section(study),
        parameters_section(study),
        solver_section(study),
        _results(study, summary, figures),
        _conclusions(study, summary),
        appendix(summary),
    ]
    levels = listing(dict.fromkeys(run.summary.fidelity for run in study.runs if run.summary.fidelity))
    kind = "Comparison of fidelity levels" if summary.comparison else "Simulation report"
    subtitle = f"{kind}{levels and f' · {levels}'}"
    return Page(directory, summary.title or "Simulation report", sections, subtitle)


def _overview(study: Study) -> PageSection:
    report = study.runs[0].report
    variants = dict.fromkeys(run.summary.variant or "" for run in study.runs)
    notes = [f"{study.label(name)}: {report.notes[name]}" for name in variants if name in report.notes]
    return PageSection("Overview", [verdict(study), Text(report.text), Bullets(notes), run_table(study)])


def _results(study: Study, summary: Summary, figures: dict[str | None, list[Figure]]) -> PageSection:
    blocks: list[Block] = [Bullets(list(dict.fromkeys(study.notices)))]
    for scenario, runs in study.scenarios.items():
        own: list[Block] = [
            Text(runs[0].report.notes.get(scenario or "", "")),
            *figures[scenario],
            metric_table(study, runs),
        ]
        if not figures[scenario]:
            own.append(Text("Too few rows were recorded to plot."))
        blocks += [PageSection(study.label(scenario), own)] if scenario else own
    if summary.comparison:
        blocks.append(PageSection("The levels compared", comparison_tables(study, summary.comparison)))
    return PageSection("Results", blocks)


def _conclusions(study: Study, summary: Summary) -> PageSection:
    blocks: list[Block] = [Text(study.runs[0].report.conclusions)]
    for scenario, runs in study.scenarios.items():
        sentences = Bullets(scenario_conclusions(study, runs, summary.comparison))
        blocks.append(PageSection(study.label(scenario), [sentences]) if scenario else sentences)
    return PageSection("Conclusions", blocks)


def opening_text(summary: Summary) -> Text:
    return Text((summary.experiment.get("report") or {}).get("text", ""))


def appendix(summary: Summary) -> PageSection:
    """The command, versions and hashes; it suits a report of any kind."""
    command: list[Block] = [Text("This command reproduces the results:"), Code(summary.command)]
    return PageSection(
        "Appendix",
        [
            *(command if summary.command else []),
            Text(
                "Versions: "
                + ", ".join(f"{name}\xa0{version}" for name, version in summary.versions.items())
                + "."
            ),
            PageTable(
                "Hashes of what was simulated.",
                ["Input", "Hash"],
                [[name, TableCell(value, "code")] for name, value in summary.hashes.items()],
            ),
        ],
    )
