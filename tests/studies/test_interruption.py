"""Ctrl-C, wherever it lands. benchmarks/interrupt.py times it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid

import pandas as pd
import pytest
from fmi.probe import write_probe
from rigs import driven, plant

from fmuloop import Block, Experiment, Output, Results, RunError, RunFailedError
from fmuloop._support.native.loader import object_code
from fmuloop.metrics import declared
from fmuloop.results import folder, writers

BLOCKS = """
import pathlib, signal, time
from fmuloop import Block, Output

class Clock(Block):
    y: Output

    def step(self, t, dt):
        self.y = t

class Sleeper(Clock):
    def step(self, t, dt):
        self.y = t
        if t >= 3:
            pathlib.Path("ready").touch()
            time.sleep(1000)

class SlowToSetUp(Clock):
    def setup(self):
        pathlib.Path("ready").touch()
        time.sleep(1000)

class Deaf(Clock):
    def setup(self):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pass
"""


@pytest.fixture(autouse=True)
def hearing():
    """A shell starts a background job with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def interrupt(tmp_path):
    """Run a command until the file `ready` appears, press Ctrl-C, and return what it said."""
    (tmp_path / "blocks.py").write_text(BLOCKS)
    (tmp_path / "clock.toml").write_text(
        'stop_time = 9\nsample_time = 1\ncontrollers.c.block = "blocks.py:Clock"'
    )

    def run(*arguments, ready="ready", press=os.killpg):
        command = [sys.executable, "-P", "-m", "fmuloop", "run", *arguments, "--out", "out"]
        process = subprocess.Popen(
            command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        while process.poll() is None and not (tmp_path / ready).exists():
            time.sleep(0.02)
        press(process.pid, signal.SIGINT)
        _, said = process.communicate(timeout=60)
        assert (process.returncode, "Traceback" in said) == (130, False), said
        return said

    return run


def stored(tmp_path):
    return Results.load(tmp_path / "out")["default"]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_every_row_so_far_is_kept_once(interrupt, tmp_path, format):
    times = ["--set=stop_time=9e5", "--set=sample_time=1e-4", "--set=record_interval=1e-2"]
    interrupt("clock.toml", *times, "--format", format, ready=f"out/.fmuloop-partial/default.{format}")
    result = stored(tmp_path)
    assert result.status == "interrupted"
    assert result.summary.rows > 0
    assert result.signals["c.y"].tolist() == [row / 100 for row in range(result.summary.rows)]


@pytest.mark.parametrize("press", [os.killpg, os.kill], ids=["terminal", "kill"])
@pytest.mark.parametrize("engine", ["auto", "python"])
def test_a_step_that_does_not_return_keeps_the_rows_before_it(interrupt, tmp_path, engine, press):
    interrupt("clock.toml", "--set=controllers.c.block=blocks.py:Sleeper", "--engine", engine, press=press)
    assert stored(tmp_path).signals["c.y"].tolist() == [0, 1, 2]


def test_an_fmu_that_hangs_is_named_and_keeps_the_rows_before_it(interrupt, tmp_path):
    write_probe(tmp_path / "p.fmu", interfaces=["CoSimulation"])
    said = interrupt("p.fmu", "--set=plants.plant.parameters.quirk=hangs", ready="hanging")
    assert "(p.fmu) was interrupted at t = 0.25 s" in said
    assert stored(tmp_path).signals.index.tolist() == [0, 0.25]


def test_before_the_first_row_it_leaves_the_earlier_result(interrupt, cli, tmp_path):
    assert cli("run", "clock.toml", "--out", "out", "--no-report").returncode == 0
    interrupt("clock.toml", "--set=controllers.c.block=blocks.py:SlowToSetUp")
    assert (stored(tmp_path).status, len(stored(tmp_path).signals)) == ("ok", 10)


def test_it_counts_even_if_a_library_swallows_it(interrupt, cli, tmp_path):
    two_runs = ["--set=variants.a={}", "--set=variants.b={}"]  # which the command itself sets up first
    done = cli("run", "clock.toml", "--set=controllers.c.block=blocks.py:Deaf", *two_runs)
    assert done.returncode == 130
    assert not (tmp_path / "results/clock").exists()


def press_soon():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()


@pytest.mark.parametrize("command", ["export pmsm_foc --controller foc", "build Lag.mo --class Lag"])
def test_a_swallowed_press_stops_a_build_before_it_begins(tmp_path, command):
    (tmp_path / "Lag.mo").write_text(f"// {tmp_path}\nmodel Lag Real x; equation der(x) = 1; end Lag;")
    program = f"""
import contextlib, signal, sys
from fmuloop.cli import app

def swallow_then_run(run=app._run_command):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    run()

sys.argv[1:], app._run_command = {[*command.split(), "--out=made.fmu"]}, swallow_then_run
app.main()
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 130
    assert not (tmp_path / "made.fmu").exists()


def test_it_reaches_into_a_sample_of_a_billion_pwm_periods():
    switched = plant(options={"modulator": {"duty": "u"}}, pwm_frequency=1e6)
    with driven(switched, 2000, 1000, inputs={"duty": 0.4}).start() as run:
        press_soon()
        with pytest.raises(KeyboardInterrupt):
            run.advance()
        assert run.result().signals.index.tolist() == [0]
        with pytest.raises(RunError, match="interrupted halfway"):
            run.advance()


def test_a_compilation_is_left_to_finish_for_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path))
    may_finish, key = threading.Event(), uuid.uuid4().hex

    def build():
        os.kill(os.getpid(), signal.SIGINT)
        may_finish.wait()
        return b"code"

    with pytest.raises(KeyboardInterrupt):
        object_code(key, build)
    may_finish.set()
    assert object_code(key, lambda: b"built twice") == b"code"


class Clock(Block):
    presses: bool = False
    y: Output

    def setup(self):
        if self.presses:
            signal.raise_signal(signal.SIGINT)

    def step(self, t, dt):
        self.y = t


def clock(**keys):
    return Experiment(stop_time=3, sample_time=1, controllers={"c": {"block": Clock}}, **keys)


def pressing_before(function):
    def pressed(*arguments):
        signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    return pressed


def test_between_two_runs_it_keeps_the_first():
    variants = {"first": {}, "second": {"controllers.c.parameters.presses": True}, "third": {}}
    results = clock(variants=variants).run_all()
    assert {name: (run.status, len(run.signals)) for name, run in results.items()} == {
        "first": ("ok", 4),
        "second": ("interrupted", 0),
    }


@pytest.mark.parametrize(("owner", "name"), [(declared, "measure"), (writers.RowWriter, "close")])
@pytest.mark.parametrize("format", ["parquet", "mat"])
def test_after_the_last_row_it_keeps_them_all(tmp_path, monkeypatch, owner, name, format):
    monkeypatch.setattr(owner, name, pressing_before(getattr(owner, name)))
    with pytest.raises(KeyboardInterrupt):
        clock().run(out=tmp_path / "out", format=format)
    result = stored(tmp_path)
    assert (result.summary.file, result.signals["c.y"].tolist()) == (f"default.{format}", [0, 1, 2, 3])


def test_rows_that_would_take_long_to_convert_stay_as_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "MAX_BYTES_CONVERTED_QUICKLY", 0)
    monkeypatch.setattr(declared, "measure", pressing_before(declared.measure))
    with pytest.raises(KeyboardInterrupt, match=r"left in default\.mat\.parquet"):
        clock().run(out=tmp_path / "out", format="mat")
    assert pd.read_parquet(tmp_path / "out/default.mat.parquet")["c.y"].tolist() == [0, 1, 2, 3]
    assert not (tmp_path / "out/default.mat").exists()


def test_a_folder_is_never_left_half_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_save_manifest", pressing_before(folder._save_manifest))
    with pytest.raises(KeyboardInterrupt):
        clock().run(out=tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["runs"]["default"]["rows"] == 4


def test_a_supervised_run_needs_no_folder(tmp_path):
    table = {"fmu": write_probe(tmp_path / "p.fmu"), "interface": "co_simulation"}
    with pytest.raises(RunFailedError, match=r"p\.fmu\) crashed .* t = 0\.1 s") as failure:
        driven(table | {"parameters": {"quirk": "crashes"}}).run(supervised=True)
    assert failure.value.result.signals.index.tolist() == [0]
