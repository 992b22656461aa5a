"""What every table of an experiment file has in common."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainValidator, model_validator

from fmuloop._support.errors import InputError, suggest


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


# A number in its target's unit, or a string that carries its own; `units.convert` resolves it.
Quantity = Annotated[float | str, PlainValidator(_quantity)]


def _name(name: str) -> str:
    if not re.match(r"\w", name) or not name.isprintable() or set(name) & set('-./\\:*?"<>|[]'):
        raise ValueError("a name may hold letters, digits and underscores, but no - or . Rename it.")
    return name


# Names become parts of paths, columns and file names.
Name = Annotated[str, AfterValidator(_name)]


def exactly_one(table: Table, keys: Sequence[str]) -> None:
    given = [key for key in keys if getattr(table, key) is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} exclude each other. Keep one.")
    if not given:
        raise ValueError(f"one of these keys is needed: {', '.join(keys)}.")


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as dotted keys, since TOML reads an unquoted `a.b = 1` as a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = flatten(value) if isinstance(value, Mapping) else None
        for path, leaf in (
            [(key, value)] if nested is None else ((f"{key}.{k}", v) for k, v in nested.items())
        ):
            if path in flat:
                raise InputError(f'"{path}" is given twice. Keep one.')
            flat[path] = leaf
    return flat
