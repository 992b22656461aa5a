"""A signal acts on a plant between the samples too."""

import math

import numpy as np
import pytest
from fmi.probe import write_probe
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import driven, mixer, plant
from scipy.integrate import quad

from fmuloop import Experiment, InputError

INTERFACES = ["model_exchange", "co_simulation"]


def areas(signal, interface="model_exchange", **keys):
    """The integral of a signal at every 0.1 s."""
    integrator = plant("Part", options={"interface": interface}, **{"B[1,1]": 1.0})
    keys = {"stop_time": 1, "sample_time": 0.1, "connections": {"p.u[1]": "u"}} | keys
    return Experiment(plants={"p": integrator}, signals={"u": signal}, **keys).run().signals["p.x[1]"]


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("frequency", [0.7, 5, 10, 30])
def test_a_sine_acts_within_the_step_even_if_every_sample_meets_a_zero(interface, frequency):
    area = areas({"sine": {"amplitude": 1, "frequency": frequency, "start": 0.03, "stop": 0.87}}, interface)
    speed = 2 * math.pi * frequency
    expected = (1 - np.cos(speed * (np.clip(area.index, 0.03, 0.87) - 0.03))) / speed
    np.testing.assert_allclose(area, expected, atol=(1e-5 if interface == "model_exchange" else 1e-3) / speed)


def test_a_chirp_acts_within_the_step():
    area = areas({"chirp": {"amplitude": 1, "start_frequency": 0, "stop_frequency": 40}})
    expected = [quad(lambda t: math.sin(40 * math.pi * t**2), 0, end, limit=500)[0] for end in area.index]
    np.testing.assert_allclose(area, expected, atol=1e-6)


@settings(max_examples=20)
@given(
    points=st.dictionaries(st.integers(0, 1000), st.integers(-9, 9), min_size=1, max_size=8),
    shape=st.sampled_from(["steps", "ramp"]),
)
def test_edges_act_at_their_own_time(points, shape):
    times, values = np.array(sorted(points.items())).T / [[1000], [1]]
    area = areas({shape: np.c_[times, values].tolist()})
    middles = (np.arange(1000) + 0.5) / 1000
    held = np.r_[0, values][np.searchsorted(times, middles)]
    each = held if shape == "steps" else np.interp(middles, times, values)
    np.testing.assert_allclose(area, np.r_[0, np.cumsum(each)][::100] / 1000, atol=1e-10)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(("interpolation", "expected"), [("linear", 1.5), ("hold", 2.0)])
def test_a_file_acts_between_samples(tmp_path, interface, interpolation, expected):
    (tmp_path / "u.csv").write_text("time [s],u\n0,0\n0.42,0\n0.43,100\n0.45,0\n")
    signal = {"file": tmp_path / "u.csv", "column": "u", "interpolation": interpolation}
    assert areas(signal, interface).iloc[-1] == pytest.approx(expected, rel=1e-4)


def test_noise_changes_at_its_own_sample_time():
    noise = {"noise": {"std": 1, "seed": 3, "sample_time": 0.01}}
    values = Experiment(stop_time=1, sample_time=0.01, signals={"u": noise}).run().signals["u"]
    assert areas(noise).iloc[-1] == pytest.approx(values.iloc[:-1].sum() * 0.01)


def test_hold_keeps_a_term_at_its_last_sample():
    ramp = {"ramp": [[0, 0], [1, 1]]}
    assert areas(ramp | {"hold": True}).iloc[-1] == pytest.approx(0.45)
    assert areas([ramp | {"hold": True}, ramp]).iloc[-1] == pytest.approx(0.95)
    assert areas([ramp | {"hold": True}, ramp], record_interval=0.025).iloc[-1] == pytest.approx(0.95)


def test_a_controller_still_samples_what_a_plant_follows():
    signals = (
        Experiment(
            stop_time=1,
            sample_time=0.5,
            record_interval=0.25,
            plants={"p": plant("Device")},
            controllers={"c": mixer()},
            signals={"u": {"ramp": [[0, 0], [1, 4]]}},
            connections={"p.v": "u", "c.u": "u"},
        )
        .run()
        .signals
    )
    assert signals["p.y"].tolist() == signals["u"].tolist() == [0, 1, 2, 3, 4]
    assert signals["c.u"].tolist() == [0, 0, 2, 2, 4]


def test_an_edge_between_samples_fires_a_discrete_input():
    pulse = {"steps": [[0.21, 1], [0.24, 0]]}
    counted = driven(plant("Events", period=10, n=100), inputs={"on": pulse}).run().signals["p.counted"]
    assert counted.iloc[-1] == pytest.approx(3)


def test_a_modulator_latches_a_signal_at_its_own_rate():
    """A ramp of duty, latched at the start of each of 100 periods."""
    table = plant(options={"modulator": ["u"]}, pwm_frequency=100)
    area = driven(table, 1, 0.5, inputs={"u": {"ramp": [[0, 0], [1, 1]]}}).run().signals["p.area"]
    assert area.iloc[-1] == pytest.approx(0.495)


def test_writing_a_signal_ends_its_terms():
    experiment = Experiment(
        stop_time=1,
        sample_time=0.1,
        plants={"p": plant("Part", **{"B[1,1]": 1.0})},
        signals={"u": {"ramp": [[0, 0], [1, 1]]}},
        connections={"p.u[1]": "u"},
    )
    with experiment.start() as run:
        run.advance(0.5)
        run.write("u", 2.0)
        run.advance()
        assert run.read("p.x[1]") == pytest.approx(0.125 + 1)


@pytest.mark.parametrize(
    "signal", [{"sine": {"amplitude": 1, "frequency": 2}}, {"steps": [[0.21, 1], [0.24, 0]]}]
)
def test_an_fmu_with_fixed_steps_refuses_a_signal_that_it_would_miss(tmp_path, signal):
    stepping = {"canHandleVariableCommunicationStepSize": "false"}
    fmu = {"fmu": write_probe(tmp_path / "probe.fmu", interfaces=["CoSimulation"], stepping=stepping)}
    with pytest.raises(InputError, match=r"signals.u: it changes too fast for p.*hold = true"):
        driven(fmu, inputs={"u": signal}).run()
    assert driven(fmu, inputs={"u": signal | {"hold": True}}).run().status == "ok"
