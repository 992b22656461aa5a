"""Close a Python controller round a Modelica plant or any FMU, at machine-code speed."""

import importlib
from typing import TYPE_CHECKING, Any

from fmuloop._support.errors import FmuloopError, InputError, RunError

if TYPE_CHECKING:
    from fmuloop.blocks.api import Array, Block, ComplexArray, Input, IntArray, Output, State, field
    from fmuloop.exports.exporting import export
    from fmuloop.results.result import Result, Results, RunFailedError
    from fmuloop.studies.experiment import Experiment
    from fmuloop.studies.frequency.api import Bode, bode
    from fmuloop.studies.sweep.api import Sweep, run_sweep
    from fmuloop.studies.tuning.api import Tuning, tune

__version__ = "0.1.0"

# Each name is imported when first used: a controller file needs none of the master, and `--help` nothing.
_HOMES = {
    "Experiment": "studies.experiment",
    "export": "exports.exporting",
    **dict.fromkeys(["run_sweep", "Sweep"], "studies.sweep.api"),
    **dict.fromkeys(["tune", "Tuning"], "studies.tuning.api"),
    **dict.fromkeys(["bode", "Bode"], "studies.frequency.api"),
    **dict.fromkeys(["Result", "Results", "RunFailedError"], "results.result"),
    **dict.fromkeys(
        ["Array", "Block", "ComplexArray", "Input", "IntArray", "Output", "State", "field"], "blocks.api"
    ),
}

__all__ = [
    "Array",
    "Block",
    "Bode",
    "ComplexArray",
    "Experiment",
    "FmuloopError",
    "Input",
    "InputError",
    "IntArray",
    "Output",
    "Result",
    "Results",
    "RunError",
    "RunFailedError",
    "State",
    "Sweep",
    "Tuning",
    "bode",
    "export",
    "field",
    "run_sweep",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fmuloop' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fmuloop.{_HOMES[name]}"), name)
