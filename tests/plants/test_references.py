from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plants.open_loop import PERIOD, THIRDS, fixed_duties, run, worst_error
from scipy.integrate import solve_ivp

REFERENCE = Path(__file__).with_name("reference")
PARAMETERS = {
    "pmsm": {},  # Rs 0.2, Ld = Lq 8.5e-3, psi_f 0.175, pole_pairs 4, J 1e-3, B 1e-3, Udc 311
    "dc_machine": {"K": 1.26, "J": 0.05, "Udc": 260},  # Ra 0.5, La 5e-3, B 0
    "inverter": {},  # Lf 2e-3, Rf 0.05, Cf 30e-6, R_load 14.44, Udc 750
}


@pytest.mark.parametrize("model", PARAMETERS)
def test_averaged_plant_matches_the_standard_library(model):
    file = REFERENCE / f"{model}_inputs.csv"
    inputs = {name: {"file": str(file), "column": name} for name in pd.read_csv(file).columns[1:]}
    expected = pd.read_csv(REFERENCE / f"{model}_outputs.csv", index_col="time")
    signals = run(model, "averaged", expected.index[-1], inputs, PARAMETERS[model])
    assert worst_error(signals.iloc[::10], expected) < 1e-5


def solve(slopes, start, times):
    return solve_ivp(slopes, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-11).y


def test_salient_pmsm_with_scaled_parameters_matches_its_textbook_equations():
    rs, ld, lq, psi, pairs, inertia, udc = 0.2 * 1.5, 5e-3, 12e-3, 0.175 * 0.8, 3, 1e-3 * 2, 311 * 0.9
    duties = np.array([0.5, 0.52, 0.47])
    voltage = 2 / 3 * udc * duties @ np.exp(1j * THIRDS)

    def torque(d, q):
        return 1.5 * pairs * (psi + (ld - lq) * d) * q

    def slopes(t, state):
        d, q, speed, angle = state
        v = voltage * np.exp(-1j * pairs * angle)
        return [
            (v.real - rs * d + pairs * speed * lq * q) / ld,
            (v.imag - rs * q - pairs * speed * (ld * d + psi)) / lq,
            (torque(d, q) - 1e-3 * speed - 0.5) / inertia,
            speed,
        ]

    scales = {"Rs_scale": 1.5, "psi_f_scale": 0.8, "J_scale": 2, "Udc_scale": 0.9, "load_torque": 0.5}
    parameters = {"Ld": ld, "Lq": lq, "pole_pairs": pairs}
    signals = run("pmsm", "averaged", 0.1, fixed_duties(*duties) | scales, parameters)
    d, q, speed, angle = solve(slopes, [0, 0, 0, 0], signals.index)
    i_c = ((d + 1j * q) * np.exp(1j * (pairs * angle - THIRDS[2]))).real
    expected = pd.DataFrame({"i_c": i_c, "speed": speed, "angle": angle, "torque": torque(d, q)})
    assert worst_error(signals, expected) < 1e-5


def test_dc_machine_with_a_weakening_field_matches_its_textbook_equations():
    def slopes(t, state):
        current, speed = state
        k = 0.9 * 1.27744 * (0.6 + 0.4 * np.exp(-t * 110 / 11))
        return [(0.8 * 220 * 0.5 - 1.2 * 0.5 * current - k * speed) / 5e-3, (k * current - 3) / (0.1 * 0.5)]

    scales = {"U_field_scale": 0.6, "K_scale": 0.9, "Ra_scale": 1.2, "J_scale": 0.5, "Udc_scale": 0.8}
    signals = run("dc_machine", "averaged", 3000 * PERIOD, {"duty": 0.75, "load_torque": 3} | scales)
    current, speed = solve(slopes, [0, 0], signals.index)
    assert worst_error(signals, pd.DataFrame({"current": current, "speed": speed})) < 1e-5
