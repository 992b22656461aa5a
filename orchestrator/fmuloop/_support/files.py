"""Where fmuloop keeps things, and how it writes them so that no reader ever sees half a file."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]
# A wheel carries the Modelica sources and the studies inside the package; a checkout has them at its top.
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent.parent
MODELICA_LIBRARY = _DATA / "modelica" / "FmuLoop"
STUDIES = _DATA / "experiments"


def cache_root() -> Path:
    return Path(os.environ.get("FMULOOP_CACHE") or platformdirs.user_cache_path("fmuloop")).absolute()


def digest(*parts: str | bytes) -> str:
    """A name for some content; the boundaries between the parts count."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hasher.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = str(target)  # it would name nothing, or the source of a copy
        raise
    finally:
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def pack(folder: Path, target: Path) -> None:
    """A zip archive with no times in it, so that the same contents give the same bytes."""
    import zipfile

    with replacing(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            entry.external_attr = file.stat().st_mode << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)


def cached(kind: str, name: str, make: Callable[[Path], object]) -> Path:
    """The cache entry `kind/name`. If it is missing, one process makes it while the others wait."""
    entry = cache_root() / kind / name
    if not entry.exists():
        from filelock import FileLock

        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_name(f".{name}.lock")):
            if not entry.exists():
                for left_by_a_kill in entry.parent.glob(f".{name}.*.partial"):
                    _remove(left_by_a_kill)
                with replacing(entry) as draft:
                    make(draft)
    return entry
