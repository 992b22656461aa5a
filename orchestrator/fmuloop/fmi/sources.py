"""Compiling an FMU that has no binary for this platform from the sources that it declares."""

import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fmpy

from fmuloop._support.errors import InputError
from fmuloop.toolchain.binary import find_gcc
from fmuloop.toolchain.openmodelica import find_omc

MAX_LINES_QUOTED = 12
_HEADERS = Path(fmpy.__file__).with_name("c-code")
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx")


def compile_sources(sources: Path, configuration: Any, binary: Path, undeclared_flags: Sequence[str]) -> None:
    """`configuration` is FMPy's BuildConfiguration."""
    logging.getLogger("fmuloop").info(f"Compiling {configuration.modelIdentifier} from its sources, once.")
    binary.parent.mkdir(parents=True)
    files = [
        (_inside(sources, name), [*_flags(sources, file_set), *undeclared_flags])
        for file_set in configuration.sourceFileSets
        for name in file_set.sourceFiles
        if not name.endswith((".h", ".hpp"))
    ]
    compiler = _compiler(needs_cpp=any(file.endswith(_CPP_SUFFIXES) for file, _ in files))
    objects = [binary.with_name(f"{number}.o") for number in range(len(files))]

    def compile_file(entry: tuple[str, list[str]], output: Path) -> None:
        file, flags = entry
        language = "c++" if file.endswith(_CPP_SUFFIXES) else "c"
        _run([compiler, "-c", "-O2", "-w", "-fPIC", *flags, "-x", language, file, "-o", output], sources)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_file, files, objects))
    # Bound to itself, or a model's own `step` or `index` would turn into the C library's.
    _run([compiler, "-shared", "-Wl,-Bsymbolic,--no-undefined", *objects, "-lm", "-o", binary], sources)
    for file in objects:
        file.unlink()


def _flags(sources: Path, file_set: Any) -> list[str]:
    definitions = [
        f"-D{each.name}" if each.value is None else f"-D{each.name}={each.value}"
        for each in file_set.preprocessorDefinitions
        if not each.optional
    ]
    folders = [".", *(_inside(sources, name) for name in file_set.includeDirectories), "fmi", _HEADERS]
    return [*definitions, *(f"-I{folder}" for folder in folders)]


def _inside(sources: Path, name: str) -> str:
    """A declared path, in a form that the compiler cannot take for an option."""
    relative = name.replace("\\", "/")
    if not (sources / relative).resolve().is_relative_to(sources.parent.resolve()):
        raise InputError(f"its source {name!r} lies outside the FMU. Do not use this file.")
    return f"./{relative}"


def _compiler(*, needs_cpp: bool) -> str:
    found = shutil.which("c++" if needs_cpp else "cc")
    if not found and not needs_cpp and (omc := find_omc()):
        found = find_gcc(omc.parent.parent)
    if not found:
        raise InputError(
            f"it has only sources for this platform. Install {'g++' if needs_cpp else 'gcc'} to compile them."
        )
    return found


def _run(command: list[str | Path], folder: Path) -> None:
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        said = finished.stderr.splitlines()[:MAX_LINES_QUOTED] or [f"exit status {finished.returncode}"]
        raise InputError(
            "it has no binary for this platform, and its sources do not compile. Export it again with one. "
            "The compiler said:\n  " + "\n  ".join(said)
        )
