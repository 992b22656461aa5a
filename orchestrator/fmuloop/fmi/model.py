"""What an FMU says about itself."""

import functools
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fmpy

from fmuloop._support.errors import InputError
from fmuloop._support.files import cached, digest
from fmuloop.fmi.archive import check_xml, unpack
from fmuloop.fmi.quirks import Quirks, quirks_of
from fmuloop.fmi.variables import Variable, defined_unit, describe_variable
from fmuloop.toolchain.record import BuildRecord

MAX_CLOCKS_NAMED = 3
DEFAULT_DURATION, DEFAULT_ROWS = 1.0, 500
# Parameters of the controllers that fmuloop exports.
INNER_SAMPLE_TIME, INNER_DELAY = "fmuloop.sample_time", "fmuloop.delay"


@dataclass(frozen=True, eq=False)
class FmuModel:
    directory: Path
    description: Any
    """FMPy's ModelDescription."""
    variables: dict[str, Variable]
    feedthrough: dict[str, frozenset[str] | None]
    """The inputs on which each output depends at once; None where the FMU does not say."""
    record: BuildRecord

    @property
    def is_fmi3(self) -> bool:
        return bool(self.description.fmiMajorVersion == 3)

    @functools.cached_property
    def quirks(self) -> Quirks:
        return quirks_of(self.description.generationTool or "")

    @property
    def is_library_plant(self) -> bool:
        """Also once it has been exported, and is given as a file."""
        return bool(self.record.patches) and (self.description.modelName or "").startswith("FmuLoop.Plants.")

    @property
    def interfaces(self) -> list[str]:
        """Those that it can be run through, the preferred one first."""
        has_model_exchange = self.description.modelExchange or self.quirks.always_has_model_exchange
        offered = {"model_exchange": has_model_exchange, "co_simulation": self.description.coSimulation}
        return [name for name, is_offered in offered.items() if is_offered]

    def capabilities(self, interface: str) -> Any:
        exchange = self.description.modelExchange if interface == "model_exchange" else None
        return exchange or self.description.coSimulation

    def state_behind(self, name: str) -> Variable | None:
        """The state of which an output is only a copy, if the exporter keeps the two apart."""
        prefix = self.quirks.output_state_prefix
        return self.variables.get(prefix + name) if prefix and name in self.variables else None

    def declared(self, variable: Variable) -> Variable:
        """The variable of the description that takes a value which the user gave under this name."""
        return self.state_behind(variable.name) or self.variables[variable.name]

    def with_aliases(self, variable: Variable) -> list[Variable]:
        """In FMI 3, one variable can have several names."""
        return self._by_reference[variable.reference] if self.is_fmi3 else [variable]

    @functools.cached_property
    def _by_reference(self) -> dict[int, list[Variable]]:
        groups = defaultdict(list)
        for variable in self.variables.values():
            groups[variable.reference].append(variable)
        return groups

    def default(self, attribute: str) -> float | None:
        """A number of its default experiment."""
        return _finite(getattr(self.description.defaultExperiment, attribute, None))

    @property
    def inner_step(self) -> float | None:
        """The fixed step of its own solver, which FMI 3 lets it declare."""
        return _finite(getattr(self.description.coSimulation, "fixedInternalStepSize", None))

    @property
    def platforms(self) -> list[str]:
        return sorted(folder.name for folder in self.directory.glob("binaries/*") if any(folder.glob("*")))

    @property
    def platform(self) -> str:
        """This machine, as the FMU's version of FMI names it."""
        return str(fmpy.platform_tuple if self.is_fmi3 else fmpy.platform)

    def refusal(self, interface: str | None = None) -> str | None:
        """Why it cannot run here, as far as that shows without loading its code."""
        if not self.interfaces:
            return (
                "it offers only Scheduled Execution, which fmuloop does not run. Export it for co-simulation "
                "or Model Exchange."
            )
        if self.clocks:
            return (
                f"it has clocks ({', '.join(self.clocks[:MAX_CLOCKS_NAMED])}), a feature of FMI 3 that "
                "fmuloop does not run. Export it without clocks, or as FMI 2."
            )
        interface = interface or self.interfaces[0]
        if (self.directory / self.binary_name(interface)).is_file() or self.build_configuration(interface):
            return None
        if self.platform in self.platforms:
            return f"it lacks {self.binary_name(interface)}, which it declares. Export it again."
        has_sources = any(self.directory.glob("sources/**/*.c*"))
        advice = (
            "It holds sources, but does not declare which of them to compile. Export it again for this "
            "platform, or with its sources declared."
            if has_sources
            else "Export it again for this one, or with its sources."
        )
        return (
            f"it has no binary for this platform ({self.platform}), only for: "
            f"{', '.join(self.platforms) or 'none'}. {advice}"
        )

    @functools.cached_property
    def clocks(self) -> list[str]:
        return [each.name for each in self.variables.values() if each.accessor == "Clock"]

    def binary(self, interface: str) -> Path:
        """The FMU's own, or else one compiled from its sources. Either lies in binaries/PLATFORM."""
        return _binary(self, interface)

    def binary_name(self, interface: str) -> Path:
        identifier = self.capabilities(interface).modelIdentifier
        return Path("binaries", self.platform, identifier + fmpy.sharedLibraryExtension)

    def build_configuration(self, interface: str) -> Any:
        identifier = self.capabilities(interface).modelIdentifier
        declared = self.description.buildConfigurations if (self.directory / "sources").is_dir() else []
        return next((each for each in declared if each.modelIdentifier == identifier), None)


