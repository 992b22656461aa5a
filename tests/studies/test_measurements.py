"""The studies against figures from separate, plain Python models of the same laws and plants."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fmuloop import Experiment

STUDIES = [
    "pmsm_foc",
    "pmsm_adrc",
    "dc_neuron",
    "vsg_island",
    "vsg_grid",
    "vsg_parallel",
    "vsg_rbf_step",
    "vsg_rbf_pulse",
]

# None: never settles. Left out: the peaks of the published smooth fal, whose chatter is chaotic.
INDEPENDENT = {
    "pmsm_adrc": {
        "start-classic": {"overshoot": 0, "settling": 44},
        "start-sound": {"overshoot": 0, "settling": 44},
        "start-published": {"settling": 44, "current_noise": 0.47},
        "start-linear": {"overshoot": 0, "settling": 6.2},
        "load-classic": {"dip": 6.2, "recovery": 4.9},
        "load-sound": {"dip": 6.2, "recovery": 4.9},
        "load-published": {"recovery": None},
        "load-linear": {"dip": 4.2, "recovery": 1.9},
        "step_down-classic": {"overshoot": 0},
        "step_down-sound": {"overshoot": 0},
        "narrow-sound": {"overshoot": 0, "settling": 99},
        "wide-sound": {"overshoot": 0, "settling": 31},
    },
    "dc_neuron": {
        "rated-published_pi": {"overshoot": 5.2, "settling": 0.53, "dip": 40, "recovery": 0.56},
        "rated-published": {"settling": None, "recovery": None},
        "rated-sound": {"overshoot": 1.2, "settling": 0.28, "dip": 32, "recovery": 0.094},
        "rated-no_learning": {"overshoot": 0, "settling": 0.29, "dip": 36, "recovery": 0.122},
        "rated-tuned_both": {"overshoot": 0.4, "settling": 0.21, "dip": 28},
    },
    "vsg_island": {
        "rated-sound": {"voltage": 365, "power": 9.15, "frequency_offset": 0.021},
        "load_step-sound": {"frequency_offset": -0.104, "settling": 90, "lowest_voltage": 299},
        "reactive_step-sound": {"voltage": 354.5},
    },
    "vsg_grid": {
        "power_step-sound": {"settling": 348, "overshoot": 0, "frequency_deviation": 0.108},
        "frequency_step-sound": {"support": 4.0},
    },
    "vsg_parallel": {"load_step-sound": {"power": 9150}, "load_step-no_impedance": {"settling": None}},
    "vsg_rbf_step": {
        "phasor-fixed": {"peak": 0.054, "settling": 2950, "overshoot": 73},
        "phasor-published": {"highest_inertia": 0.5},
        "phasor-tuned": {"peak": 0.027, "settling": 305, "overshoot": 1.8},
        "phasor-sound": {"peak": 0.023, "settling": 301, "overshoot": 0.2},
    },
    "vsg_rbf_pulse": {
        "phasor-fixed": {
            "peak": 0.43,
            "rocof": 17.5,
            "instant_rocof": 25,
            "settling": 187,
            "overshoot": 13.6,
        },
        "phasor-published": {"peak": 0.43 + 1 / (2 * np.pi), "instant_rocof": 217, "settling": 164},
        "phasor-tuned": {"peak": 0.284, "rocof": 11.1, "settling": 150, "overshoot": 1.5},
        "phasor-bang_bang": {"peak": 0.39, "rocof": 14.2, "settling": 146},
        "phasor-sound": {"peak": 0.233, "rocof": 9.2, "settling": 147, "overshoot": 1.3},
        "small_step-tuned": {"settling": 147},
        "small_step-sound": {"settling": 358},
    },
}


@cache
def results(study):
    return Experiment.load(study).run_all(engine="compiled")


@pytest.mark.parametrize("study", STUDIES)
def test_every_run_compiles_finishes_and_meets_its_checks(study):
    assert [name for name, run in results(study).items() if not run.passed] == []


@pytest.mark.parametrize(
    ("study", "run"), [(study, run) for study in INDEPENDENT for run in INDEPENDENT[study]]
)
def test_a_run_lands_within_15_percent_of_the_independent_model(study, run):
    for name, value in INDEPENDENT[study][run].items():
        expected = value if value is None else pytest.approx(value, rel=0.15, abs=1e-3)
        assert results(study)[run].metrics[name] == expected, name


def test_the_steady_voltages_are_those_of_the_independent_model():
    voltages = [
        results("vsg_island")[f"{case}-sound"].metrics["voltage"] for case in ("rated", "reactive_step")
    ]
    assert voltages == pytest.approx([365, 354.5], abs=0.5)


def test_smoothing_passes_more_faint_noise_and_linear_adrc_more_loud_noise():
    noise = results("pmsm_adrc").metrics["current_noise"]
    assert noise["faint_noise-sound"] / noise["faint_noise-classic"] == pytest.approx(1.41, rel=0.05)
    assert noise["noise-linear"] / noise["noise-classic"] == pytest.approx(2, rel=0.15)


def test_the_published_neuron_collapses_to_an_integrator():
    assert results("dc_neuron")["rated-published"].signals["speed.weights[0]"].loc[0.1:].median() > 0.9


def test_the_observer_finds_the_load_and_the_friction():
    estimate = results("pmsm_adrc")["load-sound"].signals["speed.observer.disturbance"].iloc[-1]
    assert estimate == pytest.approx(-(1 + 1e-3 * 10 * np.pi) / 1e-3, rel=1e-3)


def test_the_machine_carries_its_load_on_the_q_axis_alone():
    last = results("pmsm_foc")["default"].signals.iloc[-1]
    torque = 2 + 1e-3 * 1000 * np.pi / 30
    assert (last["foc.i_d"], last["foc.i_q"]) == pytest.approx((0, torque / (1.5 * 4 * 0.175)), abs=2e-3)


def test_grid_following_control_tracks_both_set_points_and_ignores_the_frequency():
    metrics = results("vsg_grid").metrics
    assert metrics.loc["power_step-grid_following", "power_error"] < 10
    assert metrics.loc["reactive_step-grid_following", "reactive_change"] == pytest.approx(3, rel=0.01)
    assert metrics.loc["frequency_step-grid_following", "support"] == pytest.approx(0, abs=0.01)


def test_sine_modulation_leaves_the_ripple_of_the_independent_model():
    result = Experiment.load("vsg_island").run(scenario="rated", variant="open_loop", fidelity="switched")
    assert result.metrics["distortion"] == pytest.approx(0.18, rel=0.15)


def test_the_double_loop_block_matches_its_two_loops_run_apart():
    apart = results("dc_neuron")["rated-tuned_both"].signals["motor.speed"]
    together = Experiment.load("dc_neuron").run(
        scenario="rated",
        variant="tuned_both",
        engine="compiled",
        set={
            "record": ["motor.speed"],
            "controllers.speed": False,
            "controllers.armature.block": "fmuloop_controllers.dc_drive:DoubleLoop",
            "sensors.tachometer.at": "armature.speed",
            "connections": {
                **dict.fromkeys(["speed.reference", "speed.measured", "armature.current_ref"], False),
                "armature.speed_ref": "reference",
                "armature.speed": "motor.speed",
            },
        },
    )
    assert together.signals["motor.speed"].to_numpy() == pytest.approx(apart.to_numpy(), abs=1e-6)


def page(study):
    return (Path(__file__).parents[2] / "docs" / "studies" / f"{study}.md").read_text(encoding="utf-8")


def quoted_figures(study):
    """Run, metric and text of each single figure in the page's tables of runs."""
    for table in re.findall(r"^\| run \|.*\n(?:\|.*\n)+", page(study), re.MULTILINE):
        header, _, *rows = table.splitlines()
        for run, *cells in ([cell.strip() for cell in row.strip("|").split("|")] for row in rows):
            for metric, cell in zip(re.findall(r"`(\w+)`", header), cells, strict=True):
                if run.startswith("`") and cell and " to " not in cell:
                    yield run.strip("`"), metric, cell.replace("−", "-")


@pytest.mark.parametrize("study", STUDIES)
def test_a_page_quotes_what_its_study_measures(study):
    figures = list(quoted_figures(study))
    assert figures
    for run, metric, text in figures:
        last_digit = 10.0 ** -(len(text.partition(".")[2]) or 1)
        expected = None if text == "never" else pytest.approx(float(text), rel=0.02, abs=last_digit)
        assert results(study)[run].metrics[metric] == expected, (run, metric)


@pytest.mark.parametrize("study", STUDIES)
def test_the_command_with_options_on_a_page_works(study, cli):
    command = re.search(r"^fmuloop (run \w+ --.*)", page(study), re.MULTILINE)[1]
    done = cli(*command.split(), "--no-report")
    assert done.returncode == 0, done.stdout + done.stderr
