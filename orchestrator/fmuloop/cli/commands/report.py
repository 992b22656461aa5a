import pkgutil
from pathlib import Path
from typing import Annotated

import typer

from fmuloop.cli import options

_PAGES = {
    **dict.fromkeys(["run", "compare"], "fmuloop.results.report.page:run_page"),
    "sweep": "fmuloop.studies.sweep.report:sweep_page",
    "tune": "fmuloop.studies.tuning.report:tuning_page",
    "bode": "fmuloop.studies.frequency.report:bode_page",
}


def report(
    directory: Annotated[Path, typer.Argument(help="A folder that run, compare, sweep, tune or bode wrote.")],
    figures: options.Figures = None,
) -> None:
    """Rebuild report.html from stored results, without simulating."""
    from fmuloop.results.folder import load_summary

    page = pkgutil.resolve_name(_PAGES[load_summary(directory).kind])(directory)
    print(*page.write(figures=figures), sep="\n")
