"""Whether time and memory grow faster than the job: each input at one size and at ten times that.

Each is timed warm, through the Python API and every command that takes it. Arguments choose jobs by name.
"""

import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import tomli_w
from commands import cost

from fmuloop import Experiment, InputError

ROD = """
model Rod
  parameter Real rate = 100;
  input Real heat(start=0);
  output Real probe = T[2];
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
            self.lags[k] += dt * (k + 5000) * (self.u - self.lags[k])
        self.y = self.lags[0]
"""

WAVE = {"sine": {"amplitude": 1, "frequency": 7}}


def chain(kind: str, parts: list[dict], inlet: str, outlet: str) -> dict:
    """A sine drives the first part, and each part the next."""
    sources = ["wave", *(f"p{index}.{outlet}" for index in range(len(parts)))]
    return {
        kind: {f"p{index}": part for index, part in enumerate(parts)},
        "signals": {"wave": WAVE},
        "connections": {f"p{index}.{inlet}": source for index, source in enumerate(sources[:-1])},
        "metrics": {"size": {"kind": "rms", "signal": sources[-1]}},
    }


def rods(folder: Path, states: int, rate: float = 100, count: int = 1) -> dict:
    (folder / "Rod.mo").write_text(ROD.format(n=states))
    rod = {"modelica": "Rod.mo", "class_name": "Rod", "parameters": {"rate": rate}}
    return chain("plants", [rod] * count, "heat", "probe")


def banks(folder: Path, count: int, size: int = 1) -> dict:
    (folder / "bank.py").write_text(BANK)
    return chain("controllers", [{"block": "bank.py:Bank", "parameters": {"size": size}}] * count, "u", "y")


def csv_rows(folder: Path, count: int) -> dict:
    times = np.linspace(0, 2, count)
    np.savetxt(folder / "log.csv", np.c_[times, np.sin(times)], "%.9g", ",", header="time,x", comments="")
    keys = banks(folder, 1)
    keys["signals"]["log"] = {"file": "log.csv", "column": "x"}
    return keys


def samples(folder: Path, count: int) -> dict:
    drive = {"base": "pmsm_foc", "stop_time": count * 1e-4, "signals": {"wave": WAVE}}
    size = {"kind": "rms", "signal": "motor.speed"}
    return drive | {"connections": {"motor.load_torque": "wave"}, "metrics": {"size": size}}


JOBS: dict[str, tuple[int, Callable[[Path, int], dict]]] = {
    "states": (20, rods),
    "stiff states": (20, lambda folder, count: rods(folder, count, rate=1e7)),
    "plants": (5, lambda folder, count: rods(folder, 3, rate=1e4, count=count)),
    "controllers": (5, banks),
    "recorded signals": (
        100,
        lambda folder, size: banks(folder, 1, size) | {"record": ["p0.lags", "p0.y"]},
    ),
    "CSV rows": (100_000, csv_rows),
    "samples of `pmsm_foc`": (50_000, samples),
}
VARY = "--vary signals.wave.sine.amplitude=0.5:1"
COMMANDS = {
    "`run --no-report`": "run job.toml --no-report",
    "to CSV": "run job.toml --no-report --format csv",
    "`--verify`": "run job.toml --no-report --verify",
    "`run`": "run job.toml --out out",
    "`report`": "report out",
    "`info`": "info job.toml",
    "`export`": "export job.toml --out job.ssp",
    "`sweep`": f"sweep job.toml {VARY}:20 --fresh --no-checks",
    "`tune`": f"tune job.toml {VARY} --cost size --budget 20 --limit size<=1e9",
    "`bode`": "bode job.toml --at wave --response {signal} --frequencies 5,10",
}


def measure(folder: Path, keys: dict) -> list[str]:
    path, signal = folder / "job.toml", keys["metrics"]["size"]["signal"]
    path.write_text(tomli_w.dumps({"stop_time": 2, "sample_time": 1e-4} | keys))

    def in_one() -> None:
        assert len(Experiment.load(path).run().signals)

    def in_pieces() -> None:
        with Experiment.load(path).start() as run:
            while not run.finished:
                run.write("wave", 1 + 1e-3 * run.read(signal))
                run.advance(1e-3)

    def command(line: str) -> tuple[float, float] | None:
        """Nothing, if the input is past one of the command's limits."""
        try:
            return min(
                cost("-m", "fmuloop", *line.format(signal=signal).split(), cwd=folder) for _ in range(2)
            )
        except CalledProcessError as error:
            if error.returncode != InputError.exit_status:
                raise
            return None

    python = [f"{min(timeit.repeat(way, number=1, repeat=3)):.3f}" for way in (in_one, in_pieces)]
    costs = list(map(command, COMMANDS.values()))
    seconds = [f"{each[0]:.2f}" if each else "refused" for each in costs]
    return [*python, *seconds, f"{max(each[1] for each in costs if each):.0f}"]


def main() -> None:
    headings = ["job", "`run()`", "`advance()`", *COMMANDS, "most memory (MB)"]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for name, (small, make) in JOBS.items():
        for size in (small, 10 * small) if all(word in name for word in sys.argv[1:]) else ():
            with tempfile.TemporaryDirectory() as folder:
                cells = measure(Path(folder), make(Path(folder), size))
            print(f"| {size:,} {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
