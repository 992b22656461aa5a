"""Patches that declare in the model description what omc leaves out."""

from fmuloop.toolchain.equations import Equations
from fmuloop.toolchain.patching import CHECKED_VERSIONS, FMI_LAYER, Patch, Replace, UnpackedFmu, in_function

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
# Other than omc's own check of the argument of a root or a logarithm.
_ASSERTION = r'\bomc_assert(?![^"\n]*"Model error: )'
_BOUNDS = r"violating [a-z/]+ constraint: (?:(-?\d+) <= )?(\S+)(?: <= (-?\d+))?, has value"


def _equations(fmu: UnpackedFmu) -> Equations:
    return Equations(fmu.folder / "resources" / f"{fmu.identifier}_info.json")


def _needs_no_completed_step(fmu: UnpackedFmu) -> bool:
    """True of a model that has no memory besides its states, and nothing to check between samples."""
    if not fmu.has_none(*_NEED_COMPLETED_STEP) or fmu.find_all("sources/{id}_functions.c", _ASSERTION):
        return False
    equations = _equations(fmu)
    varying = equations.influenced_by(["time", *equations.states])
    return all(
        each.is_plain or (each.is_assertion and varying.isdisjoint(each.uses)) for each in equations.in_order
    )


def _waive_completed_step(fmu: UnpackedFmu) -> None:
    fmu.description.find("ModelExchange").set("completedIntegratorStepNotNeeded", "true")


def _bounds_only_inputs(fmu: UnpackedFmu) -> bool:
    return _needs_no_completed_step(fmu) and any(each.is_bound for each in _equations(fmu).in_order)


def _declare_integer_bounds(fmu: UnpackedFmu) -> None:
    """omc leaves an Integer parameter's min and max out of the description; only its C code has them."""
    bounds = {name: (low, high) for low, name, high in fmu.find_all("sources/{id}_08bnd*.c", _BOUNDS)}
    for integer in fmu.description.iterfind("ModelVariables/ScalarVariable/Integer"):
        for side, bound in zip(("min", "max"), bounds.get(integer.getparent().get("name"), ()), strict=False):
            if bound and side not in integer.attrib:
                integer.set(side, bound)


DECLARATIONS = (
    Patch(
        "no needless completed step",
        CHECKED_VERSIONS,
        "Plants without events run slower: they ask for fmi2CompletedIntegratorStep after each step.",
        [_waive_completed_step],
        applies=_needs_no_completed_step,
        needs_compiling=False,
    ),
    # Without the completed step they are checked with the outputs. No trial state can affect them.
    Patch(
        "checks of min and max on inputs",
        CHECKED_VERSIONS,
        "An input that takes a variable outside its min and max is not reported.",
        [
            Replace(
                FMI_LAYER,
                in_function("updateIfNeeded", r"(storePreValues\()"),
                r"\1comp->fmuData->callback->checkForAsserts(comp->fmuData, threadData);\n      \2",
                1,
            )
        ],
        applies=_bounds_only_inputs,
    ),
    Patch(
        "Integer bounds",
        CHECKED_VERSIONS,
        "A value outside the min and max of an Integer parameter is not refused.",
        [_declare_integer_bounds],
        needs_compiling=False,
    ),
)
