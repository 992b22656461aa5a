from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from fmuloop.cli.options import study_command
from fmuloop.studies.runner.settings import ParallelOptions

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment


@study_command(ParallelOptions)
def bode(
    experiment: "Experiment",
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
    **options: Any,
) -> None:
    """Measure the running loop's gain and margins, or its closed-loop frequency response."""
    from fmuloop.cli.sweep_tables import show_bode
    from fmuloop.description.overrides import parse_value
    from fmuloop.studies.frequency import api

    result = api.bode(
        experiment,
        at,
        response=response,
        frequencies=frequencies,
        amplitude=amplitude and parse_value(amplitude),
        start=start and parse_value(start),
        **options,
    )
    show_bode(result.record, options["out"])
    if not result.passed:
        raise Exit(1)
