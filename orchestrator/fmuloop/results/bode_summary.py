"""A frequency response, as summary.json holds it."""

from fmuloop.results.records import Record


class Margins(Record):
    """Frequencies are in Hz. A figure is None where no two reliable points have it between them."""

    phase_margin: float | None = None
    """In degrees; of several crossovers, the one nearest to instability."""
    gain_crossover: float | None = None
    gain_margin: float | None = None
    """In dB; negative where it is a fall in gain that makes the loop unstable."""
    phase_crossover: float | None = None
    delay_margin: float | None = None
    peak_sensitivity: float | None = None
    """The largest 1 / |1 + L|."""
    bandwidth: float | None = None
    """Of a closed-loop response: where it first falls 3 dB below its value at the lowest frequency."""
    peak_gain: float | None = None
    """In dB."""
    peak_frequency: float | None = None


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
    def is_complete(self) -> bool:
        return None not in self.gain


class BodeSummary(Record):
    at: dict[str, float]
    response: str | None
    """None for the loop gain."""
    runs: dict[str, Response]
