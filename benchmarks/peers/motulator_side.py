"""The peers' side of ../peers.py, run in their own environments.

It reads a JSON request from its input and prints the JSON reply. Both peers get their stock controllers,
with measured speed, their default solver settings, and one sample for each period of the carrier.
"""

import importlib.util
import json
import sys
import time
from types import SimpleNamespace

import numpy as np
from motulator.common.control._base import ControlSystem
from motulator.drive import model as drive
from motulator.drive.control import sm
from motulator.grid import control as grid_control
from motulator.grid import model as grid

PERIOD = 1e-4
IS_NATIVE = importlib.util.find_spec("motulator_export") is not None


def bridge(u_dc, switched):
    """The converter, and the system's keywords: the C engine's older motulator has the PWM among those."""
    if IS_NATIVE:
        return drive.VoltageSourceConverter(u_dc), {
            "pwm": switched,
            "single_update": switched,
            "delay": 1 + switched,
        }
    modulator = drive.CarrierComparison(single_update=True) if switched else drive.ZOH()
    return drive.VoltageSourceConverter(u_dc, modulator), {}


def step(height):
    """At 10 ms. The C engine is fastest with its own kind of signal."""
    if IS_NATIVE:
        return importlib.import_module("motulator_export").StepSignal(0.01, height)
    return lambda t: height * (t >= 0.01)


def machine(inductances=(8.5e-3, 8.5e-3)):
    parameters = drive.SynchronousMachinePars(4, 0.2, *inductances, 0.175)
    return parameters, drive.SynchronousMachine(parameters), drive.MechanicalSystem(1e-3, 1e-3)


def pmsm(switched):
    parameters, motor, shaft = machine()
    converter, keywords = bridge(311, switched)
    if not IS_NATIVE:
        keywords["sensors"] = drive.DriveSensors(theta_M=drive.Sensor())
    settings = sm.CurrentVectorControllerCfg(i_s_max=10, sensorless=False, T_s=PERIOD)
    control = sm.VectorControlSystem(
        sm.CurrentVectorController(parameters, settings), sm.SpeedController(1e-3, 2 * np.pi * 25)
    )
    control.set_speed_ref(step(104.72))
    return drive.Drive(motor, shaft, converter, **keywords), control


def inverter(switched):
    converter, keywords = bridge(750, switched)
    settings = grid_control.CurrentVectorControllerCfg(i_max=30, L=7e-3, u_nom=310.27, T_s=PERIOD)
    control = grid_control.GridConverterControlSystem(grid_control.CurrentVectorController(settings))
    control.set_power_ref(step(10e3))
    control.set_reactive_power_ref(0.0)
    inductor, source = grid.LFilter(2e-3, 0.05, 5e-3, 0.2), grid.ThreePhaseSource(e_g=310.27)
    return grid.GridConverterSystem(converter, inductor, source, **keywords), control


def seconds(plant, switched, samples):
    engine = importlib.import_module("motulator_export.native") if IS_NATIVE else drive
    build = {"pmsm": pmsm, "inverter": inverter}[plant]
    engine.Simulation(*build(switched), show_progress=False).simulate(PERIOD)  # the C engine compiles here
    simulation = engine.Simulation(*build(switched), show_progress=False)
    start = time.perf_counter()
    result = simulation.simulate(samples * PERIOD)
    elapsed = time.perf_counter() - start
    assert result.mdl.t[-1] > (samples - 1) * PERIOD
    if plant == "pmsm" and samples >= 2000:
        assert abs(result.mdl.mechanics.w_M[-1] - 104.72) < 1
    return elapsed


class Replay(ControlSystem):
    """Applies given duties, and notes the machine's state at each sample."""

    def __init__(self, duties):
        super().__init__()
        self.duties, self.rows = duties, []

    def run_control_loop(self, mdl):
        duties = self.duties[min(len(self.rows), len(self.duties) - 1)]
        self.rows.append([mdl.machine.out.i_s_ab.real, mdl.mechanics.state.w_M.real, mdl.machine.out.tau_M])
        return PERIOD, duties

    def post_process(self):
        return SimpleNamespace()


def replay(duties, switched, inductances):
    # The carrier's counter would otherwise round the duties to 12 bits.
    modulator = (
        drive.CarrierComparison(delay=0, single_update=True, N=2**40) if switched else drive.ZOH(delay=0)
    )
    _, motor, shaft = machine(inductances)
    system, control = drive.Drive(motor, shaft, drive.VoltageSourceConverter(311, modulator)), Replay(duties)
    solver = drive.SolverCfg(rtol=1e-10, atol=1e-12)
    drive.Simulation(system, control, show_progress=False, cfg=solver).simulate(len(duties) * PERIOD)
    return control.rows[: len(duties)]


if __name__ == "__main__":
    request = json.load(sys.stdin)
    print(json.dumps({"seconds": seconds, "replay": replay}[request.pop("job")](**request)))
