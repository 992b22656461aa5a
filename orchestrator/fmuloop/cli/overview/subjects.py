"""What kind of thing a name stands for."""

from pathlib import Path

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.blocks.loading import load_block_class
from fmuloop.cli.overview.block import describe_block
from fmuloop.cli.overview.experiment import describe_experiment
from fmuloop.cli.overview.fmu import describe_fmu, describe_plant
from fmuloop.cli.overview.section import Section
from fmuloop.description.loading import studies
from fmuloop.description.opening import is_fmu
from fmuloop.fmi.model import open_fmu
from fmuloop.studies.experiment import Experiment
from fmuloop.toolchain.library import FAMILIES


def describe(subject: str, fidelity: str | None = None) -> list[Section]:
    path = Path(subject)
    if subject in FAMILIES and not path.is_file():
        return describe_plant(subject, fidelity)
    if fidelity:
        raise InputError(f"--fidelity applies only to a library plant. {suggest(subject, FAMILIES)}")
    if is_fmu(path):
        with located(subject):
            return describe_fmu(open_fmu(path))
    if ":" in subject and not path.exists():
        return describe_block(load_block_class(subject, Path.cwd()))
    if path.suffix == ".py":
        raise InputError(f"{subject}: name the block in it too, as in {subject}:Controller.")
    try:
        return describe_experiment(Experiment.load(subject))
    except InputError:
        if path.exists() or path.suffix or subject in studies():
            raise
        advice = suggest(subject, [*FAMILIES, *studies()])
        raise InputError(f"{subject}: there is no such file, study or library plant. {advice}") from None
