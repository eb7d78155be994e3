"""Reading experiments, long tables, workbooks, inputs, doses and held-out records."""

import io
import zipfile
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from support import csv_of, inputs_at, inputs_of

from hode.core.data import cells
from hode.core.errors import InputError
from hode.core.model.observation import autocorrelation
from hode.core.pipeline.input_summary import describe_inputs
from hode.core.pipeline.provenance import digest

CONFIG = """\
data: {file: table.csv, experiment: id}
model:
  equations: {x: u - k*x/mass, y: x}
  inputs: [u]
  parameters: {k: {guess: 1}}
  initial: {x: {guess: 1}, y: 0}
  observe: [x, y]
"""
HEADER = "id,mass,t,u,x,y"
ROWS = [
    ["b2", 3, 0, 1, 1.5, None],
    ["b2", 3, 1, 2, 2.5, 0.25],
    ["b2", 3, 1, None, 2.75, None],
    ["b2", 3, 2.5, None, None, 0.5],
    ["b10", 4, 0.5, 0, None, None],
    ["b10", 4, 1, None, 7, 8],
    ["b10", 4, 3, 5, 9, 10],
]
WIDE = csv_of(HEADER, ROWS)
LONG = csv_of(
    "id,mass,t,what,value",
    [
        [*row[:3], name, value]
        for row in ROWS
        for name, value in zip(["u", "X", "y", "note"], [*row[3:], "fine"], strict=True)
        if value is not None
    ],
)
AS_LONG = "data.long={name: what, value: value}"


def read(folder, table=WIDE, *overrides):
    return inputs_of(folder, CONFIG, table, *overrides).dataset


def workbook(**sheets):
    book, content = Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def read_workbook(folder, content, *overrides):
    (folder / "book.xlsx").write_bytes(content)
    return read(folder, "", "data.file=book.xlsx", *overrides)


def test_each_experiment_has_its_own_start_covariates_and_inputs(tmp_path):
    dataset = read(tmp_path)
    record = dataset.train
    assert [(one.name, one.start) for one in record.experiments] == [("b2", 0), ("b10", 0.5)]
    assert record.times.tolist() == [0, 1, 1, 2.5, 1, 3]
    assert record.counts.tolist() == [5, 4]
    first, second = (one.cubics(np.array([0.5, 1, 2.9]))[0].tolist() for one in record.experiments)
    assert (first, second) == ([[3, 3, 3], [1, 2, 2]], [[4, 4, 4], [0, 0, 0]])
    assert dataset.ends.tolist() == [2.5, 3]  # no forecast goes past what is known of an input


def content_of(record):
    return digest(replace(record, lines=None))


