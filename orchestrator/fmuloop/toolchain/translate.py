"""Have omc load a model with its libraries and translate it into an FMU."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fmuloop._support.errors import InputError, RunError, suggest
from fmuloop._support.files import MODELICA_LIBRARY
from fmuloop.toolchain.dependencies import files_of
from fmuloop.toolchain.library import FAMILIES
from fmuloop.toolchain.openmodelica import NO_INSTALL, may_install
from fmuloop.toolchain.scripting import Session, done, quote, run_calls

SEARCH_PATH_VARIABLES = ("OPENMODELICALIBRARY", "MODELICAPATH")
OPTIONS = (
    # With the default, Euler, a co-simulation takes one blind step for each communication step.
    "--fmiFlags=s:cvode",
    # With the default filter, the runtime crashes while it reports a system that it cannot solve.
    "--fmiFilter=internal",
)
# This optimisation turns b = 0.8*y - 0.5*x; c = 0.8*(-y) - 0.5*x into b = c (omc 1.26.3).
WITHOUT_RESOLVE_LOOPS = "--preOptModules-=resolveLoops"
_SINGULAR = "might be structurally or numerically singular"

_NOT_LOADED = re.compile(r"Failed to load package (\w+) \(([^,)]*)")
_NO_STANDARD_LIBRARY = re.compile(r"Error: .*\bModelica\.[\w.]+.* not found in scope")


@dataclass(frozen=True)
class ModelicaLibrary:
    """A library to look up on the Modelica path."""

    name: str
    version: str = ""


@dataclass(frozen=True)
class Model:
    source: Path
    """A .mo file, or the folder of a top-level package."""
    class_name: str
    libraries: Sequence[ModelicaLibrary | Path]
    resolves_loops: bool = False


@dataclass(frozen=True)
class Translation:
    fmu: Path
    loaded: list[Path]
    """The file of each top-level class that omc loaded."""
    library_parents: list[str]
    """The classes in FmuLoop.Plants that the model is or extends, directly or not."""
    is_singular: bool
    """omc found a linear system with no unique solution, and went on."""


def translate(model: Model, folder: Path, *, compiled: bool, session: Session | None) -> Translation:
    """Write the FMU into `folder`. A library that is missing gets installed by omc's package manager."""
    installed: set[ModelicaLibrary] = set()
    while True:
        try:
            return _translate(model, folder, compiled, session)
        except InputError as error:
            missing = _missing_library(str(error), model)
            if missing is None or missing in installed:
                raise
            _install(missing, model, folder, session)
            installed.add(missing)


def translate_wrapper(model: Model, name: str, text: str, folder: Path, session: Session | None) -> None:
    """Have omc write its files into `folder` for the class in `text`, which may use the model."""
    calls = [f"loadString({quote(text)})", f"translateModel({name})", f"deleteClass({name})"]
    if not (last := run_calls([*_set_up(model), *map(done, calls)], folder, session)[-1]).value:
        raise InputError(_relevant(last.messages))


def _set_up(model: Model) -> list[str]:
    options = OPTIONS if model.resolves_loops else (*OPTIONS, WITHOUT_RESOLVE_LOOPS)
    return [
        done(f"setModelicaPath({quote(_search_path(model) + os.pathsep)} + getModelicaPath())"),
        done(f"setCommandLineOptions({quote(' '.join(options))})"),
        *(done(_load(item)) for item in (*model.libraries, model.source) if not _is_collection(item)),
    ]


def _ancestors(class_name: str) -> str:
    """A call that names the library's plants among a class's base classes, one to a line."""
    classes = sorted({level.class_name for family in FAMILIES.values() for level in family.levels.values()})
    is_it = f'if typeNameString(each_class) == "{class_name}" then 1 else 0'
    lines = (
        f"(if sum({is_it} for each_class in getAllSubtypeOf({parent}, qualified=true)) > 0 "
        f'then "{parent}\\n" else "")'
        for parent in classes
    )
    return " + ".join(['"\\n"', *lines])


