"""Find a block's class from the `block = "..."` of an experiment, always as its files are now."""

import builtins
import functools
import importlib
import importlib.machinery
import importlib.util
import linecache
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fmuloop._support.errors import InputError, suggest
from fmuloop._support.files import digest
from fmuloop.blocks.api import Block
from fmuloop.blocks.instances import class_with_values, is_block, is_block_class
from fmuloop.blocks.tracebacks import describe, is_installed

_PREFIX = "fmuloop_user_"
_lock = threading.RLock()


def load_block_class(reference: str, directory: Path) -> type[Block]:
    """The class that "file.py:Class" or "package.module:Class" names, with paths relative to `directory`.

    For the name of an instance, it is a subclass with the instance's values.
    """
    source, _, class_name = reference.rpartition(":")
    if not source or not class_name.isidentifier():
        raise InputError(
            f'"{reference}" names no class. Write "my_control.py:Class" or "package.module:Class".'
        )
    with _lock:
        module = _load_module(source, directory.absolute())
    found = getattr(module, class_name, None)
    if found is None:
        exported = {name: getattr(module, name) for name in dir(module)}
        blocks = [name for name, value in exported.items() if is_block_class(value) and value is not Block]
        raise InputError(f"{source} has no class {class_name}. {suggest(class_name, blocks)}")
    if is_block(found):
        found = class_with_values(found)
    if not is_block_class(found):
        raise InputError(
            f"{class_name} in {source} is not a block. Write `class {class_name}(fmuloop.Block):`."
        )
    block_class: type[Block] = found
    return block_class


def _load_module(source: str, directory: Path) -> ModuleType:
    file = directory / source if source.endswith(".py") else None
    if file and not file.is_file():
        others = (other.name for other in file.parent.glob("*.py"))
        raise InputError(f"there is no file {file}. {suggest(file.name, others)}")
    if not file and not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f'"{source}" is neither a .py file nor the name of a module.')
    package = _private_package([file.parent, directory] if file else [directory])
    try:
        with _shared_modules.watched():
            if file:
                return _run_file(f"{package.__name__}.{file.stem.replace('.', '_')}", file)
            is_local = _is_neighbour(package, source.partition(".")[0])
            return importlib.import_module(f"{package.__name__}.{source}" if is_local else source)
    except (Exception, SystemExit) as error:
        message = describe(error, plain=isinstance(error, InputError)).replace(f"{package.__name__}.", "")
        raise InputError(f"cannot load {source}: {message}") from error


def _private_package(folders: list[Path]) -> ModuleType:
    """An empty package for the files in `folders`, so that no names clash and each load is fresh."""
    name = _PREFIX + digest(*map(str, folders))[:12]
    for loaded in [loaded for loaded in list(sys.modules) if loaded.startswith(name)]:
        del sys.modules[loaded]
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = list(dict.fromkeys(map(str, folders)))
    if _PrivateFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PrivateFinder)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name]


def _run_file(name: str, file: Path) -> ModuleType:
    loader = _PrivateLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _locate(name: str, folders: Sequence[str]) -> Path | None:
    """The source of a module or package; or else a plain folder, which is a namespace package."""
    places = [Path(folder, name) for folder in folders]
    sources = (file for place in places for file in (place / "__init__.py", place.with_name(f"{name}.py")))
    return next(filter(Path.is_file, sources), None) or next(filter(Path.is_dir, places), None)


def _is_neighbour(package: ModuleType, name: str, importer: str = "") -> bool:
    found = _locate(name, package.__path__)
    if found is None or name in ("fmuloop", "fmuloop_controllers") or str(found) == importer:
        return False  # the last: a file named control.py that imports the library `control`
    return found.is_file() or (name not in sys.modules and importlib.util.find_spec(name) is None)


class _PrivateFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        found = _locate(name.rpartition(".")[2], path) if path and name.startswith(_PREFIX) else None
        if found is None or found.is_dir():
            return None
        return importlib.util.spec_from_file_location(name, found, loader=_PrivateLoader(name, str(found)))


class _PrivateLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Never from a .pyc: that misses an edit which keeps the size and falls in the same second.
        linecache.cache.pop(self.path, None)
        return _compile(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        package = sys.modules[self.name.partition(".")[0]]

        def import_neighbours_first(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            if level == 0 and _is_neighbour(package, name.partition(".")[0], self.path):
                return builtins.__import__(name, {"__package__": package.__name__}, None, fromlist, 1)
            return builtins.__import__(name, globals, locals, fromlist, level)

        vars(module)["__builtins__"] = {**vars(builtins), "__import__": import_neighbours_first}
        super().exec_module(module)


@functools.lru_cache(maxsize=256)
def _compile(source: bytes, filename: str) -> CodeType:
    if b"\0" in source:
        raise InputError(f"{filename} is not UTF-8 text. Save it as UTF-8")
    return compile(source, filename, "exec", dont_inherit=True)


class _SharedModules:
    """Modules that a controller imports from elsewhere on `sys.path`, unless they are installed.

    They keep their own names. If one is edited, all are imported again, as any may hold values from it.
    """

    def __init__(self) -> None:
        self._sources: dict[str, tuple[Path, bytes]] = {}

    @contextmanager
    def watched(self) -> Iterator[None]:
        if any(not path.is_file() or path.read_bytes() != source for path, source in self._sources.values()):
            for name in self._sources:
                sys.modules.pop(name, None)
            self._sources.clear()
            importlib.invalidate_caches()
        place = sys.meta_path.index(importlib.machinery.PathFinder)
        sys.meta_path.insert(place, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.origin and spec.origin.endswith(".py") and not is_installed(spec.origin):
            self._sources[name] = Path(spec.origin), Path(spec.origin).read_bytes()
            spec.loader = _CheckedLoader(name, spec.origin)
        return spec


class _CheckedLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        linecache.cache.pop(self.path, None)
        compiled = Path(importlib.util.cache_from_source(self.path))
        if compiled.exists() and compiled.stat().st_mtime_ns <= Path(self.path).stat().st_ctime_ns:
            return _compile(self.get_data(self.path), self.path)
        return super().get_code(fullname)


_shared_modules = _SharedModules()
