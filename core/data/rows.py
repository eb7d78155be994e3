"""The rows of a table that a config asks for, as numbers."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.config.sections.data import EvenTime
from hode.core.data import numbers
from hode.core.data.clock import Clock, holds_dates, read_days
from hode.core.data.table import MissingColumn, Table, WhichSheet, fold, read_table
from hode.core.errors import InputError, suggestion


class NoTimes(InputError):
    """The table has no column of times."""


class Rows(NamedTuple):
    table: Table
    clock: Clock
    times: np.ndarray | None
    values: np.ndarray  # (rows, names)
    columns: list[str]  # that each name's values stand in
    deviations: dict[str, np.ndarray]  # by name, where they are stated
    decimal: str

    def without(self, lines: Collection[int]) -> "Rows":
        keep = [row for row, line in enumerate(self.table.lines) if line not in lines]
        return self._replace(
            table=self.table.rows(keep),
            times=None if self.times is None else self.times[keep],
            values=self.values[keep],
            deviations={name: column[keep] for name, column in self.deviations.items()},
        )


def read_rows(study: Study, content: bytes, names: Sequence[str], timed: bool = True) -> Rows:
    """`names` are the config's; `data.columns` may map them to others.

    In a long table, a name that is not observed may have a column of its own.
    """
    section, observed = study.config.data, dict(study.model.observed)
    sources = {name: section.columns.get(name, name) for name in names}
    time = [section.time] if timed and isinstance(section.time, str) else []
    stated = (
        dict.fromkeys(observed, section.sd) if isinstance(section.sd, str) else section.sd or {}
    )
    keys: dict[str, Key] = dict.fromkeys(time, ("data", "time"))
    keys |= {column: ("data", "sd", name) for name, column in stated.items()}
    if long := section.long:
        keys |= {column: ("data", "long", part) for part, column in long}
        table = _select(study, content, keys, [c for n, c in sources.items() if n not in observed])
        entries = {
            name: _entries(study, table, name, source)
            for name, source in sources.items()
            if name in observed or source not in table.columns
        }
        columns = [long.value if name in entries else source for name, source in sources.items()]
        used = np.any(list(entries.values()), axis=0)
        for column in {long.value, *stated.values()}:  # other quantities' rows may hold anything
            table.columns[column] = np.where(used, table.columns[column], "").tolist()
    else:
        keys |= {source: key_of(study, name) for name, source in sources.items()}
        table, entries, columns = _select(study, content, keys), {}, list(sources.values())
    dated = bool(time) and holds_dates(table, *time)
    numeric = list(dict.fromkeys([*columns, *stated.values(), *time * (not dated)]))
    decimal = section.decimal or numbers.decimal_mark(table, numeric)
    read = {column: numbers.read_numbers(table, column, decimal) for column in numeric}
    values = np.column_stack(
        [
            np.where(entries.get(n, True), read[c], np.nan)
            for n, c in zip(names, columns, strict=True)
        ]
    )
    clock, times = Clock(study), read.get(time[0]) if time else None
    if isinstance(section.time, EvenTime):
        times = section.time.step * _row_numbers(study, table)
    elif dated:
        clock, times = read_days(study, table, section.time)
    deviations = {name: read[column] for name, column in stated.items()}
    return Rows(table, clock, times, values, columns, deviations, decimal)


def key_of(study: Study, name: str) -> Key:
    """The key that asks for this column or array."""
    if name in study.config.data.columns:
        return "data", "columns", name
    if name in study.config.data.space:
        return "data", "space"
    if listed := study.config.discover:
        return "discover", next(
            k for k in ("variables", "external", "measured") if name in getattr(listed, k)
        )
    if name in dict(study.model.observed):
        return "model", "observe"
    doses = {one.column: (*one.key, "column") for one in study.source.schedules}
    return doses.get(name) or study.source.columns.get(name, ("model", "inputs"))


def _select(
    study: Study, content: bytes, keys: dict[str, Key], optional: Sequence[str] = ()
) -> Table:
    """The rows that `data.where` keeps. `keys` has each column, with the key that asks for it."""
    section, document = study.config.data, study.document
    labels: dict[str, Key] = {column: ("data", "where", column) for column in section.where}
    labels |= {section.experiment: ("data", "experiment")} if section.experiment else {}
    keys = labels | keys
    assert study.data_path is not None
    try:
        table = read_table(study.data_path, content, [*keys], optional, [*labels], section.sheet)
    except WhichSheet as error:
        raise document.error(("data", "sheet"), str(error)) from None
    except MissingColumn as missing:
        key = keys[missing.name]
        if key == study.source.columns.get(missing.name):
            raise _undeclared(study, missing.name, missing.place, missing.header) from None
        advice = " data.columns maps a name to its column." * (key[0] != "data")
        kind = NoTimes if key == ("data", "time") else InputError
        raise kind(document.describe(key, f"{missing}{advice}")) from None
    for column, listed in section.where.items():
        cells = table.columns[column]
        distinct, chosen = list(dict.fromkeys(cells)), set()
        for wanted in listed:
            if not (matching := _matching(distinct, wanted)):
                hint = suggestion(wanted, distinct[:20])
                raise document.error(labels[column], f"no row has the value '{wanted}'. {hint}")
            chosen |= matching
        table = table.rows([row for row, cell in enumerate(cells) if cell in chosen])
    return table


def _matching(cells: Collection[str], wanted: str) -> set[str]:
    """The cells that spell `wanted`: as the same number, or as the same text in any case."""
    if (number := numbers.to_number(wanted)) is None:
        return {cell for cell in cells if fold(cell) == fold(wanted)}
    return {
        cell
        for cell in cells
        if numbers.to_number(cell, "comma" if "," in cell else "point") == number or cell == wanted
    }


def _entries(study: Study, table: Table, name: str, label: str) -> np.ndarray:
    """Which rows of a long table hold one quantity. Case counts if it tells two of them apart."""
    section = study.config.data
    assert section.long is not None
    cells = table.columns[section.long.name]
    distinct = list(dict.fromkeys(cells))
    others = {section.columns.get(other, other) for other in study.columns} - {label}
    matching = _matching(distinct, label) - others
    if len(matching) > 1 and label in matching:
        cause = f"'{label}' and '{min(matching - {label})}' may be one quantity or two; spell one "
        cause += "quantity in one way, and two quantities more differently"
        raise table.error(cells.index(min(matching - {label})), section.long.name, cause)
    if not matching:
        if name in study.source.columns and name not in section.columns:
            raise _undeclared(study, name, table.path, distinct[:50])
        cause = f"no row of {table.path} has '{label}' as its {section.long.name}"
        raise study.document.error(
            key_of(study, name), f"{cause}. {suggestion(label, distinct[:50])}"
        )
    return np.array([cell in matching for cell in cells])


def _undeclared(study: Study, name: str, place: str, header: Sequence[str]) -> InputError:
    hint = suggestion(name, dict.fromkeys([*study.source.declared, *header]))
    cause = f"'{name}' is not declared, and {place} has no such column. {hint}"
    return study.document.error(study.source.columns[name], cause)


def _row_numbers(study: Study, table: Table) -> np.ndarray:
    """Of each row within its experiment."""
    section, key = study.config.data, ("data", "time")
    if section.long:
        raise study.document.error(key, "a long table needs a column of times")
    labels = table.columns[section.experiment] if section.experiment else [""] * len(table.lines)
    for line in table.blank_lines:
        after = bisect(table.lines, line)
        if 0 < after < len(labels) and labels[after - 1] == labels[after]:
            cause = f"{table.path}:{line} is empty, so later rows have no sure time"
            raise study.document.error(key, f"{cause}; delete it or write NA there")
    counters: dict[str, Iterator[int]] = defaultdict(count)
    return np.array([next(counters[label]) for label in labels], float)
