import os
import subprocess
import sys
import venv
from pathlib import Path

# A project that pip installs offline: a build backend that hands over a wheel with one program.
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """import os, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    name = "toy-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("toy.py", f"def main(): print({os.getcwd()!r})")
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: toy\\nVersion: 1")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("toy-1.dist-info/entry_points.txt", "[console_scripts]\\nfmuloop = toy:main")
        wheel.writestr("toy-1.dist-info/RECORD", "")
    return name
"""


def bootstrap(checkout, program):
    command = [sys.executable, checkout / "bootstrap.py", program]
    return subprocess.run(command, env=os.environ | {"PIP_NO_INDEX": "1"}, capture_output=True, text=True)


def test_it_mends_a_half_made_environment_installs_once_and_follows_a_move(tmp_path):
    (checkout := tmp_path / "我的 clone").mkdir()
    (checkout / "bootstrap.py").write_bytes((Path(__file__).parents[2] / "bootstrap.py").read_bytes())
    (checkout / "pyproject.toml").write_text(PYPROJECT)
    (checkout / "backend.py").write_text(BACKEND)
    venv.create(checkout / ".venv", symlinks=True)  # stopped before it got pip

    first, second = bootstrap(checkout, "fmuloop"), bootstrap(checkout, "fmuloop")
    assert first.stdout == second.stdout == f"{checkout}\n", first.stderr
    assert "Installing" in first.stderr and not second.stderr

    moved = checkout.rename(tmp_path / "moved")
    assert bootstrap(moved, "fmuloop").stdout == f"{moved}\n"
