import math
import re
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from pytest import approx

from fmuloop._support.errors import InputError
from fmuloop.description.metrics import KINDS, Metric
from fmuloop.metrics import spectrum, trace
from fmuloop.metrics.declared import check, check_names, evaluators_for, measure, signals_used
from fmuloop.results.rows import Rows
from fmuloop.results.summary import Column

RPM = math.tau / 60
TIME = np.arange(10_001) * 1e-4
V, AMPS = [f"inverter.v_{phase}" for phase in "abc"], [f"inverter.i_{phase}" for phase in "abc"]


def phase(peak, angle):
    return lambda t: peak * np.cos(math.tau * 49.8 * t - angle)


SIGNALS = {
    "motor.speed": ("rad/s", lambda t: 500 * RPM * (1 - np.exp(-np.maximum(t - 0.01, 0) / 0.02))),
    "reference": ("rpm", lambda t: np.select([t < 0.00999, t < 0.79999], [0, 500], 200)),
    "bare": ("", lambda t: 500 * RPM + np.sin(math.tau * 500 * t)),
    "winding": ("K", lambda t: 300 + 10 * t),
    "omega": ("rad/s", lambda t: math.tau * (50 - 0.3 * t)),
    "bent": ("V", lambda t: phase(300, 0)(t) + 12 * np.sin(math.tau * 5 * 49.8 * t)),
    **{name: ("kV", phase(0.31, k * math.tau / 3)) for k, name in enumerate(V)},
    **{name: ("A", phase(20, 0.5 + k * math.tau / 3)) for k, name in enumerate(AMPS)},
}
COLUMNS = {name: Column(role="output", unit=unit) for name, (unit, _) in SIGNALS.items()}


class ComputedRows(Rows):
    def __init__(self, time):
        self.time = time

    def batches(self, names, start=-math.inf, stop=math.inf):
        rows = self.time[np.searchsorted(self.time, start) : np.searchsorted(self.time, stop, "right")]
        for first in range(0, len(rows), 70_001):
            part = rows[first : first + 70_001]
            yield {"time": part} | {name: SIGNALS[name][1](part) for name in names}


def measure_all(metrics, time, scenario, variant):
    return measure(evaluators_for(metrics, COLUMNS, scenario, variant), ComputedRows(time), scenario, variant)


def measured(scenario=None, variant=None, time=TIME, **keys):
    metrics = {"m": Metric.model_validate(keys)}
    check(metrics, COLUMNS, max(time[-1], 1), scenario, variant)
    return measure_all(metrics, time, scenario, variant).get("m")


STEP = {"signal": "motor.speed", "target": "reference", "window": ["10 ms", 0.8]}
POWER = {"voltages": V, "currents": AMPS}
CASES = [
    ("rise_time", STEP, 0.02 * math.log(9), "s"),
    ("overshoot", STEP | {"target": "400 rpm"}, 25, "%"),
    ("settling_time", STEP | {"unit": "ms"}, 20 * math.log(50), "ms"),
    ("settling_time", STEP | {"band": "5 %", "initial": "250 rpm"}, 0.02 * math.log(40), "s"),
    ("recovery_time", STEP | {"band": "1 r/min"}, 0.02 * math.log(500), "s"),
    ("steady_error", STEP | {"target": "510 rpm", "unit": "r/min"}, 10, "r/min"),
    ("dip", STEP | {"unit": "rpm"}, 500, "rpm"),
    ("iae", STEP, 500 * RPM * 0.02, "(rad/s).s"),
    ("itae", STEP | {"unit": "rad.s"}, 500 * RPM * 0.02**2, "rad.s"),
    ("peak_deviation", {"signal": "omega", "unit": "Hz"}, 0.3, "Hz"),
    ("nadir", {"signal": "omega", "unit": "Hz"}, 49.7, "Hz"),
    ("nadir", {"signal": "omega", "unit": "Hz", "target": "50 Hz"}, -0.3, "Hz"),
    ("rocof", {"signal": "omega", "span": "20 ms", "unit": "Hz/s"}, 0.3, "Hz/s"),
    ("mean", {"signal": "bare", "unit": "rpm"}, 500, "rpm"),
    ("ripple_rms", {"signal": "bare"}, math.sqrt(0.5), ""),
    ("max", {"signal": "bare", "smooth": "2 ms", "window": [0.1, "end"]}, 500 * RPM, ""),
    ("final", {"signal": "winding", "unit": "degC"}, 36.35, "degC"),
    ("ripple", {"signal": "winding", "unit": "degC"}, 10, "degC"),
    ("change", {"signal": "winding"}, 9.5, "K"),
    ("active_power", POWER | {"unit": "kW"}, 9.3 * math.cos(0.5), "kW"),
    ("reactive_power", POWER, 9300 * math.sin(0.5), "var"),
    ("final", POWER | {"of": "reactive_power", "target": "1 kvar"}, 9300 * math.sin(0.5) - 1000, "var"),
    ("min", {"voltages": V}, 310 * math.sqrt(1.5), "V"),
    ("rms", {"currents": AMPS}, 20, "A"),
    ("frequency", {"signal": "bent"}, 49.8, "Hz"),
    ("harmonic", {"signal": "bent", "order": 5}, 12, "V"),
    ("thd", {"signal": "bent", "fundamental": "50 Hz", "window": [0.5, 0.57]}, 4, "%"),
    ("distortion", {"signal": "bent"}, 4, "%"),
]


