"""Finish the FMU that omc wrote: take out the builder's paths, add the binary, and pack it again."""

import os
import re
import zipfile
from pathlib import Path

from fmuloop._support.files import pack
from fmuloop.toolchain.binary import Externals, compile_binary
from fmuloop.toolchain.dependencies import roots_of
from fmuloop.toolchain.streamline import streamline
from fmuloop.toolchain.translate import Translation

FMI_LAYER = "sources/fmi-export/fmu2_model_interface.c"
CVODE_STEP = "flag = cvode_solver_fmi_step("
_BEFORE_CVODE_STEP = b"""if (tNext - comp->fmuData->localData[0]->timeValue <= 1e-14 * fabs(tNext)) break;
        CVodeSetMaxNumSteps(((CVODE_SOLVER *)comp->solverInfo->solverData)->cvode_mem, 10000000);
        CVodeSetMinStep(((CVODE_SOLVER *)comp->solverInfo->solverData)->cvode_mem, 0);
        """
_NEED_STEP_NOTICE = (
    b"nZeroCrossings",
    b"nSamples",
    b"nBaseClocks",
    b"nDiscreteReal",
    b"nVariablesIntegerArray",
    b"nVariablesBooleanArray",
    b"nStateSets",
    b"nDelayExpressions",
    b"nSpatialDistributions",
    b"nNonLinearSystems",
)
_BOUNDS = re.compile(rb"violating [a-z/]+ constraint: (?:(-?\d+) <= )?(\S+)(?: <= (-?\d+))?, has value")


def finish(translation: Translation, target: Path, home: Path, gcc: str | None) -> list[Path]:
    """Write the FMU to `target`, and return the files and folders that went into it."""
    unpacked = translation.fmu.with_name("unpacked")
    with zipfile.ZipFile(translation.fmu) as archive:
        archive.extractall(unpacked)
    [identifier] = [file.name.removesuffix("_FMU.c") for file in (unpacked / "sources").glob("*_FMU.c")]
    externals = Externals.read(unpacked / "sources")
    resources = _original_resources(unpacked / "resources")
    _hide_local_paths(unpacked, home, keep_folders=bool(resources))
    _waive_step_notice(unpacked, identifier)
    _declare_integer_bounds(unpacked, identifier)
    if gcc:
        _keep_cvode_going(unpacked / FMI_LAYER)
        streamline(unpacked / "sources", unpacked / FMI_LAYER)
        compile_binary(unpacked, identifier, externals, gcc)
    pack(unpacked, target)

    libraries = filter(None, map(externals.find, externals.libraries))
    return [
        *(root for file in translation.loaded for root in roots_of(file)),
        *resources,
        *externals.include_folders,
        *(file for file in libraries if not file.is_relative_to(home / "lib" / "omc")),
    ]


def _original_resources(resources: Path) -> list[Path]:
    """omc copies each file that the model loads to its absolute path under resources/."""
    return [Path("/", file.relative_to(resources)) for file in resources.glob("*/**/*") if file.is_file()]


def _hide_local_paths(unpacked: Path, home: Path, *, keep_folders: bool) -> None:
    """With `keep_folders`, the packages' folders stay: the model finds its resources by them."""
    installation = re.compile(re.escape(os.fsencode(home)) + rb"(/bin/\.\.|(?=/lib/.*omc|/include/omc))")
    for file in [*unpacked.glob("sources/*.*"), *unpacked.glob("resources/*_info.json")]:
        text = re.sub(rb'"/[^"\n]*/([^"/\n]*\.mo)"', rb'"\1"', file.read_bytes())
        text = re.sub(rb'(modelDir = )"/[^\n]*"', rb'\1""', text)
        text = re.sub(rb'(\$\(FMISUNDIALSFILES\)) -L"[^"\n]*"', rb"\1", text)
        if not keep_folders:
            text = re.sub(rb'(_OMC_LIT_RESOURCE_\d+_dir_data )"[^\n]*"', rb'\1"."', text)
            text = re.sub(
                rb"(static const MMC_DEFSTRINGLIT\(_OMC_LIT_RESOURCE_\d+_dir,)\d+", rb"\g<1>1", text
            )
        variable = b"$ENV{OPENMODELICAHOME}" if file.name == "CMakeLists.txt" else b"${OPENMODELICAHOME}"
        file.write_bytes(installation.sub(variable, text))


def _waive_step_notice(unpacked: Path, identifier: str) -> None:
    """omc always asks for fmi2CompletedIntegratorStep, a costly call that only a model with memory needs."""
    code = (unpacked / "sources" / f"{identifier}.c").read_bytes()
    if all(b"modelData->%s = 0;" % count in code for count in _NEED_STEP_NOTICE):
        description = unpacked / "modelDescription.xml"
        flag = b'completedIntegratorStepNotNeeded="%s"'
        description.write_bytes(description.read_bytes().replace(flag % b"false", flag % b"true"))


def _keep_cvode_going(layer: Path) -> None:
    """It would give up after 1,000 steps, and on a time event within rounding of a communication point."""
    if layer.is_file():
        step = CVODE_STEP.encode()
        layer.write_bytes(layer.read_bytes().replace(step, _BEFORE_CVODE_STEP + step))


def _declare_integer_bounds(unpacked: Path, identifier: str) -> None:
    """omc leaves an Integer parameter's min and max out of the description; only its C code has them."""
    description = unpacked / "modelDescription.xml"
    text = description.read_bytes()
    code = b"".join(file.read_bytes() for file in unpacked.glob(f"sources/{identifier}_08bnd*.c"))
    for low, name, high in set(_BOUNDS.findall(code)):
        bounds = b"".join(b' %s="%s"' % pair for pair in ((b"min", low), (b"max", high)) if pair[1])
        element = rb'name="%s"[^>]*>\s*<Integer(?![^>]* (min|max)=)' % re.escape(name)
        text = re.sub(element, rb"\g<0>" + bounds, text, count=1)
    description.write_bytes(text)
