"""One closed loop, drive/drive.toml, run in each way: the time a sample, and the error against SciPy.

Every way records the same two signals. The ways take turns, and each counts its best of several runs.
"""

import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import fmpy
import numba
import numpy as np
from drive.control import SpeedControl
from scipy.integrate import solve_ivp
from scipy.io import loadmat

from fmuloop import Experiment
from fmuloop._support.files import MODELICA_LIBRARY
from fmuloop.fmi.console import CapturedConsole
from fmuloop.toolchain.library import library_fmu
from fmuloop.toolchain.openmodelica import require_omc, tool_environment
from fmuloop.toolchain.scripting import quote

DRIVE = Path(__file__).parent / "drive"
DT, SAMPLES, CHECKED_SAMPLES, ROUNDS = 1e-4, 50_000, 5_000, 7
FIELDS = {name: getattr(SpeedControl(), name) for name in SpeedControl.__annotations__}

Way = Callable[[], tuple[float, np.ndarray]]
"""Gives the seconds that SAMPLES took, and the current i_a at each."""


def timed(function: Callable[[], np.ndarray]) -> Way:
    def way() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        currents = function()
        return time.perf_counter() - start, currents

    return way


def ours(**options: object) -> Way:
    experiment = Experiment.load(DRIVE / "drive.toml")
    return timed(lambda: experiment.run(**options).signals["motor.i_a"].to_numpy())


def fmpy_loop() -> Way:
    """The controller's own `step`, on a plain object so that it pays nothing for being a block."""
    folder = fmpy.extract(library_fmu("pmsm", "averaged"), tempfile.mkdtemp())
    description = fmpy.read_model_description(folder)
    references = {variable.name: variable.valueReference for variable in description.modelVariables}
    inputs = [references[name] for name in ("duty_a", "duty_b", "duty_c", "load_torque")]
    outputs = [references[name] for name in ("i_a", "i_b", "i_c", "speed", "angle", "u_dc")]

    def run() -> np.ndarray:
        with CapturedConsole():
            fmu = fmpy.instantiate_fmu(folder, description, "CoSimulation")
        fmu.setupExperiment()
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        foc, duties, rows = SimpleNamespace(**FIELDS), (0.5, 0.5, 0.5), []
        for k in range(SAMPLES):
            foc.i_a, foc.i_b, foc.i_c, foc.speed, foc.angle, foc.u_dc = fmu.getReal(outputs)
            foc.reference = 100.0 if k >= 100 else 0.0
            SpeedControl.step(foc, k * DT, DT)
            rows.append((foc.i_a, foc.speed))
            fmu.setReal(inputs, [*duties, 2.0 if k >= 2500 else 0.0])
            duties = foc.duty_a, foc.duty_b, foc.duty_c
            fmu.doStep(k * DT, DT)
        fmu.freeInstance()
        return np.array(rows)[:, 0]

    return timed(run)


def openmodelica_executable() -> Way:
    """Its start-up, measured by a run of one sample, is taken off."""
    folder = Path(tempfile.mkdtemp())
    files = MODELICA_LIBRARY / "package.mo", DRIVE / "Drive.mo"
    build = 'buildModel(Drive, variableFilter="motor.i_a|motor.speed", cflags="-O2");'
    # conda-forge's omc remembers a compiler path of the machine that built it.
    compiler = next(require_omc().parent.glob("*-conda-*-cc"), "cc")
    script = (
        f"setCompiler({quote(compiler)});"
        + 'setCommandLineOptions("--preOptModules-=resolveLoops");'  # see docs/toolchain.md
        + "".join(f"loadFile({quote(file)});" for file in files)
        + build
        + "getErrorString();"
    )
    (folder / "build.mos").write_text(script)
    environment = tool_environment(require_omc().parent.parent)
    built = subprocess.run(
        [require_omc(), "build.mos"], cwd=folder, env=environment, capture_output=True, text=True
    )
    if not (folder / "Drive").exists():
        raise SystemExit(f"OpenModelica could not build Drive.mo: {built.stdout}")

    def seconds(samples: int) -> float:
        options = ["-s=rungekutta", "-noEventEmit", f"-stopTime={samples * DT}", f"-stepSize={DT}"]
        start = time.perf_counter()
        subprocess.run(
            ["./Drive", *options], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL
        )
        return time.perf_counter() - start

    def way() -> tuple[float, np.ndarray]:
        spent = -seconds(1) + seconds(SAMPLES)
        result = loadmat(folder / "Drive_res.mat", chars_as_strings=False)
        names = ["".join(name).strip("\0 ") for name in result["name"].T]
        row = result["dataInfo"][1, names.index("motor.i_a")]
        times, currents = result["data_2"][0], np.sign(row) * result["data_2"][abs(row) - 1]
        # It leaves out some rows, where an event falls within rounding of one.
        by_sample = np.full(SAMPLES + 1, np.nan)
        by_sample[np.rint(times / DT).astype(int)] = currents
        return spent, by_sample

    return way


