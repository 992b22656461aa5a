"""What FMI 2 and 3 offer, through both interfaces. Expected values are closed forms for probe.c."""

import math
import shutil

import numpy as np
import pytest
from fmi.probe import TYPES, description, write_probe
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop import Block, Experiment, Input, InputError, Output
from fmuloop.simulation.master.entry import master_loop

every_kind = pytest.mark.parametrize(
    ("version", "interface"), [(v, i) for v in (2, 3) for i in ("model_exchange", "co_simulation")]
)


def experiment(fmu, interface=None, parameters=None, **keys):
    plant = {"fmu": fmu, "interface": interface, "parameters": parameters or {}}
    return Experiment({"stop_time": 1.0, "sample_time": 0.1, "plants": {"p": plant}} | keys)


class Proportional(Block):
    measured: Input
    command: Output

    def step(self, t: float, dt: float) -> None:
        self.command = 3 * (1 - self.measured)


@every_kind
def test_a_closed_loop_follows_its_difference_equation(tmp_path, version, interface):
    rows = (
        experiment(
            write_probe(tmp_path / "p.fmu", version),
            interface,
            controllers={"c": {"block": Proportional}},
            connections={"c.measured": "p.y", "p.u": "c.command"},
        )
        .run()
        .signals
    )
    pole = math.exp(-0.1) - 3 * (1 - math.exp(-0.1))
    assert rows["p.y"].to_numpy() == pytest.approx(0.75 * (1 - pole ** np.arange(11)), abs=2e-6)


@every_kind
@pytest.mark.parametrize("delay", [0, 2])
def test_an_fmu_as_the_controller_adds_no_delay_of_its_own(tmp_path, version, interface, delay):
    fmu = write_probe(tmp_path / "p.fmu", version, feedthrough=True)
    gain = {"fmu": fmu, "interface": interface, "delay": delay, "parameters": {"direct": -3, "tau": 1e30}}
    connections = {"c.u": "p.y", "p.u": "c.y"}
    rows = (
        experiment(fmu, "co_simulation", {"x": 1}, controllers={"c": gain}, connections=connections)
        .run()
        .signals
    )
    expected = [1.0]
    for k in range(10):
        command = -3 * expected[k - delay] if k >= delay else 0
        expected.append(command + (expected[k] - command) * math.exp(-0.1))
    assert rows["p.y"].tolist() == pytest.approx(expected, abs=1e-12)


@every_kind
def test_every_type_keeps_its_extreme_values(tmp_path, version, interface):
    extremes = {"Boolean": True, "Integer": -(2**31), "Float32": 1.5}
    for kind in TYPES[3][2:]:
        limits = np.iinfo(kind.lower())
        extremes[kind] = int(limits.min or limits.max)
    fmu = write_probe(tmp_path / "p.fmu", version)
    plants = {
        "p": {
            "fmu": fmu,
            "interface": interface,
            "parameters": {f"{k}_in": extremes[k] for k in TYPES[version]},
        },
        "q": {"fmu": fmu, "interface": interface},
    }
    connections = {f"q.{kind}_in": f"p.{kind}_out" for kind in TYPES[version]}
    rows = experiment(fmu, plants=plants, connections=connections).run().signals
    for kind in TYPES[version]:
        assert rows[f"q.{kind}_out"].tolist() == [extremes[kind]] * 11


@every_kind
def test_text_and_resources_reach_the_model_whatever_the_cache_is_called(
    tmp_path, monkeypatch, version, interface
):
    master_loop()  # from the usual cache
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path / "a b%20 电机"))
    rows = experiment(write_probe(tmp_path / "p.fmu", version), interface, {"text": "größe"}).run().signals
    assert (rows["p.length"].iloc[0], rows["p.resource"].iloc[0]) == (7, 42.5)


@every_kind
def test_a_tunable_parameter_follows_a_signal(tmp_path, version, interface):
    rows = (
        experiment(
            write_probe(tmp_path / "p.fmu", version),
            interface,
            {"x": 1.0},
            signals={"tau": {"steps": [[0, 1], [0.5, "250 ms"]]}},
            connections={"p.tau": "tau"},
        )
        .run()
        .signals
    )
    assert rows["p.x"].iloc[-1] == pytest.approx(math.exp(-0.5 - 2), rel=1e-5)


@pytest.mark.parametrize("version", [2, 3])
def test_model_exchange_locates_state_events(tmp_path, version):
    rows = experiment(write_probe(tmp_path / "p.fmu", version), None, {"u": 2, "ceiling": 0.5}).run().signals
    drops, since = np.divmod(rows.index.to_numpy(), math.log(2 / 1.5))
    assert rows["p.drops"].tolist() == drops.tolist()
    assert rows["p.x"].to_numpy() == pytest.approx(2 * (1 - np.exp(-since)), abs=1e-5)