@settings(max_examples=20)
@given(st.permutations(ROWS))
def test_layout_and_order_do_not_matter(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("tables")
    clean = content_of(read(folder).train)
    assert content_of(read(folder, csv_of(HEADER, rows)).train) == clean
    assert content_of(read(folder, LONG, AS_LONG).train) == clean


def test_a_workbook_reads_like_text(tmp_path):
    content = workbook(notes=[["about"]], data=[["A title"], [], HEADER.upper().split(","), *ROWS])
    assert content_of(read_workbook(tmp_path, content).train) == content_of(read(tmp_path).train)


def test_a_workbooks_dates_count_in_days(tmp_path):
    rows = [[1, 1, datetime(2024, 2, 1 + k, 12 * (k == 3)), 1, k, k] for k in range(4)]
    dataset = read_workbook(tmp_path, workbook(data=[HEADER.split(","), *rows]))
    assert dataset.train.times.tolist() == [0, 1, 2, 3.5]


def test_a_sheet_is_never_guessed_and_a_workbook_has_limits(tmp_path, monkeypatch):
    header = HEADER.split(",")
    content = workbook(old=[header, *ROWS[:4]], new=[header, *ROWS])
    with pytest.raises(InputError, match=r"data.sheet: name one of .*: old, new"):
        read_workbook(tmp_path, content)
    assert len(read_workbook(tmp_path, content, "data.sheet=New").train.experiments) == 2
    broken = io.BytesIO()
    with zipfile.ZipFile(broken, "w") as archive:
        archive.writestr("other.txt", "text")
    for other in (broken.getvalue(), content[:300], WIDE.encode()):
        with pytest.raises(InputError, match="not an XLSX workbook"):
            read_workbook(tmp_path, other)
    monkeypatch.setattr(cells, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacked, it is larger"):
        read_workbook(tmp_path, content)


def test_a_label_may_start_like_a_comment(tmp_path):
    record = read(tmp_path, WIDE.replace("b", "#") + "# 3,1,1,1,1,1\n").train
    assert [one.name for one in record.experiments] == ["#2", "#10"]


def test_a_workbooks_numbers_merged_labels_and_formulas(tmp_path):
    book, rows = Workbook(), [["a", 1, k, 1, x, 1] for k, x in enumerate([1.125, "2,5", 3.375])]
    for row in (HEADER.split(","), ["", "kg", "s", "V", "mV", "mV"], *rows):
        book.active.append(row)
    book.active.merge_cells("A3:A5")
    book.save(content := io.BytesIO())
    assert read_workbook(tmp_path, content.getvalue()).train.values[:, 0].tolist() == [
        1.125,
        2.5,
        3.375,
    ]
    book.active["E4"] = "=3+4"
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match=r"book.xlsx\[Sheet\]:4: column 'x': it is a formula"):
        read_workbook(tmp_path, content.getvalue())


def test_nonmems_placeholders_are_no_measurements_and_their_rows_still_dose(tmp_path):
    rows = [
        [1, 1, k, 0, 0 if k % 4 == 0 else k, k, *([9, 0, 1] if k % 4 == 0 else [".", ".", 0])]
        for k in range(8)
    ]
    table = csv_of(f"{HEADER},AMT,RATE,MDV", rows)
    doses = "model.doses={state: x, column: AMT, duration: AMT/RATE}"
    with pytest.raises(InputError, match="no row has a dose"):
        read(tmp_path, table, doses, "data.where={MDV: 0}")
    record = read(tmp_path, table, doses).train
    assert record.times.tolist() == [1, 2, 3, 5, 6, 7]
    assert record.experiments[0].bolus_times.tolist() == [0, 4]


def test_a_held_out_record_keeps_the_other_conditions_and_is_no_copy(tmp_path):
    rows = [[e, 1, t, 0, e + t, drug, drug] for e in (1, 2) for t in range(4) for drug in (5, 6)]
    table, where = csv_of(f"{HEADER},drug", rows), "data.where={drug: 5}"
    held = read(tmp_path, table, where, "data.validation={where: {id: 2}}").held_out
    assert held.train.values[:, 1].tolist() == [5] * 4
    (tmp_path / "copy.csv").write_text(table + "\n")
    with pytest.raises(InputError, match="experiment '1' is also in the training data"):
        read(tmp_path, table, where, "data.validation.file=copy.csv")
    with pytest.raises(InputError, match="from within an experiment"):
        read(tmp_path, table, "data.validation={where: {t: 2}}")


def test_replicates_are_not_in_order_of_size(tmp_path):
    noise = np.random.default_rng(0).normal(size=(200, 8))
    rows = [[1, 1, t, 0, value, 0] for t, own in enumerate(noise) for value in own]
    assert abs(autocorrelation(read(tmp_path, csv_of(HEADER, rows)).train.values[:, 0])) < 0.06


def test_held_out_experiments_leave_the_training_data(tmp_path):
    extra = [["c", 3, t, 1, t, t] for t in range(4)]
    table = csv_of(HEADER, [*ROWS[:4], *extra, *ROWS[4:]])
    dataset = read(tmp_path, table, "data.validation={where: {id: [b10]}, initial: {x: 2*mass}}")
    assert [one.name for one in dataset.train.experiments] == ["b2", "c"]
    assert [one.name for one in dataset.held_out.train.experiments] == ["b10"]
    assert dataset.train.common == {}  # the mass differs in the held-out one
    assert read(tmp_path, table, "data.where={id: [b2, c]}").train.common == {"mass": 3}


def test_a_stored_config_keeps_both_files(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/table.csv").write_text(WIDE.replace("b", "z"))
    inputs = inputs_of(tmp_path, CONFIG, WIDE, "data.validation.file=other/table.csv")
    for name, content in (inputs.files | {"config.yaml": inputs.config.encode()}).items():
        (tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / name).write_bytes(content)
    assert digest(inputs_at(tmp_path / "run/config.yaml").dataset) == digest(inputs.dataset)
    assert describe_inputs(inputs)["validation"]["experiments"] == ["z2", "z10"]


def test_doses_from_a_column_and_from_the_config(tmp_path):
    rows = [[1, 2, 0.1 * k, 0, k, k, {0: 5, 4: 6}.get(k), 0.2 * (k == 4)] for k in range(9)]
    doses = (
        "model.doses=[{state: x, column: amt, duration: dur},"
        "{state: y, amount: mass, at: [0], every: 0.3, count: 2}]"
    )
    [one] = read(tmp_path, csv_of(f"{HEADER},amt,dur", rows), doses).train.experiments
    assert [times.tolist() for times, _ in one.boluses] == [[0], [0, 0.1 * 3]]
    assert one.cubics(np.array([0.39, 0.4, 0.59, 0.61]))[0, 2] == pytest.approx([0, 30, 30, 0])


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (
            WIDE.replace("b10,4,3", "b10,5,3"),
            [],
            r"table.csv:8: .* from 4 to 5 in experiment 'b10'",
        ),
        (WIDE.replace("b10,4,3", ",4,3"), [], "table.csv:8: .* names no experiment"),
        (WIDE.replace("b10,4,3", "B10,4,3"), [], "'B10' and 'b10' may be one experiment or two"),
        (WIDE.replace("b10", "#7"), [], "'#7' may be a label or start a comment"),
        (LONG.replace("X,7", ",7"), [AS_LONG], "has a value, but names no quantity"),
        (WIDE.replace("mass", "weight"), [], r"yaml:3: model.equations.x: 'mass' is not declared"),
        (WIDE, ["model.equations.y=xx"], r"'xx' is not declared.* Did you mean 'x'"),
        (WIDE.replace("3,1,,", "3,1,7,"), [], "table.csv:4: .* u has two values at t = 1"),
        (WIDE.replace("0.5,0,", "0.5,,"), [], "u must be known from t = 0.5 to 3 in experiment"),
        (WIDE, ["model.inputs={u: linear}"], "u must be known from t = 0 to 2.5 .* from 0 to 1"),
        (WIDE, ["extrapolate.until=9"], "u is known only until t = 2.5"),
        (WIDE, ["data.experiment="], "it tells experiments apart, set data.experiment"),
        (WIDE, ["data.sd={x: u}"], "table.csv:4: .* needs a positive standard deviation"),
        (WIDE, ["data.sd=u"], "name a column for each quantity"),
        (WIDE, ["data.validation={time: t}"], "data.validation: it takes every row"),
        (WIDE, ["data.validation.columns={x: z}"], "data.validation.columns.x: .* no column 'z'"),
        (WIDE, ["model.doses={state: x, amount: 1, at: 0}"], "comes before the start, t = 0.5"),
        (WIDE, ["model.doses={state: z, column: u}"], "'z' is not a state"),
        (WIDE, ["model.doses={state: x, column: mass}"], "a second dose or the same one again"),
        (WIDE, ["model.doses={state: x, amount: x, at: 1}"], "but 'x' is a state"),
        (WIDE, ["model.doses={state: x, amout: 1}"], "Did you mean 'amount'"),
        (LONG.replace("X,7", "X,<LOQ"), [AS_LONG], "'<LOQ' is censored"),
        (LONG, [AS_LONG, "data.columns={y: yy}"], "no row .* 'yy' .* Did you mean 'y'"),
    ],
)
def test_mistakes_name_the_place_and_the_cause(tmp_path, table, overrides, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, *overrides)


