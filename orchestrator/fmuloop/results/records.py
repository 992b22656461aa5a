"""The base class of all parts of summary.json, and the parts that metrics fill in."""

from collections.abc import ItemsView, KeysView
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Its fields can also be read as in the JSON file: `record["name"]`."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="strings")

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __contains__(self, key: str) -> bool:
        return key in vars(self)

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)

    def keys(self) -> KeysView[str]:
        return vars(self).keys()

    def items(self) -> ItemsView[str, Any]:
        return vars(self).items()


class Spectrum(Record):
    frequency: float
    """Of the fundamental, in Hz."""
    amplitudes: list[float]
    """Peak values by order, in the signal's unit."""
    thd: float


class Measurement(Record):
    """A metric of one run. The value, the limits and the published value are all in `unit`."""

    value: float | None
    unit: str = ""
    note: str = ""
    """Why there is no value, such as "never settles"."""
    min: float | None = None
    max: float | None = None
    published: float | None = None
    passed: bool | None = None
    """None where no limit applies."""
