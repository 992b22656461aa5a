"""Compiling an FMU that OpenModelica exported once more, with the corrections that our own builds get.

Only where the master cannot make up for omc's faults from outside: in nonlinear systems and in delays.
"""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest
from fmuloop.toolchain.corrections import CORRECTIONS
from fmuloop.toolchain.patching import Mismatch, UnpackedFmu, apply_patches

_AFFECTED = ("nNonLinearSystems", "nStateSets", "nDelayExpressions")


def repaired_binary(directory: Path, name: Path, compile_into: Callable[[Path, Path], None]) -> Path | None:
    """None if it needs no repair, or allows none. `compile_into` takes the sources' folder and the binary."""

    def repair(draft: Path) -> None:
        draft.mkdir()
        try:
            if UnpackedFmu(directory).has_none(*_AFFECTED):
                return
        except Mismatch:  # it has no sources that say
            return
        shutil.copytree(directory / "sources", draft / "sources")
        shutil.copy(directory / "modelDescription.xml", draft)
        fmu = UnpackedFmu(draft)
        omissions = apply_patches(fmu, CORRECTIONS, will_compile=True)
        if len(omissions) == len(CORRECTIONS):
            raise InputError(omissions[0].reason)
        fmu.save()
        compile_into(draft / "sources", draft / name)
        shutil.rmtree(draft / "sources")

    recipe = (Path(__file__).parents[1] / "toolchain" / "corrections.py").read_bytes()
    try:
        binary = cached("repaired", digest(directory.name, recipe), repair) / name
    except InputError as error:
        logging.getLogger("fmuloop").warning(
            f"{name.stem} has nonlinear systems or delays, in which OpenModelica's FMUs can go wrong, and it "
            f"cannot be compiled with corrections. Give the plant as modelica instead. The cause: {error}"
        )
        return None
    return binary if binary.is_file() else None
