"""How one value of an experiment varies: through a list, over a range, or by a distribution."""

import contextlib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fmuloop._support.errors import InputError, located
from fmuloop.description.base import Quantity, Table
from fmuloop.description.experiment import validate
from fmuloop.description.overrides import parse_value
from fmuloop.description.units import NUMBER, convert, convert_difference

MAX_CASES = 10**6

_QUANTITY = re.compile(rf"\s*{NUMBER}\s*([^:,]*?)\s*")
_FORMS = "A,B,C or LOW:HIGH:COUNT; or, to draw from, LOW:HIGH or normal:MEAN:STD"


class Spread(Table):
    low: Quantity | None = None
    high: Quantity | None = None
    count: Annotated[int, Field(ge=2, le=MAX_CASES)] | None = None
    log: bool = False
    whole: bool = False
    mean: Quantity | None = None
    std: Quantity | None = None
    choice: Annotated[list[Any], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        forms = [
            ({"low", "high"}, {"count", "log", "whole"}),
            ({"mean", "std"}, {"whole"}),
            ({"choice"}, set()),
        ]
        if not any(needed <= self.model_fields_set <= needed | optional for needed, optional in forms):
            raise ValueError(
                "give a list; or low and high, perhaps with count and log; or mean and std; or choice."
            )
        return self


@dataclass(frozen=True)
class Axis:
    name: str
    """A path, or several joined by "+" that all take the same value."""
    values: list[Any] | None
    """Those to go through or to choose from. They are in `unit` if `is_numeric`."""
    is_drawn: bool = False
    is_numeric: bool = True
    unit: str = ""
    bounds: tuple[float, float] = (0.0, 0.0)
    """Low and high; or, if `is_normal`, the mean and the standard deviation. A list has none."""
    is_normal: bool = False
    log: bool = False
    whole: bool = False

    def at(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values below which these shares of the distribution lie."""
        first, second = self.bounds
        if self.is_normal:
            from scipy.special import ndtri

            values = first + second * ndtri(np.clip(shares, 1e-12, 1 - 1e-12))
        else:
            if self.whole:  # or the two ends would be half as likely as the rest
                first, second = first - 0.499, second + 0.499
            values = first * (second / first) ** shares if self.log else first + (second - first) * shares
        return np.asarray(values, np.float64)

    def share_of(self, value: float) -> float:
        low, high = np.log(self.bounds) if self.log else self.bounds
        value = min(max(value, min(self.bounds)), max(self.bounds))
        return float(((np.log(value) if self.log else value) - low) / (high - low))

    def rounded(self, value: float, digits: int = 12) -> float | int:
        return round(value) if self.whole else float(f"{value:.{digits}g}")

    def overrides(self, value: Any) -> dict[str, Any]:
        written = f"{value!r} {self.unit}" if self.unit else value
        return {path.strip(): written for path in self.name.split("+")}


def parse_axes(assignments: Iterable[str]) -> dict[str, Any]:
    """From `--vary PATH=...`."""
    axes = {}
    for assignment in assignments:
        path, _, text = (part.strip() for part in assignment.partition("="))
        if not (path and text):
            raise InputError(f"--vary {assignment}: write PATH=VALUES, where VALUES is {_FORMS}.")
        if path in axes:
            raise InputError(f"--vary {path}: this is given twice. Keep one.")
        axes[path] = text
    return axes


def read_axes(table: Mapping[str, Any], above: str = "") -> list[Axis]:
    axes = []
    for key, given in table.items():
        # TOML reads an unquoted `a.b = [1, 2]` as a table within a table.
        is_nested = isinstance(given, Mapping) and given and "choice" not in given
        if is_nested and all(isinstance(each, list | Mapping) for each in given.values()):
            axes += read_axes(given, f"{above}{key}.")
        else:
            with located(above + key):
                axes.append(_axis(above + key, _parsed(given) if isinstance(given, str) else given))
    paths = [path for axis in axes for path in axis.overrides(None)]
    if twice := next((path for path in paths if paths.count(path) > 1), None):
        raise InputError(f"{twice}: this is varied twice. Keep one.")
    return axes


def _parsed(text: str) -> Any:
    """The short forms of the command line."""
    if text.startswith("{") and isinstance(table := parse_value(text), dict):
        return table
    parts = [part.strip() for part in text.split(":")]
    if parts[0] == "normal" and len(parts) == 3:
        return {"mean": parse_value(parts[1]), "std": parse_value(parts[2])}
    if len(parts) > 1 and _QUANTITY.fullmatch(parts[0]) and ".py" not in parts[0]:
        flags = [part for part in parts[2:] if part in ("log", "whole")]
        numbers = [parse_value(part) for part in parts if part not in flags]
        if len(numbers) > 3:
            raise InputError(f'"{text}" is not understood. Write {_FORMS}.')
        return dict(zip(("low", "high", "count"), numbers, strict=False)) | dict.fromkeys(flags, True)
    if isinstance(values := parse_value(f"[{text}]"), list):
        return values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not all(item.strip() for item in text.split(",")):
        raise InputError(f'"{text}" has an empty value. Write {_FORMS}.')
    return [parse_value(item) for item in text.split(",")]


def _axis(name: str, given: Any) -> Axis:
    if not isinstance(given, Mapping):
        if not isinstance(given, Iterable):
            raise InputError(f"expected a list or a range, but got {given!r}. For one value, use set.")
        return _listed(name, list(given), is_drawn=False)
    spread = validate(Spread, dict(given))
    if spread.choice:
        return _listed(name, spread.choice, is_drawn=True)
    if spread.mean is not None and spread.std is not None:
        return _normal(name, spread.mean, spread.std, spread.whole)
    unit = _common_unit([spread.low, spread.high])
    low, high = (convert(each or 0.0, unit) for each in (spread.low, spread.high))
    if not math.isfinite(high - low):
        raise InputError("the range is too wide to compute. Narrow it.")
    if low == high:
        raise InputError("low and high are the same. For one value, use set.")
    if spread.log and min(low, high) <= 0:
        raise InputError("a logarithmic range must lie above zero. Raise its lower end.")
    bounds = (low, high) if spread.count else (min(low, high), max(low, high))
    axis = Axis(name, None, True, unit=unit, bounds=bounds, log=spread.log, whole=spread.whole)
    if not spread.count:
        return axis
    values = [
        axis.rounded(each) for each in (np.geomspace if spread.log else np.linspace)(low, high, spread.count)
    ]
    if all(each == round(each) and abs(each) < 1e15 for each in values):
        values = [round(each) for each in values]
    return Axis(name, list(dict.fromkeys(values)), unit=unit, bounds=bounds, log=spread.log)


def _normal(name: str, mean: Quantity, std: Quantity, whole: bool) -> Axis:
    is_relative = isinstance(std, str) and std.rstrip().endswith("%")
    unit = _common_unit([mean] if is_relative else [mean, std])
    centre = convert(mean, unit)
    width = abs(centre) * convert(std, "%") / 100 if is_relative else convert_difference(std, unit)
    if width <= 0:
        raise InputError("std must be above zero.")
    return Axis(name, None, True, unit=unit, bounds=(centre, width), is_normal=True, whole=whole)


def _listed(name: str, values: list[Any], *, is_drawn: bool) -> Axis:
    values = [each.tolist() if isinstance(each, np.generic | np.ndarray) else each for each in values]
    if not values:
        raise InputError("the list is empty. Give it a value.")
    if all(type(each) in (int, float) or _has_unit(each) for each in values):
        unit = _common_unit(values)
        numbers = [convert(each, unit) if isinstance(each, str) else each for each in values]
        return Axis(name, numbers, is_drawn, unit=unit)
    return Axis(name, values, is_drawn, is_numeric=False)


def _has_unit(value: Any) -> bool:
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value)) and match[1]:
        with contextlib.suppress(InputError):
            convert(value, "")
            return True
    return False


def _common_unit(values: list[Any]) -> str:
    """That of the first value that has one."""
    matches = (_QUANTITY.fullmatch(each) for each in values if isinstance(each, str))
    unit = next((match[1] for match in matches if match and match[1]), "")
    if unit and (bare := next((each for each in values if each and not isinstance(each, str)), None)):
        raise InputError(
            f'{bare:g} has no unit, but another value has. Give each its own, as in "{bare:g} {unit}".'
        )
    return f"1{unit}" if unit.startswith("/") else unit
