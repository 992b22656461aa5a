import os
import subprocess
import sys

import pytest
from blocks.block_driver import Driver

from fmuloop import Block, InputError, Output
from fmuloop.blocks.loading import load_block_class

CONTROLLER = """
from __future__ import annotations
import helpers
from helpers import OFFSET
from fmuloop import Array, Block, Output, field

class Control(Block):
    gain: float = 1.0
    size: int = 2
    w: Array = field(1.0, shape="size")
    y: Output

    def step(self, t, dt):
        self.y = self.gain * helpers.law(self.w.sum()) + OFFSET + 1000
"""
HELPERS = "OFFSET = 100\nSLOPE = 3\ndef law(x):\n    return SLOPE * x + 10\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "controllers.py").write_text(CONTROLLER)
    (tmp_path / "helpers.py").write_text(HELPERS)
    return tmp_path


def output(folder, engine="compiled", reference="controllers.py:Control"):
    return Driver(load_block_class(reference, folder), engine).step()["y"]


def edit(file, old, new):
    """The hardest edit to notice: the size and the time stamp stay."""
    before = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_every_edit_changes_the_next_result(project, engine):
    assert output(project, engine) == 1116
    for file, old, new, expected in [
        ("controllers.py", "1000", "2000", 2116),
        ("helpers.py", "+ 10", "+ 20", 2126),
        ("helpers.py", "= 3", "= 4", 2128),
        ("helpers.py", "100", "200", 2228),
    ]:
        edit(project / file, old, new)
        assert output(project, engine) == expected
    assert not {"helpers", "controllers"} & set(sys.modules)


def test_an_edit_to_a_helper_elsewhere_on_the_path_counts(project, monkeypatch):
    (project / "shared").mkdir()
    shared = (project / "helpers.py").rename(project / "shared" / "shared_laws.py")
    (project / "helpers.py").write_text("from shared_laws import *")
    monkeypatch.syspath_prepend(project / "shared")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    assert output(project, "python") == 1116
    edit(shared, "= 3", "= 4")
    assert output(project, "python") == 1118


def test_folders_with_files_of_the_same_name_stay_apart(project):
    other = project / "其他 folder"
    other.mkdir()
    (other / "controllers.py").write_text(CONTROLLER)
    (other / "helpers.py").write_text(HELPERS.replace("100", "500"))
    first = load_block_class("controllers.py:Control", project)
    assert output(other, "python", "controllers:Control") == 1516
    assert Driver(first, "python").step()["y"] == 1116


SETTINGS = {"bias": 1.0}


def test_closures_and_mutated_constants_are_part_of_the_key(monkeypatch):
    def make(factor):
        class Local(Block):
            y: Output

            def step(self, t, dt):
                self.y = factor + SETTINGS["bias"]

        return Driver(Local).step()["y"]

    assert (make(2.0), make(3.0)) == (3, 4)
    monkeypatch.setitem(SETTINGS, "bias", 5.0)
    assert make(3.0) == 8


def test_a_warm_start_with_new_parameters_imports_no_numba(project):
    (project / "slow.py").write_text(CONTROLLER.replace("self.y =", "print(end=''); self.y ="))
    script = """
import sys
from pathlib import Path
from fmuloop.blocks.loading import load_block_class
from fmuloop.blocks.program import BlockProgram
for file in ("controllers.py", "slow.py"):
    block = load_block_class(file + ":Control", Path())
    given = {"gain": float(sys.argv[1]), "size": int(sys.argv[1])}
    print(BlockProgram(block, given, name="c", sample_time=float(sys.argv[1])).engine)
print("numba" in sys.modules)
"""
    options = {"cwd": project, "env": os.environ | {"FMULOOP_CACHE": str(project / "cache")}, "text": True}
    cold, warm = (
        subprocess.run([sys.executable, "-P", "-c", script, value], capture_output=True, **options)
        for value in ("3", "4")
    )
    assert cold.stdout.split() == ["compiled", "python", "True"]
    assert warm.stdout.split() == ["compiled", "python", "False"]
    assert warm.stderr == cold.stderr
    assert "slow.py:14" in warm.stderr


@pytest.mark.parametrize(
    ("reference", "helpers", "message"),
    [
        ("controllers.py", HELPERS, "names no class"),
        ("controlers.py:Control", HELPERS, 'no file .* Did you mean "controllers.py"'),
        ("controllers.py:Controll", HELPERS, 'no class Controll. Did you mean "Control"'),
        ("controllers.py:OFFSET", HELPERS, "is not a block"),
        ("no_such_package.laws:Control", HELPERS, "No module named 'no_such_package'"),
        ("controllers.py:Control", "\nOFFSET = (", r"SyntaxError: .*helpers.py:2: `OFFSET = \(`"),
        ("controllers.py:Control", "OFFSET = 1 / 0", "ZeroDivisionError: .*helpers.py:1: `OFFSET = 1 / 0`"),
        ("controllers.py:Control", "", "cannot import name 'OFFSET' from 'helpers'.*controllers.py:4"),
    ],
)
def test_a_file_that_does_not_load_is_refused_with_its_line(project, reference, helpers, message):
    (project / "helpers.py").write_text(helpers)
    with pytest.raises(InputError, match=message):
        load_block_class(reference, project)


def test_a_file_saved_as_utf16_is_refused_with_advice(tmp_path):
    (tmp_path / "wide.py").write_text("GAIN = 1\n", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_block_class("wide.py:Gain", tmp_path)


def test_the_constructors_of_helpers_from_setup_are_not_part_of_the_step():
    class Base:
        def __init__(self):
            self.filter = None

        def output(self):
            return 1.0 if self.filter is None else self.filter.output()

    class Doubled(Base):
        def __init__(self):
            super().__init__()

        def output(self):
            return 2 * super().output()

    class Uses(Block):
        y: Output

        def setup(self):
            self.helper = Doubled()

        def step(self, t, dt):
            self.y = self.helper.output()

    assert Driver(Uses, "compiled").step()["y"] == 2
