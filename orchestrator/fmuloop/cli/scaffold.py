"""An experiment and a controller to start from. Both work as they are written."""

import json
import keyword
import os
import re
from collections.abc import Iterable
from pathlib import Path

from fmuloop._support.errors import InputError, located
from fmuloop.blocks.api import Block
from fmuloop.description.opening import default_experiment
from fmuloop.description.toml_text import quoted
from fmuloop.fmi.model import open_fmu
from fmuloop.simulation.components.base import Port
from fmuloop.simulation.components.fmu_ports import layout_of, start_values

MAX_PARAMETERS_LISTED = 40

_SPEED_EXPERIMENT = """\
title = {title}
stop_time = 2.0
sample_time = "100 us"

[plants.motor]
model = "dc_machine"  # `fmuloop info dc_machine` lists its ports and parameters
fidelity = "averaged"
parameters = {{ J = 0.1 }}

[controllers.control]
block = {block}
delay = 1  # samples until its outputs act
parameters = {{ speed_kp = 8.0, speed_ki = 200.0 }}

[signals]
reference = {{ steps = [[0, 0], [0.05, "1000 rpm"]] }}
load = {{ steps = [[0, 0], [1.0, "10 N.m"]] }}

[connections]  # input = source
"control.reference" = "reference"
"control.speed" = "motor.speed"
"control.current" = "motor.current"
"motor.duty" = "control.duty"
"motor.load_torque" = "load"

[metrics.overshoot]
kind = "overshoot"
signal = "motor.speed"
target = "reference"
window = [0.05, 0.99]
max = 5

[metrics.load_dip]
kind = "dip"
signal = "motor.speed"
target = "reference"
window = [1.0, "end"]
unit = "r/min"
"""

_SPEED_CONTROLLER = '''\
"""Speed control of a DC machine. fmuloop compiles `step`, and calls it once per sample."""

from fmuloop import Block, Input, Output, State, field


class Controller(Block):
    """A PI speed loop that asks a PI current loop for a limited current."""

    speed_kp: float = field(8.0, "A.s/rad")
    speed_ki: float = field(200.0, "A/rad")
    current_limit: float = field(30.0, "A", above=0)
    current_kp: float = field(10.0, "V/A")
    current_ki: float = field(1000.0, "V/(A.s)")
    bus_voltage: float = field(220.0, "V", above=0)

    reference: Input = field(unit="rad/s")
    speed: Input = field(unit="rad/s")
    current: Input = field(unit="A")
    duty: Output = 0.5

    speed_integral: State = 0.0
    current_integral: State = 0.0

    def step(self, t: float, dt: float) -> None:
        error = self.reference - self.speed
        demand = self.speed_kp * error + self.speed_integral
        current = clamp(demand, self.current_limit)
        if current == demand:  # an integral that ran on at the limit would wind up
            self.speed_integral += self.speed_ki * error * dt

        error = current - self.current
        demand = self.current_kp * error + self.current_integral
        voltage = clamp(demand, self.bus_voltage)
        if voltage == demand:
            self.current_integral += self.current_ki * error * dt
        self.duty = 0.5 + 0.5 * voltage / self.bus_voltage


def clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
'''


def write_starter(name: Path, fmu: Path | None = None) -> tuple[Path, Path]:
    """Write NAME.toml and NAME_controller.py, and return their paths."""
    stem = name.name.removesuffix(".toml")
    if stem in ("", ".."):
        raise InputError(f'"{name}" is no name for an experiment. Give one such as speed_step.')
    experiment = name.with_name(f"{stem}.toml")
    controller = name.with_name(re.sub(r"\W", "_", stem) + "_controller.py")
    for file in (experiment, controller):
        if os.path.lexists(file):
            raise InputError(f"{file} exists already, and stays as it is. Choose another name.")
    heading = {"title": quoted(stem), "block": quoted(f"{controller.name}:Controller")}
    if fmu is None:
        texts = _SPEED_EXPERIMENT.format(**heading), _SPEED_CONTROLLER
    else:
        with located(fmu):
            texts = _wired_to(fmu, name.parent, **heading)
    name.parent.mkdir(parents=True, exist_ok=True)
    for file, text in zip((experiment, controller), texts, strict=True):
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    return experiment, controller


