"""What the `[sweep]`, `[tune]` and `[bode]` tables have in common."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fmuloop.description.base import flatten
from fmuloop.description.overrides import parse_value


def _weights(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        pairs = (str(each).partition("=") for each in ([value] if isinstance(value, str) else value))
        return {name.strip(): parse_value(weight or "1") for name, _, weight in pairs}
    return flatten(value) if isinstance(value, Mapping) else value


NameList = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
Weights = Annotated[dict[str, float], BeforeValidator(_weights)]
"""A table, or names that may each end in =WEIGHT."""
Seed = Annotated[int, Field(ge=0)]


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that were given, and so replace the table's keys."""
    return {key: value for key, value in arguments.items() if value is not None and value not in ({}, [])}
