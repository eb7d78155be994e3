"""Tables as laboratories lay them out, each against the same data in a clean file."""

import gzip
import io
import unicodedata
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from openpyxl import Workbook
from support import csv_of, inputs_at, inputs_of

from hode.cli.input_summary import show_inputs
from hode.core.errors import InputError
from hode.core.pipeline.input_summary import describe_inputs

CONFIG = """\
data: {file: table.csv}
model: {equations: {x: -x}, initial: {x: {guess: 1}}, observe: [x]}
"""
ROWS = [[0, 9.5], [1, 6], [2, 3.5], [4, 1.25]]
CLEAN = csv_of("t,x", ROWS)
DOSED = "model.doses={state: x, column: AMT}"


def inputs(folder, table, *overrides, name="table.csv"):
    (folder / name).write_bytes(table if isinstance(table, bytes) else table.encode())
    return inputs_of(
        folder, CONFIG, table if name == "table.csv" else "", f"data.file={name}", *overrides
    )


def pairs(folder, table, *overrides, **name):
    record = inputs(folder, table, *overrides, **name).dataset.train
    return sorted(np.column_stack([record.times, record.values]).tolist())


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def book_of(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    ("table", "overrides"),
    [
        (CLEAN.replace("x", "c (µM)").encode("cp1252"), ["data.columns.x=c (µM)"]),
        (CLEAN.replace("x", "c (µM)").encode("cp1252"), ["data.columns.x=c (μM)"]),
        (("at 25 °C\n" + CLEAN).encode(), []),
        (
            CLEAN.replace("x", "濃度").encode("shift_jis"),
            ["data.columns.x=濃度", "data.encoding=sjis"],
        ),
        (CLEAN.replace("t,x", "t (s),X [mM]"), []),
        (csv_of("time,T,x", [[t, 20 + t, x] for t, x in ROWS]), ["data.time=time"]),
        (csv_of("t,T,x", [[t, 20 + t, x] for t, x in ROWS]), []),
        (CLEAN + "Total,20.25\n", []),
        (csv_of("well,t,x", [*(["A", *row] for row in ROWS), ["Total", 7, 20.25]]), []),
        (csv_of("t,x,", [[t, x, x / 10] for t, x in ROWS]), []),
        (csv_of("t,x,note", [[*row, "±5°½"] for row in ROWS]).encode("cp1252"), []),
        ("t x\n" + "".join(f"{k + 1} {t} {x}\n" for k, (t, x) in enumerate(ROWS)), []),
        (CLEAN + "5,-99.9\n6,-99.90\n", ["data.missing=[-99.9]"]),
        (CLEAN + "Mean,5\nStd Dev,3\n\nExported by the reader, version 2, on Monday\n", []),
        (CLEAN + "\nTemperature,25\nOperator,AB\n", []),
        (csv_of("well,t,x", [*(["A", *row] for row in ROWS), ["Total", None, 20.25]]), []),
        (CLEAN.replace("2,3.5", "t,x\n2,3.5"), []),
        ('"t" "x"\n' + "".join(f'"{k + 1}" {t} {x}\n' for k, (t, x) in enumerate(ROWS)), []),
        (
            csv_of("t,x,,", [[t, x, 0.01, 3] for t, x in ROWS]).replace("\n", "\n,Mean,SD,N\n", 1),
            [],
        ),
        (
            csv_of("id,t,x", [[i, *row] for i in ("1.1", "1.10") for row in ROWS]),
            ["data.where.id=1.10"],
        ),
        (CLEAN + "5,<0.1\n6,-999\n7,bubble\n", ["data.train=[0, 4]"]),
        (CLEAN + "5,0\n-1,0\n", ["data.train=[0, 4]", "model.noise=lognormal"]),
    ],
)
def test_a_table_as_it_was_saved_reads_like_a_clean_one(tmp_path, table, overrides):
    assert pairs(tmp_path, table, *overrides) == ROWS


def test_gzip_and_parquet_read_like_text(tmp_path):
    assert pairs(tmp_path, gzip.compress(CLEAN.encode()), name="a.csv.gz") == ROWS
    frame = pd.DataFrame(ROWS, columns=["t", "x"])
    for one in (frame, frame.set_index("t")):
        assert pairs(tmp_path, one.to_parquet(), name="a.parquet") == ROWS
    for name in ("a.csv.gz", "a.parquet"):
        with pytest.raises(InputError, match="damaged"):
            inputs(tmp_path, CLEAN, name=name)


