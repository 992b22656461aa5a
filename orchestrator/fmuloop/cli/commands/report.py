from pathlib import Path
from typing import Annotated

import typer

from fmuloop.cli import options


def report(
    directory: Annotated[Path, typer.Argument(help="A folder that run, compare, sweep, tune or bode wrote.")],
    figures: options.Figures = None,
) -> None:
    """Rebuild report.html from stored results, without simulating."""
    from fmuloop.results.folder import load_summary
    from fmuloop.studies.reports import write_report

    print(*write_report(directory, load_summary(directory).kind, figures=figures), sep="\n")
