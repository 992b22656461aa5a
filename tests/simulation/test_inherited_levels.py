"""A model that extends a plant of the library is driven as that plant is."""

from pathlib import Path

import pytest

from fmuloop import Experiment, InputError

SOURCE = Path(__file__).parents[1] / "models" / "Extended.mo"


def experiment(plant):
    parameters = {"duty_a": 0.6, "duty_b": 0.45, "pwm_frequency": "8 kHz"}
    plants = {"m": plant | {"parameters": parameters}}
    return Experiment({"stop_time": 2e-3, "sample_time": 1e-5, "plants": plants})


def own(name):
    return experiment({"modelica": SOURCE, "class_name": f"Extended.{name}"})


@pytest.mark.parametrize(
    ("name", "asked", "level"),
    [("Drive", None, "averaged"), ("Drive", "switched", "switched"), ("Grandchild", None, "detailed")],
)
def test_an_unchanged_extension_equals_its_parent(name, asked, level):
    ours = own(name).run(fidelity=asked).signals["m.i_a"]
    parents = experiment({"model": "pmsm"}).run(fidelity=level).signals["m.i_a"]
    assert parents.iloc[-1] > 1
    assert ours.to_numpy() == pytest.approx(parents.to_numpy(), abs=1e-4)


def test_only_the_levels_of_the_parents_class_are_inherited():
    with pytest.raises(InputError, match=r'no fidelity level|no plant has .*"averaged"'):
        own("Grandchild").run(fidelity="averaged")
