"""Taking needless work out of omc's C, which is over a third of a small plant's time.

None of it changes a result. Where a version of omc writes other code, nothing matches and nothing changes.
"""

import re
from pathlib import Path

MAX_CALLS_INLINED = 500  # past that, compiling would take long

_TABLE_OF_PLACES = re.compile(rb"data->simulationInfo->(?:real|integer|boolean)(?:Vars|Params)Index\[(\d+)\]")
_TABLE_OF_EQUATIONS = re.compile(
    rb"static void \(\*const eqFunctions\[\d+\]\)\(DATA\*, threadData_t\*\) = \{([\w\s,]*)\};\s*"
    rb"for \(int id = 0; id < \d+; id\+\+\) \{\s*eqFunctions\[id\]\(data, threadData\);\s*\}"
)
_HISTORY_AFTER_EVALUATION = re.compile(
    rb"(->functionODE\(comp->fmuData, comp->threadData\);\s*)(overwriteOldSimulationData\()"
)
_NEEDS_HISTORY = re.compile(rb"localData\[[12]\]|OMC_NUM_\w+_SYSTEMS [1-9]")
_LOOP_OVER = rb"for \(i = 0; i < nx; i\+\+\) \{\s*fmi2ValueReference vr = %s\[i\];(?=[^}]*%s\(comp, vr)"
_PLAIN_LOOP = b"""if (comp->state == model_state_me_continuous_time_mode
      && !isCategoryLogged(comp, LOG_FMI2_CALL)) {
    modelica_real *values = comp->fmuData->localData[0]->realVars;
    for (i = 0; i < NUMBER_OF_STATES; i++) %s;
  } else \\g<0>"""


def streamline(sources: Path, layer: Path) -> None:
    division = sources / "util" / "division.h"
    code = {file: file.read_bytes() for file in sources.glob("*.[ch]")}
    has_whole_arrays = any(b"dimension" in code[file] for file in code if file.name.endswith("_init_fmu.c"))
    for file, text in code.items():
        # Each variable's place is looked up in a table, which only counts 0, 1, 2 unless arrays are whole.
        text = text if has_whole_arrays else _TABLE_OF_PLACES.sub(rb"\1", text)
        file.write_bytes(_TABLE_OF_EQUATIONS.sub(_direct_calls, text))
    if division.is_file():
        # Each division is followed by two calls into the C library, to see whether its result is finite.
        division.write_bytes(division.read_bytes().replace(b"!valid_number(res)", b"res - res != 0"))
    if layer.is_file():
        text = layer.read_bytes()
        # Every evaluation copies all variables twice, for solvers that want a first guess or a last step.
        if not any(map(_NEEDS_HISTORY.search, code.values())):
            text = _HISTORY_AFTER_EVALUATION.sub(rb"\1if (isCoSimulation(comp)) \2", text)
        if _states_come_first(b"".join(code.values())):
            text = _copy_states_plainly(text)
        layer.write_bytes(text)


def _direct_calls(table: re.Match[bytes]) -> bytes:
    """Through a table of pointers, the compiler could not join the equations."""
    names = re.findall(rb"\w+", table[1])
    calls = b"\n  ".join(name + b"(data, threadData);" for name in names)
    return calls if len(names) <= MAX_CALLS_INLINED else table[0]


def _states_come_first(code: bytes) -> bool:
    """Among the variables, and their derivatives next."""
    lists = b",".join(re.findall(rb"#define STATES(?:DERIVATIVES)? \{([\d\s,]*)\}", code))
    references = [int(number) for number in re.findall(rb"\d+", lists)]
    return bool(references) and references == list(range(len(references)))


def _copy_states_plainly(layer: bytes) -> bytes:
    """In place of a look-up, several checks and a possible log line for each one."""
    setting = _PLAIN_LOOP % b"values[i] = x[i]"
    getting = _PLAIN_LOOP % b"derivatives[i] = values[NUMBER_OF_STATES + i]"
    layer = re.sub(_LOOP_OVER % (b"vrStates", b"setReal"), setting, layer)
    return re.sub(_LOOP_OVER % (b"vrStatesDerivatives", b"getReal"), getting, layer)
