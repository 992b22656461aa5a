"""A `[metrics.NAME]` table of the experiment file."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from fmuloop._support.errors import suggest
from fmuloop.description.base import Quantity, Table

HIGHEST_ORDER = 1000
EVERY_RUN = "*"
WHOLE_RUN = ("start", "end")

# The keys that only some kinds take. A "!" marks one that the kind cannot do without.
KINDS = {
    "rise_time": ["target", "initial"],
    "overshoot": ["target", "initial"],
    "settling_time": ["target", "initial", "band"],
    "steady_error": ["target!"],
    "dip": ["target"],
    "recovery_time": ["target", "band"],
    "peak_deviation": ["target"],
    "iae": ["target!"],
    "itae": ["target!"],
    "mean": ["target"],
    "min": ["target"],
    "max": ["target"],
    "final": ["target"],
    "change": ["initial"],
    "rms": ["target"],
    "ripple": [],
    "ripple_rms": [],
    "nadir": ["target"],
    "rocof": ["span!"],
    "active_power": ["voltages!", "currents!"],
    "reactive_power": ["voltages!", "currents!"],
    "frequency": ["fundamental"],
    "harmonic": ["fundamental", "order!"],
    "thd": ["fundamental", "max_order"],
    "distortion": ["fundamental"],
}
_OPTIONS = ["target", "initial", "band", "span", "fundamental", "order", "max_order"]

ThreePhase = Literal["active_power", "reactive_power", "voltage", "current"]


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError('a window is a start and a stop, such as [0.5, 0.8] or ["500 ms", "end"].')
    return value


def _known_kind(kind: Any) -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"there is no such kind of metric. {suggest(str(kind), KINDS)}")
    return kind


def _by_run(value: Any) -> Any:
    return value if isinstance(value, dict) else {EVERY_RUN: value}


ByRun = Annotated[dict[str, Quantity], BeforeValidator(_by_run)]
"""One value, or a table of them by variant, scenario or "scenario-variant"."""
Window = Annotated[tuple[Quantity, Quantity], BeforeValidator(_pair)]
Phases = Annotated[list[str], Field(min_length=3, max_length=3)]
Order = Annotated[int, Field(ge=1, le=HIGHEST_ORDER)]


class Metric(Table):
    kind: Annotated[str, PlainValidator(_known_kind)]
    description: str = ""
    scenarios: list[str] | None = None
    variants: list[str] | None = None

    signal: str | None = None
    voltages: Phases | None = None
    currents: Phases | None = None
    of: ThreePhase | None = None
    window: Window = WHOLE_RUN
    smooth: Quantity | None = None
    interval: Quantity | None = None
    """How often a plant's variable is read between samples."""

    target: Quantity | None = None
    """A value, or the name of a signal."""
    initial: Quantity | None = None
    band: Quantity | None = None
    span: Quantity | None = None
    fundamental: Quantity | None = None
    order: Order | None = None
    max_order: Order | None = None

    unit: str | None = None
    min: ByRun = Field(default_factory=dict)
    max: ByRun = Field(default_factory=dict)
    published: ByRun = Field(default_factory=dict)

    @property
    def three_phase(self) -> str | None:
        """What is computed from the phases, or None where `signal` is measured as it is."""
        if self.kind in get_args(ThreePhase):
            return self.kind
        if self.of or self.signal is not None:
            return self.of
        return "current" if not self.voltages else "active_power" if self.currents else "voltage"

    @property
    def target_signal(self) -> str | None:
        is_name = isinstance(self.target, str) and self.target[:1].isidentifier()
        return str(self.target) if is_name else None

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key in KINDS[self.kind]:
            if key.endswith("!") and getattr(self, key[:-1]) is None:
                raise ValueError(f"{self.kind} needs the key {key[:-1]}.")
        for key in _OPTIONS:
            if getattr(self, key) is not None and not {key, f"{key}!"} & set(KINDS[self.kind]):
                raise ValueError(f"{key} has no meaning for {self.kind}. Remove it.")
        if (self.signal is None) == (not self.voltages and not self.currents):
            raise ValueError("give either signal, or three-phase voltages and currents.")
        if self.of and self.of != self.three_phase:
            raise ValueError(f"of has no meaning for {self.kind}. Remove it.")
        for key, other in [("voltages", "current"), ("currents", "voltage")]:
            if self.three_phase not in (None, other) and not getattr(self, key):
                raise ValueError(
                    f"{self.three_phase} is computed from three phases, and needs the key {key}."
                )
        return self
