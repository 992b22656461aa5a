"""Patches that correct what omc's FMUs do, or what they declare."""

from fmuloop.toolchain.patching import CHECKED_VERSIONS, FMI_LAYER, Patch, Replace, UnpackedFmu

CVODE_STEP = r"flag = cvode_solver_fmi_step\("
_BEFORE_CVODE_STEP = r"""if (tNext - comp->fmuData->localData[0]->timeValue <= 1e-14 * fabs(tNext)) break;
        CVodeSetMaxNumSteps(((CVODE_SOLVER *)comp->solverInfo->solverData)->cvode_mem, 10000000);
        CVodeSetMinStep(((CVODE_SOLVER *)comp->solverInfo->solverData)->cvode_mem, 0);
        \g<0>"""
_NEED_COMPLETED_STEP = (
    "nZeroCrossings",
    "nSamples",
    "nBaseClocks",
    "nDiscreteReal",
    "nVariablesInteger",
    "nVariablesBoolean",
    "nStateSets",
    "nDelayExpressions",
    "nSpatialDistributions",
    "nNonLinearSystems",
)
_BOUNDS = r"violating [a-z/]+ constraint: (?:(-?\d+) <= )?(\S+)(?: <= (-?\d+))?, has value"


def _waive_completed_step(fmu: UnpackedFmu) -> None:
    fmu.description.find("ModelExchange").set("completedIntegratorStepNotNeeded", "true")


def _declare_integer_bounds(fmu: UnpackedFmu) -> None:
    """omc leaves an Integer parameter's min and max out of the description; only its C code has them."""
    bounds = {name: (low, high) for low, name, high in fmu.find_all("sources/{id}_08bnd*.c", _BOUNDS)}
    for integer in fmu.description.iterfind("ModelVariables/ScalarVariable/Integer"):
        for side, bound in zip(("min", "max"), bounds.get(integer.getparent().get("name"), ()), strict=False):
            if bound and side not in integer.attrib:
                integer.set(side, bound)


CORRECTIONS = (
    Patch(
        "no needless completed step",
        CHECKED_VERSIONS,
        "Plants without events run slower: they ask for fmi2CompletedIntegratorStep after each step.",
        [_waive_completed_step],
        applies=lambda fmu: fmu.has_none(*_NEED_COMPLETED_STEP),
        needs_compiling=False,
    ),
    Patch(
        "Integer bounds",
        CHECKED_VERSIONS,
        "A value outside the min and max of an Integer parameter is not refused.",
        [_declare_integer_bounds],
        needs_compiling=False,
    ),
    Patch(
        "co-simulation step",
        CHECKED_VERSIONS,
        "Co-simulation fails on a step that needs over 1,000 solver steps, and on a time event that falls on "
        "a communication point.",
        [Replace(FMI_LAYER, CVODE_STEP, _BEFORE_CVODE_STEP, 1)],
    ),
)
