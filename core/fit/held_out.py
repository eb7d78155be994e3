"""A fitted solution carried over to a record that it has not seen."""

import numpy as np

from hode.core.expression.tree import names
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Round, Shooting, own_scales
from hode.core.fit.trajectory import Solution

_ROUNDS = (Round(1, 15), Round(30, 15), Round(1e3, 15), Round(1e5, 15, 1e-3))
_WIDTH = 10.0  # of the prior of an own value, in its typical size


def needs_fitting(trained: Problem, other: Problem) -> list[str]:
    """The own values that its experiments cannot inherit, since several experiments had them."""
    model = other.model
    if len(trained.record.experiments) == 1:
        return []
    used = {name for initial in model.initial for name in names(initial)}
    return [one.name for one in model.own if not one.state or one.name in used]


def carried_over(trained: Problem, other: Problem, solution: Solution) -> Solution:
    """The law and the shared estimates stay as they are."""
    fit, count = solution.fit, len(other.record.experiments)
    typical = np.median(fit.own, axis=1, keepdims=True) if len(fit.own) else fit.own[:, :1]
    fit = fit._replace(own=np.repeat(typical, count, axis=1))
    if not needs_fitting(trained, other):
        return Solution(solution.law, fit)
    estimates = fit.theta[: len(other.model.estimates)]
    fit = fit._replace(nodes=other.first_fit(np.concatenate([estimates, fit.own.ravel()])).nodes)
    widths = _WIDTH * np.maximum(own_scales(other.model, fit), np.abs(fit.own))
    precision = np.concatenate([np.zeros(len(fit.theta)), widths.ravel() ** -2.0])
    weights = np.zeros(len(fit.theta) - len(estimates))
    shooting = Shooting(other, solution.law, weights, fit.flat, precision, frozen=precision == 0)
    for plan in _ROUNDS:
        fit = shooting.resolved(fit, plan)[0]
    return Solution(solution.law, fit)
