"""The integrator must not stride over what a plant does between its evaluations."""

import math

import numpy as np
import pytest
from rigs import MODELS, driven, plant
from scipy.integrate import quad, solve_ivp

from fmuloop import Experiment, RunFailedError


def hidden(name, **parameters):
    return {"modelica": str(MODELS / "Hidden.mo"), "class_name": f"Hidden.{name}", "parameters": parameters}


def last(experiment, name):
    return experiment.run().signals[f"p.{name}"].iloc[-1]


@pytest.mark.parametrize(("stop_time", "sample_time"), [(0.6, 1e-3), (60, 1e-3), (1, 0.25)])
def test_a_brief_overshoot_into_a_clamp_is_seen(stop_time, sample_time):
    def circuit(_, x):
        clamped = max(x[1] - 12, 0) / 0.1
        return [(10 - 0.4 * x[0] - x[1]) / 1e-5, (x[0] - clamped) / 1e-5, clamped]

    expected = solve_ivp(circuit, (0, 2e-4), [0, 1, 0], max_step=1e-7, rtol=1e-10, atol=1e-14).y[2, -1]
    inputs = {"u": {"steps": [[0, 1], [0.5, 10]]}}
    charge = last(driven(hidden("Kinks"), stop_time, sample_time, inputs=inputs), "charge")
    assert charge == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("stop_time", "sample_time"), [(10, 0.02), (2, 1e-3), (200, 1), (500, 0.02)])
def test_a_rectifier_without_events_is_followed_at_any_sample_time(stop_time, sample_time):
    def capacitor(time, v):
        return 1000 * (np.maximum(325 * np.sin(100 * np.pi * time) - v, 0) / 0.5 - v / 10000)

    settled = solve_ivp(capacitor, (0, 0.4), [0], max_step=1e-4, rtol=1e-9).y[0, -1]
    experiment = driven(
        hidden("Kinks", mains=50), stop_time, sample_time, record_interval=max(sample_time, 0.02)
    )
    # A single pulse that is missed costs 0.65 V.
    np.testing.assert_allclose(experiment.run().signals["p.rectified"].loc[0.4:], settled, atol=0.2)


@pytest.mark.parametrize("pulse_time", [0.37, 31.0, 50.7])
def test_a_smooth_pulse_between_samples_is_seen(pulse_time):
    heat = last(driven(hidden("Kinks", pulse_time=pulse_time), 60, 1), "heat")
    assert heat == pytest.approx(0.01 * math.sqrt(math.pi), rel=1e-4)


def test_forcing_by_time_is_followed_between_samples_a_whole_number_of_periods_apart():
    omega = 2 * math.pi * 120
    signals = driven(hidden("Kinks", omega=omega), 1.0, 0.1).run().signals
    assert np.abs(signals["p.forced"] - np.sin(omega * signals.index)).max() < 1e-5


def test_steps_do_not_lock_onto_a_carrier_with_kinks():
    mean = quad(lambda phase: math.cos(phase) - 0.9, 0, math.acos(0.9))[0] / math.pi
    assert last(driven(hidden("Kinks", carrier=1e4), 1, 1e-4), "on") == pytest.approx(mean, rel=5e-3)


@pytest.mark.parametrize("start", [0, 0.02, 0.5])
def test_steps_do_not_lock_onto_a_carrier_with_events(start):
    experiment = driven(hidden("Switches", carrier=1e4), 1, 1e-4, inputs={"enable": {"steps": [[start, 1]]}})
    assert last(experiment, "on") == pytest.approx((1 - start) * math.acos(0.9) / math.pi, rel=1e-6)


def test_a_loss_in_a_fast_transient_is_not_taken_for_linear():
    """Charging a capacitor through any resistor loses C U² / 2."""
    inputs = {"u": {"steps": [[0.5, 10]]}}
    assert last(driven(hidden("Scales", coil=1e5), 1, 1e-3, inputs=inputs), "loss") == pytest.approx(
        1e-5 * 100 / 2, rel=1e-4
    )


@pytest.mark.parametrize("motion", [{"w0": 314}, {"w0": 1e4}, {"drive": 1}])
def test_a_shafts_torque_does_not_depend_on_how_it_turns(motion):
    def torque(**parameters):
        table = hidden("Scales", shaft=1, **parameters)
        return driven(table, 0.4, 1e-3, inputs={"u": {"steps": [[0.3, 1]]}}).run().signals["p.torque"]

    def twist(_, x):
        return [x[1], 2e3 * (1 - 1000 * x[0] - 0.02 * x[1] - 1e9 * x[0] ** 3)]

    ours = torque(**motion).loc[0.3:]
    x = solve_ivp(twist, (0.3, 0.4), [0, 0], "DOP853", t_eval=ours.index, rtol=1e-12, atol=1e-15).y
    np.testing.assert_allclose(ours, 1000 * x[0] + 0.02 * x[1] + 1e9 * x[0] ** 3, atol=1e-3)


