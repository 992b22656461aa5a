"""Packages written by hand round the probe. With tau = 1e30 it is a source of x, or the gain `direct`."""

import math
import shutil

import pandas as pd
import pytest
from fmi.probe import description, write_probe, write_zip
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop import Experiment, InputError

BASE = "http://ssp-standard.org/SSP1/SystemStructure"
NAMESPACES = " ".join(
    f'xmlns:{prefix}="{BASE}{name}"'
    for prefix, name in {
        "ssd": "Description",
        "ssc": "Common",
        "ssv": "ParameterValues",
        "ssm": "ParameterMapping",
    }.items()
)


def parameter_set(values, units=""):
    """A value is a number, or the XML of one."""
    typed = {
        name: each if isinstance(each, str) else f'<ssv:Real value="{each}"/>'
        for name, each in values.items()
    }
    listed = "".join(f'<ssv:Parameter name="{name}">{xml}</ssv:Parameter>' for name, xml in typed.items())
    inside = f"<ssv:Parameters>{listed}</ssv:Parameters>{units}"
    return f'<ssv:ParameterSet {NAMESPACES} version="1.0" name="set">{inside}</ssv:ParameterSet>'


def binding(values=None, attributes="", mapping=""):
    inline = f"<ssd:ParameterValues>{parameter_set(values)}</ssd:ParameterValues>" if values else ""
    return f"<ssd:ParameterBinding {attributes}>{inline}{mapping}</ssd:ParameterBinding>"


def connector(name, kind, unit=None):
    typed = f'<ssc:Real unit="{unit}"/>' if unit else "<ssc:Real/>"
    return f'<ssd:Connector name="{name}" kind="{kind}">{typed}</ssd:Connector>'


def element(tag, name, attributes="", *, connectors="", bindings="", elements="", connections="", extra=""):
    parts = {
        "Connectors": connectors,
        "ParameterBindings": bindings,
        "Elements": elements,
        "Connections": connections,
    }
    inside = "".join(f"<ssd:{key}>{xml}</ssd:{key}>" for key, xml in parts.items() if xml)
    return f'<ssd:{tag} name="{name}" {attributes}>{inside}{extra}</ssd:{tag}>'


def probe(name, *bindings, attributes='source="resources/my%20probe.fmu"', connectors="", **values):
    return element(
        "Component",
        name,
        attributes,
        connectors=connectors,
        bindings=binding({"tau": 1e30} | values) + "".join(bindings),
    )


def connection(start, end, attributes="", inside=""):
    ends = ""
    for side, path in (("start", start), ("end", end)):
        owner, _, name = path.rpartition("/")
        ends += f' {side}Connector="{name}"' + (f' {side}Element="{owner}"' if owner else "")
    return f"<ssd:Connection{ends} {attributes}>{inside}</ssd:Connection>"


def linear(factor, offset=0):
    return f'<ssc:LinearTransformation factor="{factor}" offset="{offset}"/>'


def structure(*, version="1.0", after="", **system):
    top = element("System", "top", **system)
    tag = "ssd:SystemStructureDescription"
    return f'<{tag} {NAMESPACES} version="{version}" name="Rig">{top}{after}</{tag}>'


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssp")
    fmus = {
        "resources/my probe.fmu": write_probe(
            folder / "2.fmu", feedthrough=True, files={"resources/own.ssv": parameter_set({"x": 8})}
        ),
        "resources/three.fmu": write_probe(folder / "3.fmu", 3, feedthrough=True),
        "resources/metres.fmu": write_probe(folder / "m.fmu", feedthrough=True, units=("m", "km")),
    }
    contents = {name: file.read_bytes() for name, file in fmus.items()}
    return lambda files=None, **system: write_zip(
        folder / "rig.ssp", {"SystemStructure.ssd": structure(**system)} | contents | (files or {})
    )


def first_row(path):
    return Experiment.load(path).run().signals.iloc[0]