def _wired_to(fmu: Path, folder: Path, *, title: str, block: str) -> tuple[str, str]:
    """The controller reads every output of the FMU, and holds every input at its start value."""
    model, timing = open_fmu(fmu), default_experiment(fmu)
    layout = layout_of(model, ())
    measured = [name for name, port in layout.ports.items() if port.role == "output"]
    driven = [name for name, port in layout.ports.items() if port.role == "input"]
    fields = _field_names([*measured, *driven])
    starts = {
        name: _python_type(layout.ports[name])(start)
        for variable, names in layout.elements.items()
        if variable.causality == "input"
        for name, start in zip(names, start_values(variable, layout), strict=True)
    }
    parameters = [
        f"# {quoted(each.name)} = {json.dumps(each.start)}  {_remark(each.unit, each.description)}"
        for each in model.variables.values()
        if each.causality == "parameter" and each.is_settable and not each.dimensions
    ]
    experiment = [
        f"title = {title}",
        *(f"{key} = {timing[key]!r}" for key in ("start_time", "stop_time", "sample_time")),
        "\n[plants.plant]",
        f"fmu = {quoted(Path(os.path.relpath(fmu.resolve(), folder.resolve())).as_posix())}",
        "\n[plants.plant.parameters]  # `fmuloop info` on the FMU lists them all",
        *parameters[:MAX_PARAMETERS_LISTED],
        "\n[controllers.control]",
        f"block = {block}",
        "\n[connections]  # input = source",
        *(f'"control.{fields[name]}" = {quoted(f"plant.{name}")}' for name in measured),
        *(f'{quoted(f"plant.{name}")} = "control.{fields[name]}"' for name in driven),
    ]
    controller = [
        '"""fmuloop compiles `step`, and calls it once per sample."""',
        "\nfrom fmuloop import Block, Input, Output, field",
        "\n\nclass Controller(Block):",
        *(_declaration(fields[name], "Input", layout.ports[name]) for name in measured),
        *(_declaration(fields[name], "Output", layout.ports[name], starts[name]) for name in driven),
        "\n    def step(self, t: float, dt: float) -> None:",
        "        # Write the control law here.",
        *([f"        self.{fields[name]} = {starts[name]!r}" for name in driven] or ["        pass"]),
    ]
    first, second = ("".join(f"{line.rstrip()}\n" for line in lines) for lines in (experiment, controller))
    return first, second


def _field_names(ports: Iterable[str]) -> dict[str, str]:
    taken = {*dir(Block), "sample_time", "field", "Input", "Output", "int", "bool", "float", *keyword.kwlist}
    names = {}
    for port in ports:
        name = re.sub(r"[^A-Za-z0-9]+", "_", port).strip("_")
        name = name if name[:1].isalpha() else f"port_{name}"
        while name in taken:
            name += "_"
        taken.add(name)
        names[port] = name
    return names


def _python_type(port: Port) -> type:
    return {"f": float, "b": bool}.get(port.dtype.kind, int)


def _declaration(name: str, role: str, port: Port, *default: object) -> str:
    kind = _python_type(port)
    notes = {"unit": port.unit, "description": port.description}
    arguments = [*map(repr, default), *(f"{key}={quoted(text)}" for key, text in notes.items() if text)]
    annotation = role if kind is float else f"{role}[{kind.__name__}]"
    return f"    {name}: {annotation}" + (f" = field({', '.join(arguments)})" if arguments else "")


def _remark(*parts: str) -> str:
    text = "".join(char if char.isprintable() else " " for char in "; ".join(filter(None, parts)))
    return text and f"# {text}"
