"""The verdict and the conclusions, as sentences made from the numbers."""

import math
from collections.abc import Iterator

from fmuloop.results.records import Measurement
from fmuloop.results.report.document import Verdict
from fmuloop.results.report.study import Run, Study
from fmuloop.results.report.tables import limit_text, metric_names, relative_size, value_text
from fmuloop.results.report.wording import counted, duration, listing, number, quantity, quoted, unit_symbol
from fmuloop.results.summary import Comparison

REPRODUCED_WITHIN = 0.15
ALIKE_WITHIN = 0.02
MAX_DETAILS = 8

_SMALLER_IS_BETTER = {
    *("rise_time", "overshoot", "settling_time", "steady_error", "dip", "recovery_time", "peak_deviation"),
    *("iae", "itae", "ripple", "ripple_rms", "rocof", "thd", "distortion"),
}


def _measured(measurement: Measurement) -> str:
    unit = "" if measurement.value is None else unit_symbol(measurement.unit)
    return f"{value_text(measurement)}\xa0{unit}".rstrip()


def _target(measurement: Measurement) -> str:
    return f"{limit_text(measurement)}\xa0{unit_symbol(measurement.unit)}".rstrip()


def _problems(run: Run, who: str) -> Iterator[str]:
    summary = run.summary
    if summary.status != "ok":
        subject = f"The run “{who}”" if who else "The run"
        ended = "failed" if summary.status == "failed" else "was interrupted"
        yield f"{subject} {ended} at {duration(summary.end_time)}. {summary.message}".strip()
    for name, measurement in summary.measurements.items():
        if measurement.passed is False:
            missed = f"Missed by “{who}”" if who else "Missed"
            label = run.metric_label(name)
            yield f"{missed}: {label}, {_measured(measurement)}, against {_target(measurement)}."


def verdict(study: Study) -> Verdict:
    runs = study.runs
    stopped = sum(run.summary.status != "ok" for run in runs)
    checks = [m.passed for run in runs for m in run.summary.measurements.values() if m.passed is not None]
    if len(runs) == 1:
        ran = "The run did not complete" if stopped else "The run completed"
    else:
        ran = (
            f"{stopped} of {len(runs)} runs did not complete"
            if stopped
            else f"All {len(runs)} runs completed"
        )
    if not checks:
        checked = "" if stopped else " No checks were set."
    elif len(checks) == 1:
        checked = f" The check was {'met' if checks[0] else 'missed'}."
    else:
        missed = checks.count(False)
        checked = (
            f" {missed} of {len(checks)} checks missed." if missed else f" All {len(checks)} checks were met."
        )
    problems = [problem for run in runs for problem in _problems(run, study.full_label(run))]
    if len(problems) > MAX_DETAILS:
        problems[MAX_DETAILS:] = [f"The conclusions list {len(problems) - MAX_DETAILS} more."]
    good = False if stopped or not all(checks) else True if checks else None
    return Verdict(f"{ran}.{checked}", good, problems)


def scenario_conclusions(study: Study, runs: list[Run], comparison: Comparison | None) -> list[str]:
    sentences = [problem for run in runs for problem in _problems(run, run.label)]
    checked = [
        run for run in runs if {m.passed for m in run.summary.measurements.values()} - {None} == {True}
    ]
    if checked:
        count = sum(m.passed is True for run in checked for m in run.summary.measurements.values())
        who = quoted(run.label for run in checked) if len(runs) > 1 else ""
        sentences.append(f"Every check{who and f' on {who}'} is met ({counted(count, 'check')}).")
    sentences += [_metric_sentence(study, runs, name) for name in metric_names(runs)]
    sentences += [sentence for run in runs for sentence in _published_sentences(run)]
    for run in runs:
        differences = comparison.differences.get(run.name, {}) if comparison else {}
        signals = {name: entry for name, entry in differences.items() if _is_plant_output(run, name)}
        if comparison and signals:
            name, size = _most_moved(
                run, {name: relative_size(each.rms, each.peak) for name, each in signals.items()}
            )
            sentences.append(
                f"The plant output in which {run.label} differs most from {comparison.reference} "
                f"is {name}, by {quantity(100 * size, '%', 2)} of its peak (RMS)."
            )
    moves = [
        _most_moved(
            run, {name: relative_size(each.difference, each.peak) for name, each in result.signals.items()}
        )
        for run in runs
        if (result := run.summary.verification) and result.signals
    ]
    if moves:
        name, size = max(moves, key=lambda move: move[1])
        moved = f"by more than {number(size, 2)} of its peak ({name})" if size else "at all"
        sentences.append(f"At a tighter tolerance no signal moved {moved}.")
    ended = max(run.summary.end_time for run in runs)
    return sentences or [
        f"The simulation reached {duration(ended)}. It declares no metrics to conclude from."
    ]


