"""Export a block as a co-simulation FMU that needs only the C library where it runs."""

import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import fmpy

from fmuloop._support.errors import InputError, RunError
from fmuloop._support.files import cached, digest, pack
from fmuloop._support.keyboard import heed_earlier_press
from fmuloop.blocks.api import Block
from fmuloop.blocks.program import BlockProgram
from fmuloop.exports.controller_check import check_against_block
from fmuloop.exports.controller_model import ControllerModel
from fmuloop.exports.model_description import declare_as_outputs

MAX_DELAY = 100_000

_SHELL = Path(__file__).with_name("controller_shell")
_HEADERS = Path(fmpy.__file__).with_name("c-code")


def export_controller(
    block_class: type[Block],
    parameters: Mapping[str, Any],
    *,
    name: str,
    sample_time: float,
    delay: int,
    path: Path,
    fmi_version: int = 2,
    extra_outputs: Collection[str] = (),
) -> None:
    """Write the FMU to `path`, once it has given the same results as the block on a trace of inputs.

    `extra_outputs` are states to declare as outputs, in FMI 2. They are not delayed.
    """
    if fmi_version not in (2, 3):
        raise InputError(f"a controller exports as FMI 2 or FMI 3, not {fmi_version}.")
    if not 0 <= delay <= MAX_DELAY:
        raise InputError(f"an exported controller's delay is from 0 to {MAX_DELAY:,} samples, not {delay}.")
    if platform.system() != "Linux":
        raise RunError("fmuloop exports controllers only on Linux, and the FMU runs only there.")
    heed_earlier_press()
    program = BlockProgram(block_class, parameters, name=name, sample_time=sample_time, engine="compiled")
    code = program.standalone_code()
    model = ControllerModel(program, float(sample_time), delay, fmi_version, code)
    if extra_outputs:  # importers keep one description for each token
        model.token = digest(model.token, *sorted(extra_outputs))
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = Path(scratch, "fmu")
        system = fmpy.platform if fmi_version == 2 else fmpy.platform_tuple
        binary = unpacked / "binaries" / system / f"{model.identifier}.so"
        binary.parent.mkdir(parents=True)
        recipe = map(Path.read_bytes, [Path(__file__), *sorted(_SHELL.glob("*.c"))])
        key = digest(model.header(), code, str(fmi_version), *recipe)
        shutil.copy(cached("linked", key, partial(_link, model, code, Path(scratch))), binary)
        (unpacked / "modelDescription.xml").write_bytes(model.xml())
        check_against_block(unpacked, model, program)
        if extra_outputs:
            declare_as_outputs(unpacked, extra_outputs)
        pack(unpacked, Path(path))


def _link(model: ControllerModel, code: bytes, folder: Path, binary: Path) -> None:
    shell = _SHELL / f"fmi{model.version}.c"
    (folder / "model.h").write_text(model.header())
    (folder / "step.o").write_bytes(code)
    (folder / "refusals.c").write_text(_refusals(model.version, shell.read_text()))
    (folder / "exports").write_text("{ global: fmi*; local: *; };")
    command: list[str | Path] = [
        *_compiler(folder),
        *("-std=c11", "-O2", "-ffp-contract=off", "-fPIC", "-shared", "-s", "-I.", f"-I{_HEADERS}"),
        *(shell, "refusals.c", "step.o", "-lm", "-o", binary),
        "-Wl,--version-script=exports,--no-undefined",
    ]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise RunError(f"The C compiler could not build the FMU:\n{finished.stderr.strip()}")


def _compiler(folder: Path) -> list[str]:
    """The system's C compiler, or else the one that comes with our OpenModelica."""
    if own := shutil.which("cc") or shutil.which("gcc") or shutil.which("clang"):
        return [own]
    from fmuloop.toolchain.binary import find_gcc, plain_gcc
    from fmuloop.toolchain.openmodelica import require_omc

    gcc = find_gcc(require_omc().parent.parent)
    if gcc is None:
        raise RunError("Exporting a controller needs a C compiler. Install gcc.")
    return plain_gcc(gcc, folder)


def _refusals(version: int, shell: str) -> str:
    """C for the rest of the standard's functions, since importers expect to find them all."""
    header = (_HEADERS / f"fmi{version}FunctionTypes.h").read_text()
    defined = set(re.findall(r"(fmi\d\w+)\(", shell))
    defined |= {
        f"fmi{version}{verb}{kind}"
        for kind in re.findall(r"^ACCESSORS\((\w+)", shell, re.M)
        for verb in ("Get", "Set")
    }
    lines = ["#include <stddef.h>", "int refuse_call(void *, const char *);"]
    for name in sorted(set(re.findall(r"(fmi\d\w+)TYPE", header)) - defined):
        refusal = f'refuse_call(instance, "{name}")'
        if "Instantiate" in name:
            lines.append(f"void *{name}(void) {{ return NULL; }}")
        elif re.fullmatch(
            r"fmi\d[GS]et(String|Binary|Clock|Float32|U?Int\d+)", name
        ):  # asking for none is fine
            lines.append(
                f"int {name}(void *instance, void *references, size_t n) {{ return n ? {refusal} : 0; }}"
            )
        else:
            lines.append(f"int {name}(void *instance) {{ return {refusal}; }}")
    return "\n".join(lines)
