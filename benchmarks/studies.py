"""What each shipped study costs warm: all its runs, averaged and compiled, without the report."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fmuloop.description.loading import studies

ROUNDS = 3
TARGET_SECONDS = 5


def seconds(study: str, out: str) -> float:
    command = ["-m", "fmuloop", "run", study, "--engine", "compiled", "--no-report", "--out", out]
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    print(f"| study | runs | seconds | share of the {TARGET_SECONDS} s target |\n|---|---|---|---|")
    for study in studies():
        with tempfile.TemporaryDirectory() as out:
            seconds(study, out)  # builds and compiles whatever is not cached
            best = min(seconds(study, out) for _ in range(ROUNDS))
            runs = json.loads(Path(out, "summary.json").read_text(encoding="utf-8"))["runs"]
        print(f"| `{study}` | {len(runs)} | {best:.2f} | {best / TARGET_SECONDS:.2f} |")


if __name__ == "__main__":
    main()
