"""The report of each kind of study."""

import pkgutil
from pathlib import Path

from fmuloop.results.formats import FigureFormat
from fmuloop.results.summary import Kind

# By name, because importing a report takes longer than most runs.
_PAGES = {
    **dict.fromkeys(["run", "compare"], "fmuloop.results.report.page:run_page"),
    "sweep": "fmuloop.studies.sweep.report:sweep_page",
    "tune": "fmuloop.studies.tuning.report:tuning_page",
    "bode": "fmuloop.studies.frequency.report:bode_page",
}


def write_report(
    directory: Path, kind: Kind, *, page: bool = True, figures: FigureFormat | None = None
) -> list[Path]:
    """Build it from the result folder alone, and return the files that were written."""
    return list(pkgutil.resolve_name(_PAGES[kind])(directory).write(page=page, figures=figures))