@pytest.mark.parametrize(
    ("header", "overrides"),
    [
        ("t,A1,A2,A3", ["data.columns.x=[A1, A2, A3]"]),
        ("t,x,,", []),
        ("t,x,x,x", ["data.columns.x=[x]"]),
    ],
)
def test_replicate_columns_are_further_measurements(tmp_path, header, overrides):
    table = csv_of(header, [[t, x, x + 0.25, x - 0.25 if t else None] for t, x in ROWS])
    expected = sorted([t, x + d] for t, x in ROWS for d in (0, 0.25, -0.25) if t or d >= 0)
    assert pairs(tmp_path, table, *overrides) == expected


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (csv_of("time,T,x", [[t, 20 + t, x] for t, x in ROWS]), [], "set data.time to time or T"),
        (CLEAN.replace("t,", "T (°C),"), [], "may not be the time"),
        (csv_of("t,x (mM),x (mg)", [[t, x, x] for t, x in ROWS]), [], "may mean .* and "),
        (CLEAN + "\n" + CLEAN, [], "table.csv:7: the header repeats here"),
        (2 * ("# " + CLEAN), [], "table.csv:6: the header repeats here"),
        (csv_of("age,T,x", [[t, 20 + t, x] for t, x in ROWS]), [], "set data.time to age or T"),
        (
            csv_of("g,t,x", [[g, *row] for g in ("Aa", "aa") for row in ROWS]),
            ["data.where.g=aa"],
            "one label or",
        ),
        ("t,AMT,x\n0,9,0\n1,0,8\n2,9,0\n3,0,9\n4,0,7\n", [], "set model.doses"),
        (CLEAN + "l0,0.5\n", [], "table.csv:6: column 't': 'l0' is not a number"),
        (
            csv_of("t,x,ok", [[*row, 1] for row in ROWS]),
            ["data.ignore.ok=no"],
            "no row has the value",
        ),
        (CLEAN.replace("3.5", "BLQ"), [], "'BLQ' is censored, but lacks its limit"),
        (CLEAN.replace("x", "µ").encode("cp1252"), ["data.encoding=utf-8"], "does not suit it"),
        (csv_of("t x", [[f"{t + 1} {x} 7"] for t, x in ROWS]), [], "3 cells, but the header"),
        (CLEAN, ["data.file=run*.csv"], "no file matches"),
    ],
)
def test_a_layout_that_could_mean_two_things_is_refused(tmp_path, table, overrides, message):
    with pytest.raises(InputError, match=message):
        inputs(tmp_path, table, *overrides)


def test_labels_are_names_in_any_spelling_and_unicode_form(tmp_path):
    labels = ["none", "Na", "café", unicodedata.normalize("NFD", "café")]
    table = csv_of("id,t,x", [[label, *row] for label in labels for row in ROWS])
    record = inputs(tmp_path, table, "data.experiment=id").dataset.train
    assert [one.name for one in record.experiments] == ["café", "Na", "none"]
    with pytest.raises(InputError, match=r"names no experiment; if 'NA' is a name"):
        inputs(tmp_path, table.replace("Na", "NA"), "data.experiment=id")


