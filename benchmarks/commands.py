"""What the `run` command costs: warm, after an edit, with a new parameter, and on ten million samples."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fmuloop_controllers

ROUNDS = 5
RUN = ["-m", "fmuloop", "run", "pmsm_foc", "--no-report"]
# A process starts with its parent's peak memory, so a small one stands between.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
print(f"\\n{status} {time.perf_counter() - start} {usage.ru_maxrss * 1024 / 1e6}")
"""


def cost(*arguments: str, cwd: Path | None = None) -> tuple[float, float]:
    """The seconds that `python arguments` takes, and the peak memory in MB of its largest process."""
    said = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *arguments], cwd=cwd)
    status, seconds, memory = map(float, said.split()[-3:])
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(int(status)), arguments, said)
    return seconds, memory


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # `python -m` finds this copy of the control library first, so it can be edited.
        library = Path(
            shutil.copytree(Path(fmuloop_controllers.__file__).parent, folder / "fmuloop_controllers")
        )
        source, numbers = (library / "foc.py").read_text(), itertools.count(time.time_ns() // 1000 % 10**9)

        def after_edit() -> tuple[float, float]:
            edited = source.replace("1j * self.i_q_ref", f"1j * self.i_q_ref + {next(numbers)}e-20")
            assert edited != source
            (library / "foc.py").write_text(edited)
            return cost(*RUN, cwd=folder)

        commands = {
            '`python -c "import numba, fmpy, pandas"`': lambda: cost("-c", "import numba, fmpy, pandas"),
            "`fmuloop run pmsm_foc --no-report`, after an edit to the controller": after_edit,
            "the same, repeated": lambda: cost(*RUN, cwd=folder),
            "the same, with a new parameter value": lambda: cost(
                *RUN, f"--set=controllers.foc.parameters.advance={1.5 + next(numbers) * 1e-12}", cwd=folder
            ),
            "the same, with its report": lambda: cost(*RUN[:-1], cwd=folder),
        }
        rounds = [{name: command() for name, command in commands.items()} for _ in range(ROUNDS)]
        best = {name: min(each[name] for each in rounds) for name in commands}
        best["1e7 samples of 30 columns, to Parquet"] = cost(*RUN, "--set=stop_time=1000", cwd=folder)
    print("| command | seconds | times the imports | peak memory (MB) |\n|---|---|---|---|")
    for name, (seconds, memory) in best.items():
        print(f"| {name} | {seconds:.2f} | {seconds / next(iter(best.values()))[0]:.1f} | {memory:.0f} |")


if __name__ == "__main__":
    main()
