from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmuloop._support.errors import InputError
from fmuloop.description.signal_data import csv_file, files
from fmuloop.description.signals import SignalTerm

CLEAN = "time,speed\n0,0\n0.5,1500\n1.25,-2.5\n"
TIMES, VALUES = [0, 0.5, 1.25], [0, 1500, -2.5]


def read_column(path, column, **options):
    return files.read_file(path, SignalTerm(file=path, column=column, **options))


@pytest.fixture
def read(tmp_path):
    def read(content, column="speed", **options):
        path = tmp_path / "cycle.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_column(path, column, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("-", "−").rstrip(),
        "# " + CLEAN,
        'sep=,\nspeed over time\nOperator,"Li\n\n' + CLEAN,
        "Prüfstand 3\n".encode("cp1252") + CLEAN.encode(),
        CLEAN.replace("time,speed", " TIME , Speed "),
        '"Time","speed"\n"0","0"\n"0,5","1500"\n"1,25","-2,5"\n',
        'T,speed,note,time\n9,0,"a, b",0\n9,1.5E+03,,0.5\n9,-2.5,"c\nd",1.25\n',
        "time_ms,speed\n0,0\n500,1500\n1250,-2.5\n",
        "Time unit:,ms\ntime,speed\n0,0\n500,1500\n1250,-2.5\n",
        "TimeMs,speed\n0,0\n500,1500\n1250,-2.5\n",
        CLEAN.replace("0.5,1500\n", "0.5,1500\n" * 3),
        "Time (ms),speed [-]\n0,0\n500,1500\n1250,-2.5\n",
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(read, content):
    times, values, unit = read(content)
    assert (times.tolist(), values.tolist(), unit) == (TIMES, VALUES, "")


@pytest.mark.parametrize(
    ("header", "column", "encoding", "unit"),
    [
        ("时间(微秒),转速(转/分)", "转速", "gbk", "rpm"),
        ("时间（微秒）,电流（安）", "电流", "utf-8", "A"),
        ("Zeit [µs],Wärme [°C]", "Wärme", "cp1252", "°C"),
        ("time [µs],speed", "speed", "cp1252", ""),
        ("time [µs],speed [rpm]", "speed", "utf-16", "rpm"),
        ("time [us],speed [rpm]", "speed", "utf-16-le", "rpm"),
    ],
)
def test_common_encodings_are_recognised(read, header, column, encoding, unit):
    found = read(f"{header}\r\n0,0\r\n500,1500\r\n".encode(encoding), column)
    assert (found.times.tolist(), found.values.tolist(), found.unit) == ([0, 5e-4], [0, 1500], unit)


def test_any_other_encoding_can_be_named(read):
    assert read("time,ток\n0,7\n".encode("cp1251"), "ток", encoding="cp1251").values.tolist() == [7]


@pytest.mark.parametrize("heading", ["ticks", "TIMEMS", "uptime", "t_rel"])
def test_the_unit_of_an_unfamiliar_time_column_is_never_guessed(read, heading):
    content = f"{heading},speed\n0,0\n500,1\n"
    with pytest.raises(InputError, match=r"time_unit sets it.*none is stated"):
        read(content, time_column=heading)
    assert read(content, time_column=heading, time_unit="ms").times.tolist() == [0, 0.5]


def test_a_unit_comes_from_the_option_or_else_the_header(read):
    content = CLEAN.replace("speed", "Motor speed [rpm]")
    assert read(content, "motor_speed").unit == read(content, "Motor speed [rpm]").unit == "rpm"
    assert read(content, "motor speed", unit="rad/s").unit == "rad/s"
    assert read(CLEAN, time_unit="min").times.tolist() == [0, 30, 75]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n-1.0E-03,+2.0E+00,0\n+1.0E-03,+3.0E+00,0\n", "1"),
        ("Time;Channel A\n(ms);(V)\n\n-1,0;2,0\n1,0;3,0\n", "channel a"),
        ("Model,MSO\nLabel,CH1\n\nTIME,CH1 (V)\n-1e-3,2\n1e-3,3\n", "CH1"),
        ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1e-03,2e-03\n0,9,2,\n1,9,3,\n", "CH2"),
        ("Record Length,2,,-0.001,2,\nVertical Units,V,,0.001,3,\n", "CH1"),
    ],
)
def test_oscilloscope_exports_keep_their_units(read, content, column):
    times, values, unit = read(content, column)
    assert (times.tolist(), values.tolist(), unit[0]) == ([-1e-3, 1e-3], [2, 3], "V")


@pytest.mark.parametrize(
    "header",
    [
        "time [ms],speed [rpm]\nms,-",
        "time [ms],speed [rpm]\nms,",
        "time,speed [rpm]\nms,r/min",
        "时间（ms）,speed（rpm）",
        "t/ms,speed/(rpm)",
    ],
)
def test_no_stated_unit_is_lost(read, header):
    times, _, unit = read(f"{header}\n0,0\n500,1500\n")
    assert (times.tolist(), unit) == ([0, 0.5], "rpm")


@pytest.mark.parametrize(
    ("header", "column", "message", "options"),
    [
        ("time,speed [rpm]\ns,rad/s", "speed", 'unit sets it.*"rpm".*"rad/s"', {"unit": "rpm"}),
        ("time [ms],speed\ns,rpm", "speed", 'time_unit sets it.*"ms".*"s"', {"time_unit": "s"}),
        ("time,n / rpm", "n / rpm", 'Set unit = "rpm" or unit = ""', {"unit": ""}),
    ],
)
def test_a_unit_in_doubt_is_asked_for(read, header, column, message, options):
    content = f"{header}\n0,0\n0.5,1500\n"
    with pytest.raises(InputError, match=message):
        read(content, column)
    assert read(content, column, **options).values.tolist() == [0, 1500]


