"""Metrics follow the run itself, whichever rows are recorded."""

import math
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from rigs import driven, plant

from fmuloop import Experiment, InputError, run_sweep, tune
from fmuloop.metrics import trace
from fmuloop.simulation import metric_rows, row_store

TAU, STEADY = 0.5, [12, 16]


def of(signal, *kinds, **keys):
    return {f"{signal[2:]}_{kind}": {"kind": kind, "signal": signal, **keys} for kind in kinds}


def chopper(duty=0.3, options=None, **keys):
    """A 1 Hz pulse train into a first-order lag, sampled once per period."""
    metrics = of("p.lag", "max", "min", "ripple", "mean", window=STEADY)
    metrics |= of("p.through", "mean", "rms", "thd", "distortion", window=STEADY)
    metrics |= of("p.u", "mean", window=STEADY) | of("p.lag", "dip", target=duty, window=STEADY)
    table = plant(options={"modulator": {"duty": "u"}, **(options or {})}, pwm_frequency=1, tau=TAU)
    return driven(table, 16, 1, inputs={"duty": duty}, metrics=metrics, **keys)


def closed_form(duty, orders=31):
    highest = (1 - math.exp(-duty / TAU)) / (1 - math.exp(-1 / TAU))
    lowest = highest * math.exp(-(1 - duty) / TAU)
    sizes = [2 * abs(math.sin(math.pi * order * duty)) / (math.pi * order) for order in range(1, orders + 1)]
    return {
        "lag_max": approx(highest, rel=1e-5),
        "lag_min": approx(lowest, rel=1e-5),
        "lag_ripple": approx(highest - lowest, rel=1e-5),
        "lag_dip": approx(duty - lowest, rel=1e-5),
        "lag_mean": approx(duty, rel=1e-3),
        "through_mean": approx(duty, rel=1e-6),
        "u_mean": approx(duty, rel=1e-6),
        "through_rms": approx(math.sqrt(duty), rel=1e-6),
        "through_thd": approx(100 * np.linalg.norm(sizes[1:]) / sizes[0], rel=0.02),
        "through_distortion": approx(100 * math.sqrt(2 * duty * (1 - duty) / sizes[0] ** 2 - 1), rel=0.01),
    }


@pytest.mark.parametrize(
    "options", [{}, {"interface": "co_simulation"}, {"sample_time": 2}], ids=["integrated", "stepped", "slow"]
)
def test_a_switched_plant_is_measured_with_its_ripple(options):
    expected = closed_form(0.3)
    if "interface" in options:  # the FMU's own solver is less accurate
        expected = {name: approx(each.expected, rel=0.02) for name, each in expected.items()}
    assert chopper(options=options).run().metrics == expected


@settings(max_examples=25)
@given(
    duty=st.sampled_from([0.1, 0.25, 0.3, 0.5, 0.77]),
    interval=st.sampled_from([0.01, 0.05, 0.125, 0.35, 1, 3, 50]),
    fine=st.none() | st.builds(dict, interval=st.sampled_from([0.005, 0.025]), start=st.integers(0, 14)),
    record=st.sampled_from([None, [], ["p.twice"]]),
)
def test_no_choice_of_recording_changes_a_metric(duty, interval, fine, record):
    recorded = chopper(duty, record_interval=interval, record_fine=fine, record=record).run().metrics
    assert recorded == approx(chopper(duty).run().metrics, rel=1e-5)


def test_the_overshoot_of_a_drive_is_the_same_with_eleven_rows():
    study, gain = Experiment.load("pmsm_foc"), {"controllers.foc.parameters.speed_pi.kp": 0.15}
    every_sample, sparse = study.run(set=gain), study.run(set=gain | {"record_interval": 0.05})
    peak = every_sample.signals["motor.speed"].loc[:0.24].max()
    assert (len(sparse.signals), sparse.metrics) == (11, every_sample.metrics)
    assert sparse.metrics["overshoot"] == approx(100 * (peak / (1000 * math.tau / 60) - 1))


@pytest.mark.parametrize("interval", [0.3, 0.1, 0.025])
def test_events_between_samples_count(interval):
    metrics = of("p.height", "min") | of("p.ticks", "mean")
    events = plant("Events", gravity=10, period=0.25)
    result = driven(events, 0.6, 0.3, metrics=metrics, record_interval=interval).run()
    assert result.metrics == approx({"height_min": 0, "ticks_mean": (0.25 + 0.5 + 0.3) / 0.6}, abs=1e-6)


