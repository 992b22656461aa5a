import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pandas as pd
import psutil
import pytest

from fmuloop import Experiment, InputError, RunError, Sweep, run_sweep
from fmuloop.studies.sweep import journal

LEVEL = "controllers.c.parameters.level"
CASES = 30
SLOW = ["--set", "controllers.c.block=source.py:Troubled", "--set", "controllers.c.parameters.pause=0.04"]
SWEEP = [
    "sweep",
    "lag.toml",
    *SLOW,
    "--vary",
    f"{LEVEL}=1:{CASES}:{CASES}",
    "--traces",
    "--out",
    "out",
    "--no-report",
    "--workers",
    "2",
]


@pytest.fixture
def diary(project, monkeypatch):
    """The levels that have been simulated, each with how often."""
    file = project / ".diary"
    file.touch()
    monkeypatch.setenv("DIARY", str(file))
    return lambda: Counter(int(line.split()[0]) for line in file.read_text().splitlines())


def stopped_half_way(project, diary, how):
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "fmuloop", *SWEEP], cwd=project, stderr=subprocess.PIPE, text=True
    )
    while len(diary()) < 10:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(how)
    return process.wait(10), process.communicate(timeout=10)[1], workers


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_sweep_resumes_without_losing_or_repeating_a_case(project, cli, diary, how):
    status, message, workers = stopped_half_way(project, diary, how)
    assert (status, "goes on from there" in message) == ((130, True) if how == signal.SIGINT else (-9, False))
    _, left = psutil.wait_procs(workers, timeout=1)
    assert all(each.status() == "zombie" for each in left)
    assert not (project / "out/cases.csv").exists()
    (notes,) = (project / "out").glob(".*/*/cases.jsonl")
    kept = [int(line[1:].partition(",")[0]) + 1 for line in notes.read_text().splitlines()]
    assert len(diary()) - 2 <= len(kept) < CASES  # each worker may have had one in hand
    with notes.open("a") as file:
        file.write('[29, true, "", {"top": 12')

    assert "Resuming" in cli(*SWEEP).stderr
    assert all(diary()[level] == 1 for level in kept)
    table = pd.read_csv(project / "out/cases.csv")
    assert list(table.top) == pytest.approx([0.6321206 * level for level in range(1, CASES + 1)])
    assert all((project / "out" / trace).is_file() for trace in table.trace)
    assert not notes.exists()

    runs = diary().total()
    assert cli(*SWEEP).returncode == 0
    assert diary().total() == runs


def interrupt_after(monkeypatch, count, action=None):
    add = journal.Journal.add

    def add_and_count(self, case, result):
        add(self, case, result)
        if case == count - 1:
            monkeypatch.setattr(journal.Journal, "add", add)
            if not action:
                raise KeyboardInterrupt
            action()

    monkeypatch.setattr(journal.Journal, "add", add_and_count)


def sweep(project, **keys):
    experiment = Experiment.load(project / "lag.toml")
    return run_sweep(experiment, {LEVEL: [1, 2, 3, 4]}, out=project / "out", workers=1, report=False, **keys)


@pytest.mark.parametrize("was_finished", [False, True])
@pytest.mark.parametrize(
    ("file", "old", "new", "first_case"),
    [
        ("lag.toml", "stop_time = 1", "stop_time = 2", 0.8646647),
        ("source.py", "self.offset = float(", "self.offset = 1 + float(", 1.2642411),
        ("calibration.py", "1.0", "2.0", 1.2642411),
        ("offset.txt", "0", "1", 1.2642411),
    ],
)
def test_a_changed_experiment_is_never_mixed_with_old_cases(
    project, monkeypatch, file, old, new, first_case, was_finished
):
    if was_finished:
        sweep(project)
    else:
        interrupt_after(monkeypatch, 2)
        with pytest.raises(KeyboardInterrupt):
            sweep(project)
    (project / file).write_text((project / file).read_text().replace(old, new))
    assert sweep(project).cases.top[0] == pytest.approx(first_case)


def test_a_file_edited_during_a_sweep_stops_it(project, monkeypatch):
    interrupt_after(monkeypatch, 2, lambda: (project / "offset.txt").write_text("1"))
    with pytest.raises(RunError, match=r"offset\.txt was changed"):
        sweep(project)
    assert not (project / "out/cases.csv").exists()


def test_fresh_runs_every_case_again(project, diary):
    for fresh in (False, False, True):
        sweep(project, set={"controllers.c.block": "source.py:Troubled"}, fresh=fresh)
    assert diary() == dict.fromkeys([1, 2, 3, 4], 2)


def test_a_case_that_ran_out_of_time_gets_another_chance_under_a_longer_limit(project, diary):
    slow = {"controllers.c.block": "source.py:Troubled", "controllers.c.parameters.pause": 0.3}
    assert sweep(project, set=slow, time_limit=0.05).counts.failed == 4
    assert sweep(project, set=slow).passed


def test_a_table_that_the_user_has_edited_is_not_replaced(project):
    sweep(project)
    (project / "out/cases.csv").write_text("my notes")
    with pytest.raises(InputError, match="edited"):
        sweep(project)
    assert (project / "out/cases.csv").read_text() == "my notes"


def test_a_folder_with_another_kind_of_result_is_no_sweep_but_can_take_one(project):
    Experiment.load(project / "lag.toml").run(out=project / "out", report=False)
    with pytest.raises(InputError, match="no result of fmuloop sweep"):
        Sweep.load(project / "out")
    assert sweep(project).passed
    assert not (project / "out/default.parquet").exists()


def test_a_sweep_leaves_no_traces_of_an_earlier_one(project):
    sweep(project, traces=True)
    (project / "out/traces/mine.txt").write_text("keep")
    sweep(project)
    assert os.listdir(project / "out/traces") == ["mine.txt"]  # noqa: PTH208
