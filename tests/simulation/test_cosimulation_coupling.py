"""Where a co-simulation FMU takes part, values are exchanged as often as they need to be."""

import numpy as np
import pytest
from fmi.probe import write_probe
from rigs import mixer, plant
from scipy.linalg import expm

from fmuloop import Experiment, RunFailedError

FIXED_STEPS = {"canHandleVariableCommunicationStepSize": "false"}


def oscillator(first, second, gain, sample_time, stop_time=5.0, **keys):
    """Two lags of 1 s in negative feedback, which ring at the square root of `gain`."""
    return Experiment(
        stop_time=stop_time,
        sample_time=sample_time,
        plants={"a": first | {"parameters": {"x": 1}}, "b": second},
        connections={"a.u": "b.y", "b.u": "a.y"},
        scaling={"a.u": {"gain": -gain}},
        **keys,
    )


def error_of(signals, gain):
    expected = np.array([expm(np.array([[-1, -gain], [1, -1]]) * time)[1, 0] for time in signals.index])
    return np.abs(signals["b.x"] - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("other", ["co_simulation", "model_exchange"])
def test_a_loop_that_would_explode_at_the_sample_time_is_followed(tmp_path, version, other):
    fmu = write_probe(tmp_path / "probe.fmu", version)
    plants = {"fmu": fmu, "interface": "co_simulation"}, {"fmu": fmu, "interface": other}
    assert error_of(oscillator(*plants, gain=400, sample_time=0.05).run().signals, 400) < 1e-4


def test_openmodelicas_own_solver_follows_an_rlc_circuit_in_two_parts():
    options = {"interface": "co_simulation"}
    coil = plant("Part", options=options, **{"A[1,1]": -200.0, "B[1,1]": -1e3, "B[1,2]": 1e3})
    capacitor = plant("Part", options=options, **{"B[1,1]": 1e4})
    voltage = (
        Experiment(
            stop_time=4e-3,
            sample_time=1e-4,
            plants={"l": coil, "c": capacitor},
            signals={"supply": {"steps": [[1e-3, 1]]}},
            connections={"l.u[1]": "c.x[1]", "l.u[2]": "supply", "c.u[1]": "l.x[1]"},
        )
        .run()
        .signals["c.x[1]"]
    )
    matrix = np.array([[-200, -1e3], [1e4, 0]])
    expected = [1 - expm(matrix * max(time - 1e-3, 0))[1, 1] for time in voltage.index]
    np.testing.assert_allclose(voltage, expected, atol=1e-3)


def test_a_controllers_step_after_a_long_rest_is_followed(tmp_path):
    lag = {
        "fmu": write_probe(tmp_path / "probe.fmu"),
        "interface": "co_simulation",
        "parameters": {"tau": 1e-3},
    }
    x = (
        Experiment(
            stop_time=100,
            sample_time=1e-3,
            plants={"a": lag, "b": lag},
            controllers={"c": mixer()},
            signals={"step": {"steps": [[99.99, 1]]}},
            connections={"c.u": "step", "a.u": "c.y", "b.u": "a.y"},
            record=["b.x"],
        )
        .run()
        .signals["b.x"]
        .iloc[-11:]
    )
    time = np.arange(11)
    np.testing.assert_allclose(x, 1 - (1 + time) * np.exp(-time), atol=1e-4)


def test_fixed_steps_pass_while_the_coupling_error_is_small(tmp_path):
    fmu = {"fmu": write_probe(tmp_path / "probe.fmu", interfaces=["CoSimulation"], stepping=FIXED_STEPS)}
    assert error_of(oscillator(fmu, fmu, gain=4, sample_time=1e-3).run().signals, 4) < 5e-3


def test_fixed_steps_fail_when_the_coupling_error_is_large(tmp_path):
    fmu = {"fmu": write_probe(tmp_path / "probe.fmu", interfaces=["CoSimulation"], stepping=FIXED_STEPS)}
    with pytest.raises(RunFailedError, match=r"from [ab].y to [ab].u has a large coupling error.*only fixed"):
        oscillator(fmu, fmu, gain=1000, sample_time=0.01, stop_time=1).run()


@pytest.mark.parametrize(
    ("gain", "sample_time", "stop_time"), [(400, 0.05, 5), (1e4, 1e-3, 5), (1e6, 0.1, 2)]
)
def test_sampled_exchange_never_ends_well_on_an_explosion(tmp_path, gain, sample_time, stop_time):
    fmu = {"fmu": write_probe(tmp_path / "probe.fmu"), "sample_time": sample_time}
    with pytest.raises(RunFailedError, match=r"is unstable.*Shorten or remove plants.[ab].sample_time"):
        oscillator(fmu, fmu, gain, sample_time, stop_time).run()


def test_growth_that_belongs_to_the_plants_is_no_explosion(tmp_path):
    fmu = {"fmu": write_probe(tmp_path / "probe.fmu"), "sample_time": 1e-3}
    x = oscillator(fmu, fmu, gain=-36, sample_time=1e-3, stop_time=4).run().signals["b.x"]
    assert x.iloc[-1] == pytest.approx(np.exp(20) / 12, rel=0.1)
