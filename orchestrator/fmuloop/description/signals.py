"""The `[signals]` table."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fmuloop._support.files import digest
from fmuloop.description.base import Quantity, Table, exactly_one

SHAPES = ("value", "steps", "ramp", "sine", "chirp", "noise", "file", "series", "function")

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


def is_series(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def describe_python_signal(value: Any) -> str:
    """A Series or a function, with a hash of its content: a sweep must not resume after that has changed."""
    import cloudpickle

    if is_series(value):
        hashes = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy().tobytes()
        return f"Series of {len(value):,} rows #{digest(hashes, repr((value.name, value.index.name)))[:12]}"
    name = getattr(value, "__name__", type(value).__name__)
    try:
        return f"function {name} #{digest(cloudpickle.dumps(value))[:12]}"
    except (pickle.PicklingError, TypeError, ValueError):
        return f"function {name}"  # it cannot go to a worker either


def _series(value: Any) -> Any:
    if not is_series(value):
        raise ValueError(f"expected a pandas Series, but got a {type(value).__name__}.")
    return value


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f'"{name}" is no encoding. Try "utf-8", "utf-16", "gbk" or "cp1252".') from None
    return name


class SignalTerm(Table):
    value: Quantity | None = None
    steps: Points | None = None
    ramp: Points | None = None
    sine: Sine | None = None
    chirp: Chirp | None = None
    noise: Noise | None = None
    file: Path | None = None
    series: Annotated[Any, AfterValidator(_series)] = None
    function: Callable[[float], Any] | None = None
    unit: str | None = None
    hold: bool = False
    """Plants too get it only at the samples, and hold it in between."""
    column: str | None = None
    interpolation: Literal["hold", "linear"] = "hold"
    time_column: str | None = None
    time_unit: str | None = None
    time_shift: Quantity | None = None
    """Added to the times; or "start", which puts the first row at the start of the run."""
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        exactly_one(self, SHAPES)
        if self.file and not self.column:
            raise ValueError('name the column to read, as in column = "speed".')
        file_keys = {"column", "time_column", "decimal", "encoding", "sheet"}
        if self.series is None:
            file_keys |= {"interpolation", "time_unit", "time_shift"}
        if not self.file and (stray := sorted(file_keys & self.model_fields_set)):
            raise ValueError(f"{stray[0]} applies only to a file. Remove it.")
        return self


def _as_terms(signal: Any) -> Any:
    terms = signal if isinstance(signal, list) else [signal]
    return [term if isinstance(term, dict) else {_shape_of(term): term} for term in terms]


def _shape_of(term: Any) -> str:
    return "series" if is_series(term) else "function" if callable(term) else "value"


# A constant, one shape, or a list of them, which are added.
Signal = Annotated[list[SignalTerm], BeforeValidator(_as_terms), Field(min_length=1)]
