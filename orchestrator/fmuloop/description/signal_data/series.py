"""A pandas Series whose index is the time."""

import numpy as np

from fmuloop._support.errors import InputError
from fmuloop.description.signal_data.samples import NumberColumn, Recording, Samples, to_samples
from fmuloop.description.signals import SignalTerm


def read_series(term: SignalTerm) -> Samples:
    import pandas as pd

    series, index = term.series, term.series.index
    heading, unit = str(index.name or "time"), ""
    if isinstance(index, pd.DatetimeIndex):
        index = index - pd.Timestamp(0, tz=index.tz and "UTC")
    if isinstance(index, pd.TimedeltaIndex):
        if term.time_unit:
            raise InputError("its index has a unit of its own. Remove time_unit.")
        index, heading, unit = index / pd.Timedelta(seconds=1), "time", "s"
    elif isinstance(index, pd.RangeIndex) and not (index.name or term.time_unit):
        raise InputError(
            'its index only counts the rows. Index it by time, as in frame.set_index("time")["speed"].'
        )
    for part, noun in [(index, "index"), (series, "values")]:
        if not pd.api.types.is_numeric_dtype(part.infer_objects()) or pd.api.types.is_complex_dtype(part):
            raise InputError(
                f"its {noun} must be real numbers, not {part.dtype}. Convert with pd.to_numeric."
            )
    times, values = (part.to_numpy(float, na_value=np.nan) for part in (index, series))
    name = "values" if series.name is None else str(series.name)
    recording = Recording(
        NumberColumn(heading, times, unit), NumberColumn(name, values), range(len(series)), "position"
    )
    return to_samples(recording, term)
