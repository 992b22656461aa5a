import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import driven, plant
from scipy.linalg import block_diag

SAMPLES, DT = 100, 1e-3


def held(modes, rest, state, u, duration):
    rates, shapes = np.linalg.eig(modes)
    return rest * u + (shapes @ (np.exp(rates * duration) * (shapes.conj().T @ (state - rest * u)))).real


@pytest.mark.parametrize("options", [{}, {"max_step": DT}], ids=["any_method", "no_exponential_step"])
@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([2, 4, 6, 8]), st.booleans())
def test_any_stable_linear_plant_follows_its_modes(options, seed, fastest, is_switched):
    """Real and ringing modes from slow to 10^fastest, mixed into states of very different sizes."""
    random = np.random.default_rng(seed)
    decay, ringing = 10 ** random.uniform(1, fastest, 4), 10 ** random.uniform(1, 4, 2)
    pairs = ([[-d, w], [-w, -d]] for d, w in zip(decay[:2], ringing, strict=True))
    modes, rest = block_diag(*pairs, -decay[2], -decay[3]), random.normal(size=6)
    rotation, sizes = np.linalg.qr(random.normal(size=(6, 6)))[0], 10 ** random.uniform(-4, 4, 6)
    mixing = sizes[:, None] * rotation
    parameters = {"A": mixing @ modes @ rotation.T / sizes, "B": -mixing @ modes @ rest}
    if is_switched:
        options, parameters = options | {"modulator": ["u"]}, parameters | {"pwm_frequency": 1 / DT}
    inputs = random.uniform(0, 1, SAMPLES)
    steps = {"steps": [[k * DT, u] for k, u in enumerate(inputs)]}
    table = plant("Linear", options=options, **parameters)
    result = driven(table, SAMPLES * DT, DT, inputs={"u": steps}, record=["p.x"]).run()

    state, expected, peaks = np.zeros(6), [np.zeros(6)], np.zeros(6)
    for u in inputs:
        for level, share in [(0, (1 - u) / 2), (1, u), (0, (1 - u) / 2)] if is_switched else [(u, 1)]:
            state = held(modes, rest, state, level, share * DT)
            peaks = np.maximum(peaks, np.abs(mixing @ state))
        expected.append(mixing @ state)
    error = (np.abs(result.signals.to_numpy() - expected).max(axis=0) / peaks).max()
    # The errors of single steps add up for as long as a mode rings.
    cycles = (ringing * np.minimum(SAMPLES * DT, 3 / decay[:2])).max() / (2 * np.pi)
    assert error < 1e-5 + 2e-6 * cycles
