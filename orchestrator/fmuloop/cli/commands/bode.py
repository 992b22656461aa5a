from typing import Annotated

from typer import Exit, Option

from fmuloop.cli import options, parallel_options


def bode(
    experiment: options.ExperimentName,
    at: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[=WEIGHT]", help="Either end of the connection to inject at. Repeat it for phases."
        ),
    ] = None,
    response: Annotated[
        str | None, Option(metavar="SIGNAL", help="Give this signal's response, in place of the loop gain.")
    ] = None,
    frequencies: Annotated[
        str | None,
        Option(metavar="LOW:HIGH:COUNT", help="Or A,B,C; in Hz.", show_default="up to half the sample rate"),
    ] = None,
    amplitude: Annotated[
        str | None, Option(metavar="VALUE", help="Of the sine.", show_default="0.1 % of the signal's peak")
    ] = None,
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="When the operating point is reached.", show_default="stop_time"),
    ] = None,
    fidelity: options.Fidelity = None,
    variant: options.Variants = None,
    scenario: options.Scenarios = None,
    assignments: options.Assignments = None,
    workers: parallel_options.Workers = None,
    scheduler: parallel_options.Scheduler = None,
    engine: options.EngineName = "auto",
    out: options.Out = None,
    report: options.Report = True,
    time_limit: parallel_options.TimeLimit = 600.0,
    timeout: options.Timeout = 60.0,
) -> None:
    """Measure the running loop's gain and margins, or its closed-loop frequency response."""
    from fmuloop.cli.sweep_tables import show_bode
    from fmuloop.description.overrides import parse_assignments, parse_value
    from fmuloop.studies.experiment import Experiment
    from fmuloop.studies.frequency import api

    loaded = Experiment.load(experiment)
    directory = options.result_folder(out, f"{loaded.name}_bode")
    result = api.bode(
        loaded,
        at,
        response=response,
        frequencies=frequencies,
        amplitude=amplitude and parse_value(amplitude),
        start=start and parse_value(start),
        scenario=scenario,
        variant=variant,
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
    show_bode(result.record, directory)
    if not result.passed:
        raise Exit(1)
