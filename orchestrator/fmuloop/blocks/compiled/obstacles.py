"""From Numba's long error messages to a list of reasons, each with the user's line."""

import re
from collections.abc import Iterable
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from fmuloop.blocks.compiled.typing_checks import READ_ONLY
from fmuloop.blocks.compiled.values import CLOSE, OPEN
from fmuloop.blocks.tracebacks import quote

_MAX_REASON_LENGTH = 160


class Obstacle(NamedTuple):
    file: str
    line: int
    reason: str


def listing(obstacles: Iterable[Obstacle]) -> str:
    lines = [f"{reason}, at {quote(file, line)}" for file, line, reason in sorted(set(obstacles))]
    return lines[0] if len(lines) == 1 else "\n  - ".join([f"it has {len(lines)} obstacles:", *lines])


def line_of(error: Exception, code: CodeType) -> int:
    loc = getattr(error, "loc", None)
    if loc and loc.filename == code.co_filename:
        return int(loc.line)
    file = re.escape(Path(code.co_filename).name)
    mention = re.search(rf'{file}(?:", line | \()(\d+)', str(error))
    return int(mention[1] if mention else code.co_firstlineno)


def reason_of(error: Exception) -> str:
    text = re.sub(r"\x1b\[\d+m|#\d+| Raised from .*", "", str(error))
    if ours := re.search(f"{OPEN}([^{OPEN}]*?){CLOSE}", text):
        return ours[1]
    if call := re.search(r">>> (.*)", text):
        is_read_only = call[1].startswith(("setitem(readonly", "static_setitem(readonly"))
        return READ_ONLY if is_read_only else f"Numba has no {call[1][:_MAX_REASON_LENGTH]}"
    lines = (
        line.strip() for line in text.splitlines() if not line.startswith(("Failed in ", "- Resolution"))
    )
    return next(filter(None, lines), type(error).__name__)[:_MAX_REASON_LENGTH].rstrip(".")
