import math
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from pytest import approx
from results.report.result_folder import MARKUP, TIME, make_run, write_folder, write_study

from fmuloop._support.errors import InputError
from fmuloop.results.report import plots
from fmuloop.results.report.decimation import Decimator
from fmuloop.results.report.figure import Figure, Line, Panel
from fmuloop.results.report.page import run_page
from fmuloop.results.report.plots import study_figures
from fmuloop.results.report.static import draw, plot_runs
from fmuloop.results.report.study import Study
from fmuloop.results.result import Results

CHINESE_FONTS = shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])


def runs_of(directory):
    return list(Results.load(directory).values())


def figures_of(directory):
    return study_figures(Study(runs_of(directory)))


@given(seed=st.integers(0, 99), rows=st.integers(2, 20_000), batch=st.integers(50, 9000))
def test_thinning_keeps_real_rows_and_the_envelope_of_every_stretch(seed, rows, batch):
    random = np.random.default_rng(seed)
    times, values = np.cumsum(random.exponential(size=rows)), random.standard_cauchy(rows)
    thinner = Decimator(times[0], times[-1], rows, points=404)
    for first in range(0, rows, batch):
        thinner.add(times[first : first + batch], values[first : first + batch])
    kept_times, kept = thinner.result()
    assert len(kept) <= 1.2 * 404
    assert np.array_equal(kept, values[np.searchsorted(times, kept_times)])
    assert (kept_times[0], kept_times[-1]) == (times[0], times[-1])
    for start, stop in pairwise(np.linspace(times[0], times[-1], 101)):
        full, thin = (
            values[(start <= times) & (times < stop)],
            kept[(start <= kept_times) & (kept_times < stop)],
        )
        if len(full):
            assert (thin.min(), thin.max()) == (full.min(), full.max())


def test_all_the_lines_of_a_report_share_one_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "POINTS_PER_REPORT", 20_000)
    figures = [figure for group in figures_of(write_study(tmp_path)).values() for figure in group]
    assert 5000 < sum(len(mark.x) for f in figures for panel in f.panels for mark in panel.marks) <= 20_000


def test_variants_are_overlaid_in_display_units_with_their_band_and_events(tmp_path):
    by_scenario = figures_of(write_study(tmp_path, {"units": {"rad/s": "r/min"}}))
    for figure, *_ in by_scenario.values():
        panel = figure.panels[0]
        assert panel.y_label == "motor.speed (r/min)"
        assert [(line.label, line.colour) for line in panel.marks] == [
            ("reference", "#444444"),
            ("fast", "#0072b2"),
            ("slow", "#d55e00"),
        ]
        assert panel.marks[1].y[-1] == approx(500)
        assert [(band.low, band.high, band.start) for band in panel.bands] == [approx((490, 510, 0.05))]
        assert [(event.x, event.label) for event in figure.events] == [(0.05, "reference")]


def test_weights_get_a_panel_for_each_variant_and_thd_a_spectrum(tmp_path):
    weights, spectrum = figures_of(write_study(tmp_path, {"plots": [{"signals": ["control.w"]}]}))["start"]
    assert [len(panel.marks) for panel in weights.panels] == [12, 12]
    bars = spectrum.panels[0].marks[0]
    assert bars.label == "fast: 49.7\xa0Hz, THD 4\xa0%"
    assert (round(bars.x[np.argmax(bars.y)]), bars.y.max()) == (5, approx(4))


def test_a_finely_recorded_switched_run_shows_raw_and_mean_together(tmp_path):
    time = np.union1d(TIME[TIME < 0.4899], 0.49 + np.arange(2001) * 5e-6)
    run = make_run(None, None, 0.01, time=time, pwm=1e4, level="switched")
    (figures,) = figures_of(write_folder(tmp_path, {"default": run})).values()
    (detail,) = (figure for figure in figures if figure.caption.startswith("Switching ripple"))
    raw, mean = detail.panels[0].marks

    def smooth(t):
        return 5 * np.cos(math.tau * 49.7 * t) + 0.2 * np.cos(5 * math.tau * 49.7 * t)

    assert raw.faint and np.ptp(raw.y - smooth(raw.x)) == approx(1)
    assert mean.y == approx(smooth(mean.x), abs=1e-3)


def test_matplotlib_draws_the_same_description(tmp_path):
    runs = runs_of(write_study(tmp_path, {"units": {"motor.speed": "rpm"}}))
    first, _ = plot_runs(runs, ["motor.speed", "motor.i_a"])
    speed, current = first.axes
    assert (speed.get_ylabel(), current.get_ylabel(), current.get_xlabel()) == (
        "motor.speed (rpm)",
        "motor.i_a (A)",
        "time (s)",
    )
    assert speed.lines[0].get_ydata()[-1] == approx(500)
    assert speed.get_shared_x_axes().joined(speed, current)
    pyplot.close("all")
    with pytest.raises(InputError, match="Did you mean"):
        plot_runs(runs, ["motor.sped"])


@pytest.mark.skipif(not CHINESE_FONTS, reason="no Chinese font is installed")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("format", "magic"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_figures_are_saved_with_a_glyph_for_every_letter(tmp_path, format, magic):
    report = {"labels": {"fast": MARKUP, "motor.speed": r"$\bad{$"}, "plots": [{"signals": ["motor.speed"]}]}
    runs = {name: make_run(None, name, 0.01, report=report) for name in ("fast", "_slow")}
    paths = run_page(write_folder(tmp_path, runs)).write(page=False, figures=format)
    assert [path.read_bytes().startswith(magic) for path in paths] == [True, True]


def test_a_diverged_variant_does_not_flatten_the_others(tmp_path):
    wild = make_run(None, "wild", 0.01, status="failed", measurements={})
    wild[1]["motor.speed"][-50:] = 10.0 ** np.arange(50)
    runs = {"sound": make_run(None, "sound", 0.01), "wild": wild}
    low, high = figures_of(write_folder(tmp_path, runs))[None][0].panels[0].y_range
    assert -100 < low < 0 and 500 * math.tau / 60 < high < 200


def test_an_early_transient_of_a_failed_run_is_shown_whole(tmp_path):
    stopped = make_run(None, None, 0.01, status="failed", measurements={})
    stopped[1]["motor.speed"][:] = 0.1
    stopped[1]["motor.speed"][20:40] = 1e5
    assert figures_of(write_folder(tmp_path, {"default": stopped}))[None][0].panels[0].y_range is None


def test_the_last_rows_of_a_diverged_run_can_be_drawn():
    canvas = draw(Figure("", [Panel("y", [Line([0, 1, 2, 3, 4], [0, 1, -1.7e308, 1.7e308, np.nan])])], "x"))
    canvas.canvas.draw()
    assert np.isfinite(canvas.axes[0].get_ylim()).all()
