"""From a plant's table to the FMU of its chosen fidelity level, and the settings of its modulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.base import flatten
from fmuloop.description.components import PlantLevel, PlantTable
from fmuloop.description.units import convert
from fmuloop.fmi.model import FmuModel, open_fmu
from fmuloop.toolchain import library

DEFAULT_PWM_FREQUENCY = 10e3
HIGHEST_PWM_FREQUENCY = 100e6
DEFAULT_DEAD_TIME = 2e-6
MODULATOR_KEYS = ("pwm_frequency", "pwm_update", "dead_time")

Built = dict[str, Path]


@dataclass(frozen=True)
class Pwm:
    gates: Mapping[str, str | tuple[str, str]]
    frequency: float
    double_update: bool
    dead_time: float


@dataclass(frozen=True)
class FmuChoice:
    """An FMU, and how an experiment uses it."""

    path: Path
    model: FmuModel
    label: str
    parameters: dict[str, Any]
    interface: str | None = None
    fidelity: str | None = None
    pwm: Pwm | None = None
    ignored: list[str] = field(default_factory=list)
    is_library: bool = False

    @property
    def unused(self) -> frozenset[str]:
        """Every parameter and input that has no effect at this level."""
        return library.level_of(self.label, str(self.fidelity)).ignored if self.is_library else frozenset()


def declared_levels(plant: PlantTable) -> list[str]:
    """Those that show without building anything."""
    if plant.model is None:
        return list(plant.levels)
    return list({**library.levels_of(plant.model), **plant.levels})


def level_names(plant: PlantTable, directory: Path, built: Built | None = None) -> list[str]:
    """A Modelica model is built for this, since it may inherit levels from a plant of the library."""
    inherits = plant.modelica and not plant.modulator
    return list(_inherited_levels(plant, directory, built)) if inherits else declared_levels(plant)


def _inherited_levels(source: PlantLevel, directory: Path, built: Built | None) -> dict[str, library.Level]:
    if not source.modelica:
        return {}
    record = open_fmu(_own_fmu(source, directory, {} if built is None else built)).record
    return library.inherited_levels([str(source.class_name), *record.library_parents])


def open_given_fmu(path: Path, directory: Path) -> FmuModel:
    with located(path):
        return open_fmu(directory / path)


def choose_plant(name: str, plant: PlantTable, directory: Path, built: Built | None = None) -> FmuChoice:
    built = {} if built is None else built
    with located(f"plants.{name}.model" if plant.model else f"plants.{name}"):
        levels = level_names(plant, directory, built)
    fidelity = plant.fidelity or next(iter(levels), None)
    if fidelity is not None:
        with located(f"plants.{name}.fidelity"):
            require_choice("level", fidelity, levels)
    level = plant.levels.get(fidelity or "", plant)
    parameters = flatten(plant.parameters) | flatten(level.parameters)
    gates: Mapping[str, str | tuple[str, str]] = level.modulator
    is_library = plant.model is not None and level is plant
    with located(f"plants.{name}"):
        if is_library:
            label = str(plant.model)
            built_in = library.level_of(label, str(fidelity))
            path = _library_fmu(label, str(fidelity), built)
            inherited = {str(fidelity): built_in}
            ignored = [key for key in parameters if key in built_in.ignored]
        else:
            label, path = str(level.class_name or level.fmu), _own_fmu(level, directory, built)
            inherited = _inherited_levels(level, directory, built)
        parent = inherited.get(str(fidelity)) or next(iter(inherited.values()), None)
        inherits_gates = parent is not None and (is_library or not gates)
        gates = parent.gates if parent and inherits_gates else gates
        with located(label):
            model = open_fmu(path)
        may_switch = bool(
            plant.model or parent or gates or any(other.modulator for other in plant.levels.values())
        )
        keys = [
            key for key in MODULATOR_KEYS if may_switch and key in parameters and key not in model.variables
        ]
        settings = {key: parameters.pop(key) for key in keys}
        if not is_library:
            ignored = _of_other_levels(parameters, model, plant, directory, built)
            parameters = {key: value for key, value in parameters.items() if key not in ignored}
    dead_time = DEFAULT_DEAD_TIME if parent and parent.has_dead_time else 0.0
    has_ideal_switches = inherits_gates and not dead_time
    pwm = _pwm(f"plants.{name}.parameters", gates, {"dead_time": dead_time} | settings, has_ideal_switches)
    ignored += [key for key in settings if not gates or (has_ideal_switches and key == "dead_time")]
    interface = level.interface or plant.interface
    return FmuChoice(
        path, model, label, parameters, interface, fidelity, pwm if gates else None, ignored, is_library
    )


def _library_fmu(model: str, fidelity: str, built: Built) -> Path:
    if (key := f"{model} {fidelity}") not in built:
        built[key] = library.library_fmu(model, fidelity)
    return built[key]


def _own_fmu(level: PlantLevel, directory: Path, built: Built) -> Path:
    if level.fmu:
        return directory / level.fmu
    if (key := f"{level.modelica} {level.class_name} {level.libraries}") not in built:
        from fmuloop.toolchain.build import build_fmu

        libraries = [directory / each if (directory / each).exists() else each for each in level.libraries]
        built[key] = build_fmu(directory / str(level.modelica), str(level.class_name), libraries=libraries)
    return built[key]


def _of_other_levels(
    parameters: Mapping[str, Any], model: FmuModel, plant: PlantTable, directory: Path, built: Built
) -> list[str]:
    """The parameters that this level lacks and another has. Those are built only if there is any to find."""
    lacking = {key for key in parameters if key not in model.variables and f"{key}[1]" not in model.variables}
    found: set[str] = set()
    for level in plant.levels.values():
        if lacking - found:
            found |= lacking & open_fmu(_own_fmu(level, directory, built)).variables.keys()
    if plant.model and lacking - found:
        found |= (
            lacking & open_fmu(_library_fmu(plant.model, declared_levels(plant)[0], built)).variables.keys()
        )
    return sorted(found)


def _pwm(
    where: str, gates: Mapping[str, str | tuple[str, str]], settings: Mapping[str, Any], is_ideal: bool
) -> Pwm:
    def number(key: str, unit: str, default: float, low: float, high: float) -> float:
        with located(f"{where}.{key}"):
            given = settings.get(key, default)
            if not isinstance(given, int | float | str) or not low <= convert(given, unit) <= high:
                raise InputError(f"{given!r} is out of range. Give a value from {low:g} to {high:g} {unit}.")
            return convert(given, unit)

    frequency = number("pwm_frequency", "Hz", DEFAULT_PWM_FREQUENCY, 1e-6, HIGHEST_PWM_FREQUENCY)
    dead_time = number("dead_time", "s", 0.0, 0.0, 0.5 / frequency)
    update = settings.get("pwm_update", "single")
    if update not in ("single", "double"):
        raise InputError(f'{where}.pwm_update: expected "single" or "double", but got {update!r}.')
    return Pwm(gates, frequency, update == "double", 0.0 if is_ideal else dead_time)
