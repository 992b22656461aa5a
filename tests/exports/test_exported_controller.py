import importlib
import math
import pkgutil
import re
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import fmuloop_controllers
from fmuloop import Array, Block, Input, InputError, Output, RunError, State, field
from fmuloop.blocks.program import BlockProgram
from fmuloop.exports.controller import export_controller

PERIOD = 1e-4


class Summer(Block):
    """Adds up its input <&> "exactly"."""

    gain: float = field(2.0, "A/V", "Gain\x01 */ %s", above=0, max=100)
    width: float = 1.0
    ceiling: float = math.inf
    sign: Literal["plus", "minus"] = "plus"
    u: Input = field(unit="V")
    divisor: Input = 1.0
    enabled: Input[bool] = True
    y: Output = field(-1.0, "A")
    time: Output
    count: Output[int]
    odd: Output[bool]
    total: State
    phi: State[Array] = field(shape=2)

    def setup(self):
        self.centres = np.array([0.0, self.width])

    def step(self, t, dt):
        self.u /= self.divisor
        if self.enabled:
            self.total += self.u if self.sign == "plus" else -self.u
        self.y = np.clip(self.gain * self.total, -self.ceiling, self.ceiling)
        self.phi = np.exp(-((self.u - self.centres) ** 2))
        self.count += 1
        self.odd, self.time = self.count % 2, t


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("导出 folder")
    paths = {
        (version, delay): folder / f"summer{version}_{delay}.fmu" for version in (2, 3) for delay in (0, 2)
    }
    for (version, delay), path in paths.items():
        options = {"sample_time": PERIOD, "delay": delay, "path": path, "fmi_version": version}
        export_controller(Summer, {"gain": 3}, name="1 summer", **options)
        fmpy.extract(path, path.with_suffix(""))
    return paths


class Importer:
    def __init__(self, path):
        description = fmpy.read_model_description(path)
        self.variables = {variable.name: variable for variable in description.modelVariables}
        self.is_2 = description.fmiVersion == "2.0"
        self.fmu = fmpy.instantiate_fmu(str(path.with_suffix("")), description, logger=lambda *entry: None)

    def __getitem__(self, name):
        variable = self.variables[name]
        return getattr(self.fmu, f"get{variable.type}")([variable.valueReference])[0]

    def __setitem__(self, name, value):
        variable = self.variables[name]
        getattr(self.fmu, f"set{variable.type}")([variable.valueReference], [value])

    def start(self, time=0.0):
        if self.is_2:
            self.fmu.setupExperiment(startTime=time)
        self.fmu.enterInitializationMode(**({} if self.is_2 else {"startTime": time}))
        self.fmu.exitInitializationMode()


@contextmanager
def imported(path):
    importer = Importer(path)
    try:
        yield importer
    finally:
        importer.fmu.freeInstance()


both_versions = pytest.mark.parametrize("version", [2, 3])


def test_every_export_passes_validation(exports):
    assert [validate_fmu(str(path)) for path in exports.values()] == [[]] * 4


@both_versions
def test_the_description_carries_ports_units_and_what_can_be_set(exports, version):
    description = fmpy.read_model_description(exports[version, 2])
    variables = {variable.name: variable for variable in description.modelVariables}
    causalities = {
        "u": "input",
        "y": "output",
        "phi[1]": "local",
        "gain": "parameter",
        "width": "calculatedParameter",
    }
    assert {name: variables[name].causality for name in causalities} == causalities
    assert (variables["gain"].unit, float(variables["gain"].start), float(variables["gain"].max)) == (
        "A/V",
        3,
        100,
    )
    assert (float(variables["fmuloop.sample_time"].start), int(variables["fmuloop.delay"].start)) == (
        PERIOD,
        2,
    )
    assert description.generationTool.startswith("fmuloop")
    assert description.description == Summer.__doc__
    assert description.outputs[0].dependencies == []
    assert fmpy.read_model_description(exports[version, 0]).outputs[0].dependencies is None


