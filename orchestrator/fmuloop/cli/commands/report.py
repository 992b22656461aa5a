from pathlib import Path
from typing import Annotated, Literal

import typer

from fmuloop.errors import InputError


def report(
    directory: Annotated[Path, typer.Argument(help="A folder that run, compare or sweep wrote.")],
    figures: Annotated[
        Literal["svg", "pdf", "png"] | None, typer.Option(help="Also save the figures, in this format.")
    ] = None,
) -> None:
    """Rebuild report.html from stored results, without simulating."""
    from fmuloop.results.folder import load_summary, locked

    kind = load_summary(directory).kind
    with locked(directory):
        if kind == "sweep":
            from fmuloop.sweep.report import write_sweep_report

            if figures:
                raise InputError("--figures applies to the results of run and compare.")
            print(write_sweep_report(directory))
            return

        from fmuloop.report.page import write_report

        print(write_report(directory))
        if figures:
            from fmuloop.report.static import save_figures

            print(*save_figures(directory, figures), sep="\n")
