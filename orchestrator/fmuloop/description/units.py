"""Units as Modelica spells them ("N.m", "kg.m2", "s-1") and as engineers type them ("Nm", "r/min", "kvar").

A hertz is one turn a second, so 2π rad/s. pint knows the symbols; it is slow to start, so what it says about
each unit is kept in the cache and a warm run never imports it.
"""

import json
import math
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest

MAX_UNIT_LENGTH = 64

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"\s*({NUMBER})\s*(.*?)\s*", re.DOTALL)
_TYPOGRAPHY = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹·⋅×*µμ", "--0123456789....uu")
_PER_MINUTE = re.compile(r"\b(?:r|U|tr)/min\b|^(?:1/min|min\^?-1)$")
_SYMBOL = r"(?:[^\W\d_]|[%°℃])(?:[^\W\d]|°)*"
_POWER = r"\^?[-+]?\d(?:\.5)?|\^\([-+]?\d(?:\.5)?\)"
_TOKEN = re.compile(rf"(?P<symbol>{_SYMBOL}|\))(?P<power>{_POWER})?|(?P<mark>1(?=/|$)|[./(])")
_PREFIXES = {"", "femto", "pico", "nano", "micro", "milli", "centi", "deci", "hecto", "kilo", "mega", "giga"}
# What pint makes of a typo or a lone prefix: "a" is a year, "k" Boltzmann's constant, and "1e" a charge.
_LIKELY_TYPOS = {
    *("year", "decibel", "barn", "debye", "molar", "enzyme_unit", "pint", "parsec", "carat"),
    *("speed_of_light", "elementary_charge", "unified_atomic_mass_unit"),
}

# Spellings that pint rejects or misreads: to it "Nm" is a yarn count, and "amps" are attometres a second.
_ALIASES = {
    **dict.fromkeys(["amp", "amps", "Amp", "Amps", "Ampere", "Amperes"], "A"),
    **dict.fromkeys(["v", "Volt", "Volts"], "V"),
    **dict.fromkeys(["Sec", "Second", "Seconds"], "s"),
    **dict.fromkeys(["hz", "HZ"], "Hz"),
    **dict.fromkeys(["khz", "KHz", "Khz"], "kHz"),
    **dict.fromkeys(["kw", "KW", "Kw"], "kW"),
    **dict.fromkeys(["kv", "KV"], "kV"),
    **dict.fromkeys(["RPM", "Rpm"], "rpm"),
    **dict.fromkeys(["r", "rev"], "turn"),
    "°": "degree",
    "℃": "degC",
    "%": "percent",
    "pu": "count",
    "Watt": "W",
    "kgm": "kg*m",
    **{
        prefix + spelling: prefix + meaning
        for prefix in ["", "u", "m", "k", "M", "G"]
        for spellings, meaning in [
            (["Ohm", "Ohms"], "ohm"),
            (["var", "Var", "VAr", "VAR"], "VA"),
            (["Nm"], "N*m"),
            (["Nms"], "N*m*s"),
            (["Vs"], "V*s"),
            (["As"], "A*s"),
        ]
        for spelling in spellings
    },
}


class _Unit(NamedTuple):
    gain: float
    """To SI, with a hertz unchanged."""
    offset: float
    dimensions: dict[str, float]
    """Powers of the base units, the radian apart."""
    radians: float
    """The power of the angle, that in a hertz included."""
    hertz: float


def convert(value: float | str, unit: str) -> float:
    """A number is taken to be in `unit` already; a string is converted to it, or to SI if `unit` is empty."""
    if not isinstance(value, str):
        return float(value)
    number, source = _split(value)
    if not unit and re.search(r"\d[mKG]$", value.strip()):
        raise InputError(
            f'"{value}" can be read in two ways. Write the number in full, or a space before a unit.'
        )
    try:
        gain, offset = conversion(source, unit) if unit else to_si(source)
    except InputError as error:
        raise InputError(f'"{value}": {error}{_period_advice(number, source, unit)}') from None
    result = number if (gain, offset) == (1, 0) else _tidy(number * gain + offset)
    if not math.isfinite(result):
        raise InputError(f'"{value}" is too large.')
    return result


