"""An exported controller's variables, and the model description and C header that list them."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from lxml import etree

import fmuloop
from fmuloop._support.errors import InputError
from fmuloop._support.files import digest
from fmuloop._support.native.structs import WORD
from fmuloop.blocks.fields import Field, choice_codes, label
from fmuloop.blocks.layout import HEADER_BYTES
from fmuloop.blocks.program import BlockProgram, BlockVariable
from fmuloop.exports.xml_text import xml_text
from fmuloop.fmi.model import INNER_DELAY, INNER_SAMPLE_TIME
from fmuloop.simulation.timebase import exact

SPARE_DELAY = 16
"""An importer may raise the delay to this many samples."""

# By the role's name in sampler.c, in the order that it expects: causality, variability and initial.
_DECLARATIONS = {
    "OUTPUT": ("output", "discrete", "calculated"),
    "INPUT": ("input", None, None),
    "STATE": ("local", "discrete", "exact"),
    "TUNABLE": ("parameter", "tunable", "exact"),
    "CALCULATED": ("calculatedParameter", "fixed", "calculated"),
    "SAMPLE_TIME": ("parameter", "fixed", "exact"),
    "DELAY": ("parameter", "fixed", "exact"),
    "TIME": ("independent", "continuous", None),
}
TYPE_NAMES = {
    2: {float: "Real", int: "Integer", bool: "Boolean"},
    3: {float: "Float64", int: "Int64", bool: "Boolean"},
}
_C_TYPES = {float: "REAL", int: "INTEGER", bool: "BOOLEAN"}
_UNLIMITED = Field()


@dataclass(frozen=True)
class Exported:
    name: str
    role: str
    start: float | int | bool
    unit: str = ""
    description: str = ""
    offset: int = 0
    limits: Field = _UNLIMITED
    """Only its bounds count."""
    choices: tuple[int, ...] = ()


class ControllerModel:
    """Describes the block as it is now, so make this before the first step."""

    def __init__(
        self, program: BlockProgram, sample_time: float, delay: int, version: int, code: bytes
    ) -> None:
        self.name, self.sample_time, self.delay, self.version = program.name, sample_time, delay, version
        self.identifier = re.sub(r"\W|^(?=\d)", "_", program.name, flags=re.ASCII) or "controller"
        self.description = next(iter(program.documentation.values()), "").partition("\n")[0]
        self.longest_delay = max(delay, SPARE_DELAY)
        self.memory = program.memory.words[: program.memory.size // WORD].copy()
        self.memory[: HEADER_BYTES // WORD] = 0  # so that the step takes no snapshot
        own = [self._export(name, variable, program.address) for name, variable in program.variables.items()]
        self.variables = sorted(
            [*own, *self._timing(program)], key=lambda each: list(_DECLARATIONS).index(each.role)
        )
        self.token = digest(code, self.memory.tobytes(), repr(self.variables))

    def _export(self, name: str, variable: BlockVariable, base: int) -> Exported:
        offset, declared = variable.address - base, variable.field
        start = np.ndarray((), variable.dtype, self.memory, offset).item()
        if self.version == 2 and type(start) is int and not -(2**31) <= start < 2**31:
            raise InputError(f"{name}: {start} exceeds the 32-bit integers of FMI 2. Export as FMI 3.")
        role, notes = variable.role.upper(), [variable.description]
        codes = choice_codes(declared.choices)
        notes.append(", ".join(f"{code} = {label(choice)}" for choice, code in codes.items()))
        if role == "PARAMETER":
            role = "TUNABLE" if variable.settable else "CALCULATED"
            notes.append("" if variable.settable else f"fixed at {start} by the export")
        description = "; ".join(filter(None, notes))
        return Exported(
            name, role, start, variable.unit, description, offset, declared, tuple(codes.values())
        )

    def _timing(self, program: BlockProgram) -> list[Exported]:
        period = self.sample_time
        about_delay = "Samples until an output appears. At 0, the outputs depend directly on the inputs"
        timing = [
            Exported(
                INNER_SAMPLE_TIME,
                "SAMPLE_TIME",
                period,
                "s",
                "Time between samples",
                limits=Field(min=period, max=period),
            ),
            Exported(
                INNER_DELAY, "DELAY", self.delay, "", about_delay, limits=Field(min=0, max=self.longest_delay)
            ),
        ]
        if self.version == 3:
            timing.append(
                Exported("fmuloop.time" if "time" in program.variables else "time", "TIME", 0.0, "s")
            )
        return timing

    def header(self) -> str:
        """The model.h that sampler.c includes. It holds only numbers, and none of the user's text."""
        period = exact(self.sample_time)
        definitions = {
            "TOKEN": f'"{self.token}"',
            "PERIOD": self.sample_time.hex(),
            "PERIOD_NUMERATOR": float(period.numerator).hex(),
            "PERIOD_DENOMINATOR": float(period.denominator).hex(),
            "EXPORTED_DELAY": self.delay,
            "MAX_DELAY": self.longest_delay,
            "OUTPUT_COUNT": sum(variable.role == "OUTPUT" for variable in self.variables),
            "INPUT_COUNT": sum(variable.role == "INPUT" for variable in self.variables),
            "MEMORY_WORDS": self.memory.size,
        }
        words = ",".join(map(hex, self.memory.view(np.uint64).tolist()))
        return "\n".join(
            [
                *(f"#define {name} {value}" for name, value in definitions.items()),
                f"static const uint64_t INITIAL_MEMORY[] = {{{words}}};",
                "static const Variable VARIABLES[] = {",
                *map(_c_variable, self.variables),
                "};\n",
            ]
        )

    def xml(self) -> bytes:
        is_2 = self.version == 2
        root = _element(
            None,
            "fmiModelDescription",
            fmiVersion=f"{self.version}.0",
            modelName=self.name,
            **{"guid" if is_2 else "instantiationToken": self.token},
            description=self.description,
            generationTool=f"fmuloop {fmuloop.__version__}",
        )
        state = "FMUstate" if is_2 else "FMUState"
        abilities = {f"canGetAndSet{state}": True, f"canSerialize{state}": True}
        abilities |= {"canNotUseMemoryManagementFunctions": True} if is_2 else {}
        _element(
            root,
            "CoSimulation",
            modelIdentifier=self.identifier,
            canHandleVariableCommunicationStepSize=True,
            **abilities,
        )
        units = _element(root, "UnitDefinitions")
        for unit in sorted(
            {variable.unit for variable in self.variables if type(variable.start) is float} - {""}
        ):
            _element(units, "Unit", name=unit)
        _element(_element(root, "LogCategories"), "Category", name="logStatusError")
        _element(root, "DefaultExperiment", startTime=0.0, stepSize=self.sample_time)
        variables = _element(root, "ModelVariables")
        for reference, variable in enumerate(self.variables):
            self._describe(variables, reference, variable)
        self._describe_structure(_element(root, "ModelStructure"))
        return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True))

    def _describe(self, parent: Any, reference: int, variable: Exported) -> None:
        kind = type(variable.start)
        causality, variability, initial = _DECLARATIONS[variable.role]
        common = {
            "name": variable.name,
            "valueReference": reference,
            "description": variable.description,
            "causality": causality,
            "variability": variability or ("continuous" if kind is float else "discrete"),
            "initial": initial,
        }
        typed: dict[str, Any] = {"unit": variable.unit if kind is float else None}
        if initial == "exact" or causality == "input":
            typed["start"] = variable.start
        for bound, limit in zip(("min", "max"), _range(variable.limits, exact_ends=kind is int), strict=True):
            if kind is not bool and abs(limit) < (math.inf if kind is float else 2**31):
                typed[bound] = (
                    limit if kind is float else (math.ceil if bound == "min" else math.floor)(limit)
                )
        if self.version == 2:
            _element(_element(parent, "ScalarVariable", **common), TYPE_NAMES[2][kind], **typed)
        else:
            _element(parent, TYPE_NAMES[3][kind], **common, **typed)

    def _describe_structure(self, structure: Any) -> None:
        def numbers(*roles: str) -> list[int]:
            first = int(self.version == 2)  # FMI 2 counts positions from 1; FMI 3 uses value references
            return [number for number, each in enumerate(self.variables, first) if each.role in roles]

        for tag, roles in (("Output", ("OUTPUT",)), ("InitialUnknown", ("OUTPUT", "CALCULATED"))):
            if not numbers(*roles):
                continue
            parent = _element(structure, f"{tag}s") if self.version == 2 else structure
            for number in numbers(*roles):
                where = {"index" if self.version == 2 else "valueReference": number}
                unknown = _element(parent, "Unknown" if self.version == 2 else tag, **where)
                # With no list, it may depend on every input; with an empty one, on none.
                if self.delay or self.variables[number - (self.version == 2)].role == "CALCULATED":
                    unknown.set("dependencies", "")