@pytest.mark.parametrize(("kind", "keys", "value", "unit"), CASES)
def test_a_declared_metric_matches_its_closed_form(kind, keys, value, unit):
    result = measured(kind=kind, **keys)
    assert (result.value, result.unit, result.passed) == (approx(value, rel=1e-5), unit, None)


def test_every_kind_is_tested_and_documented():
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text(encoding="utf-8")
    assert {case[0] for case in CASES} == set(KINDS) <= set(re.findall(r"`(\w+)`", manual))
    tables = tomllib.loads(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])["metrics"]
    metrics = {name: Metric.model_validate(table) for name, table in tables.items()}
    assert signals_used(metrics, "start") == ["motor.speed", "reference", *V]
    assert signals_used(metrics, "load") == V
    assert measure_all(metrics, TIME, "start", "sound")["lowest_voltage"].passed


def test_limits_and_published_values_follow_the_run():
    keys = STEP | {
        "kind": "settling_time",
        "unit": "ms",
        "max": {"sound": "0.1 s", "tight-sound": 50},
        "published": {"*": 150, "sound": "90 ms"},
        "scenarios": ["start", "tight"],
    }
    results = [measured(*run, **keys) for run in [("start", "sound"), ("tight", "sound"), ("start", "pi")]]
    assert [(m.max, m.passed, m.published) for m in results] == [
        (100, True, 90),
        (50, False, 90),
        (None, None, 150),
    ]
    assert measured("load", "sound", **keys) is None
    assert measured("start", "pi", variants=["sound"], **keys) is None


def test_a_response_that_never_settles_fails_its_check_without_a_number():
    result = measured(kind="settling_time", signal="bare", target="500 rpm", band=0.5, max=1)
    assert (result.value, result.note, result.passed) == (None, "never settles", False)


def test_a_run_cut_short_gives_no_number():
    assert "ended before" in measured(kind="overshoot", time=TIME[:5000], **STEP).note


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"signal": "motor.sped"}, 'signal: .*Did you mean "motor.speed"'),
        ({"target": "referenc"}, 'target: .*Did you mean "reference"'),
        ({"target": "5 V"}, "target: .*cannot be converted"),
        ({"target": "bent"}, "target: .*cannot be converted"),
        ({"unit": "rpm"}, "unit: .*cannot be converted"),
        ({"band": "0 %"}, "band: .*above zero"),
        ({"published": {"other": "3 V"}}, "published: .*cannot be converted"),
        ({"min": 2, "max": 1}, "min: .*never hold"),
        ({"window": [0.5, 1.5]}, "window: .*run ends at 1 s"),
        ({"window": [1, "end"]}, "window: .*run ends at 1 s"),
        ({"window": [-1, "end"]}, "window: .*before the run"),
        ({"window": [0.5, 0.2]}, "window: .*stops after"),
    ],
)
def test_a_fault_is_found_before_the_run_and_located(keys, message):
    with pytest.raises(InputError, match=rf"^metrics\.m\.{message}"):
        check({"m": Metric(kind="settling_time", **STEP | keys)}, COLUMNS, 1.0, None)


@pytest.mark.parametrize("keys", [{"max": {"sond": 1}}, {"variants": ["sond"]}, {"scenarios": ["stat"]}])
def test_a_misspelt_run_cannot_switch_a_check_off(keys):
    check_names({"m": Metric(kind="rms", signal="x", max={"start-sound": 1}, min=0)}, ["start"], ["sound"])
    with pytest.raises(InputError, match="Did you mean"):
        check_names({"m": Metric(kind="rms", signal="x", **keys)}, ["start"], ["sound"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "setling_time", "signal": "x"}, 'Did you mean "settling_time"'),
        ({"kind": "iae", "signal": "x"}, "needs the key target"),
        ({"kind": "rms", "signal": "x", "band": 1}, "band has no meaning"),
        ({"kind": "rms"}, "either signal"),
        ({"kind": "rms", "voltages": V, "of": "current"}, "needs the key currents"),
        ({"kind": "rms", "signal": "x", "window": [1]}, "a start and a stop"),
    ],
)
def test_keys_that_do_not_suit_the_kind_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Metric.model_validate(keys)


def test_a_long_run_is_measured_without_holding_its_columns():
    time = np.arange(4_000_001) * 1e-4
    tracemalloc.start()
    result = measured(kind="active_power", time=time, **POWER)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.value == approx(9300 * math.cos(0.5))
    assert peak < 3 * time.nbytes


def test_a_spectrum_takes_more_rows_than_its_search_for_the_fundamental(monkeypatch):
    monkeypatch.setattr(trace, "ROWS_PER_PIECE", 3000)
    monkeypatch.setattr(spectrum, "MAX_SEARCH_POINTS", 400)
    assert measured(kind="thd", signal="bent").value == approx(4, rel=1e-6)
    assert "too many periods" in measured(kind="frequency", signal="bare").note  # 500 Hz has an alias there
