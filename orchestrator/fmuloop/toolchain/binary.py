"""Compile the C sources of an OpenModelica FMU into its Linux binary.

omc would compile its whole runtime again for every model, and without regard for the cost of a call.
Here the runtime is compiled once and cached, and the model is optimised together with the few runtime
files that each evaluation passes through.
"""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest
from fmuloop._support.keyboard import heed_earlier_press

DEFINITIONS = (
    "-DNDEBUG",
    "-DOM_HAVE_PTHREADS",
    "-DOMC_MINIMAL_RUNTIME=1",
    "-DOMC_FMI_RUNTIME=1",
    "-DCMINPACK_NO_DLL",
    "-DWITH_SUNDIALS",
    "-DFMI2_OVERRIDE_FUNCTION_PREFIX",
)
# Nothing here changes a floating-point result or ties the binary to this processor.
FLAGS = (
    "-std=gnu17",
    "-w",
    "-pipe",
    "-fPIC",
    "-fno-plt",
    "-fno-semantic-interposition",
    "-fno-stack-protector",
    "-fno-math-errno",
    "-U_FORTIFY_SOURCE",
    "-ffunction-sections",
    "-fdata-sections",
)
HOT = ("-O3", "-flto", "--param=max-inline-insns-auto=200")
COLD = ("-O2",)
HOT_RUNTIME = frozenset({"memory_pool.c", "division.c", "ringbuffer.c", "model_help.c"})
_RUNTIME_FOLDERS = ("external_solvers", "gc", "math-support", "meta", "simulation", "util")
# The master frees the key, which the runtime leaks for each instance, and replaces the terminate handler.
EXPORTS = "{ global: fmi2*; mmc_thread_data_key; omc_terminate; fmuloop_*; local: *; };"


@dataclass(frozen=True)
class Externals:
    """The C code outside the FMU that the model's external functions need."""

    include_folders: list[Path]
    library_folders: list[Path]
    libraries: list[str]

    @classmethod
    def read(cls, sources: Path) -> "Externals":
        recipe = (sources / "CMakeLists.txt").read_text(encoding="utf-8")
        includes = re.findall(r'"(/[^"]*)"', recipe.partition("# Add include directories")[2].split("\n#")[0])
        folders = re.findall(r'"\$\{DOCKER_VOL_DIR\}([^"]*)"', recipe)
        architectures = ("", f"{platform.machine()}-linux-gnu")
        return cls(
            [Path(folder) for folder in includes],
            [
                Path(folder.replace("${CMAKE_LIBRARY_ARCHITECTURE}", architecture)).resolve()
                for folder in folders
                for architecture in architectures
            ],
            re.findall(r"^\s+NAMES (\S+)$", recipe, re.MULTILINE),
        )

    def find(self, library: str) -> Path | None:
        files = (folder / f"lib{library}{kind}" for folder in self.library_folders for kind in (".a", ".so"))
        return next((file for file in files if file.exists()), None)


def find_gcc(home: Path) -> str | None:
    """The compiler for OpenModelica at `home`; with none, omc must compile in its own way."""
    if platform.system() != "Linux":
        return None
    return shutil.which(f"{platform.machine()}-conda-linux-gnu-gcc", path=home / "bin") or shutil.which("gcc")


def plain_gcc(gcc: str, folder: Path) -> list[str]:
    """To link with, in `folder`. conda's rules would put its own folder in the binary, or fail on a space."""
    (folder / "rules").write_text(_run([gcc, "-dumpspecs"], folder))
    return [gcc, "-specs=rules"]


def compile_binary(fmu: Path, identifier: str, externals: Externals, gcc: str) -> None:
    """Add the binary to the unpacked FMU."""
    sources, binaries, objects = fmu / "sources", fmu / "binaries" / "linux64", fmu.with_name("objects")
    binaries.mkdir(parents=True, exist_ok=True)
    runtime = _runtime(sources, gcc)
    model_files = [*sources.glob("*.c"), *sources.glob("fmi-export/*.c")]
    includes = [f"-I{folder}" for folder in externals.include_folders]
    _compile(gcc, sources, {file: [*HOT, *includes] for file in model_files}, objects)

    libraries: list[str | Path] = []
    for name in (*externals.libraries, "sundials_cvode", "sundials_nvecserial"):
        if (file := externals.find(name)) is None:
            libraries.append(f"-l{name}")
        elif file.suffix == ".a":
            libraries.append(file)
        else:
            for version in file.parent.glob(f"{file.name}*"):
                shutil.copy(version, binaries)
            libraries += [f"-L{binaries}", f"-l{name}"]
    (objects / "exports").write_text(EXPORTS)
    _run(
        [
            *plain_gcc(gcc, objects),
            *("-shared", "-s", *FLAGS, *HOT, "-o", binaries / f"{identifier}.so"),
            *sorted(objects.glob("*.o")),
            *sorted(runtime.glob("*.o")),
            *("-Wl,--start-group", *libraries, "-Wl,--end-group", "-lm", "-pthread"),
            "-Wl,--version-script=exports,--gc-sections,--no-undefined,-rpath,$ORIGIN",
        ],
        objects,
    )


def _runtime(sources: Path, gcc: str) -> Path:
    """The folder of the runtime's object files, which depend only on the kinds of equation in the model."""
    files = sorted(file for folder in _RUNTIME_FOLDERS for file in (sources / folder).rglob("*.c"))
    settings = (sources / "omc_simulation_settings.h").read_text(encoding="utf-8")
    kinds = re.findall(r"(OMC_N\w+) [1-9]", settings)
    version = _run([gcc, "--version"], sources)
    key = digest(
        version, *DEFINITIONS, *FLAGS, *HOT, *COLD, *sorted(HOT_RUNTIME), *kinds, *map(Path.read_bytes, files)
    )
    flags = {file: HOT if file.name in HOT_RUNTIME else COLD for file in files}
    return cached("runtime", key, lambda draft: _compile(gcc, sources, flags, draft))


def _compile(gcc: str, sources: Path, flags: Mapping[Path, Sequence[str]], objects: Path) -> None:
    def compile_file(file: Path) -> None:
        # By its relative name, which is the one that the binary keeps for its messages.
        name = file.relative_to(sources)
        output = objects / f"{'_'.join(name.parts)}.o"
        _run(
            [gcc, "-c", *DEFINITIONS, *FLAGS, "-I.", "-Ifmi", "-Isundials", *flags[file], name, "-o", output],
            sources,
        )

    objects.mkdir()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_file, sorted(flags, key=lambda file: -file.stat().st_size)))


def _run(command: Iterable[str | Path], folder: Path) -> str:
    heed_earlier_press()
    finished = subprocess.run(list(command), cwd=folder, capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise InputError(f"its C code does not compile:\n{finished.stderr.strip()}")
    return finished.stdout
