from typing import Annotated

from typer import Option

from fmuloop.cli import options


def run(
    experiment: options.ExperimentName,
    fidelity: options.Fidelity = None,
    variant: options.Variants = None,
    scenario: options.Scenarios = None,
    assignments: options.Assignments = None,
    engine: options.EngineName = "auto",
    out: options.Out = None,
    format: options.Format = "parquet",
    report: options.Report = True,
    figures: options.Figures = None,
    verify: Annotated[
        bool, Option("--verify", help="Rerun at a tighter tolerance, and say what moved.")
    ] = False,
    timeout: options.Timeout = 60.0,
) -> None:
    """Run an experiment: every scenario with every variant."""
    from fmuloop.cli.tables import conclude
    from fmuloop.description.overrides import parse_assignments
    from fmuloop.studies.experiment import Experiment

    loaded = Experiment.load(experiment)
    directory = options.result_folder(out, loaded.name)
    results = loaded.run_all(
        scenario=scenario,
        variant=variant,
        fidelity=fidelity,
        set=parse_assignments(assignments or []),
        out=directory,
        engine=engine,
        format=format,
        report=report,
        figures=figures,
        verify=verify,
        supervised=True,
        hang_timeout=timeout,
        command=options.command_line(),
    )
    conclude(results.summary, directory)
