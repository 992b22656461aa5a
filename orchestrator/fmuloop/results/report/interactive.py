"""A `Figure` as plotly.js draws it. Plotly's Python side is slow to import and adds nothing here."""

import base64
import html
import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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

Json = dict[str, Any]

_AXIS = {
    "showline": True,
    "mirror": True,
    "linecolor": "#888",
    "gridcolor": "#e9e9e9",
    "zeroline": False,
    "ticks": "outside",
    "ticklen": 3,
    "exponentformat": "e",
    "minexponent": 5,
    "hoverformat": ".6~g",
}

# Plotly would put small digits at the minor ticks, and each decade's label on a second line.
_LOG_TICKS = {"minorloglabels": "complete", "tickformat": ".6~g"}


def plotly_script() -> str:
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def plots(figure: Figure) -> list[Json]:
    """The arguments of `Plotly.newPlot` for each panel."""
    return [
        {
            "data": [_trace(mark) for mark in panel.marks],
            "layout": _layout(figure, panel),
            "link": figure.link,
        }
        for panel in figure.panels
    ]


def _text(text: str) -> str:
    """Plotly reads tags in any label."""
    return html.escape(text, quote=False).replace("\n", "<br>")


def _array(values: ArrayLike) -> Any:
    array = np.asarray(values)
    if array.dtype.kind == "U":
        return [_text(name) for name in array.tolist()]
    array = np.where(np.isfinite(array := array.astype("<f8")), array, np.nan)
    with np.errstate(over="ignore"):
        single = array.astype("<f4")
    # Half the bytes, wherever that moves no point by a millionth of the axis.
    extent = (
        np.fmax.reduce(array, None, initial=-np.inf) / 2 - np.fmin.reduce(array, None, initial=np.inf) / 2
    )
    packed = array if (np.abs(single - array) > 1e-6 * extent).any() else single
    shape = ",".join(map(str, array.shape))
    return {
        "dtype": packed.dtype.str[1:],
        "bdata": base64.b64encode(packed.tobytes()).decode(),
        "shape": shape,
    }


def _trace(mark: Mark | HeatMap) -> Json:
    trace: Json = {"x": _array(mark.x), "y": _array(mark.y)}
    if isinstance(mark, HeatMap):
        bar = {"title": {"text": _text(mark.z_label), "side": "right"}, "thickness": 14}
        return trace | {
            "type": "heatmap",
            "z": _array(mark.z),
            "colorscale": "Viridis",
            "colorbar": bar,
            "name": "",
        }
    trace |= {"name": _text(mark.label), "meta": mark.label, "marker": {"color": mark.colour, "size": 6}}
    if isinstance(mark, Bars):
        return trace | {
            "type": "bar",
            "width": mark.width,
            "marker": {"color": mark.colour, "line": {"width": 0}},
        }
    if isinstance(mark, Line):
        dash = {"dash": "6px,3px", "dot": "2px,2px"}.get(mark.dash, mark.dash)
        line = {"color": mark.colour, "dash": dash, "width": 1 if mark.faint else 1.5 * mark.weight}
        mode = "lines+markers" if mark.markers else "lines"
        return trace | {"mode": mode, "line": line, "opacity": FAINT_OPACITY if mark.faint else 1}
    return trace | {"mode": "markers", "opacity": 0.8}


def _axis(label: str, log: bool, limits: tuple[float, float] | None, values: list[ArrayLike]) -> Json:
    named = any(np.asarray(array).dtype.kind == "U" for array in values)
    kind = "category" if named else "log" if log else "linear"
    extent: Json = {"range": [math.log10(limit) if log else limit for limit in limits]} if limits else {}
    if kind == "log" and values:
        numbers = np.concatenate([np.asarray(array, float).ravel() for array in values])
        positive = numbers[numbers > 0]
        is_crowded = positive.size and 8 < positive.max() / positive.min() < 1e4
        extent |= _LOG_TICKS | ({"dtick": "D2"} if is_crowded else {})  # at 1, 2 and 5
    return (
        _AXIS | extent | {"title": {"text": _text(label), "standoff": 8}, "type": kind, "automargin": named}
    )


def _layout(figure: Figure, panel: Panel) -> Json:
    is_first, is_last = panel is figure.panels[0], panel is figure.panels[-1]
    x_axis = _axis(
        figure.x_label if is_last else "", figure.log_x, figure.x_range, [mark.x for mark in panel.marks]
    )
    bands = [
        {"type": "rect", "x0": band.start, "x1": band.stop, "y0": band.low, "y1": band.high, "layer": "below"}
        | {"fillcolor": band.colour, "opacity": BAND_OPACITY, "line": {"width": 0}}
        for band in panel.bands
    ]
    events = [
        {"type": "line", "x0": event.x, "x1": event.x, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        | {"line": {"color": "#777", "width": 1, "dash": "dot"}}
        for event in figure.events
    ]
    labels = [
        {
            "text": _text(event.label),
            "x": math.log10(event.x) if figure.log_x else event.x,
            "yref": "paper",
            "y": 1,
            "showarrow": False,
        }
        | {"yanchor": "bottom", "font": {"size": 11, "color": NEUTRAL}}
        for event in figure.events
        if event.label and is_first
    ]
    top, bottom = 20 if labels else 6, 44 if is_last else 22
    return {
        "height": top + bottom + {1: 270, 2: 190}.get(len(figure.panels), 150),
        "margin": {"l": 76, "r": 16, "t": top, "b": bottom},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#222"},
        "xaxis": x_axis,
        "yaxis": _axis(
            figure.wrapped(panel.y_label), panel.log_y, panel.y_range, [mark.y for mark in panel.marks]
        ),
        "shapes": bands + events,
        "annotations": labels,
        "showlegend": False,
        "barmode": "overlay",
        "hoverlabel": {"namelength": -1},
    }
