"""The page in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pytest import approx
from results.report.result_folder import MARKUP, write_study

from fmuloop.results.report.document import Page, PageSection
from fmuloop.results.report.figure import Figure, HeatMap, Line, Panel, Points, histogram
from fmuloop.results.report.page import run_page
from fmuloop.results.report.static import draw

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
RANGES = "[...document.querySelectorAll('.plot')].map((plot) => plot.layout.xaxis.range)"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any console message, script error or request."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    def visit(path):
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    table = {
        "text": MARKUP,
        "notes": {"start": MARKUP},
        "labels": {"slow": MARKUP, "reference": MARKUP, "motor.speed": "<i>转速</i>"},
        "plots": [{"signals": ["motor.speed", "reference"], "title": MARKUP}, {"signals": ["control.duty"]}],
    }
    return run_page(write_study(tmp_path_factory.mktemp("study"), table, title=MARKUP)).write()[0]


def test_dragging_zooms_a_scenario_s_plots_together_and_a_double_click_goes_back(visit, report):
    page = visit(report)
    before = page.evaluate(RANGES)
    area = page.locator(".nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + 0.2 * box["width"], y)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], y, steps=4)
    page.mouse.up()
    page.wait_for_function(f"() => {RANGES}[1][0] > 0")
    speed, duty, *others = page.evaluate(RANGES)
    assert speed == duty == approx([0.1, 0.3], abs=0.003)
    assert others == before[2:]
    area.dblclick()
    page.wait_for_function(f"() => {RANGES}[1][0] === 0")
    assert page.evaluate(RANGES) == before


def test_a_legend_entry_hides_its_line(visit, report):
    figure = visit(report).locator("figure:has(.plot)").first
    assert figure.locator(".trace").count() == 3
    figure.get_by_role("button", name="fast").click()
    assert figure.locator(".trace").count() == 2


def test_markup_and_chinese_stay_text(visit, report):
    page = visit(report)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator(".ytitle").first.text_content() == "<i>转速</i> (rad/s)"
    assert page.locator(".annotation-text").first.text_content() == MARKUP
    assert page.evaluate("[window.ran ?? 0, document.images.length]") == [0, 0]


def test_printing_fits_the_plots_to_the_paper(visit, report):
    page = visit(report)
    page.evaluate(
        "addEventListener('beforeprint', () => { printed = document.querySelector('.main-svg').clientWidth })"
    )
    assert page.pdf(format="A4").startswith(b"%PDF")
    assert 600 < page.evaluate("window.printed") <= 180 / 25.4 * 96


def test_every_kind_of_mark_draws_in_both_renderers(visit, tmp_path):
    x = np.array([1.0, 10, 100])
    figures = [
        Figure(
            "log",
            [Panel("y", [Line(x, x**2, "a", markers=True), Points(x, x)], log_y=True)],
            "x",
            (1, 100),
            True,
        ),
        Figure(
            "map",
            [Panel("y", [HeatMap(x, ["low", "high"], [[1, 2, 3], [4, np.nan, 6]], "z")])],
            "x",
            log_x=True,
        ),
        Figure("spread", [Panel("cases", [histogram([1, 1, 2, 9, np.nan])])], "x"),
    ]
    page = visit(*Page(tmp_path, "Marks", [PageSection("Figures", figures)]).write())
    assert [page.locator(part).count() for part in (".scatterlayer .point", ".hm image", ".bars .point")] == [
        6,
        1,
        4,
    ]
    log, heat, spread = (draw(figure).axes for figure in figures)
    assert (log[0].get_xscale(), log[0].get_yscale(), heat[1].get_ylabel()) == ("log", "log", "z")
    assert [bar.get_height() for bar in spread[0].patches] == [3, 0, 0, 1]
