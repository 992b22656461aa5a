"""The `[plants]`, `[controllers]` and `[sensors]` tables."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fmuloop.description.base import Name, Quantity, Table, exactly_one

PLANT_SOURCES = ("model", "fmu", "modelica")
CONTROLLER_SOURCES = ("block", "fmu")
MAX_DELAY = 1_000_000


def _whole_samples(delay: Any) -> Any:
    if isinstance(delay, str) or (isinstance(delay, float) and delay % 1):
        raise ValueError(f"a delay is a whole number of samples, such as 1, but this is {delay!r}.")
    return delay


Delay = Annotated[int, BeforeValidator(_whole_samples), Field(ge=0, le=MAX_DELAY)]
Interface = Literal["model_exchange", "co_simulation"]
# The duty port that a user connects, and the FMU's input for it: one gate, or an upper and a lower one.
Gates = Annotated[
    dict[str, str | tuple[str, str]],
    BeforeValidator(lambda gates: {name: name for name in gates} if isinstance(gates, list) else gates),
]


class PlantLevel(Table):
    """A model of a plant: the only one, or one of its fidelity levels."""

    fmu: Path | None = None
    modelica: Path | None = None
    class_name: str | None = None
    libraries: list[str] = Field(default_factory=list)
    modulator: Gates = Field(default_factory=dict)
    interface: Interface | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.check_source()
        if self.modelica and not self.class_name:
            raise ValueError('name the model to build, as in class_name = "Plant".')
        return self

    def check_source(self) -> None:
        exactly_one(self, ("fmu", "modelica"))


class PlantTable(PlantLevel):
    model: str | None = None
    fidelity: str | None = None
    levels: dict[Name, PlantLevel] = Field(default_factory=dict)
    sample_time: Quantity | None = None
    max_step: Quantity | None = None

    def check_source(self) -> None:
        if not self.levels:
            exactly_one(self, PLANT_SOURCES)
        elif self.fmu or self.modelica:
            raise ValueError("with levels, each level names its own fmu or modelica. Move it into a level.")


class ControllerTable(Table):
    block: Any = None
    """As in "file.py:Class" or "package.module:Class"; from Python, also a block's class or an instance."""
    fmu: Path | None = None
    interface: Interface | None = None
    sample_time: Quantity | None = None
    delay: Delay = 0
    parameters: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        exactly_one(self, CONTROLLER_SOURCES)
        return self


class SensorTable(Table):
    at: Annotated[
        list[str], BeforeValidator(lambda at: [at] if isinstance(at, str) else at), Field(min_length=1)
    ]
    """The inputs that get the measured value in place of the true one."""
    filter: Quantity = 0.0
    gain_error: Quantity = 0.0
    offset: Quantity = 0.0
    noise: Quantity = 0.0
    seed: Annotated[int, Field(ge=0)] | None = None
    quantisation: Quantity = 0.0
    encoder: Annotated[int, Field(gt=0)] | None = None
    """Counts a revolution."""
    inject: str | None = None
    """A signal that is added to the measured value."""
    sample_time: Quantity | None = None
    delay: Delay = 0
