import math
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rigs import MODELS, driven, plant

from fmuloop import Block, Experiment, InputError, Output, RunFailedError
from fmuloop.toolchain.build import build_fmu

COSIMULATION = {"interface": "co_simulation"}
BOTH = pytest.mark.parametrize("options", [{}, COSIMULATION], ids=["model_exchange", "co_simulation"])


def test_a_default_cosimulation_export_of_a_fast_lag_is_not_left_to_its_euler_step(tmp_path):
    path = tmp_path / "euler.fmu"
    with (
        zipfile.ZipFile(build_fmu(MODELS / "Smooth.mo", "Smooth")) as both,
        zipfile.ZipFile(path, "w") as euler,
    ):
        for name in (name for name in both.namelist() if not name.endswith("_flags.json")):
            content = both.read(name)
            if name == "modelDescription.xml":
                content = re.sub(rb"<ModelExchange.*</ModelExchange>", b"", content, flags=re.DOTALL)
            euler.writestr(name, content)
    signals = driven({"fmu": path, "parameters": {"tau": 2e-5}}, 0.01, 1e-4).run().signals
    assert signals["p.lag"].to_numpy() == pytest.approx(0.25 * (1 - np.exp(-signals.index / 2e-5)), abs=2e-6)


def test_our_exports_integrate_a_fast_lag_themselves_and_quietly(capfd, caplog):
    signals = driven(plant(tau=2e-5, options=COSIMULATION), 0.01, 1e-4).run().signals
    assert signals["p.lag"].iloc[1] == pytest.approx(0.25 * (1 - math.exp(-5)), abs=1e-4)
    assert capfd.readouterr().out == caplog.text == ""


def test_a_cosimulation_clock_ticks_once_a_step():
    signals = driven(plant("Events", options=COSIMULATION), 100, 1e-4, record=["p.ticks"]).run().signals
    assert np.array_equal(signals["p.ticks"], np.arange(1, 1_000_002))


@pytest.mark.parametrize("name", ["evaluated", "fixed_value", "derived", "count", "is_doubled"])
def test_a_parameter_that_would_have_no_effect_is_refused(name):
    with pytest.raises(InputError, match=rf"plants\.p\.parameters\.{name}: .*no effect"):
        driven(plant(**{name: 0})).run()


def test_a_parameter_below_its_minimum_is_refused():
    with pytest.raises(InputError, match=r"parameters\.tau: -1 is out of range"):
        driven(plant(tau=-1)).run()


def test_a_fixed_parameter_cannot_change_during_a_run():
    with driven(plant()).start() as run, pytest.raises(InputError, match="cannot change during a run"):
        run.write("p.gain", 2)
    with pytest.raises(InputError, match="cannot change during a run"):
        driven(plant(), inputs={"gain": 2}).run()


def test_a_value_that_is_not_a_number_stops_the_run_before_it_reaches_the_plant():
    class Spoiler(Block):
        y: Output

        def step(self, t, dt):
            self.y = np.sqrt(0.25 - t)

    controllers = {"c": {"block": Spoiler}}
    experiment = Experiment(driven(plant()).document, controllers=controllers, connections={"p.u": "c.y"})
    with pytest.raises(RunFailedError, match=r"c\.y became nan at t = 0\.3 s") as failure:
        experiment.run()
    assert failure.value.result.signals.index.tolist() == [0, 0.1, 0.2]


@BOTH
def test_a_failed_assertion_is_quoted(options):
    with pytest.raises(
        RunFailedError, match=r"(?s)plant p \(Events\) .* t = 0\.[23].*The winding is too hot"
    ):
        driven(plant("Events", fails_at=0.25, period=10, options=options)).run()


@BOTH
def test_terminate_ends_the_run_cleanly(options):
    result = driven(plant("Events", ends_at=0.25, period=10, options=options)).run()
    assert result.status == "ok"
    assert result.signals.index[-1] == (0.3 if options else 0.2), "co-simulation acts at the end of its step"
    assert re.search(r"(?s)ended the run at t = 0\.(25|3).*The tank is full", result.summary.message)


@pytest.mark.parametrize("ender", ["a", "b"])
def test_terminate_is_put_down_to_the_instance_that_called_it(ender):
    plants = {name: plant("Events", ends_at=0.25 if name == ender else 9, period=10) for name in "ab"}
    result = Experiment(stop_time=1, sample_time=0.1, plants=plants).run()
    assert result.summary.message.startswith(f"plant {ender} (Events) ended the run at t = 0.25")


def test_a_system_with_no_solution_is_an_error_that_names_the_plant():
    with pytest.raises(RunFailedError, match=r"plant p \(Unsolvable\) .* t = 0\.5 s"):
        driven(plant("Unsolvable"), inputs={"u": {"steps": [[0, 4], [0.5, -1]]}}).run()


@BOTH
def test_more_runs_than_a_process_has_pthread_keys(options):
    experiment = driven(plant(options=options), 0.1, record=["p.area"])
    assert {experiment.run().rows.read(["p.area"])["p.area"][-1].round(9) for _ in range(1100)} == {0.025}


def test_instances_of_one_fmu_live_and_die_independently():
    first, second = (driven(plant(), inputs={"u": level}).start() for level in (1, 2))
    with second:
        first.advance(0.5)
        first.close()
        assert driven(plant(), inputs={"u": 3}).run().signals["p.area"].iloc[-1] == pytest.approx(3)
        second.advance()
        assert second.read("p.area") == pytest.approx(2)


@BOTH
def test_instances_of_one_fmu_run_in_threads(options):
    def area(level):
        experiment = driven(plant(options=options), 1, 1e-3, inputs={"u": level})
        return experiment.run().signals["p.area"].iloc[-1]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(area, range(40))) == pytest.approx(range(40))