def convert_difference(value: float | str, unit: str) -> float:
    """As `convert`, for a width or a step: "2 degC" is then 2 K."""
    zero = convert(f"0 {_split(value)[1]}", unit) if isinstance(value, str) else 0.0
    return convert(value, unit) - zero


@lru_cache(maxsize=None, typed=True)
def conversion(source_unit: str, target_unit: str) -> tuple[float, float]:
    """The gain and offset with which target = gain * source + offset. An empty unit converts nothing."""
    if source_unit == target_unit or not source_unit or not target_unit:
        return 1.0, 0.0
    source, target = _resolve(source_unit), _resolve(target_unit)
    if source.dimensions != target.dimensions:
        raise InputError(f"{source_unit} cannot be converted to {target_unit}.")
    is_rate = set(source.dimensions) == {"second"} and source.gain != target.gain
    if source.radians != target.radians and (source.hertz or target.hertz or is_rate):
        raise InputError(
            f"converting {source_unit} to {target_unit} is ambiguous by a factor of 2π, since only one of "
            f"them says whether it counts turns or radians. Give the value in {target_unit}."
        )
    gain = source.gain / target.gain * math.tau ** (source.hertz - target.hertz)
    if isinstance(source_unit, DifferenceUnit) or isinstance(target_unit, DifferenceUnit):
        return _tidy(gain), 0.0
    return _tidy(gain), _tidy((source.offset - target.offset) / target.gain)


def to_si(unit: str) -> tuple[float, float]:
    """The gain and offset from `unit` to SI: rpm becomes rad/s, and Hz stays Hz."""
    if not unit:
        return 1.0, 0.0
    resolved = _resolve(unit)
    return resolved.gain, resolved.offset


def display_conversion(source_unit: str, display_unit: str) -> tuple[float, float]:
    """As `conversion`, except that a source with no unit is taken to be in SI."""
    if source_unit:
        return conversion(source_unit, display_unit)
    gain, offset = to_si(display_unit)
    return 1 / gain, -offset / gain


def _tidy(number: float) -> float:
    """Drop the last bit of rounding error, so that "100 us" is exactly 1e-4."""
    short = float(f"{number:.12g}")
    return short if math.isclose(short, number, rel_tol=1e-15) else number


class DefinedUnit(str):
    """A unit's name, with the meaning that an FMU or an SSP gives it in powers of the SI base units."""

    meaning: _Unit

    @classmethod
    def of(cls, name: str, powers: Mapping[str, float], gain: float, offset: float) -> Self:
        """`powers` are by pint's names: kilogram, meter, second, radian and so on."""
        unit = cls(name)
        dimensions = {base: power for base, power in powers.items() if power and base != "radian"}
        unit.meaning = _Unit(gain, offset, dimensions, powers.get("radian", 0), 0)
        return unit

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and getattr(other, "meaning", self.meaning) == self.meaning

    __hash__ = str.__hash__


class DifferenceUnit(str):
    """The unit of a difference, FMI's relativeQuantity. No offset applies to it: 10 degC are then 10 K."""

    absolute: str

    @classmethod
    def of(cls, absolute: str) -> str:
        if not absolute or isinstance(absolute, cls):
            return absolute
        unit = cls(absolute)
        unit.absolute = absolute
        return unit

    def __eq__(self, other: object) -> bool:
        return self.absolute == getattr(other, "absolute", other)

    __hash__ = str.__hash__


def _split(text: str) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(text.replace("−", "-")) if len(text) <= 2 * MAX_UNIT_LENGTH else None
    if not match:
        raise InputError(f'"{text[:MAX_UNIT_LENGTH]}" is not a number with its unit, such as "500 rpm".')
    number, unit = match.groups()
    if re.match(r"[*/]\s*(\d|pi\b)", unit):
        raise InputError(f'"{text}": write one number. Products and fractions are not worked out.')
    if re.match(r"[,']\d|\d{3}", unit):
        raise InputError(f'"{text}": write the number with a decimal point and no thousands separator.')
    return float(number), f"1{unit}" if unit.startswith("/") else unit


