"""The contents of summary.json: all that a report needs besides the rows."""

from typing import Any, Literal

from fmuloop.results.bode_summary import BodeSummary
from fmuloop.results.records import Measurement, Record, Spectrum
from fmuloop.results.sweep_summary import SweepSummary
from fmuloop.results.tuning_summary import TuningSummary

FORMAT_VERSION = 1

Role = Literal["signal", "input", "output", "state", "parameter", "local"]
Kind = Literal["run", "compare", "sweep", "tune", "bode"]
Status = Literal["ok", "failed", "interrupted"]


class Column(Record):
    role: Role
    unit: str = ""
    description: str = ""
    pwm_frequency: float | None = None
    """Set on the variables of a switched plant, whose ripple only a finer recording can plot."""


class Parameter(Record):
    value: Any
    unit: str = ""
    description: str = ""


class ComponentSummary(Record):
    kind: Literal["plant", "controller", "sensor"]
    model: str
    """A library family, a Modelica class, an FMU's model name or a block's class."""
    documentation: dict[str, str] = {}
    """Plain text by class name: the component's own first, then that of each block nested in it."""
    parameters: dict[str, Parameter] = {}
    ignored_parameters: list[str] = []
    """Set by the experiment, but without effect at this fidelity."""
    fidelity: str | None = None
    interface: Literal["model_exchange", "co_simulation", "compiled", "python"]
    sample_time: float | None = None
    """None for a plant that advances from every instant to the next."""
    delay: int = 0
    pwm_frequency: float | None = None
    """Set where the master switches the plant's bridge."""
    solver: dict[str, int] = {}
    """Counts of accepted steps by method, rejected steps, evaluations and events."""
    hash: str = ""


class SignalDifference(Record):
    """How far a signal lies from the same signal of a reference run."""

    max: float
    rms: float
    peak: float
    """The largest size of the reference's signal."""


class Comparison(Record):
    reference: str | None
    """The fidelity level against which the others are measured."""
    differences: dict[str, dict[str, SignalDifference]]
    """By run, then by signal."""


class SignalShift(Record):
    difference: float
    peak: float


class MetricShift(Record):
    value: float | None
    tight: float | None


class Verification(Record):
    """How far signals and metrics moved at a tighter tolerance."""

    tolerance: float
    signals: dict[str, SignalShift]
    metrics: dict[str, MetricShift]


class RunSummary(Record):
    status: Status
    message: str = ""
    engine: Literal["compiled", "python", "mixed"]
    metrics: dict[str, float | None] = {}
    measurements: dict[str, Measurement] = {}
    spectra: dict[str, Spectrum] = {}
    """What each metric of harmonics found, by its name."""
    scenario: str | None = None
    variant: str | None = None
    fidelity: str | None = None
    experiment: dict[str, Any] = {}
    """The experiment as this run saw it, after every override."""
    file: str | None = None
    rows: int = 0
    end_time: float = 0.0
    seconds: float = 0.0
    """Wall time spent in the sample loop."""
    columns: dict[str, Column] = {}
    components: dict[str, ComponentSummary] = {}
    connections: dict[str, str] = {}
    """The source of each input, with sensors in place."""
    events: dict[str, list[float]] = {}
    """The times at which each stepped signal jumps."""
    verification: Verification | None = None


class Summary(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind = "run"
    title: str = ""
    command: str = ""
    experiment: dict[str, Any] = {}
    """The experiment with `--fidelity` and `--set` applied, and its scenarios and variants."""
    versions: dict[str, str] = {}
    hashes: dict[str, str] = {}
    runs: dict[str, RunSummary] = {}
    comparison: Comparison | None = None
    sweep: SweepSummary | None = None
    tune: TuningSummary | None = None
    bode: BodeSummary | None = None

    def add_hashes(self, components: dict[str, ComponentSummary]) -> None:
        for name, each in components.items():
            self.hashes[f"{name} ({', '.join(filter(None, [each.model, each.fidelity]))})"] = each.hash
