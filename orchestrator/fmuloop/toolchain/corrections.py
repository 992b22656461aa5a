"""Patches that correct what omc's FMUs compute."""

import re
from pathlib import Path
from xml.sax.saxutils import unescape

from fmuloop.toolchain.patching import (
    CHECKED_VERSIONS,
    FMI_LAYER,
    OncePer,
    Patch,
    Replace,
    UnpackedFmu,
    c_string,
    in_function,
)
from fmuloop.toolchain.record import CO_SIMULATION_STEP, CURRENT_VALUES, DELAYED_VALUES, SOLVED_GUESS

_CALL = "comp->fmuData->callback->%s(comp->fmuData, comp->threadData);"
_MARK_AS_CURRENT = r"if \(comp->_need_update\)(\s*\{[^}]*comp->_need_update = )0;"
_FIRST_TIMER = r"""\g<0>
    LIST *timers = comp->fmuData->simulationInfo->intvlTimers;
    nextTimerDefined = timers && listLen(timers) > 0;
    if (nextTimerDefined) nextTimerActivationTime = ((SYNC_TIMER *)listFirstData(timers))->activationTime;"""
_EVENTS_BEFORE_GET = r"""\g<0>
#ifdef WITH_SUNDIALS
  if (comp->_need_update == 1 && comp->state == model_state_cs_step_complete)
    if (update_discrete_states(comp) != fmi2OK) return fmi2Error;
#endif"""
_INITIALISE_AFRESH = r"""static int initialise_afresh(DATA *data, threadData_t *threadData) {
  SIMULATION_INFO *info = data->simulationInfo;
  if (data->modelData->nBaseClocks) listClear(info->intvlTimers);
  for (int i = 0; i < data->modelData->nDelayExpressions; i++)
    removeLastRingData(info->delayStructure[i], ringBufferLength(info->delayStructure[i]));
  return initialization(data, threadData, "fmi", "", 0.0);
}

\g<0>"""
_STRING_DEFAULT = r'(string(Vars|Parameter)Data\[(\d+)\]\.attribute\.start = mmc_mk_scon\w*\()"(.*)"\);'
_CATCHING = ("internalEventUpdate", "internalGetDerivatives", "internalGetEventIndicators")


def _unescaped(text: str) -> bytes:
    return unescape(text, {"&quot;": '"', "&apos;": "'", "&#10;": "\n", "&#13;": "\r"}).encode("latin-1")


def _declare_string_defaults(fmu: UnpackedFmu) -> None:
    """omc writes a tab into the XML as it is, and a reader of XML takes that for a space."""
    defaults = {
        int(index) + (fmu.size("nVariablesString") if group == "Parameter" else 0): _unescaped(text).decode()
        for _, group, index, text in fmu.find_all("sources/{id}_FMU.c", _STRING_DEFAULT)
    }
    for string in fmu.description.iterfind("ModelVariables/ScalarVariable/String[@start]"):
        if "\t" in (default := defaults.get(int(string.getparent().get("valueReference")), "")):
            string.set("start", default)


def _own_do_step(found: re.Match[str]) -> str:
    """Sources that are compiled without SUNDIALS, for Model Exchange, keep omc's."""
    ours = Path(__file__).with_name("do_step.c").read_text(encoding="utf-8")
    return f"#ifdef WITH_SUNDIALS\n{ours}#else\n{found[0]}\n#endif"


def _show_delayed_values(fmu: UnpackedFmu) -> None:
    """So that the master can choose its steps by how fast they change."""
    count, values = fmu.size("nDelayExpressions"), DELAYED_VALUES
    shown = f"""double {values}[1 + 2 * {count}] = {{{count}}};
#define storeDelayedExpression(data, thread, n, value, delay, most) \\\\
  storeDelayedExpression(data, thread, n, {values}[1 + 2 * n] = (value), {values}[2 + 2 * n] = (delay), most)
\\g<0>"""
    Replace("sources/{id}_07dly.c", r"(?m)^int \w+_function_storeDelayed\(", shown, 1)(fmu)


