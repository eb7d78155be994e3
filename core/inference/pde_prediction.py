"""Discovered PDEs solved from a new field, with bands."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from hode.core.config.discovery import Discovery, Edge
from hode.core.data.field import Field, FieldPlan
from hode.core.expression.tidy import total
from hode.core.expression.tree import Expr, Name, Number, call, substitute
from hode.core.findings.fit import Findings
from hode.core.inference.pde_domain import PdeDomain
from hode.core.inference.pde_forecast import EFFORT, relative_error
from hode.core.model.system import TIME
from hode.core.tasks import Tasks

Equations = Mapping[str, Expr]

_REACH = 1.96  # standard errors, for 95%
_RIVAL = 0.025  # of the weight: a structure that a 95% band must hold
_HELD = 1e-12  # an eigenvalue of the correlations: a direction in which the numbers cannot move
_WALLS: tuple[Edge, ...] = ("fixed", "insulated")


class PdePrediction(NamedTuple):
    """A solved field with the edges of its band, which are NaN where there is none."""

    field: Field
    lower: Field
    upper: Field
    failure: str | None
    diverged_share: float  # of the solves behind the band


class Variations(NamedTuple):
    """The equations that a band is made from."""

    numbers: Sequence[Equations] = ()  # moved to the band's edge along each principal direction
    rivals: Sequence[Equations] = ()


def variations_of(discovery: Discovery, findings: Findings) -> Variations:
    """Return the variations of the reported equations; none if they have no covariance."""
    if findings.covariances is None:
        return Variations()
    laws = findings.coefficients
    fitted = {x.name: x.value for law in laws.values() for t in law for x in (t, *t.constants)}
    names = findings.covariances.names
    matrix = np.reshape(findings.covariances.matrix, (len(names), len(names)))
    sizes = np.maximum(np.sqrt(np.diag(matrix)), 1e-150)
    variances, directions = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    varying = variances > _HELD
    moves = _REACH * sizes * (directions[:, varying] * np.sqrt(variances[varying])).T
    forms = {
        rate: total(call("*", Name(str(t.name)), t.form or t.term) for t in law)
        for rate, law in laws.items()
    }

    def moved(move: np.ndarray) -> Equations:
        numbers = {n: Number(fitted[n] + x) for n, x in zip(names, move.tolist(), strict=True)}
        each = findings.rates.items()
        return {s: substitute(forms.get(discovery.rate_of(s), x), numbers) for s, x in each}

    rivals = [one.rates for one in findings.alternatives if (one.weight or 0) >= _RIVAL]
    return Variations(list(map(moved, moves)), rivals)


def fitting_walls(
    domain: PdeDomain, equations: Equations, times: np.ndarray, axes: Sequence[str]
) -> dict[str, Edge] | None:
    """Return the walls along some axes under which a solution follows the data best, if any do."""
    choices = [dict(zip(axes, kinds, strict=True)) for kinds in product(_WALLS, repeat=len(axes))]
    each = (PdeDomain(domain.discovery, domain.filtered, domain.edges | walls) for walls in choices)
    errors = [relative_error(x, x.solve(equations, domain.first, times, EFFORT)) for x in each]
    return choices[int(np.argmin(errors))] if min(errors) <= 1 else None


def predict_field(
    domain: PdeDomain, plan: FieldPlan, equations: Equations, variations: Variations, tasks: Tasks
) -> PdePrediction:
    """Return the solution of one plan. Its band is linearised, and widened to hold the rivals."""
    times = np.union1d([plan.origin], plan.times)
    solve = partial(domain.solve, start=domain.first, times=times, effort=EFFORT)
    every = [equations, *variations.numbers, *variations.rivals]
    central, *others = tasks("Predicting", solve, every)
    moved, rivals = others[: len(variations.numbers)], others[len(variations.numbers) :]

    def edge(side: int) -> Field:
        arrays = {}
        for name, values in central.states.items():
            half = np.sqrt(sum(np.nan_to_num(one.states[name] - values) ** 2 for one in moved))
            sides = (side * one.states[name] for one in rivals)
            arrays[name] = side * reduce(np.fmax, sides, side * values + half) + 0 * values
        return finished(arrays)

    def finished(arrays: Mapping[str, np.ndarray]) -> Field:
        hidden = False if domain.obstacle is None else domain.obstacle
        kept = {n: np.where(hidden, np.nan, x[-len(plan.times) :]) for n, x in arrays.items()}
        return Field(domain.field.axes | {TIME: plan.times}, kept)

    none = finished({name: np.nan * values for name, values in central.states.items()})
    lower, upper = (edge(-1), edge(1)) if others else (none, none)
    failed = float(np.mean([bool(one.failure) for one in others] or [False]))
    return PdePrediction(finished(central.states), lower, upper, central.failure, failed)
