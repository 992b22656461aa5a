"""All that a cluster's worker needs to run the cases, with no shared disk and no OpenModelica."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest
from fmuloop.studies.runner.context import JobContext
from fmuloop.studies.runner.executors.pickling import CodePickler
from fmuloop.studies.runner.preflight import Preflight, check_case
from fmuloop.studies.runner.settings import Settings

MAX_BYTES = 10**9


@dataclass(frozen=True)
class ClusterPayload:
    files: dict[str, bytes]
    """By their full paths on the client."""
    import_roots: list[str]
    context: bytes
    setup_jobs: list[bytes]
    """They set up one case of each kind, which compiles its blocks."""
    time_limit: float
    hang_timeout: float

    def write_files(self) -> Path:
        """Return the folder in this machine's cache that mirrors the client's file system."""
        return cached("shipped", digest(*self.files, *self.files.values()), self._write)

    def _write(self, mirror: Path) -> None:
        mirror.mkdir()
        for name, content in self.files.items():
            file = Path(f"{mirror}{name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    def context_loader(self, mirror: Path) -> Callable[[], JobContext]:
        return partial(_load_context, self.context, self.import_roots, mirror)


def _load_context(pickled: bytes, import_roots: list[str], mirror: Path) -> JobContext:
    sys.path[:0] = [f"{mirror}{root}" for root in import_roots]
    context: JobContext = pickle.loads(pickled)
    context.experiment.directory = Path(f"{mirror}{context.experiment.directory}")
    context.experiment.directory.mkdir(parents=True, exist_ok=True)
    built = {key: Path(f"{mirror}{file}") for key, file in context.built.items()}
    return replace(context, built=built, mirror=str(mirror))


def pack(context: JobContext, preflight: Preflight, settings: Settings) -> ClusterPayload:
    files = [*preflight.files, *context.built.values()]
    if (size := sum(file.stat().st_size for file in set(files))) > MAX_BYTES:
        raise InputError(
            f"the experiment's files hold {size / 1e9:.1f} GB, and at most {MAX_BYTES / 1e9:g} GB are "
            "sent to a cluster. Shorten its signal files, or run it locally."
        )
    roots, pickler = (Path(root).absolute() for root in sys.path), CodePickler()
    payload = ClusterPayload(
        {str(file): file.read_bytes() for file in files},
        [str(root) for root in roots if any(file.is_relative_to(root) for file in preflight.files)],
        pickler.dumps(context),
        [pickler.dumps(partial(check_case, preview.choice)) for preview in preflight.previews],
        settings.time_limit,
        settings.hang_timeout,
    )
    preflight.require_unchanged()
    return payload
