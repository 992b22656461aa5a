from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option

from fmuloop.cli.options import Seed, study_command
from fmuloop.studies.runner.settings import ParallelOptions

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment


@study_command(ParallelOptions)
def sweep(
    experiment: "Experiment",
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
    seed: Seed = None,
    traces: Annotated[bool | None, Option(help="Keep each case's rows, in DIR/traces.")] = None,
    checks: Annotated[
        bool | None, Option(help="Judge each case by the metrics' limits.", show_default="yes")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run every case again, in place of resuming.")] = False,
    **options: Any,
) -> None:
    """Run an experiment over grids, lists or samples of its values, on all cores or a Dask cluster."""
    from fmuloop.studies.axes import parse_axes
    from fmuloop.studies.sweep.api import run_sweep

    own: dict[str, Any] = {
        "samples": samples,
        "method": method,
        "seed": seed,
        "traces": traces,
        "checks": checks,
    }
    result = run_sweep(experiment, parse_axes(vary or []), fresh=fresh, **own, **options)
    from fmuloop.cli.sweep_tables import show_sweep

    show_sweep(result)
    if not result.passed:
        raise Exit(1)
