"""The page that every report is poured into: one offline file, with its styles, contents, tables and figures.

    overview = Section("Overview", [Verdict("All 40 cases ran.", good=True), Text(notes)])
    results = Section("Results", [figure, Table("The worst cases", ["case", "overshoot"], rows)])
    Page(directory, title, [overview, results]).write()

Sections nest. Sections, figures and tables are numbered as they appear. Every string is escaped, so a
user's text can go anywhere; only `Drawing.svg` is markup.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from fmuloop.results.folder import PAGE, locked, owned
from fmuloop.results.formats import FigureFormat
from fmuloop.results.report import interactive
from fmuloop.results.report.figure import Figure

if TYPE_CHECKING:
    import jinja2


@dataclass(frozen=True)
class Text:
    """Paragraphs parted by empty lines. Indented lines and paragraphs of equations keep their layout."""

    text: str

    def parts(self) -> Iterator[tuple[bool, str]]:
        """Each part, after whether it keeps its layout."""
        for paragraph in re.split(r"\n\s*\n", self.text.strip("\n").expandtabs(4)):
            lines = paragraph.rstrip().splitlines()
            # Formatters take the indent off equations and aligned columns that end a docstring.
            laid_out = sum(bool(re.search(r"= |\w {2,}\S", line)) for line in lines)
            if 2 * laid_out > len(lines) and lines[-1][-1] not in ".:。":
                yield True, textwrap.dedent("\n".join(lines))
            elif paragraph.startswith("- "):
                yield from ((False, item) for item in re.split(r"\n(?=- )", paragraph))
            else:
                for indented, group in groupby(lines, lambda line: line.startswith("  ")):
                    yield indented, textwrap.dedent("\n".join(group))


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Verdict:
    headline: str
    good: bool | None
    """None where nothing was judged."""
    details: Sequence[str] = ()


@dataclass(frozen=True)
class TableCell:
    text: str
    style: Literal["", "number", "good", "bad", "code"] = ""
    note: str = ""
    """In small print after the text."""
    colour: str = ""
    """Of a swatch before the text, to match a figure's lines."""


Row: TypeAlias = list[str | TableCell]


@dataclass(frozen=True)
class PageTable:
    """A row with an empty first cell continues the row above it. A row of one string is a subheading."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | TableCell]]

    def columns(self) -> list[tuple[int, str, bool]]:
        """The index and heading of each column that holds anything, and whether it holds numbers."""
        full = (row for row in self.rows if len(row) == len(self.headings))
        return [
            (index, heading, any(isinstance(cell, TableCell) and cell.style == "number" for cell in cells))
            for index, (heading, *cells) in enumerate(zip(self.headings, *full, strict=True))
            if any(cell.text or cell.note if isinstance(cell, TableCell) else cell for cell in cells)
        ]


@dataclass(frozen=True)
class Drawing:
    caption: str
    svg: str


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence["Block"]


Block: TypeAlias = PageSection | Text | Code | Bullets | Verdict | PageTable | Drawing | Figure


@dataclass(frozen=True)
class Page:
    """A report that is ready to be written into its result folder."""

    directory: Path
    title: str
    sections: Sequence[PageSection]
    subtitle: str = ""

    def write(self, *, page: bool = True, figures: FigureFormat | None = None) -> list[Path]:
        """Write report.html, and each figure as a file if a format is given."""
        with locked(self.directory):
            paths = [self._write_page()] if page else []
            if figures:
                from fmuloop.results.report.static import save

                paths += save(self.directory, list(_figures_in(self.sections)), figures)
        return paths

    def _write_page(self) -> Path:
        text = template("page.html").render(vars(self), plotly=interactive.plotly_script())
        with owned(self.directory, PAGE) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")
        return self.directory / PAGE


def _figures_in(blocks: Sequence[Block]) -> Iterator[Figure]:
    for block in blocks:
        if isinstance(block, PageSection):
            yield from _figures_in(block.blocks)
        elif isinstance(block, Figure):
            yield block


@cache
def template(name: str) -> "jinja2.Template":
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "plots": interactive.plots}
    return environment.get_template(name)
