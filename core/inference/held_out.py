"""A fitted solution carried over to a record that it has not seen."""

import numpy as np

from hode.core.expression.tree import names
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.scan import placing, scanned
from hode.core.inference.solution import Solution
from hode.core.model.parameters import NormalPrior, Parameters

_ROUNDS = (Round(1, 15), Round(30, 15), Round(1e3, 15), Round(1e5, 15, 1e-3))
_WIDTH = 10.0  # of the prior of a per-experiment value, in its typical size


def needs_fitting(trained: Problem, other: Problem) -> list[str]:
    """Return the names of the per-experiment values that must be fitted to the other record.

    Its experiments cannot inherit them where several training experiments had a value each.
    A new subject of a population is predicted from that alone.
    """
    model = other.model
    if len(trained.record.experiments) == 1 or model.effects:
        return []
    used = {name for initial in model.initial for name in names(initial)}
    return [one.name for one in model.per_experiment if not one.state or one.name in used]


def carried_over(
    trained: Problem, other: Problem, solution: Solution, draw: int | None = None
) -> Solution:
    """Return the solution for the other record, with its per-experiment values fitted.

    The law and the shared estimates stay as they are. New subjects are typical ones, or in a
    numbered `draw` they are drawn from the population.
    """
    start = typical_parameters(trained, solution.fit.parameters, len(other.record.experiments))
    if trained.model.effects and draw is not None:
        start = with_new_subjects(other, solution.fit, np.random.default_rng(draw))
    fit = solution.fit._replace(parameters=start)
    if not needs_fitting(trained, other):
        return Solution(solution.law, fit)
    fit = fit._replace(nodes=other.first_fit(start).nodes)
    sizes = np.maximum(other.typical_sizes(fit).per_experiment, np.abs(start.per_experiment))
    precision = start.map(np.zeros_like)._replace(per_experiment=(_WIDTH * sizes) ** -2.0)
    prior, frozen = NormalPrior(start, precision), precision.map(np.logical_not)
    shooting = Shooting(other, solution.law, 0 * start.law, prior, frozen=frozen)
    if placed := [one for one in placing(other.model) if one in other.model.per_experiment]:
        fit = scanned(shooting, fit, placed) or fit
    for plan in _ROUNDS:
        fit = shooting.resolved(fit, plan)[0]
    return Solution(solution.law, fit)


def typical_parameters(trained: Problem, fitted: Parameters, experiments: int) -> Parameters:
    """Return the parameters for new experiments: the medians of the fitted ones, or no effects."""
    values = fitted.per_experiment * (not trained.model.effects)
    typical = np.median(values, axis=1, keepdims=True) if len(values) else values[:, :1]
    return fitted._replace(per_experiment=np.repeat(typical, experiments, axis=1))


def as_typical(problem: Problem, solution: Solution) -> Solution:
    """Return a population's solution with a typical subject in each experiment."""
    count = len(problem.record.experiments)
    typical = typical_parameters(problem, solution.fit.parameters, count)
    return Solution(solution.law, solution.fit._replace(parameters=typical))


def with_new_subjects(problem: Problem, fit: Fit, rng: np.random.Generator) -> Parameters:
    """Return a fit's parameters, with the subjects of a problem drawn from its population."""
    subjects = problem.record.subjects
    effects = fit.spreads @ rng.normal(size=(len(fit.spreads), problem.record.subject_count))
    return fit.parameters._replace(per_experiment=effects[:, subjects])
