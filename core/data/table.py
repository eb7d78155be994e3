"""A table as named columns of text, with the file and the line that each row came from."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeVar

from hode.core.config.sections.data import DataSection
from hode.core.data import body as below
from hode.core.data.cells import AS_ABOVE, CellRow, Reading
from hode.core.data.formats import readings
from hode.core.data.header import (
    MissingColumn,
    SheetError,
    find_header,
    fold,
    places_of,
    rival_times,
    unit_of,
)
from hode.core.errors import InputError, suggestion

# Columns that no file has: each row's file, the line of the header above it, its experiment, and
# any text if `data.ignore` names it.
FILE, BLOCK, LABEL, IGNORED = "\0file", "\0block", "\0experiment", "\0ignored"
SUBJECT = "\0subject"  # in a NONMEM record, where each occasion of a subject is an experiment

Label = TypeVar("Label", bound=Hashable)


class Wanted(NamedTuple):
    """The columns to read from a file."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    labels: Collection[str] = ()  # of those: text, in which a merged cell repeats the one above
    time: str | None = None  # of those
    replicated: Collection[str] = ()  # of those: several columns may have the title
    watched: Collection[str] = ()  # of those: they are only checked, and so do not count as used


class Layout(NamedTuple):
    """How a file was read."""

    sheet: str | None
    delimiter: str
    header_line: int
    titles: Mapping[str, str]  # as the file spells each name
    units: Mapping[str, str]  # by name, from brackets or from a row of units
    namesakes: Mapping[str, list[str]]  # for a name, the further columns with its title
    untitled: Mapping[str, list[str]]  # for a name, the columns without a title that follow it
    unused: Mapping[str, str]  # the other columns' titles, each with its first cell
    remarks: Sequence[int]  # the lines of totals and footers


@dataclass(frozen=True)
class Table:
    """The requested columns of one or several files, as text."""

    layout: Layout  # of the first file
    lines: list[int]
    columns: dict[str, list[str]]  # by the names that were asked for

    @property
    def path(self) -> str:
        """The file of the first row, with its sheet if it has one."""
        return self.path_of(0)

    def path_of(self, row: int) -> str:
        """Return the file of a row, with its sheet if it has one."""
        return self.columns[FILE][row]

    @property
    def places(self) -> list[tuple[str, int]]:
        """The file and the line of each row."""
        return list(zip(self.columns[FILE], self.lines, strict=True))

    def error(self, row: int, column: str, cause: str) -> InputError:
        """Return the error for one cell, naming its file, line and column."""
        return InputError(f"{self.path_of(row)}:{self.lines[row]}: column '{column}': {cause}")

    def rows(self, keep: Sequence[int]) -> "Table":
        """Return the table with only these rows."""
        columns = {name: [cells[row] for row in keep] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[row] for row in keep], columns=columns)

    def with_column(self, name: str, cells: list[str]) -> "Table":
        """Return the table with other cells in one column."""
        return replace(self, columns=self.columns | {name: cells})


def stacked(tables: Sequence[Table]) -> Table:
    """Return tables one below the other. Where one lacks a column, its cells are empty."""
    for name in tables[0].layout.titles:
        units = {fold(unit): one for one in tables if (unit := one.layout.units.get(name))}
        if len(units) > 1:
            stated = (f"{one.layout.units[name]} in {one.path}" for one in units.values())
            raise InputError(f"the unit of '{name}' is {', and '.join(stated)}; convert to one")
    names = dict.fromkeys(name for table in tables for name in table.columns)
    columns = {
        name: [cell for one in tables for cell in one.columns.get(name, [""] * len(one.lines))]
        for name in names
    }

    def joined(further: Iterable[Mapping[str, list[str]]]) -> dict[str, list[str]]:
        each = list(further)
        return {n: list(dict.fromkeys(x for one in each for x in one.get(n, ()))) for n in names}

    layout = tables[0].layout._replace(
        namesakes=joined(one.layout.namesakes for one in tables),
        untitled=joined(one.layout.untitled for one in tables),
    )
    return Table(layout, [line for one in tables for line in one.lines], columns)


def groups_of(labels: Iterable[Label]) -> dict[Label, list[int]]:
    """Return the rows that carry each label."""
    groups = defaultdict(list)
    for row, label in enumerate(labels):
        groups[label].append(row)
    return groups


