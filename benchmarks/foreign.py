"""Small foreign FMUs in closed loop, against FMPy; and many coupled FMUs, against one.

The FMU is the tests' first-order lag, in C. fmuloop's time is that of a whole warm `Experiment.run`.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fmpy
import numpy as np

from fmuloop import Block, Experiment, Input, Output, State
from fmuloop.toolchain.build import build_fmu

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fmi import probe

SAMPLE_TIME, SAMPLES, REPEATS, COUPLED = 1e-3, 50_000, 5, 20
KP, KI = 2.0, 5.0
U, Y = 3, 4  # value references
LAG = "model Lag input Real u; output Real y(start=0, fixed=true); equation der(y) = u - y; end Lag;"


class PI(Block):
    measured: Input
    command: Output
    integral: State

    def step(self, t: float, dt: float) -> None:
        error = 1 - self.measured
        self.integral += KI * error * dt
        self.command = KP * error + self.integral


def complete_probe(folder: Path, version: int) -> Path:
    """FMPy refuses a binary that lacks any function of the standard, so the rest get stand-ins."""
    prefix = f"fmi{version}"
    bodies = {
        f"{prefix}GetNominalsOfContinuousStates": "(void *fmu, double *x) { *x = 1; return 0; }",
        f"{prefix}GetNumberOfContinuousStates": "(void *fmu, long *n) { *n = 1; return 0; }",
        f"{prefix}GetNumberOfEventIndicators": "(void *fmu, long *n) { *n = 1; return 0; }",
    }
    names = set(re.findall(r"(fmi\d\w+)TYPE", (probe.HEADERS / f"{prefix}FunctionTypes.h").read_text()))
    rest = folder / f"rest{version}.c"
    rest.write_text(
        "".join(
            f"__attribute__((weak)) int {name}{bodies.get(name, '(void) { return 0; }')}\n" for name in names
        )
    )
    return probe.write_probe(folder / f"probe{version}.fmu", version, flags=(str(rest), "-DWITHOUT_GLOBALS"))


def ours(fmu: Path, interface: str, count: int = 1) -> Callable[[], Any]:
    """A PI controller round the first FMU, which drives a chain of the others."""
    chain = {f"p{k}.u": f"p{k - 1}.y" for k in range(1, count)}
    experiment = Experiment(
        stop_time=SAMPLES * SAMPLE_TIME,
        sample_time=SAMPLE_TIME,
        plants={f"p{k}": {"fmu": fmu, "interface": interface} for k in range(count)},
        controllers={"pi": {"block": PI}},
        connections={"pi.measured": "p0.y", "p0.u": "pi.command", **chain},
        record=[f"p{k}.y" for k in range(count)],
    )
    return lambda: experiment.run(engine="compiled").signals["p0.y"].to_numpy()


def fmpy_loop(folder: str, version: int) -> Any:
    fmu = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder, validate=False), "CoSimulation")
    if version == 2:
        fmu.setupExperiment(startTime=0.0)
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    read, write = (fmu.getReal, fmu.setReal) if version == 2 else (fmu.getFloat64, fmu.setFloat64)
    response, integral = [], 0.0
    for sample in range(SAMPLES):
        response.append(measured := read([Y])[0])
        integral += KI * (1 - measured) * SAMPLE_TIME
        write([U], [KP * (1 - measured) + integral])
        fmu.doStep(sample * SAMPLE_TIME, SAMPLE_TIME)
    fmu.freeInstance()
    return np.array(response)


def fmpy_simulate(folder: str, version: int, solver: str) -> Any:
    integral = KI * SAMPLE_TIME

    def control(_: float, recorder: Any) -> bool:
        nonlocal integral
        fmu = recorder.fmu
        read, write = (fmu.getReal, fmu.setReal) if version == 2 else (fmu.getFloat64, fmu.setFloat64)
        error = 1 - read([Y])[0]
        integral += KI * error * SAMPLE_TIME
        write([U], [KP * error + integral])
        return True

    return fmpy.simulate_fmu(
        folder,
        validate=False,
        fmi_type="ModelExchange",
        solver=solver,
        stop_time=SAMPLES * SAMPLE_TIME,
        step_size=SAMPLE_TIME,
        output_interval=SAMPLE_TIME,
        start_values={"u": KP + integral},
        output=["y"],
        step_finished=control,
    )["y"]


def ratio(slow: Callable[[], Any], fast: Callable[[], Any]) -> str:
    """The best times of runs taken in turn, once both have given the same response."""
    first, second = slow()[:SAMPLES], fast()[:SAMPLES]
    if (difference := np.abs(first - second).max()) > 1e-2:
        sys.exit(f"The responses differ by {difference:.2g}.")
    best = [np.inf, np.inf]
    for _ in range(REPEATS):
        for side, function in enumerate((slow, fast)):
            started = time.perf_counter()
            function()
            best[side] = min(best[side], time.perf_counter() - started)
    times = " | ".join(f"{seconds / SAMPLES * 1e6:.3g}" for seconds in best)
    return f"{times} | {best[0] / best[1]:.3g}"


def rows(folder: Path, version: int) -> Iterator[tuple[str, str, str, str]]:
    fmu = complete_probe(folder, version)
    unpacked = str(fmpy.extract(fmu, folder / str(version)))
    measured = ratio(partial(fmpy_loop, unpacked, version), ours(fmu, "co_simulation"))
    yield "co-simulation, FMPy's loop", "fmuloop", measured, "at least 5"
    for solver in ("CVode", "Euler"):
        measured = ratio(partial(fmpy_simulate, unpacked, version, solver), ours(fmu, "model_exchange"))
        yield f"Model Exchange, `simulate_fmu` with {solver}", "fmuloop", measured, "at least 10"
    coupled = [("co-simulation", fmu, "co_simulation"), ("Model Exchange", fmu, "model_exchange")]
    if version == 2:
        (folder / "Lag.mo").write_text(LAG)
        coupled.append(
            ("Model Exchange from OpenModelica", build_fmu(folder / "Lag.mo", "Lag"), "model_exchange")
        )
        with_globals = probe.write_probe(folder / "globals.fmu")
        coupled.append(
            ("Model Exchange with global variables, so a binary each", with_globals, "model_exchange")
        )
    for kind, file, interface in coupled:
        measured = ratio(ours(file, interface, COUPLED), ours(file, interface))
        yield f"{kind}, {COUPLED} coupled", "one", measured, "at most 25"


def main() -> None:
    print("| A | B | A, µs per sample | B, µs per sample | A / B | target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for version in (2, 3):
            for row in rows(Path(scratch), version):
                print(f"| FMI {version} {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
