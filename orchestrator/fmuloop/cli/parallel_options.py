"""The arguments that sweep, tune and bode share."""

from typing import Annotated

from typer import Option

Workers = Annotated[int | None, Option(metavar="N", help="Local processes.", show_default="one a core")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
TimeLimit = Annotated[float, Option(metavar="SECONDS", help="How long one case may take.")]
Seed = Annotated[
    int | None, Option(metavar="N", help="The same seed draws the same values.", show_default="0")
]