def test_a_package_runs_from_the_command_line_at_its_annotated_step(package, cli, tmp_path):
    default = (
        '<ssd:DefaultExperiment startTime="1" stopTime="3"><ssd:Annotations>'
        '<ssc:Annotation type="com.opensimulationplatform">'
        '<osp:Algorithm><osp:FixedStepAlgorithm baseStepSize="0.5"/></osp:Algorithm>'
        "</ssc:Annotation></ssd:Annotations></ssd:DefaultExperiment>"
    )
    path = package(
        elements=probe("a", x=4) + probe("lag 1", tau=2),
        connections=connection("a/y", "lag 1/u"),
        after=default,
    )
    finished = cli("run", path, "--out", "out", "--format", "csv", "--no-report")
    assert finished.returncode == 0, finished.stderr
    rows = pd.read_csv(tmp_path / "out/default.csv")
    assert rows["time"].tolist() == [1, 1.5, 2, 2.5, 3]
    assert rows["lag_1.y"].iloc[-1] == pytest.approx(4 * (1 - math.exp(-1)), rel=1e-5)


def test_later_and_outer_bindings_win(package):
    row = first_row(
        package(
            {"resources/a.ssv": parameter_set({"x": 2}), "resources/all.ssv": parameter_set({"x": 5})},
            elements=probe("a", binding(attributes='source="resources/a.ssv"'), x=1)
            + probe("b", x=1)
            + probe("c", x=1)
            + probe("d", binding(attributes='source="resources/own.ssv" sourceBase="component"')),
            bindings=binding({"b.x": 3}) + binding(attributes='source="resources/all.ssv" prefix="c."'),
        )
    )
    assert row[["a.x", "b.x", "c.x", "d.x"]].tolist() == [2, 3, 5, 8]


def test_a_mapping_renames_converts_and_transforms(package):
    entries = (
        f'<ssm:MappingEntry source="gap" target="u">{linear(2, 1)}</ssm:MappingEntry>'
        '<ssm:MappingEntry source="gap" target="x" suppressUnitConversion="true"/>'
        '<ssm:MappingEntry source="gear" target="Integer_in"><ssc:IntegerMappingTransformation>'
        '<ssc:MapEntry source="1" target="7"/></ssc:IntegerMappingTransformation></ssm:MappingEntry>'
    )
    values = {"gap": '<ssv:Real value="3" unit="span"/>', "gear": '<ssv:Integer value="1"/>', "direct": 9}
    units = '<ssv:Units><ssc:Unit name="span"><ssc:BaseUnit m="1" factor="0.25"/></ssc:Unit></ssv:Units>'
    files = {
        "v.ssv": parameter_set(values, units),
        "m.ssm": f'<ssm:ParameterMapping {NAMESPACES} version="1.0">{entries}</ssm:ParameterMapping>',
    }
    mapped = binding(attributes='source="v.ssv"', mapping='<ssd:ParameterMapping source="m.ssm"/>')
    row = first_row(package(files, elements=probe("a", mapped, attributes='source="resources/metres.fmu"')))
    assert row[["a.u", "a.x", "a.Integer_in", "a.y"]].tolist() == [2.5, 3, 7, 3]


@pytest.mark.parametrize(
    ("attributes", "inside", "declared", "expected"),
    [
        ("", "", None, 2000),
        ("", linear(3, 1), None, 6001),
        ('suppressUnitConversion="true"', "", None, 2),
        ('suppressUnitConversion="true"', linear(3, 1), None, 7),
        ("", "", "mm", 0.002),
    ],
)
def test_a_connection_converts_units_before_its_transformation(
    package, attributes, inside, declared, expected
):
    source = 'source="resources/metres.fmu"'
    elements = probe("a", attributes=source, connectors=connector("y", "output", declared), x=2) + probe(
        "b", attributes=source
    )
    row = first_row(package(elements=elements, connections=connection("b/u", "a/y", attributes, inside)))
    assert row["b.u"] == pytest.approx(expected)


@settings(max_examples=10)
@given(maps=st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=4))
def test_transformations_compose_through_nested_systems(package, maps):
    inner, port = probe("leaf"), "leaf/u"
    for factor, offset in reversed(maps):
        wire = connection("in", port, inside=linear(factor, offset))
        inner, port = (
            element("System", "s", connectors=connector("in", "input"), elements=inner, connections=wire),
            "s/in",
        )
    expected = 5
    for factor, offset in maps:
        expected = factor * expected + offset
    row = first_row(package(elements=probe("a", x=5) + inner, connections=connection("a/y", port)))
    assert row["s_" * len(maps) + "leaf.u"] == expected


