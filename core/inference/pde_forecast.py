"""Discovered PDEs solved across the training window and past it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hode.core.config.discovery import Discovery, Edge
from hode.core.data.field import Field, Samples
from hode.core.expression.tree import Expr
from hode.core.inference.pde_domain import PdeDomain
from hode.core.model.system import TIME
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.solvers.method_of_lines import Accuracy, GridSolution

EFFORT = Accuracy(accuracy=8, tolerance=1e-6, work=3e9)
# Times the noise, plus this share of the spread: a solution that needs no rival.
_CLOSE = (1.5, 0.01)
_FAR = 3.0  # times that: a forecast that the data refute


class PdeForecast(NamedTuple):
    """A solved field: the training window from its first time, and what follows from its end."""

    field: Field  # the variables; NaN from where a solve failed, and within an obstacle
    misses: dict[str, Samples]  # at the measurements that count; infinite where a solve failed
    edges: Mapping[str, Edge]
    failures: dict[str, str]  # of `train` and `forecast`
    limit: str | None  # why the forecast ends with the data
    misses_later: bool  # it follows the training window, and not as long a time after it


def forecast_field(
    discovery: Discovery,
    equations: Mapping[str, Expr],
    train: FilteredField,
    whole: FilteredField,
    until: float,
    stated: Mapping[str, Edge],
) -> PdeForecast:
    """Return the solution of the equations over the training window and past it."""
    known, end = whole.field.times, len(train.field.times)
    domain, within = fitting_domain(discovery, equations, whole, known[:end], stated)
    beyond, needs = _later_times(known, until), " and ".join(domain.needs(equations))
    limit = f"it needs measurements of {needs}" if needs and len(beyond) else None
    times = known if limit else np.concatenate([known, beyond])
    arrays, failures = within.states, {"train": within.failure}
    if len(times) > end:
        row, start = domain.near_end(train)
        later, failures["forecast"] = domain.solve(equations, start, times[row:], EFFORT)
        arrays = {name: np.concatenate([x, later[name][end - row :]]) for name, x in arrays.items()}
    misses = {name: whole.variables[name].misses(x[: len(known)]) for name, x in arrays.items()}
    for values in arrays.values() if domain.obstacle is not None else ():
        values[:, domain.obstacle] = np.nan
    failed = {part: why for part, why in failures.items() if why}
    field, last = Field(whole.field.axes | {TIME: times}, arrays), known[end - 1]
    refuted = len(known) > end and _relative(whole, misses, (-np.inf, last)) <= 1
    refuted = refuted and _relative(whole, misses, (known[end], 2 * last - known[0])) > _FAR
    return PdeForecast(field, misses, domain.edges, failed, limit, refuted)


def fitting_domain(
    discovery: Discovery,
    equations: Mapping[str, Expr],
    filtered: FilteredField,
    times: np.ndarray,
    stated: Mapping[str, Edge],
) -> tuple[PdeDomain, GridSolution]:
    """Return the domain in which the solution over the first `times` follows the data, and that.

    The fewer measurements a domain needs, the further it can forecast. So a rival must do clearly
    better: noise can hide a seam, and a part that was never measured may be an obstacle.
    """

    def rivals(first: PdeDomain) -> Iterator[PdeDomain]:
        open_ended: dict[str, Edge] = dict.fromkeys(first.edges, "measured")
        choices = [
            first.edges,
            *([open_ended | dict(stated)] if first.periods.keys() - stated else []),
        ]
        yield from (PdeDomain(discovery, filtered, edges) for edges in choices[1:])
        if (unseen := filtered.never_measured).any():
            yield from (PdeDomain(discovery, filtered, edges, unseen) for edges in choices)

    domain = PdeDomain(discovery, filtered, stated)
    solved = domain.solve(equations, domain.first, times, EFFORT)
    error = relative_error(domain, solved)
    for rival in rivals(domain):
        if error <= 1:
            break
        other = rival.solve(equations, domain.first, times, EFFORT)
        if (its_error := relative_error(rival, other)) < error / 2:
            domain, solved, error = rival, other, its_error
    return domain, solved


def relative_error(domain: PdeDomain, solved: GridSolution) -> float:
    """Return the largest RMSE of a solution over the first times, relative to what is allowed.

    It is at most 1 where the solution is as close as can be expected, and infinite on failure.
    """
    if solved.failure:
        return math.inf
    variables = domain.filtered.variables
    misses = {name: variables[name].misses(values) for name, values in solved.states.items()}
    return _relative(domain.filtered, misses, (-np.inf, np.inf))


def _relative(
    filtered: FilteredField, misses: Mapping[str, Samples], span: tuple[float, float]
) -> float:
    """Return the largest RMS of the misses within a span of time, relative to what is allowed."""
    shares = []
    for name, own in misses.items():
        variable, values = filtered.variables[name], own.between(*span).values
        noise = math.hypot(variable.noise.sd, variable.noise.pattern)
        squares = np.nansum(values**2) / max(np.count_nonzero(~np.isnan(values)), 1)
        shares.append(math.sqrt(squares) / (_CLOSE[0] * noise + _CLOSE[1] * variable.spread or 1.0))
    return max(shares)


def _later_times(times: np.ndarray, until: float) -> np.ndarray:
    """Return times up to `until`, as closely spaced as the data's but no more of them."""
    count = min(round((until - times[-1]) / np.median(np.diff(times))), len(times))
    return np.linspace(times[-1], until, max(count, 0) + 1)[1:]
