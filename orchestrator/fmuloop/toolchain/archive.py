"""Finish the FMU that omc wrote: patch it, add the binary, and pack it again."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from fmuloop._support.files import MODELICA_LIBRARY, pack
from fmuloop.toolchain.binary import Externals, compile_binary
from fmuloop.toolchain.corrections import CORRECTIONS
from fmuloop.toolchain.declarations import DECLARATIONS
from fmuloop.toolchain.dependencies import roots_of
from fmuloop.toolchain.local_paths import path_patch
from fmuloop.toolchain.patching import Omission, UnpackedFmu, apply_patches
from fmuloop.toolchain.record import BuildRecord
from fmuloop.toolchain.refusals import check_input_derivatives, refuse_shared_delay_buffers
from fmuloop.toolchain.scripting import Session
from fmuloop.toolchain.streamline import SPEED_PATCHES
from fmuloop.toolchain.translate import Model, Translation


class Build(NamedTuple):
    roots: list[Path]
    """The files and folders that went into the FMU."""
    omissions: list[Omission]


def finish(
    model: Model, translation: Translation, target: Path, home: Path, gcc: str | None, session: Session | None
) -> Build:
    """Write the FMU to `target`. Without `gcc`, omc has compiled it already."""
    folder = translation.fmu.with_name("unpacked")
    with zipfile.ZipFile(translation.fmu) as archive:
        archive.extractall(folder)
    externals = Externals.read(folder / "sources")
    resources = _original_resources(folder / "resources")

    fmu = UnpackedFmu(folder)
    refuse_shared_delay_buffers(fmu)
    invalid = []
    if model.source != MODELICA_LIBRARY:
        invalid = check_input_derivatives(model, fmu.description, folder.with_name("probe"), session)
    patches = [path_patch(home, loads_resources=bool(resources)), *SPEED_PATCHES, *CORRECTIONS, *DECLARATIONS]
    omissions = apply_patches(fmu, patches, will_compile=gcc is not None)
    fmu.save()
    left_out = {each.patch.name: str(each) for each in omissions}
    applied = [each.name for each in patches if each.name not in left_out]
    BuildRecord(applied, left_out, translation.library_parents, invalid).write(folder)
    if gcc:
        compile_binary(folder, fmu.identifier, externals, gcc)
    pack(folder, target)

    libraries = filter(None, map(externals.find, externals.libraries))
    roots = [
        *(root for file in translation.loaded for root in roots_of(file)),
        *resources,
        *externals.include_folders,
        *(file for file in libraries if not file.is_relative_to(home / "lib" / "omc")),
    ]
    return Build(roots, omissions)


def _original_resources(resources: Path) -> list[Path]:
    """omc copies each file that the model loads to its absolute path under resources/."""
    return [Path("/", file.relative_to(resources)) for file in resources.glob("*/**/*") if file.is_file()]
