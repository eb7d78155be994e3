"""Which rows and cells of a table a config means."""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from hode.core.config.document import Key
from hode.core.config.files import experiment_names
from hode.core.config.load import Study
from hode.core.data import numbers
from hode.core.data.dosing_records import RECORD_COLUMNS
from hode.core.data.header import MissingColumn, SheetError, fold
from hode.core.data.table import IGNORED, LABEL, Table, Wanted, read_table, stacked
from hode.core.errors import InputError, suggestion

# What programs write for a missing label. Others, such as none and Na, are names.
_NO_LABEL = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", ".", "?"}

_TRUTH = {"true": "1", "false": "0"}  # as a DataFrame's booleans are read

Contents = Sequence[bytes]  # of the files of `Study.data_paths`


class MissingTimeColumn(InputError):
    """The table has no column of times."""


def key_of(study: Study, name: str) -> Key:
    """Return the config key that asks for this column or array."""
    if name in study.config.data.columns:
        return "data", "columns", name
    if name in study.config.data.space:
        return "data", "space"
    for part in ("variables", "external", "measured"):
        if name in getattr(study.config.discover, part, ()):
            return "discover", part
    if name in dict(study.model.observed):
        return "model", "observe"
    doses = {one.column: (*one.key, "column") for one in study.source.schedules}
    return doses.get(name) or study.source.columns.get(name, ("model", "inputs"))


def select(
    study: Study, contents: Contents, keys: dict[str, Key], optional: Sequence[str] = ()
) -> Table:
    """Return the table of all files, with the rows that `data.where` keeps.

    `keys` has each required column, with the config key that asks for it.
    """
    section = study.config.data
    labels: dict[str, Key] = {column: ("data", "where", column) for column in section.where}
    labels |= {column: ("data", "where", column) for column in study.also_where}
    labels |= {column: ("data", "ignore", column) for column in section.ignore}
    if section.experiment:
        labels[section.experiment] = ("data", "experiment")
    if section.long:
        labels[section.long.name] = ("data", "long", "name")
    keys, times = labels | keys, [column for column in section.time_columns if column in keys]
    lists = [columns for columns in section.columns.values() if isinstance(columns, list)]
    merged = [*labels, *times[:-1]]  # a date may stand once for all times of its day
    watched = [column for column in RECORD_COLUMNS if column not in (*keys, *optional)]
    time, replicated = next(iter(times[::-1]), None), [*chain(*lists)]
    wanted = Wanted([*keys], [*optional, *watched], merged, time, replicated, watched)
    names = experiment_names(study.data_paths) if section.by_file else [""]
    each = zip(study.data_paths, contents, names, strict=True)
    table = stacked([_of_file(study, keys, wanted, *one) for one in each])
    for column, listed in () if study.lenient else section.ignore.items():
        _require_each(study, table, ("data", "ignore", column), listed)
    for column, listed in section.where.items():
        _require_each(study, table, ("data", "where", column), listed)
    nowhere = np.zeros(len(table.lines), bool)
    ignored = np.any([nowhere, *(rows_with(table, *one) for one in section.ignore.items())], axis=0)
    kept = np.all([~nowhere, *(rows_with(table, *one) for one in section.where.items())], axis=0)
    if not kept.any():
        raise study.document.error(("data", "where"), "no row has all of these values")
    table = table.with_column(IGNORED, ["yes" if one else "" for one in ignored])
    table = table.rows(np.flatnonzero(kept).tolist())
    for column, listed in study.also_where.items():
        if len(keep := np.flatnonzero(rows_with(table, column, listed))):
            table = table.rows(keep.tolist())
    return table


def _of_file(
    study: Study, keys: dict[str, Key], wanted: Wanted, path: Path, content: bytes, name: str
) -> Table:
    """Return the table of one file, with each row's experiment. That may be the file's `name`."""
    section, document = study.config.data, study.document
    try:
        table = read_table(path, content, wanted, section)
    except SheetError as error:
        raise document.error(("data", "sheet"), str(error)) from None
    except MissingColumn as missing:
        key = keys[missing.name]
        if key == study.source.columns.get(missing.name):
            raise _undeclared(study, missing.name, missing.place, missing.header) from None
        hint = " data.columns maps a name to its column." if key[0] != "data" else ""
        kind = MissingTimeColumn if key == ("data", "time") else InputError
        raise kind(document.describe(key, f"{missing}{hint}")) from None
    if not section.experiment:
        return table.with_column(LABEL, [name] * len(table.lines))
    unnamed = _NO_LABEL if section.missing is None else {"", *section.missing}
    cells, prefix = table.columns[section.experiment], f"{name}/" if name else ""
    return table.with_column(LABEL, ["" if cell in unnamed else prefix + cell for cell in cells])


