"""Taking two kinds of needless work out of omc's C, which together are a quarter of a small plant's time.

Neither changes a result. Where a version of omc writes other code, nothing matches and nothing changes.
"""

import re
from pathlib import Path

_TABLE_OF_PLACES = re.compile(rb"data->simulationInfo->(?:real|integer|boolean)(?:Vars|Params)Index\[(\d+)\]")
_HISTORY_AFTER_EVALUATION = re.compile(
    rb"(->functionODE\(comp->fmuData, comp->threadData\);\s*)(overwriteOldSimulationData\()"
)
_NEEDS_HISTORY = re.compile(rb"localData\[[12]\]|OMC_NUM_\w+_SYSTEMS [1-9]")


def streamline(sources: Path) -> None:
    code = {file: file.read_bytes() for file in sources.glob("*.[ch]")}
    # Each variable's place is looked up in a table, which only counts 0, 1, 2 unless arrays were kept whole.
    if not any(b"dimension" in text for file, text in code.items() if file.name.endswith("_init_fmu.c")):
        for file, text in code.items():
            file.write_bytes(_TABLE_OF_PLACES.sub(rb"\1", text))
    # Every evaluation copies all variables twice, for solvers that want a first guess or a last step.
    layer = sources / "fmi-export" / "fmu2_model_interface.c"
    if layer.is_file() and not any(map(_NEEDS_HISTORY.search, code.values())):
        layer.write_bytes(
            _HISTORY_AFTER_EVALUATION.sub(rb"\1if (isCoSimulation(comp)) \2", layer.read_bytes())
        )
