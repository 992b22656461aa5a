from typing import TYPE_CHECKING, Any

from fmuloop.cli.options import study_command
from fmuloop.studies.runner.settings import RunOptions

if TYPE_CHECKING:
    from fmuloop.studies.experiment import Experiment


@study_command(RunOptions)
def run(
    experiment: "Experiment",
    **options: Any,
) -> None:
    """Run an experiment: every scenario with every variant."""
    from fmuloop.cli.tables import conclude

    conclude(experiment.run_all(**options, supervised=True).summary, options["out"])
