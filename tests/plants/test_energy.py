"""What the supply gives equals what is lost, stored and delivered, by the laws in docs/plants.md."""

import numpy as np
import pytest
from plants.open_loop import LEVELS, PERIOD, THIRDS, fixed_duties, phases, run

STEP = 5e-7
STOP = 0.01
DEAD_TIME, V_ON, R_ON, R_DC, RIPPLE, SATURATION = 2e-6, 1, 0.02, 0.2, 2, 0.1


def fine_run(model, fidelity, inputs, parameters=()):
    return run(model, fidelity, STOP, inputs, parameters, record_fine={"interval": STEP})


def middles(values):
    values = np.asarray(values)
    return (values[1:] + values[:-1]) / 2


def energy(power):
    return middles(power).sum() * STEP


def upper_share(signals, duty, fidelity):
    """In each recording step. The tests' duties put every edge between two steps."""
    from_centre = np.abs(middles(signals.index) % PERIOD - PERIOD / 2)
    return duty if fidelity == "averaged" else from_centre < duty * PERIOD / 2


def bridge_output(signals, fidelity, duties, udc, link, unit=""):
    """The energy from the supply, less what the DC link and the bridge lose or keep."""
    currents = phases(signals, "i", unit)
    if fidelity != "detailed":
        shares = [upper_share(signals, duty, fidelity) for duty in duties]
        return (
            udc * STEP * sum((share * i).sum() for share, i in zip(shares, middles(currents).T, strict=True))
        )
    capacitance, ripple_frequency = link
    bus = signals[f"u_dc{unit}"].to_numpy()
    source = udc + RIPPLE * np.sin(2 * np.pi * ripple_frequency * signals.index.to_numpy())
    devices = energy(V_ON * np.abs(currents) + R_ON * currents**2)
    return energy(bus * (source - bus) / R_DC) - capacitance / 2 * (bus[-1] ** 2 - udc**2) - devices


@pytest.mark.parametrize("fidelity", LEVELS)
def test_pmsm(fidelity):
    duties, inductances = (0.45, 0.6, 0.4), np.array([6e-3, 11e-3])
    parameters = {"Ld": inductances[0], "Lq": inductances[1]}
    signals = fine_run("pmsm", fidelity, fixed_duties(*duties) | {"load_torque": 2}, parameters)
    currents, speed = phases(signals, "i"), signals["speed"].to_numpy()
    rotor_frame = 2 / 3 * currents[-1] @ np.exp(1j * (THIRDS - 4 * signals["angle"].iloc[-1]))
    k = SATURATION / 10**2 * (fidelity == "detailed")
    roots = [np.roots([k, 0, 1, -i]) for i in (rotor_frame.real, rotor_frame.imag)]
    m = np.array([each[np.argmin(np.abs(each.imag))].real for each in roots])
    magnetic = 1.5 * inductances @ (m**2 / 2 + k * m**4 / 4)
    used = (
        energy(0.2 * currents**2) + magnetic + energy(1e-3 * speed**2 + 2 * speed) + 1e-3 / 2 * speed[-1] ** 2
    )
    assert bridge_output(signals, fidelity, duties, 311, (1e-3, 100)) == pytest.approx(used, rel=1e-5)


@pytest.mark.parametrize("fidelity", LEVELS)
def test_dc_machine(fidelity):
    duty = 0.8
    signals = fine_run("dc_machine", fidelity, {"duty": duty, "load_torque": 2}, {"J": 0.01, "B": 0.05})
    current, speed = signals["current"].to_numpy(), signals["speed"].to_numpy()
    share = upper_share(signals, duty, fidelity)
    used = energy(0.5 * current**2 + 0.05 * speed**2 + 2 * speed)
    used += 5e-3 / 2 * current[-1] ** 2 + 0.01 / 2 * speed[-1] ** 2
    if fidelity == "detailed":
        late = round(DEAD_TIME / STEP)
        share = share & np.roll(share, late) | (share ^ np.roll(share, late)) & (middles(current) < 0)
        used += energy((2 * V_ON + 1) * np.abs(current) + 2 * R_ON * current**2 + 0.3 * np.abs(speed))
    assert 220 * STEP * ((2 * share - 1) * middles(current)).sum() == pytest.approx(used, rel=1e-5)


@pytest.mark.parametrize("fidelity", LEVELS)
@pytest.mark.parametrize(
    ("model", "units"),
    [
        ("inverter", {"": ((0.8, 0.35, 0.3), 0, 0)}),
        ("parallel_inverters", {1: ((0.8, 0.35, 0.3), 1e-3, 0.1), 2: ((0.79, 0.35, 0.31), 2e-3, 0.2)}),
    ],
)
def test_inverters(model, units, fidelity):
    inputs = {
        key: duty for unit, (duties, *_) in units.items() for key, duty in fixed_duties(*duties, unit).items()
    }
    signals = fine_run(model, fidelity, inputs | {"unbalanced_load_scale": 1})
    bus = phases(signals, "vb")
    given, used = 0.0, energy(bus**2 / 14.44) + energy((bus[:, 1] - bus[:, 2]) ** 2 / 43.32)
    for unit, (duties, line_inductance, line_resistance) in units.items():
        i, v, io = (phases(signals, name, unit) for name in ("i", "v", "io"))
        k = SATURATION / 21.5**2
        squares = np.log1p(k * i[-1] ** 2) / k if fidelity == "detailed" else i[-1] ** 2
        given += bridge_output(signals, fidelity, duties, 750, (2e-3, 300), unit)
        used += energy(0.05 * i**2 + line_resistance * io**2)
        used += (2e-3 * squares + 30e-6 * v[-1] ** 2 + line_inductance * io[-1] ** 2).sum() / 2
    assert given == pytest.approx(used, rel=1e-5)
