"""Workbooks, MATLAB files, Series and functions as signals, through the public interface."""

import datetime
import json
import math

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from fmuloop import Experiment, InputError, run_sweep
from fmuloop.description.signal_data import function
from fmuloop.description.toml_text import inline
from fmuloop.simulation.timebase import exact

TIMES, VALUES = np.arange(6) / 1000, np.arange(6) * 100.0


def experiment(signal, **keys):
    return Experiment({"stop_time": "5 ms", "sample_time": "1 ms", "signals": {"u": signal}} | keys)


def recorded(signal, **keys):
    return experiment(signal, **keys).run().signals["u"].tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_that_has_the_column(tmp_path):
    rows = [["Test 3"], [], [None, "Time", "Speed, measured"], [None, "ms", "kV"]]
    rows += [[None, k, "0.3" if k == 3 else k / 10] for k in range(6)]
    path = workbook(tmp_path / "a.xlsx", Notes=[["speed is on the next sheet"]], Data=rows)
    assert recorded({"file": path, "column": "speed, measured"}) == pytest.approx(VALUES)


def test_a_workbook_that_is_ambiguous_or_has_a_gap_is_refused(tmp_path):
    header = ["time", "speed"]
    sheets = {
        "A": [header, [0, 7]],
        "B": [header, [0, 1], [1, None]],
        "C": [header, [datetime.time(8, 0), 1]],
    }
    term = {"file": workbook(tmp_path / "a.xlsx", **sheets), "column": "speed"}
    assert recorded(term | {"sheet": "A"}) == [7] * 6
    for keys, message in [
        ({}, "on several sheets"),
        ({"sheet": "B"}, 'sheet "B": line 3, column "speed": the cell is empty'),
        ({"sheet": "C"}, "clock time"),
        ({"sheet": "D"}, 'no sheet "D"'),
    ]:
        with pytest.raises(InputError, match=message):
            recorded(term | keys)


@pytest.mark.parametrize(
    ("variables", "keys"),
    [
        ({"t": TIMES, "speed": VALUES, "gain": 3.0, "note": "text"}, {}),
        ({"time_ms": np.arange(6, dtype=np.int16)[:, None], "Speed": VALUES[:, None]}, {}),
        ({"t": TIMES[::-1], "log": {"time": TIMES, "speed": VALUES}}, {}),
        ({"out": {"time": TIMES, "signals": {"values": VALUES, "dimensions": 1}}}, {"column": "values"}),
        ({"tout": TIMES, "yout": np.c_[-VALUES, VALUES]}, {"column": "yout(:,2)"}),
        (
            {"ans": np.array([TIMES, VALUES])},
            {"column": "ans(2,:)", "time_column": "ans(1,:)", "time_unit": "s"},
        ),
    ],
)
def test_a_mat_file_is_read_by_matlabs_names(tmp_path, variables, keys):
    savemat(tmp_path / "a.mat", variables)
    assert recorded({"file": tmp_path / "a.mat", "column": "speed"} | keys) == VALUES.tolist()


def test_a_mat_file_of_version_7_3_is_read(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, vector in {"t": TIMES, "speed": VALUES}.items():
            file.create_dataset(name, data=vector[None, :]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert recorded({"file": path, "column": "speed"}) == VALUES.tolist()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"t": TIMES, "sped": VALUES}, 'no vector "speed". Did you mean "sped"'),
        ({"t": TIMES[:3], "speed": VALUES}, "no vector of that length is named time"),
        ({"t": TIMES, "speed": VALUES * 1j}, "is complex"),
        ({"t": TIMES, "speed": np.where(VALUES == 200, np.nan, VALUES)}, 'element 3: "speed" is nan'),
        ({"a": {"t": TIMES, "speed": VALUES}, "b": {"t": TIMES, "speed": VALUES}}, "both fit column"),
    ],
)
def test_a_mat_file_without_one_clear_signal_is_refused(tmp_path, variables, message):
    savemat(tmp_path / "a.mat", variables)
    with pytest.raises(InputError, match=message):
        recorded({"file": tmp_path / "a.mat", "column": "speed"})


