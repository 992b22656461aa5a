import math

import pytest
from rigs import driven, mixer, plant

from fmuloop import Experiment, InputError, RunError


def test_what_is_written_acts_at_once_and_is_recorded():
    with driven(plant(gain=2), 0.4, inputs={"speed": 0}).start() as run:
        run.write("p.u", 1)
        assert run.read("p.through") == 2
        run.advance(0.2)
        assert (run.time, run.read("p.area")) == (0.2, pytest.approx(0.2))
        assert run.read("p.twice") == pytest.approx(2 * (1 - math.exp(-0.2)))
        run.write("p.u", -3)
        run.write("speed", "30 rpm")
        run.advance(until="400 ms")
        assert run.finished
        signals = run.result().signals
    assert signals["p.u"].tolist() == [1, 1, -3, -3, -3]
    assert signals[["p.area", "p.angle"]].iloc[-1].tolist() == pytest.approx([-0.4, 0.2 * math.pi])


def test_a_run_in_pieces_is_the_same_as_a_run_in_one():
    study = Experiment.load("pmsm_foc")
    with study.start() as run:
        while not run.finished:
            run.advance(0.0137)
            run.read("motor.speed")
        result = run.result()
    whole = study.run()
    assert result.signals.equals(whole.signals)
    assert result.metrics == whole.metrics


def test_a_blocks_parameter_and_state_can_be_written():
    experiment = Experiment(stop_time=3, sample_time=1, controllers={"c": mixer(slope=1)})
    with experiment.start() as run:
        run.advance(2)
        run.write("c.slope", 10)
        run.write("c.samples", 100)
        run.advance()
        assert run.result().signals["c.y"].tolist() == [0, 1, 20, 30]
        assert run.read("c.samples") == 102


def test_discrete_inputs_can_be_written_and_bounds_hold():
    with driven(plant("Events", period=10)).start() as run:
        run.write("p.n", 3)
        run.write("p.on", True)
        run.write("p.u", 10.0)
        assert (run.read("p.off"), run.read("p.limited")) == (False, 5)
        run.advance()
        assert run.read("p.counted") == pytest.approx(3)
    with (
        Experiment.load("pmsm_foc").start() as run,
        pytest.raises(InputError, match=r"J_scale: .*out of range"),
    ):
        run.write("motor.J_scale", -1.0)


def test_misuse_is_explained():
    with driven(plant(), inputs={"u": 1}).start() as run:
        with pytest.raises(InputError, match="driven by u"):
            run.write("p.u", 2)
        with pytest.raises(InputError, match='Did you mean "area"'):
            run.read("p.aera")
        with pytest.raises(InputError, match="finite"):
            run.write("u", math.nan)
        run.advance(0.5)
        with pytest.raises(InputError, match="cannot go back"):
            run.advance(until=0.1)
        run.advance()
        with pytest.raises(RunError, match="has ended"):
            run.advance(0.1)
