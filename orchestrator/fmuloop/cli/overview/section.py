"""One part of an overview."""

from collections.abc import Sequence
from typing import Any, NamedTuple

MAX_VALUE_LENGTH = 60


class Section(NamedTuple):
    title: str
    headings: Sequence[str]
    """With none, each row is a line of text."""
    rows: Sequence[Sequence[str]]


def facts(title: str, values: dict[str, str | None]) -> Section:
    return Section(title, (), [(key, value) for key, value in values.items() if value])


def shown(value: Any) -> str:
    """A value as an experiment file spells it, cut short if it is long."""
    if isinstance(value, float):
        return f"{value:.10g}"
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