def _hold_inputs(fmu: UnpackedFmu) -> None:
    for interface in fmu.description.iterfind("CoSimulation"):
        interface.set("canInterpolateInputs", "false")


CORRECTIONS = (
    # omc marks all values as current once it has evaluated the equations that the derivatives need.
    Patch(
        CURRENT_VALUES,
        CHECKED_VERSIONS,
        "In other tools, an event that no derivative depends on comes late, and outputs can be out of date.",
        [
            Replace(
                FMI_LAYER,
                r'#include "fmu2_model_interface.h"',
                r"\g<0>\n#define ONLY_DERIVATIVES_CURRENT 2",
                1,
            ),
            Replace(
                FMI_LAYER,
                in_function("internalGetDerivatives|internalGetEventIndicators", _MARK_AS_CURRENT),
                r"\1if (comp->_need_update == 1)\2ONLY_DERIVATIVES_CURRENT;",
                2,
            ),
            Replace(
                FMI_LAYER,
                r"comp->fmuData->callback->function_ZeroCrossings\(",
                rf"if (comp->_need_update) {_CALL % 'function_ZeroCrossingsEquations'}\n    \g<0>",
                1,
            ),
            Replace(
                FMI_LAYER,
                in_function(
                    "internal_CompletedIntegratorStep", r"(?=comp->fmuData->callback->functionAlgebraics)"
                ),
                rf"\1if (comp->_need_update == 1) {_CALL % 'functionODE'}\n    ",
                1,
            ),
            Replace(
                FMI_LAYER,
                in_function("internal_CompletedIntegratorStep", r"done=1;"),
                r"\1comp->_need_update = 0;\n    done=1;",
                1,
            ),
        ],
    ),
    Patch(
        "checks of min and max",
        CHECKED_VERSIONS,
        "A variable that leaves its min and max during a run is not reported.",
        [
            Replace(
                FMI_LAYER,
                in_function("internal_CompletedIntegratorStep", r"(storePreValues\()"),
                rf"\1{_CALL % 'checkForAsserts'}\n    \2",
                1,
            )
        ],
    ),
    Patch(
        "assertions in functions",
        CHECKED_VERSIONS,
        "An assertion that fails inside a function crashes the process.",
        [
            Replace(
                FMI_LAYER,
                in_function("|".join(_CATCHING), r"(MMC_TRY_INTERNAL\(\w+\))(.*?MMC_CATCH_INTERNAL\(\w+\))"),
                r"\1jmp_buf *old_jmp = threadData->mmc_jumper;\n  \2\n"
                r"    threadData->mmc_jumper = threadData->simulationJumpBuffer;\3\n"
                r"  threadData->mmc_jumper = old_jmp;",
                len(_CATCHING),
            )
        ],
        applies=lambda fmu: fmu.version != "1.27.1",  # which has this already
    ),
    # omc judges a first guess by the scaling of an earlier call, and on success returns that call's solution.
    Patch(
        SOLVED_GUESS,
        CHECKED_VERSIONS,
        "A nonlinear system can return an old solution, and dynamic state selection fails.",
        [
            Replace(
                "sources/simulation/solver/nonlinearSolverHomotopy.c",
                r" \|\| error_f_sqrd_scaled < \w+->ftol_sqrd\*1e-4"
                r"(\)\s*\{[^}]*?vecCopy\(\w+->n, \w+->x)(, nlsData)",
                r"\g<1>0\2",
                1,
            )
        ],
        applies=lambda fmu: fmu.size("nNonLinearSystems") > 0 and fmu.version != "1.25.5",  # an older solver
    ),
    # omc stores at every trial point whose values are read, and drops the history that a shorter step needs.
    Patch(
        "history of delays",
        CHECKED_VERSIONS,
        "The history of a delay() can be coarse, and a rejected step or a long history damages it.",
        [
            _show_delayed_values,
            # When a full ring grows, the part that had wrapped round must follow the rest.
            Replace(
                "sources/util/ringbuffer.c",
                r"(?s)void expandRingBuffer\(.*?out of memory\"\);",
                r"\g<0>\n  memcpy((char *)rb->buffer + rb->bufferSize / 2 * rb->itemSize, rb->buffer, "
                r"rb->firstElement * rb->itemSize);",
                1,
            ),
            # An FMU never reports a delayed jump as an event, and would keep all history after it for ever.
            Replace("sources/simulation/solver/delay.c", r"foundEvent = TRUE;", "", 1),
            Replace(
                FMI_LAYER, in_function("updateIfNeeded", re.escape(_CALL % "function_storeDelayed")), r"\1", 1
            ),
            Replace(
                FMI_LAYER,
                in_function("internalEventUpdate", r"(updateRelationsPre\()"),
                rf"\1{_CALL % 'function_storeDelayed'}\n    \2",
                1,
            ),
        ],
        applies=lambda fmu: fmu.size("nDelayExpressions") > 0,
    ),
    Patch(
        "next clock tick",
        CHECKED_VERSIONS,
        "A clock announces its next tick only once, so it ticks late or never in other tools.",
        [Replace(FMI_LAYER, r"syncRet = handleTimersFMI\(.*\);", _FIRST_TIMER, 1)],
    ),
    # omc initialises again whenever an importer sets a value and reads one, as in a round through a system.
    Patch(
        "repeated initialisation",
        CHECKED_VERSIONS,
        "In a system of FMUs, a clock ticks several times at once, and a delay starts from an old input.",
        [
            Replace(
                FMI_LAYER,
                r'\binitialization\(comp->fmuData, comp->threadData, "fmi", "", 0\.0\)',
                "initialise_afresh(comp->fmuData, comp->threadData)",
                2,
            ),
            Replace(FMI_LAYER, r"(?m)^fmi2Status internalEventUpdate\(", _INITIALISE_AFRESH, 1),
        ],
        applies=lambda fmu: not fmu.has_none("nBaseClocks", "nDelayExpressions"),
    ),
    Patch(
        "start time",
        CHECKED_VERSIONS,
        "Clocks and delays count from the model's own start time, and not from that of the run.",
        [
            Replace(
                FMI_LAYER,
                r"comp->startTime = startTime;",
                "comp->startTime = comp->fmuData->simulationInfo->startTime = startTime;",
                1,
            )
        ],
    ),
    Patch(
        "edges of inputs",
        CHECKED_VERSIONS,
        "edge() and change() of an input are never true.",
        [Replace(FMI_LAYER, r"storePreValues\(comp->fmuData\);(?=\s*/\* activate sample event)", "", 1)],
        applies=lambda fmu: fmu.version == "1.25.5",  # later versions have this already
    ),
    Patch(
        "String defaults",
        CHECKED_VERSIONS,
        "A String's default is wrong if it holds a line break, a quote, a backslash, <, > or &.",
        [
            _declare_string_defaults,
            Replace(
                "sources/{id}_FMU.c",
                _STRING_DEFAULT,
                lambda found: f"{found[1]}{c_string(_unescaped(found[4]))});",
                OncePer(r'attribute\.start = mmc_mk_scon\w*\("'),
            ),
        ],
    ),
    Patch(
        CO_SIMULATION_STEP,
        CHECKED_VERSIONS,
        "In co-simulation, events act late or are lost and long steps fail, so plants cannot be exported.",
        [
            # Matches only if the patch for current values has been applied, which do_step.c relies on.
            Replace(
                FMI_LAYER,
                r"#define ONLY_DERIVATIVES_CURRENT 2",
                r"\g<0>\nstatic fmi2Status update_discrete_states(ModelInstance *comp);",
                1,
            ),
            Replace(FMI_LAYER, r"(?ms)^fmi2Status fmi2DoStep\(.*?^\}", _own_do_step, 1),
            Replace(FMI_LAYER, r"(?m)^fmi2Status updateIfNeeded\(.*\)\s*\{", _EVENTS_BEFORE_GET, 1),
            _hold_inputs,
        ],
    ),
)