def read_table(file: Path, content: bytes, wanted: Wanted, section: DataSection) -> Table:
    """Return the required columns of a file, and the optional ones that it has.

    The header is the first row that names all required columns. It fixes delimiter and sheet.
    """
    way, (header_line, header) = find_header(file, _ways(file, content, section), wanted.required)
    path = f"{file}[{way.sheet}]" if way.sheet else str(file)
    body = below.read_body(path, way, (header_line, header), section.hidden_rows)
    if way.delimiter and below.has_row_names(body.rows, header, way.delimiter):
        header = ["", *header]
    found = _places(f"{path}:{header_line}", header, wanted)
    places = {name: own[0] for name, own in found.items()}
    values = [i for name, i in places.items() if name not in (*wanted.labels, *wanted.watched)]
    rows = body.rows if 0 in values else below.with_hashed(path, body)
    time, units = places.get(wanted.time or ""), dict(enumerate(map(unit_of, header)))
    if len(rows) > 1 and below.is_subheader(rows[0][1], time, values):
        subheader = rows[0][1]
        units |= {place: cell.strip("[]()") for place, cell in enumerate(subheader) if cell}
        rows = [row for row in rows if row[1] != subheader]
    remarks = below.remarks(rows, time, [place for place in values if place != time])
    rows = [row for row in rows if row[0] not in remarks]
    below.require_whole(path, rows, (header_line, header), way.delimiter)
    if not rows:
        raise InputError(f"{path}: there are no rows below the header on line {header_line}")
    header = header + [""] * (max(len(cells) for _, cells in rows) - len(header))
    namesakes = {name: _numbered(name, own[1:]) for name, own in found.items()}
    untitled = {
        name: _numbered(name, takewhile(lambda i: not header[i], range(own[-1] + 1, len(header))))
        for name, own in found.items()
    }
    for further in (*namesakes.values(), *untitled.values()):
        places |= further
    columns = {
        name: _cells(rows, place, name in (*wanted.labels, wanted.time))
        for name, place in places.items()
    }
    columns[FILE] = [path] * len(rows)
    columns[BLOCK] = [str(body.headers[bisect(body.headers, line) - 1]) for line, _ in rows]
    used = {i for name, own in found.items() if name not in wanted.watched for i in own}
    spare = (i for i, title in enumerate(header) if title and i not in used)
    layout = Layout(
        way.sheet,
        way.delimiter,
        header_line,
        titles={name: header[own[0]] for name, own in found.items()},
        units={name: unit for name, own in found.items() if (unit := units.get(own[0]))},
        namesakes={name: list(further) for name, further in namesakes.items()},
        untitled={
            name: [x for x in further if any(columns[x])] for name, further in untitled.items()
        },
        unused={header[i]: _cells(rows[:1], i, False)[0] for i in spare},
        remarks=sorted(remarks),
    )
    return Table(layout, [line for line, _ in rows], columns)


def _ways(file: Path, content: bytes, section: DataSection) -> list[Reading]:
    """Return the readings of a file, or that of the sheet which the config names."""
    ways, sheet = readings(file, content, section), section.sheet
    sheets = [way.sheet for way in ways if way.sheet]
    if sheet and not (ways := [way for way in ways if fold(way.sheet or "") == fold(sheet)]):
        hint = suggestion(sheet, sheets) if sheets else "It is not a workbook."
        raise SheetError(f"{file} has no sheet '{sheet}'. {hint}")
    return ways


def _places(place: str, header: list[str], wanted: Wanted) -> dict[str, list[int]]:
    """Return the columns of each name that the header has. Only replicates may be several."""
    found: dict[str, list[int]] = {}
    for name in (*wanted.required, *wanted.optional):
        if name in wanted.watched:
            own = places_of(header, name, ())[:1]
        else:
            own = places_of(header, name, set(wanted.required) - {name})
        if not own and name in wanted.required:
            raise MissingColumn(name, place, header)
        if len({header[i] for i in own}) > 1:
            listed = " and ".join(f"'{header[i]}'" for i in own)
            raise InputError(f"{place}: '{name}' may mean {listed}; name one as the file spells it")
        if len(own) > 1 and name not in wanted.replicated:
            hint = f"if they are replicates, give [{name}] as a list in data.columns"
            raise InputError(f"{place}: {len(own)} columns are named '{name}'; {hint}")
        found |= {name: own} if own else {}
    used = [i for own in found.values() for i in own]
    if wanted.time and (rivals := rival_times(header, found[wanted.time][0], wanted.time, used)):
        cause = f"there is no column '{wanted.time}', and '{rivals[0]}' may not be the time"
        raise InputError(f"{place}: {cause}; set data.time to {' or '.join(rivals[::-1])}")
    return found


def _numbered(name: str, places: Iterable[int]) -> dict[str, int]:
    """Return names for further columns of one name, as a message would call them."""
    return {f"column {place + 1} under {name}": place for place in places}


def _cells(rows: Sequence[CellRow], place: int, is_label: bool) -> list[str]:
    """Return one column. A cell that is merged with the one above repeats it, if it is a label."""
    cells = [row[place] if place < len(row) else "" for _, row in rows]
    for row in (row for row, cell in enumerate(cells) if cell == AS_ABOVE):
        cells[row] = cells[row - 1] if row and is_label else ""
    return cells
