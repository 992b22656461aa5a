"""Running a case again at a tighter tolerance and with shorter steps, to see how far its result moves."""

import tempfile
from dataclasses import replace
from pathlib import Path

from fmuloop.blocks.program import Engine
from fmuloop.description.experiment import MIN_TOLERANCE
from fmuloop.description.overrides import Document, overridden
from fmuloop.results.differences import signal_differences
from fmuloop.results.run import StoredRun
from fmuloop.results.summary import MetricShift, SignalShift, Verification
from fmuloop.simulation import heartbeat
from fmuloop.simulation.solvers import longest_blind_step
from fmuloop.studies.runner.case import Case
from fmuloop.studies.runner.execution import Execution, run_case
from fmuloop.studies.runner.interruption import CtrlC

TIGHTER_BY = 1e-3
SHORTER_BY = 7.3  # not whole, so that the steps also meet other phases of a periodic forcing


def _with_shorter_steps(case: Case, engine: Engine) -> Document:
    """A step limit also turns the exponential step off, and makes a co-simulation FMU take shorter steps."""
    plan = case.plan(engine)
    usual = longest_blind_step(plan.duration, plan.description.tolerance)
    limits = {
        f"plants.{plant.name}.max_step": min(plant.max_step or usual, plan.sample_time) / SHORTER_BY
        for plant in plan.plants
    }
    return overridden(case.document, limits)


def verify(run: StoredRun, case: Case, engine: Engine, folder: Path | None) -> None:
    """Notes the outcome in the summary of `run`. The second run's rows stay in `folder` meanwhile."""
    tolerance = max(case.description().tolerance * TIGHTER_BY, MIN_TOLERANCE)
    tight_case = replace(case, document=_with_shorter_steps(case, engine) | {"tolerance": tolerance})
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tight = run_case(Execution(tight_case, engine, folder and Path(scratch, "tight.parquet")))
        if tight.summary.status != "ok":
            run.summary.status = tight.summary.status
            run.summary.message = f"At the tolerance {tolerance:g}: {tight.summary.message}"
            return
        ctrl_c = CtrlC(heartbeat.current())
        with ctrl_c.handled(), ctrl_c.allowed():
            differences = signal_differences(run, tight)
    run.summary.verification = Verification(
        tolerance=tolerance,
        signals={
            name: SignalShift(difference=each.max, peak=each.peak) for name, each in differences.items()
        },
        metrics={
            name: MetricShift(value=value, tight=tight.summary.metrics[name])
            for name, value in run.summary.metrics.items()
        },
    )
