"""Sweeps of pmsm_foc: against a plain FMPy loop on as many cores, two workers against one, and memory.

The sweep is timed as a whole command, start-up and cases.csv included; the FMPy loop, without its start-up.
"""

import argparse
import math
import multiprocessing
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import fmpy
import numpy as np
import psutil
from drive.control import SpeedControl

from fmuloop import Sweep
from fmuloop._support.processes import core_count
from fmuloop.fmi.console import CapturedConsole
from fmuloop.toolchain.library import library_fmu

PATH, LOW, HIGH = "controllers.foc.parameters.speed_pi.kp", 0.3, 0.6
DT, SAMPLES, RPM = 1e-4, 5000, math.tau / 60
FIELDS = {name: getattr(SpeedControl(), name) for name in SpeedControl.__annotations__}
FIELDS |= {"current_kp": 53.4, "current_ki": 1257.0}  # as in pmsm_foc
RUNS_PER_PROCESS = 500  # each instance of an OpenModelica FMU keeps one of a process's 1,024 thread keys
ROUNDS = 3


@cache
def load(folder: str):
    description = fmpy.read_model_description(folder, validate=False)
    references = {variable.name: variable.valueReference for variable in description.modelVariables}
    inputs = [references[name] for name in ("duty_a", "duty_b", "duty_c", "load_torque")]
    outputs = [references[name] for name in ("i_a", "i_b", "i_c", "speed", "angle", "u_dc")]
    identifier = description.coSimulation.modelIdentifier
    fmu = fmpy.fmi2.FMU2Slave(guid=description.guid, unzipDirectory=folder, modelIdentifier=identifier)
    return fmu, inputs, outputs


def fmpy_case(folder: str, kp: float) -> float:
    """The load dip in r/min. The FMU is unpacked and loaded only once, and the law is the leanest Python."""
    fmu, inputs, outputs = load(folder)
    with CapturedConsole():
        fmu.instantiate()
    fmu.setupExperiment()
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    foc, duties, speeds = SimpleNamespace(**FIELDS | {"speed_kp": kp}), (0.5, 0.5, 0.5), []
    for k in range(SAMPLES):
        foc.i_a, foc.i_b, foc.i_c, foc.speed, foc.angle, foc.u_dc = fmu.getReal(outputs)
        foc.reference = 1000 * RPM if k >= 100 else 0.0
        SpeedControl.step(foc, k * DT, DT)
        speeds.append(foc.speed)
        fmu.setReal(inputs, [*duties, 2.0 if k >= 2500 else 0.0])
        duties = foc.duty_a, foc.duty_b, foc.duty_c
        fmu.doStep(k * DT, DT)
    fmu.fmi2FreeInstance(fmu.component)
    return 1000 - min(speeds[2500:]) / RPM


def fmpy_sweep(cases: int, folder: Path) -> tuple[float, list[float]]:
    run = partial(fmpy_case, fmpy.extract(library_fmu("pmsm", "averaged"), str(folder)))
    with multiprocessing.Pool(core_count(), maxtasksperchild=RUNS_PER_PROCESS) as pool:
        start = time.perf_counter()
        dips = pool.map(run, np.linspace(LOW, HIGH, cases).tolist(), chunksize=1)
        return time.perf_counter() - start, dips


def command(cases: int, workers: int, folder: Path) -> list[str]:
    options = ["--vary", f"{PATH}={LOW}:{HIGH}:{cases}", "--workers", str(workers), "--out", str(folder)]
    return [sys.executable, "-m", "fmuloop", "sweep", "pmsm_foc", *options, "--fresh", "--no-report"]


def seconds(cases: int, workers: int, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command(cases, workers, folder), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_megabytes(cases: int, folder: Path) -> float:
    """Of the command and its workers together, with shared pages counted once."""
    process, peak = psutil.Popen(command(cases, core_count(), folder), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children()]))
        except psutil.Error:
            continue  # a worker has just been replaced
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit("The sweep failed.")
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    cases, cores = parser.parse_args().cases, core_count()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        seconds(2, 1, out)  # builds and compiles
        rounds = [{count: seconds(cases, count, out) for count in {1, 2, cores}} for _ in range(ROUNDS)]
        best = {count: min(each[count] for each in rounds) for count in rounds[0]}
        plain, dips = fmpy_sweep(cases, Path(scratch, "fmu"))
        difference = np.abs(Sweep.load(out).cases.load_dip / dips - 1).max()
        few, many = (peak_megabytes(count, out) for count in (2 * cases, 20 * cases))
    rows = [
        (f"{cases:,} cases on {cores} cores: a plain FMPy loop, and fmuloop", plain, best[cores], "s"),
        ("one worker, and two", best[1], best[2], "s"),
        (f"peak memory of {20 * cases:,} cases, and of {2 * cases:,}", many, few, "MB"),
    ]
    print("| compared | first | second | ratio |\n|---|---|---|---|")
    for what, first, second, unit in rows:
        print(f"| {what} | {first:.3g} {unit} | {second:.3g} {unit} | {first / second:.2f} |")
    print(f"\nThe two sides' load dips differ by at most {100 * difference:.2g} %.")


if __name__ == "__main__":
    main()
