"""Export a whole experiment as an SSP: plants, controllers, sensors, signals and modulators, each an FMU."""

import functools
import math
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import pack
from fmuloop.blocks.api import Block
from fmuloop.description.ssp.files import TOP_FILE
from fmuloop.exports.controller import export_controller
from fmuloop.exports.plant import Values, can_rebuild, export_plant, require_effective_values
from fmuloop.exports.stand_ins import PwmLeg, signal_source
from fmuloop.exports.structure_file import Part, Wire, structure_xml
from fmuloop.fmi.model import INNER_DELAY, open_fmu
from fmuloop.fmi.variables import Variable
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.plants import FmuChoice
from fmuloop.simulation.components.signals import SignalComponent
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.timebase import common_tick, exact

# In a carrier period: an ideal leg needs them only to shape its ripple, any other to place its edges.
IDEAL_STEPS, ROUNDED_STEPS = 20, 200


def export_system(plan: Plan, title: str, path: Path, fmi_version: int) -> None:
    with tempfile.TemporaryDirectory(prefix="fmuloop-") as scratch:
        package = _Package(plan, Path(scratch, "package"), fmi_version)
        xml = structure_xml(title, package.parts, package.wires, (plan.start, plan.stop), float(package.step))
        (package.folder / TOP_FILE).write_bytes(xml)
        pack(package.folder, path)


