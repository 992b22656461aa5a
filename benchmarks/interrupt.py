"""How long each command takes to end after Ctrl-C, pressed at several moments, and what it keeps."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from fmuloop._support.files import cache_root
from fmuloop.toolchain.openmodelica import require_omc

STUCK = """
import time
from fmuloop import Block, Output

class Endless(Block):
    y: Output

    def step(self, t, dt):
        self.y = t
        while t >= 3:
            self.y = 3.9 * self.y % 1

class Slow(Endless):
    def step(self, t, dt):
        time.sleep(100 if t >= 3 else 0)
"""
FILES = {
    "stuck.py": STUCK,
    "stuck.toml": 'stop_time = 9\nsample_time = 1\ncontrollers.c.block = "stuck.py:Endless"',
    "span.toml": "stop_time = 1e4\nsample_time = 1e3\nsignals.d = 0.7\n"
    'plants.m = { model = "dc_machine", fidelity = "detailed" }\nconnections."m.duty" = "d"',
    "script.py": "import sys, fmuloop\ntry:\n    fmuloop.Experiment.load(sys.argv[1]).run(out='out')\n"
    "except KeyboardInterrupt:\n    sys.exit(130)",
}
LONG = "pmsm_foc --out out --set stop_time=2000"
THD = """--set 'metrics.h={kind="thd", signal="motor.i_a", window=[1, 100], fundamental=67}'"""


class Job(NamedTuple):
    command: str
    moments: tuple[float, ...] = (0.1, 0.3, 0.6, 1, 2, 5)
    cache_lacks: str = ""


JOBS = {
    "`run`, to Parquet": Job(f"run {LONG}"),
    "`run`, to CSV": Job(f"run {LONG} --format csv"),
    "`run`, to .mat": Job(f"run {LONG} --format mat"),
    "`run`, interpreted": Job(f"run {LONG} --engine python"),
    "`run` of 35 variants": Job("run pmsm_adrc --out out --set stop_time=20"),
    "`run`, then its spectrum and report": Job(
        f"run pmsm_foc --out out --set stop_time=100 {THD}", (2, 2.5, 3, 3.5, 4, 5, 6)
    ),
    "`run`, within one sample of 1,000 s": Job("run span.toml --out out", (1, 2)),
    "the same from Python": Job("script.py span.toml", (1, 2)),
    "`run`, in a compiled step that never returns": Job("run stuck.toml --out out", (3,)),
    "`run`, in an interpreted step of 100 s": Job(
        "run stuck.toml --out out --set controllers.c.block=stuck.py:Slow", (3,)
    ),
    "`run`, compiling the master loop": Job(f"run {LONG}", (1, 3, 5, 6, 7, 8, 9, 10, 11), "native"),
    "`build`": Job("build", (0.5, 1, 2, 3, 4, 6), "fmus builds runtime"),
    "`export`": Job("export vsg_parallel --out all.ssp", (0.5, 1, 2, 3, 4), "exported linked"),
    "`compare`": Job(f"compare {LONG}"),
    "`sweep`": Job("sweep pmsm_foc --out out --vary plants.motor.parameters.J=1e-3:2e-3:50000"),
    "`tune`": Job("tune pmsm_foc --vary plants.motor.parameters.J=1e-3:2e-3 --cost overshoot --budget 99999"),
    "`bode`": Job("bode pmsm_foc --at foc.speed --frequencies 0.01:1:200"),
}


def interrupt(job: Job, moment: float, folder: Path) -> tuple[float, int] | None:
    """The seconds from Ctrl-C to the end, and the rows kept; nothing if the command ended first."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    environment = os.environ | {"OPENMODELICAHOME": str(require_omc().parent.parent)}
    if job.cache_lacks:
        (cache := folder / uuid.uuid4().hex).mkdir()
        for entry in cache_root().iterdir():
            if entry.name not in job.cache_lacks.split():
                (cache / entry.name).symlink_to(entry)
        environment["FMULOOP_CACHE"] = str(cache)
    words = shlex.split(job.command)
    process = subprocess.Popen(
        [sys.executable, *([] if words[0].endswith(".py") else ["-m", "fmuloop"]), *words],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    time.sleep(moment)
    if process.poll() is not None:
        return None
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    pressed = time.perf_counter()
    _, said = process.communicate()
    seconds = time.perf_counter() - pressed
    if process.returncode not in (0, 130, -signal.SIGINT) or "Traceback" in said:
        print(f"{job.command}, at {moment} s: status {process.returncode}\n{said[-600:]}", file=sys.stderr)
    summary = folder / "out" / "summary.json"
    runs = json.loads(summary.read_bytes())["runs"] if summary.exists() else {}
    return seconds, sum(run["rows"] for run in runs.values())


def main() -> None:
    print("| interrupted | presses | longest wait (s) | most rows kept |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for name, job in JOBS.items():
            if all(word in name for word in sys.argv[1:]):
                outcomes = list(filter(None, (interrupt(job, each, Path(folder)) for each in job.moments)))
                waits, rows = zip(*outcomes, strict=True)
                print(
                    f"| {name} | {len(waits)} | {max(waits):.2f} | {max(rows):,} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
