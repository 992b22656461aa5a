"""FMUs of the model in probe.c."""

import functools
import subprocess
import tempfile
import zipfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

import fmpy

SOURCE = Path(__file__).with_suffix(".c")
HEADERS = Path(fmpy.__file__).with_name("c-code")
QUIRKS = [
    "none",
    "discards",
    "only_milliseconds",
    "hangs",
    "terminates",
    "starts_at_input",
    "stalls",
    "crashes",
    *(f"{fault}_at_{moment}" for moment in ("start", "end") for fault in ("crashes", "hangs")),
]
TYPES = {
    2: ["Boolean", "Integer"],
    3: ["Boolean", "Float32", *(f"{sign}Int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "U"))],
}
PLATFORMS = {2: fmpy.platform, 3: fmpy.platform_tuple}


@functools.cache
def binary(version, *flags):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "probe.so")
        options = [f"-DFMI{version}", f"-I{HEADERS}", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        subprocess.run(["cc", *options, SOURCE, *flags, "-lm", "-o", library], check=True)
        return library.read_bytes()


def _variables(version, units, start):
    real, whole = ("Real", "Integer") if version == 2 else ("Float64", "Int32")
    fixed = {"causality": "parameter", "variability": "fixed"}
    counted = {"causality": "output", "variability": "discrete"}
    yield real, "time", 0, {"causality": "independent"}
    yield real, "x", 1, {"causality": "output", "initial": "exact", "start": 0}
    yield real, "der(x)", 2, {"derivative": 2 if version == 2 else 1}
    yield real, "u", 3, {"causality": "input", "start": start, "unit": units[0]}
    yield real, "y", 4, {"causality": "output", "unit": units[1]}
    yield (
        real,
        "tau",
        5,
        {"causality": "parameter", "variability": "tunable", "start": 1, "unit": "s", "min": 0},
    )
    yield real, "direct", 6, {**fixed, "start": 0}
    yield real, "ceiling", 7, {**fixed, "start": 1e9}
    yield real, "period", 8, {**fixed, "start": 0}
    yield real, "indicator", 9, {}
    yield real, "resource", 10, counted
    yield "Enumeration", "quirk", 11, {**fixed, "start": 0, "declaredType": "Quirk"}
    yield from (
        (whole, *each, counted) for each in (("drops", 12), ("ticks", 13), ("length", 15), ("instances", 20))
    )
    yield "String", "text", 14, {**fixed, "start": ""}
    for number, kind in enumerate(TYPES[version]):
        yield (
            kind,
            f"{kind}_in",
            30 + 2 * number,
            {"causality": "input", "variability": "discrete", "start": 0},
        )
        yield kind, f"{kind}_out", 31 + 2 * number, counted
    if version == 3:
        yield "UInt64", "size", 16, {"causality": "structuralParameter", "variability": "fixed", "start": 2}
        yield real, "gains", 17, {**fixed, "start": "1 1"}
        yield real, "a", 18, {"causality": "input", "start": "0 0"}
        yield real, "b", 19, {"causality": "output"}


def _element(tag, attributes, inside=""):
    text = "".join(
        f" {key}={quoteattr(str(value))}" for key, value in attributes.items() if value is not None
    )
    return f"<{tag}{text}>{inside}</{tag}>"


def _variable(version, kind, name, reference, attributes):
    common = {"name": name, "valueReference": reference}
    if version == 2:
        common |= {key: attributes.get(key) for key in ("causality", "variability", "initial")}
        typed = {key: value for key, value in attributes.items() if key not in common}
        return _element("ScalarVariable", common, _element(kind, typed))
    if kind == "String":
        return _element(kind, common | attributes | {"start": None}, '<Start value=""/>')
    return _element(kind, common | attributes, '<Dimension valueReference="16"/>' * (17 <= reference <= 19))


def description(
    version,
    *,
    interfaces=("ModelExchange", "CoSimulation"),
    stepping=None,
    claims=None,
    feedthrough=False,
    units=(None, None),
    unit_definitions="",
    extra_variables="",
    sources=False,
    start=0,
):
    """`units` are those of u and y. `stepping` holds attributes of the co-simulation interface.

    `claims` are attributes of every interface.
    """
    variables = list(_variables(version, units, start))
    index = {name: place if version == 2 else vr for place, (_, name, vr, _) in enumerate(variables, 1)}
    key = "index" if version == 2 else "valueReference"

    def unknowns(tag, names):
        inputs = {name: name.replace("_out", "_in") for name in index if "_out" in name} | {"b": "a"}
        inputs |= {"y": "u"} if feedthrough else {}
        entries = ({key: index[name], "dependencies": index.get(inputs.get(name), "")} for name in names)
        if version == 3:
            return "".join(_element(tag, entry) for entry in entries)
        return _element(f"{tag}s", {}, "".join(_element("Unknown", entry) for entry in entries))

    outputs = [name for _, name, _, attributes in variables if attributes.get("causality") == "output"]
    structure = unknowns("Output", outputs)
    structure += unknowns("Derivative" if version == 2 else "ContinuousStateDerivative", ["der(x)"])
    structure += unknowns("InitialUnknown", sorted({*outputs, "der(x)"} - {"x"}, key=index.get))
    structure += unknowns("EventIndicator", ["indicator"]) if version == 3 else ""
    abilities = {
        "ModelExchange": {"completedIntegratorStepNotNeeded": "true"} if version == 2 else {},
        "CoSimulation": {"canHandleVariableCommunicationStepSize": "true"}
        | ({"hasEventMode": "true", "mightReturnEarlyFromDoStep": "true"} if version == 3 else {})
        | (stepping or {}),
        "ScheduledExecution": {},
    }
    files = '<SourceFiles><File name="probe.c"/></SourceFiles>' * (sources and version == 2)
    items = "".join(_element("Item", {"name": name, "value": value}) for value, name in enumerate(QUIRKS))
    quirk = _element("EnumerationType", {"name": "Quirk"}, items)
    if version == 2:
        quirk = _element("SimpleType", {"name": "Quirk"}, _element("Enumeration", {}, items))
    body = [
        *(
            _element(each, {"modelIdentifier": "probe"} | abilities[each] | (claims or {}), files)
            for each in interfaces
        ),
        f'<UnitDefinitions><Unit name="s"/>{unit_definitions}</UnitDefinitions>',
        _element("TypeDefinitions", {}, quirk),
        '<DefaultExperiment startTime="0" stopTime="2" stepSize="0.25"/>',
        _element(
            "ModelVariables", {}, "\n".join(_variable(version, *each) for each in variables) + extra_variables
        ),
        _element("ModelStructure", {}, structure),
    ]
    top = {"guid": "0", "numberOfEventIndicators": 1} if version == 2 else {"instantiationToken": "0"}
    return _element(
        "fmiModelDescription", {"fmiVersion": f"{version}.0", "modelName": "Probe"} | top, "\n".join(body)
    )


def write_zip(path, files):
    """An entry of None is left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return path


def write_probe(path, version=2, *, files=None, flags=(), **options):
    """With `sources` it has those in place of a binary. `files` are added, or replace the usual ones."""
    contents = {"modelDescription.xml": description(version, **options), "resources/number.txt": "42.5"}
    if not options.get("sources"):
        contents[f"binaries/{PLATFORMS[version]}/probe.so"] = binary(version, *flags)
    elif version == 2:
        contents["sources/probe.c"] = "#define FMI2_FUNCTION_PREFIX probe_\n" + SOURCE.read_text()
    else:
        contents["sources/probe.c"] = SOURCE.read_text()
        contents["sources/buildDescription.xml"] = (
            '<fmiBuildDescription fmiVersion="3.0"><BuildConfiguration modelIdentifier="probe">'
            '<SourceFileSet><SourceFile name="probe.c"/><PreprocessorDefinition name="FMI3"/>'
            "</SourceFileSet></BuildConfiguration></fmiBuildDescription>"
        )
    return write_zip(path, contents | (files or {}))
