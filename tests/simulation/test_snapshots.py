"""What follows a restore is, bit for bit, what follows in a run that never went back."""

import numpy as np
import pytest
from fmi.probe import write_probe
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from rigs import mixer, plant

from fmuloop import Experiment, InputError, RunError

SAVES = {"claims": {"canGetAndSetFMUState": "true"}, "flags": ["-DSAVES_STATE"]}


def closed_loop(plants, connections, output):
    """With a delay, a noisy sensor and a sine, all of which have state."""
    return Experiment(
        stop_time=1,
        sample_time=0.01,
        plants=plants,
        controllers={"c": mixer(0.02, delay=2, gain=-0.5, leak=0.3)},
        sensors={"s": {"at": "c.u", "noise": 0.01, "filter": 0.03}},
        signals={"push": [{"sine": {"amplitude": 1, "frequency": 3}}, {"steps": [[0.255, 1], [0.705, 2]]}]},
        connections={"c.u": output} | connections,
    )


def systems(folder):
    fmu = write_probe(folder / "probe.fmu", 3, **SAVES)
    probe = {"fmu": fmu, "parameters": {"tau": 0.1, "ceiling": 0.8, "period": 0.07}}
    stiff = plant("Part", **{"A[1,1]": -1e5, "B[1,1]": 1e5, "B[1,2]": 1e5})
    return {
        "coupled": closed_loop(
            {"a": plant("Device", gain=-2), "b": plant("Device", square=0.01, gain=1), "p": stiff},
            {"a.u": "b.y", "b.u": "a.y", "a.v": "push", "p.u[1]": "b.lagged", "p.u[2]": "c.y"},
            "p.x[1]",
        ),
        "events": closed_loop(
            {"p": plant("Events", gravity=8, period=0.033), "q": plant("Device")},
            {"p.u": "push", "q.v": "c.y"},
            "p.held",
        ),
        "foreign": closed_loop(
            {"p": probe, "q": probe | {"interface": "co_simulation"}, "r": probe},
            {"p.u": "push", "q.u": "p.y", "r.u": "c.y"},
            "q.y",
        ),
    }


@pytest.fixture(scope="module")
def experiments(tmp_path_factory):
    return systems(tmp_path_factory.mktemp("fmus"))


def play(run, actions):
    for samples, value in actions:
        if not run.finished:
            run.advance(samples * 0.01)
        if value is not None and not run.finished:
            run.write("push" if value > 1 else "c.feedforward", value)


ACTIONS = st.lists(st.tuples(st.integers(0, 40), st.none() | st.floats(-1, 1.5)), max_size=3)


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("name", ["coupled", "events", "foreign"])
@settings(max_examples=8)
@given(before=ACTIONS, detour=ACTIONS, after=ACTIONS)
def test_a_detour_leaves_no_trace(experiments, name, engine, before, detour, after):
    after = [*after, (100, None)]
    with experiments[name].start(engine=engine) as straight:
        play(straight, before + after)
        expected = straight.result().signals
    with experiments[name].start(engine=engine) as run:
        start = run.snapshot()
        play(run, before)
        branch = run.snapshot()
        play(run, detour)
        run.restore(start)
        play(run, [*detour, (100, None)])
        run.restore(branch)
        play(run, after)
        assert_frame_equal(run.result().signals, expected, check_exact=True)


@pytest.mark.parametrize(
    ("study", "fidelity"), [("pmsm_foc", "switched"), ("pmsm_foc", "detailed"), ("vsg_island", "averaged")]
)
def test_a_study_repeats_from_a_snapshot_and_an_earlier_result_stays(study, fidelity):
    experiment = Experiment.load(study)
    scenario, variant = (
        next(iter(experiment.document.get(key, [None]))) for key in ("scenarios", "variants")
    )
    with experiment.start(scenario=scenario, variant=variant, fidelity=fidelity) as run:
        run.advance(0.05)
        snapshot = run.snapshot()
        run.advance()
        first = run.result()
        run.restore(snapshot)
        assert (run.time, run.finished) == (snapshot.time, False)
        run.advance()
        second = run.result()
        run.restore(snapshot)
        run.write(next(iter(experiment.description.signals)), 0.0)
        run.advance(0.01)
    assert_frame_equal(first.signals, second.signals, check_exact=True)
    assert first.metrics == second.metrics and first.metrics
    assert not np.shares_memory(first.signals.index, second.signals.index)


def test_a_failed_run_can_go_back():
    experiment = Experiment(
        stop_time=1, sample_time=0.1, plants={"p": plant("Events", period=1, fails_at=0.55)}
    )
    with experiment.start() as run:
        run.advance(0.2)
        snapshot = run.snapshot()
        with pytest.raises(RunError, match="too hot"):
            run.advance()
        run.restore(snapshot)
        run.advance(0.2)
        assert run.read("p.pulse_area") == pytest.approx(0.4)


@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_an_fmu_that_cannot_save_its_state_is_refused_by_name(tmp_path, interface):
    table = {"fmu": write_probe(tmp_path / "pump.fmu"), "interface": interface}
    with Experiment(stop_time=1, sample_time=0.1, plants={"tank": table}).start() as run:
        with pytest.raises(InputError, match=r"state of plant tank \(.*pump.fmu\) cannot be saved"):
            run.snapshot()
        run.advance()


def test_a_snapshot_belongs_to_its_run(experiments):
    coupled = experiments["coupled"]
    with coupled.start() as one, coupled.start() as other, pytest.raises(InputError, match="same run"):
        other.restore(one.snapshot())
