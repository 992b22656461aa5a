import math

import numpy as np
import pytest
from rigs import driven, plant
from scipy.integrate import solve_ivp

from fmuloop import Experiment, RunFailedError
from fmuloop.simulation.master.tableaus import TABLEAUS
from fmuloop_controllers.foc import FieldOrientedControl


def butcher(tableau):
    stages = len(tableau.embedded)
    matrix = np.zeros((stages, stages))
    for index, row in enumerate(tableau.rows, 1):
        matrix[index, : index + 1] = [*row, tableau.diagonal]
    return matrix


def order_residuals(a, b):
    c = a.sum(axis=1)
    return {
        1: [b.sum() - 1],
        2: [b @ c - 1 / 2],
        3: [b @ c**2 - 1 / 3, b @ a @ c - 1 / 6],
        4: [b @ c**3 - 1 / 4, b @ (c * (a @ c)) - 1 / 8, b @ a @ c**2 - 1 / 12, b @ a @ a @ c - 1 / 24],
        5: [b @ c**4 - 1 / 5, b @ a @ c**3 - 1 / 20, b @ a @ a @ c**2 - 1 / 60, b @ a @ a @ a @ c - 1 / 120],
    }


@pytest.mark.parametrize("tableau", TABLEAUS, ids=lambda tableau: tableau.name)
def test_a_pair_meets_the_order_conditions_and_sees_forcing_by_time(tableau):
    a = butcher(tableau)
    solution, embedded = order_residuals(a, a[-1]), order_residuals(a, np.array(tableau.embedded))
    assert all(np.allclose(solution[order], 0, atol=1e-12) for order in range(1, tableau.order + 1))
    assert all(np.allclose(embedded[order], 0, atol=1e-12) for order in range(1, tableau.order))
    assert abs(embedded[tableau.order][0]) > 1e-5


@pytest.mark.parametrize("tau", [1.0, 1e-3, 2e-5, 1e-7, 1e-10])
def test_a_lag_is_right_however_stiff(tau):
    wave = {"sine": {"amplitude": 1, "frequency": 300}, "hold": True}
    result = driven(plant("Lags", tau=tau), 0.05, 1e-4, inputs={"u": wave}).run()
    expected = [0.0]
    for u in np.sin(2 * math.pi * 300 * result.signals.index[:-1]):
        expected.append(u + (expected[-1] - u) * math.exp(-1e-4 / tau))
    assert np.abs(result.signals["p.lag"] - expected).max() < 1e-5 * np.max(np.abs(expected))
    assert result.summary.components["p"].solver["evaluations"] < 500 * 400


@pytest.mark.parametrize("tau", [1.0, 1e-3, 2e-5, 1e-7, 1e-10])
def test_a_lag_follows_a_continuous_sine_however_stiff(tau):
    result = driven(
        plant(tau=tau), 0.05, 1e-4, inputs={"u": {"sine": {"amplitude": 1, "frequency": 300}}}
    ).run()
    time, omega = result.signals.index.to_numpy(), 2 * math.pi * 300
    expected = ((np.exp(1j * omega * time) - np.exp(-time / tau)) / (1 + 1j * omega * tau)).imag
    assert np.abs(result.signals["p.lag"] - expected).max() < 1e-5 * np.abs(expected).max()
    assert result.summary.components["p"].solver["evaluations"] < 500 * 400


def test_the_implicit_method_takes_over_on_a_stiff_nonlinear_plant():
    result = driven(plant(coupling=1e8), 1.0, 0.01, inputs={"u": {"steps": [[0, 2], [0.5, 10]]}}).run()
    assert result.signals["p.cubic"].iloc[[1, 50, 51, 100]].tolist() == pytest.approx([1, 1, 2, 2], abs=1e-5)
    assert result.summary.components["p"].solver["implicit_4"] > 50