@numba.njit(forceinline=True)
def machine(i_d, i_q, speed, angle, u_alpha, u_beta, load):
    cos, sin = math.cos(4 * angle), math.sin(4 * angle)
    return (
        (cos * u_alpha + sin * u_beta - 0.2 * i_d) / 8.5e-3 + 4 * speed * i_q,
        (cos * u_beta - sin * u_alpha - 0.2 * i_q - 4 * speed * 0.175) / 8.5e-3 - 4 * speed * i_d,
        (1.5 * 4 * 0.175 * i_q - 1e-3 * speed - load) / 1e-3,
        speed,
    )


@numba.njit(forceinline=True)
def moved(x, h, k):
    return x[0] + h * k[0], x[1] + h * k[1], x[2] + h * k[2], x[3] + h * k[3]


@numba.njit
def runge_kutta(x, inputs):
    k1 = machine(*x, *inputs)
    k2 = machine(*moved(x, DT / 2, k1), *inputs)
    k3 = machine(*moved(x, DT / 2, k2), *inputs)
    k4 = machine(*moved(x, DT, k3), *inputs)
    return moved(moved(moved(moved(x, DT / 6, k1), DT / 3, k2), DT / 3, k3), DT / 6, k4)


def scipy_step(x, inputs):
    solution = solve_ivp(lambda _, y: machine(*y, *inputs), (0, DT), x, "DOP853", rtol=1e-13, atol=1e-13)
    return tuple(solution.y[:, -1])


def closed_loop(control, integrate, foc, samples):
    x, u_alpha, u_beta, rows = (0.0, 0.0, 0.0, 0.0), 0.0, 0.0, np.empty((samples, 2))
    for k in range(samples):
        cos, sin = math.cos(4 * x[3]), math.sin(4 * x[3])
        alpha, beta = cos * x[0] - sin * x[1], (sin * x[0] + cos * x[1]) * math.sqrt(3) / 2
        foc.i_a, foc.i_b, foc.i_c = alpha, beta - alpha / 2, -beta - alpha / 2
        foc.speed, foc.angle, foc.u_dc, foc.reference = x[2], x[3], 311.0, 100.0 if k >= 100 else 0.0
        control(foc, k * DT, DT)
        rows[k] = alpha, x[2]
        x = integrate(x, (u_alpha, u_beta, 2.0 if k >= 2500 else 0.0))
        u_alpha = 311 * (2 * foc.duty_a - foc.duty_b - foc.duty_c) / 3
        u_beta = 311 * (foc.duty_b - foc.duty_c) / math.sqrt(3)
    return rows[:, 0]


def hand_fused() -> Way:
    loop, control = numba.njit(closed_loop), numba.njit(SpeedControl.step)
    fields = np.array([tuple(FIELDS.values())], [(name, float) for name in FIELDS])
    return timed(lambda: loop(control, runge_kutta, fields.copy()[0], SAMPLES))


def main() -> None:
    ways = {
        "FMPy loop on the CVODE co-simulation FMU": fmpy_loop(),
        "OpenModelica's executable, `-s=rungekutta`": openmodelica_executable(),
        "fmuloop, interpreted controller": ours(engine="python"),
        "fmuloop": ours(),
        "fmuloop, recording every port": ours(set={"record": None}),
        "equations and controller fused by hand, no FMU and no error control": hand_fused(),
    }
    reference = closed_loop(SpeedControl.step, scipy_step, SimpleNamespace(**FIELDS), CHECKED_SAMPLES)
    rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name][0] for each in rounds) for name in ways}
    print("| way | µs per sample | times the FMPy loop | worst current error (A) |\n|---|---|---|---|")
    for name, seconds in best.items():
        error = np.nanmax(np.abs(rounds[-1][name][1][:CHECKED_SAMPLES] - reference))
        ratio = next(iter(best.values())) / seconds
        print(f"| {name} | {seconds / SAMPLES * 1e6:.2f} | {ratio:.1f} | {error:.0e} |")


if __name__ == "__main__":
    main()