@pytest.mark.parametrize("size", [1, 1e-15, 1e-40])
def test_accuracy_does_not_depend_on_the_unit_of_a_state(size):
    decay = last(driven(hidden("Scales", tiny0=size, rate=1 / size), 10, 1), "tiny")
    assert decay / size == pytest.approx(1 / 11, rel=1e-5)
    rise = driven(hidden("Scales", inflow=size, rate=1 / size), 10, 1).run().signals["p.tiny"]
    np.testing.assert_allclose(rise / size, np.tanh(rise.index), atol=1e-5)


def test_a_state_that_is_only_rounding_noise_does_not_hold_the_steps_back():
    solver = driven(hidden("Scales", noisy=314), 1, 0.01).run().summary.components["p"].solver
    assert solver["evaluations"] < 100_000


@pytest.mark.parametrize("restitution", [0.2, 0.7, 0.95])
def test_a_ball_that_never_rests_fails_where_its_bounces_accumulate(restitution):
    end = (1 + restitution) / (1 - restitution)
    with pytest.raises(RunFailedError, match=r"events of plant p .* accumulate at t = (\S+) s") as failure:
        driven(hidden("Switches", gravity=2, restitution=restitution), 50, 0.1).run()
    assert failure.value.result.summary.end_time == pytest.approx(end, abs=0.11)
    assert failure.value.result.signals["p.height"].min() > -1e-6


def test_a_ball_that_rests_goes_on():
    assert abs(last(driven(hidden("Switches", gravity=2, rest_speed=1e-3), 10), "height")) < 1e-6


def test_a_switch_may_close_onto_a_mode_faster_than_time_can_resolve():
    v = driven(hidden("Switches", closes_at=1.15), 2).run().signals["p.v"]
    np.testing.assert_allclose(v, v.index > 1.15, atol=1e-6)


@pytest.mark.parametrize("stop_time", [0.2, 1, 7])
def test_an_arc_is_quenched_at_the_first_zero_of_its_current(stop_time):
    assert abs(last(driven(hidden("Arc"), stop_time), "i")) < 2e-7


def test_an_input_may_jump_to_where_the_old_branch_has_no_value():
    inputs = {"u": {"steps": [[0, 4], [0.5, -1]]}}
    assert last(driven(hidden("Switches"), inputs=inputs), "root") == pytest.approx(1)


@pytest.mark.parametrize(("late_by", "stop_time"), [(0.005, 1), (0.005, 1000), (0.5, 1000)])
def test_a_delay_is_accurate_however_long_the_run(late_by, stop_time):
    inputs = {"u": {"steps": [[0.2, 1]]}}
    with driven(hidden("Delays", late_by=late_by), stop_time, 0.004, inputs=inputs).start() as run:
        run.advance(1)
        signals = run.result().signals
    earlier = np.maximum(signals.index - late_by, 0)
    np.testing.assert_allclose(signals["p.wave"], np.sin(100 * np.pi * earlier), atol=5e-4)
    np.testing.assert_allclose(signals["p.area"], np.maximum(earlier - 0.2, 0), atol=1e-5)


def test_a_long_history_that_grows_late_stays_in_order():
    table = hidden("Delays", late_by=0.1, frequency=0)
    inputs = {"u": {"sine": {"amplitude": 1, "frequency": 200, "start": 0.3}}}
    area = driven(table, 1, 0.001, inputs=inputs).run().signals["p.area"]
    expected = 1 - np.cos(400 * np.pi * np.maximum(area.index - 0.4, 0))
    np.testing.assert_allclose(area * 400 * np.pi, expected, atol=2e-3)


def test_a_delay_stays_accurate_in_coupled_plants():
    signals = (
        Experiment(
            stop_time=0.1,
            sample_time=0.004,
            plants={"p": hidden("Delays"), "q": hidden("Delays")},
            connections={"q.u": "p.wave"},
        )
        .run()
        .signals
    )
    earlier = np.maximum(signals.index - 0.01, 0)
    np.testing.assert_allclose(signals["q.area"] * 100 * np.pi, 1 - np.cos(100 * np.pi * earlier), atol=1e-3)


def test_verify_finds_a_pulse_that_the_users_step_limit_hides():
    table = hidden("Kinks", pulse_time=5070.3) | {"max_step": 0.5}
    result = driven(table, 6000, 1000).run(verify=True)
    assert result.signals["p.heat"].iloc[-1] < 1e-6
    assert result.summary.verification.signals["p.heat"].difference == pytest.approx(0.0177, rel=0.01)


def test_a_smooth_plant_pays_for_none_of_this():
    solver = driven(plant("Linear", **{"A[1,1]": -1.0, "B[1]": 1.0}), 1, 0.01, inputs={"u": 1}).run()
    assert solver.summary.components["p"].solver["evaluations"] < 500
