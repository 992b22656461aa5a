"""Putting a sensor into connections."""

import math
from collections.abc import Iterator
from dataclasses import replace

from fmuloop._support.errors import InputError, located
from fmuloop._support.files import digest
from fmuloop.blocks.program import Engine
from fmuloop.description import components
from fmuloop.description.signals import Noise, SignalTerm
from fmuloop.description.units import conversion, convert, convert_difference
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.components.sensor_block import Sensor
from fmuloop.simulation.components.signals import SignalComponent
from fmuloop.simulation.timebase import common_tick, exact, positive_time
from fmuloop.simulation.wiring import Wiring


def insert_sensor(
    name: str, table: components.SensorTable, wiring: Wiring, base: float, engine: Engine
) -> None:
    """Inputs that share a source share a channel. With several channels, each is named after its input."""
    channels: dict[Terminal, list[Terminal]] = {}
    with located(f"sensors.{name}.at"):
        for target in (each for path in table.at for each in wiring.find(path, "input")):
            if target not in wiring.sources:
                raise InputError(f"{target} has no source to measure. Connect it first.")
            channels.setdefault(wiring.sources[target], []).append(target)
    for number, (source, targets) in enumerate(channels.items()):
        suffix = "".join(char if char.isalnum() else "_" for char in targets[0].port_name).rstrip("_")
        channel = name if len(channels) == 1 else f"{name}_{suffix}"
        unit = targets[0].port.unit or source.port.unit
        if table.filter and table.sample_time is None and _is_pulsed(source):
            raise InputError(
                f"sensors.{name}: {source} jumps at every PWM edge, and a filter that looked once a period "
                "would see only one level. Give the sensor a sample_time far below the carrier's period."
            )
        sample_time = _sample_time(name, table, targets[0].component, base)
        try:
            parameters = dict(_parameters(table, unit))
            sensor = BlockComponent(channel, "sensor", Sensor, parameters, sample_time, engine)
        except InputError as error:
            raise InputError(f"sensors.{name}.{error}") from None
        sensor.delay = table.delay
        sensor.ports = {
            **sensor.ports,
            **{p: replace(sensor.ports[p], unit=unit) for p in ("actual", "injected", "measured")},
        }
        wiring.add(sensor)
        wiring.sources[Terminal(sensor, "actual")] = source
        wiring.sources |= dict.fromkeys(targets, Terminal(sensor, "measured"))
        if table.inject:
            with located(f"sensors.{name}.inject"):
                wiring.sources[Terminal(sensor, "injected")] = wiring.find(table.inject, "output")[0]
        if parameters["noise"]:
            seed = int(digest(name if table.seed is None else str(table.seed), str(number))[:15], 16)
            noise = Noise(std=1.0, seed=seed, sample_time=sample_time)
            wiring.add(signal := SignalComponent(f"{channel}_noise", [SignalTerm(noise=noise)]))
            wiring.sources[Terminal(sensor, "unit_noise")] = Terminal(signal, "")


def _is_pulsed(source: Terminal) -> bool:
    plant = source.component
    if not (isinstance(plant, FmuComponent) and plant.gates):
        return False
    inputs = plant.model.feedthrough.get(source.port_name) or ()
    return source.port_name in plant.gates or not plant.gates.keys().isdisjoint(inputs)


def _sample_time(name: str, table: components.SensorTable, reader: Component, base: float) -> float:
    if table.sample_time is not None:
        return positive_time(f"sensors.{name}.sample_time", table.sample_time)
    reading = reader.sample_time or base
    # A filter must see what happens between its reader's samples.
    return float(common_tick(exact(reading), exact(base))) if table.filter else reading


def _parameters(table: components.SensorTable, unit: str) -> Iterator[tuple[str, float | bool]]:
    for key, target_unit in (("filter", "s"), ("gain_error", "1")):
        with located(key):
            yield key, convert(getattr(table, key), target_unit)
    for key in ("offset", "noise", "quantisation"):
        with located(key):
            yield key, convert_difference(getattr(table, key), unit)
    if table.encoder:
        for si_unit in ("rad", "rad/s"):
            try:
                gain, _ = conversion(si_unit, unit or "m")
            except InputError:
                continue
            yield from (("encoder_step", gain * math.tau / table.encoder), ("counts_speed", si_unit != "rad"))
            return
        raise InputError(
            f'encoder: it measures an angle or a speed, but the unit here is "{unit}". Give the input a unit.'
        )