def _period_advice(number: float, source: str, target: str) -> str:
    if target != "s" or not re.fullmatch("[mkMG]?Hz", _ALIASES.get(source, source)) or number <= 0:
        return ""
    period = 1 / (number * _resolve(source).gain)
    return (
        f' A time is needed here: write the period, "{period:.12g} s", or for a filter with that corner '
        f'its time constant, "{period / math.tau:.4g} s".'
    )


def _resolve(unit: str) -> _Unit:
    if isinstance(unit, DifferenceUnit):
        return _resolve(unit.absolute)._replace(offset=0.0)
    if not isinstance(unit, DefinedUnit):
        return _look_up(unit)
    defined = unit.meaning
    try:
        known = _look_up(str(unit))
    except InputError:
        return defined
    # Exporters leave out radians, factors or everything. A definition counts where it contradicts the name.
    scales = (1.0, known.gain, known.gain / math.tau, known.gain * math.tau)
    fits = defined.dimensions == known.dimensions and any(
        math.isclose(defined.gain, scale, rel_tol=1e-4) for scale in scales
    )
    return known if fits or defined == _Unit(1.0, 0.0, {}, 0, 0) else defined


@cache
def _look_up(unit: str) -> _Unit:
    if len(unit) > MAX_UNIT_LENGTH:
        raise InputError(f"a unit has at most {MAX_UNIT_LENGTH} characters.")
    entry = cached(
        "units",
        digest(_own_source(), unit),
        lambda draft: draft.write_text(json.dumps(_ask_pint(unit)), encoding="utf-8"),
    )
    return _Unit(*json.loads(entry.read_bytes()))


@cache
def _own_source() -> bytes:
    return Path(__file__).read_bytes()


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _unknown(unit: str) -> InputError:
    return InputError(
        f'"{unit}" is not a known unit. Letter case counts; examples are mH, r/min, N.m, kg.m2 and A/(rad/s).'
    )


def _ask_pint(unit: str) -> _Unit:
    expression = _pint_expression(unit)
    registry = _registry()
    try:
        one = registry.Quantity(1.0, registry.parse_units(expression))
        zero, base = (registry.Quantity(number, one.units).to_base_units() for number in (0.0, 1.0))
        gain = float((one - registry.Quantity(0.0, one.units)).to_base_units().magnitude)
    except Exception:  # pint's parser raises whatever Python's tokenizer and operators do
        raise _unknown(unit) from None
    for name, _ in one.unit_items():
        prefix, stem, _ = registry.parse_unit_name(name)[0]
        is_typo = (
            stem in _LIKELY_TYPOS or stem.endswith("_constant") or (prefix and stem == "hour")
        )  # "mh" for mH
        if prefix not in _PREFIXES or is_typo:
            raise _unknown(unit)
    hertz = sum(power for name, power in one.unit_items() if name.endswith("hertz"))
    dimensions = {name: power for name, power in base.unit_items() if name != "count"}
    radians = dimensions.pop("radian", 0) + hertz
    return _Unit(_tidy(gain), _tidy(float(zero.magnitude)), dimensions, radians, hertz)


def _pint_expression(unit: str) -> str:
    text = unit.strip().replace("**", "^").replace("p.u.", "pu").translate(_TYPOGRAPHY)
    text = re.sub(r"\s*([./^])\s*", r"\1", text)
    text = _PER_MINUTE.sub("rpm", re.sub(r"\s+|(?<=[A-Za-z])-(?=[A-Za-z])", ".", text))
    if _TOKEN.sub("", text):
        raise _unknown(unit)
    if re.search(r"/[^./()]+\.(?!5)", text):
        raise InputError(f'"{unit}" can be read in two ways. Bracket what follows the "/", as in J/(kg.K).')

    def translate(token: re.Match[str]) -> str:
        if mark := token["mark"]:
            return mark.replace(".", "*")
        symbol = _ALIASES.get(token["symbol"], token["symbol"])
        if token["power"]:
            return f"{symbol}**({token['power'].lstrip('^')})"
        return f"({symbol})" if "*" in symbol else symbol

    return _TOKEN.sub(translate, text)