def test_a_linear_plant_is_stepped_exactly_between_any_pwm_edges():
    table = plant("Lags", options={"modulator": ["u"]}, tau=3e-6, pwm_frequency=1e4)
    duties = np.random.default_rng(1).uniform(0.7, 1, 300)
    steps = {"steps": [[k * 1e-4, duty] for k, duty in enumerate(duties)]}
    result = driven(table, 0.03, 1e-4, inputs={"u": steps}).run()
    expected = [0.0]
    for duty in duties:
        off, on = math.exp(-(1 - duty) * 5e-5 / 3e-6), math.exp(-duty * 1e-4 / 3e-6)
        expected.append((1 - (1 - expected[-1] * off) * on) * off)
    assert result.signals["p.lag"].to_numpy()[20:] == pytest.approx(expected[20:], abs=1e-9)
    assert result.summary.components["p"].solver["exponential"] > 850


def test_the_exact_step_gives_way_when_the_plant_stops_being_linear():
    inputs = {"u": {"steps": [[0, 0], [0.5, 2]]}}
    result = driven(plant("Lags", coupling=20), 1.0, 1e-3, inputs=inputs).run()
    signals, counts = result.signals.loc[0.5:], result.summary.components["p"].solver
    expected = solve_ivp(
        lambda _, x: 20 * (2 - x - x**3), (0.5, 1), [0], t_eval=signals.index, rtol=1e-11, atol=1e-12
    )
    assert signals["p.cubic"].to_numpy() == pytest.approx(expected.y[0], abs=1e-6)
    assert min(counts["exponential"], counts["runge_kutta_4"]) > 100


def test_the_exact_step_gives_way_even_after_it_has_beaten_a_rival():
    """Drifting parameters make it costly, so rivals are tried; later the plant turns nonlinear."""
    result = Experiment.load("dc_neuron").run(scenario="drift", variant="sound", fidelity="detailed")
    assert result.signals.index[-1] == 5
    assert (
        min(result.summary.components["motor"].solver[name] for name in ("exponential", "runge_kutta_4")) > 0
    )


def test_a_state_that_escapes_is_named_with_its_time():
    with pytest.raises(RunFailedError, match=r"p\.blowup .* t = 0\.(4999|5000)") as failure:
        driven(plant(growth=2), 1.0, 0.03).run()
    signals = failure.value.result.signals
    assert signals.index[-1] == 0.48
    assert signals["p.blowup"].to_numpy() == pytest.approx(1 / (1 - 2 * signals.index), rel=1e-4)


def test_a_bounce_is_located():
    result = driven(plant("Events", gravity=2, period=10), 1.9, 0.19).run()
    time = result.signals.index.to_numpy()
    expected = np.where(time < 1, 1 - time**2, (time - 1) - (time - 1) ** 2)
    assert result.signals["p.height"].to_numpy() == pytest.approx(expected, abs=1e-8)
    assert result.signals["p.bounces"].iloc[-1] == 1


@pytest.mark.parametrize(("stop_time", "sample_time"), [(1, 0.02), (1, 0.1), (10, 0.1)])
def test_brief_events_between_distant_samples_are_seen(stop_time, sample_time):
    def capacitor(time, v):
        return 1000 * (np.maximum(325 * np.sin(100 * np.pi * time) - v, 0) / 0.1 - v / 1000)

    settled = solve_ivp(capacitor, (0, 0.1), [0], max_step=5e-5, rtol=1e-9).y[0, -1]
    signals = driven(plant("Rectifier"), stop_time, sample_time).run().signals.loc[0.1:]
    assert signals["p.v"].to_numpy() == pytest.approx(settled, rel=1e-5)
    assert signals["p.balanced"].to_numpy() == pytest.approx(3)


def test_a_delay_in_the_plant_keeps_a_fine_history():
    late = driven(plant("Rectifier"), 1, 0.1).run().signals["p.late"].loc[0.1:]
    assert late.to_numpy() == pytest.approx(np.sin(20 * (late.index - 0.0333)), abs=1e-5)


