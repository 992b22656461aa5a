"""Ten minutes of noise and repeated disturbances."""

import numpy as np
import pytest

from fmuloop import Block, Experiment, Input, Output


def endure(study, scenario, changes):
    changes = {"stop_time": 600, "record_interval": 0.035, **changes}
    experiment = Experiment.load(study)
    changes |= {f"metrics.{name}": False for name in experiment.description.metrics}
    signals = experiment.run(scenario=scenario, variant="sound", set=changes, engine="compiled").signals
    assert signals.index[-1] > 599.9
    assert np.isfinite(signals.to_numpy(float)).all()
    return signals


def alternating(low, high):
    """Switches every 2 s."""
    return {"steps": [[time, high if time % 4 else low] for time in range(0, 600, 2)]}


def last_of_each_stretch(series):
    return series[(series.index % 2 > 1.9) & (series.index > 4)]


def test_the_neuron_keeps_its_bounds_and_its_speed():
    changes = {
        "sample_time": 5e-4,
        "sensors.tachometer.sample_time": 5e-4,
        "signals.reference": 120,
        "signals.load": alternating(0, 42),
        "sensors.tachometer.noise": "1 rpm",
    }
    signals = endure("dc_neuron", "rated", changes)
    weights = signals.filter(like="speed.weights").to_numpy()
    assert np.all((weights >= [0.05, 0.1, 0.05]) & (weights <= [0.3, 0.4, 0.2]))
    assert np.ptp(weights[-1000:, 0]) > 0.05
    assert signals["speed.command"].abs().max() <= 60
    assert last_of_each_stretch(signals["motor.speed"]).to_numpy() == pytest.approx(120, abs=0.5)


@pytest.mark.parametrize(
    ("study", "powers", "inertias", "dampings"),
    [
        ("vsg_rbf_step", (10e3, 13e3), (0.5, 10), (5, 100)),
        ("vsg_rbf_pulse", (5e3, 20e3), (0.035, 0.45), (8, 40)),
    ],
)
def test_the_rbf_law_keeps_its_bounds_and_its_power(study, powers, inertias, dampings):
    changes = {
        "sample_time": 5e-4,
        "signals.P_ref": alternating(*powers),
        "sensors.wattmeter": {"at": "rotor.P", "noise": 200},
        "sensors.pll": {"at": "rotor.bus_frequency", "noise": 0.005},
    }
    signals = endure(study, "phasor", changes)
    for pattern, (low, high) in [
        ("inertia|J_network.weights", inertias),
        ("damping|D_network.weights", dampings),
    ]:
        values = signals.filter(regex=pattern).to_numpy()
        assert low <= values.min() <= values.max() <= high
        assert np.ptp(values[-1000:]) > 0.05 * (high - low)
    assert last_of_each_stretch(signals["source.P"] - signals["P_ref"]).abs().max() < 200


class Shaft(Block):
    """The PMSM under an ideal current loop, which makes 12 million samples affordable."""

    current: Input
    load: Input
    speed: Output

    def step(self, t, dt):
        self.speed += dt * (1.05 * self.current - self.load) / 1e-3


def test_adrc_keeps_its_limit_and_its_speed():
    changes = {
        "record": ["motor.speed", "speed.*"],
        "signals.load": alternating(0, 5),
        "plants.motor": False,
        "controllers.foc": False,
        "controllers.motor": {"block": Shaft, "delay": 1},
        "connections": {
            **dict.fromkeys(Experiment.load("pmsm_adrc").description.connections, False),
            "speed.reference": "reference",
            "speed.measured": "motor.speed",
            "motor.current": "speed.command",
            "motor.load": "load",
        },
    }
    signals = endure("pmsm_adrc", "noise", changes)
    assert signals["speed.command"].abs().max() <= 10
    assert signals["speed.observer.disturbance"].abs().max() < 7000
    assert last_of_each_stretch(signals["motor.speed"]).to_numpy() == pytest.approx(52.36, abs=0.5)
