"""The library's plants beside motulator and its C engine, motulator-export: cost, and agreement.

The peers are installed into environments of their own, in fmuloop's cache, and need Python 3.12 or later.
A cost is the difference between a long run and a short one, so that no side pays for its set-up.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from fmuloop import Experiment
from fmuloop._support.files import cache_root
from fmuloop.toolchain.library import FAMILIES

HERE = Path(__file__).with_suffix("")
PERIOD = 1e-4
PEERS = {"motulator": "0.26.2", "motulator-export": "0.11.0"}
SAMPLES = {"motulator": 2000, "motulator-export": 50_000, "fmuloop": 200_000}
PHASES = ("a", "b", "c")


def peer_python(peer: str, interpreter: str | None) -> Path:
    folder = cache_root() / "peers" / f"{peer}-{PEERS[peer]}"
    if not (folder / ".complete").exists():
        if not interpreter:
            raise SystemExit("The peers need Python 3.12 or later: name one with --python.")
        subprocess.run([interpreter, "-m", "venv", "--clear", folder], check=True)
        install = ["-m", "pip", "install", "--quiet", f"{peer}=={PEERS[peer]}"]
        subprocess.run([folder / "bin" / "python", *install], check=True, stdout=sys.stderr)
        (folder / ".complete").touch()
    return folder / "bin" / "python"


def find_interpreter() -> str | None:
    candidates = filter(None, [sys.executable, *(shutil.which(f"python3.{minor}") for minor in (12, 13, 14))])
    check = ["-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    return next(
        (each for each in candidates if not subprocess.run([each, *check], capture_output=True).returncode),
        None,
    )


def ask(python: Path, **request):
    command = [python, HERE / "motulator_side.py"]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


def closed_loop(model: str) -> Experiment:
    if model == "pmsm":
        controller, target, measured, signals = (
            {"block": "user_control.py:SpeedControl"},
            104.72,
            ["speed", "angle"],
            {},
        )
    else:
        gains = {"kp": 4, "ki": 1000, "inductance": 2e-3}
        controller = {"block": "user_control.py:GridFollowing", "parameters": gains}
        target, measured, signals = (
            10e3,
            [f"v_{phase}" for phase in PHASES],
            {"breaker": 1, "load_scale": 0.5},
        )
    measured += ["u_dc", *(f"i_{phase}" for phase in PHASES)]
    return Experiment(
        directory=HERE,
        stop_time=0.5,
        sample_time=PERIOD,
        plants={"plant": {"model": model}},
        controllers={"control": controller | {"delay": 1}},
        signals={"reference": {"steps": [[0, 0], [0.01, target]]}} | signals,
        connections={"control.reference": "reference"}
        | {f"plant.{name}": name for name in signals}
        | {f"control.{name}": f"plant.{name}" for name in measured}
        | {f"plant.duty_{phase}": f"control.duty_{phase}" for phase in PHASES},
    )


def open_loop(model: str) -> Experiment:
    depth, frequency = {"pmsm": (0.03, 5), "dc_machine": (0.1, 1)}.get(model, (0.41, 50))
    signals = {
        duty: {
            "sine": {
                "offset": 0.5,
                "amplitude": depth,
                "frequency": frequency,
                "phase": -2 * np.pi / 3 * leg,
            },
            "hold": True,  # as from a controller
        }
        for leg, duty in enumerate(FAMILIES[model].levels["switched"].gates)
    }
    return Experiment(
        stop_time=1,
        sample_time=PERIOD,
        plants={"plant": {"model": model}},
        signals=signals,
        connections={f"plant.{name}": name for name in signals},
    )


def own_seconds(experiment: Experiment, level: str, samples: int) -> float:
    start = time.perf_counter()
    experiment.run(fidelity=level, set={"stop_time": samples * PERIOD}, engine="compiled").signals  # noqa: B018
    return time.perf_counter() - start


def cost(seconds, samples: int, repeats: int) -> float:
    """Microseconds a sample."""
    short, long = (min(seconds(count) for _ in range(repeats)) for count in (samples // 5, samples))
    return 1e6 * (long - short) / (samples - samples // 5)


def require_control(model: str, level: str) -> None:
    """A loop that does not work could cost anything."""
    last = closed_loop(model).run(fidelity=level).signals.iloc[-1]
    if model == "pmsm":
        reached = last["plant.speed"]
    else:
        reached = sum(last[f"plant.v_{phase}"] * last[f"plant.i_{phase}"] for phase in PHASES)
    if abs(reached / last["reference"] - 1) > 0.01:
        raise SystemExit(f"The {model} at {level} reached {reached}, not {last['reference']}.")


def compare_costs(pythons: dict[str, Path], samples: dict[str, int], repeats: int) -> None:
    print("| plant | level | fmuloop (µs per sample) | motulator | ratio | motulator-export | ratio |")
    print("|---|---|---|---|---|---|---|")
    for model in ("pmsm", "inverter"):
        for level in ("averaged", "switched"):
            require_control(model, level)
            own = cost(partial(own_seconds, closed_loop(model), level), samples["fmuloop"], repeats)
            cells = [model, level, f"{own:.2f}"]
            for peer, python in pythons.items():
                job = partial(peer_seconds, python, model, level)
                theirs = cost(job, samples[peer], repeats)
                cells += [f"{theirs:.1f}", f"{theirs / own:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
    print("\nThe peers' inverter has an L filter; ours has an LC filter, a load and the grid.\n")


def peer_seconds(python: Path, model: str, level: str, samples: int) -> float:
    return ask(python, job="seconds", plant=model, switched=level == "switched", samples=samples)


def compare_results(python: Path) -> None:
    print("| PMSM on the same duties, worst difference from motulator over peak | i_a | speed | torque |")
    print("|---|---|---|---|")
    for name, inductances in (("Ld = Lq", (8.5e-3, 8.5e-3)), ("salient", (6e-3, 11e-3))):
        for level in ("averaged", "switched"):
            parameters = {"plants.plant.parameters": dict(zip(("Ld", "Lq"), inductances, strict=True))}
            signals = closed_loop("pmsm").run(fidelity=level, set={"stop_time": 0.1} | parameters).signals
            duties = signals[[f"plant.duty_{phase}" for phase in PHASES]].to_numpy().tolist()
            theirs = np.array(
                ask(
                    python, job="replay", duties=duties, switched=level == "switched", inductances=inductances
                )
            )
            own = signals[["plant.i_a", "plant.speed", "plant.torque"]].to_numpy()
            errors = np.abs(own - theirs).max(axis=0) / np.abs(theirs).max(axis=0)
            print(f"| {name}, {level} | {' | '.join(f'{error:.1e}' for error in errors)} |", flush=True)
    print()


def real_time_factors(samples: int, repeats: int) -> None:
    print("| times faster than real time, on sine duties | averaged | switched | detailed |")
    print("|---|---|---|---|")
    for model, family in FAMILIES.items():
        factors = []
        for level in family.levels:
            seconds = partial(own_seconds, open_loop(model), level)
            seconds(1)
            factors.append(f"{1e6 * PERIOD / cost(seconds, samples, repeats):.1f}")
        print(f"| {model} | {' | '.join(factors)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="Python 3.12 or later, for the peers; by default, one on the PATH")
    parser.add_argument("--brief", action="store_true", help="short runs, made once")
    arguments = parser.parse_args()
    interpreter = arguments.python or find_interpreter()
    pythons = {peer: peer_python(peer, interpreter) for peer in PEERS}
    samples = {side: count // (5 if arguments.brief else 1) for side, count in SAMPLES.items()}
    repeats = 1 if arguments.brief else 3
    compare_costs(pythons, samples, repeats)
    compare_results(pythons["motulator"])
    real_time_factors(samples["fmuloop"] // 4, repeats)


if __name__ == "__main__":
    main()
