"""The arguments that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

ExperimentName = Annotated[
    str,
    Argument(metavar="EXPERIMENT", help="An experiment file, an .fmu, an .ssp, or a shipped study's name."),
]
Fidelity = Annotated[str | None, Option(metavar="LEVEL", help="The plants' fidelity level.")]
Variants = Annotated[list[str] | None, Option("--variant", metavar="NAME", help="Run only this; repeatable.")]
Scenarios = Annotated[
    list[str] | None, Option("--scenario", metavar="NAME", help="Run only this; repeatable.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Change a value of the experiment; repeatable."),
]
EngineName = Annotated[
    Literal["auto", "compiled", "python"],
    Option(help="python interprets every block; compiled refuses to interpret any."),
]
Out = Annotated[Path | None, Option(metavar="DIR", help="The result folder.", show_default="results/NAME")]
Report = Annotated[bool, Option(help="Write report.html.")]
Format = Annotated[Literal["parquet", "csv", "mat"], Option(help="The format of the rows.")]
Figures = Annotated[
    Literal["svg", "pdf", "png"] | None, Option(help="Also save the report's figures as files.")
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.1, help="How long one call into an FMU or a block may take.")
]


def command_line() -> str:
    return shlex.join(["fmuloop", *sys.argv[1:]])


def result_folder(out: Path | None, name: str) -> Path:
    return out or Path("results", name)
