"""A frequency response, as summary.json holds it."""

from fmuloop.results.summary import Record
from fmuloop.studies.frequency.margins import Margins

RESPONSE = "response.csv"


class Response(Record):
    """Of one run. The gain, in dB, and the phase, in degrees, are None where they cannot be trusted."""

    scenario: str | None
    variant: str | None
    start: float
    amplitude: float
    unit: str
    response_unit: str
    frequency: list[float]
    gain: list[float | None]
    phase: list[float | None]
    distortion: list[float | None]
    margins: Margins
    warnings: list[str]

    @property
    def is_whole(self) -> bool:
        return None not in self.gain


class BodeSummary(Record):
    at: dict[str, float]
    response: str | None
    """None for the loop gain."""
    runs: dict[str, Response]
