"""The options of run, compare, sweep, tune and bode. The command line reads its defaults here too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, get_args

from fmuloop._support.errors import InputError, require_choice
from fmuloop.results.formats import FigureFormat, RowFormat

if TYPE_CHECKING:
    from fmuloop.blocks.program import Engine

MAX_WORKERS = 1024

Names = str | Sequence[str] | None
Overrides = Mapping[str, Any] | None


class CommonOptions(TypedDict, total=False):
    """The keywords that every study takes. `Settings` explains them all."""

    scenario: Names
    variant: Names
    set: Overrides
    engine: "Engine"
    out: str | Path | None
    report: bool
    hang_timeout: float
    command: str


class CompareOptions(CommonOptions, total=False):
    format: RowFormat
    figures: FigureFormat | None
    verify: bool
    supervised: bool


class RunOptions(CompareOptions, total=False):
    fidelity: str | None


class ParallelOptions(CommonOptions, total=False):
    """The keywords of sweep, tune and bode."""

    fidelity: str | None
    workers: int | None
    scheduler: Any
    time_limit: float


@dataclass(frozen=True)
class Settings:
    scenario: Names = None
    variant: Names = None
    fidelity: str | None = None
    """The level of every plant that has it."""
    set: Mapping[str, Any] = field(default_factory=dict)
    """Overrides, by path. They apply after the scenario, the variant and the level."""
    engine: "Engine" = "auto"

    out: str | Path | None = None
    """The result folder. Without one, the result stays in memory."""
    format: RowFormat = "parquet"
    report: bool = True
    figures: FigureFormat | None = None
    verify: bool = False
    command: str = ""
    """The command that the report gives to reproduce the result."""

    supervised: bool = False
    """Run in worker processes, which turn a crash or a hang into a failed run."""
    workers: int | None = None
    """The number of local processes; by default, one per core."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a `distributed.Client`."""
    hang_timeout: float = 60.0
    """Seconds of wall time for one call into an FMU or a block."""
    time_limit: float = 600.0
    """Seconds of wall time for one case."""

    @property
    def selection(self) -> dict[str, Any]:
        """The arguments for `Experiment.cases`."""
        return {key: getattr(self, key) for key in ("scenario", "variant", "fidelity", "set")}

    @classmethod
    def for_runs(cls, options: Mapping[str, Any]) -> Self:
        """For run and compare, whose cases may take any time."""
        return cls._checked(RunOptions, options, time_limit=math.inf)

    @classmethod
    def for_parallel_study(cls, options: Mapping[str, Any]) -> Self:
        """For sweep, tune and bode. As in their tables, `scenarios` and `variants` may be in the plural."""
        renamed = dict(options)
        for key in ("scenario", "variant"):
            if (names := renamed.pop(f"{key}s", None)) is not None:
                if renamed.get(key) is not None:
                    raise InputError(f"{key} and {key}s mean the same. Keep one.")
                renamed[key] = names
        return cls._checked(ParallelOptions, renamed, supervised=True)

    @classmethod
    def _checked(cls, allowed: type, options: Mapping[str, Any], **fixed: Any) -> Self:
        for key in options:
            require_choice("option", key, allowed.__annotations__)
        return cls(**{**options, "set": options.get("set") or {}, **fixed})

    def __post_init__(self) -> None:
        from fmuloop.blocks.program import Engine  # not above, because `--help` should not import NumPy

        require_choice("engine", self.engine, get_args(Engine))
        require_choice("format", self.format, get_args(RowFormat))
        if self.workers is not None and self.scheduler is not None:
            raise InputError("workers and scheduler exclude each other, as a cluster has its own. Keep one.")
        if self.workers is not None and self.workers not in range(1, MAX_WORKERS + 1):
            raise InputError(f"workers: expected a number from 1 to {MAX_WORKERS}, but got {self.workers}.")
        for key in ("time_limit", "hang_timeout"):
            if not getattr(self, key) > 0:
                raise InputError(f"{key}: expected a positive time in seconds, but got {getattr(self, key)}.")