def test_the_binary_needs_only_the_c_library_and_names_no_local_path(exports):
    [binary] = exports[2, 0].with_suffix("").rglob("*.so")
    content = binary.read_bytes()
    assert set(re.findall(rb"lib\w+\.so", content)) == {b"libc.so", b"libm.so"}
    for folder in (Path(__file__).parents[2], exports[2, 0].parents[1]):
        assert bytes(folder) not in content


@both_versions
@settings(max_examples=40)
@given(
    delay=st.integers(0, 3),
    start=st.sampled_from([0.0, 0.3]),
    steps=st.lists(st.tuples(st.integers(1, 13), st.integers(-5, 5), st.booleans()), min_size=1, max_size=12),
)
def test_any_communication_steps_give_the_sampled_and_delayed_outputs(exports, version, delay, start, steps):
    """Steps are in quarters of a sample, and the importer sums its time, as importers do."""
    with imported(exports[version, 2]) as importer:
        importer["fmuloop.delay"] = delay
        importer["divisor"] = 2.0
        importer.start(start)
        time, quarter, outputs = start, 0, []
        for length, u, reads_first in steps:
            if reads_first:
                importer["total"]
            importer["u"] = u
            latest = quarter // 4
            while 4 * len(outputs) < quarter + length:
                outputs.append((outputs or [0])[-1] + 3 * u / 2)
            assert importer["y"] == (outputs[latest - delay] if latest >= delay else -1)
            assert importer["total"] == outputs[latest] / 3
            if latest >= delay:
                assert importer["time"] == pytest.approx(start + (latest - delay) * PERIOD, abs=1e-15)
            importer.fmu.doStep(time, length * PERIOD / 4)
            time, quarter = time + length * PERIOD / 4, quarter + length


def test_no_sample_is_lost_or_doubled_in_a_long_run(exports):
    with imported(exports[2, 0]) as importer:
        importer.start()
        time = 0.0
        for _ in range(10_000):
            importer.fmu.doStep(time, 100 * PERIOD)
            time += 100 * PERIOD
        assert (importer["count"], importer["odd"], importer["time"]) == (1_000_001, True, 100)


def test_the_delay_holds_for_an_importer_that_adds_up_its_steps(exports):
    """From t = 65,536 s, each sum is rounded in the same direction, by 4e-12 s."""
    with imported(exports[2, 2]) as importer:
        importer.fmu.setupExperiment(startTime=(time := 65_536.0))
        importer.fmu.enterInitializationMode()
        importer.fmu.exitInitializationMode()
        for steps in range(1, 5001):
            importer.fmu.doStep(time, PERIOD)
            time += PERIOD
            assert importer["count"] == max(steps - 1, 0)


@both_versions
def test_fmpy_simulates_it_with_other_parameters(exports, version):
    values = {"gain": 0.5, "sign": 1, "u": 2.0, "total": 100.0}
    result = fmpy.simulate_fmu(
        exports[version, 0], stop_time=0.01, output_interval=1e-3, start_values=values, output=["y", "phi[1]"]
    )
    assert result["y"].tolist() == [0.5 * (100 - 2 * (10 * row + 1)) for row in range(11)]
    assert result["phi[1]"][-1] == pytest.approx(math.exp(-1))


@both_versions
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gain", 0.0),
        ("gain", math.nan),
        ("sign", 2),
        ("width", 2.0),
        ("y", 0.0),
        ("fmuloop.sample_time", 1e-3),
    ],
)
def test_a_value_that_would_be_wrong_or_in_vain_is_refused(exports, version, name, value):
    with imported(exports[version, 0]) as importer, pytest.raises(FMICallException):
        importer[name] = value


@both_versions
def test_states_restore_and_instances_reset_and_stay_apart(exports, version):
    with imported(exports[version, 2]) as first, imported(exports[version, 2]) as second:
        state = "FMUstate" if version == 2 else "FMUState"
        first.start()
        second.start()
        first["u"] = 1.0
        first.fmu.doStep(0.0, 5 * PERIOD)
        saved = getattr(first.fmu, f"get{state}")()
        first["gain"] = 10.0
        first.fmu.doStep(5 * PERIOD, 5 * PERIOD)
        assert (first["y"], second["y"]) == (90, -1)
        getattr(first.fmu, f"set{state}")(saved)
        assert (first["y"], first["gain"]) == (12, 3)

        deserialise = second.fmu.deSerializeFMUstate if version == 2 else second.fmu.deserializeFMUState
        serialised = getattr(first.fmu, f"serialize{state}")(saved)
        getattr(second.fmu, f"set{state}")(deserialise(serialised))
        second.fmu.doStep(5 * PERIOD, PERIOD)
        assert second["y"] == 15
        with pytest.raises(FMICallException):
            deserialise(serialised[:-8])

        first.fmu.reset()
        first.start()
        assert (first["y"], first["total"]) == (-1, 0)


