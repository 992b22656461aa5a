"""Replay a trace of inputs through an exported controller and through its block, and compare them."""

import contextlib
import ctypes
import math
import random
from collections import deque
from pathlib import Path
from typing import Any

import fmpy
import numpy as np
from fmpy.fmi1 import FMICallException

from fmuloop._support.errors import RunError
from fmuloop.blocks.program import BlockProgram
from fmuloop.exports.controller_model import TYPE_NAMES, ControllerModel, Exported
from fmuloop.simulation.timebase import exact

SAMPLES = 200
TOLERANCE = 1e-9

_STEP = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_double, ctypes.c_double)


def check_against_block(unpacked: Path, model: ControllerModel, program: BlockProgram) -> None:
    """Raise `RunError` unless every output and state agrees at every sample. This steps `program`."""
    messages: list[bytes] = []
    description = fmpy.read_model_description(unpacked)
    fmu = fmpy.instantiate_fmu(str(unpacked), description, logger=lambda *entry: messages.append(entry[-1]))
    try:
        if model.version == 2:
            fmu.setupExperiment(startTime=0.0)
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        _replay(fmu, model, program)
    except FMICallException as error:
        reason = messages[-1].decode() if messages else error
        raise RunError(f"The FMU of {model.name} failed where its block did not: {reason}") from error
    finally:
        fmu.freeInstance()


def _replay(fmu: Any, model: ControllerModel, program: BlockProgram) -> None:
    def having(*roles: str) -> list[tuple[int, Exported]]:
        return [(reference, each) for reference, each in enumerate(model.variables) if each.role in roles]

    def cell(variable: Exported) -> Any:
        return np.ndarray((), type(variable.start), program.memory.words, variable.offset)

    def call(verb: str, variable: Exported, *arguments: Any) -> Any:
        return getattr(fmu, verb + TYPE_NAMES[model.version][type(variable.start)])(*arguments)

    generator, step, period = random.Random(0), _STEP(program.step_address), exact(model.sample_time)
    inputs, outputs, states = having("INPUT"), having("OUTPUT"), having("STATE")
    waiting = deque([variable.start for _, variable in outputs] for _ in range(model.delay))
    for sample in range(model.delay + SAMPLES):
        t = sample * period.numerator / period.denominator
        for reference, variable in inputs:
            cell(variable)[...] = value = _draw(generator, variable)
            call("set", variable, [reference], [value])
        if step(program.address, t, model.sample_time):
            # Made-up inputs may well be outside what the block accepts. Then the FMU must refuse them too.
            with contextlib.suppress(FMICallException):
                fmu.doStep(t, model.sample_time)
                raise RunError(f"The FMU of {model.name} goes on at sample {sample}, where its block fails.")
            return
        waiting.append([cell(variable).item() for _, variable in outputs])
        expected = [*waiting.popleft(), *(cell(variable).item() for _, variable in states)]
        for (reference, variable), wanted in zip([*outputs, *states], expected, strict=True):
            [got] = call("get", variable, [reference])
            if math.isfinite(wanted) and not math.isclose(got, wanted, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
                raise RunError(
                    f"The FMU of {model.name} differs from its block, so it was not written: "
                    f"at sample {sample}, {variable.name} is {got!r} instead of {wanted!r}."
                )
        fmu.doStep(t, model.sample_time)


def _draw(generator: random.Random, variable: Exported) -> Any:
    """A value near the input's default. Reals stay above it, as a bus voltage must stay above zero."""
    if variable.choices:
        return generator.choice(variable.choices)
    if type(variable.start) is float:
        return variable.start + generator.uniform(0.1, 1.0)
    return (
        generator.random() < 0.5 if type(variable.start) is bool else variable.start + generator.randint(0, 1)
    )
