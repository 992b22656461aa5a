import math

import numpy as np
import pytest
from rigs import driven, mixer, plant
from scipy import signal, stats

from fmuloop import Experiment, InputError


def sampled(shape, stop_time=1.0, sample_time=1e-3, **keys):
    return (
        Experiment(stop_time=stop_time, sample_time=sample_time, signals={"s": shape}, **keys)
        .run()
        .signals["s"]
    )


def test_a_step_acts_at_its_instant_or_else_at_the_next():
    steps = {"steps": [[0.1 + 0.2, 1], ["450 ms", 2]]}
    assert sampled(steps, 0.6, 0.1).tolist() == [0, 0, 0, 1, 1, 2, 2]


def test_a_ramp_holds_its_ends_and_a_list_is_summed():
    assert sampled([{"ramp": [[1, 10], [3, 20]]}, 1], 4, 1).tolist() == [11, 11, 16, 21, 21]


def test_a_sine():
    wave = sampled(
        {"sine": {"amplitude": 2, "frequency": "300 rpm", "phase": "90 deg", "offset": 1, "start": 0.25}}
    )
    time = wave.index.to_numpy()
    assert wave.to_numpy() == pytest.approx(1 + 2 * np.cos(10 * np.pi * (time - 0.25)) * (time >= 0.25))


@pytest.mark.parametrize("method", ["linear", "logarithmic"])
def test_a_chirp_matches_scipy(method):
    chirp = {"amplitude": 1, "start_frequency": 2, "stop_frequency": 80, "logarithmic": method != "linear"}
    wave = sampled({"chirp": chirp})
    assert wave.to_numpy() == pytest.approx(signal.chirp(wave.index, 2, 1, 80, method, phi=-90), abs=1e-9)


def test_a_sine_that_would_alias_is_refused():
    with pytest.raises(InputError, match=r"signals\.s: sine\.frequency: 1000 Hz is outside 0 to 500 Hz"):
        sampled({"sine": {"amplitude": 1, "frequency": 1000}})


def test_noise_is_white_gaussian_and_seeded():
    noise = sampled({"noise": {"std": 3, "seed": 1}}, 50).to_numpy()
    assert stats.kstest(noise / 3, "norm").pvalue > 0.01
    assert np.array_equal(noise[:1001], sampled({"noise": {"std": 3, "seed": 1}}))
    for other in (np.roll(noise, 1), sampled({"noise": {"std": 3, "seed": 2}}, 50)):
        assert abs(np.corrcoef(noise, other)[0, 1]) < 4 / math.sqrt(len(noise))


@pytest.mark.parametrize(("interpolation", "rpm"), [("hold", [0, 0, 60, 60]), ("linear", [0, 30, 60, 60])])
def test_a_csv_column_is_converted_to_its_targets_unit(tmp_path, interpolation, rpm):
    (tmp_path / "cycle.csv").write_text("time,speed [rpm]\n0,0\n2,60\n")
    cycle = {"file": "cycle.csv", "column": "speed", "interpolation": interpolation}
    signals = driven(plant(), 3, 1, inputs={"speed": cycle}, directory=tmp_path).run().signals
    assert signals["p.speed"].tolist() == pytest.approx(np.array(rpm) * math.pi / 30)


def test_each_port_gets_a_signal_in_its_own_unit_whatever_else_it_drives():
    document = driven(plant(), inputs={"speed": "50 Hz"}).document
    signals = Experiment(document, connections={"p.speed": "speed", "p.u": "speed"}).run().signals
    assert signals[["p.speed", "p.u"]].iloc[0].tolist() == pytest.approx([100 * math.pi, 50])


def test_a_step_that_no_sample_sees_is_pointed_out(caplog):
    sampled({"steps": [[0.0025, 1], [0.0028, 0], [0.004, 1], [0.005, 0]]})
    assert [message[:44] for message in caplog.messages] == ["signals.s: the step at 0.0025 s is never sam"]


@pytest.mark.parametrize("shape", [-1, {"steps": [[0.5, 2]]}, {"ramp": [[0, 1], [2, -2]]}])
def test_a_signal_cannot_take_an_input_out_of_its_range(shape):
    with pytest.raises(InputError, match=r"signals\.J_scale, into p\.J_scale: .* is out of range"):
        driven({"model": "pmsm"}, inputs={"J_scale": shape}).run()


def test_fractions_cannot_drive_an_integer():
    with pytest.raises(InputError, match=r"connections\.p\.n: it takes an integer"):
        driven(plant("Events"), inputs={"n": 2.5}).run()


def measured(source, stop_time=1.0, sample_time=1e-3, port="u", **sensor):
    sensors = {"probe": {"at": f"p.{port}", **sensor}}
    return (
        driven(plant(), stop_time, sample_time, inputs={port: source}, sensors=sensors)
        .run()
        .signals[f"p.{port}"]
    )


def test_gain_offset_and_quantisation():
    values = measured({"ramp": [[0, 0], [4, 4]]}, 4, 1, gain_error="10 %", offset=0.07, quantisation=0.25)
    assert values.tolist() == [0, 1.25, 2.25, 3.25, 4.5]


def test_a_sensors_delay_leaves_the_start_value_until_it_has_passed():
    assert measured({"ramp": [[0, 0], [4, 4]]}, 4, 1, delay=2).tolist() == [0.25, 0.25, 0, 1, 2]


def test_a_filter_follows_a_ramp_as_the_continuous_one_does():
    values = measured({"ramp": [[0, 0], [1, 1]]}, sample_time=0.05, filter="100 ms")
    time = values.index.to_numpy()
    assert values.to_numpy() == pytest.approx(time - 0.1 * (1 - np.exp(-time / 0.1)))


def test_sensor_noise_has_its_size_in_the_inputs_unit():
    values = measured(10.0, 20, port="speed", noise="30 rpm", seed=4)
    assert (values.mean(), values.std()) == pytest.approx((10, math.pi), rel=0.02)


def test_an_encoder_gives_a_speed_in_whole_counts_that_add_up_to_the_angle():
    values = measured(100.0, port="speed", encoder=1024)
    counts = values.to_numpy() * 1e-3 * 1024 / math.tau
    assert set(counts.round(9)) == {16, 17}
    assert counts.sum() == pytest.approx(int(100.1 * 1024 / math.tau))


def test_an_encoder_counts_an_angle():
    experiment = Experiment(
        driven(plant(), 4, 1, sensors={"encoder": {"at": "c.u", "encoder": 4}}).document,
        signals={"speed": 1.0},
        controllers={"c": mixer()},
        connections={"p.speed": "speed", "c.u": "p.angle"},
    )
    assert experiment.run().signals["c.u"].tolist() == pytest.approx(np.array([0, 0, 1, 1, 2]) * math.pi / 2)


def test_the_channels_of_one_sensor_have_independent_noise():
    sensors = {"shunt": {"at": ["p.u", "p.w"], "noise": 1, "seed": 1}}
    signals = driven(plant(), 10, 1e-3, inputs={"u": 0, "w": 0}, sensors=sensors).run().signals
    assert abs(signals["shunt_u.measured"].corr(signals["shunt_w.measured"])) < 0.04
