"""Export a plant as an FMU whose start values are an experiment's parameters."""

import glob
import html
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from fmpy.fmi1 import FMICallException
from lxml import etree

from fmuloop._support.errors import InputError, RunError
from fmuloop._support.files import cache_root, cached, digest, pack
from fmuloop.description.experiment import Description
from fmuloop.description.units import convert
from fmuloop.exports.model_description import declare_as_outputs, editing_description
from fmuloop.exports.xml_text import xml_text
from fmuloop.fmi.console import CapturedConsole
from fmuloop.fmi.instance import FmuInstance
from fmuloop.fmi.model import FmuModel
from fmuloop.fmi.read_back import finish_initialisation
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.plants import Pwm
from fmuloop.toolchain import library
from fmuloop.toolchain.binary import Externals, compile_binary, find_gcc
from fmuloop.toolchain.local_paths import HOME_IN_CMAKE
from fmuloop.toolchain.openmodelica import VERSION, require_omc
from fmuloop.toolchain.patching import (
    CHECKED_VERSIONS,
    FMI_LAYER,
    AtLeast,
    Patch,
    Replace,
    UnpackedFmu,
    apply_patches,
    c_string,
)
from fmuloop.toolchain.record import CO_SIMULATION_STEP

# In the FMI layer, this follows the loading of the start values, in instantiation and in reset.
_AFTER_START_VALUES = r"comp->fmuData->callback->read_input_fmu\(comp->fmuData->modelData\);"
# Importers ask for the default experiment's 1e-6, or for none. The FMU takes the tighter of theirs and this.
CVODE_TOLERANCE = 1e-9

Values = Mapping[Variable, list[Any]]


def export_plant(
    plant: FmuComponent,
    path: Path,
    values: Values,
    timing: Mapping[str, float],
    sources: Collection[str] = (),
) -> None:
    """`values` become start values, and `timing` holds attributes of the default experiment.

    `sources` are local variables that become outputs.
    """
    changed = {
        plant.model.declared(each): given for each, given in values.items() if given != _as_list(each.start)
    }
    directory = plant.model.directory
    if can_rebuild(plant):
        key = digest(directory.name, _settings(changed), *sorted(sources), Path(__file__).read_bytes())
        directory = cached("exported", key, lambda draft: _rebuild(plant.model, changed, draft, key)) / "fmu"
    elif changed:
        raise InputError(
            f"{plant.where}: fmuloop cannot rebuild {plant.choice.label}, so {next(iter(changed)).name} "
            "cannot become its start value. Export the experiment as an .ssp, which carries parameters."
        )
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        unpacked = _copy(plant.model, directory, Path(scratch, "fmu"))
        if can_rebuild(plant):
            with editing_description(unpacked) as root:
                root.find("DefaultExperiment").attrib.update(
                    {key: repr(time) for key, time in timing.items()}
                )
        if sources:
            declare_as_outputs(unpacked, sources)
        if plant.choice.is_library or plant.choice.pwm:
            page = unpacked / "documentation" / "index.html"
            page = page.with_name("modulator.html") if page.exists() and not plant.choice.is_library else page
            page.parent.mkdir(exist_ok=True)
            page.write_text(_page(plant), encoding="utf-8")
        pack(unpacked, path)


def can_rebuild(plant: FmuComponent) -> bool:
    """Only what fmuloop built itself, with the OpenModelica and the compiler that are here."""
    return plant.choice.path.is_relative_to(cache_root() / "fmus") and platform.system() == "Linux"


def _copy(model: FmuModel, source: Path, target: Path) -> Path:
    """Without what running it has left there, such as the binaries of simultaneous instances."""
    names = (glob.escape(model.capabilities(each).modelIdentifier) for each in model.interfaces)
    leftovers = (".*.partial", "__pycache__", *(f"{name}.[0-9]*.so" for name in names))
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns(*leftovers))


def require_effective_values(plant: FmuComponent, description: Description) -> None:
    """Refuse a value that the plant would ignore, as a run does."""
    if not (plant.values and can_rebuild(plant)):  # exporting runs no code of a ready-made FMU
        return
    start, stop = (convert(time, "s") for time in (description.start_time, description.stop_time))
    instance = FmuInstance(plant.model, plant.interface, plant.name, plant)
    with CapturedConsole(), closing(instance):
        try:
            instance.instantiate()
            instance.enter_initialisation(plant.values, start, stop, description.tolerance)
            finish_initialisation(instance, plant.values, f"{plant.where}.parameters")
        except FMICallException as error:  # it may need its inputs to start, and then nothing is known
            instance.note_failure(error.status)


def _as_list(start: Any) -> list[Any]:
    return start if isinstance(start, list) else [start]


