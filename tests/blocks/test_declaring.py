import math
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

import cloudpickle
import numpy as np
import pytest
from blocks.block_driver import Driver

from fmuloop import Array, Block, Input, InputError, Output, State, field

GUIDE = Path(__file__).parents[2] / "docs" / "controllers.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)


class Filter(Block):
    """A first-order lag."""

    corner: float = field(10.0, "rad/s", "Corner frequency", above=0)
    scale: float = 1.0
    x: Input
    y: Output

    def setup(self):
        if self.corner * self.sample_time > 100:
            raise ValueError("corner is too high for the sample time")
        self.gain = 1 - math.exp(-self.corner * self.sample_time)

    def step(self, t, dt):
        self.y += self.gain * (self.scale * self.x - self.y)


class Outer(Block):
    """Two filters."""

    speed: float = field(0.0, "rad/s", min=0, max=400)
    size: int = 2
    enabled: bool = True
    law: Literal["linear", "cubic"] = "linear"
    pole: complex = 1j
    grid: Array = field(0.5, shape=("size", 2))
    x: Input = field(unit="A")
    bias: Input = 3.0
    y: Output
    total: State
    free: Filter = Filter(corner=2.0)
    tied: Filter

    def setup(self):
        self.tied.corner = 2 * self.free.corner
        self.tied.sample_time = 4 * self.sample_time

    def step(self, t, dt):
        self.free.x = self.tied.x = self.x
        self.free.step(t, dt)
        self.tied.step(t, dt)


def run(block_class, parameters=None):
    return Driver(block_class, "python", parameters)


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_guides_examples_run(example):
    assert "assert" in example
    exec(example, {"__name__": "example"})


def test_the_guides_examples_pass_strict_type_checking(tmp_path):
    wrong = "\nSpeedPI().current = 'text'\n"
    (tmp_path / "example.py").write_text("\n".join(EXAMPLES) + wrong, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "example.py")]
    printed = subprocess.run(command, cwd=GUIDE.parents[1], capture_output=True, text=True).stdout
    [error] = [line for line in printed.splitlines() if ": error:" in line]
    assert 'expression has type "str", variable has type "float"' in error


def test_a_test_can_create_a_block_and_step_it():
    first, second = Outer(x=1.0), Outer()
    first.step(0.0, 0.5)
    assert first.free.y == pytest.approx(1 - math.exp(-2 * 0.5))
    assert first.tied.y == pytest.approx(1 - math.exp(-4 * 2.0))
    assert second.free.y == 0
    assert second.grid is not first.grid


def test_parameters_take_units_tables_and_dotted_names():
    given = {"speed": "3000 rpm", "free": {"corner": "1 Hz"}, "tied.scale": 2, "total": 7, "size": 3.0}
    block = run(Outer, given | {"pole": {"re": -1, "im": 2}})
    assert block["speed"] == pytest.approx(100 * math.pi)
    assert block["tied.corner"] == pytest.approx(4 * math.pi)
    assert (block["tied.scale"], block["total"], block["grid[2,1]"], block["pole.im"]) == (2, 7, 0.5, 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"sped": 1}, 'sped: Outer has no such parameter. Did you mean "speed"'),
        ({"free": {"cornr": 1}}, 'free.cornr: Filter has no such parameter. Did you mean "corner"'),
        ({"speed": "3 A"}, "speed: .*cannot be converted"),
        ({"speed": 401}, "speed: must be at most 400 rad/s, not 401 rad/s"),
        ({"speed": math.nan}, "speed: needs a number"),
        ({"speed": True}, "speed: needs a number"),
        ({"speed.x": 1}, "speed: needs a number"),
        ({"free.corner": 0}, "free.corner: must be above 0"),
        ({"size": 2.7}, "size: needs a whole number"),
        ({"size": -1}, "grid: its shape"),
        ({"size": 10**9}, "grid: its shape .* at most 1,000,000"),
        ({"enabled": "no"}, "enabled: needs true or false"),
        ({"law": "cubik"}, 'law: .* Did you mean "cubic"'),
        ({"grid": [[1, 2]]}, r"grid: needs the shape .*\(2, 2\), not \(1, 2\)"),
        ({"grid": [[1, 2], [3]]}, "grid: its rows differ"),
        ({"x": 1}, "x: this is an input"),
        ({"free": 1}, "free: this is a block"),
        ({"tied.corner": 1}, "tied.corner: the setup of Outer overwrites this"),
        ({"free.corner": 40}, r"tied.corner: corner is too high .*test_declaring.py:\d+: `raise ValueError"),
    ],
)
def test_a_bad_parameter_is_refused_by_its_path(parameters, message):
    with pytest.raises(InputError, match=f"^{message}"):
        run(Outer, parameters)


