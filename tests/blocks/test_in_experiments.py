import json

import numpy as np

from fmuloop import Array, Block, ComplexArray, Experiment, Output, State, field, run_sweep


class Doubles(Block):
    gain: float = 1.0
    y: Output
    matrix: State[Array] = field([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    phasors: State[ComplexArray] = field([1j, 2 + 0j])

    def step(self, t, dt):
        self.y = 2 * self.gain + dt


def experiment(block, **keys):
    metrics = {"last": {"kind": "max", "signal": "c.y"}}
    return Experiment(
        stop_time=1, sample_time=0.5, controllers={"c": {"block": block}}, metrics=metrics, **keys
    )


def test_an_instance_runs_is_stored_and_reaches_workers(tmp_path):
    study = experiment(Doubles(gain=3.0, sample_time=0.25))
    assert study.run(out=tmp_path / "run").signals["c.y"].iloc[0] == 6.25
    stored = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert stored["experiment"]["controllers"]["c"]["block"].startswith("Doubles(gain=3.0")
    swept = run_sweep(study, {"stop_time": [1, 2]}, out=tmp_path / "sweep")
    assert swept.cases["last"].tolist() == [6.25, 6.25]


def test_read_gives_arrays_their_shape_and_takes_a_list_of_names():
    with experiment(Doubles).start() as run:
        matrix, phasors, gain = run.read(["c.matrix", "c.phasors", "c.gain"])
    assert np.array_equal(matrix, [[1, 2, 3], [4, 5, 6]]) and np.array_equal(phasors, [1j, 2]) and gain == 1
