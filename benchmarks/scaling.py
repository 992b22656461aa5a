"""Whether time and memory grow faster than the job: each input at one size and at ten times that.

Each is timed warm through the Python API, the `run` command with and without its report, and `info`.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w
from commands import cost

from fmuloop import Experiment

ROD = """
model Rod
  parameter Real rate = 100;
  input Real heat(start=0);
  output Real tip = T[{n}];
  Real T[{n}](each start=0, each fixed=true);
equation
  der(T[1]) = rate*(heat - 2*T[1] + T[2]);
  der(T[2:{n} - 1]) = rate*(T[1:{n} - 2] - 2*T[2:{n} - 1] + T[3:{n}]);
  der(T[{n}]) = rate*(T[{n} - 1] - T[{n}]);
end Rod;
"""

BANK = """
from fmuloop import Array, Block, Input, Output, State, field

class Bank(Block):
    size: int = 1
    u: Input
    y: Output
    lags: State[Array] = field(0.0, shape="size")

    def step(self, t, dt):
        for k in range(self.size):
            self.lags[k] += dt * (k + 1) * (self.u - self.lags[k])
        self.y = self.lags[0]
"""

WAVE = {"sine": {"amplitude": 1, "frequency": 7}}


def states(folder: Path, count: int, rate: float = 100) -> dict:
    (folder / "Rod.mo").write_text(ROD.format(n=count))
    rod = {"modelica": "Rod.mo", "class_name": "Rod", "parameters": {"rate": rate}}
    return {"plants": {"rod": rod}, "signals": {"wave": WAVE}, "connections": {"rod.heat": "wave"}}


def controllers(folder: Path, count: int, size: int = 1) -> dict:
    (folder / "bank.py").write_text(BANK)
    names = [f"c{index}" for index in range(count)]
    return {
        "controllers": {name: {"block": "bank.py:Bank", "parameters": {"size": size}} for name in names},
        "signals": {"wave": WAVE},
        "connections": {
            f"{name}.u": f"{names[index - 1]}.y" if index else "wave" for index, name in enumerate(names)
        },
    }


def csv_rows(folder: Path, count: int) -> dict:
    times = np.linspace(0, 2, count)
    np.savetxt(folder / "log.csv", np.c_[times, np.sin(times)], "%.9g", ",", header="time,x", comments="")
    return {"signals": {"log": {"file": "log.csv", "column": "x"}}}


JOBS: dict[str, tuple[int, Callable[[Path, int], dict]]] = {
    "states": (20, states),
    "stiff states": (20, lambda folder, count: states(folder, count, rate=1e7)),
    "controllers": (5, controllers),
    "recorded signals": (100, lambda folder, count: controllers(folder, 1, count) | {"record": ["c0.lags"]}),
    "CSV rows": (100_000, csv_rows),
    "samples of `pmsm_foc`": (50_000, lambda _, count: {"base": "pmsm_foc", "stop_time": count * 1e-4}),
}


def measure(folder: Path, keys: dict) -> list[str]:
    path = folder / "job.toml"
    path.write_text(tomli_w.dumps({"stop_time": 2, "sample_time": 1e-4} | keys))

    def from_python() -> float:
        start = time.perf_counter()
        assert len(Experiment.load(path).run().signals)
        return time.perf_counter() - start

    def command(*arguments: str) -> tuple[float, float]:
        return min(cost("-m", "fmuloop", *arguments, "job.toml", cwd=folder) for _ in range(2))

    python = min(from_python() for _ in range(3))
    (plain, memory), (reported, _), (info, _) = command("run", "--no-report"), command("run"), command("info")
    return [f"{python:.3f}", f"{plain:.2f}", f"{memory:.0f}", f"{reported:.2f}", f"{info:.2f}"]


def main() -> None:
    print("| job | Python API (s) | `run --no-report` (s) | its memory (MB) | `run` (s) | `info` (s) |")
    print("|---|---|---|---|---|---|")
    for name, (small, make) in JOBS.items():
        for size in (small, 10 * small):
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(Path(folder), make(Path(folder), size))
            print(f"| {size:,} {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
