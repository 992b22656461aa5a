"""The experiment that a file stands for: a TOML file or an SSP says it, and an FMU has a default one."""

from pathlib import Path

from fmuloop.description.experiment import DEFAULT_TOLERANCE
from fmuloop.description.loading import read_document
from fmuloop.description.overrides import Document
from fmuloop.fmi.model import DEFAULT_DURATION, open_fmu, step_for

TIGHTEST_TOLERANCE = 1e-12
MAX_LOCALS_RECORDED = 100


def is_fmu(path: Path) -> bool:
    return path.suffix.lower() == ".fmu" or (path / "modelDescription.xml").is_file()


def open_document(path: Path) -> tuple[Document, Path]:
    """The document, and the folder to which its paths are relative."""
    if is_fmu(path):
        return default_experiment(path), path.resolve().parent
    if path.suffix.lower() in (".ssp", ".ssd") or path.is_dir():
        from fmuloop.description.ssp.experiment import read_ssp

        return read_ssp(path)
    return read_document(path), path.absolute().parent


def default_experiment(path: Path) -> Document:
    model = open_fmu(path)
    start = model.default("startTime") or 0.0
    stop = model.default("stopTime")
    stop = stop if stop is not None and stop > start else start + DEFAULT_DURATION
    document: Document = {
        "title": model.description.modelName or path.stem,
        "start_time": start,
        "stop_time": stop,
        "sample_time": step_for(model, stop - start),
        "tolerance": max(min(model.default("tolerance") or 1, DEFAULT_TOLERANCE), TIGHTEST_TOLERANCE),
        "plants": {"plant": {"fmu": path.resolve().name}},
    }
    variables = model.variables.values()
    if not any(each.causality == "output" and each.dtype is not None for each in variables):
        # Many models declare no outputs, and their result would be empty.
        inner = [each for each in variables if each.causality == "local" and each.dtype is not None]
        document["record"] = [f"plant.{each.name}" for each in inner[:MAX_LOCALS_RECORDED]]
    return document
