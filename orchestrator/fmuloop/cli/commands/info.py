from typing import Annotated

from typer import Argument

from fmuloop.cli import options


def info(
    subject: Annotated[
        str,
        Argument(
            help="An .fmu, an .ssp, an experiment or a study, a library plant, or a block as FILE.py:Class."
        ),
    ],
    fidelity: options.Fidelity = None,
) -> None:
    """Show what something holds: its ports, parameters and units, and its problems."""
    from fmuloop.cli.overview.subjects import describe
    from fmuloop.cli.tables import show_table

    for section in describe(subject, fidelity):
        if not section.headings:
            print(*filter(None, [section.title, *(": ".join(row) for row in section.rows)]), "", sep="\n")
        elif section.rows:
            show_table(*section)
