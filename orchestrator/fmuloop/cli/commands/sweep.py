from typing import Annotated, Literal

from typer import Exit, Option

from fmuloop.cli import options, parallel_options


def sweep(
    experiment: options.ExperimentName,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="PATH=VALUES",
            help="A,B,C or LOW:HIGH:COUNT; or, to draw from, LOW:HIGH or normal:MEAN:STD. A range may end in "
            ":log. Repeatable.",
        ),
    ] = None,
    samples: Annotated[int | None, Option(metavar="N", help="How many sets of values to draw.")] = None,
    method: Annotated[
        Literal["sobol", "random"] | None, Option(help="How to draw.", show_default="sobol")
    ] = None,
    seed: parallel_options.Seed = None,
    fidelity: options.Fidelity = None,
    variant: options.Variants = None,
    scenario: options.Scenarios = None,
    assignments: options.Assignments = None,
    traces: Annotated[bool | None, Option(help="Keep each case's rows, in DIR/traces.")] = None,
    checks: Annotated[
        bool | None, Option(help="Judge each case by the metrics' limits.", show_default="yes")
    ] = None,
    workers: parallel_options.Workers = None,
    scheduler: parallel_options.Scheduler = None,
    engine: options.EngineName = "auto",
    out: options.Out = None,
    report: options.Report = True,
    fresh: Annotated[bool, Option("--fresh", help="Run every case again, in place of resuming.")] = False,
    time_limit: parallel_options.TimeLimit = 600.0,
    timeout: options.Timeout = 60.0,
) -> None:
    """Run an experiment over grids, lists or samples of its values, on all cores or a Dask cluster."""
    from fmuloop.description.overrides import parse_assignments
    from fmuloop.studies.experiment import Experiment
    from fmuloop.studies.sweep.api import run_sweep
    from fmuloop.studies.sweep.axes import parse_axes

    loaded = Experiment.load(experiment)
    directory = options.result_folder(out, f"{loaded.name}_sweep")
    result = run_sweep(
        loaded,
        parse_axes(vary or []),
        samples=samples,
        method=method,
        seed=seed,
        scenario=scenario,
        variant=variant,
        fidelity=fidelity,
        set=parse_assignments(assignments or []),
        traces=traces,
        checks=checks,
        out=directory,
        fresh=fresh,
        workers=workers,
        scheduler=scheduler,
        engine=engine,
        time_limit=time_limit,
        hang_timeout=timeout,
        report=report,
        command=options.command_line(),
    )
    from fmuloop.cli.sweep_tables import show_sweep

    show_sweep(result)
    if not result.passed:
        raise Exit(1)
