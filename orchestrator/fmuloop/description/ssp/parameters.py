"""Applying parameter bindings, with their prefixes, mappings, units and transformations."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fmuloop._support.errors import InputError, located
from fmuloop.description.ssp.files import SspFile, Xml, is_true, number, required
from fmuloop.description.ssp.structure import Element, ParameterValue
from fmuloop.description.units import conversion

MAX_NAMES_LISTED = 8
_MIME_TYPES = {
    "ParameterSet": "application/x-ssp-parameter-set",
    "ParameterMapping": "application/x-ssp-parameter-mapping",
}


def apply_bindings(top: Element) -> None:
    """A later binding overrides an earlier one, and an outer one an inner one."""
    for element in top.walk():
        strays = []
        for binding, file in element.bindings:
            with located(f"{element}: its parameter binding"):
                for name, value, entry in _entries(element, binding, file):
                    targets = list(_targets(element, name))
                    strays += [] if targets else [name]
                    for owner, variable in targets:
                        with located(name):
                            owner.values[variable] = _transformed(value, entry, owner.unit(variable))
        if strays:
            logging.getLogger("fmuloop").warning(
                f"{element} has no variable for {len(strays)} of the values bound to it, which SSP says to "
                f"pass over: {', '.join(strays[:MAX_NAMES_LISTED])}"
            )


def _entries(
    element: Element, binding: Xml, file: SspFile
) -> Iterator[tuple[str, ParameterValue, Xml | None]]:
    """The name to set, the value, and the mapping's entry if there is a mapping."""
    values = _content(element, binding, file, "ParameterSet", "ParameterValues/ParameterSet")
    given = {
        binding.get("prefix", "") + required(each, "name"): _value(each, values, file)
        for each in values.root.iterfind("Parameters/Parameter")
    }
    mapping = binding.find("ParameterMapping")
    if mapping is None:
        yield from ((name, value, None) for name, value in given.items())
        return
    table = _content(element, mapping, file, "ParameterMapping", "ParameterMapping")
    for entry in table.root.iterfind("MappingEntry"):
        if (source := entry.get("source")) in given:
            yield required(entry, "target"), given[source], entry


def _content(element: Element, holder: Xml, file: SspFile, top_tag: str, inline_path: str) -> SspFile:
    if (kind := holder.get("type", _MIME_TYPES[top_tag])) != _MIME_TYPES[top_tag]:
        raise InputError(f"fmuloop cannot read the type {kind}. Export it in SSP's own format.")
    if uri := holder.get("source"):
        if holder.get("sourceBase", "SSD") == "SSD":
            return SspFile.read(file.resolve(uri), top_tag, file.package)
        inside = element.model.directory if element.model else element.file.path.parent
        return SspFile.read(file.resolve(uri, inside), top_tag, file.package)
    if (inline := holder.find(inline_path)) is None:
        raise InputError(f"it has neither a source nor a {top_tag} inside. Export the package again.")
    return replace(file, root=inline)


def _value(parameter: Xml, values: SspFile, holder: SspFile) -> ParameterValue:
    typed = next((each for each in parameter if each.tag not in ("Annotations", "Dimension")), None)
    if typed is None:
        raise InputError(f"{parameter.get('name')} has no value. Export the package again.")
    kind, text = typed.tag, typed.get("value", "")
    if kind in ("String", "Enumeration", "Binary"):
        return ParameterValue([each.get("value", "") for each in typed.iterfind("Value")] or [text], "")
    try:
        items = [_parse(kind, word) for word in text.split() or [text]]
    except (ValueError, KeyError):
        raise InputError(f'{parameter.get("name")}: "{text}" is not a {kind}. Correct it.') from None
    unit = values.unit(typed)
    return ParameterValue(items, holder.unit(typed) if type(unit) is str else unit)


def _parse(kind: str, word: str) -> Any:
    if kind == "Boolean":
        return {"true": True, "1": True, "false": False, "0": False}[word]
    return float(word) if kind in ("Real", "Float64", "Float32") else int(word)


def _targets(element: Element, name: str) -> Iterator[tuple[Element, str]]:
    """Names of elements may hold dots, so one name can stand for several variables."""
    if name in (element.model.variables if element.model else element.connectors):
        yield element, name
    for position in (position for position, char in enumerate(name) if char == "."):
        if inner := element.elements.get(name[:position]):
            yield from _targets(inner, name[position + 1 :])


def linear_map(source_unit: str, target_unit: str, holder: Xml | None) -> tuple[float, float, str]:
    """The gain and offset of a connection or a mapping's entry, and the unit that a value has after it."""
    converts = holder is None or not is_true(holder.get("suppressUnitConversion"))
    gain, offset = conversion(source_unit, target_unit) if converts else (1.0, 0.0)
    linear = None if holder is None else holder.find("LinearTransformation")
    if linear is not None:
        factor = number(linear, "factor", 1)
        gain, offset = factor * gain, factor * offset + number(linear, "offset", 0)
    return gain, offset, target_unit or (source_unit if converts else "")


def choice_table(holder: Xml | None) -> Xml | None:
    """A Boolean, integer or enumeration mapping."""
    inside: list[Xml] = [] if holder is None else list(holder)
    return next((each for each in inside if each.tag.endswith("MappingTransformation")), None)


def scaled(items: list[Any], gain: float, offset: float) -> list[Any]:
    if (gain, offset) == (1, 0):
        return items
    if any(isinstance(item, str | bool) for item in items):
        raise InputError("a linear transformation applies only to numbers. Remove it.")
    return [gain * item + offset for item in items]


def _transformed(value: ParameterValue, entry: Xml | None, target_unit: str) -> ParameterValue:
    gain, offset, unit = linear_map(value.unit, target_unit, entry)
    items = scaled(value.items, gain, offset)
    if (table := choice_table(entry)) is not None:
        items = mapped(items, table)
    return ParameterValue(items, unit)


def map_entries(table: Xml) -> dict[Any, Any]:
    kind = table.tag.removesuffix("MappingTransformation")
    pairs = [[required(each, end) for end in ("source", "target")] for each in table.iterfind("MapEntry")]
    try:
        return dict(pair if kind == "Enumeration" else [_parse(kind, end) for end in pair] for pair in pairs)
    except (ValueError, KeyError):
        raise InputError(f"its {kind} mapping has an entry of another type. Correct it.") from None


def mapped(items: list[Any], table: Xml) -> list[Any]:
    """A mapping may be partial. A value that it does not list stays as it is."""
    kind = {"EnumerationMappingTransformation": str, "BooleanMappingTransformation": bool}.get(table.tag, int)
    if wrong := [item for item in items if type(item) is not kind]:
        raise InputError(f"its {table.tag} does not apply to the value {wrong[0]!r}. Remove it.")
    entries = map_entries(table)
    return [entries.get(item, item) for item in items]
