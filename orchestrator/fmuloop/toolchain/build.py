"""Build FMUs from Modelica, and cache them by the content of all that goes into them."""

import functools
import json
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fmuloop._support.errors import InputError, RunError, located
from fmuloop._support.files import MODELICA_LIBRARY, cache_root, digest, file_digest, replacing
from fmuloop._support.progress import progress_bar
from fmuloop.toolchain.dependencies import changed_between, files_of, fingerprint
from fmuloop.toolchain.openmodelica import require_omc
from fmuloop.toolchain.scripting import Session, run_calls
from fmuloop.toolchain.translate import SEARCH_PATH_VARIABLES, Model, ModelicaLibrary, translate

if TYPE_CHECKING:
    from fmuloop.toolchain.archive import Build

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_CLASS_NAME = re.compile(rf"{_IDENTIFIER}(\.{_IDENTIFIER})*")
_LIBRARY_NAME = re.compile(rf"({_IDENTIFIER})(?: (\d[\w.+-]*))?")
MAX_ATTEMPTS = 3
MIN_FREE_MEGABYTES = 50  # omc reports a full disk as a fault of its own
# The files that decide what a built FMU holds.
_RECIPE = (
    *("translate.py", "binary.py", "archive.py", "refusals.py", "equations.py", "record.py", "patching.py"),
    *("local_paths.py", "corrections.py", "do_step.c", "declarations.py", "streamline.py"),
)


def build_fmu(
    source: Path, class_name: str, *, libraries: Sequence[str | Path] = (), session: Session | None = None
) -> Path:
    """The FMI 2 FMU of a Modelica class, with both interfaces and its sources, from the cache if it is there.

    `source` is a .mo file or a package's folder. Each library is a path, or a name to look up on the
    Modelica path ("Modelica", "Modelica 4.0.0"). With an OMPython `session` the class is always built
    afresh, since a session can hold edits that no file has.
    """
    model = _describe(Path(source), class_name, libraries)
    request = _request(model)
    if session is None and (fmu := _look_up(model, request)):
        return fmu
    from filelock import FileLock

    _manifest(request).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_manifest(request).with_suffix(".lock")):
        for _ in range(MAX_ATTEMPTS):
            request = _request(model)
            if fmu := (session is None and _look_up(model, request)) or _build(model, request, session):
                return fmu
    raise InputError(f"{source}: the files that {class_name} uses keep changing while it is being built.")


def _describe(source: Path, class_name: str, libraries: Sequence[str | Path]) -> Model:
    if not _CLASS_NAME.fullmatch(class_name):
        raise InputError(f'"{class_name}" is not the name of a Modelica class, such as "Drives.Motor".')
    if not (source / "package.mo").is_file() and not (source.suffix == ".mo" and source.is_file()):
        raise InputError(f"{source}: there is no .mo file or folder with a package.mo by this name.")
    source = _top_level(source)
    # Named in advance, or omc would go online for its index of packages before it looked on the path.
    uses_ours = source != MODELICA_LIBRARY and any(
        b"FmuLoop" in Path(file).read_bytes() for file in files_of(source) if file.endswith(".mo")
    )
    return Model(source, class_name, [*[MODELICA_LIBRARY] * uses_ours, *map(_library, libraries)])


def _top_level(path: Path) -> Path:
    """A class that is stored inside a package can only be loaded with the whole package."""
    path = path.resolve()
    if path.name == "package.mo":
        path = path.parent
    while (path.parent / "package.mo").is_file():
        path = path.parent
    return path


def _library(given: str | Path) -> ModelicaLibrary | Path:
    if isinstance(given, str) and (match := _LIBRARY_NAME.fullmatch(given)):
        return ModelicaLibrary(match[1], match[2] or "")
    if not Path(given).exists():
        raise InputError(f"{given}: there is no library at this path.")
    return _top_level(Path(given))


def _request(model: Model) -> str:
    """A name for all that is known about a build before omc has read the model."""
    return digest(
        fingerprint(model.source),
        model.class_name,
        *(str(library) for library in model.libraries if library != MODELICA_LIBRARY),
        *(os.environ.get(variable, "") for variable in SEARCH_PATH_VARIABLES),
        _recipe(),
    )


@functools.cache
def _recipe() -> str:
    return digest(*(Path(__file__).with_name(module).read_bytes() for module in _RECIPE))


def _manifest(request: str) -> Path:
    """The file that lists what else the last build of this request turned out to need."""
    return cache_root() / "builds" / f"{request}.json"


def _entry(model: Model, key: str) -> Path:
    return cache_root() / "fmus" / key / f"{model.class_name.rpartition('.')[2]}.fmu"


def _key(model: Model, request: str, needs: Sequence[str]) -> str:
    roots = (MODELICA_LIBRARY if need == "" else model.source.parent / need for need in needs)
    return digest(request, *map(fingerprint, roots))


def _portable(root: Path, model: Model) -> str:
    """Relative where the file travels with the model, so that a copied project checks its own files."""
    if root == MODELICA_LIBRARY:
        return ""
    return str(root.relative_to(model.source.parent) if root.is_relative_to(model.source.parent) else root)


def _look_up(model: Model, request: str) -> Path | None:
    if not _manifest(request).exists():
        return None
    fmu = _entry(model, _key(model, request, json.loads(_manifest(request).read_bytes())))
    return fmu if fmu.exists() else None


def _build(model: Model, request: str, session: Session | None) -> Path | None:
    """The new cache entry; or nothing, if a file was edited meanwhile and so may or may not be in it."""
    start = time.time_ns()
    with _scratch_folder() as folder:
        fmu = folder / "built.fmu"
        roots, omissions = build_uncached(model, fmu, session)
        for omission in omissions:
            logging.getLogger("fmuloop").warning("%s: %s", model.class_name, omission)
        needs = sorted({_portable(root, model) for root in roots if root != model.source})
        key = file_digest(fmu) if session else _key(model, request, needs)
        if request != _request(model) or any(changed_between(root, start, time.time_ns()) for root in roots):
            return None
        with replacing(_entry(model, key)) as draft:
            shutil.copyfile(fmu, draft)
    if session is None:
        with replacing(_manifest(request)) as draft:
            draft.write_text(json.dumps(needs))
    return _entry(model, key)


def build_uncached(model: Model, target: Path, session: Session | None = None) -> "Build":
    """Write the FMU to `target`."""
    from fmuloop.toolchain.archive import finish
    from fmuloop.toolchain.binary import find_gcc

    with _scratch_folder() as folder:
        if session is None:
            home = require_omc().parent.parent
        else:
            home = Path(run_calls(["getInstallationDirectoryPath()"], folder, session)[0].value).resolve()
        gcc = find_gcc(home)
        with progress_bar(f"Building {model.class_name}"):
            translation = translate(model, folder, compiled=gcc is None, session=session)
            if translation.is_singular:
                # Only that optimisation finds that a machine's currents sum to zero twice over.
                model = replace(model, resolves_loops=True)
                (folder := folder / "again").mkdir()
                translation = translate(model, folder, compiled=gcc is None, session=session)
            with located(f"{model.source}: cannot build {model.class_name}"):
                return finish(model, translation, target, home, gcc, session)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as name:
        if shutil.disk_usage(name).free < MIN_FREE_MEGABYTES * 10**6:
            raise RunError(
                f"A build needs {MIN_FREE_MEGABYTES} MB free in {tempfile.gettempdir()}. Make room there, "
                "or set TMPDIR to another folder."
            )
        yield Path(name)
