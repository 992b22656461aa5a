"""CSV files that are safe to open in a spreadsheet: text stays text, and never becomes a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

# Where the separator is a semicolon or a tab, a cell starts after each of those too.
_CELL_START = r"(^|[;\t\r\n])"
_RISKY = re.compile(rf"""{_CELL_START}(?=[ "]*[=+\-@'＝＋－＠])""")
_LOOKS_NUMERIC = re.compile(r"[ .]*\d[\d .,:/eE%+-]*")
_GUARD = re.compile(rf"{_CELL_START}'")


def guarded(text: str) -> str:
    """With the apostrophe by which spreadsheets know text."""
    return f"'{text}" if _LOOKS_NUMERIC.fullmatch(text) else _RISKY.sub(r"\1'", text)


def unguarded(text: str) -> str:
    return _GUARD.sub(r"\1", text)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    # Without the byte-order mark, Excel would misread every letter past ASCII.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guarded, header))
        writer.writerows([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
