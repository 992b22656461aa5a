from typing import Annotated, Literal

from typer import Exit, Option

from fmuloop.cli import options, parallel_options


def tune(
    experiment: options.ExperimentName,
    vary: Annotated[
        list[str] | None, Option(metavar="PATH=LOW:HIGH", help="A range, which may end in :log. Repeatable.")
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="METRIC[=WEIGHT]", help="A term of the cost; repeatable.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(metavar="METRIC<=VALUE", help="Or >=. Repeatable.", show_default="the metrics' own checks"),
    ] = None,
    scenario: Annotated[list[str] | None, Option(metavar="NAME", help="Tune on this; repeatable.")] = None,
    holdout: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only report on this; repeatable.", show_default="the rest"),
    ] = None,
    variant: Annotated[list[str] | None, Option(metavar="NAME", help="Tune this; repeatable.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="Trials for each variant.", show_default="200")
    ] = None,
    method: Annotated[
        Literal["differential_evolution", "nelder_mead"] | None,
        Option(help="The first searches the whole range; the second, from the present values."),
    ] = None,
    seed: parallel_options.Seed = None,
    fidelity: options.Fidelity = None,
    assignments: options.Assignments = None,
    workers: parallel_options.Workers = None,
    scheduler: parallel_options.Scheduler = None,
    engine: options.EngineName = "auto",
    out: options.Out = None,
    report: options.Report = True,
    time_limit: parallel_options.TimeLimit = 600.0,
    timeout: options.Timeout = 60.0,
) -> None:
    """Find the values that minimise a cost made of metrics, and write them as a variant."""
    from fmuloop.cli.sweep_tables import show_tuning
    from fmuloop.description.overrides import parse_assignments
    from fmuloop.studies.experiment import Experiment
    from fmuloop.studies.sweep.axes import parse_axes
    from fmuloop.studies.tuning import api
    from fmuloop.studies.tuning.goal import parse_limits

    loaded = Experiment.load(experiment)
    directory = options.result_folder(out, f"{loaded.name}_tune")
    result = api.tune(
        loaded,
        parse_axes(vary or []),
        cost=cost,
        limits=parse_limits(limit) if limit else None,
        scenario=scenario,
        holdout=holdout,
        variant=variant,
        budget=budget,
        method=method,
        seed=seed,
        fidelity=fidelity,
        set=parse_assignments(assignments or []),
        out=directory,
        workers=workers,
        scheduler=scheduler,
        engine=engine,
        time_limit=time_limit,
        hang_timeout=timeout,
        report=report,
        command=options.command_line(),
    )
    show_tuning(result.record, directory)
    if not result.passed:
        raise Exit(1)
