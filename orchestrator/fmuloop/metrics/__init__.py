"""Metrics on any signal: a pandas Series indexed by time in seconds, or a pair of arrays (times, values).

Choose a window by slicing: `overshoot(frame["speed"].loc[0.5:0.8], target=52.4)`.
"""

from fmuloop.metrics.response import (
    change,
    dip,
    final,
    iae,
    itae,
    maximum,
    mean,
    minimum,
    nadir,
    overshoot,
    peak_deviation,
    recovery_time,
    ripple,
    ripple_rms,
    rise_time,
    rms,
    rocof,
    settling_time,
    steady_error,
)
from fmuloop.metrics.spectrum import Harmonics, harmonics, thd
from fmuloop.metrics.three_phase import active_power, amplitude, line_voltage, reactive_power
from fmuloop.metrics.trace import NoValueError

__all__ = [
    "Harmonics",
    "NoValueError",
    "active_power",
    "amplitude",
    "change",
    "dip",
    "final",
    "harmonics",
    "iae",
    "itae",
    "line_voltage",
    "maximum",
    "mean",
    "minimum",
    "nadir",
    "overshoot",
    "peak_deviation",
    "reactive_power",
    "recovery_time",
    "ripple",
    "ripple_rms",
    "rise_time",
    "rms",
    "rocof",
    "settling_time",
    "steady_error",
    "thd",
]
