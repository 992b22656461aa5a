"""Open-loop runs of the library's plants, through the public API."""

import numpy as np

from fmuloop import Experiment

LEVELS = ("averaged", "switched", "detailed")
PERIOD = 1e-4
THIRDS = 2 * np.pi / 3 * np.arange(3)


def experiment(model, stop_time, inputs, parameters=(), **keys):
    return Experiment(
        {"stop_time": stop_time, "sample_time": PERIOD} | keys,
        plants={"plant": {"model": model, "parameters": dict(parameters)}},
        signals=inputs,
        connections={f"plant.{name}": name for name in inputs},
    )


def run(model, fidelity, stop_time, inputs, parameters=(), **keys):
    """The plant's signals, by their own names."""
    signals = experiment(model, stop_time, inputs, parameters, **keys).run(fidelity=fidelity).signals
    return signals.filter(like="plant.").rename(columns=lambda name: name.removeprefix("plant."))


def sine_duties(depth, frequency=50, shift=0.0, unit=""):
    """Phase a is 0.5 + depth/2 cos(2π frequency t + shift), sampled as by a controller."""
    return {
        f"duty_{phase}{unit}": {
            "sine": {
                "offset": 0.5,
                "amplitude": depth / 2,
                "frequency": frequency,
                "phase": shift + np.pi / 2 - lag,
            },
            "hold": True,
        }
        for phase, lag in zip("abc", THIRDS, strict=True)
    }


def fixed_duties(a, b, c, unit=""):
    return {f"duty_a{unit}": a, f"duty_b{unit}": b, f"duty_c{unit}": c}


def phases(signals, name, unit=""):
    return signals[[f"{name}_{phase}{unit}" for phase in "abc"]].to_numpy()


def worst_error(signals, expected):
    """The largest difference in any of the expected columns, as a share of that column's peak."""
    difference = np.abs(signals[expected.columns].to_numpy() - expected.to_numpy()).max(axis=0)
    return (difference / np.maximum(expected.abs().max().to_numpy(), 1e-9)).max()
