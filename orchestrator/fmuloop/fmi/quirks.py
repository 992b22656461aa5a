"""Where an exporter's FMUs differ from the standard, or offer more than they declare. One record each."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from fmuloop.toolchain.binary import DEFINITIONS

BOUND_VIOLATION = "Variable violating"  # how OpenModelica reports a min or a max, on the console
_OPENMODELICA_PREFIX = re.compile(r"(?P<stream>[\w|]+) *\| (?P<level>[\w|]+) *\| (?:\| )*")


@dataclass(frozen=True)
class Quirks:
    """The defaults describe an FMU that follows the standard."""

    always_has_model_exchange: bool = False
    """Its binary holds Model Exchange even if only co-simulation is declared."""
    needs_tolerance: bool = False
    """Under Model Exchange too, for its events. Dymola's FMUs warn if they get one there."""
    error_log_category: str | None = None
    """Without this category switched on, it does not say why a call failed."""
    needs_terminate: bool = True
    """False if it closes its files when it is freed."""
    survives_errors: bool = False
    """An error in a trial evaluation leaves it usable."""
    sums_its_time: bool = False
    """In co-simulation it adds up its steps, and must be given that sum as the current time."""
    may_hide_history: bool = False
    """It may hold a `delay`, whose accuracy depends on the step, if it asks to be told of each step."""
    may_need_repair: bool = False
    """Its runtime has faults that `toolchain.corrections` can take out of its sources."""
    equations_file: str | None = None
    """A glob for the file that lists its sorted equations."""
    takes_jumps: bool = False
    """A continuous input may jump outside event mode, so long as no indicator crosses zero."""
    announces_time_once: bool = False
    """The time of a clock's next tick is reported in one event iteration, and not in the later ones."""
    has_lazy_indicators: bool = False
    """Its indicators see only the values that the derivatives need, unless a getter is called first."""
    cannot_save_state: bool = False
    """Whatever it declares, setting a saved state corrupts it. A new instance repeats a run exactly."""
    handles_events_on_exit: bool = False
    """It handles the first events as it leaves initialisation mode. Before that, any variable can be read."""
    formats_own_log: bool = False
    """It passes finished text where FMI 2 expects a format, so a percent sign in it is only text."""
    leaked_thread_key: str | None = None
    """The symbol of a pthread key that each instance takes and never returns. A process has only 1,024."""
    terminate_pointer: str | None = None
    """The symbol of the pointer through which Modelica's `terminate()` is called."""
    sources_show_no_global_state: Callable[[Path], bool] | None = None
    """Tells from the folder of its sources whether instances can share one copy of the binary."""
    output_state_prefix: str | None = None
    """A state that is an output moves to a variable with this in front of its name."""
    compiler_flags: tuple[str, ...] = ()
    """Needed to compile its sources, but not declared."""


def _calls_no_external_code(sources: Path) -> bool:
    """OpenModelica keeps all values in the instance, so only external functions can have global state."""
    includes = list(sources.glob("*_includes.h"))
    headers = [file.read_bytes() for file in sources.glob("*_functions.h")]
    calls_out = any(re.search(rb'extern (?!"C")', text) for text in headers)
    return bool(includes) and not calls_out and not any(file.stat().st_size for file in includes)


_BY_TOOL = {
    "OpenModelica": Quirks(
        always_has_model_exchange=True,  # and its own solver defaults to one Euler step
        needs_tolerance=True,
        error_log_category="logStatusError",
        needs_terminate=False,
        survives_errors=True,
        sums_its_time=True,
        may_hide_history=True,
        may_need_repair=True,
        equations_file="resources/*_info.json",
        takes_jumps=True,
        announces_time_once=True,
        has_lazy_indicators=True,
        cannot_save_state=True,
        handles_events_on_exit=True,
        leaked_thread_key="mmc_thread_data_key",
        terminate_pointer="omc_terminate",
        sources_show_no_global_state=_calls_no_external_code,
        output_state_prefix="_D_outputAlias_",
        # SUNDIALS is not among its sources, and Model Exchange needs none.
        compiler_flags=(*(each for each in DEFINITIONS if each != "-DWITH_SUNDIALS"), "-std=gnu17"),
    ),
    "Reference FMUs": Quirks(formats_own_log=True),
}


def quirks_of(generation_tool: str) -> Quirks:
    return next((quirks for tool, quirks in _BY_TOOL.items() if tool in generation_tool), Quirks())


def cleaned_console(lines: Iterable[str]) -> list[str]:
    """What FMUs printed, without OpenModelica's prefixes and its notes on how its solver is set up.

    All FMUs share the console, so this belongs to no single record.
    """
    kept, is_solver_note = [], False
    for line in lines:
        if prefix := _OPENMODELICA_PREFIX.match(line):
            is_solver_note = (
                is_solver_note
                if prefix["stream"] == "|"
                else prefix["stream"] in ("LOG_SOLVER", "LOG_SUCCESS")
            )
            line = "" if is_solver_note else line[prefix.end() :]
        if line.strip():
            kept.append(line.strip().replace("$outputAlias_", ""))
    return kept