@pytest.mark.parametrize(
    ("version", "interface"), [(2, "model_exchange"), (3, "model_exchange"), (3, "co_simulation")]
)
def test_time_events_and_early_returns_between_samples_lose_no_time(tmp_path, version, interface):
    rows = (
        experiment(write_probe(tmp_path / "p.fmu", version), interface, {"u": 1, "period": 0.025})
        .run()
        .signals
    )
    assert rows["p.ticks"].tolist() == list(range(0, 41, 4))
    assert rows["p.x"].to_numpy() == pytest.approx(1 - np.exp(-rows.index.to_numpy()), abs=1e-6)


@every_kind
def test_an_fmu_that_terminates_ends_the_run_cleanly(tmp_path, version, interface):
    fmu = write_probe(tmp_path / "p.fmu", version)
    result = experiment(fmu, interface, {"period": 0.5, "quirk": "terminates"}).run()
    assert "ended the run at t = 0.5 s" in result.summary.message
    assert result.signals.index[-1] == 0.5


@pytest.mark.parametrize("interface", ["model_exchange", "co_simulation"])
def test_arrays_take_their_size_from_a_structural_parameter(tmp_path, interface):
    fmu = write_probe(tmp_path / "p.fmu", 3)
    first = {"size": 3, "gains": [1, 2, 3], "a": 10, "a[2]": 100}
    plants = {
        "p": {"fmu": fmu, "interface": interface, "parameters": first},
        "q": {"fmu": fmu, "interface": interface, "parameters": {"size": 3, "gains": -1}},
    }
    rows = experiment(fmu, plants=plants, connections={"q.a": "p.b"}).run().signals
    assert rows[["q.b[1]", "q.b[2]", "q.b[3]"]].iloc[0].tolist() == [-10, -200, -30]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"gains": [1, 2, 3]}, r"gains: expected an array of shape \(2,\)"),
        ({"size": 10**9}, "over 1,000,000 values"),
        ({"quirk": "hang"}, 'Did you mean "hangs"'),
        ({"Int8_in": 200}, "at most 127"),
        ({"text": 3}, "expected text"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, parameters, message):
    with pytest.raises(InputError, match=message):
        experiment(write_probe(tmp_path / "p.fmu", 3), None, parameters).run()


@pytest.mark.parametrize("version", [2, 3])
def test_sources_are_compiled_once(tmp_path, monkeypatch, version):
    fmu = write_probe(tmp_path / "p.fmu", version, sources=True)
    first = experiment(fmu, "co_simulation", {"u": 1}).run().signals
    monkeypatch.setenv("PATH", "")
    second = experiment(fmu, "co_simulation", {"u": 1}).run().signals
    assert first["p.x"].iloc[-1] == second["p.x"].iloc[-1] == pytest.approx(1 - math.exp(-1), rel=1e-12)
    assert first["p.resource"].iloc[0] == 42.5


def test_an_unpacked_fmu_runs_and_an_edit_to_it_counts(tmp_path):
    shutil.unpack_archive(write_probe(tmp_path / "p.fmu"), tmp_path / "p", "zip")
    assert Experiment.load(tmp_path / "p").run().signals["plant.resource"].iloc[0] == 42.5
    (tmp_path / "p/resources/number.txt").write_text("17.5")
    assert Experiment.load(tmp_path / "p").run().signals["plant.resource"].iloc[0] == 17.5


def test_an_fmu_runs_its_default_experiment_unless_overridden(tmp_path):
    loaded = Experiment.load(write_probe(tmp_path / "p.fmu"))
    assert loaded.run().signals.index.tolist() == [0.25 * k for k in range(9)]
    assert loaded.run(set={"stop_time": 1, "sample_time": 0.5}).signals.index.tolist() == [0, 0.5, 1]


def test_a_model_with_no_outputs_records_its_variables(tmp_path):
    xml = description(2).replace('causality="output"', 'causality="local"')
    fmu = write_probe(tmp_path / "p.fmu", files={"modelDescription.xml": xml})
    rows = Experiment.load(fmu).run(set={"plants.plant.parameters.x": 1}).signals
    assert rows["plant.x"].iloc[-1] == pytest.approx(math.exp(-2), rel=1e-5)


@settings(max_examples=15)
@given(order=st.permutations(range(5)))
def test_feedthrough_crosses_a_chain_within_one_instant_in_any_order(tmp_path_factory, order):
    fmu = write_probe(tmp_path_factory.getbasetemp() / "chain.fmu", feedthrough=True)
    plants = {f"p{k}": {"fmu": fmu, "parameters": {"direct": 2, "tau": 1e30}} for k in order}
    connections = {f"p{k}.u": f"p{k - 1}.y" if k else "ramp" for k in order}
    signals = {"ramp": {"ramp": [[0, 1], [1, 2]]}}
    rows = experiment(fmu, plants=plants, connections=connections, signals=signals).run().signals
    assert rows["p4.y"].to_numpy() == pytest.approx(32 * (1 + rows.index.to_numpy()))