def test_variables_are_flattened_with_their_roles():
    variables = run(Outer).program.variables
    roles = {"x": "input", "y": "output", "total": "state", "free.y": "state", "free.corner": "parameter"}
    assert {name: variables[name].role for name in roles} == roles
    assert [variables[name].dtype for name in ("pole.re", "size", "enabled")] == [float, np.int64, bool]
    assert (variables["x"].unit, variables["x"].has_default, variables["bias"].has_default) == (
        "A",
        False,
        True,
    )
    assert "free.gain" not in variables


def test_what_setup_reads_is_not_settable():
    variables = run(Outer).program.variables
    assert {name for name, known in variables.items() if not known.settable} == {
        "size",
        "free.corner",
        "tied.corner",
    }


def test_a_variable_checks_a_value_that_is_to_be_written():
    variables = run(Outer).program.variables
    assert (variables["speed"].parse("60 rpm"), variables["law"].parse("cubic")) == (
        pytest.approx(math.tau),
        1,
    )
    with pytest.raises(InputError, match="at least 0"):
        variables["speed"].parse(-1)


def test_the_report_gets_parameters_and_docstrings():
    program = run(Outer).program
    assert program.parameters["free.corner"] == (2.0, "rad/s", "Corner frequency")
    assert program.parameters["grid"].value == [[0.5, 0.5], [0.5, 0.5]]
    assert list(program.documentation.items()) == [
        ("Outer", "Two filters."),
        ("Filter", "A first-order lag."),
    ]


def test_a_subclass_changes_a_default_and_keeps_the_rest():
    class Faster(Filter):
        corner = 20.0

    assert (Faster.corner, Filter.corner) == (20, 10)
    assert run(Faster).program.parameters["corner"] == (20.0, "rad/s", "Corner frequency")


def test_a_local_class_can_be_sent_to_another_process():
    class Local(Block):
        count: State[int] = 1
        inner: Filter = Filter(scale=3.0)

        def step(self, t, dt):
            self.count = self.count + self.inner.scale

    script = "import pickle, sys; b = pickle.load(sys.stdin.buffer)(); b.step(0.0, 0.1); print(b.count)"
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    try:
        sent = cloudpickle.dumps(Local)
    finally:
        cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    assert (
        subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True).stdout.strip() == b"4"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("kp: float\ndef step(self, t, dt): pass", "kp: B needs a value"),
        ("kp: float = 1.0", "lacks step"),
        ("def step(self): pass", r"declared as step\(self, t, dt\)"),
        ("def __init__(self): pass", "has no __init__"),
        ("kp = field(1.0)", "B.kp: needs an annotation"),
        ("name: State[str]", "B.name: states hold a float"),
        ("y: Output = field(max=1)", "B.y: only a parameter has bounds"),
        ("w: State[Array]\ndef step(self, t, dt): pass", "w: its size is unknown"),
        ("f: Filter\ndef setup(self): self.f.cornr = 1\ndef step(self, t, dt): pass", "f.cornr: .*corner"),
        ("def setup(self): self.a = self.b = Filter()\ndef step(self, t, dt): pass", "b: .*in use elsewhere"),
        ("def setup(self): self.me = self\ndef step(self, t, dt): pass", "me: .*in use elsewhere"),
    ],
)
def test_a_badly_written_block_is_refused(body, message):
    scope = dict(globals())
    with pytest.raises(InputError, match=message):
        exec("class B(Block):\n    " + body.replace("\n", "\n    "), scope)
        run(scope["B"])


def test_the_hash_covers_setup_but_not_the_parameters():
    class Other(Filter):
        def setup(self):
            self.gain = 0.5

    first, again, other = (run(*case).program.hash for case in [(Filter,), (Filter, {"scale": 2}), (Other,)])
    assert first == again != other
