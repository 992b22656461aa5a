"""The block diagram, drawn from the connections.

Components stand in one row in the order of the signal flow. Signals enter from above, neighbours are joined
directly, and feedback and all other connections run in lanes below, so no line ever crosses a block.
"""

import unicodedata
from dataclasses import dataclass
from html import escape

from fmuloop.results.report.wording import duration, short_list
from fmuloop.results.summary import ComponentSummary, RunSummary

BOX_HEIGHT = 68
LINE_HEIGHT = 15
LANE_HEIGHT = 24
LETTER_WIDTH = 7
MAX_LABEL_LENGTH = 28
MAX_LINES = 4
MIN_SCALE = 0.6

_FILLS = {"controller": "#e8f1f8", "plant": "#fdf2e3", "sensor": "#f2f2f2"}


@dataclass
class _Box:
    name: str
    component: ComponentSummary
    signals: list[str]
    left: float = 0
    width: float = 0

    @property
    def lines(self) -> list[str]:
        model, period = self.component.model.rpartition(":")[2], self.component.sample_time
        return [self.name, model, self.component.fidelity or (duration(period) if period else "")]


def block_diagram(run: RunSummary) -> str:
    """An SVG element."""
    signals: dict[str, list[str]] = {name: [] for name in run.components}
    wires: dict[tuple[str, str], list[str]] = {}
    for destination, source in run.connections.items():
        origin, _, port = source.partition(".")
        if port and origin in run.components:
            wires.setdefault((origin, destination.partition(".")[0]), []).append(port)
        else:
            signals[destination.partition(".")[0]].append(source)
    boxes = [
        _Box(name, run.components[name], _stack(signals[name])) for name in _flow_order(run, list(wires))
    ]
    place = {box.name: index for index, box in enumerate(boxes)}
    links = {(place[origin], place[end]): ports for (origin, end), ports in wires.items()}
    direct = {origin: _stack(ports) for (origin, end), ports in links.items() if end == origin + 1}
    routed = {link: ports for link, ports in links.items() if link[1] != link[0] + 1}

    parts, x = [], 2.0
    for index, box in enumerate(boxes):
        lanes = sum(link.count(index) for link in routed)
        box.left, box.width = x, max(_width([*box.lines, *box.signals]) + 26, 104, 16 * (lanes + 1))
        parts += _box(box)
        x += box.width
        gap = max(_width(direct.get(index, [])) + 30, 44)
        if index in direct:
            parts.append(_arrow(f"M{x},{BOX_HEIGHT / 2}h{gap}"))
            parts += _stacked_text(direct[index], x + gap / 2 - 3, BOX_HEIGHT / 2 - 7)
        x += gap
    lanes_drawn, depth = _lanes(boxes, routed)
    top = -max(38 + LINE_HEIGHT * len(box.signals) if box.signals else 34 for box in boxes)
    width, height = boxes[-1].left + boxes[-1].width + 2, depth + 8 - top
    return (
        f'<svg role="img" aria-label="Block diagram" viewBox="0 {top} {width} {height}" font-size="12.5" '
        f'text-anchor="middle" style="max-width: {1.1 * width:.0f}px; '
        f'min-width: {MIN_SCALE * width:.0f}px">'
        '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" '
        f'orient="auto"><path d="M0,0.5L8,4L0,7.5z" fill="#333"/></marker>'
        f"{''.join(parts + lanes_drawn)}</svg>"
    )


def _flow_order(run: RunSummary, wires: list[tuple[str, str]]) -> list[str]:
    """Each plant after whatever drives it. Loops are cut at the plants' outputs, whose sensors follow."""
    order: list[str] = []
    seen: set[str] = set()
    plants = [name for name, component in run.components.items() if component.kind == "plant"]
    feedback = [end for origin, end in wires if origin in plants and run.components[end].kind == "sensor"]

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for origin, end in wires:
                if end == name and origin not in plants and origin not in feedback:
                    visit(origin)
            order.append(name)

    for name in [*plants, *feedback, *run.components]:
        visit(name)
    return order


def _lanes(boxes: list[_Box], routed: dict[tuple[int, int], list[str]]) -> tuple[list[str], float]:
    """The connections that run below the row, and how far down they reach."""
    shortest_first = sorted(routed, key=lambda link: abs(link[0] - link[1]))

    def foot(index: int, link: tuple[int, int], end: int) -> float:
        # Short links take the outer feet and the upper lanes, so nested loops do not cross.
        def rank(foot: tuple[tuple[int, int], int]) -> tuple[bool, int, int]:
            reach = foot[0][1 - foot[1]] - index
            return reach > 0, -reach, shortest_first.index(foot[0]) * (-1 if reach > 0 else 1)

        feet = sorted(
            ((other, side) for other in routed for side in (0, 1) if other[side] == index), key=rank
        )
        return boxes[index].left + boxes[index].width * (feet.index((link, end)) + 1) / (len(feet) + 1)

    parts = []
    taken: list[tuple[float, float, int]] = []
    for link in shortest_first:
        start, stop = foot(link[0], link, 0), foot(link[1], link, 1)
        left, right = sorted((start, stop))
        lane = 1 + max((lane for low, high, lane in taken if low <= right and left <= high), default=0)
        taken.append((left, right, lane))
        y = BOX_HEIGHT + 8 + LANE_HEIGHT * lane
        label = _clipped(", ".join(short_list(routed[link])), max(int((right - left) / LETTER_WIDTH), 4))
        parts += [_arrow(f"M{start:.1f},{BOX_HEIGHT}V{y}H{stop:.1f}V{BOX_HEIGHT}")]
        parts += _stacked_text([label], (left + right) / 2, y - 6)
    return parts, BOX_HEIGHT + 8 + LANE_HEIGHT * max((lane for *_, lane in taken), default=0)


def _box(box: _Box) -> list[str]:
    centre = box.left + box.width / 2
    styles = ['font-weight="600" font-size="13.5"', "", 'fill="#5c5c5c"']
    parts = [
        f'<rect x="{box.left}" width="{box.width}" height="{BOX_HEIGHT}" rx="3" stroke="#333" '
        f'fill="{_FILLS[box.component.kind]}"/>',
        *(
            f'<text x="{centre}" y="{21 + 17 * row}" {style}>{escape(_clipped(line))}</text>'
            for row, (line, style) in enumerate(zip(box.lines, styles, strict=True))
        ),
    ]
    if box.signals:
        parts += [_arrow(f"M{centre},-28V0"), *_stacked_text(box.signals, centre, -34)]
    return parts


def _arrow(path: str) -> str:
    return f'<path d="{path}" fill="none" stroke="#333" stroke-width="1.2" marker-end="url(#arrow)"/>'


def _stacked_text(lines: list[str], centre: float, bottom: float) -> list[str]:
    return [
        f'<text x="{centre:.1f}" y="{bottom - LINE_HEIGHT * row}">{escape(line)}</text>'
        for row, line in enumerate(reversed(lines))
    ]


def _stack(names: list[str]) -> list[str]:
    lines = [_clipped(name) for name in short_list(names)]
    return (
        lines
        if len(lines) <= MAX_LINES
        else [*lines[: MAX_LINES - 1], f"and {len(lines) - MAX_LINES + 1} more"]
    )


def _clipped(text: str, longest: int = MAX_LABEL_LENGTH) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _width(lines: list[str]) -> int:
    letters = (
        sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in _clipped(line)) for line in lines
    )
    return LETTER_WIDTH * max(letters, default=0)
