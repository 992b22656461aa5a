"""How workers start: never by forking a process that has threads, and with the user's own blocks."""

import logging
import os
import subprocess
import sys
import threading

import pytest

import fmuloop
from fmuloop import Block, Experiment, InputError, Output, RunFailedError, run_sweep
from fmuloop._support import processes

LEVEL = "controllers.c.parameters.level"
# Every interpreter loads this, so it sees the forks of the fork server too.
FORK_COUNTER = """
import os

def count():
    with open(os.environ["FORKS"], "a") as file:
        print(os.getpid(), len(os.listdir("/proc/self/task")), file=file)

os.register_at_fork(before=count)
"""
SCRIPT = """
from __future__ import annotations

import os, threading
import numpy as np
from fmuloop import Array, Block, Experiment, Output, State, run_sweep

print("started", os.getpid())
threading.Thread(target=threading.Event().wait, daemon=True).start()
SCALE = np.array([2.0])

def scaled(x):
    return SCALE[0] * x

class Counter(Block):
    count: State[int] = 0

class Source(Block):
    level: float = 1.0
    counter: Counter = Counter()
    y: Output

    def step(self, t, dt):
        self.counter.count += 1
        self.y = scaled(self.level) * self.counter.count

for block in (Source, "__main__:Source"):
    experiment = Experiment(
        stop_time=3,
        sample_time=1,
        controllers={"c": {"block": block}},
        metrics={"top": {"kind": "max", "signal": "c.y"}},
    )
    result = experiment.run(supervised=True, engine="compiled")
    assert result.metrics == {"top": 8}
    assert result.summary.experiment["controllers"]["c"]["block"] == block
    assert list(run_sweep(experiment, {"controllers.c.parameters.level": [2, 3]}).cases.top) == [16, 24]
    SCALE[0] = 5.0
    assert experiment.run(supervised=True).metrics == experiment.run().metrics == {"top": 20}
    SCALE[0] = 2.0
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only there is anything forked")


@pytest.fixture
def forks(tmp_path, monkeypatch):
    """A function that gives each fork so far, as the process that forked and its number of threads."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(FORK_COUNTER)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setenv("FORKS", str(file := tmp_path / "forks.txt"))
    return lambda: [tuple(map(int, line.split())) for line in file.read_text().splitlines()]


@on_linux
@pytest.mark.parametrize("command", ["run", f"sweep --vary {LEVEL}=1:2 --samples 4"])
def test_the_command_line_forks_itself_while_it_has_one_thread(project, forks, command):
    arguments = [sys.executable, "-P", "-m", "fmuloop", *command.split(), "lag.toml", "--no-report"]
    for _ in range(2):  # the first may have to build, with threads that are still ending at the fork
        process = subprocess.Popen(arguments, cwd=project)
        assert process.wait() == 0
    assert {threads for _, threads in forks()} == {1}
    assert forks()[-1][0] == process.pid


@on_linux
def test_a_script_with_threads_and_no_guard_is_neither_forked_nor_run_again(tmp_path, forks):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    _, script = done.stdout.split()
    ((server, threads),) = set(forks())
    assert threads == 1
    assert server != int(script)


def test_an_error_in_a_notebook_cell_quotes_its_line(tmp_path):
    cell = (
        "from fmuloop import Block\n"
        "class Broken(Block):\n"
        "    def step(self, t, dt):\n"
        "        raise ValueError('in the cell')\n"
    )
    program = f"""
import linecache
from fmuloop import Experiment
linecache.cache["<cell-1>"] = 0, None, {cell!r}.splitlines(True), "<cell-1>"  # as IPython does
exec(compile({cell!r}, "<cell-1>", "exec"))
experiment = Experiment(stop_time=1, sample_time=1, controllers={{"c": {{"block": Broken}}}})
print(experiment.run_all(supervised=True, engine="python")["default"].summary.message)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "<cell-1>:4: `raise ValueError('in the cell')`" in done.stdout, done.stderr


class Surroundings(Block):
    crashes: bool = False
    y: Output

    def setup(self):
        with open("value.txt") as file:  # noqa: PTH123
            self.value = float(file.read()) + float(os.environ["ADDED"])
        logging.getLogger("fmuloop").warning("set up")

    def step(self, t, dt):
        self.y = self.value
        if self.crashes and t > 0:
            os._exit(7)


@pytest.mark.parametrize("can_fork", [pytest.param(True, marks=on_linux), False], ids=["forked", "spawned"])
def test_a_worker_has_the_present_folder_and_environment(tmp_path, monkeypatch, caplog, can_fork):
    monkeypatch.setattr(processes, "CAN_FORK", can_fork)
    experiment = Experiment(stop_time=2, sample_time=1, controllers={"c": {"block": Surroundings}})
    for number in (1, 2):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "value.txt").write_text(str(number))
        monkeypatch.chdir(folder)
        monkeypatch.setenv("ADDED", str(10 * number))
        assert experiment.run(supervised=True, engine="python").signals["c.y"].iloc[-1] == 11 * number
    assert caplog.messages == ["set up", "set up"]
    with pytest.raises(RunFailedError, match=r"crashed \(exit status 7\) at t = 1 s") as failure:
        experiment.run(supervised=True, engine="python", set={"controllers.c.parameters.crashes": True})
    assert failure.value.result.signals["c.y"].tolist() == [22]


def test_a_block_that_cannot_be_sent_is_refused_with_the_cause():
    lock = threading.Lock()

    class Locked(Block):
        def step(self, t, dt):
            lock.locked()

    with pytest.raises(InputError, match=r"cannot be sent to a worker.*lock"):
        Experiment(stop_time=1, sample_time=1, controllers={"c": {"block": Locked}}).run(supervised=True)


def test_an_option_of_another_study_is_refused(project):
    experiment = Experiment.load(project / "lag.toml")
    with pytest.raises(InputError, match='no option "verify"'):
        run_sweep(experiment, {LEVEL: [1]}, verify=True)
    with pytest.raises(InputError, match='Did you mean "fidelity"'):
        experiment.run(fidelty="switched")


def test_the_version_is_shown(cli):
    assert cli("--version").stdout == f"fmuloop {fmuloop.__version__}\n"
