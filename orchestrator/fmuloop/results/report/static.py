"""Figures for papers and notebooks, drawn with Matplotlib."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.ft2font import FT2Font

from fmuloop.results.folder import owned
from fmuloop.results.formats import FigureFormat
from fmuloop.results.report.figure import (
    BAND_OPACITY,
    FAINT_OPACITY,
    NEUTRAL,
    Bars,
    Figure,
    HeatMap,
    Line,
    Mark,
    Panel,
)
from fmuloop.results.report.plots import study_figures
from fmuloop.results.report.study import Study
from fmuloop.results.run import StoredRun

WIDTH = 6.5
"""Inches: the text width of a page."""
DOTS_PER_INCH = 200
LETTERS_PER_LEGEND_ROW = 105

_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.usetex": False,
}


def plot_runs(
    runs: Sequence[StoredRun], signals: Sequence[str] | None = None
) -> list[matplotlib.figure.Figure]:
    """The report's figures, or one of the named signals for each scenario. `pyplot.show` shows them."""
    from matplotlib import pyplot

    by_scenario = study_figures(Study(runs), signals)
    figures = [figure for group in by_scenario.values() for figure in group]
    with matplotlib.rc_context({"figure.max_open_warning": 0}):
        return [draw(figure, pyplot.figure(), titled=True) for figure in figures]


def save(directory: Path, figures: Sequence[Figure], format: FigureFormat) -> list[Path]:
    """Write the figures into the result folder's figures/, numbered in order."""
    names = []
    for number, figure in enumerate(figures, 1):
        words = re.sub(r"[\W_]+", "-", figure.name or figure.caption).lower()[:48].strip("-")
        names.append(f"figures/{number:02}-{words}.{format}")
        # Journals refuse Type 3 fonts, but Type 42 suits only TrueType, which most CJK fonts are not.
        font_type = 3 if _extra_fonts(figure) else 42
        with (
            owned(directory, names[-1]) as draft,
            matplotlib.rc_context(_STYLE | {"pdf.fonttype": font_type}),
        ):
            draw(figure).savefig(draft, format=format, dpi=DOTS_PER_INCH)
    return [directory / name for name in names]


def draw(
    figure: Figure, canvas: matplotlib.figure.Figure | None = None, *, titled: bool = False
) -> matplotlib.figure.Figure:
    """A paper sets its own caption, so it is drawn only if `titled`."""
    if canvas is None:
        canvas = FigureCanvasAgg(matplotlib.figure.Figure()).figure
    fonts = [*matplotlib.rcParams["font.family"], *_extra_fonts(figure)]
    with matplotlib.rc_context(_STYLE | {"font.family": fonts}):
        count = len(figure.panels)
        canvas.set_size_inches(WIDTH, 0.7 + count * {1: 2.4, 2: 1.7}.get(count, 1.4))
        canvas.set_layout_engine("constrained")
        column = canvas.subplots(count, sharex=True, squeeze=False)[:, 0]
        for axes, panel, legend in zip(column, figure.panels, figure.legends(), strict=True):
            artists = _draw_panel(axes, panel, figure)
            has_labels = axes is column[0] and any(event.label for event in figure.events)
            if legend:
                axes.legend(
                    [artists[label] for label in legend],
                    [_text(label) for label in legend],
                    loc="lower left",
                    bbox_to_anchor=(0, 1),
                    borderaxespad=1.3 if has_labels else 0.1,
                    borderpad=0.1,
                    columnspacing=1.2,
                    ncols=_legend_columns([len(label) + 8 for label in legend]),
                )
        for event in figure.events:
            column[0].annotate(
                _text(event.label),
                (event.x, 1),
                (0, 2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="center",
                va="bottom",
                size=7.5,
                color=NEUTRAL,
            )
        column[-1].set_xlabel(_text(figure.x_label))
        if figure.x_range:
            column[-1].set_xlim(figure.x_range)
        canvas.align_ylabels()
        if titled:
            canvas.suptitle(_text(figure.caption), wrap=True, size=9)
    return canvas


def _legend_columns(widths: list[int]) -> int:
    return (
        len(widths)
        if sum(widths) <= LETTERS_PER_LEGEND_ROW
        else max(1, LETTERS_PER_LEGEND_ROW // max(widths))
    )


def _text(text: str) -> str:
    """Between dollar signs Matplotlib would typeset mathematics."""
    return text.replace("$", r"\$")


def _draw_panel(axes: Axes, panel: Panel, figure: Figure) -> dict[str, Artist]:
    artists = {}
    for mark in panel.marks:
        if isinstance(mark, HeatMap):
            mesh = axes.pcolormesh(_array(mark.x), _array(mark.y), _array(mark.z), shading="nearest")
            axes.figure.colorbar(mesh, label=_text(mark.z_label))
        else:
            artists[mark.label] = _draw_mark(axes, mark)
            axes.grid(visible=True)
    for band in panel.bands:
        artists[band.label] = axes.fill_between(
            [band.start, band.stop], band.low, band.high, color=band.colour, alpha=BAND_OPACITY, linewidth=0
        )
    for event in figure.events:
        axes.axvline(event.x, color="#777777", linewidth=0.7, linestyle=":", zorder=1)
    if figure.log_x:
        axes.set_xscale("log")
    if panel.log_y:
        axes.set_yscale("log")
    if panel.y_range:
        axes.set_ylim(panel.y_range)
    axes.set_ylabel(_text(figure.wrapped(panel.y_label)))
    return artists


def _array(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind == "U":
        return [_text(name) for name in array.tolist()]
    # The last rows of a run that diverged would overflow the axis.
    return np.where(np.abs(array := array.astype(float)) < 1e300, array, np.nan)


def _draw_mark(axes: Axes, mark: Mark) -> Artist:
    x, y = _array(mark.x), _array(mark.y)
    if isinstance(mark, Bars):
        bar: Artist = axes.bar(x, y, mark.width, color=mark.colour)[0]
        return bar
    if isinstance(mark, Line):
        width, alpha = (0.6, FAINT_OPACITY) if mark.faint else (mark.weight, 1)
        style = _DASHES[mark.dash] + ("o" if mark.markers else "")
        return axes.plot(x, y, style, color=mark.colour, markersize=3, linewidth=width, alpha=alpha)[0]
    return axes.plot(x, y, "o", color=mark.colour, markersize=3, alpha=0.8)[0]


def _extra_fonts(figure: Figure) -> list[str]:
    """Installed fonts for whichever letters the user's own font lacks."""
    texts = [figure.caption, figure.x_label, *(event.label for event in figure.events)]
    for panel in figure.panels:
        texts += [
            panel.y_label,
            *panel.legend,
            *(mark.z_label for mark in panel.marks if isinstance(mark, HeatMap)),
        ]
    own = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = frozenset(
        letter for letter in "".join(texts) if letter.isprintable() and not own.get_char_index(ord(letter))
    )
    return _fonts_with(missing)


@cache
def _fonts_with(letters: frozenset[str]) -> list[str]:
    families = []
    # Matplotlib's own list of fonts is a cache, which misses any installed since.
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first) if letters else []:
        try:
            font = FT2Font(path)
            if found := {letter for letter in letters if font.get_char_index(ord(letter))}:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                letters -= found
        except (RuntimeError, OSError):  # a bitmap font, or an unreadable file
            continue
        if not letters:
            break
    return families


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "Sans" not in path, bool(re.search("Bold|Italic|Oblique|Mono", path)), path
