"""The experiment that a file stands for: a TOML file says it, and an FMU has a default one."""

from pathlib import Path

from fmuloop.description.loading import read_document
from fmuloop.description.overrides import Document

DEFAULT_DURATION, DEFAULT_ROWS = 1.0, 500


def open_document(path: Path) -> tuple[Document, Path]:
    """The document, and the folder to which its paths are relative."""
    if path.suffix.lower() == ".fmu" or path.is_dir():
        return default_experiment(path), path.absolute().parent
    return read_document(path), path.absolute().parent


def default_experiment(path: Path) -> Document:
    from fmuloop.fmu.model import open_fmu

    description = open_fmu(path).description

    def declared(attribute: str) -> float:
        return float(getattr(description.defaultExperiment, attribute, None) or 0)

    start = declared("startTime")
    stop = declared("stopTime") or start + DEFAULT_DURATION
    return {
        "title": description.modelName,
        "start_time": start,
        "stop_time": stop,
        "sample_time": declared("stepSize") or float(f"{(stop - start) / DEFAULT_ROWS:.3g}"),
        "plants": {"plant": {"fmu": path.absolute().name}},
    }
