"""A PI round a first-order lag, against python-control; and the PMSM's current loop."""

import control
import numpy as np
import pandas as pd
import pytest
from rigs import plant

from fmuloop import Experiment, InputError, bode

PERIOD, TAU, KP, KI = 1e-3, 0.05, 8.0, 300.0


def loop(period=PERIOD, delay=1, kp=KP, limit=1e6, **keys):
    pi = {"block": "fmuloop_controllers.pi:PI", "parameters": {"kp": kp, "ki": KI, "limit": limit}}
    return Experiment(
        stop_time=0.5,
        sample_time=PERIOD,
        plants={"p": plant(tau=TAU)},
        controllers={"pi": pi | {"delay": delay, "sample_time": period}},
        signals={"reference": {"ramp": [[0, 1], [1000, 200]]}},
        connections={"pi.reference": "reference", "pi.measured": "p.lag", "p.u": "pi.command"},
        **keys,
    )


def loop_gain(period=PERIOD, delay=1):
    z = control.tf([1, 0], [1], period)
    return (KP + KI * period * z / (z - 1)) * control.c2d(control.tf(1, [TAU, 1]), period) / z**delay


def assert_matches(table, system):
    measured = 10 ** (table.gain_db / 20) * np.exp(1j * np.radians(table.phase_deg))
    ratio = measured.to_numpy() / system(np.exp(2j * np.pi * table.frequency_hz.to_numpy() * system.dt))
    assert np.abs(20 * np.log10(np.abs(ratio))).max() < 0.1
    assert np.abs(np.degrees(np.angle(ratio))).max() < 1


@pytest.mark.parametrize(
    ("at", "period", "delay"),
    [("pi.measured", 1e-3, 1), ("p.u", 1e-3, 0), ("pi.command", 2e-3, 2), ("p.lag", 3e-3, 1)],
)
@pytest.mark.filterwarnings("ignore:stability_margins")
def test_the_loop_gain_and_its_margins_match_python_control(at, period, delay):
    result, expected = bode(loop(period, delay), at), loop_gain(period, delay)
    assert result.passed
    assert_matches(result.table, expected)
    gain, phase, _, reversal, crossover, _ = control.stability_margins(expected)
    assert result.margins.phase_margin == pytest.approx(phase, abs=0.1)
    assert result.margins.gain_crossover == pytest.approx(crossover / (2 * np.pi), rel=2e-3)
    if delay:
        assert result.margins.gain_margin == pytest.approx(20 * np.log10(gain), abs=0.05)
        assert result.margins.phase_crossover == pytest.approx(reversal / (2 * np.pi), rel=2e-3)


def test_a_closed_loop_response_matches_python_control_through_seeded_noise(cli, tmp_path):
    noisy = loop(sensors={"meter": {"at": "pi.measured", "noise": 0.1}})
    result = bode(noisy, "reference", response="p.lag", frequencies="0.5 Hz:0.4 kHz:12", out=tmp_path)
    closed = control.feedback(loop_gain())
    assert_matches(pd.read_csv(tmp_path / "response.csv"), closed)
    at_bandwidth = closed(np.exp(2j * np.pi * result.margins.bandwidth * PERIOD))
    assert abs(at_bandwidth) == pytest.approx(0.5**0.5, rel=0.01)
    assert cli("report", ".").returncode == 0
    assert "Response of p.lag to reference" in (tmp_path / "report.html").read_text()


def test_an_input_with_no_source_gives_the_open_loop_response():
    alone = Experiment(stop_time=0.1, sample_time=PERIOD, plants={"p": plant(tau=TAU)})
    result = bode(alone, "p.u", response="p.lag", frequencies=[1, 10, 100])
    assert_matches(result.table, control.c2d(control.tf(1, [TAU, 1]), PERIOD))


def test_the_pmsm_current_loop_has_its_known_margins(cli, tmp_path):
    done = cli("bode", "pmsm_current_loop", "--out", "out")
    assert done.returncode == 0, done.stderr
    margins = {
        line.split()[0]: float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("at_")
    }
    assert margins == pytest.approx({"at_10_kHz": 35, "at_20_kHz": 63}, abs=1)


def test_a_step_after_the_start_does_not_move_the_operating_point():
    into_the_limit = {"signals.reference": {"steps": [[0, 1], [0.3, 100]]}}
    result = bode(loop(limit=20), "pi.measured", start=0.25, frequencies=[2, 20], set=into_the_limit)
    assert result.passed
    assert_matches(result.table, loop_gain())


def test_an_unstable_loop_gets_no_margins():
    result = bode(loop(kp=80, limit=50), "pi.measured", frequencies="30:300:4")
    assert not result.passed
    assert result.margins.phase_margin is None
    assert "unstable" in result.runs["default"].warnings[0]


def test_a_sine_that_reaches_a_limit_is_told():
    result = bode(loop(limit=10), "pi.measured", frequencies=[1, 100], amplitude=1000)
    assert result.runs["default"].warnings


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"at": None}, "where to inject"),
        ({"at": "pi.mesured"}, 'Did you mean "measured"'),
        ({"at": "reference"}, "no loop gain"),
        ({"at": "p.area"}, "drives none"),
        ({"response": "p.lagg"}, 'Did you mean "lag"'),
        ({"frequencies": [600]}, "allow"),
        ({"frequencies": "1 kg:2 kg:3"}, "cannot be converted"),
        ({"amplitude": 0}, "above zero"),
        ({"start": -1}, "before the run begins"),
    ],
)
def test_bad_input_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        bode(loop(), **{"at": "pi.measured"} | keys)


@pytest.mark.parametrize(
    "twice", ["--response motor.speed --response motor.torque", "--frequencies=5 --frequencies=6"]
)
def test_a_second_choice_is_refused_and_not_dropped(cli, twice):
    done = cli("bode", "pmsm_foc", "--at", "reference", *twice.split())
    assert (done.returncode, "takes one value" in done.stderr) == (2, True)


def test_scenarios_are_chosen_by_the_key_of_the_table_too():
    scenarios = {"loaded": {}, "idle": {"signals.load": 0}}
    study = Experiment.load("pmsm_foc")
    experiment = Experiment(study.document, directory=study.directory, scenarios=scenarios)
    assert list(bode(experiment, "foc.speed", frequencies=[500], scenarios=["idle"]).runs) == ["idle"]
    with pytest.raises(InputError, match="Keep one"):
        bode(experiment, "foc.speed", scenario="idle", scenarios="loaded")
    with pytest.raises(InputError, match="response"):
        bode(experiment, "reference", response=["motor.speed", "motor.torque"])
