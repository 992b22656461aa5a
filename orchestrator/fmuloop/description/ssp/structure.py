"""A package's systems and components, as a tree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fmuloop._support.errors import InputError, located
from fmuloop.description.ssp.files import SspFile, Xml, required
from fmuloop.description.units import DifferenceUnit
from fmuloop.fmi.archive import allowed_size, declared_size
from fmuloop.fmi.model import FmuModel, open_fmu

MAX_ELEMENTS, MAX_LEVELS = 10_000, 50
FMU_TYPE = "application/x-fmu-sharedlibrary"
NESTED_TYPES = ("application/x-ssp-definition", "application/x-ssp-package")


class Connector(NamedTuple):
    kind: str
    unit: str


class ParameterValue(NamedTuple):
    items: list[Any]
    """One for a scalar."""
    unit: str


@dataclass(eq=False)
class Element:
    """A system, an FMU, or a reference to a signal dictionary."""

    name: str
    parent: "Element | None"
    xml: Xml
    file: SspFile
    connectors: dict[str, Connector]
    bindings: list[tuple[Xml, SspFile]]
    elements: dict[str, "Element"] = field(default_factory=dict)
    source: Path | None = None
    model: FmuModel | None = None
    values: dict[str, ParameterValue] = field(default_factory=dict)
    """Bound to an FMU's variables, or to a system's connectors."""

    @property
    def path(self) -> list[str]:
        """Below the top system."""
        return [*self.parent.path, self.name] if self.parent else []

    def __str__(self) -> str:
        return ".".join(self.path) or self.name

    def walk(self) -> Iterator["Element"]:
        """Each element after those inside it."""
        for element in self.elements.values():
            yield from element.walk()
        yield self

    def unit(self, name: str) -> str:
        variable = self.model and self.model.variables.get(name)
        declared = self.connectors[name].unit if name in self.connectors else ""
        unit = declared or (variable.unit if variable else "")
        return DifferenceUnit.of(unit) if variable and isinstance(variable.unit, DifferenceUnit) else unit


class _Reader:
    def __init__(self, allowed_bytes: float) -> None:
        self._count, self._allowed_bytes = 0, allowed_bytes
        self._sizes: dict[Path, int] = {}

    def top_system(self, file: SspFile, name: str | None = None, parent: Element | None = None) -> Element:
        system = file.root.find("System")
        if system is None:
            raise InputError(f"{file.path.name} holds no System. Export the package again.")
        return self._read(system, file, name or system.get("name", "system"), parent)

    def _read(self, xml: Xml, file: SspFile, name: str, parent: Element | None) -> Element:
        connectors = {
            required(each, "name"): Connector(each.get("kind", ""), file.unit(each.find("*[@unit]")))
            for each in xml.iterfind("Connectors/Connector")
        }
        bindings = [(each, file) for each in xml.iterfind("ParameterBindings/ParameterBinding")]
        element = Element(name, parent, xml, file, connectors, bindings)
        self._count += 1
        if self._count > MAX_ELEMENTS or len(element.path) > MAX_LEVELS:
            raise InputError(
                f"the package has over {MAX_ELEMENTS:,} elements or {MAX_LEVELS} levels. Check that no "
                "system contains itself."
            )
        if xml.tag == "Component":
            return self._read_component(element)
        if xml.tag not in ("System", "SignalDictionaryReference"):
            raise InputError(f"{element}: SSP has no element {xml.tag}. Export the package again.")
        for inner in xml.iterfind("Elements/*"):
            if (inner_name := required(inner, "name")) in element.elements:
                raise InputError(f'{element}: two elements are named "{inner_name}". Rename one.')
            element.elements[inner_name] = self._read(inner, file, inner_name, element)
        return element

    def _read_component(self, element: Element) -> Element:
        kind, uri = element.xml.get("type", FMU_TYPE), element.xml.get("source")
        with located(element):
            if kind not in (FMU_TYPE, *NESTED_TYPES):
                raise InputError(f"fmuloop cannot run a component of type {kind}. Put an FMU in its place.")
            if not uri:
                raise InputError("this component has no source, so it is only a placeholder. Give it an FMU.")
            source = element.file.resolve(uri)
            self._sizes[source] = declared_size(source)
            if sum(self._sizes.values()) > self._allowed_bytes:
                raise InputError(
                    "the archives inside the package would unpack like a zip bomb. If you trust it, unpack "
                    "it yourself and give the folder."
                )
            with located(uri):
                if kind == FMU_TYPE:
                    element.source, element.model = source, open_fmu(source)
                    return element
                file = SspFile.open_structure(source, element.file.package)
        nested = self.top_system(file, element.name, element.parent)
        nested.bindings += element.bindings
        return nested


def read_structure(path: Path) -> Element:
    file = SspFile.open_structure(path)
    return _Reader(allowed_size(path.stat().st_size) if file.package else math.inf).top_system(file)
