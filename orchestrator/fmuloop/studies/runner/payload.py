"""All that a cluster's worker needs to run the cases, with no shared disk and no OpenModelica."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest
from fmuloop.studies.runner.context import Choice, JobContext
from fmuloop.studies.runner.preflight import Preflight, own_modules

MAX_BYTES = 10**9


@dataclass(frozen=True)
class ClusterPayload:
    files: dict[str, bytes]
    """By their full paths on the client."""
    import_roots: list[str]
    bench_and_choices: bytes
    time_limit: float
    hang_timeout: float

    def unpack(self) -> tuple[JobContext, list[Choice]]:
        """The bench with its files in this machine's cache, and a case of each kind. Extends `sys.path`."""
        mirror = cached("shipped", digest(*self.files, *self.files.values()), self._write)
        sys.path[:0] = [f"{mirror}{root}" for root in self.import_roots]
        bench, choices = cloudpickle.loads(self.bench_and_choices)
        bench.experiment.directory = Path(f"{mirror}{bench.experiment.directory}")
        bench.experiment.directory.mkdir(parents=True, exist_ok=True)
        built = {key: Path(f"{mirror}{file}") for key, file in bench.built.items()}
        return replace(bench, built=built, mirror=str(mirror)), choices

    def _write(self, mirror: Path) -> None:
        mirror.mkdir()
        for name, content in self.files.items():
            file = Path(f"{mirror}{name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


def pack(bench: JobContext, survey: Preflight, time_limit: float, hang_timeout: float) -> ClusterPayload:
    files = [*survey.files, *bench.built.values()]
    if (size := sum(file.stat().st_size for file in set(files))) > MAX_BYTES:
        raise InputError(
            f"the experiment's files hold {size / 1e9:.1f} GB, and at most {MAX_BYTES / 1e9:g} GB are "
            "sent to a cluster. Shorten its signal files, or run it locally."
        )
    roots = (Path(root).absolute() for root in sys.path)
    return ClusterPayload(
        {str(file): file.read_bytes() for file in files},
        [str(root) for root in roots if any(file.is_relative_to(root) for file in survey.files)],
        pickled((bench, [layout.choice for layout in survey.layouts])),
        time_limit,
        hang_timeout,
    )


def pickled(value: Any) -> bytes:
    """With the code of the user's own classes, which a worker could not import."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = {sys.modules[name] for name in own_modules() if name not in registered}
    modules = {module for module in modules if module.__name__ in sys.modules}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for name in {module.__name__ for module in modules}:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