def test_the_decimal_option_settles_thousands(read):
    content = "time;speed\n0;1.500\n1;2.250\n"
    assert read(content, decimal=",").values.tolist() == [1500, 2250]
    assert read(content, decimal=".").values.tolist() == [1.5, 2.25]
    assert read('time,speed\n0,"1,234,567.125"\n', decimal=".").values.tolist() == [1234567.125]
    with pytest.raises(InputError, match=r"line 3.*not a number with decimal"):
        read(CLEAN, decimal=",")


def test_two_rows_at_one_time_are_a_jump(read):
    assert read("t,speed\n0,0\n1,0\n1,5\n").times.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,speed\n0,1\n2,1\n\n1,1\n", "line 5: time runs backwards, from 2 to 1"),
        ("time,speed\n0,1\n0,2\n0,3\n", "line 4: a third row at time 0"),
        ("time,speed\n0,1\n1,\n", 'line 3, column "speed": the cell is empty'),
        ("time,speed\n0,1\n1\n", 'line 3, column "speed": the cell is empty'),
        ("time,speed\n0,1\n,2\n", 'line 3, column "time": the cell is empty'),
        ("time,speed\n0,NaN\n", "line 2.*not a finite number"),
        ("time,speed\n0,1\n#N/A,2\n", "line 3.*not a finite number"),
        ("time,speed\n12:00:01,1\n", "line 2.*clock time"),
        ("time,speed\n0,5,1,5\n", "line 2 has 4 cells.*semicolons"),
        ("time speed load\n0 1 2\n1 2\n", "line 3 has 2 cells"),
        ("time;speed\n0;1,500\n1;900\n", 'line 2 has "1,500".*Set decimal'),
        ("time;speed\n0;1.500\n1;900\n", 'line 2 has "1.500".*Set decimal'),
        ("time;speed\n0,5;1.500\n", "Set decimal"),
        ("time;speed\n0;1.500,5\n", "thousands separator. Set decimal"),
        ('time,speed,note\n0,1,a\n1,2,"b\n2,3,c\n', "after line 2: a quotation mark"),
        ("time,sped\n0,1\n", 'no column "speed". Did you mean "sped"'),
        ("sample,speed\n0,1\n", "Set time_column"),
        ("time,Speed,SPEED\n0,1,2\n", '"Speed" and "SPEED" both fit'),
        ("time,speed (measured)\n0,1\n", "unit sets it.*not a known unit"),
        ("time [V],speed\n0,1\n", "time_unit sets it"),
        ("time,speed\n", "no rows"),
        ("0,1\n1,2\n", "is a header"),
        ("", "is a header"),
        ("время,скорость\n0,1\n".encode("cp1251"), "set encoding"),
        ("timestamp,speed\n1700000000000,1\n", "time_unit sets it.*none is stated"),
    ],
)
def test_a_gap_or_a_doubt_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=rf"cycle\.csv: .*{message}"):
        read(content)


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "big.csv"
    with pytest.raises(InputError, match="no such file"):
        read_column(path, "speed")
    with path.open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="at most 500 MB"):
        read_column(path, "speed")


@pytest.mark.parametrize("decimals", ["", ".0"], ids=["cell by cell", "in blocks"])
def test_a_fault_deep_in_a_long_file_is_given_its_line(read, decimals):
    rows = "".join(f"{row}{decimals},{row % 7}\n" for row in range(120_000))
    assert np.array_equal(read("time,speed\n" + rows).values, np.arange(120_000) % 7)
    with pytest.raises(InputError, match="line 120002"):
        read("time,speed\n" + rows + "5,5\n")


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_numbers_survive_any_dialect(tmp_path_factory, values, dialect, ending):
    rows = [("time", "speed"), *((repr(row / 4), repr(value)) for row, value in enumerate(values))]
    path = tmp_path_factory.mktemp("csv") / "cycle.csv"
    path.write_bytes(ending.join(dialect[0].join(row).replace(".", dialect[1]) for row in rows).encode())
    assert read_column(path, "speed").values.tolist() == values


ODD_CELLS = ["", " 7 ", "+2E+00", "1,500", "1.500", "2,5", "2.5", "inf", "−1", '"3"', '"', "0x10", "1e999"]


@given(
    dialect=st.sampled_from([",.", ";.", ";,", "\t,", " ."]),
    decimal=st.sampled_from([None, ".", ","]),
    oddities=st.dictionaries(
        st.tuples(st.integers(0, 11), st.integers(0, 3)), st.sampled_from([*ODD_CELLS, "\n"]), max_size=2
    ),
)
@settings(max_examples=400)
def test_a_long_file_is_read_as_a_short_one(tmp_path_factory, dialect, decimal, oddities):
    rows = [[f"{row / 4}".replace(".", dialect[1]), "a", f"{row}e-1"] for row in range(12)]
    for (row, column), cell in oddities.items():
        rows[row][column : column + 1] = [cell]
    path = tmp_path_factory.getbasetemp() / "long.csv"
    path.write_text("".join(dialect[0].join(row) + "\n" for row in [["time", "note", "speed"], *rows]))

    has_one_fault = len(oddities) < 2 and decimal is None and "\n" not in oddities.values()

    def outcome():
        try:
            return np.array(read_column(path, "speed", decimal=decimal)[:2]).tolist()
        except InputError as error:
            return str(error) if has_one_fault else "refused"

    cell_by_cell = outcome()
    with patch.multiple(csv_file, ROWS_PER_CHUNK=2, CHARACTERS_PER_BLOCK=20):
        assert outcome() == cell_by_cell
