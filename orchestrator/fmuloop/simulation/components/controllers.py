"""From a controller's table to a component: a block, or an FMU in its place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fmuloop._support.errors import InputError, located
from fmuloop.blocks.api import Block
from fmuloop.blocks.instances import class_with_values
from fmuloop.blocks.loading import load_block_class
from fmuloop.blocks.program import BlockProgram, Engine
from fmuloop.description.base import flatten
from fmuloop.description.components import ControllerTable
from fmuloop.fmi.model import INNER_DELAY, INNER_SAMPLE_TIME
from fmuloop.simulation.components.base import Component, Kind, Port
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.plants import FmuChoice, open_given_fmu
from fmuloop.simulation.timebase import exact, positive_time


class BlockComponent(Component):
    def __init__(
        self,
        name: str,
        kind: Kind,
        block_class: type[Block],
        parameters: Mapping[str, Any],
        sample_time: float,
        engine: Engine,
    ) -> None:
        self.name, self.kind, self.sample_time, self.label = name, kind, sample_time, block_class.__name__
        self.program = BlockProgram(
            block_class, parameters, name=name, sample_time=sample_time, engine=engine
        )
        variables = self.program.variables
        self.addresses = {port: variable.address for port, variable in variables.items()}
        self.ports = {
            port: Port(
                role=variable.role,
                dtype=np.dtype(variable.dtype),
                unit=variable.unit,
                description=variable.description,
                needs_source=variable.role == "input" and not variable.has_default,
                takes_source=variable.role == "input",
            )
            for port, variable in variables.items()
        }

    def write(self, port: str, value: Any) -> None:
        if not self.program.variables[port].settable:
            raise InputError("setup has already used it, so a change would have no effect. Start a new run.")
        self.stored(port).value = self.program.variables[port].parse(value)


def make_controller(
    name: str, table: ControllerTable, directory: Path, default_sample_time: float, engine: Engine
) -> Component:
    where = f"controllers.{name}"
    sample_time = (
        None if table.sample_time is None else positive_time(f"{where}.sample_time", table.sample_time)
    )
    if table.fmu:
        return _fmu_controller(name, table, table.fmu, directory, sample_time, default_sample_time)
    with located(f"{where}.block"):
        block = load_block_class(table.block, directory) if isinstance(table.block, str) else table.block
        if isinstance(block, Block):
            sample_time = sample_time or vars(block).get("sample_time")
            block = class_with_values(block)
        if not (isinstance(block, type) and issubclass(block, Block)):
            raise InputError(
                f'expected "file.py:Class", a subclass of Block or an instance of one, but got {block!r}.'
            )
    try:
        component = BlockComponent(
            name, "controller", block, table.parameters, sample_time or default_sample_time, engine
        )
    except InputError as error:
        names_parameter = (
            " " not in str(error).partition(": ")[0] and ".py" not in str(error).partition(": ")[0]
        )
        raise InputError(f"{where}.parameters.{error}" if names_parameter else f"{where}: {error}") from None
    component.delay = table.delay
    return component


def _fmu_controller(
    name: str, table: ControllerTable, path: Path, directory: Path, sample_time: float | None, default: float
) -> FmuComponent:
    with located(f"controllers.{name}.fmu"):
        model = open_given_fmu(path, directory)
    parameters, delay = flatten(table.parameters), table.delay
    if INNER_DELAY in model.variables:
        # One of our own exports. Its delay moves out into the master, so that its rows are its block's.
        inner_sample_time = model.variables[INNER_SAMPLE_TIME].start
        if sample_time and exact(sample_time) != exact(inner_sample_time):
            raise InputError(
                f"controllers.{name}.sample_time: {path} was exported for {inner_sample_time:g} s. Use that, "
                "or export it again."
            )
        sample_time = inner_sample_time
        delay = max(delay, int(parameters.get(INNER_DELAY, model.variables[INNER_DELAY].start)))
        parameters[INNER_DELAY] = 0
    choice = FmuChoice(directory / path, model, str(path), parameters, table.interface)
    component = FmuComponent(name, "controller", choice)
    component.sample_time, component.delay = sample_time or default, delay
    return component