@pytest.mark.parametrize(
    ("names", "file", "experiments"),
    [
        (["run2.csv", "run10.csv"], "run*.csv", ["run2", "run10"]),
        (["a/x [1].csv", "b/x [1].csv"], "['b/x [1].csv', 'a/x [1].csv']", ["a/x [1]", "b/x [1]"]),
    ],
)
def test_each_file_is_an_experiment_and_a_run_keeps_them_all(tmp_path, names, file, experiments):
    for name, table in zip(
        names, (CLEAN, csv_of("x;t", [[f"{x};{t}"] for x, t in ROWS])), strict=True
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(table)
    first = inputs_of(tmp_path, CONFIG, "", f"data.file={file}")
    for name, content in (first.files | {"config.yaml": first.config.encode()}).items():
        (tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / name).write_bytes(content)
    for one in (first, inputs_at(tmp_path / "run/config.yaml")):
        assert [experiment.name for experiment in one.dataset.train.experiments] == experiments
        assert one.dataset.train.times.tolist() == [0, 1, 2, 4, 1.25, 3.5, 6, 9.5]
        assert [estimate.name for estimate in one.study.model.per_experiment] == ["x(0)"]


def test_files_in_different_units_are_refused(tmp_path):
    for name, header in {"a": "t (h),x", "b": "t (min),x"}.items():
        (tmp_path / f"{name}.csv").write_text(csv_of(header, ROWS))
    with pytest.raises(InputError, match=r"the unit of 't' is h in .*a\.csv, and min in"):
        inputs_of(tmp_path, CONFIG, "", "data.file=[a.csv, b.csv]")


def test_check_names_the_time_its_unit_and_origin_and_what_is_not_used(tmp_path):
    table = csv_of("stamp,x,pH,note", [[f"2024-05-0{t + 1} 06:00", x, 7, "ok"] for t, x in ROWS])
    found = inputs(tmp_path, table + "Total,20\n", "data.time=stamp", "data.time_unit=h")
    text = show_inputs(describe_inputs(found))
    assert "from the column 'stamp'\n  t counts hours since 2024-05-01 06:00:00" in text
    assert "not used: pH, note\n  lines that are totals or footers: 6" in text


def record_of(columns, dose, sample=(), first=0):
    rows = [[0, 100, first, *dose], *([t + 1, 0, x, *(sample or [0] * len(dose))] for t, x in ROWS)]
    return csv_of(",".join(["t,AMT,x", *columns]), rows)


@pytest.mark.parametrize(
    ("table", "overrides"),
    [
        (record_of([], []), [DOSED]),
        (record_of([], []), []),
        (record_of(["rate"], [72], [75]), [DOSED]),
        (record_of(["ADDL"], [0]) + "24,100,0,2\n", [DOSED, "data.train=[0, 5]"]),
        (record_of(["evid"], [1], first=7), [DOSED]),
        (record_of(["MDV", "BLQ"], [1, 0]) + "9,0,0.1,0,1\n", [DOSED, "data.ignore.BLQ=1"]),
        (
            record_of(["EVID", "CMT", "II", "SS", "RATE"], [4, 1, 12, 0, 0], [0, 2, 0, 0, 0]),
            [DOSED],
        ),
        (record_of(["RATE"], [50]), ["model.doses={state: x, column: AMT, duration: AMT/RATE}"]),
    ],
)
def test_the_placeholder_on_a_dose_row_is_never_fitted(tmp_path, table, overrides):
    assert pairs(tmp_path, table, *overrides) == [[t + 1, x] for t, x in ROWS]


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (record_of(["SS", "II"], [1, 12]), "SS"),
        (record_of(["Addl", "Ii"], [6, 12]), "Addl"),
        (record_of(["RATE (mg/h)"], [50]), r"RATE \(mg/h\)"),
        (record_of(["RATE"], [50]), "RATE"),
        (record_of(["RATE"], [-2]), "RATE"),
        (record_of(["EVID"], [1]) + "9,0,.,3\n", "EVID"),
        (record_of(["CMT"], [1], [2]) + "9,50,.,2\n", "CMT"),
        (record_of(["DVID"], [1], [1]) + "9,0,80,2\n", "DVID"),
        (record_of(["CENS"], [0]) + "9,0,0.1,1\n", "CENS"),
    ],
)
def test_what_a_dosing_record_says_is_never_passed_over(tmp_path, table, column):
    with pytest.raises(InputError, match=f"column '{column}'"):
        inputs(tmp_path, table, DOSED)


def test_a_subject_without_samples_leaves_the_others_placeholders_alone(tmp_path):
    rows = [
        ["a", 0, 9, 0],
        *(["a", t + 1, 0, x] for t, x in ROWS),
        ["b", 0, 9, None],
        ["b", 5, 9, None],
    ]
    found = pairs(tmp_path, csv_of("id,t,AMT,x", rows), DOSED, "data.experiment=id")
    assert found == [[t + 1, x] for t, x in ROWS]


def test_a_workbooks_clock_times_and_durations(tmp_path):
    clocks = book_of([["t", "x"], *([time(8 + t), x] for t, x in ROWS)])
    lengths = book_of([["t", "x"], *([timedelta(hours=10 * t), x] for t, x in ROWS)])
    fractions = book_of([["t", "x"], *([10 * t / 24, x] for t, x in ROWS)])
    for [cell] in fractions.active["A2:A5"]:
        cell.number_format = "h:mm:ss"
    for book, hours in (
        (clocks, [8, 9, 10, 12]),
        *((b, [0, 10, 20, 40]) for b in (lengths, fractions)),
    ):
        found = pairs(tmp_path, saved(book), "data.time_unit=h", name="a.xlsx")
        assert [t for t, _ in found] == pytest.approx(hours)


def test_a_workbooks_hidden_rows_are_kept_or_skipped_only_on_request(tmp_path):
    book = book_of([["t", "x"], *ROWS, [5, 99]])
    book.active.row_dimensions[6].hidden = True
    with pytest.raises(InputError, match=r":6: this row is hidden"):
        inputs(tmp_path, saved(book), name="a.xlsx")
    assert pairs(tmp_path, saved(book), "data.hidden_rows=skip", name="a.xlsx") == ROWS
    assert pairs(tmp_path, saved(book), "data.hidden_rows=keep", name="a.xlsx") == [*ROWS, [5, 99]]


@pytest.mark.parametrize("computed", [True, False])
def test_the_zero_that_stands_for_an_uncomputed_formula_is_no_value(tmp_path, computed):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["t", "x"])
        for row, (t, x) in enumerate(ROWS, 1):
            sheet.write(row, 0, t)
            sheet.write_formula(row, 1, f"={x}*1", None, x * computed)
    if computed:
        assert pairs(tmp_path, content.getvalue(), name="a.xlsx") == ROWS
    else:
        with pytest.raises(InputError, match="a formula without a value"):
            inputs(tmp_path, content.getvalue(), name="a.xlsx")
