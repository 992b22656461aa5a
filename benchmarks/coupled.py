"""Connected plants against a single one, and against OMSimulator's strongly coupled system if it is there.

fmuloop's time is that of a whole warm `Experiment.run`. OMSimulator's is that of its `oms_simulate` alone.
"""

import json
import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.io import loadmat
from scipy.linalg import expm

from fmuloop import Experiment
from fmuloop.toolchain.build import build_fmu

HERE = Path(__file__).parent
PARTS = HERE / "coupling" / "Parts.mo"
DT, SAMPLES, ROUNDS, FRICTION = 1e-4, 50_000, 7, 0.02

Way = Callable[[], tuple[float, np.ndarray]]
"""Gives its seconds, and one signal."""


def ours(experiment: Experiment, signal: str, **options: object) -> Way:
    def way() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        values = experiment.run(**options).signals[signal].to_numpy()
        return time.perf_counter() - start, values

    return way


def best(*ways: Way, count: int = ROUNDS) -> list[tuple[float, np.ndarray]]:
    rounds = [[way() for way in ways] for _ in range(count)]
    return [min(results, key=lambda result: result[0]) for results in zip(*rounds, strict=True)]


def part(name: str) -> dict[str, Path]:
    return {"fmu": build_fmu(PARTS, f"Parts.{name}")}


def drives() -> tuple[Way, Way]:
    drive = Experiment.load(HERE / "drive" / "drive.toml")
    single = {"plants.motor.parameters.B": FRICTION, "connections.motor.load_torque": False}
    split = {
        "plants.motor.parameters.B": 0,
        "plants.fan": part("Load"),
        "connections.fan.speed": "motor.speed",
        "connections.motor.load_torque": "fan.torque",
    }
    return ours(drive, "motor.i_a", set=split), ours(drive, "motor.i_a", set=single)


def cable(count: int, *, supply_is_a_plant: bool) -> Experiment:
    plants = {f"s{k}": part("Section") for k in range(count)}
    connections = {f"s{k}.v_in": f"s{k - 1}.v" for k in range(1, count)}
    connections |= {f"s{k - 1}.i_out": f"s{k}.i" for k in range(1, count)}
    keys = {"stop_time": SAMPLES * DT, "sample_time": DT, "record": ["s0.v"]}
    if supply_is_a_plant:
        plants["supply"] = part("Supply")
        return Experiment(plants=plants, connections=connections | {"s0.v_in": "supply.v"}, **keys)
    signals = {"supply": {"sine": {"amplitude": 100, "frequency": 50}}}
    return Experiment(plants=plants, signals=signals, connections=connections | {"s0.v_in": "supply"}, **keys)


def exact_voltage(count: int) -> np.ndarray:
    """The states are i and v of each section, and then the sine and the cosine of the supply."""
    size = 2 * count
    matrix = np.zeros((size + 2, size + 2))
    matrix[:size, :size] = np.eye(size, k=-1) - np.eye(size, k=1) - np.diag([0.5, 0.01] * count)
    matrix[0, size] = 100
    matrix[:size] /= np.array([1e-3, 100e-6] * count)[:, None]
    matrix[size:, size:] = [[0, 100 * math.pi], [-100 * math.pi, 0]]
    step, state, voltages = expm(matrix * DT), np.eye(size + 2)[-1], []
    for _ in range(SAMPLES + 1):
        voltages.append(state[1])
        state = step @ state
    return np.array(voltages)


def omsimulator(experiment: Experiment) -> Way:
    """CVODE, which is its default, at fmuloop's tolerance, and with the same one signal in its result."""
    folder, document = Path(tempfile.mkdtemp()), experiment.document
    lines = [
        'oms_setCommandLineOption("--suppressPath=true --emitEvents=false")',
        'oms_newModel("m") oms_addSystem("m.r", oms_system_sc)',
        *(
            f'oms_addSubModel("m.r.{name}", {json.dumps(str(table["fmu"]))})'
            for name, table in document["plants"].items()
        ),
        *(f'oms_addConnection("m.r.{a}", "m.r.{b}")' for b, a in document["connections"].items()),
        f'oms_setStopTime("m", {SAMPLES * DT}) oms_setTolerance("m.r", 1e-6, 1e-6)',
        f'oms_setVariableStepSize("m.r", 1e-9, 1e-12, {DT}) oms_setResultFile("m", "result.mat", 10000)',
        'oms_removeSignalsFromResults("m", ".*") oms_addSignalsToResults("m", "m.r.s0.v")',
        'oms_instantiate("m") oms_initialize("m")',
        'start = os.clock() oms_simulate("m") print("seconds", os.clock() - start)',
        'oms_terminate("m") oms_delete("m")',
    ]
    (folder / "run.lua").write_text("\n".join(lines))

    def way() -> tuple[float, np.ndarray]:
        said = subprocess.run(["OMSimulator", "run.lua"], cwd=folder, capture_output=True, text=True)
        if "seconds" not in said.stdout or "error" in said.stdout + said.stderr:
            raise SystemExit(f"OMSimulator failed: {said.stdout}{said.stderr}")
        times, values = loadmat(folder / "result.mat")["data_2"][:2]
        times, rows = np.unique(times, return_index=True)
        seconds = float(said.stdout.partition("seconds")[2].split()[0])
        return seconds, CubicSpline(times, values[rows])(np.arange(SAMPLES + 1) * DT)

    return way


def row(title: str, first: float, second: float, remark: str) -> None:
    times = f"{first / SAMPLES * 1e6:.3g} | {second / SAMPLES * 1e6:.3g}"
    print(f"| {title} | {times} | {first / second:.3g} | {remark} |", flush=True)


def error(values: np.ndarray, expected: np.ndarray) -> str:
    return f"{np.abs(values - expected).max() / np.abs(expected).max():.0e}"


def main() -> None:
    print("| A | B | A, µs per sample | B, µs per sample | A / B | error over the peak |")
    print("|---|---|---|---|---|---|")
    (split, currents), (single, expected) = best(*drives())
    row("the PMSM with its load as a second plant | one model", split, single, error(currents, expected))
    (many, voltages), (one, _) = best(*(ours(cable(n, supply_is_a_plant=False), "s0.v") for n in (20, 1)))
    row("20 sections of a cable | one section", many, one, error(voltages, exact_voltage(20)))
    for count in (1, 20) if shutil.which("OMSimulator") else ():
        experiment, expected = cable(count, supply_is_a_plant=True), exact_voltage(count)
        (theirs, their_values), (own, values) = best(
            omsimulator(experiment), ours(experiment, "s0.v"), count=2
        )
        errors = f"{error(their_values, expected)} and {error(values, expected)}"
        row(f"OMSimulator, a supply and {count} section{'s' * (count > 1)} | fmuloop", theirs, own, errors)


if __name__ == "__main__":
    main()
