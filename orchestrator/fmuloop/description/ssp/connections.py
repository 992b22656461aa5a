"""Following connections through nested systems and signal dictionaries, back to where each value starts."""

from typing import NamedTuple

from fmuloop._support.errors import InputError, located, require_choice, suggest
from fmuloop.description.ssp.files import Xml, required
from fmuloop.description.ssp.parameters import choice_table, linear_map
from fmuloop.description.ssp.structure import Element
from fmuloop.description.units import DifferenceUnit

_INCOMING = ("input", "parameter", "structuralParameter")
_OUTGOING = ("output", "calculatedParameter", "local")


class End(NamedTuple):
    element: Element
    name: str

    def __str__(self) -> str:
        return f"{self.element}.{self.name}"

    @property
    def kind(self) -> str:
        model, connectors = self.element.model, self.element.connectors
        return model.variables[self.name].causality if model else connectors[self.name].kind


class Route(NamedTuple):
    """A target gets gain * origin + offset."""

    origin: End
    gain: float
    offset: float
    mappings: list[Xml]
    """Of Booleans, integers or enumerations, to apply in this order."""


class Network:
    def __init__(self, top: Element) -> None:
        self.drivers: dict[End, tuple[End, Xml | None]] = {}
        """By target: its source, and the connection."""
        self._writers: dict[tuple[Element, str, str], End] = {}
        readers = []
        for system in top.walk():
            for xml in system.xml.iterfind("Connections/Connection"):
                source, target = _ends(system, xml)
                if target in self.drivers:
                    raise InputError(
                        f"{target} is driven twice, by {self.drivers[target][0]} and {source}. Keep one."
                    )
                self.drivers[target] = (source, xml)
                entry = _dictionary_entry(target)
                if entry and self._writers.setdefault(entry, target) != target:
                    raise InputError(f"{target} and {self._writers[entry]} write one signal. Keep one.")
                readers.append(source)
        for reader in readers:
            if (entry := _dictionary_entry(reader)) and self._writers.get(entry, reader) != reader:
                self.drivers[reader] = (self._writers[entry], None)

    def route(self, target: End) -> Route:
        """From an FMU's variable or else from the outermost connector that has a value, if any has."""
        chain = [target]
        while chain[-1] in self.drivers and (len(chain) == 1 or not chain[-1].element.model):
            if (source := self.drivers[chain[-1]][0]) in chain:
                raise InputError(f"the connections to {target} run in a circle. Give it a source.")
            chain.append(source)
        while len(chain) > 1 and not (chain[-1].element.model or chain[-1].name in chain[-1].element.values):
            chain.pop()
        origin = chain.pop()
        gain, offset = 1.0, 0.0
        unit = origin.element.unit(origin.name)
        if not origin.element.model and origin.name in origin.element.values:
            unit = origin.element.values[origin.name].unit
        is_difference = any(
            isinstance(each, DifferenceUnit) for each in (unit, target.element.unit(target.name))
        )
        mappings = []
        for end in reversed(chain):
            source, xml = self.drivers[end]
            unit = DifferenceUnit.of(unit) if is_difference else unit
            if (table := choice_table(xml)) is not None:
                mappings.append(table)
            with located(f"the connection from {source} to {end}"):
                factor, shift, unit = linear_map(unit, end.element.unit(end.name), xml)
            gain, offset = factor * gain, factor * offset + shift
        return Route(origin, gain, offset, mappings)


def _ends(system: Element, xml: Xml) -> tuple[End, End]:
    """Source and target. Start and end say nothing of the direction: the connectors' kinds do."""
    with located(f"a connection in {system}"):
        start, end = (_end(system, xml, side) for side in ("start", "end"))
    with located(f"the connection between {start} and {end}"):
        if xml.get("startIndices") or xml.get("endIndices"):
            raise InputError("fmuloop does not connect parts of arrays in an SSP. Connect the whole array.")
        first, second = _sends(system, start), _sends(system, end)
        if first == second is not None:
            raise InputError(f"both are {'sources' if first else 'targets'}. Connect an output to an input.")
    return (end, start) if first is False or second else (start, end)


def _end(system: Element, xml: Xml, side: str) -> End:
    name, element = required(xml, f"{side}Connector"), system
    if inner := xml.get(f"{side}Element"):
        require_choice("element", inner, system.elements)
        element = system.elements[inner]
    known = element.model.variables if element.model else element.connectors
    if name not in known:
        raise InputError(f'{element} has no connector "{name}". {suggest(name, known)}')
    return End(element, name)


def _sends(system: Element, end: End) -> bool | None:
    """As seen from inside `system`; None where the kind leaves it open."""
    if end.kind not in (*_INCOMING, *_OUTGOING):
        return None
    return (end.kind in _INCOMING) == (end.element is system)


def _dictionary_entry(end: End) -> tuple[Element, str, str] | None:
    if end.element.xml.tag != "SignalDictionaryReference":
        return None
    name, system = required(end.element.xml, "dictionary"), end.element.parent
    while system:
        if any(
            each.get("name") == name for each in system.xml.iterfind("SignalDictionaries/SignalDictionary")
        ):
            return system, name, end.name
        system = system.parent
    raise InputError(f'{end.element}: there is no signal dictionary "{name}". Export the package again.')
