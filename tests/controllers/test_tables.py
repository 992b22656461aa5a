import numpy as np
import pytest
from blocks.block_driver import Driver
from scipy.interpolate import RegularGridInterpolator

from fmuloop import InputError
from fmuloop_controllers.tables import Table1D, Table2D

RANDOM = np.random.default_rng(0)
X, Y = np.sort(RANDOM.uniform(-2, 2, 7)), np.sort(RANDOM.uniform(0, 5, 4))
VALUES = RANDOM.normal(size=(7, 4))
QUERIES = [*RANDOM.uniform(-4, 7, (200, 2)), *zip(X, np.resize(Y, 7), strict=True)]


def test_one_input_matches_numpy():
    table = Driver(Table1D, parameters={"points": X, "values": VALUES[:, 0]})
    for x, _ in QUERIES:
        assert table.step(x=x)["value"] == pytest.approx(np.interp(x, X, VALUES[:, 0]), abs=1e-13)


@pytest.mark.parametrize("outside", ["hold", "extrapolate"])
def test_two_inputs_match_scipy(outside):
    table = Driver(Table2D, parameters={"x_points": X, "y_points": Y, "values": VALUES, "outside": outside})
    scipy = RegularGridInterpolator((X, Y), VALUES, bounds_error=False, fill_value=None)
    for x, y in QUERIES:
        at = (np.clip(x, X[0], X[-1]), np.clip(y, Y[0], Y[-1])) if outside == "hold" else (x, y)
        assert table.step(x=x, y=y)["value"] == pytest.approx(float(scipy(at)), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (
            Table1D,
            {"points": [0, 2, 1], "values": [0, 1, 2]},
            "points: needs two or more numbers, each larger",
        ),
        (Table1D, {"points": [0, 1, 2]}, "values: needs one number for each of the 3 points"),
        (Table2D, {"x_points": X, "y_points": Y, "values": VALUES.T}, "values: needs 7 rows of 4"),
    ],
)
def test_a_table_that_does_not_fit_its_points_is_refused(table, parameters, message):
    with pytest.raises(InputError, match=message):
        Driver(table, "python", parameters)