def test_coupled_fmus_each_take_their_own_step(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu")
    plants = {"slow": {"fmu": fmu, "sample_time": 0.5, "parameters": {"u": 1}}, "fast": {"fmu": fmu}}
    rows = experiment(fmu, plants=plants, connections={"fast.u": "slow.y"}).run().signals
    held = 1 - math.exp(-0.5)
    assert rows["slow.y"].iloc[:10].tolist() == pytest.approx([0] * 5 + [held] * 5, abs=1e-6)
    assert rows["fast.y"].iloc[-1] == pytest.approx(held * held, abs=1e-6)


def test_an_algebraic_loop_is_solved(tmp_path):
    """With a lag so slow that y = u / 2 throughout."""
    fmu = write_probe(tmp_path / "p.fmu", feedthrough=True)
    plants = {name: {"fmu": fmu, "parameters": {"direct": 0.5, "tau": 1e12}} for name in "ab"}
    keys = {"connections": {"a.u": "b.y", "b.u": "a.y"}, "scaling": {"a.u": {"offset": 3}}}
    assert experiment(fmu, plants=plants, **keys).run().signals["a.u"].to_numpy() == pytest.approx(4)


def defined(name, **base):
    attributes = " ".join(f'{key}="{value}"' for key, value in base.items())
    return f'<Unit name="{name}"><BaseUnit {attributes}/></Unit>'


def received(folder, source, target):
    """What an input gets from an output of 10. Each unit is its name and its definition."""
    sender = write_probe(folder / "a.fmu", units=(None, source[0]), unit_definitions=source[1])
    receiver = write_probe(folder / "b.fmu", units=(target[0], None), unit_definitions=target[1])
    plants = {"a": {"fmu": sender, "parameters": {"x": 10}}, "b": {"fmu": receiver}}
    return experiment(sender, plants=plants, connections={"b.u": "a.y"}).run().signals["b.u"].iloc[0]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (("rpm", ""), ("rad/s", ""), math.pi / 3),
        (("rpm", defined("rpm", s=-1, factor=1 / 60)), ("rad/s", defined("rad/s", s=-1)), math.pi / 3),
        (("Knoten", defined("Knoten", m=1, s=-1, factor=0.5144)), ("km/h", ""), 5.144 * 3.6),
        (("Grad", defined("Grad", K=1, offset=273.15)), ("K", ""), 283.15),
        (("ton", defined("ton", kg=1, factor=1016)), ("ton", defined("ton", kg=1, factor=1000)), 10.16),
    ],
)
def test_a_connection_converts_by_the_fmus_own_definitions(tmp_path, source, target, expected):
    assert received(tmp_path, source, target) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("source", [("Knoten", defined("Knoten", m=1, s=-1, factor=0.5144)), ("Knoten", "")])
def test_a_connection_that_cannot_be_converted_is_refused(tmp_path, source):
    with pytest.raises(InputError, match=r"connections\.b\.u.*Knoten"):
        received(tmp_path, source, ("V", ""))


def test_a_time_event_that_is_only_announced_is_handled(tmp_path):
    fmu = write_probe(tmp_path / "p.fmu", 3, interfaces=["CoSimulation"], flags=["-DONLY_ANNOUNCES"])
    plants = {"p": {"fmu": fmu, "parameters": {"period": 0.03}}}
    signals = Experiment(stop_time=0.3, sample_time=0.1, plants=plants).run().signals
    assert signals["p.ticks"].tolist() == [0, 3, 6, 10]


@pytest.mark.parametrize(
    ("version", "interface"), [(2, "model_exchange"), (3, "model_exchange"), (3, "co_simulation")]
)
def test_a_continuous_input_jumps_only_in_event_mode(tmp_path, version, interface):
    fmu = write_probe(tmp_path / "p.fmu", version, flags=["-DREFUSES_JUMPS"])
    with Experiment(
        stop_time=1,
        sample_time=0.1,
        plants={name: {"fmu": fmu, "interface": interface} for name in "pq"},
        signals={"u": {"steps": [[0.2, 1], [0.45, 3]]}},
        connections={"p.u": "u"},
    ).start() as run:
        run.advance(0.5)
        run.write("q.u", 2.0)
        run.advance()
        assert run.read("p.x") == pytest.approx(3 - math.exp(-0.8) - 2 * math.exp(-0.55), abs=1e-6)
        assert run.read("q.x") == pytest.approx(2 - 2 * math.exp(-0.5), abs=1e-6)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_tunable_parameter_gets_another_plants_output_at_once(tmp_path, names):
    fmu = write_probe(tmp_path / "p.fmu", 3, feedthrough=True)
    tables = {"a": {"fmu": fmu, "parameters": {"direct": 1}}, "b": {"fmu": fmu, "parameters": {"u": 1}}}
    signals = (
        Experiment(
            stop_time=0.3,
            sample_time=0.1,
            plants={name: tables[name] for name in names},
            signals={"u": {"steps": [[0, 1], [0.2, 4]]}},
            connections={"a.u": "u", "b.tau": "a.y"},
            record=["a.y", "b.der(x)", "b.x"],
        )
        .run()
        .signals
    )
    assert signals["b.der(x)"].to_numpy() == pytest.approx((1 - signals["b.x"]) / signals["a.y"])
