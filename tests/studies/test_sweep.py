import csv
import json
import math
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fmuloop import Experiment, InputError, Sweep, run_sweep
from fmuloop.results.spreadsheet import guarded, unguarded
from fmuloop.studies.axes import read_axes
from fmuloop.studies.sweep.design import Design, SweepTable

LEVEL, TAU = "controllers.c.parameters.level", "plants.p.parameters.tau"


def lag(level, tau):
    return level * (1 - np.exp(-1 / tau))


def drawn(vary, **keys):
    design = Design(SweepTable(**keys), read_axes(vary), [(None, None)])
    return pd.DataFrame([design.point(case)[1] for case in range(len(design))])


def test_a_grid_from_the_command_line_gives_a_row_a_case(project, cli):
    done = cli(
        "sweep", "lag.toml", "--vary", f"{LEVEL}=1,-2", "--vary", f"{TAU}=500 ms:2 s:4", "--out", "out"
    )
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(project / "out/cases.csv")
    assert list(table[LEVEL]) == [1] * 4 + [-2] * 4
    assert list(table[TAU]) == [500, 1000, 1500, 2000] * 2
    assert set(table[f"{TAU} unit"]) == {"ms"}
    assert set(table.status) == {"ok"}
    assert list(table.top) == pytest.approx(np.maximum(0, lag(table[LEVEL], table[TAU] / 1000)), abs=1e-6)

    page = (project / "out/report.html").read_text()
    assert all(title in page for title in ("Curves", "Heat maps", "Spread", "Worst cases"))
    (project / "out/report.html").unlink()
    assert cli("report", "out", "--figures", "png").returncode == 0
    assert len(list(project.glob("out/figures/*.png"))) == page.count("<figure>") == 3
    assert (project / "out/report.html").read_text() == page

    command = page.partition("alone, with a full report:")[2].partition("<pre>")[2].partition("</pre>")[0]
    assert cli(*shlex.split(command.replace("&#39;", "'"))[1:], "--out", "one", "--no-report").returncode == 0
    assert (
        json.loads((project / "one/summary.json").read_text())["runs"]["default"]["metrics"]["top"]
        == table.top.max()
    )


def test_the_file_can_hold_the_sweep_and_every_run_takes_part(project):
    with (project / "lag.toml").open("a") as file:
        file.write(
            f'[scenarios.quick]\n"{TAU}" = 0.5\n[scenarios.slow]\n"{TAU}" = 2\n'
            f"[sweep]\nsamples = 4\ntraces = true\nvary.{LEVEL} = {{ low = 1, high = 2 }}\n"
        )
    sweep = run_sweep(Experiment.load(project / "lag.toml"), out=project / "out")
    cases = sweep.cases
    assert list(cases.scenario) == ["quick"] * 4 + ["slow"] * 4
    assert list(cases[LEVEL][:4]) == list(cases[LEVEL][4:])
    assert list(cases.top) == pytest.approx(lag(cases[LEVEL], np.repeat([0.5, 2], 4)), abs=1e-6)
    trace = Sweep.load(project / "out").trace(5)
    assert list(trace["p.lag"]) == pytest.approx(cases[LEVEL][5] * (1 - np.exp(-trace.index / 2)), abs=1e-6)


def test_fidelity_can_be_swept():
    experiment = Experiment.load("pmsm_foc")
    cases = run_sweep(experiment, {"fidelity": ["averaged", "switched"]}).cases
    assert list(cases.load_dip) == [
        experiment.run(fidelity=level).metrics["load_dip"] for level in cases.fidelity
    ]
    assert cases.load_dip.nunique() == 2


def test_varying_what_the_level_ignores_is_told(caplog):
    path = "plants.motor.parameters.dead_time"
    run_sweep(Experiment.load("pmsm_foc"), {path: "1 us,2 us"})
    assert f"{path} has no effect" in caplog.text


def test_results_do_not_depend_on_the_workers_even_if_a_controller_draws_random_numbers(project):
    experiment = Experiment.load(project / "lag.toml")
    for workers in (1, 3):
        out, block = project / str(workers), {"controllers.c.block": "source.py:Random"}
        run_sweep(
            experiment, {TAU: "0.1:10:log"}, samples=12, set=block, workers=workers, out=out, report=False
        )
    assert (project / "1/cases.csv").read_bytes() == (project / "3/cases.csv").read_bytes()


def test_cases_that_crash_hang_crawl_or_diverge_fail_alone(project, cli):
    done = cli(
        *(
            "sweep",
            "lag.toml",
            "--set",
            "controllers.c.block=source.py:Troubled",
            "--vary",
            f"{LEVEL}=-1,1,-2,-3,-4,2",
        ),
        *("--timeout", 0.8, "--time-limit", 2, "--workers", 3, "--out", "out"),
    )
    assert done.returncode == 1
    table = pd.read_csv(project / "out/cases.csv").set_index(LEVEL)
    assert list(table.status) == ["failed", "ok", "failed", "failed", "failed", "ok"]
    assert list(table.top[[1, 2]]) == pytest.approx([lag(1, 1), lag(2, 1)], abs=1e-6)
    for level, reason in {-1: "crashed", -2: "hung", -3: "c.y", -4: "time limit"}.items():
        assert reason in table.message[level]
    assert "Failed cases" in (project / "out/report.html").read_text()


