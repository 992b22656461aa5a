"""What every table of an experiment file has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainValidator, model_validator

from fmuloop.errors import suggest


class UnknownKeyError(ValueError):
    def __init__(self, key: str, choices: list[str]) -> None:
        super().__init__(f"there is no such key. {suggest(key, choices)}")
        self.key = key


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in keys:
                    raise UnknownKeyError(str(key), keys)
        return data


def _quantity(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if hasattr(value, "__float__") and abs(number := float(value)) < float("inf"):
        return number
    raise ValueError(f'{value!r} is not a finite number, or a number with its unit such as "500 rpm".')


# A number in its target's unit, or a string that carries its own; `fmuloop.units.convert` resolves it.
Quantity = Annotated[float | str, PlainValidator(_quantity)]
