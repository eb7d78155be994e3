"""The entries of `model.doses`."""

from collections.abc import Collection
from typing import NamedTuple

from hode.core.config.document import Key
from hode.core.config.scope import Scope
from hode.core.config.sections.model import DoseSection
from hode.core.errors import suggestion
from hode.core.expression.parse import NAME
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Expr, Number, call, names
from hode.core.model.system import Dose


class Schedule(NamedTuple):
    """The times and duration of one entry of `model.doses`.

    A dose is given on the rows that fill `column`, or else `at` these times.
    """

    key: Key
    column: str | None
    at: tuple[Expr | str, ...]  # text is a number or a date
    offsets: tuple[float, ...]  # of the repeats after each time
    duration: Expr  # in the columns of a dose's row, or else in covariates
    place: int = 1  # of its state, from 1
    compartment: int | None = None  # in a NONMEM record, if it is stated

    @property
    def row_columns(self) -> list[str]:
        """The columns that are read on a dose's row: its amount, and those of its duration."""
        return [self.column, *names(self.duration)] if self.column else []

    @property
    def formulas(self) -> list[Expr]:
        """The expressions in covariates: the duration and times of a dose without a column."""
        return [] if self.column else [self.duration, *(t for t in self.at if isinstance(t, tuple))]


def resolve_dose(
    scope: Scope, key: Key, section: DoseSection, states: list[str], free: Collection[str]
) -> tuple[Dose, Schedule]:
    """Return the dose and the schedule of one entry. `free` names the estimates."""
    error = scope.document.error
    if section.state not in states:
        cause = f"'{section.state}' is not a state. {suggestion(section.state, states)}"
        raise error((*key, "state"), cause)
    if section.column:
        for other in ("amount", "at", "every", "count"):
            if getattr(section, other) is not None:
                raise error((*key, other), "the column already gives each dose's time and amount")
    elif section.amount is None or section.at is None:
        raise error(key, "give amount and at, or the column that holds the amounts")
    elif section.compartment:
        raise error((*key, "compartment"), "it selects rows of the table, and so needs column")
    if (section.every is None) != (section.count is None):
        raise error(key, "every and count go together")

    def formula(part: str, text: str | None, allowed: Collection[str], default: float) -> Expr:
        fitted = "parameters" if allowed else "fixed parameters"
        rule = f"it may use only {fitted} and columns"
        if text is None:
            return Number(default)
        return scope.restricted((*key, part), text, allowed, rule)

    sizes = (formula(part, getattr(section, part), free, 1.0) for part in ("amount", "scale"))
    at = tuple(formula("at", t, (), 0.0) if NAME.fullmatch(t) else t for t in section.at or ())
    offsets = tuple((section.every or 0.0) * k for k in range(section.count or 1))
    duration = formula("duration", section.duration, (), 0.0)
    lag = formula("lag", section.lag, free, 0.0)
    scope.add_lag((*key, "lag"), lag)
    dose = Dose(section.state, tidy(call("*", *sizes)), lag)
    place = 1 + states.index(section.state)
    return dose, Schedule(key, section.column, at, offsets, duration, place, section.compartment)
