"""A real scheduler and two worker processes, on loopback. The workers have a cache of their own."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from rigs import driven, mixer, plant

from fmuloop import Experiment, InputError, run_sweep, tune
from fmuloop._support.files import cache_root
from fmuloop.simulation.master.entry import master_loop

LEVEL = "controllers.c.parameters.level"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, home):
        self.cache, self.diary, self.processes = home / "cache", home / "diary", []
        master_loop()
        self.cache.mkdir()
        (self.cache / "native").symlink_to(cache_root() / "native")  # spares compiling the master again
        self._environment = {
            "FMULOOP_CACHE": str(self.cache),
            "FMULOOP_NO_INSTALL": "1",
            "PATH": "",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "DIARY": str(self.diary),
            "HOME": str(home),
        }
        self._home = home

    def start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *LOOPBACK]
        self.processes.append(
            subprocess.Popen(command, cwd=self._home, env=self._environment, stderr=subprocess.DEVNULL)
        )

    def everything(self):
        own = [psutil.Process(process.pid) for process in self.processes]
        return [*own, *(child for process in own for child in process.children(recursive=True))]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    cluster, file = Cluster(home), home / "scheduler.json"
    try:
        cluster.start("scheduler", "--port", "0", "--scheduler-file", str(file))
        while not (file.exists() and file.read_text().endswith("}")):
            assert cluster.processes[0].poll() is None
            time.sleep(0.05)
        cluster.address = json.loads(file.read_text())["address"]
        cluster.start("worker", cluster.address, "--nworkers", "2", "--nthreads", "1")
        yield cluster
    finally:
        for process in cluster.everything():
            process.kill()


def test_workers_with_no_openmodelica_get_every_file_and_the_same_results(project, cli, cluster):
    (project / "offset.txt").write_text("0.5")
    (project / "drive.csv").write_text("time,w\n0,1\n1,3\n")
    extra = {"signals.w": {"file": str(project / "drive.csv"), "column": "w"}, "connections.p.w": "w"}
    extra["metrics.other"] = {"kind": "max", "signal": "p.other"}
    experiment, vary = Experiment.load(project / "lag.toml"), {LEVEL: "1:2:40"}
    for name, where in {"here": {}, "there": {"scheduler": cluster.address}}.items():
        sweep = run_sweep(experiment, vary, set=extra, traces=True, out=project / name, report=False, **where)
    assert (sweep.cases.top[0], sweep.cases.other[0]) == pytest.approx((1.5 * 0.6321206, 3))
    for file in ("cases.csv", "traces/39.parquet"):
        assert (project / "here" / file).read_bytes() == (project / "there" / file).read_bytes()
    assert not {"builds", "fmus"} & {each.name for each in cluster.cache.iterdir()}
    listening = [
        each
        for process in cluster.everything()
        for each in process.net_connections()
        if each.status == "LISTEN"
    ]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_a_crash_or_a_hang_on_the_cluster_costs_one_case(project, cli, cluster):
    done = cli(
        *(
            "sweep",
            "lag.toml",
            "--set",
            "controllers.c.block=source.py:Troubled",
            "--vary",
            f"{LEVEL}=1,-1,-2,2",
        ),
        *("--scheduler", cluster.address, "--timeout", 1, "--out", "out", "--no-report"),
    )
    assert done.returncode == 1, done.stderr
    table = pd.read_csv(project / "out/cases.csv")
    assert list(table.status) == ["ok", "failed", "failed", "ok"]
    assert "crashed" in table.message[1]
    assert "hung" in table.message[2]
    files = {Path(line.split(maxsplit=1)[1]) for line in cluster.diary.read_text().splitlines()}
    assert [file.is_relative_to(cluster.cache) for file in files] == [True]


def test_a_class_from_python_and_a_library_plant_travel_too(cluster):
    experiment = driven(
        plant(),
        controllers={"c": mixer()},
        metrics={"miss": {"kind": "peak_deviation", "signal": "c.y", "target": 2, "window": [0.9, 1]}},
    )
    vary = {"controllers.c.parameters.slope": "0:5"}
    here, there = (
        tune(experiment, vary, cost="miss", budget=16, **where)
        for where in ({}, {"scheduler": cluster.address})
    )
    assert here.record == there.record

    pmsm = Experiment.load("pmsm_foc")
    cases = run_sweep(pmsm, {"fidelity": ["averaged", "switched"]}, scheduler=cluster.address).cases
    assert cases.load_dip[1] == pmsm.run(fidelity="switched").metrics["load_dip"]


def test_an_address_with_no_scheduler_is_named(project, monkeypatch):
    monkeypatch.setattr("fmuloop.studies.runner.executors.cluster.SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            run_sweep(Experiment.load(project / "lag.toml"), {LEVEL: [1]}, scheduler=address)


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1", 8786])
def test_what_is_no_address_is_refused_without_connecting(project, monkeypatch, address):
    monkeypatch.setattr("distributed.Client.start", lambda *_, **__: pytest.fail("it tried to connect"))
    with pytest.raises(InputError, match="not the address"):
        run_sweep(Experiment.load(project / "lag.toml"), {LEVEL: [1]}, scheduler=address)
