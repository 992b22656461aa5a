import math
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmuloop._support.errors import InputError
from fmuloop.description.units import conversion, convert

RPM = math.tau / 60


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("500 rpm", "rad/s", 500 * RPM),
        ("500 r/min", "rad/s", 500 * RPM),
        ("500 rev/min", "rad/s", 500 * RPM),
        ("1500 1/min", "rad/s", 1500 * RPM),
        ("1500 min⁻¹", "", 1500 * RPM),
        ("1.5 krpm", "r/min", 1500),
        ("50 Hz", "rad/s", 100 * math.pi),
        ("3000 rpm", "Hz", 50),
        ("50 Hz", "", 50),
        ("10 kHz", "", 1e4),
        ("200 rad/s", "1/s", 200),
        ("200 /s", "s-1", 200),
        ("1 Hz/s", "rad/s2", math.tau),
        ("3 kvar", "var", 3000),
        ("3 kVAr", "V.A", 3000),
        ("10 kVA", "W", 1e4),
        ("42 Nm", "N.m", 42),
        ("42 N·m", "N.m", 42),
        ("42 N m", "J", 42),
        ("5 mNm", "N*m", 0.005),
        ("2 Nm/A", "V.s/rad", 2),
        ("1 A/Nm", "A/(N.m)", 1),
        ("200 mOhm", "Ohm", 0.2),
        ("2 kΩ", "Ohm", 2000),
        ("30 µF", "F", 30e-6),
        ("30μF", "", 30e-6),
        ("10 kg.cm2", "kg.m2", 1e-3),
        ("1 kgm²", "kg*m^2", 1),
        ("0.75 A/(r/min)", "A.s/rad", 0.75 / RPM),
        ("0.75 A/r/min", "", 0.75 / RPM),
        ("2.7 A/(rpm.s)", "A/rad", 2.7 / RPM),
        ("1 kW/Hz", "W.s/rad", 1000 / math.tau),
        ("80 degC", "K", 353.15),
        ("80 °C", "", 353.15),
        ("300 K", "degC", 26.85),
        ("212 degF", "degC", 100),
        ("2 W/degC", "W/K", 2),
        ("90°", "rad", math.pi / 2),
        ("5 %", "1", 0.05),
        ("0.5 p.u.", "", 0.5),
        ("5 amps", "", 5),
        ("36 km/h", "m/s", 10),
        ("−2 V", "mV", -2000),
        ("1e-3", "H", 1e-3),
        ("5 m", "", 5),
        ("5m", "m", 5),
        ("10 KV", "V", 1e4),
    ],
)
def test_a_quantity_is_converted(text, unit, expected):
    assert convert(text, unit) == pytest.approx(expected, rel=1e-13)


def test_decimal_prefixes_leave_no_rounding_error():
    assert [convert("100 us", "s"), convert("8.5 mH", "H"), convert("0.1 ms", "")] == [1e-4, 0.0085, 1e-4]


@pytest.mark.parametrize(
    ("text", "unit", "advice"),
    [
        ("1,5 mH", "H", "decimal point"),
        ("1 000 V", "V", "thousands"),
        ("10 kHz", "s", 'write the period, "0.0001 s"'),
        ("100 Hz", "s", 'time constant, "0.001592 s"'),
        ("50 Hz", "1/s", "2π"),
        ("3000 rpm", "s-1", "2π"),
        ("4 V/Hz", "Wb", "2π"),
        ("5 V", "A", "V cannot be converted to A"),
        ("5 a", "", "not a known unit"),
        ("5 mh", "", "not a known unit"),
        ("6 dB", "", "not a known unit"),
        ("5 bananas", "", "not a known unit"),
        ("5 m^9^9^9", "", "not a known unit"),
        ("5 (V", "", "not a known unit"),
        ("1/3 s", "s", "write one number"),
        ("2*pi", "", "write one number"),
        ("10k", "", "not a known unit"),
        ("2 M", "", "not a known unit"),
        ("30u", "", "not a known unit"),
        ("10 R", "", "not a known unit"),
        ("1e", "", "not a known unit"),
        ("5m", "", "two ways"),
        ("10K", "", "two ways"),
        ("5 J/kg.K", "", "two ways"),
        ("fast", "s", "not a number"),
        ("nan", "", "not a number"),
        ("1e999 V", "V", "too large"),
    ],
)
def test_a_doubtful_quantity_is_refused_with_advice(text, unit, advice):
    with pytest.raises(InputError, match=advice):
        convert(text, unit)


def test_an_empty_or_equal_unit_converts_nothing():
    assert conversion("", "rpm") == conversion("rpm", "") == conversion("widgets", "widgets") == (1, 0)


@given(st.floats(-1e9, 1e9), st.permutations(["rpm", "Hz", "rad/s", "deg/s", "kHz"]))
def test_converting_there_and_back_returns_the_number(number, units):
    there = convert(f"{number!r} {units[0]}", units[1])
    assert convert(f"{there!r} {units[1]}", units[0]) == pytest.approx(number, rel=1e-13, abs=1e-300)


@given(st.text("mskAVN/.()^-12 %°", max_size=8))
def test_any_text_gives_a_number_or_a_message(unit):
    try:
        assert math.isfinite(convert(f"2 {unit}", ""))
    except InputError as error:
        assert unit.strip() in str(error)


def test_pint_is_imported_only_for_a_unit_not_seen_before(tmp_path):
    def imports_pint(call):
        code = (
            f"import sys; from fmuloop.description.units import convert; {call}; print('pint' in sys.modules)"
        )
        environment = os.environ | {"FMULOOP_CACHE": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "True\n"

    assert not imports_pint("convert(2, 'V'); convert('2 V', 'V')")
    assert imports_pint("convert('500 rpm', 'rad/s')")
    assert not imports_pint("convert('300 rpm', 'rad/s')")
