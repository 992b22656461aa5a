"""A worker reuses one system for many cases. Each must give exactly what a run of its own gives."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import driven, mixer, plant

from fmuloop import Block, Experiment, Output, RunFailedError
from fmuloop.studies.runner import measuring
from fmuloop.studies.runner.context import Choice, JobContext
from fmuloop.studies.runner.measuring import measure
from fmuloop.studies.runner.rerun import Rerunnable


def measured_in_turn(experiment, all_values, scenario=None, variant=None):
    """The outcomes, and how many systems were set up for them."""
    own = JobContext(experiment)
    with mock.patch.object(measuring, "Rerunnable", wraps=Rerunnable) as built:
        outcomes = [
            measure(Choice(scenario, variant, each), own, seed=n) for n, each in enumerate(all_values)
        ]
    return outcomes, built.call_count


def assert_as_if_alone(experiment, all_values, scenario=None, variant=None):
    outcomes, systems = measured_in_turn(experiment, all_values, scenario, variant)
    for outcome, values in zip(outcomes, all_values, strict=True):
        assert (
            outcome.measurements
            == experiment.run(scenario=scenario, variant=variant, set=values).summary.measurements
        )
    return systems


@pytest.mark.parametrize(
    ("study", "scenario", "variant", "fixed", "path", "values"),
    [
        ("pmsm_foc", None, None, {}, "controllers.foc.parameters.speed_pi.kp", [0.3, 0.1, 2, 0.3]),
        (
            "pmsm_foc",
            None,
            None,
            {"plants.motor.fidelity": "switched"},
            "plants.motor.parameters.Lq",
            ["8 mH", "9 mH", 0.01],
        ),
        (
            "pmsm_foc",
            None,
            None,
            {"plants.motor.interface": "co_simulation"},
            "plants.motor.parameters.J",
            [1e-3, 2e-3, 3e-3],
        ),
        ("pmsm_adrc", "noise", "pi", {}, "controllers.speed.parameters.kp", [1, 0.5, 2]),
        ("dc_neuron", "rated", "sound", {}, "plants.motor.parameters.Ra", [0.5, 0.4, 0.45]),
        ("vsg_rbf_pulse", "inverter", "sound", {}, "plants.inverter.parameters.Lg", ["5 mH", "4 mH", "6 mH"]),
    ],
)
def test_a_study_is_set_up_once_and_gives_the_same_bits(study, scenario, variant, fixed, path, values):
    all_values = [fixed | {path: value} for value in values]
    assert assert_as_if_alone(Experiment.load(study), all_values, scenario, variant) == 1


def two_lags():
    keys = {
        "controllers": {"c": mixer(0.2, delay=2, leak=0.5)},
        "sensors": {"s": {"at": "c.u", "filter": 0.1, "noise": 0.1}},
        "metrics": {name: {"kind": "mean", "signal": f"{name}.lag"} for name in "pq"},
        "signals": {"r": {"steps": [[0, 1], [0.5, 3]]}},
        "connections": {"c.feedforward": "r", "c.u": "q.lag", "p.u": "c.y", "q.u": "p.lag"},
    }
    return Experiment(stop_time=2, sample_time=0.1, plants={"p": plant(), "q": plant()}, **keys)


CHOICES = {
    "plants.p.parameters.tau": [1, 0.5, "1 us"],
    "plants.q.parameters.w": [0, 1],
    "controllers.c.parameters.gain": [-1, 0.5],
    "controllers.c.delay": [2, 2, 2, 1],
}


@settings(max_examples=15)
@given(
    st.lists(
        st.fixed_dictionaries({path: st.sampled_from(each) for path, each in CHOICES.items()}),
        min_size=3,
        max_size=6,
    )
)
def test_no_order_of_cases_changes_a_result(all_values):
    assert_as_if_alone(two_lags(), all_values)


def test_a_failure_has_its_own_message_and_leaves_nothing_behind():
    experiment = driven(plant(), metrics={"top": {"kind": "max", "signal": "p.blowup"}})
    all_values = [{"plants.p.parameters.growth": growth} for growth in (0.1, 0.2, 5, 0.5)]
    outcomes, _ = measured_in_turn(experiment, all_values)
    with pytest.raises(RunFailedError) as alone:
        experiment.run(set=all_values[2])
    assert outcomes[2].message == str(alone.value)
    assert outcomes[3].measurements["top"].value == pytest.approx(2, rel=1e-4)


class Constant(Block):
    read: float = 0.0
    overwritten: float = 0.0
    spread: float = 0.0
    draws: bool = False
    y: Output

    def setup(self):
        self.doubled, self.overwritten = 2 * self.read, 7.0
        self.sign = float(np.random.choice([-1, 1])) if self.draws else 1.0

    def step(self, t, dt):
        self.y = self.doubled + self.overwritten + self.sign * self.spread


def levels(name, values, **parameters):
    controllers = {"c": {"block": Constant, "parameters": parameters}}
    experiment = Experiment(
        stop_time=1, sample_time=0.5, controllers=controllers, metrics={"y": {"kind": "max", "signal": "c.y"}}
    )
    outcomes, _ = measured_in_turn(
        experiment, [{f"controllers.c.parameters.{name}": each} for each in values]
    )
    return [outcome.measurements["y"].value for outcome in outcomes]


def test_what_setup_reads_overwrites_or_draws_is_set_up_again():
    assert levels("read", [1, 2, 3]) == [9, 11, 13]
    assert levels("overwritten", [7, 1, 7, 2]) == [7] * 4
    signs = [np.random.RandomState(seed).choice([-1, 1]) for seed in range(12)]
    assert levels("spread", range(1, 13), draws=True) == [7 + sign * n for n, sign in enumerate(signs, 1)]


def test_systems_that_take_turns_with_one_binary_each_hear_their_own_terminate():
    experiment = driven(
        plant("Events", period=10),
        scenarios={"a": {}, "b": {}},
        metrics={"end": {"kind": "max", "signal": "clock"}},
    )
    context = JobContext(experiment, set={"signals.clock": {"ramp": [[0, 0], [1, 1]]}, "record": ["clock"]})
    for ends_at in (0.25, 0.45, 0.65):
        for scenario in "ab":
            outcome = measure(Choice(scenario, None, {"plants.p.parameters.ends_at": ends_at}), context)
            assert outcome.measurements["end"].value == pytest.approx(ends_at - 0.05)
    assert len(context.kept_systems) == 2
