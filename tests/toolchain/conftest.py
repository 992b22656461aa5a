import json

import fmpy
import pytest

from fmuloop._support.files import cache_root
from fmuloop.toolchain.openmodelica import require_omc


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A home with no libraries, whose index of packages keeps omc from going online for one."""
    require_omc()
    monkeypatch.setenv("FMULOOP_CACHE", str(cache_root()))
    folder = tmp_path_factory.mktemp("home")
    libraries = folder / ".openmodelica" / "libraries"
    libraries.mkdir(parents=True)
    index = {"libs": {"Unused": {"versions": {"1.0.0": {"path": "Unused"}}}}, "mirrors": []}
    (libraries / "index.json").write_text(json.dumps(index))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("MODELICAPATH", raising=False)
    monkeypatch.delenv("OPENMODELICALIBRARY", raising=False)
    return folder


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def final():
    """The last row that FMPy gets from an FMU."""
    return lambda fmu, **options: fmpy.simulate_fmu(fmu, **{"stop_time": 1.0, **options})[-1]
