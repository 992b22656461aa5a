from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fmuloop.cli.options import study_command
from fmuloop.studies.runner.settings import CompareOptions

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment


@study_command(CompareOptions)
def compare(
    experiment: "Experiment",
    fidelity: Annotated[
        list[str] | None,
        Option(metavar="LEVEL", help="Repeatable; the first is the reference.", show_default="all"),
    ] = None,
    **options: Any,
) -> None:
    """Run an experiment at each fidelity level, and tabulate the differences and the cost."""
    from fmuloop.cli.tables import conclude

    conclude(experiment.compare(fidelity or (), **options, supervised=True).summary, options["out"])
