"""A block, from its declarations alone."""

import inspect
from collections.abc import Iterator
from typing import Any

from fmuloop.blocks.api import Block
from fmuloop.blocks.fields import Field, label
from fmuloop.cli.overview.section import Section, shown

_TITLES = {"input": "Inputs", "output": "Outputs", "parameter": "Parameters", "state": "States"}
_BOUNDS = {"min": ">=", "above": ">", "max": "<=", "below": "<"}


def describe_block(block_class: type[Block]) -> list[Section]:
    rows: dict[str, list[list[str]]] = {role: [] for role in _TITLES}
    for name, declared, default in _declarations(block_class, {}, ""):
        is_nested_port = "." in name and declared.role != "parameter"
        rows["state" if is_nested_port else declared.role].append(_row(name, declared, default))
    headings = ["name", "type", "default", "unit", "allowed", "description"]
    return [
        Section(block_class.__name__, (), [[inspect.cleandoc(block_class.__doc__ or "")]]),
        *(Section(title, headings, rows[role]) for role, title in _TITLES.items()),
    ]


def _declarations(
    block_class: type[Block], given: dict[str, Any], path: str
) -> Iterator[tuple[str, Field, Any]]:
    """Those of nested blocks too. `given` is what a parent's declaration says about this one."""
    for name, declared in block_class.__fields__.items():
        default = given.get(name, declared.default if declared.has_default else None)
        if isinstance(default, Block):
            yield from _declarations(type(default), vars(default), f"{path}{name}.")
        elif inspect.isclass(declared.kind) and issubclass(declared.kind, Block) and not declared.container:
            yield from _declarations(declared.kind, {}, f"{path}{name}.")
        else:
            yield path + name, declared, default


def _row(name: str, declared: Field, default: Any) -> list[str]:
    kind = "choice" if declared.choices else getattr(declared.kind, "__name__", str(declared.kind))
    kind += f"[{', '.join(map(str, declared.shape or ()))}]" if declared.container else ""
    limits = ((sign, getattr(declared, key)) for key, sign in _BOUNDS.items())
    allowed = [
        *map(label, declared.choices),
        *(f"{sign} {limit:g}" for sign, limit in limits if limit is not None),
    ]
    is_required = default is None and not declared.has_default and declared.role in ("input", "parameter")
    text = label(default) if declared.choices and default is not None else shown(default)
    return [
        name,
        kind,
        "required" if is_required else text,
        declared.unit,
        ", ".join(allowed),
        declared.description,
    ]
