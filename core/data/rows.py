"""The rows of a table that a config asks for, as numbers."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.data import dosing_records, nonmem, numbers, placeholders
from hode.core.data.clock import Clock
from hode.core.data.limits import flag_columns, take_limits
from hode.core.data.number_columns import Faults, decimal_mark, read_numbers
from hode.core.data.selection import (
    Contents,
    blank,
    blank_missing,
    entries_of,
    key_of,
    select,
)
from hode.core.data.table import IGNORED, LABEL, Table
from hode.core.data.time_column import holds_numbers, read_times
from hode.core.errors import InputError

_LIKE_A_REPLICATE = 0.35  # the most that one differs from another, relative and in the median


class Rows(NamedTuple):
    """The selected rows of a table, with their times and values as numbers.

    A further replicate has a row of its own, on the same line.
    """

    table: Table
    clock: Clock
    times: np.ndarray | None
    values: np.ndarray  # (rows, names)
    columns: list[list[str]]  # that each name's values stand in
    deviations: dict[str, np.ndarray]  # by name, where they are stated
    decimal: str
    censored: np.ndarray  # like `values`, as in `Record`
    tallied: dict[str, np.ndarray]  # for each increment, the rows that end one of its intervals
    excused: Sequence[tuple[float, str]] = ()  # faults outside the window: their times and errors

    def only(self, keep: Sequence[int]) -> "Rows":
        """Return these rows."""
        index = np.array(keep, int)
        return self._replace(
            table=self.table.rows(keep),
            times=None if self.times is None else self.times[index],
            values=self.values[index],
            censored=self.censored[index],
            tallied={name: column[index] for name, column in self.tallied.items()},
            deviations={name: column[index] for name, column in self.deviations.items()},
        )

    def without(self, places: Collection[tuple[str, int]]) -> "Rows":
        """Return the rows that are not at these lines of these files."""
        return self.only([row for row, one in enumerate(self.table.places) if one not in places])


class _Source(NamedTuple):
    """A column that holds values of one name, on some of its rows."""

    name: str
    column: str
    rows: np.ndarray
    sides: np.ndarray | float = 0.0  # as in `Record.censored`
    included: np.ndarray | bool = False  # the limit itself is possible, which matters for counts


def read_rows(study: Study, contents: Contents, names: Sequence[str], timed: bool = True) -> Rows:
    """Return the selected rows of a table, with the values of `names`.

    The names are the config's, and `data.columns` may map them to others. In a long table, a name
    that is not observed may have a column of its own.
    """
    section, observed = study.config.data, dict(study.model.observed)
    time, sd = section.time_columns if timed else [], section.sd or {}
    stated = dict.fromkeys(observed, sd) if isinstance(sd, str) else sd
    keys: dict[str, Key] = dict.fromkeys(time, ("data", "time"))
    keys |= {column: ("data", "sd", name) for name, column in stated.items()}
    keys |= dict.fromkeys(flag_columns(study).values(), ("data", "censored"))
    table, sources = (_long if section.long else _wide)(study, contents, names, keys)
    numeric = [*(one.column for one in sources), *stated.values()]
    for column in set(numeric) - {*time} if section.missing else ():
        blank_missing(table, column, section.missing or ())
    events = nonmem.events(study, table)
    tallied = {x.name: x.rows & ~events for x in sources if x.name in study.model.increments}
    sources = [_counting(study, table, one) if one.name in observed else one for one in sources]
    numeric += time if holds_numbers(table, time) else []
    decimal = section.decimal or decimal_mark(table, list(dict.fromkeys(numeric)))
    sources += _untitled_replicates(study, table, sources, decimal)
    clock, times = read_times(study, table, decimal) if timed else (Clock(study), None)
    if section.format and time and times is not None:
        table, times = nonmem.in_occasions(table, time[-1], times)
    deviations = {name: read_numbers(table, column, decimal)[0] for name, column in stated.items()}
    read = [_values(study, table, one, decimal, deviations.get(one.name)) for one in sources]
    columns = [list(dict.fromkeys(x.column for x in sources if x.name == name)) for name in names]
    empty = np.zeros((len(table.lines), 0))
    rows = Rows(table, clock, times, empty, columns, deviations, decimal, empty, tallied)
    faults = [(one.name in observed, own) for one, (_, own) in zip(sources, read, strict=True)]
    if not section.space:
        each = zip(sources, read, strict=True)
        measured = [
            (one.name, ~np.isnan(x), one.sides) for one, (x, _) in each if one.name in observed
        ]
        faults += dosing_records.passed_over(study, table, measured)
    kept, excused = _excused(rows, faults)
    return _laid_out(rows._replace(excused=excused), names, sources, [x for x, _ in read], kept)


def _wide(
    study: Study, contents: Contents, names: Sequence[str], keys: dict[str, Key]
) -> tuple[Table, list[_Source]]:
    """Return a table with a column for each name, or several for its replicates."""
    pairs = [(name, column) for name in names for column in study.config.data.columns_of(name)]
    keys = keys | {column: key_of(study, name) for name, column in pairs}
    table = select(study, contents, keys)
    pairs += [(name, x) for name, column in pairs for x in table.layout.namesakes[column]]
    return table, [_Source(*pair, np.ones(len(table.lines), bool)) for pair in dict.fromkeys(pairs)]


def _long(
    study: Study, contents: Contents, names: Sequence[str], keys: dict[str, Key]
) -> tuple[Table, list[_Source]]:
    """Return a table with one measurement in each row, and the rows of each name."""
    section, observed = study.config.data, dict(study.model.observed)
    assert section.long is not None
    long, own = section.long, [section.column_of(name) for name in names if name not in observed]
    keys = keys | {column: ("data", "long", part) for part, column in long}
    table, sources = select(study, contents, keys, own), []
    pairs = zip(table.columns[long.name], table.columns[long.value], strict=True)
    for row, (label, value) in enumerate(pairs):
        if not label and not numbers.is_missing(value):
            raise table.error(row, long.name, "this row has a value, but names no quantity")
    for name in names:
        if name not in observed and section.column_of(name) in table.columns:
            sources.append(_Source(name, section.column_of(name), np.ones(len(table.lines), bool)))
        else:
            each = [entries_of(study, table, name, label) for label in section.columns_of(name)]
            sources.append(_Source(name, long.value, np.any(each, axis=0)))
    used = [one.rows for one in sources if one.column == long.value]
    blank(table, long.value, ~np.any([np.zeros(len(table.lines)), *used], axis=0))
    return table, sources


def _counting(study: Study, table: Table, source: _Source) -> _Source:
    """Return a source of measurements without the rows that are ignored or hold placeholders.

    Its limits are read with it.
    """
    ignored = [np.array(table.columns[IGNORED]) != ""]
    if not study.config.data.space:
        ignored.append(dosing_records.placeholders(study, table, source.column))
    name, column, rows = source.name, source.column, source.rows & ~np.any(ignored, axis=0)
    limits = () if study.config.data.space else take_limits(study, table, name, column, rows)
    return _Source(name, column, rows, *limits)


def _untitled_replicates(
    study: Study, table: Table, sources: Sequence[_Source], decimal: str
) -> list[_Source]:
    """Return the columns without a title that follow a measured one, and hold values like its own.

    That is how a title is set above replicates. Deviations and counts there are not alike. Where
    the config lists replicates, every such column counts.
    """
    found, section = [], study.config.data
    for one in () if section.long or section.space else sources:
        for column in table.layout.untitled.get(one.column, ()):
            blank_missing(table, column, section.missing or ())
            first, other = (read_numbers(table, x, decimal)[0] for x in (one.column, column))
            both, listed = ~np.isnan(first + other), isinstance(section.columns.get(one.name), list)
            if not (both.any() and one.name in dict(study.model.observed)):
                continue
            apart, size = (np.median(np.abs(x[both])) for x in (first - other, first))
            if listed or (apart <= _LIKE_A_REPLICATE * size and np.ptp(other[both]) > 0):
                found.append(_counting(study, table, _Source(one.name, column, one.rows)))
    return found


def _values(
    study: Study, table: Table, source: _Source, decimal: str, sd: np.ndarray | None
) -> tuple[np.ndarray, Faults]:
    """Return the values of a source, and the faults that would keep them from being fitted."""
    section, (name, column, rows, sides, included) = study.config.data, source
    values, faults = read_numbers(table, column, decimal)
    values[~rows], faults = np.nan, {row: error for row, error in faults.items() if rows[row]}

    def found(wrong: np.ndarray, column: str, cause: str) -> Faults:
        causes = ((row, cause.format(values[row])) for row in np.flatnonzero(wrong).tolist())
        return {row: str(table.error(row, column, text)) for row, text in causes}

    checked = section.missing is None and name not in section.space
    if checked and (nines := placeholders.suspect(np.where(sides == 0, values, np.nan))):
        faults |= found(values == nines, column, placeholders.doubt(nines))
        values[values == nines] = np.nan
    if sd is not None:
        own = section.sd[name] if isinstance(section.sd, dict) else str(section.sd)
        cause = "a measurement needs a positive standard deviation"
        faults |= found(wrong := ~np.isnan(values) & ~(sd > 0), own, cause)
        values[wrong] = np.nan
    if noise := dict(zip(dict(study.model.observed), study.model.noise, strict=True)).get(name):
        cause = f"{{:g}} is not {noise.support}, as noise: {noise.name} requires"
        faults |= found(noise.excludes(values), column, cause)
        if noise.counted:
            values += sides * included
            faults |= found((values == 0) & (np.asarray(sides) > 0), column, "no count is below 0")
    if study.config.method == "paper":
        cause = "this value is a limit, which method: paper cannot fit; use the default"
        faults |= found(~np.isnan(values) & (np.asarray(sides) != 0), column, cause)
    return values, faults


def _excused(
    rows: Rows, faults: Sequence[tuple[bool, Faults]]
) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Return the rows to keep, and the faults that lie outside the window. Raise any other.

    Each set of faults comes with whether they are in measurements. Any other ends
    its experiment, and so only a later one can be excused.
    """
    count, labels = len(rows.table.lines), np.array(rows.table.columns[LABEL])
    kept, excused = np.ones(count, bool), []
    times = np.full(count, np.nan) if rows.times is None else rows.times
    each = sorted((row, error, measured) for measured, own in faults for row, error in own.items())
    first, last = rows.clock.window(times) if each else (0, 0)
    for row, error, measured in each:
        if not (times[row] > last or (measured and times[row] < first)):
            raise InputError(error)
        excused.append((float(times[row]), error))
        if not measured:
            kept &= ~((labels == labels[row]) & (times >= times[row]))
    return kept, excused


def _laid_out(
    rows: Rows,
    names: Sequence[str],
    sources: Sequence[_Source],
    read: Sequence[np.ndarray],
    kept: np.ndarray,
) -> Rows:
    """Return the kept rows with the values of each name, and further rows for replicates."""
    pairs = list(zip(sources, read, strict=True))
    each = [[(x, one.sides) for one, x in pairs if one.name == name] for name in names]
    layers = np.full((max(map(len, each), default=1), len(kept), len(names)), np.nan)
    sides = np.zeros(layers.shape)
    for j, replicates in enumerate(each):
        for k, replicate in enumerate(replicates):
            layers[k, :, j], sides[k, :, j] = replicate
    needed = ~np.isnan(layers).all(axis=2)
    needed[0] = True
    layer, row = np.nonzero(needed & kept)
    return rows.only(row.tolist())._replace(values=layers[layer, row], censored=sides[layer, row])
