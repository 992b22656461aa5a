import pytest

from fmuloop import Experiment, InputError


@pytest.mark.parametrize(
    ("study", "controller", "parameter", "value", "message"),
    [
        ("pmsm_adrc", "speed", "fal.alpha", 1, "must be below 1"),
        ("pmsm_adrc", "speed", "fal.alpha", 0, "must be above 0"),
        ("pmsm_adrc", "speed", "fal.delta", 4, "at most 3"),
        ("pmsm_adrc", "speed", "fal.form", "smoth", "smooth"),
        ("pmsm_adrc", "speed", "b0", 0, "must be above 0"),
        ("pmsm_adrc", "speed", "observer.bandwidth", "5 kHz", "at most 20000 rad/s"),
        ("pmsm_adrc", "foc", "current_pi.kp", -1, "at least 0"),
        ("dc_neuron", "speed", "w0", 0.9, "between w_min and w_max"),
        ("dc_neuron", "speed", "rates", [1, 2], "shape"),
        ("dc_neuron", "speed", "learn_below", 0.01, "greater than learn_above"),
        ("vsg_island", "vsg", "rotor.J", 0, "must be above 0"),
        ("vsg_island", "vsg", "Lv", "3 mF", "mF"),
        ("vsg_rbf_pulse", "rotor", "J", 1, "between J_min and J_max"),
        ("vsg_rbf_pulse", "rotor", "D", 1, "between D_min and D_max"),
        ("vsg_rbf_pulse", "rotor", "leak", 500, "at most 200"),
        ("vsg_rbf_pulse", "rotor", "learning.period", 2.5e-4, "whole number of samples"),
        ("vsg_rbf_pulse", "rotor", "J_network.centres", [[0], [1]], "two columns"),
    ],
)
def test_a_bad_parameter_is_refused_by_name_before_the_run(study, controller, parameter, value, message):
    experiment = Experiment.load(study)
    scenario = next(iter(experiment.description.scenarios))
    change = {f"controllers.{controller}.parameters.{parameter}": value}
    with pytest.raises(InputError, match=f"{parameter}.*{message}"):
        experiment.start(scenario=scenario, variant="sound", set=change)
