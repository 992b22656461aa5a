"""What a report costs: for every shipped study, and for a run of ten million samples.

Each report is rebuilt from stored results in a new process, so imports count.
"""

import tempfile
from pathlib import Path

from commands import cost

from fmuloop._support.files import STUDIES

REPEATS = 3
LONG_RUN = ["pmsm_foc", "--set", "stop_time=1000"]


def row(name: str, experiment: list[str]) -> str:
    with tempfile.TemporaryDirectory() as directory:
        run = ["run", *experiment, "--out", directory, "--no-report"]
        simulating, _ = min(cost("-m", "fmuloop", *run) for _ in range(2))
        seconds, memory = min(cost("-m", "fmuloop", "report", directory) for _ in range(REPEATS))
        size = Path(directory, "report.html").stat().st_size / 1e6
    return f"| {name} | {seconds:.2f} | {seconds / simulating:.2f} | {size:.1f} | {memory:.0f} |"


def main() -> None:
    print("| experiment | report (s) | report / warm run without it | report.html (MB) | peak memory (MB) |")
    print("|---|---|---|---|---|")
    for study in sorted(STUDIES.glob("*.toml")):
        print(row(study.stem, [study.stem]), flush=True)
    print(row("pmsm_foc, 1e7 samples", LONG_RUN))


if __name__ == "__main__":
    main()
