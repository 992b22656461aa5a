"""Small experiments round the models in tests/models."""

from pathlib import Path

from fmuloop import Block, Experiment, Input, Output, State

MODELS = Path(__file__).parent / "models"


def plant(model="Smooth", *, options=None, **parameters):
    source = {"modelica": str(MODELS / f"{model}.mo"), "class_name": model}
    return {**source, "parameters": parameters, **(options or {})}


def driven(table, stop_time=1.0, sample_time=0.1, *, inputs=None, **keys):
    """One plant, `p`, with a signal on each of `inputs`."""
    inputs = inputs or {}
    return Experiment(
        stop_time=stop_time,
        sample_time=sample_time,
        plants={"p": table},
        signals=inputs,
        connections={f"p.{name}": name for name in inputs},
        **keys,
    )


class Mixer(Block):
    """y = gain u + feedforward + leak y + slope t."""

    gain: float = 1.0
    leak: float = 0.0
    slope: float = 0.0
    u: Input = 0.0
    feedforward: Input = 0.0
    y: Output
    samples: State[int]

    def step(self, t, dt):
        self.samples += 1
        self.y = self.gain * self.u + self.feedforward + self.leak * self.y + self.slope * t


def mixer(sample_time=None, delay=0, **parameters):
    return {"block": Mixer, "sample_time": sample_time, "delay": delay, "parameters": parameters}