def _settings(changed: Values) -> str:
    """C that sets the values as an importer would."""

    def literal(value: Any) -> str:
        return c_string(value.encode()) if isinstance(value, str) else repr(value)

    return "".join(
        f"\n  set{variable.accessor}(comp, {variable.reference}, {literal(value)});"
        for variable, (value,) in changed.items()
    )


def _export_patch(changed: Values, old_guid: str, guid: str) -> Patch:
    def describe(fmu: UnpackedFmu) -> None:
        fmu.description.set("guid", guid)
        elements = {each.get("name"): each for each in fmu.description.iterfind("ModelVariables/*")}
        for variable, (value,) in changed.items():
            typed = next(elements[variable.name].iterchildren(etree.Element))
            typed.set("start", xml_text(bool(value) if variable.accessor == "Boolean" else value))

    edits = [
        Replace("sources/{id}*.[ch]", re.escape(old_guid), guid, AtLeast(1)),
        Replace(FMI_LAYER, _AFTER_START_VALUES, lambda found: found[0] + _settings(changed), 2),
        Replace(
            "sources/{id}_init_fmu.c",
            r"(simulationInfo->tolerance = )[\d.e-]+;",
            rf"\g<1>{CVODE_TOLERANCE};",
            1,
        ),
    ]
    return Patch("export", CHECKED_VERSIONS, "The plant cannot be exported without it.", [describe, *edits])


def _rebuild(model: FmuModel, changed: Values, folder: Path, key: str) -> None:
    """Most importers do not set start values, so they go into the sources and from there into the binary."""
    unpacked, home = _copy(model, model.directory, folder / "fmu"), require_omc().parent.parent
    if omitted := model.record.left_out.get(CO_SIMULATION_STEP):
        raise RunError(f"{omitted} Build the plant with OpenModelica {VERSION} and gcc.")
    fmu = UnpackedFmu(unpacked)
    # Importers keep unpacked FMUs by their GUID, so other contents need another.
    patch = _export_patch(changed, model.description.guid, f"{{{uuid.UUID(key)}}}")
    for omission in apply_patches(fmu, [patch], will_compile=True):
        raise RunError(f"{omission} Build the plant with OpenModelica {VERSION}.")
    fmu.save()
    recipe = (unpacked / "sources" / "CMakeLists.txt").read_text(encoding="utf-8")
    (folder / "CMakeLists.txt").write_text(recipe.replace(HOME_IN_CMAKE, str(home)), encoding="utf-8")
    if (gcc := find_gcc(home)) is None:
        raise RunError("Exporting a plant needs a C compiler. Install gcc.")
    compile_binary(unpacked, fmu.identifier, Externals.read(folder), gcc)


def _page(plant: FmuComponent) -> str:
    choice = plant.choice
    title = f"{choice.label}, {choice.fidelity} level" if choice.fidelity else choice.label
    parts = [("h1", title)]
    if choice.pwm:
        parts += [("h2", "How to drive it"), *(("p", text) for text in _driving(choice.pwm))]
    if choice.is_library:
        parts += [("h2", "Equations"), ("pre", library.documentation(choice.label, str(choice.fidelity)))]
        if choice.unused:
            parts.append(("p", f"At this level these have no effect: {', '.join(sorted(choice.unused))}."))
        rebuilding = (
            "For another platform, unpack the FMU and run CMake in sources/, with CVODE_DIRECTORY naming a "
            "folder that holds SUNDIALS' CVODE library. OpenModelica comes with one."
        )
        parts += [("h2", "Rebuilding"), ("p", rebuilding)]
    head = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>{html.escape(title)}</title>\n'
    body = "".join(f"<{tag}>{html.escape(text)}</{tag}>\n" for tag, text in parts)
    return f"{head}<style>body {{ max-width: 60em }} pre {{ white-space: pre-wrap }}</style>\n{body}"


def _driving(pwm: Pwm) -> list[str]:
    gates = ", ".join(gate if isinstance(gate, str) else " with ".join(gate) for gate in pwm.gates.values())
    texts = [
        f"The FMU holds no modulator. Its inputs {gates} take the state of each leg, and not a duty: 1 while "
        "the upper switch is on, 0 while the lower one is, and 0.5 while both are off. Of a pair of inputs, "
        "each is 1 while its switch is on.",
        f"The experiment used a centre-aligned carrier of {pwm.frequency:g} Hz, and took a new duty d at the "
        f"start {'and the middle ' * pwm.double_update}of each period T. A leg is on from (1 - d) T/2 to "
        "(1 + d) T/2 of the period.",
        "Step from one edge to the next, with a communication step of whatever length that takes. With a "
        "fixed step, edges are rounded to it, so take T/200 or less.",
    ]
    if pwm.dead_time:
        texts.insert(2, f"After each edge both switches are off for the dead time, {pwm.dead_time:g} s.")
    return texts
