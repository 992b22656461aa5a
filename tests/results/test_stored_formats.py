"""Files as each format version stored them. They are never regenerated: later versions must open them."""

import shutil
from pathlib import Path

import pytest

from fmuloop import Experiment, Results


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def rerun(folder):
    return Experiment.load(folder / "stored.toml").run_all()


@pytest.mark.parametrize("reopen", [Results.load, rerun])
def test_the_result_and_its_experiment_open_whole(stored, reopen):
    results = reopen(stored)
    assert results["rising"].signals["ramp"].tolist() == pytest.approx([0, 2, 4, 6, 8])
    assert results["flat"].signals.attrs["units"]["motor.current"] == "A"
    assert {name: run.metrics for name, run in results.items()} == {"flat": {"top": 3}, "rising": {"top": 8}}
    assert results.passed


def test_its_report_can_be_rebuilt(stored, cli):
    assert cli("report", stored).returncode == 0
    assert "As format version" in (stored / "report.html").read_text(encoding="utf-8")
