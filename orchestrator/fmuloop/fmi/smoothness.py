"""Whether an FMU's own equations show that nothing can hide between two evaluations of it."""

import functools

from fmuloop.fmi.model import FmuModel
from fmuloop.toolchain.equations import DERIVATIVE, Equations


@functools.lru_cache(maxsize=256)
def is_smooth(model: FmuModel, inputs: frozenset[str], outputs: frozenset[str]) -> bool:
    """Whether its derivatives and these outputs lack `time`, and are smooth in the states and these inputs.

    False for an FMU that does not list its equations.
    """
    files = list(model.directory.glob(model.quirks.equations_file)) if model.quirks.equations_file else []
    if len(files) != 1:
        return False
    try:
        equations = Equations(files[0])
    except (ValueError, KeyError):  # another version's format
        return False
    varying = equations.influenced_by([*equations.states, *inputs, "time"])
    rough = [each for each in equations.in_order if not (each.is_smooth or varying.isdisjoint(each.uses))]
    reached = equations.influenced_by(name for each in rough for name in each.defines)
    is_needed = (name.startswith(DERIVATIVE) or name in outputs for name in reached)
    return bool(equations.in_order) and all(each.defines for each in rough) and not any(is_needed)