@both_versions
def test_an_exception_fails_the_step_but_not_a_read_before_the_inputs_are_set(exports, version):
    with imported(exports[version, 0]) as importer:
        importer["divisor"] = 0.0
        importer.start()
        assert importer["y"] == -1
        with pytest.raises(FMICallException):
            importer.fmu.doStep(0.0, PERIOD)


def test_libcosim_runs_it(exports):
    script = """
import sys
from libcosimpy.CosimExecution import CosimExecution
from libcosimpy.CosimObserver import CosimObserver
from libcosimpy.CosimSlave import CosimLocalSlave
execution = CosimExecution.from_step_size(250_000)
slave = execution.add_local_slave(CosimLocalSlave(sys.argv[1], "controller"))
references = {each.name.decode(): each.reference for each in execution.slave_variables(slave)}
execution.real_initial_value(slave, references["u"], 1.0)
observer = CosimObserver.create_last_value()
execution.add_observer(observer)
for _ in range(4):
    execution.step(1)
    print("y =", observer.last_real_values(slave, [references["y"]])[0])
"""
    finished = subprocess.run([sys.executable, "-c", script, exports[2, 2]], capture_output=True, text=True)
    # The latest samples are numbers 2, 5, 7 and 10, and each shows the sum from two samples before.
    assert re.findall(r"^y = (.*)", finished.stdout, re.MULTILINE) == ["3.0", "12.0", "18.0", "27.0"], (
        finished.stderr
    )


class Scientific(Block):
    y: Output

    def step(self, t, dt):
        self.y = special.j0(t)


class Decomposing(Block):
    y: Output

    def step(self, t, dt):
        self.y = math.frexp(t)[0]


@pytest.mark.parametrize(
    ("block_class", "line"), [(Scientific, "special.j0(t)"), (Decomposing, "math.frexp(t)")]
)
def test_a_block_that_needs_python_or_numba_is_refused_with_its_line(block_class, line, tmp_path):
    with pytest.raises(InputError, match=rf"test_exported_controller.py:\d+: `self.y = {re.escape(line)}"):
        export_controller(block_class, {}, name="c", sample_time=PERIOD, delay=0, path=tmp_path / "c.fmu")
    assert not list(tmp_path.iterdir())


def test_an_fmu_that_differs_from_its_block_is_not_written(tmp_path, monkeypatch):
    class Idle(Block):
        def step(self, t, dt):
            pass

    wrong = BlockProgram(Idle, {}, name="idle", sample_time=PERIOD).standalone_code()
    monkeypatch.setattr(BlockProgram, "standalone_code", lambda self: wrong)
    (tmp_path / "c.fmu").write_text("earlier")
    with pytest.raises(RunError, match="differs from its block"):
        export_controller(Summer, {}, name="c", sample_time=PERIOD, delay=0, path=tmp_path / "c.fmu")
    assert (tmp_path / "c.fmu").read_text() == "earlier"


def library_controllers():
    names = (module.name for module in pkgutil.iter_modules(fmuloop_controllers.__path__))
    modules = [importlib.import_module(f"fmuloop_controllers.{name}") for name in names]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Block) and value.__module__ == module.__name__
        if value.step is not Block.step and not value.__abstractmethods__
    ]


@pytest.mark.parametrize("block_class", library_controllers())
def test_every_controller_of_the_library_exports(block_class, tmp_path):
    path = tmp_path / "controller.fmu"
    export_controller(block_class, {}, name="controller", sample_time=PERIOD, delay=1, path=path)
    assert validate_fmu(str(path)) == []
    assert len(zipfile.ZipFile(path).namelist()) == 2