class _Package:
    def __init__(self, plan: Plan, folder: Path, fmi_version: int) -> None:
        self.plan, self.folder, self._version = plan, folder, fmi_version
        self.parts: list[Part] = []
        self.wires: list[Wire] = []
        components = plan.wiring.components.values()
        periods = (exact(each.sample_time) for each in components if each.sample_time)
        self._tick = functools.reduce(common_tick, periods, exact(plan.sample_time))
        self.step = self._step_for_modulators()
        self._part_of: dict[Component, Part] = {}
        self._packed: list[tuple[tuple[FmuChoice, set[str], Values], Path]] = []
        self._legs: dict[Terminal, Part] = {}
        self._signals: dict[tuple[Component, type], Part] = {}
        for each in components:
            with located(f"{each.kind}s.{each.name}"):
                if isinstance(each, FmuComponent):
                    self._add_fmu(each)
                elif isinstance(each, BlockComponent):
                    self._add_block(each)
        for target, source in plan.wiring.sources.items():
            with located(f"connections.{target}"):
                self._connect(source, target)
        for signal in plan.signals:
            if not any((signal, kind) in self._signals for kind in (float, int, bool)):
                self._signal(signal, float)

    def _step_for_modulators(self) -> Fraction:
        step = longest = self._tick
        for fmu in self.plan.fmus:
            if pwm := fmu.choice.pwm:
                period = exact(1 / pwm.frequency)
                step = common_tick(step, period / 2)
                longest = min(longest, period / (IDEAL_STEPS if _is_ideal(fmu) else ROUNDED_STEPS))
        return step / math.ceil(step / longest)

    def _file(self, name: str) -> Path:
        """Plain ASCII, which needs no escapes in a URI: importers differ in how they read those."""
        return self.folder / "resources" / f"{len(self.parts) + 1}_{re.sub(r'[^A-Za-z0-9]', '_', name)}.fmu"

    def _add(self, name: str, file: Path, **settings: Any) -> Part:
        self.parts.append(Part(name, f"resources/{file.name}", open_fmu(file), **settings))
        return self.parts[-1]

    def _export(
        self,
        name: str,
        block: type[Block],
        parameters: Mapping[str, Any],
        sample_time: float,
        delay: int = 0,
        sources: Collection[str] = (),
    ) -> Part:
        file = self._file(name)
        export_controller(
            block,
            parameters,
            name=name,
            sample_time=sample_time,
            delay=delay,
            path=file,
            fmi_version=self._version,
            extra_outputs=sources,
        )
        return self._add(name, file)

    def _free_name(self, name: str) -> str:
        taken = {*self.plan.wiring.components, *(part.name for part in self.parts)}
        while name in taken:
            name += "_"
        return name

    def _add_block(self, block: BlockComponent) -> None:
        assert block.sample_time is not None
        if block.kind == "controller":
            parameters = self.plan.description.controllers[block.name].parameters
        else:
            parameters = {name: each.value for name, each in block.program.parameters.items()}
        self._part_of[block] = self._export(
            block.name,
            block.program.block_class,
            parameters,
            block.sample_time,
            block.delay,
            self._local_sources([block], is_fmi3=self._version == 3),
        )

    def _add_fmu(self, fmu: FmuComponent) -> None:
        values, step = dict(fmu.values), fmu.sample_time
        if fmu.kind == "controller" and INNER_DELAY in fmu.model.variables:
            values[fmu.model.variables[INNER_DELAY]], step = [fmu.delay], None
        elif fmu.delay:
            raise InputError(
                "SSP has no way to delay an FMU's outputs. Put the delay inside it, or remove it."
            )
        require_effective_values(fmu, self.plan.description)
        file = self._file(fmu.name)
        # libcosim binds only parameters and inputs, and neither it nor OMSimulator an enumeration.
        # So such values go into the FMU, if they can.
        others = [each for each in values if each.causality in ("local", "output") or each.items]
        initial = {fmu.model.declared(each): values.pop(each) for each in others if can_rebuild(fmu)}
        # Parameters travel beside the FMU, so plants that differ only in those are packed once.
        same_fmu = [
            each for each in self.plan.fmus if each.model is fmu.model
        ]  # importers read only one of them
        sources = self._local_sources(same_fmu, is_fmi3=fmu.model.is_fmi3)
        kind = replace(fmu.choice, parameters={}, ignored=[]), sources, initial
        if twin := next((packed for other, packed in self._packed if other == kind), None):
            shutil.copyfile(twin, file)
        else:
            export_plant(fmu, file, initial, {}, sources)
            self._packed.append((kind, file))
        step = step if step and exact(step) != self.step else None
        part = self._part_of[fmu] = self._add(fmu.name, file, interface=fmu.choice.interface, step=step)
        part.values = {part.model.declared(each): value for each, value in values.items()}
        self.wires += self._add_modulator(fmu, part)

    def _local_sources(self, owners: Collection[Component], *, is_fmi3: bool) -> set[str]:
        """SSP 1 connects only from outputs. A package with an FMI 3 FMU is SSP 2, which allows locals."""
        sources = (each for each in self.plan.wiring.sources.values() if each.component in owners)
        return (
            set() if is_fmi3 else {each.port_name for each in sources if each.port.role in ("local", "state")}
        )

    def _add_modulator(self, fmu: FmuComponent, plant: Part) -> Iterator[Wire]:
        if not (pwm := fmu.choice.pwm):
            return
        parameters = {
            "steps": round(exact(1 / pwm.frequency) / self.step),
            "double_update": pwm.double_update,
            "dead_steps": round(pwm.dead_time / self.step),
            "is_ideal": _is_ideal(fmu),
            "takes_states": all(leg.takes_states for leg in fmu.legs.values()),
        }
        first = None
        for duty, leg in fmu.legs.items():
            name = self._free_name(re.sub(r"\W", "_", f"{fmu.name}_{duty}"))
            if first is None:
                part = first = self._export(name, PwmLeg, parameters, float(self.step))
            else:
                self.parts.append(part := replace(first, name=name))
            part.values = {part.model.variables["duty"]: [leg.duty]}
            self._legs[Terminal(fmu, duty)] = part
            for gate, (owner, output) in fmu.gates.items():
                if owner is leg:
                    yield _wire(part, part.model.variables[output], plant, _variable(plant, gate))

    def _signal(self, signal: SignalComponent, kind: type) -> Part:
        """SSP connects like types only, so a signal gets an FMU for each type of input that it drives."""
        if (signal, kind) not in self._signals:
            is_first = all(part.name != signal.name for part in self.parts)
            name = signal.name if is_first else self._free_name(signal.name)
            block = signal_source(kind, signal.unit)
            with located(f"signals.{signal.name}"):
                self._signals[signal, kind] = self._export(
                    name, block, {"signal": signal.struct}, float(self._tick)
                )
        return self._signals[signal, kind]

    def _connect(self, source: Terminal, target: Terminal) -> None:
        receiver = self._legs.get(target) or self._part_of[target.component]
        input_ = _variable(receiver, "duty" if target in self._legs else target.port_name)
        if isinstance(source.component, SignalComponent):
            sender, output = self._signal(source.component, _kind(input_)), "value"
        else:
            sender, output = self._part_of[source.component], source.port_name
        self.wires.append(
            _wire(sender, _variable(sender, output), receiver, input_, *self.plan.conversions[target])
        )


def _is_ideal(fmu: FmuComponent) -> bool:
    """Only of the library's legs is it known that a mean gate gives the mean voltage."""
    return fmu.choice.is_library and fmu.choice.fidelity == "switched"


def _variable(part: Part, port: str) -> Variable:
    if port not in part.model.variables:
        raise InputError(
            f"{part.name}.{port} is part of an FMI 3 array, which fmuloop cannot connect in an SSP."
        )
    return part.model.variables[port]


def _kind(variable: Variable) -> type:
    return float if variable.is_float else bool if variable.accessor == "Boolean" else int


def _wire(source: Part, output: Variable, target: Part, input_: Variable, *scaling: float) -> Wire:
    if output.causality == "parameter":
        raise InputError(
            f"SSP cannot connect from the parameter {source.name}.{output.name}. Give its value as a signal."
        )
    if _kind(output) is not _kind(input_):
        raise InputError(
            f"{source.name}.{output.name} is of type {output.accessor} and {target.name}.{input_.name} of "
            f"type {input_.accessor}, but SSP connects only like types. Give both the same."
        )
    return Wire(source, output, target, input_, *scaling)