def test_a_value_out_of_range_or_a_missed_limit_is_told_by_case(project):
    sweep = run_sweep(
        Experiment.load(project / "lag.toml"), {TAU: [-1, 0.5, 2]}, set={"metrics.top.max": 0.5}
    )
    assert list(sweep.cases.status) == ["failed", "ok", "ok"]
    assert "out of range" in sweep.cases.message[0]
    assert list(sweep.cases.failed_checks) == ["", "top", ""]
    assert not sweep.passed
    assert run_sweep(
        Experiment.load(project / "lag.toml"), {TAU: [0.5]}, set={"metrics.top.max": 0.5}, checks=False
    ).passed


@pytest.mark.parametrize(
    ("vary", "keys", "message"),
    [
        ({"plants.p.parameters.tao": [1, 2]}, {}, 'Did you mean "tau"'),
        ({"controllers.c.block": "source.py:Source,source.py:Sauce"}, {}, "no class Sauce"),
        ({TAU: "1 kg,2 kg"}, {}, "cannot be converted"),
        ({TAU: "5,10,15 ms"}, {}, "5 has no unit"),
        ({TAU: "1:2"}, {}, "--samples"),
        ({TAU: "1,2"}, {"samples": 4}, "nothing is drawn"),
        ({TAU: "0:2:3:log"}, {}, "above zero"),
        ({TAU: "1:2:1"}, {}, "count"),
        ({TAU: "1,,2"}, {}, "empty value"),
        ({TAU: []}, {}, "empty"),
        ({TAU: {"low": 1}}, {}, "low and high"),
        ({TAU: [1], f"{TAU}+{LEVEL}": [2]}, {}, "varied twice"),
        ({TAU: "1:2:2000", LEVEL: "1:2:2000"}, {}, "4,000,000 cases"),
        ({TAU: [1]}, {"workers": 0}, "workers"),
        ({TAU: "-1e308:1e308:3"}, {}, "too wide"),
        ({}, {}, "nothing to vary"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(project, vary, keys, message):
    with pytest.raises(InputError, match=message):
        run_sweep(Experiment.load(project / "lag.toml"), vary, out=project / "out", **keys)
    assert not (project / "out").exists()


@pytest.mark.parametrize("method", ["sobol", "random"])
def test_draws_follow_their_distributions_and_their_seed(method):
    vary = {
        "a": "2:5",
        "b": "1:1000:log",
        "c": "normal:10:5 %",
        "d": "1:3:whole",
        "e": {"choice": ["x", "y"]},
    }
    table = drawn(vary, samples=600, method=method, seed=3)
    assert stats.kstest(table.a, stats.uniform(2, 3).cdf).pvalue > 0.01
    assert stats.kstest(table.b, stats.loguniform(1, 1000).cdf).pvalue > 0.01
    assert stats.kstest(table.c, stats.norm(10, 0.5).cdf).pvalue > 0.01
    assert stats.chisquare(table.groupby(["d", "e"]).size()).pvalue > 0.01
    assert table[:50].equals(drawn(vary, samples=50, method=method, seed=3))
    assert not table[:50].equals(drawn(vary, samples=50, method=method, seed=4))


def test_sobol_samples_leave_no_stratum_empty():
    assert sorted(np.floor(drawn({"a": "0:64"}, samples=64).a)) == list(range(64))


def test_paths_joined_by_a_plus_take_the_same_value(project):
    cases = run_sweep(Experiment.load(project / "lag.toml"), {f"{LEVEL} + {TAU}": np.array([1.0, 3.0])}).cases
    assert list(cases.top) == pytest.approx([lag(1, 1), lag(3, 3)], abs=1e-6)


def test_users_text_stays_text_in_the_table_and_the_report(project):
    names = ["=1+1", "@SUM(A1)", "-x", "a;=2", "007", "'quoted", "<script>电机</script>", "NA"]
    path, metric = "controllers.c.parameters.name", {"kind": "min", "signal": "p.lag"}
    experiment = Experiment.load(project / "lag.toml")
    sweep = run_sweep(
        experiment,
        {path: names, LEVEL: [-1]},
        set={"metrics.=cmd": metric, "metrics.status": metric},
        out=project / "out",
    )
    with (project / "out/cases.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row[path] for row in rows] == [
        "'=1+1",
        "'@SUM(A1)",
        "'-x",
        "a;'=2",
        "'007",
        "''quoted",
        *names[-2:],
    ]
    assert (
        float(rows[0]["'=cmd"]) == float(rows[0]["metrics.status"]) == pytest.approx(1 / math.e - 1, abs=1e-6)
    )
    assert list(sweep.cases[path]) == names
    assert "<script>电机" not in (project / "out/report.html").read_text()


@given(st.text("=+-@';\t\n\" a1", max_size=8))
def test_guarding_text_can_be_undone(text):
    assert unguarded(guarded(text)) == text
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in guarded(text).split(";"))
