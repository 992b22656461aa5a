"""The experiment file as a whole, and the messages for what is wrong with it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from fmuloop._support.errors import InputError
from fmuloop.description.base import Name, Quantity, Table, UnknownKeyError, flatten
from fmuloop.description.components import ControllerTable, PlantTable, SensorTable
from fmuloop.description.metrics import Metric
from fmuloop.description.report import Report
from fmuloop.description.signals import Signal

FORMAT_VERSION = 1
DEFAULT_TOLERANCE, MIN_TOLERANCE = 1e-6, 1e-13

Model = TypeVar("Model", bound=BaseModel)


def _one_source(source: Any) -> Any:
    if isinstance(source, list):
        raise ValueError("this input is driven twice, but can have only one source. Keep one.")
    if isinstance(source, int | float):
        raise ValueError(
            f"a source is a name. Put the number under [signals], as in level = {source}, and name that."
        )
    return source


Connections = Annotated[
    dict[str, Annotated[str, BeforeValidator(_one_source)]],
    BeforeValidator(lambda table: flatten(table) if isinstance(table, Mapping) else table),
]


class Scaling(Table):
    """An input gets gain * source + offset, once the source is in the input's unit."""

    gain: float = 1.0
    offset: float = 0.0
    convert_units: bool = True


class FineRecording(Table):
    interval: Quantity
    start: Quantity | None = None
    stop: Quantity | None = None


class Description(Table):
    format_version: int = FORMAT_VERSION
    title: str = ""
    start_time: Quantity = 0.0
    stop_time: Quantity
    sample_time: Quantity
    tolerance: Annotated[float, Field(ge=MIN_TOLERANCE, le=1e-2)] = DEFAULT_TOLERANCE
    record: list[str] | None = None
    record_interval: Quantity | None = None
    record_fine: FineRecording | None = None
    plants: dict[Name, PlantTable] = Field(default_factory=dict)
    controllers: dict[Name, ControllerTable] = Field(default_factory=dict)
    sensors: dict[Name, SensorTable] = Field(default_factory=dict)
    signals: dict[Name, Signal] = Field(default_factory=dict)
    connections: Connections = Field(default_factory=dict)
    scaling: dict[str, Scaling] = Field(default_factory=dict)
    metrics: dict[str, Metric] = Field(default_factory=dict)
    report: Report | None = None
    scenarios: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    variants: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    # Validated by the commands of these names.
    sweep: dict[str, Any] | None = None
    tune: dict[str, Any] | None = None
    bode: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        owners = {"time": "the time column"}
        for table in ("plants", "controllers", "sensors", "signals"):
            for name in getattr(self, table):
                if name in owners:
                    raise ValueError(f"{table}.{name}: {owners[name]} has this name already. Rename one.")
                owners[name] = f"{table}.{name}"
        if len(owners) == 1:
            raise ValueError("there is nothing to run. Add a table such as [plants.motor].")
        return self


def validate(model: type[Model], document: Any) -> Model:
    """Validate a table, and raise its first problem as one message that starts with the key's path."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error")
        path = _written_path(document, problem["loc"], is_missing=problem["type"] == "missing")
        if isinstance(cause, UnknownKeyError):
            path.append(cause.key)
        if problem["type"] == "missing":
            text = "this is missing. Add it."
        elif cause:
            text = str(cause)
        else:
            expected = problem["msg"].replace("Input should be", "expected").replace("dictionary", "table")
            text = f"{expected.split(' or instance of')[0]}, but got {problem['input']!r}."
        raise InputError(f"{'.'.join(path)}: {text}" if path else text) from None


def _written_path(document: Any, location: tuple[int | str, ...], *, is_missing: bool) -> list[str]:
    """Pydantic's location without the steps that the user never wrote, such as the members of a union."""
    path = []
    for position, step in enumerate(location):
        in_list = isinstance(document, list) and isinstance(step, int) and step < len(document)
        if in_list or (isinstance(document, Mapping) and step in document):
            document = document[step]
            path.append(str(step))
        elif is_missing and position == len(location) - 1:
            path.append(str(step))
    return path