def test_a_state_that_is_an_output_takes_a_start_value():
    signals = driven(plant(lag=7, angle="90 deg")).run().signals
    assert signals[["p.lag", "p.angle"]].iloc[-1].tolist() == pytest.approx(
        [0.25 + 6.75 / math.e, math.pi / 2]
    )


def test_an_edge_inside_a_sample_is_located():
    signals = driven(plant("Events", duty=0.3), 0.01, 1e-4).run().signals
    assert signals["p.pulse_area"].iloc[-1] == pytest.approx(0.003, rel=1e-5)


def test_every_tick_of_the_plants_own_clock_fires_once_and_on_time():
    ramp = {"ramp": [[0, 0], [100, 1]]}
    signals = (
        driven(plant("Events"), 100, 1e-4, inputs={"u": ramp}, record=["p.ticks", "p.held", "u"])
        .run()
        .signals
    )
    assert np.array_equal(signals["p.ticks"], np.arange(1, 1_000_002))
    assert np.array_equal(signals["p.held"], signals["u"])


def test_an_event_that_an_input_causes_is_handled_before_outputs_are_read():
    steps = {"steps": [[0, 1], [0.2, 10], [0.4, 2]]}
    signals = driven(plant("Events", period=10), 0.5, inputs={"u": steps}).run().signals
    assert signals["p.limited"].tolist() == [1, 1, 5, 5, 2, 2]


def test_integer_and_boolean_ports():
    inputs = {"n": {"steps": [[0, 2], [0.6, 5]]}, "on": {"steps": [[0.3, True]]}}
    signals = driven(plant("Events", period=10), inputs=inputs).run().signals
    assert signals["p.counted"].iloc[-1] == pytest.approx(0.3 * 2 + 0.4 * 5)
    assert signals["p.off"].tolist() == [True] * 3 + [False] * 8
    assert (signals["p.off"].dtype, signals["p.n"].dtype.kind) == (bool, "i")


def test_chatter_is_reported_instead_of_crawling():
    with pytest.raises(RunFailedError, match=r"plant p \(Events\) chatters at t = 0\.25"):
        driven(plant("Events", sliding=4, period=10)).run()


def test_a_closed_loop_matches_scipy():
    """The machine is written again, in the stator frame, and the controller is called as plain Python."""
    signals = Experiment.load("pmsm_foc").run().signals
    rs, ls, flux, poles, inertia, friction, bus, dt = 0.2, 8.5e-3, 0.175, 4, 1e-3, 1e-3, 311, 1e-4
    phases = np.exp(2j * np.pi / 3 * np.arange(3))

    def machine(_, x, voltage, load):
        current, rotor = complex(x[0], x[1]), np.exp(1j * poles * x[3])
        rate = (voltage - rs * current - 1j * poles * x[2] * flux * rotor) / ls
        torque = 1.5 * poles * flux * (current / rotor).imag
        return [rate.real, rate.imag, (torque - friction * x[2] - load) / inertia, x[2]]

    controller = FieldOrientedControl()
    state, duties, rows = np.zeros(4), np.full(3, 0.5), []
    for k in range(3001):
        currents = (complex(*state[:2]) / phases).real
        rows.append([currents[0], currents[1], state[2]])
        controller.i_a, controller.i_b, controller.i_c = currents
        controller.speed, controller.angle, controller.u_dc = state[2], state[3], bus
        controller.speed_ref = 1000 * math.pi / 30 * (k >= 100)
        controller.step(k * dt, dt)
        arguments = (2 / 3 * bus * duties @ phases, 2.0 * (k >= 2500))
        state = solve_ivp(machine, (0, dt), state, "DOP853", args=arguments, rtol=1e-11, atol=1e-11).y[:, -1]
        duties = np.array([controller.duty_a, controller.duty_b, controller.duty_c])
    ours = signals[["motor.i_a", "motor.i_b", "motor.speed"]].to_numpy()[:3001]
    assert (np.abs(ours - rows).max(axis=0) < 1e-5 * np.abs(rows).max(axis=0)).all()
