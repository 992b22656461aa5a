from typing import Annotated

from typer import Option

from fmuloop.cli import options


def compare(
    experiment: options.ExperimentName,
    fidelity: Annotated[
        list[str] | None,
        Option(metavar="LEVEL", help="Repeatable; the first is the reference.", show_default="all"),
    ] = None,
    variant: options.Variants = None,
    scenario: options.Scenarios = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    format: options.Format = "parquet",
    report: options.Report = True,
    figures: options.Figures = None,
    timeout: options.Timeout = 60.0,
) -> None:
    """Run an experiment at each fidelity level, and tabulate the differences and the cost."""
    from fmuloop.cli.tables import conclude
    from fmuloop.description.overrides import parse_assignments
    from fmuloop.studies.experiment import Experiment

    loaded = Experiment.load(experiment)
    directory = options.result_folder(out, f"{loaded.name}_compare")
    results = loaded.compare(
        fidelity or (),
        scenario=scenario,
        variant=variant,
        set=parse_assignments(assignments or []),
        out=directory,
        format=format,
        report=report,
        figures=figures,
        supervised=True,
        hang_timeout=timeout,
        command=options.command_line(),
    )
    conclude(results.summary, directory)