@functools.lru_cache(maxsize=256)
def _binary(model: FmuModel, interface: str) -> Path:
    name, configuration = model.binary_name(interface), model.build_configuration(interface)

    def compile_into(sources: Path, binary: Path) -> None:
        from fmuloop.fmi.sources import compile_sources

        compile_sources(sources, configuration, binary, model.quirks.compiler_flags)

    # The sources lack CVODE, so what they give is only Model Exchange.
    if (
        model.quirks.may_need_repair
        and configuration
        and interface == "model_exchange"
        and not model.record.patches
    ):
        from fmuloop.fmi.repair import repaired_binary

        if repaired := repaired_binary(model.directory, name, compile_into):
            return repaired
    if (model.directory / name).is_file():
        return model.directory / name
    key = digest(model.directory.name, str(name))
    return (
        cached("compiled", key, lambda draft: compile_into(model.directory / "sources", draft / name)) / name
    )


def _finite(text: str | None) -> float | None:
    try:
        return number if math.isfinite(number := float(text or "nan")) else None
    except ValueError:
        raise InputError(
            f'its modelDescription.xml has "{text}" where a number belongs. Export it again.'
        ) from None


def step_for(model: FmuModel, duration: float) -> float:
    """The sample time to use where the user gives none."""
    step = float(f"{duration / DEFAULT_ROWS:.3g}")
    if inner := model.inner_step:
        step = float(f"{inner * max(1, round(step / inner)):.12g}")
    return model.default("stepSize") or step


def open_fmu(path: Path) -> FmuModel:
    return _read_model(unpack(path))


@functools.lru_cache(maxsize=256)
def _read_model(directory: Path) -> FmuModel:
    if not (directory / "modelDescription.xml").is_file():
        raise InputError("it has no modelDescription.xml at its top, so it is not an FMU.")
    if check_xml(directory / "modelDescription.xml").get("fmiVersion", "").startswith("1"):
        raise InputError("this is an FMI 1 FMU. Export it again as FMI 2 or FMI 3.")
    for file in directory.glob("sources/buildDescription.xml"):
        check_xml(file)
    try:
        # Working FMUs often break the schema in harmless ways; `fmuloop info` lists those.
        description = fmpy.read_model_description(directory, validate=False)
        is_fmi3 = description.fmiMajorVersion == 3
        if not is_fmi3:
            # FMI 2.0.4 took this file over from FMI 3. Unlike the older list, it can hold definitions.
            description.buildConfigurations[:0] = _build_description(directory)
        _read_relative_quantities(directory / "modelDescription.xml", description)
        units = {unit.name: defined_unit(unit.name, unit.baseUnit) for unit in description.unitDefinitions}
        variables = {
            each.name: describe_variable(each, is_fmi3, units) for each in description.modelVariables
        }
        feedthrough = {
            name: _inputs_of(each) for each in description.outputs for name in _names(each.variable)
        }
    except Exception as error:  # FMPy raises plain exceptions
        raise InputError(f"its modelDescription.xml cannot be read ({error}). Export it again.") from None
    if flaw := _flaw(description):
        raise InputError(f"{flaw}. Export it again.")
    return FmuModel(directory, description, variables, feedthrough, BuildRecord.read(directory))


def _read_relative_quantities(file: Path, description: Any) -> None:
    """FMPy 0.3.32 reads this attribute from a declared type, but not from a variable."""
    if b"relativeQuantity" not in (text := file.read_bytes()):
        return
    from lxml import etree

    stated = {
        typed.get("name") or typed.getparent().get("name"): typed.get("relativeQuantity") in ("true", "1")
        for typed in etree.fromstring(text).iterfind("ModelVariables//*[@relativeQuantity]")
    }
    for variable in description.modelVariables:
        variable.relativeQuantity = stated.get((variable.alias or variable).name)


def _flaw(description: Any) -> str | None:
    """A breach of the standard that is not harmless."""
    if description.guid is None:
        return "its modelDescription.xml has no GUID or instantiation token"
    for interface in filter(None, (description.modelExchange, description.coSimulation)):
        if not re.fullmatch(r"[^/\\]+", interface.modelIdentifier or ""):
            return f"its model identifier {interface.modelIdentifier!r} is no name"
    for state in filter(None, (each.variable.derivative for each in description.derivatives)):
        if state.causality == "independent" or state.type not in ("Real", "Float32", "Float64"):
            return f"it lists {state.name} as a continuous state, which that cannot be"
    return None


def _build_description(directory: Path) -> list[Any]:
    try:
        return list(fmpy.model_description.read_build_description(directory, validate=False))
    except Exception:  # FMPy reads only those that say version 3
        return []


def _inputs_of(output: Any) -> frozenset[str] | None:
    if output.dependencies is None:
        return None
    return frozenset(
        name for each in output.dependencies if each.causality == "input" for name in _names(each)
    )


def _names(variable: Any) -> list[str]:
    return [variable.name, *(alias.name for alias in variable.aliases)]
