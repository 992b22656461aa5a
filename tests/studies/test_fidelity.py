import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import driven, mixer, plant
from scipy.integrate import quad

from fmuloop import Experiment, InputError


def switched(**parameters):
    return plant(options={"modulator": {"duty": "u"}}, pwm_frequency=1, **parameters)


def test_the_carrier_is_centre_aligned():
    signals = driven(switched(), 2, 1, inputs={"duty": 0.4}, record_interval=0.1).run().signals
    expected = np.interp(signals.index, [0.3, 0.7, 1.3, 1.7], [0, 0.4, 0.4, 0.8])
    assert signals["p.area"].to_numpy() == pytest.approx(expected, abs=1e-12)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([-0.2, 0, 1e-7, 1, 1.3]) | st.floats(0, 1), min_size=8, max_size=8),
    st.booleans(),
)
def test_each_half_period_gives_the_duty_that_was_latched(duties, double):
    steps = {"steps": [[index / 2, duty] for index, duty in enumerate(duties)]}
    table = switched(pwm_update="double" if double else "single")
    areas = driven(table, 4, 0.5, inputs={"duty": steps}).run().signals["p.area"]
    latched = duties if double else np.repeat(duties[::2], 2)
    assert 2 * np.diff(areas) == pytest.approx(np.clip(latched, 0, 1), abs=1e-8)


@pytest.mark.parametrize(("duty", "upper", "lower"), [(0.4, 0.35, 0.55), (0.03, 0, 0.92), (0, 0, 1)])
def test_dead_time_delays_each_switchs_turn_on(duty, upper, lower):
    table = plant(options={"modulator": {"duty": ["u", "speed"]}}, pwm_frequency=1, dead_time="50 ms")
    signals = driven(table, 1, 1, inputs={"duty": duty}).run().signals
    assert signals[["p.area", "p.angle"]].iloc[-1].tolist() == pytest.approx([upper, lower])


def test_a_filter_on_a_pulsed_signal_needs_its_own_sample_time():
    document = driven(
        switched(), 200, 1, inputs={"duty": 0.4}, sensors={"s": {"at": "c.u", "filter": 20}}
    ).document
    connections = document["connections"] | {"c.u": "p.through"}
    experiment = Experiment(document, controllers={"c": mixer()}, connections=connections)
    with pytest.raises(InputError, match="jumps at every PWM edge"):
        experiment.run()
    mean = experiment.run(set={"sensors.s.sample_time": 0.01}).signals["c.u"].iloc[-1]
    assert mean == pytest.approx(0.4, abs=1e-3)


LEVELS = {
    "levels": {"mean": plant(), "pulsed": plant(options={"modulator": ["u"]}), "clocked": plant("Events")},
    "parameters": {"tau": 0.5, "period": 2, "pwm_frequency": 10},
}


def test_a_users_own_levels_swap_by_name_and_list_what_they_ignore():
    experiment = driven(LEVELS, inputs={"u": 0.3})
    ignored = {
        level: experiment.run(fidelity=level).summary.components["p"].ignored_parameters
        for level in LEVELS["levels"]
    }
    assert ignored == {
        "mean": ["period", "pwm_frequency"],
        "pulsed": ["period"],
        "clocked": ["tau", "pwm_frequency"],
    }
    with pytest.raises(InputError, match='Did you mean "pulsed"'):
        experiment.run(fidelity="pulse")
    with pytest.raises(InputError, match=r"parameters\.tua: .* no such parameter"):
        experiment.run(set={"plants.p.parameters.tua": 1})


def test_compare_measures_each_level_against_the_first():
    results = driven(LEVELS, inputs={"u": 0.3}, record_interval=0.005).compare(["mean", "pulsed"])
    difference = results.summary.comparison["differences"]["pulsed"]["p.area"]
    # The mean rises at 0.3 while the pulse is still off, for 0.35 of a period.
    assert (difference["max"], difference["peak"]) == pytest.approx((0.3 * 0.035, 0.3))


def test_an_rms_difference_is_taken_over_time_and_not_over_rows():
    levels = {"levels": {"slow": plant(omega=1), "fast": plant(omega=2)}}
    fine = {"interval": 1e-5, "start": 0, "stop": 0.1}
    results = driven(levels, 6.4, 0.01, record_fine=fine).compare()
    square, _ = quad(lambda t: (np.sin(t) - np.sin(2 * t)) ** 2, 0, 6.4)
    rms = results.summary.comparison.differences["fast"]["p.forced"].rms
    assert rms == pytest.approx(np.sqrt(square / 6.4), rel=1e-4)


def test_the_compare_command_tabulates_every_level(cli, tmp_path):
    done = cli("compare", "pmsm_foc", "--no-report", "--out", "out")
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("averaged", "switched", "detailed", "motor.i_a", "overshoot"))
    assert list(json.loads((tmp_path / "out/summary.json").read_text())["runs"]) == [
        "averaged",
        "switched",
        "detailed",
    ]


def test_verify_reports_the_numerical_error():
    result = driven(plant(omega=50, options={"max_step": 0.1}), tolerance=1e-3).run(verify=True)
    error = np.abs(result.signals["p.forced"] - np.sin(50 * result.signals.index)).max()
    assert error > 1e-6
    assert result.summary.verification["signals"]["p.forced"]["difference"] == pytest.approx(error, rel=0.1)


def test_the_library_lists_a_parameter_that_its_level_ignores():
    result = Experiment.load("pmsm_foc").run(set={"plants.motor.parameters.dead_time": "1 us"})
    assert result.summary.components["motor"].ignored_parameters == ["dead_time"]
