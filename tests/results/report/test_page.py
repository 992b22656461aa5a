import math

import numpy as np
import pytest
from lxml import html
from results.report.result_folder import MARKUP, TIME, make_run, write_folder, write_study

from fmuloop.results.records import Measurement
from fmuloop.results.report.document import PageTable, TableCell
from fmuloop.results.report.page import run_page
from fmuloop.results.report.tables import runs_html, value_text
from fmuloop.results.report.wording import number, short_list, unit_symbol
from fmuloop.results.result import Results


def words(element):
    return " ".join(element.text_content().split())


def parse(directory):
    page = html.fromstring(run_page(directory).write()[0].read_text(encoding="utf-8"))
    for script in page.xpath("//script"):
        script.drop_tree()
    return page


def rows(page, caption):
    (table,) = (table for table in page.xpath("//table") if caption in words(table[0]))
    return [[words(cell) for cell in row] for row in table.iter("tr")]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def page(study):
    return parse(study)


def test_the_sections_come_in_order_and_captions_are_numbered(page):
    titles = [words(heading).split()[1] for heading in page.xpath("//h2")]
    assert titles == [
        "Overview",
        "Block",
        "Plants",
        "Parameters",
        "Solver,",
        "Results",
        "Conclusions",
        "Appendix",
    ]
    for kind, path in [("Figure", "//figcaption/b"), ("Table", "//caption/b")]:
        labels = [words(label) for label in page.xpath(path)]
        assert labels == [f"{kind} {index + 1}." for index in range(len(labels))] != []
    assert "fmuloop run speed.toml" in words(page) and "ab" * 32 in words(page)


def test_the_metric_table_gives_target_measured_deviation_and_verdict(page):
    assert number(10 * math.log(50)) == "39.12"
    heading, metric, fast, slow, *_ = rows(page, "Metrics (start)")
    assert (heading[1:6], metric) == (
        ["Target", "Measured", "Deviation", "Verdict", "Published"],
        ["Settling (ms)"],
    )
    assert fast == ["fast", "≤ 50", "39.12", "−10.9", "✓ met", "40", "−0.88 (−2.2 %)"]
    assert slow[:6] == ["slow", "", "156.5", "", "", "60"]
    assert rows(page, "How each run")[1:] == [
        ["start", "✓ 1 of 1 met", "completed"],
        ["heavy", "✗ 0 of 1 met", "completed"],
    ]


def test_the_verdict_and_conclusions_follow_from_the_numbers(page):
    (verdict,) = page.find_class("verdict")
    assert "bad" in verdict.classes
    assert "All 4 runs completed. 1 of 2 checks missed." in words(verdict)
    assert "Missed by “heavy, fast”: Settling, 78.24 ms, against ≤ 50 ms." in words(verdict)
    conclusions = words(page.get_element_by_id("section-7.1"))
    assert "Settling is least with fast: 39.12 ms, against 156.5 ms with slow." in conclusions
    assert "Current THD is alike: 4 % with" in conclusions
    assert "Reproduced within 15 % by fast: Settling" in conclusions
    assert "Not reproduced within 15 % by slow: Settling (156.5 ms, published 60 ms)" in conclusions


def test_the_setup_is_told_from_the_components(page):
    assert rows(page, "Parameters of motor")[1] == ["J", "0.001", "kg·m²", "Inertia"]
    assert [row[1] for row in rows(page, "Parameters of control")[1:]] == ["0.01", "0.04", "0.02", "0.08"]
    assert rows(page, "How each component")[2] == ["control", "compiled Python", "", "100 µs", "1 (100 µs)"]
    assert page.xpath("//pre")[0].text == "u = kp e\ne = r - y"
    x = {text.text: float(text.get("x")) for text in page.xpath("//svg//text")}
    assert x["reference"] == x["control"] < x["duty"] < x["motor"]
    assert x["control"] < x["speed"] < x["motor"]


def test_a_failed_run_is_shown_up_to_its_failure(tmp_path):
    failure = {"status": "failed", "message": f"It diverged. {MARKUP}", "measurements": {}}
    diverged = make_run(None, "fast", 0.01, time=TIME[:2000], **failure)
    diverged[1]["motor.speed"][-3:] = [1e308, np.inf, np.nan]
    lost = make_run(
        None, "lost", 0.01, rows=0, end_time=0, columns={}, components={}, connections={}, **failure
    )
    page = parse(write_folder(tmp_path, {"fast": diverged, "lost": lost}))
    assert "2 of 2 runs did not complete." in words(page)
    assert f"“fast” failed at 0.1999 s. It diverged. {MARKUP}" in words(page)
    assert page.find_class("plot")
    assert "Too few rows" in words(parse(write_folder(tmp_path / "lost", {"lost": lost})))