def test_too_many_states_are_refused(tmp_path):
    equations = ", ".join(f"x{i}: 0" for i in range(101))
    with pytest.raises(InputError, match=r"model.equations: expected at most 100 entries"):
        read(tmp_path, WIDE, f"model.equations={{{equations}}}")


KEYS = [
    "data.file",
    "data.sheet",
    "data.time",
    "data.experiment",
    "data.long",
    "data.sd",
    "data.where",
    "data.columns",
    "data.train",
    "data.validation",
    "data.validation.initial",
    "data.validation.start",
    "data.decimal",
    "model.inputs",
    "model.doses",
    "model.start",
    "model.unknown",
    "model.observe",
    "model.initial.x",
    "solver",
    "model.parameters.k",
    "model.definitions",
    "model.equations.y",
    "extrapolate.until",
    "truth",
    "discover",
]
WORDS = st.sampled_from(
    [
        "x",
        "y",
        "u",
        "k",
        "t",
        "id",
        "mass",
        "b2",
        "f",
        "0",
        "1",
        "-1",
        "1e400",
        "2024-01-01",
        "x*y",
        "1/0",
        "linear",
        "negative",
        "polynomial",
        "~",
        "$",
        "é",
    ]
)
FIELDS = st.sampled_from(
    [
        "x",
        "y",
        "u",
        "f",
        "id",
        "of",
        "state",
        "at",
        "amount",
        "column",
        "every",
        "count",
        "duration",
        "name",
        "value",
        "guess",
        "min",
        "where",
        "step",
        "per_experiment",
        "never",
        "zero_when",
        "tokens",
        "operators",
        "initial",
        "variables",
    ]
)
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=3)
)


@settings(max_examples=600)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_config_is_understood_or_refused(tmp_path_factory, changes):
    overrides = [
        f"{key}={yaml.safe_dump(v, default_flow_style=True)}" for key, v in changes.items()
    ]
    try:
        inputs = inputs_of(tmp_path_factory.getbasetemp(), CONFIG, WIDE, *overrides)
    except InputError as error:
        assert "study.yaml" in str(error) or "table.csv" in str(error) or "--set" in str(error)
    else:
        assert describe_inputs(inputs)["data"]["observed"]


def test_experiments_are_in_the_order_of_the_numbers_in_their_names(tmp_path):
    ordered = ["R3_0", "R3_0.002", "R3_0.005", "R3_0.01", "R3_0.1", "R3_2.5", "R3_10", "R4_0"]
    table = csv_of("id,t,x", [[name, t, 1 + t] for name in sorted(ordered)[::-1] for t in range(3)])
    config = "data: {file: table.csv, experiment: id}\ndiscover: {variables: x}"
    experiments = inputs_of(tmp_path, config, table).dataset.train.experiments
    assert [one.name for one in experiments] == ordered
