"""The `[signals]` table."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fmuloop.description.base import Quantity, Table, exactly_one

SHAPES = ("value", "steps", "ramp", "sine", "chirp", "noise", "file")

Points = Annotated[list[tuple[Quantity, Quantity]], Field(min_length=1)]


class Wave(Table):
    offset: Quantity = 0.0
    start: Quantity | None = None
    stop: Quantity | None = None


class Sine(Wave):
    amplitude: Quantity
    frequency: Quantity
    phase: Quantity = 0.0


class Chirp(Wave):
    amplitude: Quantity
    start_frequency: Quantity
    stop_frequency: Quantity
    logarithmic: bool = False


class Noise(Wave):
    std: Quantity
    seed: Annotated[int, Field(ge=0)] | None = None
    sample_time: Quantity | None = None


class SignalTerm(Table):
    value: Quantity | None = None
    steps: Points | None = None
    ramp: Points | None = None
    sine: Sine | None = None
    chirp: Chirp | None = None
    noise: Noise | None = None
    file: Path | None = None
    unit: str | None = None
    hold: bool = False
    """Plants too get it only at the samples, and hold it in between."""
    column: str | None = None
    interpolation: Literal["hold", "linear"] = "hold"
    time_column: str | None = None
    time_unit: str | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        exactly_one(self, SHAPES)
        if self.file and not self.column:
            raise ValueError('name the column to read, as in column = "speed".')
        file_keys = {"column", "interpolation", "time_column", "time_unit", "decimal"}
        if not self.file and (stray := sorted(file_keys & self.model_fields_set)):
            raise ValueError(f"{stray[0]} applies only to a file. Remove it.")
        return self


def _as_terms(signal: Any) -> Any:
    terms = signal if isinstance(signal, list) else [signal]
    return [term if isinstance(term, dict) else {"value": term} for term in terms]


# A constant, one shape, or a list of them, which are added.
Signal = Annotated[list[SignalTerm], BeforeValidator(_as_terms), Field(min_length=1)]
