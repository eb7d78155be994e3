"""Keeping a held-out record apart from the training data."""

from dataclasses import replace

import numpy as np

from hode.core.config.load import Study
from hode.core.data.record import Record
from hode.core.data.rows import Rows
from hode.core.data.table import LABEL, groups_of
from hode.core.data.timing import Timing

_KEY = "data", "validation"


def without_held_out(study: Study, rows: Rows, other: Study, theirs: Rows) -> Rows:
    """Return the rows left to train on, where the held-out record is in the same table."""
    taken = set(theirs.table.places)
    if _sources(study).isdisjoint(_sources(other)) or taken.isdisjoint(rows.table.places):
        return rows
    held = np.array([place in taken for place in rows.table.places])
    if held.all():
        cause = "it takes every row that would train; give it its own file, columns or where"
        raise study.document.error(_KEY, cause)
    assert rows.times is not None
    for group in groups_of(rows.table.columns[LABEL]).values():
        times, out = np.nan_to_num(rows.times[group], nan=np.inf), held[group]
        first, kept = times[out].min(initial=np.inf), times[~out & np.isfinite(times)]
        if len(kept) and kept.min() < first < kept.max() and first not in kept:
            cause = f"it takes rows from within an experiment, at t = {first:g}"
            hint = "hold out whole ones, or the end of one with data.train"
            raise study.document.error(_KEY, f"{cause}; {hint}")
    return rows.without(taken)


def on_same_clock(theirs: Rows, timing: Timing) -> Rows:
    """Return rows whose dates count as in `timing`, since equations may depend on the time."""
    own = theirs.clock.timing
    if not timing.origin or theirs.times is None:
        return theirs
    clock = replace(
        theirs.clock, timing=own._replace(origin=timing.origin) if own.origin else timing
    )
    shift = clock.elapsed(own.origin) if own.origin else 0.0
    return theirs._replace(times=theirs.times + shift, clock=clock)


def require_unseen(study: Study, train: Record, held: Record) -> None:
    """Check that no held-out experiment also trains, as in a copy of the training file."""

    def content(one: Record) -> bytes:
        return one.times.tobytes() + np.nan_to_num(one.values).tobytes()

    seen = {(one.experiments[0].name, content(one)) for one in train}
    for one in held:
        if (name := one.experiments[0].name, content(one)) in seen:
            which = f"experiment '{name}'" if name else "its record"
            raise study.document.error(_KEY, f"{which} is also in the training data")


def _sources(study: Study) -> set[str]:
    """Return a label for each place in the table that an observed quantity is read from."""
    section = study.config.data
    value = section.long.value if section.long else ""
    return {
        value + x.casefold() for name, _ in study.model.observed for x in section.columns_of(name)
    }
