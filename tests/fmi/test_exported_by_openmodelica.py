"""An FMU as OpenModelica itself exports it, without the corrections of our builds."""

import math
import zipfile

import numpy as np
import pytest
from fmi.probe import write_zip
from rigs import MODELS, driven, plant
from scipy.optimize import brentq

from fmuloop.fmi.model import open_fmu
from fmuloop.fmi.sources import compile_sources
from fmuloop.toolchain.scripting import done, quote, run_calls

MAINS = {"u": {"sine": {"amplitude": 325, "frequency": 50}, "hold": True}}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("omc")
    build = 'buildModelFMU(Exported, "2.0", "me", "Exported", fill("", 0))'
    run_calls([done(f"loadFile({quote(MODELS / 'Exported.mo')})"), build], folder, None)
    return folder / "Exported.fmu"


def assert_latch_and_clock(signals):
    assert signals["p.latched"].iloc[-1] == pytest.approx((math.sqrt(400**2 + 0.4 * 50e3) - 400) / 0.2)
    assert signals["p.ticks"].iloc[-1] == 4


def test_its_nonlinear_systems_follow_inputs_that_jump(exported):
    def current(source, resistance):
        voltage = brentq(lambda v: source - resistance * 1e-12 * math.expm1(v / 0.026) - v, -400, 1)
        return (source - voltage) / resistance

    signals = driven({"fmu": exported}, 0.1, 1e-4, inputs=MAINS).run().signals
    for k in (1, 2, 3):
        np.testing.assert_allclose(
            signals[f"p.i[{k}]"], [current(u, 100 * k) for u in signals["u"]], atol=1e-6
        )
    assert_latch_and_clock(signals)


def test_without_its_sources_the_master_still_gets_its_events_right(exported, tmp_path):
    model = open_fmu(exported)
    name = model.binary_name("model_exchange")
    configuration, flags = model.build_configuration("model_exchange"), (*model.quirks.compiler_flags, "-O0")
    compile_sources(model.directory / "sources", configuration, tmp_path / name, flags)
    with zipfile.ZipFile(exported) as archive:
        files = {each: archive.read(each) for each in archive.namelist() if not each.startswith("sources")}
    fmu = write_zip(tmp_path / "binary.fmu", files | {name.as_posix(): (tmp_path / name).read_bytes()})
    assert_latch_and_clock(driven({"fmu": fmu}, 0.1, 0.01).run().signals)


def test_a_variable_that_leaves_its_bounds_is_a_warning(caplog):
    driven(plant("Exported"), 1, 0.1).run()
    assert any(each.levelname == "WARNING" and "ramp" in each.getMessage() for each in caplog.records)
