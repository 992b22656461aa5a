"""Names, connections, and whether each connection makes sense."""

from collections.abc import Iterator, Mapping

from fmuloop._support.errors import InputError, located, suggest
from fmuloop.description.experiment import Scaling
from fmuloop.description.patterns import matches
from fmuloop.description.units import conversion
from fmuloop.simulation.components.base import Component, Terminal
from fmuloop.simulation.components.signals import SignalComponent

UNSCALED = Scaling()


class Wiring:
    def __init__(self) -> None:
        self.components: dict[str, Component] = {}
        self.sources: dict[Terminal, Terminal] = {}
        """By the input that each drives."""
        self._scaling: dict[Terminal, Scaling] = {}

    def add(self, component: Component) -> None:
        if component.name in self.components:
            raise InputError(f'a sensor needs the name "{component.name}", which is taken. Rename one.')
        self.components[component.name] = component

    def terminals(self) -> Iterator[Terminal]:
        return (Terminal(each, port) for each in self.components.values() for port in each.ports)

    def find(self, path: str, role: str | None = None) -> list[Terminal]:
        """The port of that name, or the parts of an array or a complex port. `role` guides the advice."""
        name, _, port = path.partition(".")
        component = self.components.get(name)
        if component is None:
            owners = {
                key: each for key, each in self.components.items() if (each.kind != "signal") == bool(port)
            }
            noun = "plant or controller" if port else "signal"
            raise InputError(f'there is no {noun} "{name}". {suggest(name, owners)}')
        if port in component.ports:
            return [Terminal(component, port)]
        parts = [each for each in component.ports if each.startswith(f"{port}[")]
        if parts := parts or [each for each in (f"{port}.re", f"{port}.im") if each in component.ports]:
            return [Terminal(component, each) for each in parts]
        choices = [each for each, found in component.ports.items() if found.role == (role or found.role)]
        raise InputError(f'{name} has no {role or "variable"} "{port}". {suggest(port, choices)}')

    def match(self, pattern: str) -> list[Terminal]:
        """As `find`, with * standing for any text. That skips parameters, which are only constants."""
        if "*" not in pattern:
            return self.find(pattern)
        variables = (each for each in self.terminals() if each.port.role != "parameter")
        if found := [each for each in variables if matches(pattern, str(each))]:
            return found
        raise InputError(f'nothing matches "{pattern}". {suggest(pattern, map(str, self.terminals()))}')

    def connect(self, connections: Mapping[str, str]) -> None:
        for target_path, source_path in connections.items():
            with located(f"connections.{target_path}"):
                targets, sources = self.find(target_path, "input"), self.find(source_path, "output")
                if len(sources) != len(targets):
                    raise InputError(
                        f"it takes {len(targets)} values, but {source_path} has {len(sources)}. Connect them "
                        f"one by one, as in {targets[0]}."
                    )
                for target, source in zip(targets, sources, strict=True):
                    self._check_direction(target, source)
                    self.sources[target] = source
        for terminal in self.terminals():
            if terminal.port.needs_source and terminal not in self.sources:
                raise InputError(
                    f'connections: {terminal} has no source. Add "{terminal}" = "SOURCE", or give the input '
                    "a default."
                )

    def scale(self, scaling: Mapping[str, Scaling]) -> None:
        for path, table in scaling.items():
            with located(f"scaling.{path}"):
                for target in self.find(path, "input"):
                    if target not in self.sources:
                        raise InputError(f"{target} has no source to scale. Connect it first.")
                    self._scaling[target] = table

    def _check_direction(self, target: Terminal, source: Terminal) -> None:
        if target.port.role == "parameter" and not target.port.takes_source:
            raise InputError("this parameter cannot change during a run. Set it under parameters instead.")
        if not target.port.takes_source:
            raise InputError(f'{target} is not an input. Write the input on the left: "INPUT" = "{target}".')
        if source.port.role == "input":
            raise InputError(f"{source} is an input, so it cannot be a source. Name what drives it instead.")
        if target in self.sources:
            raise InputError(f"{target} is driven twice, by {self.sources[target]} and {source}. Keep one.")

    def conversion(self, target: Terminal) -> tuple[float, float]:
        """The gain and offset that bring its source's value into an input's unit."""
        source = self.sources[target]
        signal = source.component if isinstance(source.component, SignalComponent) else None
        with located(f"connections.{target}"):
            is_whole = signal.takes_whole_values() if signal else source.port.dtype.kind != "f"
            if target.port.dtype.kind != "f" and not is_whole:
                kind = "a Boolean" if target.port.dtype.kind == "b" else "an integer"
                raise InputError(f"it takes {kind}, but {source} can hold fractions. Give it whole values.")
            scaling = self._scaling.get(target, UNSCALED)
            with located(source):
                if not scaling.convert_units:
                    gain, offset = 1.0, 0.0
                elif signal:
                    gain, offset = signal.conversion_to(target.port.unit)
                else:
                    gain, offset = conversion(source.port.unit, target.port.unit)
        return scaling.gain * gain, scaling.gain * offset + scaling.offset
