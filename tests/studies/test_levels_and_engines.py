import pytest

from fmuloop import Experiment

# One run of each study, since a switching bridge is costly.
CHOICES = {
    "pmsm_foc": {},
    "pmsm_adrc": {"scenario": "load", "variant": "sound"},
    "dc_neuron": {"scenario": "rated", "variant": "sound"},
    "vsg_island": {"scenario": "rated", "variant": "sound"},
    "vsg_grid": {"scenario": "synchronise", "variant": "sound"},
    "vsg_parallel": {"scenario": "load_step", "variant": "sound"},
    "vsg_rbf_step": {"scenario": "inverter", "variant": "sound"},
    "vsg_rbf_pulse": {"scenario": "inverter", "variant": "sound"},
}


@pytest.mark.parametrize("fidelity", ["switched", "detailed"])
@pytest.mark.parametrize("study", CHOICES)
def test_the_sound_law_meets_its_checks_on_a_switching_bridge(study, fidelity):
    result = Experiment.load(study).run(fidelity=fidelity, **CHOICES[study])
    assert result.passed, result.metrics


@pytest.mark.parametrize(
    ("study", "scenario", "stop_time"),
    [
        ("pmsm_adrc", "start", 0.06),
        ("dc_neuron", "rated", 0.4),
        ("vsg_grid", "power_step", 0.3),
        ("vsg_rbf_pulse", "phasor", 0.7),
    ],
)
def test_the_sound_law_gives_the_same_rows_interpreted(study, scenario, stop_time):
    experiment = Experiment.load(study)
    changes = {"stop_time": stop_time, "metrics": dict.fromkeys(experiment.description.metrics, False)}
    compiled, interpreted = (
        experiment.run(scenario=scenario, variant="sound", set=changes, engine=engine).signals.to_numpy(float)
        for engine in ("compiled", "python")
    )
    assert interpreted == pytest.approx(compiled, rel=1e-6, abs=1e-6)
