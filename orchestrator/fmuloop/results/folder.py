"""A result folder. It changes all at once, and only in files that fmuloop wrote and nobody has edited."""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout
from pydantic import ValidationError

from fmuloop._support import keyboard
from fmuloop._support.errors import InputError
from fmuloop._support.files import digest, replacing
from fmuloop.results.rows import NO_ROWS, FileRows
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import FORMAT_VERSION, Kind, Summary

SUMMARY = "summary.json"
PAGE = "report.html"
MANIFEST = ".fmuloop-files.json"
LOCK = ".fmuloop.lock"
STAGING = ".fmuloop-partial"
FINGERPRINT_BYTES = 2**22

Part = TypeVar("Part")


def load_summary(directory: Path) -> Summary:
    path = directory / SUMMARY
    if not path.is_file():
        raise InputError(f"{directory}: there is no {SUMMARY} here. Give the folder that a run wrote.")
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: a newer fmuloop wrote this. Upgrade to open it.")
        return Summary.model_validate(document)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{path}: this is damaged, or not fmuloop's. Run the experiment again.") from None


def load_study(directory: Path, kind: Kind, record: type[Part]) -> tuple[Summary, Part]:
    """The summary of a sweep, a tuning or a frequency response, and the part that only its kind has."""
    summary = load_summary(directory)
    if not isinstance(part := getattr(summary, kind), record):
        raise InputError(f"{directory}: this holds no result of fmuloop {kind}.")
    return summary, part


def runs_of(summary: Summary, directory: Path) -> list[StoredRun]:
    """A run that crashed before its first row has no file."""
    return [
        StoredRun(name, run, FileRows(directory / run.file) if run.file else NO_ROWS)
        for name, run in summary.runs.items()
    ]


def save_summary(directory: Path, summary: Summary) -> None:
    with replacing(directory / SUMMARY) as draft:
        draft.write_text(summary.model_dump_json(indent=1, fallback=_plain), encoding="utf-8")


def _plain(value: object) -> object:
    """What an experiment made in Python may hold, as JSON can."""
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)


def _fingerprint(path: Path) -> str:
    """Both ends and the size: enough to notice an edit, and quick on a file of gigabytes."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(FINGERPRINT_BYTES)
        file.seek(max(len(head), size - FINGERPRINT_BYTES))
        return digest(str(size), head, file.read())


def _manifest(directory: Path) -> dict[str, list[str]]:
    """The fingerprints that each of our files may have; two, while it is being replaced."""
    path = directory / MANIFEST
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _save_manifest(directory: Path, manifest: dict[str, list[str]]) -> None:
    with replacing(directory / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest), encoding="utf-8")


def _is_ours(directory: Path, name: str, manifest: dict[str, list[str]]) -> bool:
    path = directory / name
    is_inside = path.resolve().is_relative_to(directory.resolve())
    return is_inside and path.is_file() and _fingerprint(path) in manifest.get(name, ())


def _require_replaceable(directory: Path, names: Iterable[str]) -> None:
    manifest = _manifest(directory)
    for name in names:
        if (directory / name).exists() and not _is_ours(directory, name, manifest):
            raise InputError(
                f"{directory / name}: fmuloop did not write this file, or it has been edited since, and "
                "would have to replace it. Move it, or choose another folder with --out."
            )


@contextmanager
def owned(directory: Path, name: str) -> Iterator[Path]:
    """As `files.replacing`, for one more file of the result that is in `directory`."""
    _require_replaceable(directory, [name])
    with replacing(directory / name) as draft:
        yield draft
        manifest = _manifest(directory)
        _save_manifest(directory, manifest | {name: [*manifest.get(name, [])[-1:], _fingerprint(draft)]})


@contextmanager
def locked(directory: Path, name: str = LOCK) -> Iterator[None]:
    """Be the only writer of a folder. The lock lies in it, so that it holds between users too."""
    if directory.exists() and not directory.is_dir():
        raise InputError(
            f"{directory}: this is a file, but results need a folder. Choose another with --out."
        )
    lock, is_new = FileLock(directory / name), not directory.exists()
    try:
        lock.acquire(timeout=0)
    except Timeout:
        logging.getLogger("fmuloop").warning(f"Waiting for another run that is writing to {directory}.")
        lock.acquire()
    try:
        yield
    finally:
        if is_new and all(file.match(".fmuloop*.lock") for file in directory.iterdir()):
            shutil.rmtree(directory)
        lock.release()


@contextmanager
def new_result(directory: Path, expected_names: Iterable[str]) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files replace the earlier result in `directory`."""
    with locked(directory):
        _require_replaceable(directory, [SUMMARY, *expected_names])
        staging = directory / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            yield staging
            with keyboard.deferred():
                _publish(staging, directory)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _publish(staging: Path, directory: Path) -> None:
    files = (file for file in staging.rglob("*") if file.is_file() and file.name != MANIFEST)
    new = {file.relative_to(staging).as_posix(): [_fingerprint(file)] for file in files}
    _require_replaceable(directory, new)
    old = _manifest(directory)
    stale = [name for name in old if _is_ours(directory, name, old)]
    _save_manifest(directory, old | {name: old.get(name, [])[-1:] + new[name] for name in new})
    # The summary goes first and returns last, so a folder caught in between never passes for a result.
    for name in sorted(stale, key=lambda name: name != SUMMARY):
        (directory / name).unlink()
    for name in sorted(new, key=lambda name: name == SUMMARY):
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (staging / name).replace(directory / name)
    _save_manifest(directory, new)
