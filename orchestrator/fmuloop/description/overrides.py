"""Changing an experiment by dotted paths, as scenarios, variants and `--set` do."""

import tomllib
from collections.abc import Mapping
from typing import Any

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.description.components import CONTROLLER_SOURCES, PLANT_SOURCES
from fmuloop.description.experiment import Scaling
from fmuloop.description.signals import SHAPES

Document = dict[str, Any]

# Giving an entry one of these keys takes the others away: `controllers.speed.fmu` replaces its block.
ALTERNATIVES = {"plants": PLANT_SOURCES, "controllers": CONTROLLER_SOURCES, "signals": SHAPES}
NAMED_TABLES = ("plants", "controllers", "sensors", "signals", "metrics")
REMOVABLE = ("plants", "controllers", "sensors", "scaling", "metrics")


def parse_value(text: str) -> Any:
    """A value typed on the command line: TOML if it reads as such, otherwise the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        try:
            return float(text)
        except ValueError:
            return text.strip()


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--set {assignment}: write PATH=VALUE, as in --set stop_time=1.")
    pairs = (assignment.split("=", 1) for assignment in assignments)
    return {path.strip(): parse_value(text) for path, text in pairs}


def overridden(document: Document, overrides: Mapping[str, Any]) -> Document:
    """A changed copy. A dotted path replaces what is there; a plain key's table is merged into it."""
    for path, value in overrides.items():
        steps = path.replace('"', "").split(".")
        with located(path):
            document = _assigned(document, steps, value, [], merge=len(steps) == 1)
    return document


def _assigned(node: Any, steps: list[str], value: Any, above: list[str], *, merge: bool) -> Any:
    if not steps:
        if not (merge and isinstance(node, dict) and isinstance(value, Mapping)):
            return value
        for key, inner in value.items():
            node = _assigned(node, key.split("."), inner, above, merge=True)
        return node
    if isinstance(node, list):
        if not steps[0].isdigit() or int(steps[0]) >= len(node):
            raise InputError(f"{'.'.join(above)} is a list, so give a position from 0 to {len(node) - 1}.")
        items, position = list(node), int(steps[0])
        items[position] = _assigned(node[position], steps[1:], value, [*above, steps[0]], merge=merge)
        return items
    table = dict(node) if isinstance(node, dict) else {}
    key, rest = _split_key(table, steps, above)
    if len(above) == 1 and above[0] in NAMED_TABLES and rest and key not in table and len(rest) > 1:
        raise InputError(f'there is no "{key}" in {above[0]}. {suggest(key, table)}')
    if len(above) == 2 and key in ALTERNATIVES.get(above[0], ()):
        table = {
            name: kept for name, kept in table.items() if name == key or name not in ALTERNATIVES[above[0]]
        }
    is_entry = above[:1] == ["connections"] or (len(above) == 1 and above[0] in REMOVABLE)
    if value is False and is_entry and not rest and key in table:
        del table[key]
        return table
    table[key] = _assigned(table.get(key), rest, value, [*above, key], merge=merge)
    return table


def _split_key(table: Document, steps: list[str], above: list[str]) -> tuple[str, list[str]]:
    """Keys may hold dots themselves: the longest one that is there wins."""
    for length in range(len(steps), 0, -1):
        if (key := ".".join(steps[:length])) in table:
            return key, steps[length:]
    if above[-1:] in (["connections"], ["parameters"]):
        return ".".join(steps), []
    if above == ["scaling"] and len(steps) > 1:
        length = len(steps) - (steps[-1] in Scaling.model_fields)
        return ".".join(steps[:length]), steps[length:]
    return steps[0], steps[1:]
