"""Where the measurements come from: `data`, and `truth`."""

from typing import Literal

from hode.core.config.sections.base import (
    MOST_STATES,
    Either,
    Formula,
    Moment,
    Names,
    OneOrList,
    Section,
    Share,
    as_list,
    key,
)

TimeUnit = Literal["s", "min", "h", "day"]
DateOrder = Literal["day-first", "month-first"]
ClockParts = Literal["h:min", "min:s"]
HiddenRows = Literal["keep", "skip"]


class EvenTime(Section):
    """Evenly spaced times, for data without a column of times."""

    step: float = key("The time between rows", gt=0)


class LongForm(Section):
    """The two columns of a table with one measurement in each row."""

    name: str = key("The column that says which quantity a row holds")
    value: str = key("The column of the values")


class OtherTable(Section):
    """The keys of `data` that may differ for another table."""

    file: OneOrList[str] | None = None
    sheet: str | None = None
    time: Either[OneOrList[str], EvenTime] | None = None
    columns: dict[str, OneOrList[str]] | None = None
    where: dict[str, Names] | None = None
    ignore: dict[str, Names] | None = None
    experiment: str | None = None
    long: LongForm | None = None
    sd: Either[str, dict[str, str]] | None = None
    censored: Either[str, dict[str, str]] | None = None
    date_order: DateOrder | None = None
    clock: ClockParts | None = None
    time_zone: str | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: Names | None = None
    encoding: str | None = None
    hidden_rows: HiddenRows | None = None


class ValidationSection(OtherTable):
    """A held-out record."""

    start: Moment | None = key("In place of `model.start`", None)
    initial: dict[str, Formula] | None = key("Initial values in place of the fitted ones", None)


class DataSection(Section):
    """The file of measurements, how to read it, and which rows train."""

    file: OneOrList[str] | None = key(
        "A table or a field, relative to the config. A list, or a pattern with `*`, has a file for "
        "each experiment. Without it, `truth` makes the data.",
        None,
    )
    sheet: str | None = key("Of a workbook, if several hold the columns", None)
    time: Either[OneOrList[str], EvenTime] = key(
        "A column of numbers, dates or durations; `[date, clock]` for two columns; or `{step: 4}`",
        "t",
    )
    time_unit: TimeUnit | None = key(
        "What dates, clock times and durations count in. Default: `day`", None
    )
    columns: dict[str, OneOrList[str]] = key(
        "`{name in the model: column}`, where they differ. A list of columns holds replicates.", {}
    )
    where: dict[str, Names] = key("`{column: value or list of values}`: keep only these rows", {})
    ignore: dict[str, Names] = key(
        "In the same form: rows whose measurements do not count, while their doses and inputs do",
        {},
    )
    experiment: str | None = key("The column that tells experiments apart", None)
    long: LongForm | None = key("For a table with one measurement in each row", None)
    sd: Either[str, dict[str, str]] | None = key(
        "The column of known standard deviations, or `{name: column}`", None
    )
    censored: Either[str, dict[str, str]] | None = key(
        "The column that is 1 where the true value is below the cell's and -1 where it is above, "
        "or `{name: column}`. A cell such as `<0.1` needs no key.",
        None,
    )
    format: Literal["nonmem"] | None = key(
        "`AMT`, `RATE`, `EVID`, `MDV`, `ADDL`, `II`, `SS` and `CMT` mean what NONMEM says", None
    )
    run_in: int | None = key(
        "The doses that lead up to a steady state. Default: 24, and more if it takes more.",
        None,
        ge=2,
        le=10_000,
    )
    train: list[Moment] | None = key(
        "`[first, last]`, inclusive, as numbers or dates. Later rows validate the forecast.",
        None,
        min_length=2,
        max_length=2,
    )
    validation: ValidationSection | None = key(
        "A held-out record: the keys that differ for it, such as `file`, `columns` or `where`",
        None,
    )
    date_order: DateOrder | None = key("Where the dates leave it open", None)
    clock: ClockParts | None = key("What `12:30` means, where the times leave it open", None)
    time_zone: str | None = key(
        "Of local times, such as `Europe/Berlin`; `UTC` for a clock without summer time", None
    )
    decimal: Literal["point", "comma"] | None = key("Where the numbers leave it open", None)
    missing: Names | None = key(
        "Further cells that stand for a missing value, such as `[-999]`. `[]` says that none does.",
        None,
    )
    encoding: str | None = key("Of text that is not UTF-8, UTF-16 or Windows-1252", None)
    hidden_rows: HiddenRows | None = key("Of a workbook that has any", None)
    space: Names = key("The coordinates of a field", [], max_length=3)
    axes: Names | None = key("The order of a field's axes, if two are equally long", None)
    staggered: dict[str, dict[str, str]] = key(
        "`{variable: {axis: array}}`: the coordinates of a variable on points of its own", {}
    )

    @property
    def by_file(self) -> bool:
        """Whether each file is an experiment."""
        return isinstance(self.file, list) or "*" in (self.file or "")

    @property
    def has_experiments(self) -> bool:
        """Whether a column or the files tell experiments apart."""
        return bool(self.experiment) or self.by_file

    @property
    def time_columns(self) -> list[str]:
        """The column of the times, or those of the date and the clock, or none."""
        return [] if isinstance(self.time, EvenTime) else as_list(self.time)

    def columns_of(self, name: str) -> list[str]:
        """Return the column of a name, or its columns of replicates."""
        return as_list(self.columns.get(name, name))

    def column_of(self, name: str) -> str:
        """Return the column of a name, or the first of its replicates."""
        return self.columns_of(name)[0]


class TruthTime(Section):
    """The times of the synthetic data."""

    start: float = key("The time of the initial values", 0)
    stop: float = key("The last time")
    step: float = key("The time between rows", gt=0)


class TruthAxis(Section):
    """One axis of a synthetic field's periodic grid."""

    start: float = key("The first point", 0)
    stop: float = key("Where the grid joins its start again")
    points: int = key("Along this axis", ge=16)


class TruthSection(Section):
    """The true system, which makes synthetic data and scores the answer."""

    equations: dict[str, Formula] = key(
        "As in `model`, with nothing unknown", min_length=1, max_length=MOST_STATES
    )
    parameters: dict[str, Formula] = key("Constants", {})
    initial: dict[str, Formula] = key(
        "A constant for every state; for a field, a formula in the coordinates"
    )
    time: TruthTime = key("The rows to make")
    space: dict[str, TruthAxis] | None = key(
        "The periodic grid of a field, by axis", None, min_length=1, max_length=3
    )
    noise: Share = key(
        "Normal noise, as a share of each quantity's standard deviation: `0.02` or `2%`", 0
    )
