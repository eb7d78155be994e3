"""Formulas of the parameters, with errors by the delta method."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from hode.core.analysis.standard_errors import FREE
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr
from hode.core.findings.estimates import DerivedValue
from hode.core.inference.problem import Fit, Problem
from hode.core.model.system import Quantity
from hode.core.search.ranking import Ranking

_STEP = 1e-5  # of a value's typical size, for central differences
_ALONG_FREE = 1e-3  # the share of a gradient along a free direction that is more than rounding
_SAMPLES = 2000


def derived_values(
    problem: Problem, quantity: Quantity, fit: Fit, ranking: Ranking | None
) -> list[DerivedValue]:
    """Return a derived quantity in each experiment. Without a `ranking`, it has no interval.

    One that cannot change sign within the parameters' bounds gets its interval in the logarithm.
    """
    values = evaluate(quantity.formula, scope_of(problem, fit)) * np.ones(
        len(problem.record.experiments)
    )
    if ranking is None:
        return [DerivedValue(value=value) for value in values]
    errors = delta_errors(problem, quantity.formula, ranking)
    with np.errstate(all="ignore"):
        reach = ndtri(0.975) * errors * np.array([[-1], [1]])
        logarithmic = _keeps_its_sign(problem, quantity.formula, fit) & (values != 0)
        ends = np.where(logarithmic, values * np.exp(reach / values), values + reach)
    ends[:, np.isinf(errors)] = np.nan
    return [
        DerivedValue(value=value, stderr=error, lower=lower, upper=upper)
        for value, error, lower, upper in zip(values, errors, *ends, strict=True)
    ]


def scope_of(problem: Problem, fit: Fit, laws: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Return each estimate and covariate in every experiment, and the numbers named in `laws`."""
    model, at = problem.model, problem.conditions(fit).at(problem.mesh.restart)
    scope = dict(zip(model.signals, at.exogenous, strict=True))
    scope |= zip(laws, fit.parameters.law, strict=False)
    return scope | dict(zip((e.name for e in model.estimated), at.estimates, strict=True))


def delta_errors(
    problem: Problem, formula: Expr, ranking: Ranking, laws: Sequence[str] = ()
) -> np.ndarray:
    """Return the error in each experiment. It is finite if no free direction moves the formula."""
    refit, model = ranking.finalists[0].refit, problem.model
    evidence, scope = refit.evidence, scope_of(problem, refit.fit, laws)
    each, count = evidence.per_experiment, len(problem.record.experiments)

    def slope(name: str, width: np.ndarray) -> np.ndarray:
        """Return the change of the formula over one width of a value's prior."""
        above, below = (
            evaluate(formula, scope | {name: scope[name] + s * width}) for s in (_STEP, -_STEP)
        )
        return (above - below) / (2 * _STEP) * np.ones(count)

    common, own = np.zeros((count, len(evidence.widths))), np.zeros((count, len(each.widths)))
    for index, name in enumerate([*(estimate.name for estimate in model.shared), *laws]):
        common[:, index] = slope(name, evidence.widths[index])
    for index, estimate in enumerate(model.per_experiment):
        own[:, index] = slope(estimate.name, each.widths[index])
    sizes = np.hypot(np.linalg.norm(common, axis=1), np.linalg.norm(own, axis=1))
    common -= np.einsum("eo,eoc->ec", own, each.follows)
    _, singular, right = np.linalg.svd(evidence.root)
    singular, along = np.pad(singular, (0, len(right) - len(singular))), common @ right.T
    free = singular < 1 / FREE
    variances = np.sum((along[:, ~free] / singular[~free]) ** 2, axis=1)
    variances += np.einsum("eo,eop,ep->e", own, each.covariances, own)
    errors = np.sqrt(variances * ranking.variance_inflation * problem.bessel_correction(len(right)))
    moved = np.linalg.norm(along[:, free], axis=1) > _ALONG_FREE * sizes
    return np.where(moved | ~(errors <= FREE * sizes), np.inf, errors)


def _keeps_its_sign(problem: Problem, formula: Expr, fit: Fit) -> bool:
    """Whether the formula has one sign at random values, decades apart, within the bounds."""
    rng, scope = np.random.default_rng(0), scope_of(problem, fit)
    drawn = {name: rng.choice(values, _SAMPLES) for name, values in scope.items()}
    for estimate in problem.model.estimated:
        values = drawn[estimate.name] * rng.lognormal(0, 5, _SAMPLES)
        values *= rng.choice([-1, 1], _SAMPLES) if estimate.lower < 0 < estimate.upper else 1
        drawn[estimate.name] = np.clip(values, estimate.lower, estimate.upper)
    results = evaluate(formula, drawn)
    return not (np.any(results < 0) and np.any(results > 0))
