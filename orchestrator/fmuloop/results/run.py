"""One run: its summary together with its rows."""

from dataclasses import dataclass

from fmuloop.results.rows import Rows
from fmuloop.results.summary import RunSummary


@dataclass(frozen=True)
class StoredRun:
    name: str
    summary: RunSummary
    rows: Rows
