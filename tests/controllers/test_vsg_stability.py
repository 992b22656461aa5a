"""The VSG block, linearised round networks that are written out here, against independent eigenvalues."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import fsolve

from fmuloop_controllers.transforms import clarke, inverse_clarke
from fmuloop_controllers.vsg import VSG

DT = 1e-4
LINES = [(1e-3, 0.1), (2e-3, 0.2)]
LOAD = 7.22


def discretised_network():
    """The states are i, v, io and the bridge's held voltage, of one unit and then of the other."""
    rates = np.zeros((8, 8))
    for unit, (inductance, resistance) in enumerate(LINES):
        i, v, io, u = 4 * unit + np.arange(4)
        rates[i, [u, i, v]] = np.array([1, -0.05, -1]) / 2e-3
        rates[v, [i, io]] = np.array([1, -1]) / 30e-6
        rates[io, [v, io]] = np.array([1, -resistance]) / inductance
        rates[io, [2, 6]] -= LOAD / inductance
    return expm(rates * DT)


def one_sample(state, units, network):
    """Of the closed loop, seen from the first unit's rotor."""
    vectors, reals = state[:24].view(complex), state[24:]
    plant, integrals = network @ vectors[:8], []
    angles = [1.0, 1.0 + reals[6]]
    for k, vsg in enumerate(units):
        vsg.angle = angles[k]
        for port, vector in zip(("i", "v", "io"), vectors[4 * k : 4 * k + 3], strict=True):
            for phase, value in zip("abc", inverse_clarke(vector * np.exp(1j)), strict=True):
                setattr(vsg, f"{port}_{phase}", value)
        vsg.current_pi.integral, vsg.voltage_pi.integral = vectors[8 + 2 * k : 10 + 2 * k]
        vsg.P_filter.value, vsg.Q_filter.value = 1e3 * reals[3 * k : 3 * k + 2]
        vsg.rotor.deviation = reals[3 * k + 2]
        vsg.step(0, DT)
        plant[4 * k + 3] = vsg.u_dc * clarke(vsg.duty_a, vsg.duty_b, vsg.duty_c) * np.exp(-1j)
        integrals += [vsg.current_pi.integral, vsg.voltage_pi.integral]
    vectors = np.append(plant * np.exp(-1j * (units[0].angle - 1)), integrals)
    reals = [value for vsg in units for value in (vsg.P / 1e3, vsg.Q / 1e3, vsg.rotor.deviation)]
    return np.concatenate([vectors.view(float), reals, [units[1].angle - units[0].angle]])


def least_damping_ratio(**parameters):
    units = [VSG(P_ref=5e3, u_dc=1e4, current_limit=1e4, **parameters) for _ in LINES]
    loop = (units, discretised_network())
    guess = np.append(np.array([20, 300, 20, 300] * 2 + [0, 8] * 2, complex).view(float), [9, 0, 0] * 2 + [0])
    steady = fsolve(lambda state: one_sample(state, *loop) - state, guess)
    columns = [one_sample(steady + h, *loop) - one_sample(steady - h, *loop) for h in 1e-4 * np.eye(31)]
    poles = np.log(np.linalg.eigvals(np.transpose(columns) / 2e-4).astype(complex)) / DT
    return np.min(-poles.real / np.abs(poles))


def test_two_units_are_well_damped_with_virtual_impedance_and_unstable_without():
    assert least_damping_ratio() == pytest.approx(0.36, rel=0.15)
    assert least_damping_ratio(Rv=0, Lv=0) == pytest.approx(-0.34, rel=0.15)
