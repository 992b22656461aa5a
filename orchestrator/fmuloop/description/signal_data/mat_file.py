"""Vectors in a MATLAB file of any version: variables, fields of structs, and rows or columns of matrices."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError, suggest
from fmuloop.description.signal_data.headings import matching
from fmuloop.description.signal_data.samples import NumberColumn, Recording
from fmuloop.description.signals import SignalTerm

MAX_VECTORS_PER_MATRIX = 1000
_ADVICE = "A table or a timeseries cannot be read: save its columns as plain vectors."


def read_mat(path: Path, term: SignalTerm) -> Recording:
    from pymatreader import read_mat

    try:
        with warnings.catch_warnings(action="ignore"):  # about objects, which are skipped here
            variables = read_mat(path)
    except Exception as error:  # SciPy and h5py raise many kinds on a damaged file
        raise InputError(f"this cannot be read as a MATLAB file ({error}). Save it again.") from None
    vectors = {
        name: vector
        for key, value in variables.items()
        if key[0] != "_"
        for name, vector in _vectors(key, value)
    }
    name = _find(vectors, term.column, "column")
    # A struct's own time comes before any other.
    fitting = [each for each in vectors if each != name and len(vectors[each]) == len(vectors[name])]
    related = [each for each in fitting if name.startswith(each.rpartition(".")[0] + ".")]
    if term.time_column is None:
        time = _find(
            related if matching(list(map(_last_part, related)), None) else fitting, None, "time_column"
        )
    elif len(vectors[time := _find(vectors, term.time_column, "time_column")]) != len(vectors[name]):
        raise InputError(f"{time} has {len(vectors[time])} elements, but {name} has {len(vectors[name])}.")
    if np.iscomplexobj(vectors[name]) or np.iscomplexobj(vectors[time]):
        raise InputError(f"{name} or {time} is complex. Save the real and imaginary parts apart.")
    # In a heading, "(:,2)" would be taken for a unit.
    times, values = (
        NumberColumn(each.replace("(", " ").replace(")", "").strip(), vectors[key].astype(float))
        for key, each in ((time, _last_part(time)), (name, name))
    )
    return Recording(times, values, range(1, len(times.numbers) + 1), "element")


def _vectors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Named as in MATLAB. The reader gives a struct array as a dict of lists."""
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, list) and all(isinstance(each, np.ndarray | dict) for each in item):
                for index, each in enumerate(item, 1):
                    yield from _vectors(f"{name}({index}).{key}", each)
            else:
                yield from _vectors(f"{name}.{key}", item)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 1:
        if value.ndim == 1:
            yield name, value
        for form, lines in [("(:,{})", value.T), ("({},:)", value)] if value.ndim == 2 else ():
            if len(lines) <= MAX_VECTORS_PER_MATRIX:
                yield from ((name + form.format(index), line) for index, line in enumerate(lines, 1))


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _find(vectors: Iterable[str], wanted: str | None, key: str) -> str:
    """By its whole name, or else by its field's name. None finds the time."""
    names = list(vectors)
    if wanted and wanted.replace(" ", "") in names:
        return wanted.replace(" ", "")
    whole = [name for name in names if not name.endswith(")")]
    found = (wanted and matching(whole, wanted)) or matching(list(map(_last_part, whole)), wanted)
    if len(found) > 1:
        raise InputError(f'"{whole[found[0]]}" and "{whole[found[1]]}" both fit {key}. Name one exactly.')
    if not found and wanted is None:
        raise InputError(f"no vector of that length is named time. Set time_column. {suggest('time', names)}")
    if not found:
        raise InputError(f'there is no vector "{wanted}". {suggest(str(wanted), names)} {_ADVICE}')
    return whole[found[0]]
