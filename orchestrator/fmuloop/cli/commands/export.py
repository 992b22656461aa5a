from pathlib import Path
from typing import Annotated

from typer import Option

from fmuloop.cli import options


def export(
    experiment: options.ExperimentName,
    out: Annotated[Path, Option(metavar="X.fmu|X.ssp", help="The file to write.")],
    controller: Annotated[str | None, Option(metavar="NAME", help="Export this controller.")] = None,
    plant: Annotated[str | None, Option(metavar="NAME", help="Export this plant.")] = None,
    fmi_version: Annotated[int, Option(min=2, max=3, help="Of exported controllers and signals.")] = 2,
    fidelity: options.Fidelity = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Apply this variant.")] = None,
    scenario: Annotated[str | None, Option(metavar="NAME", help="Apply this scenario.")] = None,
    assignments: options.Assignments = None,
) -> None:
    """Export a controller or a plant as an FMU, or the whole experiment as an SSP."""
    from fmuloop.description.overrides import parse_assignments
    from fmuloop.exports import exporting
    from fmuloop.studies.experiment import Experiment

    exporting.export(
        Experiment.load(experiment),
        out,
        controller=controller,
        plant=plant,
        fmi_version=fmi_version,
        scenario=scenario,
        variant=variant,
        fidelity=fidelity,
        set=parse_assignments(assignments or []),
    )
    print(out)