def test_the_top_systems_connectors_are_signals_parameters_and_columns(package):
    loaded = Experiment.load(
        package(
            connectors=connector("demand", "input")
            + connector("gain", "parameter")
            + connector("result", "output"),
            bindings=binding({"demand": 2, "gain": 3}),
            elements=probe("a", direct=1),
            connections=connection("demand", "a/u")
            + connection("gain", "a/direct")
            + connection("a/y", "result", inside=linear(10)),
        )
    )
    assert loaded.run().signals["result.value"].iloc[0] == 60
    assert (
        loaded.run(set={"signals.demand": {"ramp": [[0, 0], [1, 1]]}}).signals["result.value"].iloc[-1] == 30
    )


def test_a_signal_dictionary_and_a_nested_package_pass_values_on(package):
    inner = package(
        connectors=connector("in", "input"),
        elements=probe("b", direct=2),
        connections=connection("in", "b/u"),
    ).read_bytes()
    references = (
        element("SignalDictionaryReference", name, 'dictionary="bus"', connectors=connector("speed", "inout"))
        for name in ("put", "get")
    )
    nested = element(
        "Component",
        "box",
        'source="inner.ssp" type="application/x-ssp-package"',
        bindings=binding({"b.direct": 4}),
    )
    path = package(
        {"inner.ssp": inner},
        elements=probe("a", x=3) + "".join(references) + nested,
        connections=connection("a/y", "put/speed") + connection("get/speed", "box/in"),
        extra='<ssd:SignalDictionaries><ssd:SignalDictionary name="bus"/></ssd:SignalDictionaries>',
    )
    assert first_row(path)["box_b.y"] == 12


def test_version_2_binds_arrays_and_all_types(package):
    values = {
        "size": '<ssv:UInt64 value="3"/>',
        "gains": '<ssv:Float64 value="1 2 3"/>',
        "a": '<ssv:Float64 value="5 5 5"/>',
        "text": '<ssv:String><ssv:Value value="four"/></ssv:String>',
        "Boolean_in": '<ssv:Boolean value="true"/>',
        "quirk": '<ssv:Enumeration value="starts_at_input"/>',
        "u": 6,
    }
    source = 'source="resources/three.fmu" implementation="CoSimulation"'
    elements = probe("p", attributes=source, **values) + probe("q", attributes=source, size=values["size"])
    result = Experiment.load(
        package(version="2.0", elements=elements, connections=connection("p/b", "q/a"))
    ).run()
    assert result.signals.iloc[0][["q.b[3]", "p.length", "p.Boolean_out", "p.x"]].tolist() == [15, 4, True, 6]
    assert result.summary.components["p"].interface == "co_simulation"


def test_an_unpacked_package_runs_too(package, tmp_path):
    shutil.unpack_archive(package(elements=probe("a", x=3)), tmp_path / "rig", "zip")
    assert first_row(tmp_path / "rig")["a.y"] == first_row(tmp_path / "rig/SystemStructure.ssd")["a.y"] == 3


def test_a_value_that_matches_nothing_is_named(package, caplog):
    Experiment.load(package(elements=probe("a", gian=3)))
    assert "a has no variable" in caplog.text and "gian" in caplog.text


def test_a_zip_bomb_spread_over_several_fmus_is_refused(package, tmp_path, monkeypatch):
    monkeypatch.setenv("FMULOOP_CACHE", str(tmp_path / "cache"))
    fmu = write_probe(tmp_path / "big.fmu", files={"resources/zeros": bytes(60 * 10**6)}).read_bytes()
    elements = "".join(probe(name, attributes=f'source="{name}.fmu"') for name in "ab")
    with pytest.raises(InputError, match="zip bomb"):
        Experiment.load(package({"a.fmu": fmu, "b.fmu": fmu}, elements=elements))


def table(kind, pairs):
    entries = "".join(f'<ssc:MapEntry source="{old}" target="{new}"/>' for old, new in pairs.items())
    return f"<ssc:{kind}MappingTransformation>{entries}</ssc:{kind}MappingTransformation>"


