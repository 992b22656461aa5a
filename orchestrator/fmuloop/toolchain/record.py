"""What an FMU that fmuloop built records about its build."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from fmuloop._support.errors import InputError

FILE = "extra/fmuloop/build.json"
# The patches that are asked about after the build.
CURRENT_VALUES, SOLVED_GUESS, CO_SIMULATION_STEP = (
    "current values",
    "solved first guess",
    "co-simulation step",
)
DELAYED_VALUES = "fmuloop_delayed_values"
"""An array in the binary: the number of delays, and then the value and the time that each stored last."""


@dataclass(frozen=True)
class BuildRecord:
    patches: list[str] = field(default_factory=list)
    """The faults of omc that it is free of, by the names of their patches."""
    left_out: dict[str, str] = field(default_factory=dict)
    library_parents: list[str] = field(default_factory=list)
    """The plants of fmuloop's library that its model extends."""
    invalid_variables: list[str] = field(default_factory=list)
    """Local variables that need the derivative of an input, which omc takes as zero."""

    def write(self, fmu: Path) -> None:
        (fmu / FILE).parent.mkdir(parents=True, exist_ok=True)
        (fmu / FILE).write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")

    @classmethod
    def read(cls, fmu: Path) -> "BuildRecord":
        """An empty record for any other FMU."""
        if not (fmu / FILE).is_file():
            return cls()
        try:
            stored = dict(json.loads((fmu / FILE).read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"its {FILE} is damaged. Build it again.") from None
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
