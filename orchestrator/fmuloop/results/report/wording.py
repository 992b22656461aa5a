"""Numbers, units and lists as a reader expects to see them."""

import math
import re
from collections.abc import Iterable
from typing import Any

MAX_ELEMENTS_SHOWN = 12

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float, digits: int = 4, *, signed: bool = False) -> str:
    """Significant digits, with an exponent only for very large and very small values."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    text = f"{rounded:.12g}" if 1e-4 <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"
    text = re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")
    return f"+{text}" if signed and rounded > 0 else text


def unit_symbol(unit: str) -> str:
    """Modelica's "kg.m2" as kg·m²."""
    text = re.sub(
        r"(?<=[A-Za-z)])\^?(-?\d)(?![\d]|\.\d)", lambda power: power[1].translate(_SUPERSCRIPTS), unit
    )
    return (
        ""
        if unit == "1"
        else re.sub(r"[.*](?=[A-Za-z(]{1})(?!u\.)", "·", text).replace("Ohm", "Ω").replace("degC", "°C")
    )


def quantity(value: float, unit: str, digits: int = 4, *, signed: bool = False) -> str:
    return f"{number(value, digits, signed=signed)}\xa0{unit_symbol(unit)}".rstrip()


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if not 0 < seconds < 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return quantity(seconds * scale, unit)


def share(part: float, whole: float, *, signed: bool = False) -> str:
    """In per cent; empty if the whole is zero."""
    ratio = part / abs(whole) if whole else math.nan
    return quantity(100 * ratio, "%", 2, signed=signed) if math.isfinite(ratio) else ""


def axis_label(name: str, unit: str) -> str:
    return f"{name} ({unit_symbol(unit)})" if unit_symbol(unit) else name


def parameter_value(value: Any) -> str:
    if isinstance(value, list):
        rest = f", … ({len(value)} in all)" if len(value) > MAX_ELEMENTS_SHOWN else ""
        return f"[{', '.join(map(parameter_value, value[:MAX_ELEMENTS_SHOWN]))}{rest}]"
    if isinstance(value, bool):
        return str(value).lower()
    return number(value, 6) if isinstance(value, float) else str(value)


def listing(items: Iterable[str]) -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def quoted(names: Iterable[str]) -> str:
    items = [f"“{name}”" for name in names]
    if len(items) > MAX_ELEMENTS_SHOWN:
        items[3:] = [f"{len(items) - 3} more"]
    return listing(items)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def stem(name: str) -> str:
    """One name for the elements of an array, or for three phases: w[3] gives w, and i_b gives i_abc."""
    return re.sub(r"_[abc](\d*)$", r"_abc\1", re.sub(r"\[[\d, ]+\]$", "", name))


def short_list(names: Iterable[str]) -> list[str]:
    """Names with phases and array elements gathered."""
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(stem(name), []).append(name)
    return [name for common, group in groups.items() for name in ([common] if len(group) > 2 else group)]
