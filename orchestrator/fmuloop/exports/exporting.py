"""Export a controller, a plant, or a whole experiment."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located, require_choice
from fmuloop.description.experiment import Description
from fmuloop.description.units import convert
from fmuloop.exports.controller import export_controller
from fmuloop.exports.plant import export_plant, require_effective_values
from fmuloop.simulation.components.controllers import BlockComponent, make_controller
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.plants import choose_plant
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.timebase import positive_time
from fmuloop.studies.experiment import Experiment
from fmuloop.studies.runner.case import Case

AS_WRITTEN = "as_written"


def export(
    experiment: Experiment,
    out: str | Path,
    *,
    controller: str | None = None,
    plant: str | None = None,
    fmi_version: int = 2,
    scenario: str | None = None,
    variant: str | None = None,
    fidelity: str | None = None,
    set: Mapping[str, Any] | None = None,
) -> None:
    """Write one controller or one plant to an .fmu, or everything to an .ssp.

    Where no scenario or no variant is chosen, none applies. `fmi_version` is that of the blocks' FMUs.
    """
    out = Path(out)
    if controller and plant:
        raise InputError("an FMU holds a controller or a plant. Choose one, or export both to an .ssp.")
    if out.suffix != (".fmu" if controller or plant else ".ssp") or out.is_dir():
        raise InputError(
            f"{out}: name an .fmu with --controller NAME or --plant NAME, or else an .ssp for everything."
        )
    case = _case(experiment, {"scenario": scenario, "variant": variant}, fidelity, set or {})
    description = case.description()
    _refuse_own_input(out, experiment, description)
    with located(experiment.path.name if experiment.path else experiment.name):
        if controller:
            _export_controller(controller, description, case.directory, out, fmi_version)
        elif plant:
            _export_plant(plant, description, case.directory, out, fmi_version)
        else:
            from fmuloop.exports.system import export_system  # which needs Numba

            plan = Plan(description, case.directory, "compiled")
            export_system(plan, description.title or experiment.name, out, fmi_version)


def _case(
    experiment: Experiment, chosen: dict[str, str | None], fidelity: str | None, changes: Mapping[str, Any]
) -> Case:
    for kind, name in chosen.items():
        if not name and (names := getattr(experiment.description, f"{kind}s")):
            logging.getLogger("fmuloop").info(
                f"No {kind} applies. For one, give --{kind}: {', '.join(names)}."
            )
            chosen[kind], changes = AS_WRITTEN, {f"{kind}s.{AS_WRITTEN}": {}, **changes}
    return experiment.case(**chosen, fidelity=fidelity, set=changes)


def _refuse_own_input(out: Path, experiment: Experiment, description: Description) -> None:
    levels = [level for each in description.plants.values() for level in (each, *each.levels.values())]
    fmus = [each.fmu for each in levels] + [each.fmu for each in description.controllers.values()]
    inputs = [experiment.path, *(experiment.directory / fmu for fmu in fmus if fmu)]
    if any(file and file.resolve() == out.resolve() for file in inputs):
        raise InputError(f"{out}: the experiment itself reads this file. Choose another name.")


def _export_controller(name: str, description: Description, directory: Path, out: Path, version: int) -> None:
    require_choice("controller", name, description.controllers)
    table, default = description.controllers[name], positive_time("sample_time", description.sample_time)
    block = make_controller(name, table, directory, default, "compiled")
    if not isinstance(block, BlockComponent):
        raise InputError(f"controllers.{name} is an FMU already. Hand on {table.fmu} itself.")
    with located(f"controllers.{name}"):
        export_controller(
            block.program.block_class,
            table.parameters,
            name=name,
            sample_time=block.sample_time or default,
            delay=block.delay,
            path=out,
            fmi_version=version,
        )


def _export_plant(name: str, description: Description, directory: Path, out: Path, version: int) -> None:
    require_choice("plant", name, description.plants)
    table = description.plants[name]
    plant = FmuComponent(name, "plant", choose_plant(name, table, directory))
    if version == 3 and not plant.model.is_fmi3:
        raise InputError(
            f"plants.{name} exists only as FMI 2, the latest that OpenModelica writes. Export that."
        )
    times = {
        "startTime": description.start_time,
        "stopTime": description.stop_time,
        "stepSize": description.sample_time,
    }
    require_effective_values(plant, description)
    export_plant(plant, out, plant.values, {key: convert(time, "s") for key, time in times.items()})
