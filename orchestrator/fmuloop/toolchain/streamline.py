"""Patches that take needless work out of omc's C, which is over a third of a small plant's time.

None of them changes a result.
"""

import re

from fmuloop.toolchain.patching import (
    CHECKED_VERSIONS,
    FMI_LAYER,
    MODEL_CODE,
    OncePer,
    Patch,
    Replace,
    UnpackedFmu,
)

MAX_CALLS_INLINED = 500  # past that, compiling would take long

_EQUATION = r"\w+_eqFunction_\d+"
_EQUATION_TABLE = (
    r"(?s)(?P<table>\*const eqFunctions\[\d+\]\)\([^)]*\) = \{(?P<names>[\w\s,]*)\};.*?)"
    r"for \((?:int )?id = 0; id < \d+; id\+\+\) \{(?P<body>\s*eqFunctions\[id\]\([^{}]*)\}"
)
_LOOP_OVER = r"for \(i = 0; i < nx; i\+\+\) \{\s*fmi2ValueReference vr = %s\[i\];(?=[^}]*%s\(comp, vr)"
_PLAIN_LOOP = r"""if (comp->state == model_state_me_continuous_time_mode
      && !isCategoryLogged(comp, LOG_FMI2_CALL)) {
    modelica_real *values = comp->fmuData->localData[0]->realVars;
    for (i = 0; i < NUMBER_OF_STATES; i++) %s;
  } else \g<0>"""


def _has_only_scalars(fmu: UnpackedFmu) -> bool:
    """Then the table of each variable's place only counts 0, 1, 2 and so on."""
    return all(
        fmu.size(f"NUMBER_OF_{kind.upper()}S")
        == sum(fmu.size(group + kind) for group in ("nVariables", "nParameters", "nAlias"))
        for kind in ("Real", "Integer", "Boolean")
    )


def _direct_calls(found: re.Match[str]) -> str:
    """Unroll the loop over the table."""
    names = re.findall(r"\w+", found["names"])
    if len(names) > MAX_CALLS_INLINED:
        return found[0]
    return found["table"] + "".join(
        found["body"].rstrip().replace("eqFunctions[id]", name).replace("[id]", f"[{index}]")
        for index, name in enumerate(names)
    )


def _skip_derivative_equations(fmu: UnpackedFmu) -> None:
    """The FMU always evaluates the equations of the derivatives before those of the event indicators."""
    bodies = fmu.find_all("sources/{id}.c", r"(?ms)^static void functionODE_system\d+\([^;{]*\{(.*?)^\}")
    evaluated = set(re.findall(_EQUATION, "".join(bodies)))

    def skip(function: re.Match[str]) -> str:
        return "static void skipped(DATA *data, threadData_t *threadData) {}\n" + re.sub(
            _EQUATION, lambda name: "skipped" if name[0] in evaluated else name[0], function[0]
        )

    Replace("sources/{id}_05evt.c", r"(?ms)^int \w+_function_ZeroCrossingsEquations\(.*?^\}", skip, 1)(fmu)


def _reads_only_present_values(fmu: UnpackedFmu) -> bool:
    """The solvers of algebraic systems want earlier values, for a first guess."""
    steps_back = set(fmu.find_all(MODEL_CODE, r"localData\[(\w+)\]"))
    return steps_back == {"0"} and fmu.has_none("nLinearSystems", "nNonLinearSystems", "nMixedSystems")


def _states_come_first(fmu: UnpackedFmu) -> bool:
    """Among the variables, and their derivatives next."""
    lists = ",".join(fmu.find_all("sources/{id}_FMU.[ch]", r"#define STATES(?:DERIVATIVES)? \{([\d\s,]*)\}"))
    count = fmu.size("NUMBER_OF_STATES")
    return count > 0 and [int(number) for number in re.findall(r"\d+", lists)] == list(range(2 * count))


SPEED_PATCHES = (
    Patch(
        "direct variable access",
        CHECKED_VERSIONS,
        "Plants run slower: each use of a variable looks up its place in a table.",
        [
            Replace(
                MODEL_CODE,
                r"data->simulationInfo->(?:real|integer|boolean)(?:Vars|Params)Index\[(\d+)\]",
                r"\1",
                OncePer(r"(?:real|integer|boolean)(?:Vars|Params)Index\[\d+\]"),
            )
        ],
        applies=_has_only_scalars,
    ),
    Patch(
        "indicator equations once",
        CHECKED_VERSIONS,
        "Plants with events run slower: the equations of the derivatives are evaluated twice.",
        [_skip_derivative_equations],
        applies=lambda fmu: fmu.size("nZeroCrossings") > 0,
    ),
    Patch(
        "direct equation calls",
        CHECKED_VERSIONS,
        "Plants run slower: the compiler cannot optimise equations that are called through a table.",
        [Replace(MODEL_CODE, _EQUATION_TABLE, _direct_calls, OncePer(r"\*const eqFunctions\["))],
    ),
    Patch(
        "inline division check",
        CHECKED_VERSIONS,
        "Plants run slower: each division makes two calls into the C library.",
        [Replace("sources/util/division.h", r"!valid_number\(res\)", "res - res != 0", 1)],
    ),
    Patch(
        "no copy of old values",
        CHECKED_VERSIONS,
        "Plants run slower: each evaluation copies all variables twice.",
        [
            Replace(
                FMI_LAYER,
                r"(->functionODE\(comp->fmuData, comp->threadData\);\s*)(overwriteOldSimulationData\()",
                r"\1if (isCoSimulation(comp)) \2",
                2,
            )
        ],
        applies=_reads_only_present_values,
    ),
    Patch(
        "plain copy of states",
        CHECKED_VERSIONS,
        "Plants run slower: each state and derivative passes a look-up and several checks.",
        [
            Replace(FMI_LAYER, _LOOP_OVER % ("vrStates", "setReal"), _PLAIN_LOOP % "values[i] = x[i]", 1),
            Replace(
                FMI_LAYER,
                _LOOP_OVER % ("vrStatesDerivatives", "getReal"),
                _PLAIN_LOOP % "derivatives[i] = values[NUMBER_OF_STATES + i]",
                1,
            ),
        ],
        applies=_states_come_first,
    ),
)
