import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import fmuloop_controllers
from fmuloop import Block
from fmuloop.blocks.program import BlockProgram

PAGE = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")


def test_the_examples_work(tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), encoding="utf-8")
    assert "MyVSG" in runpy.run_path(str(script))


def test_every_controller_of_the_library_is_listed_and_compiles_with_its_defaults():
    controllers = {
        f"{found.name}.{name}": member
        for found in pkgutil.iter_modules(fmuloop_controllers.__path__)
        for name, member in vars(importlib.import_module(f"fmuloop_controllers.{found.name}")).items()
        if isinstance(member, type)
        and member.__module__ == f"fmuloop_controllers.{found.name}"
        and getattr(member, "step", Block.step) is not Block.step
    }
    # The base of the adaptive rotors steps as a plain rotor does.
    del controllers["adaptive_rotors.VariableRotor"]
    for name, controller in controllers.items():
        assert f"| `{name}` |" in PAGE
        assert BlockProgram(controller, {}, name=name, sample_time=1e-4).engine == "compiled"
