"""The sorted equations that omc lists in NAME_info.json, and which variables each can influence."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

_NAME = re.compile(r"[\w$][\w$.]*(?:\[[\w., ]*\][\w$.]*)*")
_ASSIGNED = re.compile(r"(?m)^(.*):=")
_CHECK = re.compile(r"\b(assert|terminate)\(")
_ROUGH = re.compile(r"\b(time|if)\b|(?<![\w$.])(?!(sin|cos|der)\()[\w$.]+\(")
_PLAIN_TAGS = ("assign", "system", "tornsystem")
DERIVATIVE = "$DER."


class Equation(NamedTuple):
    """An equation, or a system of them with all its parts."""

    defines: frozenset[str]
    uses: frozenset[str]
    """Every name in its text, those of functions too."""
    is_plain: bool
    """It only computes variables from other variables."""
    is_smooth: bool
    """It is plain, and has only arithmetic, sines and cosines: no `time`, condition or other function."""
    is_assertion: bool
    is_bound: bool
    """It is the assertion of a variable's min and max."""


def spelt_as_in_equations(name: str) -> str:
    """From der(x) to $DER.x."""
    found = re.fullmatch(r"der\((.*)\)", name)
    return DERIVATIVE + spelt_as_in_equations(found[1]) if found else name


def without_subscripts(name: str) -> str:
    return re.sub(r"\[[^\]]*\]", "", name)


class Equations:
    """Those that are evaluated during a run."""

    def __init__(self, file: Path) -> None:
        info = json.loads(file.read_bytes(), strict=False)
        self.states = [name for name, variable in info["variables"].items() if variable["kind"] == "state"]
        parts = defaultdict(list)
        for entry in info["equations"]:
            if entry.get("section") in ("regular", "assertions", "removed") and entry["tag"] != "jacobian":
                parts[entry.get("parent", entry["eqIndex"])].append(entry)
        self.in_order = [_joined(index, entries) for index, entries in parts.items()]

    def influenced_by(self, names: Iterable[str]) -> set[str]:
        """The names, and all that is computed from them. An array counts if any of its elements does."""
        reached: set[str] = set()
        new, waiting = set(names), self.in_order
        while new:
            reached |= new | {without_subscripts(name) for name in new}
            new = {name for each in waiting if not reached.isdisjoint(each.uses) for name in each.defines}
            waiting = [each for each in waiting if reached.isdisjoint(each.uses)]
        return reached


def _joined(index: int, entries: list[Any]) -> Equation:
    whole = next((each for each in entries if each["eqIndex"] == index), entries[-1])
    texts = [each.get(key, "") for each in entries for key in ("equation", "lhs", "rhs")]
    listed = (spelt_as_in_equations(name) for each in entries for name in each.get("uses", ()))
    statements = whole.get("equation", ()) if whole["tag"] == "algorithm" else ()
    targets = [
        name for text in statements for left in _ASSIGNED.findall(text) for name in _NAME.findall(left)
    ]
    only_assigns = bool(statements) and all(":=" in text and not _CHECK.search(text) for text in statements)
    defined = (spelt_as_in_equations(name) for each in entries for name in each.get("defines", ()))
    return Equation(
        defines=frozenset([*defined, *targets]),
        uses=frozenset([*listed, *_NAME.findall(str(texts))]),
        is_plain=whole["tag"] in _PLAIN_TAGS or only_assigns,
        is_smooth=whole["tag"] in _PLAIN_TAGS and not _ROUGH.search(str(texts)),
        is_assertion=bool(statements) and all(text.startswith("assert(") for text in statements),
        is_bound=whole["section"] == "assertions",
    )