@settings(max_examples=10)
@given(st.integers(0, 3), st.dictionaries(st.integers(0, 3), st.integers(-9, 9), min_size=1, max_size=2))
def test_a_partial_mapping_changes_only_the_values_that_it_lists(package, value, pairs):
    entry = (
        f'<ssm:MappingEntry source="gear" target="Integer_in">{table("Integer", pairs)}</ssm:MappingEntry>'
    )
    mapping = (
        f"<ssd:ParameterMapping><ssm:ParameterMapping>{entry}</ssm:ParameterMapping></ssd:ParameterMapping>"
    )
    typed = f'<ssv:Integer value="{value}"/>'
    elements = (
        probe("bound", binding({"gear": typed}, mapping=mapping)) + probe("a", Integer_in=typed) + probe("b")
    )
    connections = connection("a/Integer_out", "b/Integer_in", inside=table("Integer", pairs))
    connections += connection("a/Boolean_out", "b/Boolean_in", inside=table("Boolean", {"false": "true"}))
    row = first_row(package(elements=elements, connections=connections))
    assert row["bound.Integer_out"] == row["b.Integer_in"] == pairs.get(value, value)
    assert row["b.Boolean_in"]


def test_a_difference_passes_connectors_without_their_units_offsets(package):
    xml = description(2, feedthrough=True, units=("K", "degC")).replace(
        'unit="degC"', 'unit="degC" relativeQuantity="true"'
    )
    fmu = write_probe(package().with_name("warm.fmu"), files={"modelDescription.xml": xml})
    warm = 'source="warm.fmu"'
    elements = probe("a", attributes=warm, connectors=connector("y", "output", "degC"), x=10) + probe(
        "b", attributes=warm
    )
    row = first_row(
        package({"warm.fmu": fmu.read_bytes()}, elements=elements, connections=connection("a/y", "b/u"))
    )
    assert row["b.u"] == 10


TWO = probe("a") + probe("b")
MAPPING = "<ssc:EnumerationMappingTransformation/>"


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"elements": probe("a", attributes='source="../2.fmu"')}, "escapes the archive"),
        ({"elements": probe("a", attributes='source="file:///2.fmu"')}, "not the relative path"),
        ({"elements": probe("a", attributes='source="lost.fmu"')}, '"lost.fmu" is missing'),
        ({"elements": probe("a", attributes="")}, "only a placeholder"),
        ({"elements": probe("a", attributes='source="a.mo" type="text/x-modelica"')}, "type text/x-modelica"),
        (
            {
                "elements": probe(
                    "a", attributes='source="SystemStructure.ssd" type="application/x-ssp-definition"'
                )
            },
            "contains itself",
        ),
        ({"elements": probe("a") + element("Gadget", "g")}, "no element Gadget"),
        ({"elements": probe("a") * 2}, "two elements"),
        ({"elements": probe("a", x='<ssv:Real value="1,5"/>')}, "not a Real"),
        ({"elements": probe("a", tau='<ssv:Real value="1" unit="V"/>')}, "V cannot be converted to s"),
        ({"elements": probe("a", y=1)}, "would have no effect"),
        (
            {"elements": probe("a", binding(attributes='source="a.mat" type="application/x-matlab"'))},
            "cannot read the type",
        ),
        (
            {
                "elements": probe("a", binding(attributes='source="e.ssv"')),
                "files": {"e.ssv": '<!DOCTYPE d [<!ENTITY e "e">]><d/>'},
            },
            "XML entities",
        ),
        ({"elements": TWO, "connections": connection("a/yy", "b/u")}, 'Did you mean "y"'),
        ({"elements": TWO, "connections": connection("a/y", "b/y")}, "both are sources"),
        (
            {"elements": TWO, "connections": connection("a/y", "b/u") + connection("a/x", "b/u")},
            "driven twice",
        ),
        (
            {"elements": TWO, "connections": connection("a/ticks", "b/Integer_in", inside=MAPPING)},
            "needs an FMU's enumeration at each end",
        ),
        ({"elements": TWO, "connections": connection("a/y", "b/u", 'startIndices="1"')}, "parts of arrays"),
        ({"elements": TWO, "version": "3.0"}, "SSP version 3.0"),
        ({"files": {"SystemStructure.ssd": None}}, "not an SSP"),
    ],
)
def test_what_is_not_applied_is_refused(package, system, message):
    with pytest.raises(InputError, match=message):
        Experiment.load(package(**system)).run()
