"""Adding a sine to connections of the running loop, and measuring what comes back at its frequency."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmuloop._support.errors import InputError, RunError, located
from fmuloop.description.units import convert, convert_difference
from fmuloop.simulation.components.base import Terminal
from fmuloop.simulation.plan import Plan
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.context import Choice, JobContext
from fmuloop.studies.runner.execution import Execution

Array = NDArray[np.float64]

SHARE_OF_PEAK, AMPLITUDE_AT_REST = 1e-3, 0.01
MIN_CYCLES, MIN_SAMPLES, MAX_SAMPLES = 3, 200, 300_000
ATTEMPTS, LONGER_BY = 4, 4
AGREEMENT = 1e-3
PREFIX = "bode_injection"


class InjectionSite(NamedTuple):
    inputs: list[str]
    weight: float
    held_at: float | None
    """The value of an input that has no source."""


@dataclass(frozen=True)
class Injection:
    choice: Choice
    channels: list[InjectionSite]
    response: str | None
    """None for the loop gain."""
    start: float
    period: float
    amplitude: float
    unit: str
    response_unit: str


class Point(NamedTuple):
    frequency: float
    value: complex
    distortion: float
    """The RMS of the rest of the response, over that of its part at this frequency."""
    has_settled: bool
    message: str = ""

    @classmethod
    def failed(cls, frequency: float, message: str) -> "Point":
        return cls(frequency, complex(math.nan, math.nan), math.nan, False, message)


def locate(
    choice: Choice,
    at: Mapping[str, float],
    response: str | None,
    start: Any,
    amplitude: Any,
    context: JobContext,
) -> Injection:
    """Find the inputs to disturb, and run to the operating point to see how large their values are."""
    case = context.case(choice)
    plan = case.plan(context.engine)
    with located(f"{case.label}: bode"):
        with located("at"):
            groups = [_inputs(plan, name) for name in at]
        sources = [plan.wiring.sources.get(inputs[0]) for inputs in groups]
        if response is None and any(each is None or each.component.kind == "signal" for each in sources):
            raise InputError("at: nothing is fed back there, so it has no loop gain. Give --response SIGNAL.")
        with located("response"):
            responding = _scalar(plan, response) if response else groups[0][0]
        with located("start"):
            start = plan.stop if start is None else convert(start, "s")
            if start < plan.start:
                raise InputError(f"it is before the run begins, at {plan.start:g} s. Raise it.")
        unit = groups[0][0].port.unit or (sources[0].port.unit if sources[0] else "")
        with located("amplitude"):
            amplitude = amplitude if amplitude is None else convert_difference(amplitude, unit)
            if amplitude is not None and not amplitude > 0:
                raise InputError("it must be above zero.")
    ends = [
        each.component for each in (*(one for inputs in groups for one in inputs), *filter(None, sources))
    ]
    period = max((each.sample_time for each in ends if each.sample_time), default=plan.sample_time)
    names = [str(inputs[0]) for inputs in groups]
    rows = _simulate(case, context, {"stop_time": max(start, plan.start + period), "record": names}, period)
    peak = max(float(np.abs(rows[name]).max()) for name in names)
    channels = [
        InjectionSite([str(each) for each in inputs], weight, None if source else float(rows[name][-1]))
        for inputs, weight, source, name in zip(groups, at.values(), sources, names, strict=True)
    ]
    amplitude = amplitude or float(f"{SHARE_OF_PEAK * peak if peak > 1e-6 else AMPLITUDE_AT_REST:.2g}")
    return Injection(choice, channels, response, start, period, amplitude, unit, responding.port.unit)


def _scalar(plan: Plan, name: str) -> Terminal:
    first, *others = plan.wiring.find(name)
    if others:
        raise InputError(f"{name} holds several values. Name one, as in {first}.")
    return first


def _inputs(plan: Plan, name: str) -> list[Terminal]:
    """An input itself, or all that a signal or an output drives."""
    terminal = _scalar(plan, name)
    driven = [target for target, source in plan.wiring.sources.items() if source == terminal]
    inputs = [terminal] if terminal.port.takes_source else driven
    if not inputs:
        raise InputError(f"{name} is no input, and drives none. Name an end of a connection.")
    if inner := next((each for each in inputs if each.component.kind == "sensor"), None):
        raise InputError(
            f"the sensor {inner.component.name} lies in this connection. Name the input that it feeds."
        )
    if any(each.port.dtype.kind != "f" for each in inputs):
        raise InputError(f"{name} takes whole values, so it cannot carry a sine. Choose another connection.")
    return inputs


def _simulate(
    case: Case, context: JobContext, changes: Mapping[str, Any], period: float, hold_from: float | None = None
) -> dict[str, Array]:
    document = {**case.document, "metrics": {}, "record_fine": None, "record_interval": period, **changes}
    with Execution(replace(case, document=document), context.engine) as run:
        run.initialise()
        if hold_from is not None:
            run.advance(until=hold_from)
            for name, terms in run.plan.description.signals.items():
                # A later step would move the operating point.
                if not run.finished and all(
                    term.steps or term.ramp or term.value is not None for term in terms
                ):
                    run.write(name, run.read(name))
        if not run.finished:
            run.advance()
        if run.note:
            raise RunError(run.note)
        return {name: column.astype(float) for name, column in run.rows().items()}


def respond(injection: Injection, frequency: float, context: JobContext) -> Point:
    """Lengthen the run until two windows in a row agree, so that the transient has gone."""
    # Near half the sample rate, the sine must be told apart from its alias too.
    slowest = min(frequency, 1 / injection.period - 2 * frequency)
    samples = max(MIN_SAMPLES, math.ceil(MIN_CYCLES / slowest / injection.period))
    try:
        for _ in range(ATTEMPTS):
            point = _measure(injection, frequency, samples, context)
            samples *= LONGER_BY
            if point.has_settled or samples > MAX_SAMPLES:
                break
    except RunError as error:
        return Point.failed(frequency, str(error))
    return point


def _measure(injection: Injection, frequency: float, samples: int, context: JobContext) -> Point:
    """Of three windows, the first is left to the transient.

    The difference of two runs with opposite signs holds neither the operating point, nor its drift, nor
    seeded noise, nor any even harmonic.
    """
    case = context.case(injection.choice)
    plus, minus = (_cause_and_effect(case, injection, frequency, samples, sign, context) for sign in (1, -1))
    signals = (plus - minus)[-2 * samples :]
    angles = math.tau * frequency * injection.period * np.arange(samples, dtype=np.float64)
    earlier, _ = _ratio(signals[:samples], angles)
    value, distortion = _ratio(signals[samples:], angles)
    return Point(frequency, value, distortion, abs(value - earlier) <= AGREEMENT * abs(value))


def _cause_and_effect(
    case: Case, injection: Injection, frequency: float, samples: int, sign: int, context: JobContext
) -> Array:
    description = case.description()
    sensors, signals = dict(case.document.get("sensors", {})), dict(case.document.get("signals", {}))
    connections, names = dict(description.connections), []
    for number, (inputs, weight, held_at) in enumerate(injection.channels):
        names.append(name := f"{PREFIX}{number}")
        sine = {
            "amplitude": sign * weight * injection.amplitude,
            "frequency": frequency,
            "start": injection.start,
        }
        signals[f"{name}_sine"] = {"sine": sine}
        sensors[name] = {"at": inputs, "inject": f"{name}_sine", "sample_time": injection.period}
        if held_at is not None:
            signals[f"{name}_held"], connections[inputs[0]] = held_at, f"{name}_held"
    origin = convert(description.start_time, "s")
    steps = math.ceil((injection.start - origin) / injection.period) + 3 * samples
    record = [f"{name}.{port}" for name in names for port in ("actual", "measured")]
    changes: dict[str, Any] = {"sensors": sensors, "signals": signals, "connections": connections}
    changes |= {
        "stop_time": origin + steps * injection.period,
        "record": [*record, *filter(None, [injection.response])],
    }
    rows = _simulate(case, context, changes, injection.period, injection.start)
    weights = np.array([channel.weight for channel in injection.channels])
    returned, sent = (
        weights @ np.array([rows[f"{name}.{port}"] for name in names]) / (weights @ weights)
        for port in ("actual", "measured")
    )
    return np.column_stack(
        [sent - returned, rows[injection.response]] if injection.response else [sent, -returned]
    )


def _ratio(signals: Array, angles: Array) -> tuple[complex, float]:
    """The second column's phasor over the first's, and the second's distortion, by least squares.

    A parabola takes up what is left of slow modes, and a Hann window keeps other frequencies out.
    """
    span = np.linspace(-1, 1, len(angles))
    taper = np.cos(span * math.pi / 2)[:, None]
    basis = taper * np.column_stack([np.cos(angles), -np.sin(angles), np.ones_like(span), span, span**2])
    fit = np.linalg.lstsq(basis, taper * signals)[0]
    cause, effect = fit[0] + 1j * fit[1]
    rest = np.linalg.norm((taper * signals - basis @ fit)[:, 1]) / np.linalg.norm(taper)
    if not (cause and effect):
        return 0j, 0.0
    return complex(effect / cause), float(rest * math.sqrt(2) / abs(effect))
