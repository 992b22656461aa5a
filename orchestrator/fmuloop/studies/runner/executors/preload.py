"""What a fork server loads once, so that each worker does not."""

import fmuloop.results.writers
import fmuloop.studies.experiment  # noqa: F401
from fmuloop.description.experiment import Description, validate
from fmuloop.simulation.master.entry import master_loop
from fmuloop.studies.runner import measuring  # noqa: F401


def preload() -> None:
    validate(Description, {"stop_time": 1, "sample_time": 1, "signals": {"one": 1}})  # builds the validators
    master_loop()
