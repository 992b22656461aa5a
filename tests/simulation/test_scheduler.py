import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import driven, mixer, plant

from fmuloop import Experiment, InputError

TICK = 1e-3


@st.composite
def chains(draw):
    """Controllers as (period, delay), each feeding the next, and the order in which the file lists them."""
    chain = draw(st.lists(st.tuples(st.integers(1, 7), st.integers(0, 3)), min_size=1, max_size=4))
    return chain, draw(st.permutations(range(len(chain)))), draw(st.integers(1, 5))


def naive_rows(chain, base, ticks):
    """The timing rules, tick by tick, round an integrator."""
    area, inputs, outputs = 0.0, [0.0] * len(chain) + [0.25], [0.0] * len(chain)
    due, rows = {}, []
    for tick in range(ticks + 1):
        for destination, value in due.pop(tick, []):
            inputs[destination] = value
        inputs[0] = area
        for index, (period, delay) in enumerate(chain):
            if tick % period == 0:
                outputs[index] = -0.9 * inputs[index] + 0.5 * outputs[index] + 3 * tick * TICK
                if delay:
                    due.setdefault(tick + delay * period, []).append((index + 1, outputs[index]))
                else:
                    inputs[index + 1] = outputs[index]
        if tick % base == 0 or tick == ticks:
            rows.append([tick * TICK, area, inputs[-1], *outputs])
        area += inputs[-1] * TICK
    return np.array(rows)


@settings(max_examples=60)
@given(chains())
def test_random_rates_and_delays_follow_the_timing_rules(case):
    chain, order, base = case
    names = [f"c{index}" for index in range(len(chain))]
    sources = ["p.area", *(f"{name}.y" for name in names)]
    experiment = Experiment(
        stop_time=61 * TICK,
        sample_time=base * TICK,
        plants={"p": plant()},
        controllers={
            names[i]: mixer(chain[i][0] * TICK, chain[i][1], gain=-0.9, leak=0.5, slope=3) for i in order
        },
        connections=dict(zip([*(f"{name}.u" for name in names), "p.u"], sources, strict=True)),
        record=["p.area", "p.u", *sources[1:]],
    )
    rows = experiment.run().signals.reset_index().to_numpy()
    assert rows == pytest.approx(naive_rows(chain, base, 61), abs=1e-12)


def test_a_cycle_of_controllers_needs_a_delay():
    def loop(delay):
        controllers = {"a": mixer(slope=1), "b": mixer(delay=delay)}
        return Experiment(
            stop_time=3, sample_time=1, controllers=controllers, connections={"a.u": "b.y", "b.u": "a.y"}
        )

    assert loop(1).run().signals["a.y"].tolist() == [0, 1, 3, 6]
    with pytest.raises(InputError, match=r"[ab] -> [ab] -> [ab] form a loop with no delay"):
        loop(0).run()


def two_plants(connections, **keys):
    plants = {"b": plant(gain=3), "a": plant(gain=2)}
    return Experiment(stop_time=0.3, sample_time=0.1, plants=plants, connections=connections, **keys)


def test_feedthrough_passes_through_plants_within_an_instant_and_at_initialisation():
    connections = {"a.u": "s", "b.u": "a.through", "a.w": "b.through"}
    signals = two_plants(connections, signals={"s": {"ramp": [[0, 1], [0.3, 4]]}}).run().signals
    assert signals["a.other"].tolist() == pytest.approx([6, 12, 18, 24])
    assert signals["a.first"].tolist() == [6] * 4


def test_an_algebraic_loop_is_solved():
    signals = (
        two_plants({"a.u": "b.through", "b.u": "a.through"}, scaling={"a.u": {"offset": 5}}).run().signals
    )
    assert signals["a.u"].tolist() == pytest.approx([-1] * 4)


def test_a_controllers_output_reaches_a_second_plant_with_no_added_sample():
    experiment = two_plants({"a.u": "c.y", "b.u": "a.through"}, controllers={"c": mixer(slope=10)})
    signals = experiment.run().signals
    assert signals["b.u"].tolist() == pytest.approx([0, 2, 4, 6])
    assert signals["a.through"].tolist() == pytest.approx([0.5, 0, 2, 4]), (
        "as sampled, before the controller ran"
    )
    assert signals["b.area"].iloc[-1] == pytest.approx(0.6)


@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_a_plant_with_its_own_step_holds_its_outputs_in_between(interface):
    table = plant(options={"sample_time": 0.3, "interface": interface})
    signals = driven(table, 0.7, inputs={"u": {"ramp": [[0, 1], [1, 11]]}}).run().signals
    assert signals["p.area"].tolist() == pytest.approx([0, 0, 0, 0.3, 0.3, 0.3, 1.5, 1.5], abs=1e-5)


def test_times_are_exact_and_reach_a_stop_time_off_the_grid():
    assert driven(plant(), 0.35).run().signals.index.tolist() == [0, 0.1, 0.2, 0.3, 0.35]
    assert driven(plant(), np.pi, 1).run().signals["p.area"].iloc[-1] == pytest.approx(np.pi / 4, rel=1e-6)
    assert driven(plant(), 2.2, start_time=2).run().signals.index.tolist() == pytest.approx([2, 2.1, 2.2])


def test_thirds_fit_a_common_tick():
    experiment = Experiment(
        stop_time=1, sample_time=1e-4, controllers={"c": mixer(1 / 3000)}, record=["c.samples"]
    )
    assert experiment.run().signals["c.samples"].iloc[-1] == 3001


def test_a_finer_or_coarser_recording_changes_no_sample():
    inputs = {"u": {"sine": {"amplitude": 1, "frequency": 1}, "hold": True}}
    plain = driven(plant(), inputs=inputs).run().signals
    fine = {"interval": "25 ms", "start": 0.2, "stop": 0.3}
    mixed = driven(plant(), inputs=inputs, record_interval=0.5, record_fine=fine).run().signals
    assert mixed.index.tolist() == [0, 0.2, 0.225, 0.25, 0.275, 0.3, 0.5, 1]
    assert mixed["p.area"].to_numpy() == pytest.approx(np.interp(mixed.index, plain.index, plain["p.area"]))


def test_a_rerun_is_bit_identical_and_the_engines_agree():
    study = Experiment.load("pmsm_foc")
    first, interpreted = study.run(), study.run(engine="python")
    assert first.signals.equals(study.run().signals)
    assert (first.engine, interpreted.engine) == ("compiled", "python")
    assert np.abs(first.signals - interpreted.signals).max().max() < 1e-9
