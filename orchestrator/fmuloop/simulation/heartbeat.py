"""Where a simulation is. In a worker this lies in shared memory, so it outlives a crash."""

from typing import Any

import numpy as np

from fmuloop.simulation.master.layout import Pulse

IDLE = -1
SIZE = 2**16
_HEADER = 64
_INTERRUPTED, _ABANDONED, _SENDING_RESULT = 1, 2, 4  # the bits of Pulse.STOP


class Heartbeat:
    def __init__(self, memory: Any) -> None:
        self.pulse = np.frombuffer(memory, np.int64, len(Pulse))
        self._numbers = np.frombuffer(memory, np.float64, 3, offset=self.pulse.nbytes)
        self._names = np.frombuffer(memory, np.uint8, offset=_HEADER)
        self.clear()

    def clear(self) -> None:
        self.pulse[: Pulse.STOP] = IDLE, 0
        self._numbers[:] = 0

    def begin(self, names: list[str], start: float, tick: float, stop_tick: int) -> None:
        text = "\n".join(names).encode()[: len(self._names) - 1] + b"\0"
        self._names[: len(text)] = np.frombuffer(text, np.uint8)
        self.pulse[: Pulse.STOP] = IDLE, 0
        self._numbers[:] = start, tick, stop_tick

    @property
    def has_begun(self) -> bool:
        return bool(self._numbers[2])

    @property
    def time(self) -> float:
        return float(self._numbers[0] + self._numbers[1] * self.pulse[Pulse.TICK])

    @property
    def share_done(self) -> float:
        return float(self.pulse[Pulse.TICK] / max(self._numbers[2], 1))

    @property
    def active_component(self) -> str | None:
        """The component whose code is running, if any is."""
        names = self._names.tobytes().partition(b"\0")[0].decode(errors="replace").split("\n")
        index = self.pulse[Pulse.COMPONENT]
        return names[index] if 0 <= index < len(names) else None

    @property
    def is_in_component(self) -> bool:
        return bool(self.pulse[Pulse.COMPONENT] != IDLE)

    @property
    def is_interrupted(self) -> bool:
        return bool(self.pulse[Pulse.STOP] & _INTERRUPTED)

    @property
    def is_abandoned(self) -> bool:
        """Whether the supervisor has stopped waiting for the component that is running."""
        return bool(self.pulse[Pulse.STOP] & _ABANDONED)

    @property
    def is_sending_result(self) -> bool:
        return bool(self.pulse[Pulse.STOP] & _SENDING_RESULT)

    def interrupt(self) -> None:
        self.pulse[Pulse.STOP] |= _INTERRUPTED

    def abandon(self) -> None:
        self.pulse[Pulse.STOP] |= _ABANDONED

    def announce_result(self) -> None:
        self.pulse[Pulse.STOP] |= _SENDING_RESULT

    def leave_component(self) -> None:
        self.pulse[Pulse.COMPONENT] = IDLE

    def raise_if_interrupted(self) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt


shared: Heartbeat | None = None
"""Set in a supervised worker."""


def current() -> Heartbeat:
    return shared or Heartbeat(bytearray(SIZE))
