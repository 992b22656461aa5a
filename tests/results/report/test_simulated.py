"""Reports of runs that were really simulated."""

import re
from pathlib import Path

import pytest
from lxml import html
from matplotlib import pyplot

MANUAL = (Path(__file__).parents[3] / "docs" / "report.md").read_text(encoding="utf-8")
CONTROLLER = '''
from fmuloop import Block, Input, Output


class Gain(Block):
    """比例控制: duty = 1/2 + kp e, until it <b>breaks</b>."""

    kp: float = 0.01
    breaks_at: float = 1.0
    reference: Input
    speed: Input
    duty: Output

    def step(self, t: float, dt: float) -> None:
        self.duty = 0.5 + self.kp * (self.reference - self.speed) / (1.0 if t < self.breaks_at else 0.0)
'''
EXPERIMENT = """
stop_time = 0.1
sample_time = 1e-4
plants.motor.model = "dc_machine"
controllers.control.block = "gain.py:Gain"
signals.reference.steps = [[0, 0], [0.01, "300 rpm"]]
metrics.error = { kind = "iae", signal = "motor.speed", target = "reference" }
scenarios.start = {}
variants.soft = {}
variants.broken = { "controllers.control.parameters.breaks_at" = 0.05 }

[connections]
"control.reference" = "reference"
"control.speed" = "motor.speed"
"motor.duty" = "control.duty"
"""


@pytest.fixture(autouse=True)
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gain.py").write_text(CONTROLLER, encoding="utf-8")
    report = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
    Path("speed.toml").write_text(EXPERIMENT + report, encoding="utf-8")


@pytest.mark.parametrize("format", ["parquet", "csv", "mat"])
def test_a_study_with_a_failed_run_is_reported_and_rebuilt_alike(cli, format):
    assert cli("run", "speed.toml", "--out", "out", "--format", format, "--verify").returncode == 1
    written = Path("out/report.html").read_text(encoding="utf-8")
    text = " ".join(html.fromstring(written).find(".//main").text_content().split())
    for expected in [
        "1 of 2 runs did not complete",
        "“Start-up, broken” failed at",
        "比例控制: duty = 1/2 + kp e, until it <b>breaks</b>.",
        "At a tighter tolerance no signal moved",
        "The approach. Scenario: Start-up.",
        "broken failed",
    ]:
        assert expected in text
    Path("gain.py").unlink()
    Path("out/report.html").unlink()
    assert cli("report", "out").returncode == 0
    assert Path("out/report.html").read_text(encoding="utf-8") == written


def test_the_manual_s_python_example_plots_a_result():
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    assert [len(figure.axes) for figure in names["figures"]] == [2, 1]
    assert names["figure"].axes[0].get_ylabel() == "speed (r/min)"
    assert Path("speed.pdf").read_bytes().startswith(b"%PDF")
    assert "Soft PI" in names["result"]._repr_html_()
    pyplot.close("all")
