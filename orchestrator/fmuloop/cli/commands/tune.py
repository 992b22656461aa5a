from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option

from fmuloop.cli.options import Seed, study_command
from fmuloop.studies.runner.settings import ParallelOptions

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment


@study_command(ParallelOptions)
def tune(
    experiment: "Experiment",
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
    seed: Seed = None,
    **options: Any,
) -> None:
    """Find the values that minimise a cost made of metrics, and write them as a variant."""
    from fmuloop.cli.sweep_tables import show_tuning
    from fmuloop.studies.axes import parse_axes
    from fmuloop.studies.tuning import api
    from fmuloop.studies.tuning.goal import parse_limits

    options |= {"scenario": scenario, "variant": variant}
    result = api.tune(
        experiment,
        parse_axes(vary or []),
        cost=cost,
        limits=parse_limits(limit) if limit else None,
        holdout=holdout,
        budget=budget,
        method=method,
        seed=seed,
        **options,
    )
    show_tuning(result.record, options["out"])
    if not result.passed:
        raise Exit(1)
