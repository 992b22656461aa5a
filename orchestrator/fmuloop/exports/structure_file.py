"""Writing SystemStructure.ssd."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lxml import etree

import fmuloop
from fmuloop.exports.xml_text import xml_text
from fmuloop.fmi.model import FmuModel
from fmuloop.fmi.variables import Variable

NAMESPACES = {
    "ssd": "http://ssp-standard.org/SSP1/SystemStructureDescription",
    "ssc": "http://ssp-standard.org/SSP1/SystemStructureCommon",
    "ssv": "http://ssp-standard.org/SSP1/SystemStructureParameterValues",
    "osp": "http://opensimulationplatform.com/SSP/OSPAnnotations",
    "oms": "https://raw.githubusercontent.com/OpenModelica/OMSimulator/master/schema/oms.xsd",
}
_IMPLEMENTATIONS = {None: None, "model_exchange": "ModelExchange", "co_simulation": "CoSimulation"}


@dataclass(eq=False)
class Part:
    name: str
    source: str
    model: FmuModel
    values: Mapping[Variable, list[Any]] = field(default_factory=dict)
    interface: str | None = None
    step: float | None = None
    """Where it must be stepped less often than the system."""


class Wire(NamedTuple):
    source: Part
    output: Variable
    target: Part
    input: Variable
    gain: float = 1.0
    offset: float = 0.0


def structure_xml(
    title: str, parts: Sequence[Part], wires: Sequence[Wire], times: tuple[float, float], step: float
) -> bytes:
    version = "2.0" if any(part.model.is_fmi3 for part in parts) else "1.0"
    root = etree.Element(f"{{{NAMESPACES['ssd']}}}SystemStructureDescription", nsmap=NAMESPACES)
    description = "".join(filter(str.isprintable, title))
    tool = f"fmuloop {fmuloop.__version__}"
    root.attrib.update(
        {"version": version, "name": "experiment", "description": description, "generationTool": tool}
    )
    system = _add(root, "ssd:System", name="system")
    elements = _add(system, "ssd:Elements")
    ends = {(wire.source, wire.output) for wire in wires} | {(wire.target, wire.input) for wire in wires}
    enumerations: dict[str, Mapping[str, int]] = {}
    for part in parts:
        variables = part.model.variables.values()
        # Connectors are optional, and libcosim cannot read that of an enumeration.
        ports = [
            each
            for each in variables
            if (each.causality in ("input", "output") and not each.items) or (part, each) in ends
        ]
        _add_part(elements, part, ports, version, enumerations)
    if wires:
        connections = _add(system, "ssd:Connections")
        for wire in wires:
            _add_wire(connections, wire)
    # SSP has no step size. OMSimulator and libcosim each look for their own annotation.
    solver = "oms:Annotations/oms:SimulationInformation/oms:FixedStepMaster"
    _annotate(system, "org.openmodelica", solver, description="oms-ma", stepSize=step)
    if enumerations:
        definitions = _add(root, "ssd:Enumerations")
        for name, items in enumerations.items():
            enumeration = _add(definitions, "ssc:Enumeration", name=name)
            for item, value in items.items():
                _add(enumeration, "ssc:Item", name=item, value=value)
    experiment = _add(root, "ssd:DefaultExperiment", startTime=times[0], stopTime=times[1])
    _annotate(
        experiment, "com.opensimulationplatform", "osp:Algorithm/osp:FixedStepAlgorithm", baseStepSize=step
    )
    return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True))


def _add_part(
    parent: Any, part: Part, ports: list[Variable], version: str, enumerations: dict[str, Mapping[str, int]]
) -> None:
    implementation = _IMPLEMENTATIONS[part.interface]
    kind = "application/x-fmu-sharedlibrary"
    component = _add(
        parent, "ssd:Component", name=part.name, type=kind, source=part.source, implementation=implementation
    )
    if ports:
        connectors = _add(component, "ssd:Connectors")
        for port in ports:
            connector = _add(connectors, "ssd:Connector", name=port.name, kind=port.causality)
            if port.items:
                _add(connector, "ssc:Enumeration", name=_enumeration_name(port, enumerations))
            else:
                _add(connector, f"ssc:{port.accessor}")
    if part.values:
        path = "ssd:ParameterBindings/ssd:ParameterBinding/ssd:ParameterValues/ssv:ParameterSet"
        parameters = _add(_add(component, path, version=version, name="parameters"), "ssv:Parameters")
        for variable, values in part.values.items():
            _add_value(_add(parameters, "ssv:Parameter", name=variable.name), variable, values)
    if part.step:
        _annotate(component, "com.opensimulationplatform", "osp:StepSizeHint", value=part.step)


def _enumeration_name(variable: Variable, enumerations: dict[str, Mapping[str, int]]) -> str:
    """Two FMUs may give one name to different enumerations."""
    name = variable.type_name
    while enumerations.setdefault(name, variable.items) != variable.items:
        name += "_"
    return name


def _add_value(parameter: Any, variable: Variable, values: list[Any]) -> None:
    names = {value: name for name, value in variable.items.items()}
    if not names:
        text = " ".join(xml_text(bool(each) if variable.accessor == "Boolean" else each) for each in values)
        _add(parameter, f"ssv:{variable.accessor}", value=text)
    elif not variable.dimensions:
        _add(parameter, "ssv:Enumeration", value=names[values[0]])
    else:
        array = _add(parameter, "ssv:Enumeration")
        for value in values:
            _add(array, "ssv:Value", value=names[value])


def _add_wire(parent: Any, wire: Wire) -> None:
    """A conversion of units is spelt out, since few importers work one out."""
    is_scaled = (wire.gain, wire.offset) != (1, 0)
    connection = _add(
        parent,
        "ssd:Connection",
        startElement=wire.source.name,
        startConnector=wire.output.name,
        endElement=wire.target.name,
        endConnector=wire.input.name,
        suppressUnitConversion=True if is_scaled or wire.output.unit != wire.input.unit else None,
    )
    if is_scaled:
        _add(connection, "ssc:LinearTransformation", factor=wire.gain, offset=wire.offset)


def _annotate(parent: Any, tool: str, path: str, **attributes: Any) -> None:
    _add(_add(parent, "ssd:Annotations/ssc:Annotation", type=tool), path, **attributes)


def _add(parent: Any, path: str, /, **attributes: Any) -> Any:
    """A chain of new elements, of which the last gets the attributes."""
    for step in path.split("/"):
        prefix, _, tag = step.partition(":")
        parent = etree.SubElement(parent, f"{{{NAMESPACES[prefix]}}}{tag}")
    parent.attrib.update({key: xml_text(value) for key, value in attributes.items() if value is not None})
    return parent
