"""Measuring the frequency response of an experiment's runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from pydantic import Field

from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.progress import progress_bar
from fmuloop.description.base import Quantity, Table
from fmuloop.description.experiment import validate
from fmuloop.description.units import convert
from fmuloop.results.bode_summary import BodeSummary, Margins, Response
from fmuloop.results.folder import save_summary
from fmuloop.results.spreadsheet import write_csv
from fmuloop.results.summary import Summary
from fmuloop.studies.axes import read_axes
from fmuloop.studies.experiment import Experiment
from fmuloop.studies.frequency.injection import MIN_CYCLES, Array, Injection, Point, locate, respond
from fmuloop.studies.frequency.margins import curve_of, is_reliable, margins_of
from fmuloop.studies.runner.context import Choice
from fmuloop.studies.runner.executors.executor import WorkerFailure
from fmuloop.studies.runner.runner import Runner
from fmuloop.studies.runner.settings import ParallelOptions, Settings
from fmuloop.studies.table_keys import NameList, Weights, given

if TYPE_CHECKING:
    import pandas as pd

RESPONSE = "response.csv"
MAX_FREQUENCIES = 2000
MAX_SAMPLES_PER_CYCLE = 2 * 10**6
DEFAULT_SPAN, DEFAULT_COUNT = (2e-4, 0.45), 41  # in shares of the sample rate
REFINEMENTS = 2
NOTICEABLE_DISTORTION = 0.05
_COLUMNS = {"frequency": "frequency_hz", "gain": "gain_db", "phase": "phase_deg", "distortion": "distortion"}


class BodeTable(Table):
    """The `[bode]` table."""

    at: Weights = Field(default_factory=dict)
    response: str | None = None
    frequencies: Any = None
    amplitude: Quantity | None = None
    start: Quantity | None = None
    scenarios: NameList | None = None
    variants: NameList | None = None


@dataclass(frozen=True)
class Bode:
    """A measured frequency response, of one run or of several."""

    summary: Summary
    record: BodeSummary

    @property
    def runs(self) -> dict[str, Response]:
        return self.record.runs

    @property
    def margins(self) -> Margins:
        """Of the only run."""
        if len(self.runs) > 1:
            raise InputError(f"there are several runs ({', '.join(self.runs)}). Use runs[NAME].margins.")
        return next(iter(self.runs.values())).margins

    @property
    def table(self) -> "pd.DataFrame":
        """As in response.csv: a row for each run and frequency."""
        import pandas as pd

        table = pd.DataFrame(_rows(self.record), columns=["run", *_COLUMNS.values()])
        return table.astype(dict.fromkeys(_COLUMNS.values(), float))

    @property
    def passed(self) -> bool:
        """Whether every frequency gave a value that can be trusted."""
        return all(run.is_complete for run in self.runs.values())

    def __repr__(self) -> str:
        found = {name: run.margins.model_dump(exclude_none=True) for name, run in self.runs.items()}
        return f"<Bode of {self.summary.title}: {found}>"


def bode(
    experiment: Experiment,
    at: str | Sequence[str] | Mapping[str, float] | None = None,
    *,
    response: str | None = None,
    frequencies: Any = None,
    amplitude: Quantity | None = None,
    start: Quantity | None = None,
    **options: Unpack[ParallelOptions],
) -> Bode:
    """The loop gain at a connection; or, with `response`, that signal over what is injected there.

    What is left out comes from `[bode]`. `Settings` explains the other keywords.
    """
    settings, where = Settings.for_parallel_study(options), f"{experiment.name}: bode"
    keys = given(
        at=at,
        response=response,
        amplitude=amplitude,
        start=start,
        scenarios=settings.scenario,
        variants=settings.variant,
    )
    keys |= {} if frequencies is None else {"frequencies": frequencies}
    with located(where):
        table = validate(BodeTable, (experiment.description.bode or {}) | keys)
        if not any(table.at.values()):
            raise InputError("say where to inject, as in --at speed.measured.")
        asked = None if table.frequencies is None else _hertz(table.frequencies)
    cases = experiment.cases(scenario=table.scenarios, variant=table.variants)
    choices = {case.name: Choice(case.scenario, case.variant, {}) for case in cases}
    runner = Runner("bode", experiment, settings)
    runner.check([[choice] for choice in choices.values()])
    with runner.new_result([RESPONSE]) as staging:
        with runner.started():
            injections = {name: _locate(runner, choice, table) for name, choice in choices.items()}
            with located(where):
                grids = {name: _grid(asked, injection.period) for name, injection in injections.items()}
            runs = {name: _response(runner, name, injections[name], grid) for name, grid in grids.items()}
        record = BodeSummary(at=table.at, response=table.response, runs=runs)
        summary = runner.summary(bode=record)
        if staging:
            write_csv(staging / RESPONSE, ["run", *_COLUMNS.values()], _rows(record))
            save_summary(staging, summary)
    runner.write_report()
    return Bode(summary, record)


def _rows(record: BodeSummary) -> Iterator[list[Any]]:
    for name, run in record.runs.items():
        yield from ([name, *row] for row in zip(*(getattr(run, key) for key in _COLUMNS), strict=True))


def _hertz(frequencies: Any) -> list[float]:
    """A list, or a range, which is logarithmic whether it says so or not."""
    (axis,) = read_axes({"frequencies": frequencies})
    with located("frequencies"):
        if not axis.is_numeric or axis.is_normal:
            raise InputError("expected A,B,C or LOW:HIGH:COUNT, in Hz.")
        values = [convert(axis.overrides(each)[axis.name], "Hz") for each in axis.values or axis.bounds]
        if min(values) <= 0 or len(values) > MAX_FREQUENCIES:
            raise InputError(f"expected at most {MAX_FREQUENCIES} frequencies, all above zero.")
    if axis.bounds != (0, 0):
        values = np.geomspace(
            min(values), max(values), len(values) if axis.values else DEFAULT_COUNT
        ).tolist()
    return sorted({*values})


def _grid(asked: list[float] | None, period: float) -> list[float]:
    grid = asked or (np.geomspace(*DEFAULT_SPAN, DEFAULT_COUNT) / period).tolist()
    lowest, highest = 1 / (MAX_SAMPLES_PER_CYCLE * period), (0.5 - 1e-4 * MIN_CYCLES) / period
    if not lowest <= grid[0] <= grid[-1] <= highest:
        raise InputError(
            f"frequencies: samples {period:g} s apart allow {lowest:.4g} to {highest:.4g} Hz. Stay within."
        )
    return grid


def _locate(runner: Runner, choice: Choice, table: BodeTable) -> Injection:
    ((_, injection),) = runner.run(
        [partial(locate, choice, table.at, table.response, table.start, table.amplitude)]
    )
    if not isinstance(injection, Injection):
        raise RunError(injection.message)
    return injection


def _response(runner: Runner, name: str, injection: Injection, grid: list[float]) -> Response:
    """The grid, and then the crossovers themselves, so that the margins owe nothing to interpolation."""
    is_loop_gain, points = injection.response is None, []
    with progress_bar(f"Measuring {name}", len(grid)) as show:
        for _ in range(1 + REFINEMENTS):
            for position, point in runner.run([partial(respond, injection, frequency) for frequency in grid]):
                if isinstance(point, WorkerFailure):
                    point = Point.failed(grid[position], point.message)
                points.append(point)
                show(len(points))
            points.sort(key=lambda point: point.frequency)
            curve = curve_of(points, is_loop_gain=is_loop_gain)
            margins = margins_of(curve, is_loop_gain=is_loop_gain)
            crossings = filter(None, (margins.gain_crossover, margins.phase_crossover, margins.bandwidth))
            grid = [each for each in crossings if np.abs(curve.frequency / each - 1).min() > 1e-3]
    return Response(
        scenario=injection.choice.scenario,
        variant=injection.choice.variant,
        **{key: getattr(injection, key) for key in ("start", "amplitude", "unit", "response_unit")},
        frequency=curve.frequency.tolist(),
        gain=_plain(curve.gain),
        phase=_plain(curve.phase),
        distortion=_plain(np.array([point.distortion for point in points])),
        margins=margins,
        warnings=list(_warnings(points)),
    )


def _plain(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _warnings(points: Sequence[Point]) -> Iterator[str]:
    def where(some: Sequence[Point]) -> str:
        ends = " to ".join(dict.fromkeys(f"{each.frequency:.4g}" for each in (some[0], some[-1])))
        return f"At {len(some)} of {len(points)} frequencies ({ends} Hz)"

    if failed := [point for point in points if point.message]:
        yield f"{where(failed)} the run failed: {failed[0].message}"
    if zero := [point for point in points if point.value == 0]:
        yield f"{where(zero)} nothing came back: the loop is open or saturated, or the sine is too small."
    if unreliable := [
        point for point in points if not (is_reliable(point) or point.message or point.value == 0)
    ]:
        yield (
            f"{where(unreliable)} no steady sine came back, so there is no value. The loop may be unstable, "
            "or not linear at this amplitude: lower it past a limit, or raise it past a quantiser."
        )
    if distorted := [
        point for point in points if is_reliable(point) and point.distortion > NOTICEABLE_DISTORTION
    ]:
        yield f"{where(distorted)} the response is distorted, so its value depends on the amplitude."
