import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import inputs_of

from hode.core.data.numbers import to_number
from hode.core.errors import InputError

CONFIG = """\
data: {file: table.csv}
model: {equations: {x: -y, y: x}, initial: {x: 1, y: 0}, observe: [x, y]}
"""
CLEAN = "t,x,y\n0,1.5,2\n0.5,,3\n2,4,5.25\n3,1200,6\n"
DATED = "t,x,y\n{},1,2\n{},1,3\n{},4,5\n"


def read(folder, table, *overrides):
    return inputs_of(folder, CONFIG, table, *overrides).dataset


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Température, °C\n" + CLEAN).encode("cp1252"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",,", ",NA,").replace(",", "   "),
        CLEAN.replace(",", " , ").upper(),
        '# a 5" pipe, t, x\n\n' + CLEAN.replace("2,4", "# note\n\n2,4") + ",,\n",
        CLEAN.replace("y\n", "y\n[s],mV,-\n"),
        "# " + CLEAN.replace(",,", ",nan,"),
        CLEAN.replace("1200", '"1,200"').replace(",,", ",#N/A,"),
        '"y","note","t","x"\n6,"a, b",3,1.2e3\n2,,0,1.5\n5.25,,2,4\n3,,0.5\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, table):
    record = read(tmp_path, table).train
    np.testing.assert_array_equal(record.times, [0, 0.5, 2, 3])
    np.testing.assert_array_equal(record.values, [[1.5, 2], [np.nan, 3], [4, 5.25], [1200, 6]])


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (CLEAN.replace("5.25", "five"), [], r"table.csv:4: column 'y': 'five' is not a number"),
        (CLEAN.replace("5.25", "<LOQ"), [], "'<LOQ' is censored, but lacks its limit"),
        (CLEAN.replace("5.25", "-999"), [], r"table.csv:4: column 'y': .* data.missing to \[-999"),
        (CLEAN.replace("1.5", "-99.90"), [], "table.csv:2: column 'x': -99.9 lies far"),
        (CLEAN.replace("5.25", "9999"), [], "table.csv:4: column 'y': 9999 lies far"),
        (CLEAN.replace("5.25", "inf"), [], "'inf' is not a number"),
        (CLEAN.replace("5.25", "5,25"), [], "table.csv:4: 4 cells, but the header .* has 3"),
        (CLEAN.replace("2,4", ",4"), [], "table.csv:4: .* measurements but no time"),
        (CLEAN.replace("t,", "tt,"), [], r"data.time: .* no column 't'. Did you mean 'tt'"),
        (CLEAN.replace("y\n", "y,x\n"), [], "2 columns are named 'x'"),
        ("t;x;y\n0;1.500;2\n1;2.250;3\n2;4;5\n", [], "table.csv:2: .* set data.decimal"),
        (CLEAN.replace("1.5", "0"), ["model.noise=lognormal"], "table.csv:2: .* not positive"),
        (CLEAN, ["data.train=[0,1]"], "x has 1 measurements to train on"),
        (CLEAN, ["model.start=1"], "model.start: it lies after the first training row"),
        (CLEAN, ["model.start=2020-01-01"], "is a date, but the data's times are not"),
        (CLEAN, ["data.file=other.csv"], "cannot read .*other.csv"),
        (CLEAN.replace("2,4", "\n2,4"), ["data.time={step: 1}"], "table.csv:4 is empty"),
        (DATED.format("1/2/2024", "2/2/2024", "3/2/2024"), [], "ambiguous; set data.date_order"),
        (DATED.format("13/2/2024", "2/14/2024", "3/2/2024"), [], "table.csv:3: .* not day-first"),
        (DATED.format("2024-02-01", "2024-02-30", "2024-03-01"), [], "table.csv:3: .* not a date"),
        (DATED.format("24-01-30", "24-01-31", "24-02-01"), [], "give four digits"),
        (DATED.format("1-Jun-60", "1-Jun-99", "1-Jun-04"), [], "give four digits"),
        (
            DATED.format(*(f"2024-03-31 {t}" for t in ("0:00 CET", "1:00 CET", "3:00 CEST"))),
            [],
            "zones",
        ),
        ('t,x,y,note\n0,1,2,"\n1,2,3,"\n2,3,4,\n3,4,5,\n', [], "table.csv:2: a quotation mark"),
        ("", [], "the file is empty"),
        (b"PK\x03\x04\x00\x00\xff\xfe" * 40, [], "not a text table"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(tmp_path, table, overrides, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, *overrides)


@pytest.mark.parametrize(
    ("dates", "overrides", "days"),
    [
        (["2024-02-28", "2024-02-29 12:00", "2024-03-01"], [], [0, 1.5, 2]),
        (["28/02/2024", "29/02/2024", "01/03/2024"], [], [0, 1, 2]),
        (["2/28/24", "2/29/24", "3/1/24"], ["model.start=2024-02-27"], [1, 2, 3]),
        (["1.2.2024", "2.2.2024", "3.2.2024"], ["data.date_order=month-first"], [0, 31, 60]),
        (["Wed 31/01/2024", "Thu 01/02/2024", "12:00 02/02/2024"], [], [0, 1, 2.5]),
        (["20240131", "20240201", "20240203"], [], [0, 1, 3]),
        (["28 Feb 2024", "29-Feb-2024", '"March 1, 2024"'], [], [0, 1, 2]),
        (
            ["2024-03-31T00:00+01:00", "2024-03-31T13:00+02:00", "2024-03-31T23:00Z"],
            [],
            [0, 0.5, 1],
        ),
    ],
)
def test_dates_count_in_days(tmp_path, dates, overrides, days):
    record = read(tmp_path, DATED.format(*dates), *overrides).train
    assert (record.starts[0], record.times.tolist()) == (0, days)


def test_listed_placeholders_are_missing_and_ordinary_nines_are_numbers(tmp_path):
    marked = CLEAN.replace("0.5,,", "0.5,-999.0,") + "4,n.d.,-999\n"
    record = read(tmp_path, marked, "data.missing=[-999, N.D.]").train
    np.testing.assert_array_equal(record.values, read(tmp_path, CLEAN).train.values)
    assert (
        read(tmp_path, CLEAN.replace("5.25", "-999"), "data.missing=[]").train.values[2, 1] == -999
    )
    nines = "t,x,y\n0,-99,10\n1,-60,200\n2,40,999\n"
    assert read(tmp_path, nines).train.values.tolist() == [[-99, 10], [-60, 200], [40, 999]]


def test_the_window_is_inclusive_and_later_rows_validate(tmp_path):
    rows = "".join(f"{0.1 * k!r},{k},{k},{k % 2}\n" for k in range(10))
    dataset = read(tmp_path, "t,x,y,odd\n" + rows, "data.train=[0.1,0.3]")
    assert dataset.train.starts[0] == 0
    assert dataset.train.values[:, 0].tolist() == [1, 2, 3]  # 0.1 * 3 is just above 0.3
    assert dataset.validation.values[:, 0].tolist() == [4, 5, 6, 7, 8, 9]
    odd = read(tmp_path, "t,x,y,odd\n" + rows, "data.where={odd: 1.0}", "data.time={step: 4}").train
    assert (odd.times.tolist(), odd.values[:, 0].tolist()) == ([0, 4, 8, 12, 16], [1, 3, 5, 7, 9])


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_are_read_exactly(value):
    assert to_number(repr(value)) == to_number(repr(value).replace(".", ","), "comma") == value
