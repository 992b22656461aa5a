"""The plants that come with fmuloop: their families, and the fidelity levels of each."""

import html
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from fmuloop._support.errors import require_choice
from fmuloop._support.files import MODELICA_LIBRARY


@dataclass(frozen=True)
class Level:
    class_name: str
    gates: dict[str, str] = field(default_factory=dict)
    """For each duty port that the modulator switches, the FMU's input that takes the leg's state."""
    ignored: frozenset[str] = frozenset()
    """The parameters and inputs that have no effect at this level."""
    has_dead_time: bool = False


@dataclass(frozen=True)
class Family:
    description: str
    levels: dict[str, Level]


def _three_levels(name: str, duties: list[str], details: set[str]) -> dict[str, Level]:
    """An ideal leg is its own mean over any time in which it does not switch, so two levels share a class."""
    gates = {duty: duty for duty in duties}
    return {
        "averaged": Level(f"FmuLoop.Plants.{name}", ignored=frozenset(details)),
        "switched": Level(f"FmuLoop.Plants.{name}", gates, frozenset(details)),
        "detailed": Level(f"FmuLoop.Plants.Detailed{name}", gates, has_dead_time=True),
    }


_DUTIES = ["duty_a", "duty_b", "duty_c"]
_DEVICES = {"V_on", "R_on", "I_smooth"}
_LINK = {"R_dc", "C_dc", "Udc_ripple", "ripple_frequency"}
_SATURATION = {"saturation", "I_sat"}

FAMILIES = {
    "pmsm": Family(
        "Permanent-magnet synchronous machine on a three-phase bridge",
        _three_levels("PMSM", _DUTIES, _DEVICES | _LINK | _SATURATION),
    ),
    "dc_machine": Family(
        "Separately excited DC machine on an H-bridge",
        _three_levels("DCDrive", ["duty"], _DEVICES | {"V_brush", "T_coulomb", "speed_smooth"}),
    ),
    "inverter": Family(
        "Three-phase inverter with an LC filter, a line, loads and a grid",
        _three_levels("Inverter", _DUTIES, _DEVICES | _LINK | _SATURATION),
    ),
    "parallel_inverters": Family(
        "Two inverters, each with its LC filter and its line, on one bus",
        _three_levels(
            "ParallelInverters",
            [f"{duty}{unit}" for unit in (1, 2) for duty in _DUTIES],
            _DEVICES | _LINK | _SATURATION,
        ),
    ),
    # It has no bridge, but takes every level's name so that a study can mix it with other plants.
    "phasor": Family(
        "Voltage source behind an impedance, in phasors, with loads and a grid",
        dict.fromkeys(("averaged", "switched", "detailed"), Level("FmuLoop.Plants.Phasor")),
    ),
}


def levels_of(model: str) -> dict[str, Level]:
    require_choice("library plant", model, FAMILIES)
    return FAMILIES[model].levels


def level_of(model: str, fidelity: str) -> Level:
    require_choice("level", fidelity, levels := levels_of(model))
    return levels[fidelity]


def inherited_levels(class_names: Collection[str]) -> dict[str, Level]:
    """The levels of a model that is or extends these classes. A detailed plant extends the ideal one."""
    levels = {
        name: level
        for family in FAMILIES.values()
        for name, level in family.levels.items()
        if level.class_name in class_names
    }
    return {name: level for name, level in levels.items() if level.has_dead_time} or levels


def library_fmu(model: str, fidelity: str) -> Path:
    """The cached FMU of one level, built first if need be."""
    from fmuloop.toolchain.build import build_fmu

    return build_fmu(MODELICA_LIBRARY, level_of(model, fidelity).class_name)


def documentation(model: str, fidelity: str) -> str:
    """The level's equations in plain text, from the Modelica class and the parts that it swaps in."""
    return "\n\n".join(
        _paragraphs(MODELICA_LIBRARY.parent / level_of(model, fidelity).class_name.replace(".", "/"))
    )


def _paragraphs(path: Path) -> list[str]:
    source = path.with_suffix(".mo").read_text(encoding="utf-8")
    bases = [path.with_name(base) for base in re.findall(r"^  extends (\w+)", source, re.MULTILINE)]
    parts = re.findall(r"^ +(?:redeclare )?(?:each )?([A-Z]\w+)\.(\w+) \w+\(", source, re.MULTILINE)
    own = [
        html.unescape(text.strip() if tag == "pre" else " ".join(text.split()))
        for tag, text in re.findall(r"<(p|pre)>(.*?)</\1>", source, re.DOTALL)
    ]
    others = [*bases, *(MODELICA_LIBRARY / package / name for package, name in parts if package != "Units")]
    return own + [text for other in others for text in _paragraphs(other)]
