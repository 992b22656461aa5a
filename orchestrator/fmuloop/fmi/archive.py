"""Unpacking an FMU or an SSP into the cache: once for each content, and only if that is safe."""

import errno
import functools
import lzma
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath
from xml.parsers import expat

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest, file_digest

MAX_BYTES = 8 * 10**9
MAX_FILES = 100_000
# Real archives shrink ten times or so; deflate cannot pass about a thousand.
MAX_RATIO, RATIO_APPLIES_FROM = 100, 10**8
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError, RuntimeError, OSError)
# The system's errors that are the archive's fault, unlike a full disk: bad offsets, and impossible names.
_DAMAGE_NUMBERS = (None, errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def unpack(path: Path) -> Path:
    """The cached folder with the contents of a zip file or of a folder. Its name is their digest."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        name = digest(*(part for file in files for part in (str(file.relative_to(path)), _digest(file))))
        return cached("unpacked", name, lambda draft: shutil.copytree(path, draft))
    if not path.is_file():
        raise InputError("there is no such file. Check the path, which is relative to the experiment file.")
    return cached("unpacked", _digest(path)[:32], lambda draft: _extract(path, draft))


def _digest(file: Path) -> str:
    status = file.stat()
    return _remembered_digest(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _remembered_digest(file: Path, version: tuple[int, ...]) -> str:
    return file_digest(file)


def _extract(path: Path, target: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_entries(archive.infolist(), path.stat().st_size)
            target.mkdir()
            for entry in archive.infolist():
                entry.filename = entry.filename.replace("\\", "/")  # as some Windows tools write them
                archive.extract(entry, target)
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in _DAMAGE_NUMBERS:
            raise
        raise InputError(f"this is not a whole, readable zip archive ({error}). Get a new copy.") from None


def allowed_size(packed_bytes: int) -> int:
    return min(MAX_BYTES, max(RATIO_APPLIES_FROM, MAX_RATIO * packed_bytes))


def declared_size(path: Path) -> int:
    """What an archive would unpack to; zero for what `unpack` would copy or refuse."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    except _DAMAGE:
        return 0


def _check_entries(entries: list[zipfile.ZipInfo], packed_bytes: int) -> None:
    size = sum(entry.file_size for entry in entries)
    if len(entries) > MAX_FILES or size > allowed_size(packed_bytes):
        raise InputError(
            f"it would unpack to {size:,} bytes in {len(entries):,} files, like a zip bomb. "
            "If you trust it, unpack it yourself and give the folder."
        )
    for entry in entries:
        name = PurePosixPath(entry.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or PureWindowsPath(entry.filename).drive:
            raise InputError(f"the path {entry.filename!r} escapes the archive. Do not use this file.")


def check_xml(file: Path) -> dict[str, str]:
    """Refuse XML that is malformed or declares entities. Return the attributes of its top element."""
    top: dict[str, str] = {}

    def keep(_: str, attributes: dict[str, str]) -> None:
        top.update(attributes)
        parser.StartElementHandler = None

    def refuse(*_: object) -> None:
        raise InputError(f"{file.name} has a DOCTYPE, which can declare XML entities. Do not use this file.")

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = refuse, keep
    try:
        with file.open("rb") as stream:
            parser.ParseFile(stream)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError, IsADirectoryError) as error:
        raise InputError(f"{file.name} is not well-formed XML ({error}). Export it again.") from None
    return top