def _is_plant_output(run: Run, name: str) -> bool:
    owner = run.summary.components.get(name.partition(".")[0])
    return owner is not None and owner.kind == "plant" and run.summary.columns[name].role == "output"


def _most_moved(run: Run, sizes: dict[str, float]) -> tuple[str, float]:
    name = max(sizes, key=lambda name: (sizes[name], name not in run.summary.connections))
    return name, sizes[name]


def _metric_sentence(study: Study, runs: list[Run], name: str) -> str:
    results = {run: run.summary.measurements[name] for run in runs if name in run.summary.measurements}
    first = next(iter(results))
    label = first.metric_label(name)
    label = label[:1].upper() + label[1:]
    if len(runs) == 1:
        only = results[first]
        check = f", within its target of {_target(only)}" if only.passed else ""
        return f"{label}{':' if only.value is None else ' is'} {_measured(only)}{check}."
    values = {run: m.value for run, m in results.items() if m.value is not None}
    ranked = sorted(values, key=values.__getitem__)
    by_text: dict[str, list[str]] = {}
    for run in [*ranked, *(run for run in results if run not in values)]:
        by_text.setdefault(_measured(results[run]), []).append(run.label)
    clauses = [f"{text} with {listing(labels)}" for text, labels in by_text.items()]
    lead = ""
    if len(ranked) > 1 and first.metrics[name].kind in _SMALLER_IS_BETTER and not study.by_level:
        least, next_least, most = (values[ranked[index]] for index in (0, 1, -1))
        limits = [m.max for m in results.values() if m.max is not None]
        if limits and most < ALIKE_WITHIN * min(limits) and len(values) == len(results):
            largest = _measured(results[ranked[-1]])
            return f"{label} is negligible beside its target in every run: at most {largest}."
        if math.isclose(least, most, rel_tol=ALIKE_WITHIN) and len(values) == len(results):
            lead = " is alike"
        elif not math.isclose(least, next_least, rel_tol=ALIKE_WITHIN):
            lead = f" is least with {ranked[0].label}"
            clauses[0] = _measured(results[ranked[0]])
            clauses[:2] = [", against ".join(clauses[:2])]
    return f"{label}{lead}: {'; '.join(clauses)}."


def _published_sentences(run: Run) -> Iterator[str]:
    groups: dict[str, list[str]] = {"Reproduced": [], "Not reproduced": []}
    for name, m in run.summary.measurements.items():
        if m.published is not None:
            off = math.inf if m.value is None else abs(m.value - m.published)
            text = f"{run.metric_label(name)} ({_measured(m)}, published {quantity(m.published, m.unit, 6)})"
            groups["Reproduced" if off <= REPRODUCED_WITHIN * abs(m.published) else "Not reproduced"].append(
                text
            )
    who = run.label and f" by {run.label}"
    for finding, texts in groups.items():
        if texts:
            yield f"{finding} within {quantity(100 * REPRODUCED_WITHIN, '%')}{who}: {listing(texts)}."
