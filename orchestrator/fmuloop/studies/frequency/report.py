"""The report of a frequency response, built from its folder alone. The terminal shows its table too."""

from pathlib import Path

import numpy as np

from fmuloop.results.bode_summary import BodeSummary, Response
from fmuloop.results.folder import load_study
from fmuloop.results.report.document import Page, PageSection, PageTable, TableCell, Text, Verdict
from fmuloop.results.report.figure import NEUTRAL, Event, Figure, Line, Panel, colour
from fmuloop.results.report.labels import Label, labeller
from fmuloop.results.report.page import appendix, opening_text
from fmuloop.results.report.wording import duration, listing, number, quantity, unit_symbol

_FIGURES = {
    "phase_margin": "Phase margin (°)",
    "gain_crossover": "at (Hz)",
    "gain_margin": "Gain margin (dB)",
    "phase_crossover": "at (Hz)",
    "delay_margin": "Delay margin (s)",
    "peak_sensitivity": "Peak sensitivity",
    "bandwidth": "Bandwidth (Hz)",
    "peak_gain": "Peak (dB)",
    "peak_frequency": "at (Hz)",
}


def bode_page(directory: Path) -> Page:
    summary, bode = load_study(directory, "bode", BodeSummary)
    label = labeller(summary)
    scenarios: dict[str | None, list[Response]] = {}
    for run in bode.runs.values():
        scenarios.setdefault(run.scenario, []).append(run)
    method = (
        f"A sine was added at {listing(bode.at)} while the loop ran, at one frequency after another, so "
        "sampling and delays are included. The response holds for small signals about this operating point."
    )
    sections = [
        PageSection("Overview", [verdict(bode, label), opening_text(summary), margin_table(bode, label)]),
        PageSection("Response", [_figure(bode, runs, label) for runs in scenarios.values()]),
        PageSection("Method", [Text(method), _injection_table(bode, label)]),
        appendix(summary),
    ]
    return Page(directory, summary.title, sections, subject(bode))


def subject(bode: BodeSummary) -> str:
    return (
        f"Response of {bode.response} to {listing(bode.at)}"
        if bode.response
        else f"Loop gain at {listing(bode.at)}"
    )


def _name(run: Response, label: Label) -> str:
    return ", ".join(label(name) for name in (run.scenario, run.variant) if name)


def verdict(bode: BodeSummary, label: Label) -> Verdict:
    details = []
    for run in bode.runs.values():
        notes = list(run.warnings)
        if bode.response is None and run.is_complete and run.margins.phase_margin is None:
            notes.append("The gain does not cross 0 dB at these frequencies, so there is no phase margin.")
        details += [": ".join(filter(None, [_name(run, label), note])) for note in notes]
    if all(run.is_complete for run in bode.runs.values()):
        return Verdict("Every frequency gave a steady response.", True, details)
    return Verdict(
        "Some frequencies gave no steady response, so the figures may be incomplete.", False, details
    )


def margin_table(bode: BodeSummary, label: Label) -> PageTable:
    def cell(value: float | None) -> TableCell:
        return TableCell("" if value is None else number(value, 4), "number")

    rows = [
        [_name(run, label), *(cell(getattr(run.margins, key)) for key in _FIGURES)]
        for run in bode.runs.values()
    ]
    return PageTable(f"{subject(bode)}.", ["Run", *_FIGURES.values()], rows)  # type: ignore[arg-type]


def _injection_table(bode: BodeSummary, label: Label) -> PageTable:
    rows = [
        [_name(run, label), duration(run.start), quantity(run.amplitude, run.unit), str(len(run.frequency))]
        for run in bode.runs.values()
    ]
    return PageTable("What was injected.", ["Run", "From", "Amplitude", "Frequencies"], rows)


def _figure(bode: BodeSummary, runs: list[Response], label: Label) -> Figure:
    first = runs[0]

    def lines(key: str, level: float) -> list[Line]:
        own = [
            Line(
                run.frequency,
                np.array(getattr(run, key), float),
                label(run.variant or ""),
                colour(index),
                markers=True,
            )
            for index, run in enumerate(runs)
        ]
        ends = [first.frequency[0], first.frequency[-1]]
        return own if bode.response else [Line(ends, [level, level], "", NEUTRAL, "dash", faint=True), *own]

    ratio = " per ".join(unit_symbol(unit) or "1" for unit in (first.response_unit, first.unit))
    gain = f"gain (dB, of {ratio})" if bode.response and first.unit != first.response_unit else "gain (dB)"
    marked = {"0 dB": "gain_crossover", "−180°": "phase_crossover", "−3 dB": "bandwidth"}
    events = [
        Event(x, text)
        for text, key in marked.items()
        if len(runs) == 1 and (x := getattr(first.margins, key))
    ]
    caption = f"{subject(bode)}{f' ({label(first.scenario)})' if first.scenario else ''}."
    panels = [Panel(gain, lines("gain", 0)), Panel("phase (°)", lines("phase", -180))]
    return Figure(caption, panels, "frequency (Hz)", log_x=True, events=events)
