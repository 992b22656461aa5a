"""Values as they are typed in an experiment file or after `--set`."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fmuloop.description.signals import describe_python_signal, is_series


def inline(value: Any) -> str:
    """TOML on one line. A library would move tables below plain keys, and so reorder the overrides."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key_text(key)} = {inline(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, int | float):
        return repr(value).lower()
    return quoted(as_text(value))


def quoted(text: str) -> str:
    """A string as both TOML and Python read it."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_text(value: Any) -> str:
    """Text without its quotes."""
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if is_series(value) or callable(value):
        return describe_python_signal(value)
    return inline(value) if isinstance(value, Mapping | list | tuple | int | float) else str(value)


def key_text(key: str) -> str:
    return key if re.fullmatch(r"\w+", str(key), re.ASCII) else inline(str(key))