@pytest.mark.parametrize("suffix", [".xlsx", ".mat"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_text("time,speed\n0,1\n")
    with pytest.raises(InputError, match="cannot be"):
        recorded({"file": path, "column": "speed"})


@pytest.mark.parametrize(("first", "shift"), [(1_700_000_000, "start"), (-0.005, "5 ms"), (1e9, -1e9)])
def test_a_file_outside_the_run_is_refused_until_it_is_shifted(tmp_path, first, shift):
    rows = "".join(f"{first + time:.3f},{value}\n" for time, value in zip(TIMES, VALUES, strict=True))
    (path := tmp_path / "a.csv").write_text("timestamp,speed\n" + rows)
    with pytest.raises(InputError, match=r"a\.csv: its times, .* lie outside the run.*time_shift"):
        recorded({"file": path, "column": "speed"})
    assert recorded({"file": path, "column": "speed", "time_shift": shift}) == VALUES.tolist()


@pytest.mark.parametrize(
    "signal",
    [
        pd.Series(VALUES, TIMES),
        pd.Series(VALUES / 1000, pd.RangeIndex(6, name="t [ms]"), name="u [kV]"),
        pd.Series(VALUES, pd.to_timedelta(np.arange(6), "ms"), name="c.w[0]"),
        {
            "series": pd.Series(VALUES, pd.date_range("2024", periods=6, freq="ms", tz="CET")),
            "time_shift": "start",
        },
        {"series": pd.Series([0, 500], [0, 5]), "time_unit": "ms", "interpolation": "linear"},
        lambda t: 1e5 * t,
        [{"function": lambda t: 50 * t, "unit": "kV"}, lambda t: np.array(5e4 * t)],
    ],
)
def test_a_series_or_a_function_is_a_signal(signal):
    assert recorded(signal) == pytest.approx(VALUES, rel=1e-12)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (pd.Series(VALUES), "only counts the rows"),
        (pd.Series([1, None], [0.0, 1.0], dtype="Float64"), "position 1: .* is nan"),
        (pd.Series(["a"], [0.0]), "must be real numbers"),
        (lambda t: 1 / (t - 0.002), r"fails at t = 0.002 s: ZeroDivisionError.*test_signal_data.py"),
        (lambda t: None, "gives None at t = 0 s"),
        (lambda t: math.inf if t > 0.0035 else 0, "gives inf at t = 0.004 s"),
    ],
)
def test_a_bad_series_or_function_is_refused(signal, message):
    with pytest.raises(InputError, match=f"signals.u.*{message}"):
        recorded(signal)


def mixture(t):
    pulse = 3.0 if 0.01234 <= t < 0.01239 else 0.0
    return math.sin(2 * math.pi * 1000 * t) + abs(t - 0.0171) * 40 + pulse + (t > 0.005)


def test_a_functions_table_is_within_the_tolerance_everywhere():
    instants = function.sample_instants(0.0, 0.02, [exact(1e-3)])
    times, values = function.linear_table(mixture, instants, 1e-6)
    probes = np.random.default_rng(0).uniform(0, 0.02, 100_000)
    assert np.abs(np.interp(probes, times, values) - list(map(mixture, probes))).max() < 1e-6 * 5.2
    assert times[:-1][np.diff(times) == 0] == pytest.approx([0.005, 0.01234, 0.01239], abs=2e-12)


def test_a_function_acts_on_a_plant_between_samples():
    plant = {"model": "dc_machine", "fidelity": "averaged"}

    def currents(signal):
        keys = {"plants": {"m": plant}, "connections": {"m.load_torque": "u"}, "stop_time": 0.02}
        return experiment(signal, **keys).run().signals

    pulse, wave = [[0.01234, 30], [0.01239, 0]], {"amplitude": 20, "frequency": 730}
    expected = currents([{"steps": pulse}, {"sine": wave}])
    got = currents(lambda t: 30 * (0.01234 <= t < 0.01239) + 20 * math.sin(2 * math.pi * 730 * t))
    assert got["m.speed"].tolist() == pytest.approx(
        expected["m.speed"], abs=1e-5 * expected["m.speed"].abs().max()
    )
    assert currents(lambda t: t > 0.01)["u"].tolist() == [0] * 11 + [1] * 10
    with pytest.raises(InputError, match="different values for the same time"):
        currents(lambda t: np.random.random())


def test_they_reach_workers_and_are_stored(tmp_path):
    gain = 2e5
    metrics = {"top": {"kind": "max", "signal": "u"}}
    study = experiment([pd.Series(VALUES, TIMES), lambda t: gain * t], metrics=metrics)
    study.run(out=tmp_path / "run")
    assert len(json.loads((tmp_path / "run" / "summary.json").read_text())["experiment"]["signals"]["u"]) == 2

    def swept():
        return run_sweep(study, {"stop_time": [0.002, 0.004]}, out=tmp_path / "sweep").cases["top"].tolist()

    assert swept() == pytest.approx([600, 1200])
    gain = 1e5
    assert swept() == pytest.approx([400, 800])


def test_the_text_that_identifies_a_series_covers_every_row():
    series = pd.Series(np.zeros(1000), np.arange(1000.0))
    assert inline(series) == inline(series.copy()) != inline(series.mask(series.index == 500, 1.0))
