"""Run a program from this checkout's own environment, which is set up first if need be.

python3 bootstrap.py fmuloop run pmsm_foc
python3 bootstrap.py pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    """Once for each version of pyproject.toml, and again in a moved or copied checkout."""
    version = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()[:16]
    stamp = ENVIRONMENT / f"installed-{version}{extras}"
    if not stamp.exists():
        print(f"Installing fmuloop{extras} into {ENVIRONMENT}", file=sys.stderr)
        if not shutil.which("pip", path=PROGRAMS):  # the last thing that a new environment gets
            venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([PROGRAMS / "python", "-m", "pip", "install", "-q", "-e", f".{extras}"], cwd=ROOT):
            sys.exit("The installation failed: see pip's message above.")
        stamp.touch()


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before pip can check)
        sys.exit("fmuloop needs Python 3.11 or newer. Run bootstrap.py with one.")
    program, *arguments = sys.argv[1:]
    install("" if program == "fmuloop" else "[dev]")
    if not shutil.which(program, path=PROGRAMS):
        sys.exit(f'There is no program "{program}" in {PROGRAMS}.\n\n{__doc__}')
    os.execv(PROGRAMS / program, [str(PROGRAMS / program), *arguments])


if __name__ == "__main__":
    main()