def _require_each(study: Study, table: Table, key: Key, listed: Sequence[str]) -> None:
    """Check that some row has each value that a key lists for its column, in one spelling."""
    distinct = list(dict.fromkeys(table.columns[str(key[-1])]))
    for wanted in listed:
        if not (matching := _matching(distinct, wanted)):
            hint = suggestion(wanted, distinct[:20])
            raise study.document.error(key, f"no row has the value '{wanted}'. {hint}")
        others = sorted(matching - set(listed))
        if len(matching) > 1 and others and not (numbers.is_number(wanted) or study.lenient):
            cause = (
                f"{' and '.join(map(repr, sorted(matching)))} may be one label or several; list "
            )
            raise study.document.error(key, f"{cause}them all, or spell them more differently")


def rows_with(table: Table, column: str, listed: Sequence[str]) -> np.ndarray:
    """Return which rows hold one of the listed labels in a column."""
    distinct = set(table.columns[column])
    chosen = {cell for wanted in listed for cell in _matching(distinct, wanted)}
    return np.array([cell in chosen for cell in table.columns[column]])


def blank(table: Table, column: str, rows: np.ndarray) -> None:
    """Empty a column's cells on the masked rows, in place."""
    pairs = zip(table.columns[column], rows, strict=True)
    table.columns[column] = ["" if empty else cell for cell, empty in pairs]


def blank_missing(table: Table, column: str, missing: Sequence[str]) -> None:
    """Empty the cells of a column that `data.missing` lists, in any spelling, in place."""
    gone = {cell for wanted in missing for cell in _equal(set(table.columns[column]), wanted)}
    blank(table, column, np.array([cell in gone for cell in table.columns[column]]))


def bare_label(label: str) -> str:
    """Return a label without what may differ between two spellings of it: case, and idle zeros."""
    return re.sub(r"^0+|[.,]0+$", "", fold(label))


def _equal(cells: Collection[str], wanted: str) -> set[str]:
    """Return the cells that spell `wanted`: as the same number, or as text in any case."""
    if (number := numbers.to_number(wanted)) is None:
        same = {cell for cell in cells if fold(cell) == fold(wanted)}
        return same or (_equal(cells, _TRUTH[fold(wanted)]) if fold(wanted) in _TRUTH else set())
    return {
        cell
        for cell in cells
        if numbers.to_number(cell, "comma" if "," in cell else "point") == number or cell == wanted
    }


def _matching(cells: Collection[str], wanted: str) -> set[str]:
    """Return the cells that are the label `wanted`. Of 1.1 and 1.10, the very spelling decides."""
    equal = _equal(cells, wanted)
    return {cell for cell in equal if bare_label(cell) == bare_label(wanted)} or equal


def entries_of(study: Study, table: Table, name: str, label: str) -> np.ndarray:
    """Return which rows of a long table hold one quantity.

    The case of a label counts if it tells two quantities apart.
    """
    section = study.config.data
    assert section.long is not None
    cells = table.columns[section.long.name]
    distinct = list(dict.fromkeys(cells))
    others = {x for other in study.columns for x in section.columns_of(other)} - {label}
    matching = _matching(distinct, label) - others
    if len(matching) > 1 and label in matching:
        cause = f"'{label}' and '{min(matching - {label})}' may be one quantity or two; spell one "
        cause += "quantity in one way, and two quantities more differently"
        raise table.error(cells.index(min(matching - {label})), section.long.name, cause)
    if not matching:
        if name in study.source.columns and name not in section.columns:
            raise _undeclared(study, name, table.path, distinct[:50])
        cause = f"no row of {table.path} has '{label}' as its {section.long.name}"
        hint = suggestion(label, distinct[:50])
        raise study.document.error(key_of(study, name), f"{cause}. {hint}")
    return np.array([cell in matching for cell in cells])


def _undeclared(study: Study, name: str, place: str, header: Sequence[str]) -> InputError:
    """Return the error for a name that is neither declared nor in the table."""
    hint = suggestion(name, dict.fromkeys([*study.source.declared, *header]))
    cause = f"'{name}' is not declared, and {place} has no such column. {hint}"
    return study.document.error(study.source.columns[name], cause)
