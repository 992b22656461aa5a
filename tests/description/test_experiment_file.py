import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop import Experiment, InputError
from fmuloop.description.overrides import overridden, parse_value

CONTROLLER = """
from fmuloop import Block, Input, Output, field

class Gain(Block):
    kp: float = field(1.0, min=0)
    speed: Input = field(unit="rad/s")
    torque: Output = field(unit="N.m")

    def step(self, t, dt):
        self.torque = self.kp * self.speed
"""

FILE = """\
title = "转速"
stop_time = 0.002
sample_time = 1e-3

[plants.motor]
model = "pmsm"
parameters = { Rs = 0.2 }

[controllers.brake]
block = "control.py:Gain"
parameters = { kp = 2 }

[signals]
reference = { steps = [[0, 1], [0.001, "60 rpm"]] }

[connections]
"brake.speed" = "reference"
"motor.load_torque" = "brake.torque"
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "control.py").write_text(CONTROLLER)

    def write_and_load(text=FILE, encoding="utf-8"):
        (folder / "speed.toml").write_bytes(text.encode(encoding))
        return Experiment.load(folder / "speed.toml")

    return write_and_load


def torques(experiment, **choice):
    return experiment.run(**choice).signals["brake.torque"].round(4).tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stop_time", "stop_tim", r'stop_tim: there is no such key. Did you mean "stop_time"'),
        ("model =", "modle =", r'plants.motor.modle: there is no such key. Did you mean "model"'),
        ("Rs =", "Rss =", r'plants.motor.parameters.Rss: pmsm has no such parameter. Did you mean "Rs"'),
        ("kp =", "kpp =", r'controllers.brake.parameters.kpp: .*Did you mean "kp"'),
        ("kp = 2", "kp = -2", r"controllers.brake.parameters.kp: "),
        ('"pmsm"', '"pmsn"', r'plants.motor.model: .*Did you mean "pmsm"'),
        ('"pmsm"', '"pmsm"\nfidelity = "switch"', r'plants.motor.fidelity: .*Did you mean "switched"'),
        (":Gain", ":Gian", r'controllers.brake.block: .*Did you mean "Gain"'),
        ("load_torque", "load_torqe", r'connections.motor.load_torqe: .*Did you mean "load_torque"'),
        ('= "reference"', '= "referenc"', r'connections.brake.speed: .*Did you mean "reference"'),
        ("Rs = 0.2", 'Rs = "2 mH"', r"plants.motor.parameters.Rs: .*mH cannot be converted to Ohm"),
        ("60 rpm", "60 V", r"signals.reference: .*V cannot be converted to rad/s"),
        ('= "reference"', '= "motor.torque"', r"connections.brake.speed: .*cannot be converted"),
        ('"brake.torque"\n', '"brake.torque"\n"brake.speed" = "motor.speed"', r"(?s)line 19: .*driven twice"),
        ('"brake.torque"\n', '"brake.torque"\nbrake.speed = "motor.speed"', r'"brake.speed" is given twice'),
        ('= "reference"', '= ["reference", "motor.speed"]', r"connections.brake.speed: .*driven twice"),
        ('"brake.speed" = "reference"', "", r"connections: brake.speed has no source"),
        ('"motor.load_torque" = "brake.torque"', '"brake.torque" = "motor.load_torque"', r"is not an input"),
        (
            'Gain"',
            'Gain"\nsample_time = 3.14159e-3',
            r"brake.sample_time: .*fits no common tick.*such as 0.003",
        ),
        ('Gain"', 'Gain"\ndelay = 0.5', r"controllers.brake.delay: a delay is a whole number of samples"),
        ("0.002", "1e9", r"stop_time: .*limit"),
        ("0.002", "1e6", r"stop_time: .*limit"),
        ("0.002", "0", r"stop_time: 0 s is not after the start"),
        ("0.002", "0,002", r"(?s)line 2: .*decimal point"),
        ("1e-3", "nan", r"sample_time: nan is not a finite number"),
        ("1e-3", '"1 kHz"', r'sample_time: .*write the period, "0.001 s"'),
        ("[0.001,", "[-1,", r"signals.reference: time runs backwards"),
        ("steps", "step", r'signals.reference.step: .*Did you mean "steps"'),
        ("plants.motor", 'plants."my-motor"', r"plants.my-motor: a name may hold"),
        ("reference = {", "motor = {", r"plants.motor has this name already"),
        ("title", 'record = ["motor.sped"]\ntitle', r'record: .*Did you mean "speed"'),
        ("title", "format_version = 2\ntitle", r"needs a newer fmuloop"),
        ("= 0.002", "=\xa00.002", r"(?s)line 2: .*no-break space"),
        ("Rs = 0.2", "Rs = true", r"parameters.Rs: expected a finite number"),
        ('= "reference"', "= 3", r"connections.brake.speed: .*under \[signals\]"),
        ("control.py", "lib\\control.py", r"(?s)line 10: .*Windows path"),
    ],
)
def test_a_mistake_gets_one_message_that_says_where(load, old, new, message):
    assert old in FILE
    with pytest.raises(InputError, match=r"^speed.toml: ") as error:
        load(FILE.replace(old, new, 1)).run()
    error.match(message)


def test_a_file_from_windows_gives_the_same_result(load):
    assert torques(load(FILE.replace("\n", "\r\n"), "utf-8-sig")) == torques(load()) == [2, 12.5664, 12.5664]


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_named_as_the_cause(load, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        load(FILE, encoding)


RUNS = """
[scenarios.slow]
[scenarios.fast]
"signals.reference" = 10
"controllers.brake.parameters.kp" = 5
[variants.base]
[variants.soft]
controllers.brake.parameters.kp = 0.5
"""


def test_overrides_apply_in_the_order_scenario_variant_set(load):
    experiment = load(FILE + RUNS)
    firsts = {name: run.signals["brake.torque"].iloc[0] for name, run in experiment.run_all().items()}
    assert firsts == {"slow-base": 2, "slow-soft": 0.5, "fast-base": 50, "fast-soft": 5}
    changes = {"controllers.brake.parameters.kp": 3}
    assert torques(experiment, scenario="fast", variant="soft", set=changes) == [30] * 3
    with pytest.raises(InputError, match="several runs"):
        experiment.run()
    with pytest.raises(InputError, match='Did you mean "soft"'):
        experiment.run(scenario="fast", variant="sof")


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("signals.refrence", "reference"),
        ("controllers.break.parameters.kp", "brake"),
        ("stoptime", "stop_time"),
    ],
)
def test_a_misspelt_override_is_refused(load, path, meant):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        load().run(set={path: 1})


def test_an_override_reaches_into_lists_and_keys_with_dots(load):
    assert torques(load(), set={"signals.reference.steps.1.1": 4}) == [2, 8, 8]
    assert torques(load(), set={"signals.reference.ramp": [[0, 0], [0.002, 2]]}) == [0, 2, 4]
    assert load().run(set={"connections.motor.load_torque": False}).signals["motor.load_torque"].max() == 0


def test_a_file_may_build_on_another_in_another_folder(load, tmp_path):
    base = load().path.as_posix()
    (tmp_path / "stiff.toml").write_text(f'base = "{base}"\n"controllers.brake.parameters.kp" = 7')
    assert torques(Experiment.load(tmp_path / "stiff.toml"))[0] == 7


def test_values_on_the_command_line_need_no_quotes():
    texts = ["1e-4", ".5", "500 rpm", "true", "[1, 2]", '"7"']
    assert [parse_value(text) for text in texts] == [1e-4, 0.5, "500 rpm", True, [1, 2], "7"]


def leaves(table, above=()):
    for key, value in table.items():
        yield ".".join((*above, key))
        if isinstance(value, dict):
            yield from leaves(value, (*above, key))


PATHS = [
    *leaves(tomllib.loads(FILE)),
    *(
        "record",
        "record_fine",
        "record_interval",
        "tolerance",
        "start_time",
        "variants",
        "sensors",
        "metrics",
    ),
    *("controllers.brake.delay", "controllers.brake.sample_time", "plants.motor.fmu", "plants.motor.levels"),
    *(
        "plants.motor.parameters.pwm_frequency",
        "plants.motor.parameters.pole_pairs",
        "plants.motor.modulator",
    ),
]
SCALARS = st.sampled_from([0, -1, 2, 0.5, 1e300, float("inf"), True, "", "x", "3 V", "1 ms", "motor.speed"])
JUNK = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "steps"]), inner),
)


@settings(max_examples=600)
@given(st.sampled_from(PATHS), JUNK)
def test_any_value_anywhere_gives_a_plan_or_a_message(load, path, value):
    text = tomli_w.dumps(overridden(tomllib.loads(FILE), {path: value}))
    try:
        plans = [case.plan("auto") for case in load(text).cases()]
    except InputError as error:
        assert str(error).startswith("speed.toml")
    else:
        assert all(plan.stop > plan.start for plan in plans)
