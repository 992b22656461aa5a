"""What an FMU says about itself."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fmpy

from fmuloop.errors import InputError
from fmuloop.fmu.archive import check_xml, unpack
from fmuloop.fmu.variables import Variable, describe_variable


@dataclass(frozen=True, eq=False)
class FmuModel:
    directory: Path
    description: Any
    """FMPy's ModelDescription."""
    variables: dict[str, Variable]
    feedthrough: dict[str, frozenset[str] | None]
    """The inputs on which each output depends at once; None where the FMU does not say."""

    @property
    def is_fmi3(self) -> bool:
        return bool(self.description.fmiMajorVersion == 3)

    @property
    def is_from_openmodelica(self) -> bool:
        return "OpenModelica" in (self.description.generationTool or "")

    @property
    def interfaces(self) -> list[str]:
        """Those that it can be run through, the preferred one first."""
        # OpenModelica's binaries always hold Model Exchange, and their own solver defaults to one Euler step.
        has_model_exchange = self.description.modelExchange or self.is_from_openmodelica
        offered = {"model_exchange": has_model_exchange, "co_simulation": self.description.coSimulation}
        return [name for name, is_offered in offered.items() if is_offered]

    def capabilities(self, interface: str) -> Any:
        exchange = self.description.modelExchange if interface == "model_exchange" else None
        return exchange or self.description.coSimulation

    @property
    def platforms(self) -> list[str]:
        return sorted(folder.name for folder in self.directory.glob("binaries/*") if any(folder.glob("*")))

    def binary(self, interface: str) -> Path:
        platform = fmpy.platform_tuple if self.is_fmi3 else fmpy.platform
        name = self.capabilities(interface).modelIdentifier + fmpy.sharedLibraryExtension
        binary = self.directory / "binaries" / platform / name
        if not binary.is_file():
            raise InputError(
                f"it has no binary for this platform ({platform}), only for: "
                f"{', '.join(self.platforms) or 'none'}. Export it again for {platform}, or with its sources."
            )
        return Path(binary)


def open_fmu(path: Path) -> FmuModel:
    return _read_model(unpack(path))


@functools.lru_cache(maxsize=256)
def _read_model(directory: Path) -> FmuModel:
    if not (directory / "modelDescription.xml").is_file():
        raise InputError("it has no modelDescription.xml at its top, so it is not an FMU.")
    check_xml(directory / "modelDescription.xml")
    try:
        # Working FMUs often break the schema in harmless ways; `fmuloop info` lists those.
        description = fmpy.read_model_description(directory, validate=False)
        is_fmi3 = description.fmiMajorVersion == 3
        if description.fmiMajorVersion == 1:
            raise InputError("this is an FMI 1 FMU. Export it again as FMI 2 or FMI 3.")
        variables = {each.name: describe_variable(each, is_fmi3) for each in description.modelVariables}
    except InputError:
        raise
    except Exception as error:  # FMPy raises plain exceptions
        raise InputError(f"its modelDescription.xml cannot be read ({error}). Export it again.") from None
    feedthrough = {
        output.variable.name: None
        if output.dependencies is None
        else frozenset(each.name for each in output.dependencies if each.causality == "input")
        for output in description.outputs
    }
    return FmuModel(directory, description, variables, feedthrough)
