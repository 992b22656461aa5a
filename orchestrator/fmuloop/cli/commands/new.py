import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def new(
    name: Annotated[
        Path | None, Argument(help="Writes NAME.toml and NAME_controller.py.", show_default="the FMU's name")
    ] = None,
    fmu: Annotated[Path | None, Option(metavar="X.fmu", help="Wire the controller to this plant.")] = None,
) -> None:
    """Write an experiment and a controller to start from. Overwrites nothing."""
    from fmuloop.cli.scaffold import write_starter

    experiment, controller = write_starter(name or Path(fmu.resolve().stem if fmu else "experiment"), fmu)
    print(f"Wrote {experiment} and {controller}. Next: fmuloop run {shlex.quote(str(experiment))}")
