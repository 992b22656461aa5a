"""Random models, for which OpenModelica's own simulator gives the answer."""

import numpy as np
import pytest
from rigs import driven
from simulation.random_models import random_model, simulate_with_omc

ROWS = 97  # a prime, so that no row falls on a tick of a clock


@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_gives_what_openmodelicas_simulator_gives(tmp_path, seed):
    text, outputs = random_model(seed)
    (file := tmp_path / "Random.mo").write_text(text)
    theirs = simulate_with_omc(file, outputs, ROWS)
    ours = driven({"modelica": file, "class_name": "Random"}, 1, 1 / ROWS).run().signals
    errors = {}
    for name in outputs:
        expected = np.interp(ours.index, theirs.index, theirs[name])
        errors[name] = np.abs(ours[f"p.{name}"] - expected).max() / np.abs(expected).max()
    assert all(error < 1e-3 for error in errors.values()), errors
