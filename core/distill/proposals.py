"""First candidates, from regression on the values that a fit gives its unknowns."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hode.core.dynamics import system
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Fit
from hode.core.fit.tasks import Tasks
from hode.core.propose import operon
from hode.core.propose.library import EVERYTHING, POLYNOMIAL, QUADRATIC, build_library
from hode.core.propose.prior import shape_cost
from hode.core.propose.rational import ratios
from hode.core.propose.subsets import Search, best_subsets
from hode.core.propose.terms import Law, law, law_values
from hode.core.selection.refit import Trial

# A learned rate is smooth, so its errors are worth about this many independent points.
_INDEPENDENT_POINTS = 15
_RATE_FLOOR = 1e-3  # of its size: a learned rate is no more accurate
# (tier, largest subset, beam width, subsets kept of each size)
WIDE = ((QUADRATIC, 6, 120, 5), (POLYNOMIAL, 6, 80, 3), (EVERYTHING, 4, 40, 4))
NARROW = ((QUADRATIC, 4, 60, 2), (POLYNOMIAL, 3, 30, 1), (EVERYTHING, 2, 20, 1))


class Reference(NamedTuple):
    """A trajectory through the nodes, and the unknowns along it."""

    fit: Fit
    unknowns: np.ndarray  # (unknowns, nodes)


class _Target(NamedTuple):
    arguments: dict[str, np.ndarray]
    values: np.ndarray


def from_library(
    problem: Problem, searches: tuple[tuple[int, int, int, int], ...], reference: Reference
) -> list[Trial]:
    targets = _targets(problem, reference)
    return _combine(reference, targets, [_regress(target, searches) for target in targets])


def free_form(problem: Problem, reference: Reference, seed: int, tasks: Tasks) -> list[Trial]:
    """Laws that the library lacks: ratios of polynomials, and what Operon evolves."""
    targets = _targets(problem, reference)
    laws = [ratios(*target) for target in targets]
    if operon.available():
        jobs = [(target, operators) for target in targets for operators in operon.OPERATOR_SETS]
        fronts = iter(tasks("Evolving expressions", partial(_evolve, seed), jobs))
        laws = [own + [one for _ in operon.OPERATOR_SETS for one in next(fronts)] for own in laws]
    if len(targets) > 1:  # each law also meets the library's best for the other unknowns
        laws = [own + _regress(target, NARROW) for own, target in zip(laws, targets, strict=True)]
    return _combine(reference, targets, laws)


def _evolve(seed: int, job: tuple[_Target, str]) -> list[Law]:
    return operon.evolve(*job[0], job[1], seed)


def _targets(problem: Problem, reference: Reference) -> list[_Target]:
    estimates = system.split(problem.model, reference.fit.theta)[0]
    arguments = problem.arguments_along(estimates, reference.fit.nodes)
    keep = problem.mesh.distinct
    return [
        _Target({name: arguments[name][keep] for name in unknown.arguments}, values[keep])
        for unknown, values in zip(problem.model.unknowns, reference.unknowns, strict=True)
    ]


def _floor(target: _Target) -> float:
    return _RATE_FLOOR**2 * float(target.values @ target.values) + 1e-300


def _regress(target: _Target, searches: tuple[tuple[int, int, int, int], ...]) -> list[Law]:
    library = build_library(target.arguments, len(target.values))
    laws = []
    for tier, *sizes in searches:
        index = np.flatnonzero(library.tiers <= tier)
        terms = [library.terms[i] for i in index]
        search = Search(_INDEPENDENT_POINTS, _floor(target), *sizes)
        kinds = [term.shape for term in terms]
        columns, costs = library.values[index], library.costs[index]
        for subset in best_subsets(columns, target.values, costs, kinds, search):
            pairs = zip(subset.columns, subset.coefficients, strict=True)
            laws.append(law(terms[j]._replace(coefficient=float(c)) for j, c in pairs))
    return laws


def _combine(reference: Reference, targets: list[_Target], laws: list[list[Law]]) -> list[Trial]:
    """Each law with the best for the other unknowns, and laws of equal rank with each other."""

    def score(target: _Target, one: Law) -> float:
        with np.errstate(all="ignore"):
            misses = law_values(one, target.arguments, len(target.values)) - target.values
            squares = misses @ misses
        fitness = (
            _INDEPENDENT_POINTS / 2 * np.log(np.nan_to_num(squares, nan=np.inf) + _floor(target))
        )
        return fitness + sum(shape_cost(t.shape, len(target.arguments)) for t in one)

    ranked = [sorted(own, key=partial(score, t)) for own, t in zip(laws, targets, strict=True)]
    if not all(ranked):
        return []
    best = tuple(own[0] for own in ranked)
    candidates = [(*best[:k], one, *best[k + 1 :]) for k, own in enumerate(ranked) for one in own]
    candidates += zip(*ranked, strict=False)
    return [Trial(candidate, reference.fit) for candidate in candidates]
