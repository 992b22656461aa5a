import json
import logging
import uuid
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmuloop.cli.commands.doctor import doctor
from fmuloop.toolchain import patching
from fmuloop.toolchain.build import build_fmu
from fmuloop.toolchain.patching import AtLeast, OncePer, Patch, Replace, UnpackedFmu, apply_patches
from fmuloop.toolchain.record import FILE as RECORD

DESCRIPTION = '<d generationTool="OpenModelica Compiler {}"><CoSimulation modelIdentifier="M"/></d>'


@pytest.fixture
def patched(write):
    """The code after one patch, and why that was left out."""

    def patched(code, *edits, version="v1.2.3-cmake", will_compile=True, **options):
        write("sources/M.c", code)
        fmu = UnpackedFmu(write("modelDescription.xml", DESCRIPTION.format(version)).parent)
        patch = Patch("probe", ["1.2.3"], "It costs.", edits, **options)
        reasons = [each.reason for each in apply_patches(fmu, [patch], will_compile=will_compile)]
        fmu.save()
        return (fmu.folder / "sources" / "M.c").read_text(encoding="utf-8"), reasons

    return patched


def swap(count, old="old"):
    return Replace("sources/{id}.c", old, "new", count)


@given(st.integers(0, 3), st.integers(0, 3))
def test_an_edit_applies_only_with_its_stated_count(patched, present, stated):
    code, reasons = patched("é old;" * present, swap(stated))
    assert code == ("é new;" if present == stated else "é old;") * present
    assert len(reasons) == (present != stated)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (swap(AtLeast(2), "a"), "has 1 matches in sources/{id}.c, and should have at least 2"),
        (swap(OncePer(r"f\("), r"f\(1\)"), "has 1 matches in sources/{id}.c, and should have 2"),
        (Replace("sources/gone.c", "x", "y", 0), "there is no file sources/gone.c"),
    ],
)
def test_a_patch_is_left_out_whole_if_one_edit_misses(patched, edit, reason):
    code, [given_reason] = patched("old a f(1) f(2)", swap(1), edit)
    assert code == "old a f(1) f(2)"
    assert reason in given_reason


@pytest.mark.parametrize("version", ["v1.2.4", "v1.2.3-dev-17-gabc", "unknown"])
def test_a_patch_is_left_out_on_a_version_that_was_not_checked(patched, version):
    code, [reason] = patched("old", swap(1), version=version)
    assert code == "old"
    assert "checked on OpenModelica 1.2.3, and not on" in reason


def test_only_patches_that_leave_the_binary_alone_apply_without_a_compiler(patched):
    assert patched("old", swap(1), will_compile=False) == ("old", ["it needs gcc on Linux"])
    assert patched("old", swap(1), will_compile=False, needs_compiling=False) == ("new", [])


def test_a_count_that_the_code_does_not_state_is_not_taken_for_zero(patched):
    options = {"applies": lambda fmu: fmu.has_none("nSamples")}
    assert patched("old", swap(1), **options) == ("old", ["the code does not state nSamples"])
    assert patched("  data->modelData->nSamples = 0;\nold", swap(1), **options)[0].endswith("new")


def test_another_version_builds_and_each_missing_patch_is_reported(write, monkeypatch, caplog, capsys, final):
    monkeypatch.setattr(patching, "_VERSION", patching.re.compile("Compiler"))
    source = write("M.mo", f"model M // {uuid.uuid4()}\n output Real y = 2*time; end M;")
    with caplog.at_level(logging.WARNING, "fmuloop"):
        fmu = build_fmu(source, "M")
    assert final(fmu, fmi_type="ModelExchange")["y"] == 2
    record = json.loads(zipfile.ZipFile(fmu).read(RECORD))
    assert record["patches"] == []
    assert 'The patch "direct equation calls" is left out' in caplog.text
    doctor()
    said = capsys.readouterr().out
    assert "fine" not in said
    assert all(f"- {name}. " in said for name in record["left_out"])
    assert "Plants run slower" in said