def test_verification_shows_how_far_things_moved(tmp_path):
    moved = {
        "tolerance": 1e-8,
        "signals": {
            "motor.speed": {"difference": 5e-4, "peak": 50.0},
            "control.duty": {"difference": 0, "peak": 0},
        },
        "metrics": {"settling": {"value": 40.1, "tight": 40.0}, "thd": {"value": None, "tight": 4.0}},
    }
    page = parse(write_folder(tmp_path, {"default": make_run(None, None, 0.01, verification=moved)}))
    moves = [row[-1] for row in rows(page, "Numerical error")[1:]]
    assert moves == ["0.1 (0.25 %)", "a value in one run only", "0.0005 (0.001 %)", "0"]
    assert "no signal moved by more than 1e−5 of its peak (motor.speed)" in words(page)


def test_a_comparison_overlays_the_levels_and_gives_their_differences_and_costs(tmp_path):
    runs = {
        level: make_run(None, None, 0.01, level=level, seconds=seconds)
        for level, seconds in [("averaged", 0.01), ("switched", 0.05)]
    }
    differences = {"switched": {"motor.i_a": {"max": 0.5, "rms": 0.1, "peak": 5}}}
    comparison = {"reference": "averaged", "differences": differences}
    page = parse(write_folder(tmp_path, runs, kind="compare", comparison=comparison))
    assert rows(page, "Differences from the averaged")[1] == ["motor.i_a", "A", "0.5 (10 %)", "0.1 (2 %)"]
    assert rows(page, "The cost")[2] == ["switched", "0.05 s", "10", "5"]
    assert {"averaged", "switched"} <= {words(button) for button in page.xpath("//button")}


def test_a_plot_that_cannot_be_drawn_is_named_and_the_rest_are_kept(tmp_path, caplog):
    plots = [
        {"signals": ["motor.sped"]},
        {"signals": ["motor.speed"], "unit": "V"},
        {"signals": ["control.w"]},
        {"signals": ["only.elsewhere"], "scenarios": ["not_run"]},
    ]
    page = parse(write_study(tmp_path, {"plots": plots}))
    for message in [
        'plot 1: no recorded signal fits "motor.sped". Did you mean "motor.speed"?',
        "plot 2: motor.speed",
    ]:
        assert words(page).count(message) == caplog.text.count(message) == 1
    assert "control.w. Scenario: start." in words(page)
    assert "only.elsewhere" not in words(page)


def test_results_display_as_tables_in_jupyter(study):
    fragment = html.fromstring(runs_html(list(Results.load(study).values())))
    assert rows(fragment, "Metrics (heavy)")[2][2:5] == ["78.24", "+28.2", "✗ missed"]


def test_the_command_rebuilds_the_report_and_saves_figures(tmp_path, cli):
    write_study(tmp_path / "out", {"plots": [{"signals": ["motor.speed"], "title": "../转速"}]})
    done = cli("report", "out", "--figures", "svg")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[:2] == ["out/report.html", "out/figures/01-start-转速.svg"]
    assert all((tmp_path / line).stat().st_size for line in done.stdout.splitlines())
    refused = cli("report", "nowhere")
    assert refused.returncode == 2 and "no summary.json" in refused.stderr


def test_numbers_units_and_names_are_written_for_readers():
    assert [number(value) for value in (12345.6, -0.00012, 1.5e-9, 3e12, -0.0)] == [
        "12350",
        "−0.00012",
        "1.5e−9",
        "3e12",
        "0",
    ]
    assert [unit_symbol(unit) for unit in ("N.m.s/rad", "s-1", "mOhm", "1", "p.u.")] == [
        "N·m·s/rad",
        "s⁻¹",
        "mΩ",
        "",
        "p.u.",
    ]
    assert short_list(["i_a", "i_b", "i_c", "speed", "w[0]", "w[1]", "w[2]", "v_a"]) == [
        "i_abc",
        "speed",
        "w",
        "v_a",
    ]
    assert value_text(Measurement(value=50.0004, max=50)) == "50.0004"


def test_a_column_that_holds_only_notes_is_kept():
    table = PageTable("", ["Value", "Unit", "Description"], [["20", "", TableCell("", note="in soft")]])
    assert [heading for _, heading, _ in table.columns()] == ["Value", "Description"]