@pytest.mark.parametrize("interval", [0.85, 0.05])
def test_a_peak_between_two_events_counts(interval):
    ball, metrics = plant("Events", gravity=10, period=9), of("p.height", "ripple", window=[0.42, 0.85])
    result = driven(ball, 0.85, 0.85, metrics=metrics, record_interval=interval).run()
    assert result.metrics["height_ripple"] == approx(0.25, rel=1e-3)  # it rebounds at half its speed


def test_a_pulse_between_samples_counts():
    pulse = {"steps": [[0, 0], [0.2, 1], [0.5, 0]]}
    result = driven(
        plant(), 2, 1, inputs={"u": pulse}, metrics=of("p.lag", "max") | of("p.through", "mean")
    ).run()
    assert result.metrics == approx({"lag_max": 1 - math.exp(-0.3), "through_mean": 0.15}, rel=1e-5)


def test_an_interval_shows_what_is_faster_than_the_samples():
    experiment = driven(
        plant(omega=math.tau * 10), metrics=of("p.forced", "max", "frequency", interval="1 ms")
    )
    assert experiment.run().metrics == approx({"forced_max": 1, "forced_frequency": 10}, rel=1e-5)
    stepped = {"plants.p.interface": "co_simulation", "plants.p.sample_time": 0.1}
    with pytest.raises(InputError, match=r"forced_max\.interval: p is stepped"):
        experiment.run(set=stepped)


@pytest.mark.parametrize(
    ("target", "window", "error"),
    [({"steps": [[0, 0], [2, 9]]}, [0, 2], 2), ({"ramp": [[0, 0], [4, 4]]}, [0, 4], 0)],
    ids=["a step at the end", "a ramp"],
)
def test_a_target_is_followed_between_samples(target, window, error):
    always_on = plant(options={"modulator": {"duty": "u"}}, pwm_frequency=1)  # so that area = t
    metrics = of("p.area", "peak_deviation", target="w", window=window)
    experiment = driven(always_on, 4, 1, inputs={"duty": 1, "w": target}, metrics=metrics)
    assert experiment.run().metrics["area_peak_deviation"] == approx(error, abs=1e-6)


def test_every_kind_of_study_measures_alike():
    experiment, path = chopper(record_interval=8), "plants.p.parameters.tau"
    expected = experiment.run().metrics
    assert expected == closed_form(0.3)
    with experiment.start() as run:
        run.advance(13)
        run.advance()
        assert run.result().metrics == expected
    assert (
        run_sweep(experiment, {path: [0.1, TAU]}, workers=1).cases.loc[1, list(expected)].to_dict()
        == expected
    )
    before = tune(experiment, {path: "0.1:1"}, cost="lag_ripple", budget=8).best.before
    assert {name: each.value for name, each in before.measurements[""].items()} == expected


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(row_store, "VALUES_IN_MEMORY", 0)
    monkeypatch.setattr(row_store, "MIN_ROWS_IN_MEMORY", 0)
    monkeypatch.setattr(metric_rows, "ROWS_PER_BATCH", 50)


def test_rows_in_a_file_give_the_same_bits_also_after_a_restore(request):
    study = Experiment.load("pmsm_foc")
    expected = study.run(fidelity="switched").metrics
    request.getfixturevalue("small_buffers")
    with study.start(fidelity="switched") as run:
        run.advance(0.02)
        early = run.snapshot()
        run.advance(0.28)
        late = run.snapshot()
        run.restore(early)
        run.write("load", 4)
        run.advance()
        assert run.result().metrics != expected
        for snapshot in (late, early):
            run.restore(snapshot)
            run.advance()
            assert run.result().metrics == expected


def ramp(samples):
    metrics = {"m": {"kind": "mean", "signal": "x"}}
    signals = {"x": {"ramp": [[0, 0], [samples, 2]]}}
    return Experiment(
        stop_time=samples, sample_time=1, record_interval=samples, signals=signals, metrics=metrics
    )


def test_memory_does_not_grow_with_the_run(monkeypatch):
    monkeypatch.setattr(row_store, "VALUES_IN_MEMORY", 2**15)
    monkeypatch.setattr(metric_rows, "ROWS_PER_BATCH", 2**14)
    monkeypatch.setattr(trace, "ROWS_PER_PIECE", 20_000)
    ramp(10).run()
    tracemalloc.start()
    result = ramp(4_000_000).run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.metrics["m"] == approx(1)
    assert peak < 4_000_000  # an eighth of one column


def test_a_disk_too_small_for_the_metrics_is_found_before_the_run(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"metrics: measuring them takes about 16\.0 GB"):
        ramp(10**9).run()
