"""The XML files of a package, and the references between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree
from xml.parsers import expat

from fmpy.model_description import BaseUnit

from fmuloop._support.errors import InputError
from fmuloop.fmi.archive import check_xml, unpack
from fmuloop.fmi.variables import BASE_UNITS, defined_unit

Xml = ElementTree.Element
TOP_FILE = "SystemStructure.ssd"


def _parse(path: Path) -> Xml:
    """Tags lose their prefixes, which real packages do not always declare."""
    check_xml(path)
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda name, attributes: builder.start(name.rpartition(":")[2], attributes)
    parser.EndElementHandler = lambda name: builder.end(name.rpartition(":")[2])
    parser.Parse(path.read_bytes(), True)
    return builder.close()


def required(element: Xml, attribute: str) -> str:
    if not (text := element.get(attribute)):
        raise InputError(f"a {element.tag} element lacks its {attribute}. Export the package again.")
    return text


def number(element: Xml, attribute: str, default: float) -> float:
    try:
        if math.isfinite(value := float(element.get(attribute, default))):
            return value
    except ValueError:
        pass
    raise InputError(
        f'{element.tag}: {attribute}="{element.get(attribute)}" is not a finite number. Correct it.'
    )


def is_true(text: str | None) -> bool:
    return text in ("true", "1")


@dataclass(frozen=True)
class SspFile:
    root: Xml
    """The top element of a file, or of content that stands inline in place of one."""
    path: Path
    package: Path | None
    """The unpacked archive, which no reference may leave. Loose files may refer to their neighbours."""

    @classmethod
    def read(cls, path: Path, top_tag: str, package: Path | None) -> Self:
        root = _parse(path)
        if root.tag != top_tag:
            raise InputError(f"{path.name} holds a {root.tag}, where a {top_tag} is needed.")
        if not root.get("version", "1").startswith(("1", "2")):
            raise InputError(f"{path.name} is of SSP version {root.get('version')}. Export it as SSP 1 or 2.")
        return cls(root, path, package)

    @classmethod
    def open_structure(cls, path: Path, package: Path | None = None) -> Self:
        """From an .ssp, its unpacked folder, or an .ssd."""
        if path.suffix.lower() != ".ssd":
            if not path.is_dir():
                package = path = unpack(path)
            path /= TOP_FILE
            if not path.is_file():
                raise InputError(f"it has no {TOP_FILE} at its top, so it is not an SSP.")
        return cls.read(path, "SystemStructureDescription", package)

    def resolve(self, uri: str, inside: Path | None = None) -> Path:
        """What a reference names, beside this file or else `inside` an unpacked FMU."""
        parts, limit = urlsplit(uri.replace("\\", "/")), inside or self.package
        if parts.scheme or parts.netloc or parts.fragment or parts.path.startswith("/") or "%00" in uri:
            raise InputError(
                f'"{uri}" is not the relative path of a whole file. Put the file into the package.'
            )
        path = ((inside or self.path.parent) / unquote(parts.path)).resolve()
        if limit and not path.is_relative_to(limit.resolve()):
            raise InputError(f'the path "{uri}" escapes the archive. Do not use this file.')
        if not path.exists():
            raise InputError(f'"{uri}" is missing from the package. Export it again, with its resources.')
        return path

    def unit(self, typed: Xml | None) -> str:
        """Of a connector's type or a parameter's value, as this file defines it."""
        name = "" if typed is None else typed.get("unit", "")
        return self._units.get(name, name.strip("[]"))  # some tools write "[m]"

    @cached_property
    def _units(self) -> dict[str, str]:
        units = {}
        for unit in self.root.iterfind("Units/Unit"):
            for base in unit.iterfind("BaseUnit"):
                numbers: dict[str, Any] = {key: number(base, key, 0) for key in (*BASE_UNITS, "offset")}
                name = required(unit, "name")
                units[name] = defined_unit(name, BaseUnit(factor=number(base, "factor", 1), **numbers))
        return units
