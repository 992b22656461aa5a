"""Editing the modelDescription.xml of an unpacked FMU."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lxml import etree


@contextmanager
def editing_description(unpacked: Path) -> Iterator[Any]:
    tree = etree.parse(unpacked / "modelDescription.xml")
    yield tree.getroot()
    tree.write(unpacked / "modelDescription.xml", encoding="UTF-8", xml_declaration=True)


def declare_as_outputs(unpacked: Path, names: Collection[str]) -> None:
    """For local variables of an FMI 2 FMU. An output that lists no dependencies may depend on every input."""
    with editing_description(unpacked) as root:
        structure = root.find("ModelStructure")
        for index, variable in enumerate(root.iterfind("ModelVariables/ScalarVariable"), 1):
            if variable.get("name") in names and variable.get("causality", "local") == "local":
                variable.set("causality", "output")
                _list_unknown(structure, "Outputs", 0, index)
                if variable.get("initial") != "exact" and variable.get("variability") != "constant":
                    _list_unknown(structure, "InitialUnknowns", len(structure), index)


def _list_unknown(structure: Any, tag: str, position: int, index: int) -> None:
    if structure.find(tag) is None:
        structure.insert(position, etree.Element(tag))
    unknowns = structure.find(tag)
    listed = {int(each.get("index")): each for each in unknowns.iterfind("Unknown")}
    listed.setdefault(index, etree.Element("Unknown", index=str(index)))
    unknowns[:] = [listed[each] for each in sorted(listed)]