def _translate(model: Model, folder: Path, compiled: bool, session: Session | None) -> Translation:
    platforms = '{"static"}' if compiled else 'fill("", 0)'
    # The prefix names the binary and the C functions, so it must be a C identifier.
    prefix = quote(re.sub(r"\W", "_", model.class_name, flags=re.ASCII))
    build = f'buildModelFMU({model.class_name}, "2.0", "me_cs", {prefix}, {platforms})'
    replies = run_calls(
        [
            *_set_up(model),
            f'if existClass({model.class_name}) then {build} else ""',
            r'sum(getSourceFile(loaded) + "\n" for loaded in getClassNames())',
            _ancestors(model.class_name) if MODELICA_LIBRARY in model.libraries else '"\\n"',
        ],
        folder,
        session,
    )
    if not (last := replies[-1]).value:
        if not last.messages:
            raise InputError(f"{model.source} has no model {model.class_name}. {_other_models(model)}")
        raise InputError(f"{model.source}: cannot build {model.class_name}:\n{_relevant(last.messages)}")
    built, loaded, parents = replies[-3:]
    # The warnings about the model as a whole or about its own files; a library's are not the user's to fix.
    own = rf"^(?:{re.escape(model.source.as_posix())}.*: )?Warning: .*"
    is_retried = _SINGULAR in built.messages and not model.resolves_loops
    for warning in [] if is_retried else re.findall(own, built.messages, re.MULTILINE):
        logging.getLogger("fmuloop").warning("omc, on %s: %s", model.class_name, warning)
    if not (fmus := list(folder.glob("*.fmu"))):
        raise RunError(f"omc wrote no FMU for {model.class_name}:\n{built.messages}")
    files = [Path(file) for file in loaded.value.splitlines()]
    return Translation(fmus[0], files, parents.value.split(), _SINGULAR in built.messages)


def _other_models(model: Model) -> str:
    package, dot, name = model.class_name.rpartition(".")
    code = "".join(
        Path(file).read_text("utf-8", "replace") for file in files_of(model.source) if file.endswith(".mo")
    )
    names = re.findall(r"^\s*(?:model|block)\s+(\w+)", code, re.MULTILINE)
    if name in names:
        return f'Give its full name, with the packages that hold it, as in "Package.{name}".'
    return suggest(model.class_name, [package + dot + other for other in names])


def _is_collection(item: ModelicaLibrary | Path) -> bool:
    """Whether this is a folder that holds libraries, rather than one library."""
    return isinstance(item, Path) and item.is_dir() and not (item / "package.mo").exists()


def _load(item: ModelicaLibrary | Path) -> str:
    if isinstance(item, ModelicaLibrary):
        return f"loadModel({item.name}, {{{quote(item.version or 'default')}}})"
    return f"loadFile({quote(item / 'package.mo' if item.is_dir() else item)})"


def _search_path(model: Model) -> str:
    """Where omc looks for a top-level class that is not loaded yet."""
    given = [item for item in (*model.libraries, model.source) if isinstance(item, Path)]
    folders = [
        *(item if _is_collection(item) else item.parent for item in given),
        MODELICA_LIBRARY.parent,
        *(
            Path(entry).absolute()
            for variable in SEARCH_PATH_VARIABLES
            for entry in os.environ.get(variable, "").split(os.pathsep)
            if entry
        ),
        Path.home() / ".openmodelica" / "libraries",
    ]
    return os.pathsep.join(folder.as_posix() for folder in folders)


def _relevant(messages: str) -> str:
    """omc's messages, without its notifications and its attempts to refresh its index of packages."""
    noise = ("Notification: Automatically loaded", "Error: Curl error", "Error: Failed to download package")
    return "\n".join(line for line in messages.splitlines() if not line.startswith(noise))


def _missing_library(message: str, model: Model) -> ModelicaLibrary | None:
    """Only a library that was asked for by name counts: a misspelt class must install nothing."""
    for name, version in _NOT_LOADED.findall(message):
        library = ModelicaLibrary(name, "" if version == "default" else version)
        if library.version or library in model.libraries:
            return library
    return ModelicaLibrary("Modelica") if _NO_STANDARD_LIBRARY.search(message) else None


def _install(library: ModelicaLibrary, model: Model, folder: Path, session: Session | None) -> None:
    name = f"{library.name} {library.version}".strip()
    reason = f"{NO_INSTALL} forbids installing it"
    if may_install():
        logging.getLogger("fmuloop").warning("Installing the library %s with omc's package manager.", name)
        [reply] = run_calls(
            [done(f"installPackage({library.name}, {quote(library.version)})")], folder, session
        )
        if reply.value:
            return
        reason = f"omc could not install it:\n{reply.messages}"
    raise InputError(
        f"{model.source}: the library {name} is missing, and {reason}\nName its folder among the model's "
        "libraries, or add the folder that holds it to MODELICAPATH."
    )