def _range(limits: Field, *, exact_ends: bool) -> tuple[float, float]:
    """The least and the greatest value allowed. Without `exact_ends`, these may be excluded themselves."""
    above, below = limits.above, limits.below
    if exact_ends:
        above = None if above is None else math.nextafter(above, math.inf)
        below = None if below is None else math.nextafter(below, -math.inf)
    lowest = max(limit for limit in (-math.inf, limits.min, above) if limit is not None)
    highest = min(limit for limit in (math.inf, limits.max, below) if limit is not None)
    return float(lowest), float(highest)


def _c_variable(variable: Exported) -> str:
    limits = (limit.hex().replace("inf", "INFINITY") for limit in _range(variable.limits, exact_ends=True))
    choices = f"(const int64_t[]){{{', '.join(map(str, variable.choices))}}}" if variable.choices else "NULL"
    parts = (
        _C_TYPES[type(variable.start)],
        variable.role,
        variable.offset,
        *limits,
        len(variable.choices),
        choices,
    )
    return f"    {{{', '.join(map(str, parts))}}},"


def _element(parent: Any, tag: str, /, **attributes: Any) -> Any:
    texts = {name: xml_text(value) for name, value in attributes.items() if value is not None and value != ""}
    return etree.Element(tag, texts) if parent is None else etree.SubElement(parent, tag, texts)
