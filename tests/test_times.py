"""Times as loggers, spreadsheets and people write them."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import csv_of, inputs_of

import hode
from hode.core.data.dates import to_date
from hode.core.data.durations import to_seconds
from hode.core.errors import InputError

CONFIG = """\
data: {file: table.csv}
model: {equations: {x: -x}, initial: {x: 1}, observe: [x]}
"""


def read(folder, times, *overrides, header="t"):
    table = csv_of(f"{header},x", [[time, k] for k, time in enumerate(times)])
    return inputs_of(folder, CONFIG, table, *overrides).dataset


def in_berlin(start, minutes, count):
    instants = (start + timedelta(minutes=minutes * k) for k in range(count))
    return [f"{one.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M}" for one in instants]


@pytest.mark.parametrize(
    ("times", "overrides", "hours"),
    [
        (
            [f"Sun Mar 31 2024 0{t}" for t in ("0:00 GMT+0100", "1:00 GMT+0100", "3:00 GMT+0200")],
            [],
            [0, 1, 2],
        ),
        (
            [f"2024-03-31 {t}" for t in ("00:00 UTC+01:00", "03:00 UTC+02:00", "01:00 UTC-02:00")],
            [],
            [0, 2, 4],
        ),
        (["202403312300", "202404010000", "202404010130"], [], [0, 1, 2.5]),
        (["2024033123", "2024040100", "2024040200"], [], [0, 1, 25]),
        (["202312", "202401", "202402"], [], [0, 744, 1488]),
        (["20240331_230000", "20240401_003000", "20240401_010000"], [], [0, 1.5, 2]),
        (["2024-01-31 23:00", "2024-01-31 24:00", "2024-02-01 01:00"], [], [0, 1, 2]),
        (["0:00:00", "0:30:00", "25:00:00"], [], [0, 0.5, 25]),
        (["0", "30 min", "1.5 h", "2d"], [], [0, 0.5, 1.5, 48]),
        (["0 days 00:00:00", "0 days 06:00:00", "1 days 00:30:00"], [], [0, 6, 24.5]),
        (["22:30", "23:30", "00:30", "01:00"], [], [22.5, 23.5, 24.5, 25]),
        (["08:00:00", "16:00:00", "00:00:00", "08:00:00"], [], [8, 16, 24, 32]),
        (["20240130.0", "20240131.0", "20240201.0"], [], [0, 24, 48]),
        (["2024033123", "2024033124", "2024040101"], [], [0, 1, 2]),
        (["11:00 AM", "12:00 PM", "1:30 PM"], [], [11, 12, 13.5]),
        (["0:00", "0:30", "1:30"], ["data.clock=h:min"], [0, 0.5, 1.5]),
        (["0:00", "30:00", "90:00"], ["data.clock=min:s"], [0, 0.5, 1.5]),
        (["00:00.0", "15:00.0", "45:00.0"], [], [0, 0.25, 0.75]),
        (["1700000000", "1700000001", "1700000002"], [], [1700000000, 1700000001, 1700000002]),
    ],
)
def test_times_count_in_the_unit_that_is_asked_for(tmp_path, times, overrides, hours):
    record = read(tmp_path, times, "data.time_unit=h", *overrides).train
    assert (record.times.tolist(), record.values[:, 0].tolist()) == (hours, [*range(len(hours))])


@pytest.mark.parametrize("day", ["2024-03-30", "2024-03-30 00:00:00", "30.03.2024", "20240330"])
def test_a_date_and_a_clock_make_one_time(tmp_path, day):
    times = [f"{day},{clock}" for clock in ("06:00", "12:00:00", "6:00 PM", "2100")]
    dataset = read(tmp_path, times, "data.time=[date, clock]", header="date,clock")
    assert dataset.train.times.tolist() == [0, 0.25, 0.5, 0.625]
    with pytest.raises(InputError, match=r"set data.time to \[date, clock\]"):
        read(tmp_path, times, "data.time=date", header="date,clock")


@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("start", [datetime(2024, 10, 26, 22), datetime(2024, 3, 30, 23)])
def test_a_clock_with_summer_time_needs_its_zone(tmp_path, start, minutes):
    times = in_berlin(start.replace(tzinfo=UTC), minutes, 30)
    with pytest.raises(InputError, match=r"summer time here; set data\.time_zone"):
        read(tmp_path, times)
    found = read(tmp_path, times, "data.time_zone=Europe/Berlin", "data.time_unit=min").train
    assert found.times.tolist() == [minutes * k for k in range(30)]
    assert found.values[:, 0].tolist() == [*range(30)]


def test_steps_below_a_microsecond_are_kept_in_text_and_in_frames():
    stamps = pd.Timestamp("2024-01-01 12:00") + pd.to_timedelta(250 * np.arange(6), "ns")
    model = {"equations": {"x": "-x"}, "initial": {"x": 1}, "observe": ["x"]}
    for times in (stamps, stamps - stamps[0]):
        config = {"data": {"time_unit": "s"}, "model": model}
        rows = hode.check(config, data=pd.DataFrame({"t": times, "x": range(6)}))["data"][
            "first_rows"
        ]
        assert [row["t"] for row in rows] == pytest.approx(250e-9 * np.arange(5), rel=1e-9)


@pytest.mark.parametrize(
    ("times", "window"),
    [
        (["20240130", "20240131", "20240201", "20240202"], "[20240130, 20240201]"),
        (["0:00:00", "0:05:00", "0:10:00", "0:15:00"], "[0, 10 min]"),
        (["2024013000", "2024013006", "2024013012", "2024013018"], "[0, 2024013012]"),
    ],
)
def test_a_window_is_written_like_the_times(tmp_path, times, window):
    dataset = read(tmp_path, times, f"data.train={window}")
    assert (len(dataset.train.times), len(dataset.validation.times)) == (3, 1)


@pytest.mark.parametrize(
    ("times", "overrides", "message"),
    [
        (["0:00", "0:30", "1:30"], [], "set data.clock to h:min or min:s"),
        (["14:00", "15:00", "16:00", "14:30"], [], "table.csv:5: .* the day is unclear"),
        (["0:00:00", "8:00:00", "16:00:00", "0:00:00"], [], "the day is unclear"),
        ([f"2024-01-01 0{h}:00-0{h + 1}:00" for h in (1, 2, 3)], [], "a range of times"),
        (["500 s", '"1,000 s"', '"1,500 s"'], [], "not a clock time or a duration"),
        (["0:00:00", "0:30:00", "1:3O:00"], [], "table.csv:4: .* not a clock time"),
        (["2024-01-01 00:00", "2024-01-01 01:00Z", "2024-01-01 02:00"], [], "others have none"),
        ([1700000000000000000 + 300 * k for k in range(9)], [], "only in their last digits"),
        (["2024-01-01", "2024-01-02", "2024-01-03"], ["data.time_zone=../x"], "is no time zone"),
    ],
)
def test_times_that_could_mean_two_things_are_refused(tmp_path, times, overrides, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, times, *overrides)


@given(st.datetimes(datetime(1950, 1, 1), datetime(2060, 1, 1)), st.integers(-47, 47))
def test_an_offset_means_the_same_in_every_spelling(local, quarters):
    date = local.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters)))
    for form in (
        "%a %b %d %Y %H:%M:%S GMT%z (Some Time)",
        "%Y-%m-%d %H:%M:%S UTC%z",
        "%Y%m%dT%H%M%S%z",
    ):
        assert to_date(date.strftime(form)) == date


@given(st.timedeltas(timedelta(0), timedelta(days=400)))
def test_a_duration_reads_as_python_and_pandas_write_it(length):
    for text in (str(length), str(pd.Timedelta(length)), pd.Timedelta(length).isoformat()):
        assert to_seconds(text) == pytest.approx(length.total_seconds(), abs=1e-7)
