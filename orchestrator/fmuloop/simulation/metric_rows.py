"""Gathering the rows that a run's metrics are measured on. `master/probes.py` says which rows those are."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop._support.native.structs import Floats
from fmuloop.metrics.evaluator import RowsNeeded
from fmuloop.results.rows import Rows, Table
from fmuloop.simulation.components.base import Terminal
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master import layout
from fmuloop.simulation.plan import Plan
from fmuloop.simulation.row_store import Chunk, RowReader, RowStore

MARGIN_IN_SAMPLES = 3  # kept on both sides of a window, to interpolate a target and to tell its jumps
EVENTS_REMEMBERED = 6  # as many as a three-phase bridge has in one period
ROWS_PER_BATCH = 2**18
ROWS_FOR_EVENTS = 2**15  # a first guess; more go to the file


class MetricRecording:
    """It adds its buffers and probes to `system`. Long recordings go to a temporary file in `folder`."""

    def __init__(
        self, plan: Plan, system: layout.System, needs: Sequence[RowsNeeded], folder: Path | None
    ) -> None:
        self._plan, self._folder = plan, folder
        self._terminals = {str(each): each for each in plan.recorded}
        periods = {each.sample_time or plan.sample_time for each in plan.wiring.components.values()}
        self._periods = periods | {plan.sample_time}
        self._margin = MARGIN_IN_SAMPLES * max(self._periods)
        self._samples = self._record_samples(system, needs)
        self._probes: list[tuple[RowStore, float | None]] = []
        for members, subsystem in zip(plan.coupling.subsystems, system.subsystems, strict=True):
            self._add_probe(subsystem, members, needs)
        self._stores = [self._samples, *(store for store, _ in self._probes)]
        self._require_room()

    def _length(self, start: float, stop: float) -> float:
        return max(min(stop, self._plan.stop) - max(start, self._plan.start), 0)

    def _record_samples(self, system: layout.System, needs: Sequence[RowsNeeded]) -> RowStore:
        start = min((need.start for need in needs), default=math.inf) - self._margin
        stop = max((need.stop for need in needs), default=-math.inf) + self._margin
        terminals = {name: self._terminals[name] for need in needs for name in need.columns}
        cells = {name: each.component.cell(each.port_name) for name, each in terminals.items()}
        store = RowStore(cells, sum(self._length(start, stop) / each for each in self._periods), self._folder)
        system.metric_samples, system.first_metric_time, system.last_metric_time = store.buffer, start, stop
        return store

    def _is_plant_variable(self, name: str) -> bool:
        terminal = self._terminals[name]
        return terminal.component.kind == "plant" and terminal.port.role in ("output", "local")

    def _add_probe(
        self, subsystem: layout.Subsystem, members: Sequence[FmuComponent], needs: Sequence[RowsNeeded]
    ) -> None:
        def own_columns(need: RowsNeeded) -> list[str]:
            names = filter(self._is_plant_variable, need.columns)
            return [name for name in names if self._terminals[name].component in members]

        needs = [need for need in needs if self._is_plant_variable(need.columns[0]) and own_columns(need)]
        if not needs:
            return
        carrier, first, origin = subsystem.carrier_frequency, members[0], self._plan.start
        windows = [self._window(need, carrier, first) for need in needs]
        terminals = {name: self._terminals[name] for need in needs for name in own_columns(need)}
        readings, cells = _readings(members, list(terminals.values()))
        store = RowStore(cells, self._expected_rows(subsystem, windows), self._folder)
        grids = [window for window in windows if window.interval]
        subsystem.has_probe = True
        subsystem.probe = layout.Probe(
            buffer=store.buffer,
            readings=readings,
            windows=windows,
            origin=origin,
            shortest_period=min([self._plan.sample_time, *(window.interval for window in grids)]),
            next_point=min((_first_point(window, origin) for window in grids), default=math.inf),
            last_event=origin,
            event_gaps=np.zeros(EVENTS_REMEMBERED),
            jumps=bool(carrier),
            last_time=-math.inf,
            last_values=np.zeros(len(cells)),
        )
        self._probes.append((store, first.sample_time))

    def _window(self, need: RowsNeeded, carrier: float, plant: FmuComponent) -> layout.ProbeWindow:
        if need.interval and plant.sample_time and plant.interface == "co_simulation":
            raise InputError(
                f"metrics.{need.name}.interval: {plant.name} is stepped at its sample time, so it has no "
                "values in between. Remove this key."
            )
        interval = need.interval or (1 / (carrier * need.density.per_period) if carrier else 0.0)
        margin = self._plan.sample_time / 2
        return layout.ProbeWindow(
            start=need.start - margin,
            stop=need.stop + margin,
            interval=interval,
            points_per_event=need.density.per_event,
        )

    def _expected_rows(self, subsystem: layout.Subsystem, windows: list[layout.ProbeWindow]) -> float:
        edge_rate = sum(
            each.frequency * (2 + len(each.legs) * (4 if each.dead_time else 2))
            for each in subsystem.modulators
        )
        grids = {(each.start, each.stop, each.interval) for each in windows if each.interval}
        whole = self._length(min(each.start for each in windows), max(each.stop for each in windows))
        on_grids = sum(self._length(start, stop) / interval for start, stop, interval in grids)
        finest = whole / min((interval for _, _, interval in grids), default=math.inf)
        return ROWS_FOR_EVENTS + edge_rate * whole + min(on_grids, finest)

    def _require_room(self) -> None:
        if size := sum(store.expected_file_size for store in self._stores):
            folder = self._folder or tempfile.gettempdir()
            if size > (free := shutil.disk_usage(folder).free):
                raise InputError(
                    f"metrics: measuring them takes about {size / 1e9:,.1f} GB in {folder} during the run, "
                    f"and the disk has {free / 1e9:,.1f} GB. Narrow their windows, or shorten the run."
                )

    def make_room(self) -> bool:
        """Empty the buffers that are full. False if there are none."""
        return sum(store.make_room() for store in self._stores) > 0

    def save(self) -> list[Chunk | None]:
        return [store.save() for store in self._stores]

    def load(self, saved: list[Chunk | None]) -> None:
        for store, chunk in zip(self._stores, saved, strict=True):
            store.load(chunk)

    def rows(self) -> Rows:
        """Those so far. They are valid until the run goes on."""
        probes = [(reader, period) for store, period in self._probes if (reader := store.reader()).chunks]
        return _MergedRows(self._samples.reader(), probes, self._plan.start, self._margin)


def _first_point(window: layout.ProbeWindow, origin: float) -> float:
    return origin + (math.floor(max(window.start - origin, 0) / window.interval) + 1) * window.interval


def _readings(
    members: Sequence[FmuComponent], terminals: list[Terminal]
) -> tuple[list[layout.Reading], dict[str, layout.Cell]]:
    """They read into memory of their own, so that controllers and recorded rows see no difference."""
    readings = []
    cells: dict[str, layout.Cell] = {}
    for fmu in members:
        own = [each for each in terminals if each.component is fmu]
        transfers, addresses = fmu.own_buffer(
            each.port_name for each in own if each.port_name not in fmu.gates
        )
        readings += [layout.Reading(fmu=fmu.struct, outputs=transfers)] if transfers else []
        cells |= {str(each): fmu.cell(each.port_name, {**fmu.addresses, **addresses}) for each in own}
    return readings, cells


class _MergedRows(Rows):
    """The samples; and among them the rows of a probe, if the first column that is asked for has one."""

    def __init__(
        self, samples: RowReader, probes: list[tuple[RowReader, float | None]], origin: float, margin: float
    ) -> None:
        self._samples, self._origin, self._margin = samples, origin, margin
        self._probes = {name: probe for probe in probes for name in list(probe[0].columns)[1:]}

    def read(self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf) -> Table:
        if names[0] not in self._probes:
            return self._samples.read(names, start, stop)
        probe, period = self._probes[names[0]]
        own = [name for name in names if name in probe.columns]
        sampled, between = self._samples.read(own, start, stop), probe.read(own, start, stop)
        if period:  # at other instants than its own, such a plant only holds its outputs
            counts = (sampled["time"] - self._origin) / period
            is_own = np.abs(counts - counts.round()) < 1e-6 + 1e-12 * counts
            sampled = {name: column[is_own] for name, column in sampled.items()}
        places = between["time"].searchsorted(sampled["time"])
        table = {name: np.insert(between[name], places, sampled[name]) for name in between}
        return table | {name: self._interpolated(name, table["time"]) for name in names if name not in own}

    def _interpolated(self, name: str, times: Floats) -> Floats:
        """On lines between its own rows. A change between two level stretches is a step at its end."""
        if not len(times):
            return times
        rows = self.read([name], times[0] - self._margin, times[-1] + self._margin)
        own_times, values = rows["time"], rows[name]
        is_level = np.concatenate([[True], np.diff(values) == 0, [True]])
        steps = np.flatnonzero(is_level[:-2] & ~is_level[1:-1] & is_level[2:])
        own_times = np.insert(own_times, steps + 1, np.nextafter(own_times[steps + 1], -math.inf))
        return np.asarray(np.interp(times, own_times, np.insert(values, steps + 1, values[steps])))

    def batches(
        self, names: Sequence[str], start: float = -math.inf, stop: float = math.inf
    ) -> Iterator[Table]:
        cuts = self._samples.batch_starts(ROWS_PER_BATCH)
        if names[0] in self._probes:
            cuts = np.union1d(cuts, self._probes[names[0]][0].batch_starts(ROWS_PER_BATCH))
        inner = cuts[(start < cuts) & (cuts <= stop)]
        for first, following in pairwise([start, *inner, math.nextafter(stop, math.inf)]):
            if len((batch := self.read(names, first, math.nextafter(following, -math.inf)))["time"]):
                yield batch
