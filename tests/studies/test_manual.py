"""The examples of docs/sweeps.md, and the shipped set-ups."""

import re
import shlex
from pathlib import Path

import pytest

from fmuloop import Experiment, run_sweep, tune
from fmuloop._support.files import STUDIES
from fmuloop.studies.axes import read_axes
from fmuloop.studies.sweep.design import Design, SweepTable

MANUAL = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("line", [line for block in examples("sh") for line in block.splitlines()])
def test_the_commands_succeed(cli, line):
    done = cli(*shlex.split(line)[1:], "--no-report")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", examples("python"), ids=lambda code: code.split()[4])
def test_the_python_examples_run(tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize("text", examples("toml"), ids=["sweep", "tune"])
def test_the_files_run(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    assert (run_sweep if "[sweep]" in text else tune)(Experiment.load(tmp_path / "mine.toml")).passed


@pytest.mark.parametrize(
    ("name", "count"), re.findall(r"^\| `(\w+)` \| .* \| (\d+) \|$", MANUAL, re.MULTILINE)
)
def test_the_corners_of_each_shipped_sweep_finish(name, count):
    experiment = Experiment.load(name)
    table = SweepTable(**experiment.description.sweep)
    axes = read_axes(table.vary)
    assert len(
        Design(table, axes, experiment.cases(scenario=table.scenarios, variant=table.variants))
    ) == int(count)
    ends = [
        [axis.overrides((axis.values or axis.bounds)[end])[axis.name] for end in (0, -1)] for axis in axes
    ]
    sweep = run_sweep(experiment, dict(zip(table.vary, ends, strict=True)))
    assert sweep.passed, set(sweep.cases.message)


@pytest.mark.parametrize("file", sorted(STUDIES.glob("tuning/*.toml")), ids=lambda file: file.stem)
def test_each_shipped_tuning_gives_its_rivals_the_same_budget(file):
    tuning = tune(Experiment.load(file.stem), budget=8)
    assert len(tuning.variants) > 1
    assert all(each.trials == 8 and each.after.tuned_on.cost for each in tuning.variants.values())
