"""Result folders made from closed forms, so that the report is tested without simulating."""

import math

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fmuloop.description.metrics import Metric
from fmuloop.metrics.declared import evaluators_for, measure
from fmuloop.results.folder import save_summary
from fmuloop.results.rows import MemoryRows
from fmuloop.results.summary import Column, ComponentSummary, Parameter, RunSummary, Summary

RPM = math.tau / 60
TIME = np.arange(5001) * 1e-4
MARKUP = '<img src=x onerror="window.ran=1"></script><b>$x_1$ & 转速</b>'
STEP = {"signal": "motor.speed", "target": "reference", "window": [0.05, "end"]}
METRICS = {
    "settling": {
        "kind": "settling_time",
        "unit": "ms",
        "max": {"fast": 50},
        "published": {"fast": 40, "slow": 60},
    }
    | STEP,
    "thd": {"kind": "thd", "signal": "motor.i_a", "window": [0.4, 0.5], "description": "current THD"},
}
COLUMNS = {
    "reference": Column(role="signal", unit="rad/s"),
    "motor.speed": Column(role="output", unit="rad/s"),
    **{f"motor.i_{phase}": Column(role="output", unit="A") for phase in "abc"},
    "control.duty": Column(role="output"),
    **{f"control.w[{index}]": Column(role="state") for index in range(12)},
}


def make_run(scenario, variant, tau, *, time=TIME, report=None, level="averaged", pwm=None, **summary):
    """A first-order start to 500 r/min at 50 ms. Its currents have 4 % of fifth harmonic."""
    progress = 1 - np.exp(-np.maximum(time - 0.05, 0) / tau)
    angles = {phase: math.tau * (49.7 * time - index / 3) for index, phase in enumerate("abc")}
    ripple = 0.5 * np.sin(math.tau * pwm * time) if pwm else 0
    table = {
        "time": time,
        "reference": 500 * RPM * (time >= 0.05),
        "motor.speed": 500 * RPM * progress,
        **{
            f"motor.i_{k}": 5 * np.cos(angle) + 0.2 * np.cos(5 * angle) + ripple
            for k, angle in angles.items()
        },
        "control.duty": 0.5 + progress / 4,
        **{f"control.w[{index}]": index * progress for index in range(12)},
    }
    metrics = {name: Metric.model_validate(keys) for name, keys in METRICS.items()}
    components = {
        "motor": ComponentSummary(
            kind="plant",
            model="pmsm",
            interface="model_exchange",
            fidelity=level,
            pwm_frequency=pwm,
            documentation={"Pmsm": "A permanent-magnet machine."},
            parameters={"J": Parameter(value=0.001, unit="kg.m2", description="Inertia")},
            solver={"rk4": 5000},
        ),
        "control": ComponentSummary(
            kind="controller",
            model="SpeedPI",
            interface="compiled",
            sample_time=1e-4,
            delay=1,
            documentation={"SpeedPI": f"A PI law.\n\n    u = kp e\n    e = r - y\n\n{MARKUP}"},
            parameters={"tau": Parameter(value=tau, unit="s", description=MARKUP)},
        ),
    }
    keys = {
        "status": "ok",
        "engine": "compiled",
        "scenario": scenario,
        "variant": variant,
        "fidelity": level,
        "experiment": {"metrics": METRICS, "report": report, "tolerance": 1e-6},
        "measurements": measure(
            evaluators_for(metrics, COLUMNS, scenario, variant), MemoryRows(table), scenario, variant
        ),
        "rows": len(time),
        "end_time": time[-1],
        "seconds": 0.01,
        "columns": COLUMNS,
        "components": components,
        "connections": {
            "control.reference": "reference",
            "control.speed": "motor.speed",
            "motor.duty": "control.duty",
        },
        "events": {"reference": [0.05]},
    }
    return RunSummary(**keys | summary), table


def write_folder(directory, runs, **summary):
    directory.mkdir(exist_ok=True)
    for name, (run, table) in runs.items():
        if run.rows:
            run.file = f"{name}.parquet"
            parquet.write_table(pa.table(table), directory / run.file, row_group_size=1500)
    keys = {"title": "Speed step", "command": "fmuloop run speed.toml", "versions": {"fmuloop": "0.1.0"}}
    save_summary(directory, Summary(runs={name: run for name, (run, _) in runs.items()}, **keys | summary))
    return directory


def write_study(directory, report=None, **summary):
    runs = {
        f"{scenario}-{variant}": make_run(scenario, variant, tau * scale, report=report)
        for scenario, scale in [("start", 1), ("heavy", 2)]
        for variant, tau in [("fast", 0.01), ("slow", 0.04)]
    }
    return write_folder(directory, runs, hashes={"speed.toml": "ab" * 32}, **summary)
