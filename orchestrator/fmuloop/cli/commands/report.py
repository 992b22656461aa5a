import pkgutil
from pathlib import Path
from typing import Annotated, Literal

import typer

_PAGES = {
    "sweep": "fmuloop.sweep.report:sweep_page",
    "tune": "fmuloop.tuning.report:tuning_page",
    "bode": "fmuloop.frequency.report:bode_page",
}


def report(
    directory: Annotated[Path, typer.Argument(help="A folder that run, compare, sweep, tune or bode wrote.")],
    figures: Annotated[
        Literal["svg", "pdf", "png"] | None, typer.Option(help="Also save the figures, in this format.")
    ] = None,
) -> None:
    """Rebuild report.html from stored results, without simulating."""
    from fmuloop.results.folder import load_summary, locked

    kind = load_summary(directory).kind
    with locked(directory):
        if kind in _PAGES:
            page = pkgutil.resolve_name(_PAGES[kind])(directory)
            print(page.write())
            if figures:
                from fmuloop.report.static import save

                print(*save(directory, page.figures(), figures), sep="\n")
            return

        from fmuloop.report.page import write_report

        print(write_report(directory))
        if figures:
            from fmuloop.report.static import save_figures

            print(*save_figures(directory, figures), sep="\n")
