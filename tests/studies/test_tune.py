import json
import math

import pandas as pd
import pytest

from fmuloop import Experiment, InputError, tune

LEVEL, TAU = "controllers.c.parameters.level", "plants.p.parameters.tau"
STUDY = f"""
[metrics.miss]
kind = "peak_deviation"
signal = "p.lag"
target = 1
window = [1, "end"]

[scenarios.quick]
"{TAU}" = 0.5
stop_time = 1.01
[scenarios.slow]
"{TAU}" = 2
stop_time = 1.01

[variants.plain]
"controllers.c.parameters" = {{ level = 0.25 }}
"controllers.c.block" = "source.py:Source"
[variants.other]
"""


def reached(tau, time):
    return 1 - math.exp(-time / tau)


BEST_WHEN_QUICK = 2 / (reached(0.5, 1) + reached(0.5, 1.01))


@pytest.fixture
def study(project):
    with (project / "lag.toml").open("a") as file:
        file.write(STUDY)
    return Experiment.load(project / "lag.toml")


def tuned(study, **keys):
    return tune(study, **{"vary": {LEVEL: "0:4"}, "cost": "miss", "variant": "plain", "budget": 100} | keys)


@pytest.mark.parametrize("method", ["differential_evolution", "nelder_mead"])
def test_it_finds_the_optimum_and_reports_the_scenario_kept_out(study, method):
    best = tuned(study, scenario="quick", method=method).best
    (value,) = best.values
    assert (value.before, value.after) == pytest.approx((0.25, BEST_WHEN_QUICK), abs=2e-3)
    assert best.trials <= 100
    assert best.before.tuned_on.cost == pytest.approx(1 - 0.25 * reached(0.5, 1), abs=1e-5)
    assert best.after.held_out.cost == pytest.approx(1 - value.after * reached(2, 1), abs=1e-5)


def test_costs_are_weighted_and_summed_over_the_scenarios(study):
    best = tuned(study, cost={"quick.miss": 1, "slow.miss": 5}).best
    assert best.values[0].after == pytest.approx(1 / reached(2, 1.005), rel=0.01)
    assert best.after.held_out is None


@pytest.mark.parametrize("keys", [{"limits": {"top": {"max": 0.8}}}, {"set": {"metrics.top.max": 0.8}}])
def test_a_limit_or_a_check_holds_the_optimum_back(study, keys):
    result = tuned(study, holdout="slow", **keys)
    assert result.passed
    assert 0.79 < result.best.after.measurements["quick"]["top"].value <= 0.8


def test_limits_that_cannot_be_kept_are_told(study, project, cli):
    done = cli(
        "tune",
        "lag.toml",
        "--variant",
        "plain",
        "--vary",
        f"{LEVEL}=1:2",
        "--cost",
        "miss",
        "--limit",
        "top>=3",
        "--budget",
        40,
        "--no-report",
    )
    assert done.returncode == 1
    assert "top is 1.7" in done.stderr
    assert "breaks the limits" in (project / "results/lag_tune/tuned.toml").read_text()


def test_trials_that_fail_do_not_stop_the_search_nor_do_workers_change_it(study):
    one, three = (tuned(study, vary={TAU: "-3:1"}, cost="top", budget=40, workers=count) for count in (1, 3))
    assert one.record == three.record
    assert one.best.values[0].after > 0.8


def test_the_written_variants_repeat_the_tuned_results_and_had_one_budget(study, project, cli):
    with (project / "lag.toml").open("a") as file:
        file.write(
            '[tune]\ncost = "miss"\nbudget = 30\nholdout = "slow"\n'
            f'[tune.variants.plain]\n"{LEVEL}" = "0:4"\n'
            f'[tune.variants.other]\n"{LEVEL}" = "0:4"\n"{TAU}" = "100 ms:1 s:log"\n'
        )
    assert cli("tune", "lag.toml", "--out", "out").returncode == 0
    trials = pd.read_csv(project / "out/trials.csv")
    assert trials.variant.value_counts().to_dict() == {"plain": 30, "other": 30}
    page = (project / "out/report.html").read_text()
    assert "kept out of the tuning" in page
    assert cli("report", "out").returncode == 0

    with (project / "lag.toml").open("a") as file:
        file.write((project / "out/tuned.toml").read_text())
    pasted = Experiment.load(project / "lag.toml")
    for each in json.loads((project / "out/summary.json").read_text())["tune"]["variants"]:
        miss = pasted.run(scenario="quick", variant=each["name"]).metrics["miss"]
        assert (
            miss
            == each["after"]["tuned_on"]["cost"]
            == pytest.approx(trials.cost[trials.variant == each["base"]].min())
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cost": "mis"}, 'Did you mean "miss"'),
        ({"cost": None}, "what to minimise"),
        ({"cost": "slow.miss", "scenario": "quick"}, "none of its metrics"),
        ({"limits": {"tip": {"max": 1}}}, 'Did you mean "top"'),
        ({"variant": None}, "which variant"),
        ({"scenario": "quick", "holdout": "quick"}, "tuned on too"),
        ({"holdout": ["quick", "slow"]}, "no scenario to tune on"),
        ({"vary": {LEVEL: "1,2"}}, "needs a range"),
        ({"vary": {"controllers.c.parameters.levle": "1:2"}}, 'Did you mean "level"'),
        ({"budget": 10**9}, "budget"),
    ],
)
def test_bad_input_is_refused(study, keys, message):
    with pytest.raises(InputError, match=message):
        tuned(study, **keys)
