"""The files that a model is built from, and a fingerprint that changes whenever one of them does."""

import os
from collections.abc import Iterator
from pathlib import Path

from fmuloop._support.files import digest

# Reading a library of thousands of files would cost a cached build more than the run itself.
MAX_FILES_READ = 200
MAX_BYTES_READ = 4_000_000


def roots_of(file: Path) -> list[Path]:
    """What a top-level class in `file` can depend on: its package or its file, and its resources."""
    return [file.parent] if file.name == "package.mo" else [file, file.parent / "Resources"]


def files_of(root: Path) -> list[str]:
    """The file itself; or the Modelica files and the resources of a package; or all of any other folder."""
    if not root.is_dir():
        return [str(root)] if root.exists() else []
    return sorted(_walk(str(root), whole=not (root / "package.mo").exists()))


def _walk(folder: str, *, whole: bool) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            if (whole or entry.name.endswith(".mo")) and entry.is_file():
                yield entry.path
        elif whole or entry.name == "Resources":
            yield from _walk(entry.path, whole=True)
        elif os.path.exists(f"{entry.path}/package.mo"):  # noqa: PTH110 (pathlib would double the time)
            yield from _walk(entry.path, whole=False)


def _read(file: str) -> bytes:
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (pathlib would double the time)
        return stream.read()


def fingerprint(root: Path) -> str:
    """By content, so that a copy shares its original's FMU; for a large library, by size and times."""
    files = files_of(root)
    stats = [os.stat(file) for file in files]  # noqa: PTH116
    names = "\0".join(file.removeprefix(str(root)) for file in files)
    if len(files) <= MAX_FILES_READ and sum(stat.st_size for stat in stats) <= MAX_BYTES_READ:
        return digest(os.fsencode(names), *map(_read, files))
    return digest(
        os.fsencode(names), str([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])
    )


def changed_between(root: Path, start_ns: int, end_ns: int) -> bool:
    return any(start_ns <= Path(file).stat().st_ctime_ns <= end_ns for file in files_of(root))
