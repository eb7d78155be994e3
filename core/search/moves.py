"""Neighbours of a fitted candidate: terms dropped, added, swapped, pruned or chosen anew.

Near the candidate's own trajectory, a change to a law moves the residuals linearly. Passing every
library term through that response turns the choice of terms into a regression on the measurements
themselves, with their real noise. It is one Gauss-Newton step for all structures at once, and
predicts which of them deserve a refit.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import Problem
from hode.core.inference.response import response
from hode.core.inference.schur_complement import SchurComplement
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, build_library
from hode.core.laws.terms import Candidate, Factor, Shape, Term, all_terms, count_numbers, law
from hode.core.model import equations
from hode.core.propose.proposal import Proposal
from hode.core.propose.signed_sums import Costs, best_signed
from hode.core.propose.subsets import Regressors, SubsetSearch
from hode.core.search.evidence import structure_cost
from hode.core.search.pruning import without_a_constant
from hode.core.search.refit import Refit, prepare
from hode.core.search.unit_coefficients import NATURAL_UNITS

_RESPONSE = Round(30, 0)
# To predict a score: the least Occam factor of a number, in nats, and its share of the parent's.
_NUMBER_COST, _LIKE_PARENT = 2.0, 0.7
# (tier, largest subset, beam width, subsets kept of each size)
_LOCAL = ((POLYNOMIAL, 2, 20, 3), (EVERYTHING, 2, 20, 2))
_ANEW = ((QUADRATIC, 7, 120, 12), (POLYNOMIAL, 6, 80, 3), (EVERYTHING, 4, 40, 3))
_SLIGHT = 0.1  # of a law's size
_SIGNED = (4, 0, 10)  # of the quadratic tier, for one law at a time


class Move(NamedTuple):
    """A neighbour of a fitted candidate, with the predicted change of the score."""

    proposal: Proposal
    change: float  # the predicted change of the score
    essential: bool  # worth a refit whatever the prediction
    slight: bool  # it only adds small terms, for which the prediction is all but exact


def neighbours(problem: Problem, variance_inflation: float, parent: Refit) -> list[Move]:
    """Return the moves from a fitted candidate."""
    regression = _Regression(problem, parent, variance_inflation)
    places = [(k, i) for k, one in enumerate(parent.candidate) for i in range(len(one))]
    unknowns = range(len(parent.candidate))
    moves = list(regression.replace([], unknowns, _LOCAL))
    for k, i in places:
        moves += regression.replace([(k, i)], [k], _LOCAL)
    for k in unknowns:
        moves += regression.replace([place for place in places if place[0] == k], [k], _ANEW)
    if len(unknowns) > 1:
        moves += regression.replace(places, unknowns, _ANEW[:1])
    for candidate, rise in without_a_constant(problem, parent, variance_inflation):
        change = rise + regression.cost(candidate) - regression.parent_cost
        moves.append(Move(Proposal(candidate, parent.fit), change, False, False))
    return moves


class _Pool(NamedTuple):
    """The library terms of some unknowns up to a tier, with the response to each."""

    terms: list[tuple[int, Term]]  # each with its unknown
    costs: np.ndarray
    regressors: Regressors
    places: dict[tuple[int, Shape], list[int]]


class _Regression:
    """The regression of a fitted candidate's residuals on the response to each library term."""

    def __init__(self, problem: Problem, parent: Refit, variance_inflation: float) -> None:
        self.problem, self.parent, self.known = problem, parent, informed_prior(problem.model)
        self.points = problem.record.counts.sum() / variance_inflation
        noise = problem.observation.assumed_sd(parent.fit.noise)
        self.floor = problem.record.counts @ (problem.floor / noise) ** 2
        shared = len(parent.evidence.eigenvalues) - parent.parameters.per_experiment.size
        occam = np.log1p(parent.evidence.eigenvalues[:shared] / variance_inflation) / 2
        self.number_cost = max(_NUMBER_COST, _LIKE_PARENT * occam.sum() / max(len(occam), 1))
        shooting, fit = prepare(problem, parent)
        found = shooting.run(fit, _RESPONSE)[1]
        table = found.whitened[problem.mesh.measured.T]
        table, local = np.split(table, [1 + fit.parameters.common_size], axis=1)
        unexplained = SchurComplement(problem, local, parent.evidence.per_experiment.widths).beyond
        table = unexplained(table)
        self.residual, self.jacobian = table[:, 0], table[:, 1:].T

        model, mesh = problem.model, problem.mesh
        at, arguments = problem.conditions(fit), problem.arguments_along(fit)
        ones = np.ones(len(mesh.time))
        parent_values = [[t.values(arguments) * ones for t in one] for one in parent.candidate]
        unknowns = np.array([sum(values, 0 * ones) for values in parent_values])
        rates = equations.known_rates(model, at, fit.nodes, unknowns)
        self._pools: dict[tuple[tuple[int, ...], int], _Pool] = {}
        self.parent_cost = self.cost(parent.candidate)
        self.libraries, self.columns, self.parent_columns = [], [], []
        self.sizes: list[dict[tuple[Factor, ...], float]] = []  # natural ones, by the term
        for k, unknown in enumerate(model.unknowns):
            allowed = {name: arguments[name] for name in unknown.arguments}
            library = build_library(allowed, len(ones), unknown.vocabulary)
            nudge = np.zeros_like(unknowns)
            nudge[k] = 1e-6 * (np.abs(unknowns[k]).max() or 1.0)
            nudged = equations.known_rates(model, at, fit.nodes, unknowns + nudge)
            values = np.vstack([library.values, *parent_values[k]])
            responses = _respond(problem, found.gains, (nudged - rates) / nudge[k], values)
            responses = unexplained(responses.T).T
            costs = [self.known.shape_cost(unknown, term.shape) for term in library.terms]
            self.libraries.append(library._replace(costs=np.array(costs)))
            self.columns.append(responses[: len(library.terms)])
            natural = np.linalg.norm(unknowns[k]) / np.linalg.norm(library.values, axis=1)
            factors = (term.factors for term in library.terms)
            self.sizes.append(dict(zip(factors, natural + 1e-300, strict=True)))
            self.parent_columns.append(responses[len(library.terms) :])

    def replace(
        self,
        removed: list[tuple[int, int]],
        unknowns: range | list[int],
        searches: tuple[tuple[int, int, int, int], ...],
    ) -> Iterator[Move]:
        """Yield the moves that swap the terms at `removed` for the best subsets of the library.

        The new terms go into the laws of `unknowns`.
        """
        kept: list[list[Term]] = [[] for _ in self.parent.candidate]
        at = self.parent.evidence.law_block.start
        adjustable = list(range(at))
        for k, one in enumerate(self.parent.candidate):
            for i, term in enumerate(one):
                if (k, i) not in removed:
                    kept[k].append(term._replace(unit=False))
                    adjustable += range(at, at + len(term.numbers))
                at += len(term.numbers)
        nuisance = self.jacobian[adjustable]
        nuisance = nuisance / np.maximum(np.linalg.norm(nuisance, axis=1, keepdims=True), 1e-150)
        _, singular, basis = np.linalg.svd(nuisance, full_matrices=False)
        basis = basis[singular > 1e-9]

        def beyond(rows: np.ndarray) -> np.ndarray:
            return rows - rows @ basis.T @ basis

        def move(laws: list[list[Term]], fitness: float, essential: bool) -> Move:
            candidate = tuple(map(law, laws))
            before = self.points / 2 * np.log(self.residual @ self.residual + self.floor)
            change = fitness - before + self.cost(candidate) - self.parent_cost
            proposal = Proposal(candidate, self.parent.fit)
            return Move(proposal, change, essential, self._slight(candidate))

        target = beyond(sum((self.parent_columns[k][i] for k, i in removed), -self.residual))
        if removed:
            fitness = self.points / 2 * np.log(target @ target + self.floor)
            yield move(kept, fitness, len(removed) == 1)

        def offered(tier: int) -> tuple[_Pool, np.ndarray]:
            """Return a pool, and its costs without the shapes that are kept."""
            pool = self._pool(tuple(unknowns), tier)
            costs, present = pool.costs.copy(), ((k, t.shape) for k in unknowns for t in kept[k])
            costs[[j for kind in present for j in pool.places.get(kind, ())]] = np.inf
            return pool, costs

        def extended(pool: _Pool, picks: list[int], values: np.ndarray, free: int) -> list:
            """Return the kept laws with terms of a pool, of which the first `free` are fitted."""
            laws = [list(one) for one in kept]
            for i, (j, value) in enumerate(zip(picks, values, strict=True)):
                k, term = pool.terms[j]
                laws[k].append(term._replace(coefficient=value, unit=i >= free))
            return laws

        for tier, *sizes in searches:
            (pool, costs), seen = offered(tier), set()
            search = SubsetSearch(self.points, self.floor, *sizes)
            for subset in pool.regressors.best_subsets(target, costs, search, basis):
                picks = list(subset.columns)
                first = len(picks) not in seen and len(picks) <= len(removed)
                seen.add(len(picks))
                laws = extended(pool, picks, subset.coefficients, len(picks))
                yield move(laws, subset.score - costs[picks].sum(), first)
        if searches is _ANEW and self.known.favours_units:
            (pool, costs), search = (
                offered(QUADRATIC),
                SubsetSearch(self.points, self.floor, *_SIGNED),
            )
            columns = beyond(pool.regressors.unit)
            index = np.flatnonzero(np.isfinite(costs) & (np.linalg.norm(columns, axis=1) > 1e-7))
            columns = (columns * pool.regressors.norms[:, None])[index]
            natural = np.array([self.sizes[k][t.factors] for k, t in pool.terms])[index]
            information = np.sum(columns**2, axis=1) * natural**2
            prices = Costs(costs[index], np.log1p(information) / 2, self.known.unit_cost)
            plain = (natural < NATURAL_UNITS) & (natural > 1 / NATURAL_UNITS)
            for subset, free, _ in best_signed(columns, target, prices, plain, search):
                picks = index[list(subset.columns)].tolist()
                yield move(extended(pool, picks, subset.coefficients, free), subset.score, False)

    def _pool(self, unknowns: tuple[int, ...], tier: int) -> _Pool:
        """Return the pool of these unknowns' terms, which many moves search."""
        if (unknowns, tier) not in self._pools:
            within = {k: np.flatnonzero(self.libraries[k].tiers <= tier) for k in unknowns}
            terms = [(k, self.libraries[k].terms[j]) for k in unknowns for j in within[k]]
            kinds, places = [(k, term.shape) for k, term in terms], defaultdict(list)
            for j, kind in enumerate(kinds):
                places[kind].append(j)
            self._pools[unknowns, tier] = _Pool(
                terms,
                np.concatenate([self.libraries[k].costs[within[k]] for k in unknowns]),
                Regressors(np.vstack([self.columns[k][within[k]] for k in unknowns]), kinds),
                places,
            )
        return self._pools[unknowns, tier]

    def _slight(self, candidate: Candidate) -> bool:
        """Whether a candidate keeps the parent's terms, and adds only small ones."""
        share = 0.0
        for one, before, natural in zip(candidate, self.parent.candidate, self.sizes, strict=True):
            known = {term.shape for term in before}
            if not known <= {term.shape for term in one}:
                return False
            share += sum(
                abs(t.coefficient) / natural[t.factors] for t in one if t.shape not in known
            )
        return 0 < share < _SLIGHT

    def cost(self, candidate: Candidate) -> float:
        """Return the predicted prior cost and Occam factor of a candidate, in nats."""
        terms = all_terms(candidate)
        unit_coefficients = sum(term.unit for term in terms)
        fitted = self.number_cost * (count_numbers(terms) - unit_coefficients)
        fitted += self.known.unit_cost(unit_coefficients, len(terms))
        return structure_cost(self.problem, candidate) + fitted


def _respond(problem: Problem, gains: Gains, entry: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the response to each row of `values` as a term of one law, (rows, measurements).

    `entry` is the rates' derivative by that law.
    """
    return response(problem.mesh, gains, lambda k: np.outer(entry[:, k], values[:, k])).T
