"""Finding and reading experiment files."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located, require_readable, suggest
from fmuloop._support.files import STUDIES
from fmuloop.description.experiment import FORMAT_VERSION
from fmuloop.description.overrides import Document, overridden

MAX_BYTES = 20_000_000
PATH_KEYS = ("block", "fmu", "modelica", "libraries", "file")


def studies() -> dict[str, Path]:
    return {file.stem: file for file in sorted(STUDIES.glob("*.toml"))}


def shipped_experiments() -> dict[str, Path]:
    """The studies, then the sweeps and tunings that build on them."""
    return studies() | {file.stem: file for file in sorted(STUDIES.glob("*/*.toml"))}


def find_experiment(name: str | Path) -> Path:
    """A file, or else the shipped study of that name."""
    path = Path(name)
    if path.is_file() or any(
        (path / top).is_file() for top in ("modelDescription.xml", "SystemStructure.ssd")
    ):
        require_readable(str(path.resolve()))
        return path
    shipped = shipped_experiments()
    if str(name) in shipped:
        return shipped[str(name)]
    nearby = [str(file) for file in path.parent.glob("*.toml")]
    raise InputError(f"{name}: there is no such file or study. {suggest(str(name), [*nearby, *shipped])}")


def read_document(path: Path, derived: tuple[Path, ...] = ()) -> Document:
    """A file with `base` is that experiment, overridden by the file's other keys."""
    document = _read_toml(path)
    if "base" not in document:
        return document
    name = str(document.pop("base"))
    with located("base"):
        base = find_experiment(path.parent / name if (path.parent / name).is_file() else name).resolve()
        if base in derived:
            raise InputError(f"{name} is its own base. Break the circle.")
        with located(name):
            inherited = _anchored(read_document(base, (*derived, base)), base.parent, "")
    return overridden(inherited, document)


def _anchored(node: Any, directory: Path, key: str) -> Any:
    """The same table, with the files that it names no longer relative to `directory`."""
    if "parameters" in key.split("."):
        return node
    if isinstance(node, dict):
        return {name: _anchored(value, directory, name) for name, value in node.items()}
    if isinstance(node, list):
        return [_anchored(item, directory, key) for item in node]
    if isinstance(node, str) and (kind := key.rpartition(".")[2]) in PATH_KEYS:
        file = node.rpartition(":")[0] if kind == "block" else node
        return (
            str(directory / node)
            if (directory / file).exists() and (kind != "block" or file.endswith(".py"))
            else node
        )
    return node


def _read_toml(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is over {MAX_BYTES // 10**6} MB. Put long signals in CSV files.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(_explain(error, text.split("\n"))) from None
    version = document.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"format_version {version} needs a newer fmuloop. Upgrade it.")
    return document


def _explain(error: tomllib.TOMLDecodeError, lines: list[str]) -> str:
    position = re.search(r"at line (\d+)", str(error))
    number = int(position[1]) if position else len(lines)
    line, problem = lines[number - 1].strip(), str(error).rpartition(" (at ")[0]
    headers = [above.strip() for above in lines[:number] if above.lstrip().startswith("[")]
    if "overwrite" in problem and headers and headers[-1].startswith("[connections"):
        advice = "This input is driven twice, but can have only one source. Keep one."
    elif "overwrite" in problem or "twice" in problem:
        advice = "This is given twice. Keep one."
    elif "\\" in line:
        advice = "Write a Windows path with / or between single quotes."
    elif re.search(r"[“”‘’]", line):
        advice = 'Use plain quotes ("), not typographic ones.'
    elif odd := re.search(
        "[\xa0\u2000-\u200b\u202f\u2212\u3000\uff01-\uff5e]", re.sub(r'"[^"]*"|#.*', "", line)
    ):
        advice = f"It has a {unicodedata.name(odd[0]).lower()}. Type the plain character."
    elif re.search(r"=\s*-?\d+,\d", line):
        advice = "Write a decimal point, not a comma."
    else:
        advice = f'{problem}. Check the TOML: text, and a number with its unit ("500 rpm"), go in quotes.'
    return f"line {number}: {line}\n{advice}"
