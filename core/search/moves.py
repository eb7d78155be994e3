"""Neighbours of a fitted candidate: terms dropped, added, swapped, pruned or chosen anew.

Near the candidate's own trajectory, a change to a law moves the residuals linearly. Passing every
library term through that response turns the choice of terms into a regression on the measurements
themselves, with their real noise. It is one Gauss-Newton step for all structures at once, and
predicts which of them deserve a refit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.response import response
from hode.core.inference.schur_complement import SchurComplement
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, Library, build_library
from hode.core.laws.terms import Candidate, Shape, Term, all_terms, count_numbers, law
from hode.core.model import equations
from hode.core.model.system import Unknown, Vocabulary
from hode.core.propose.proposal import Proposal
from hode.core.propose.signed_sums import Costs, best_signed
from hode.core.propose.subsets import Regressors, Subset, SubsetSearch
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


def neighbours(
    problem: Problem, variance_inflation: float, parent: Refit, worst: float = np.inf
) -> list[Move]:
    """Return the moves from a fitted candidate.

    Those whose predicted score is not below `worst` are left out, unless they are essential.
    """
    limit = worst - parent.evidence.score(variance_inflation)
    regression = _Regression(problem, parent, variance_inflation, limit)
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
        if change < limit:
            moves.append(Move(Proposal(candidate, parent.fit), change, False, False))
    return moves


class _Pool(NamedTuple):
    """The library terms of some unknowns up to a tier, with the response to each."""

    terms: list[tuple[int, Term]]  # each with its unknown
    costs: np.ndarray
    natural: np.ndarray  # the natural size of each coefficient
    regressors: Regressors
    places: dict[tuple[int, Shape], list[int]]


class _Offered(NamedTuple):
    """The library of one unknown, and the response to its terms and to the parent's."""

    library: Library  # with the costs that the known equations suggest
    natural: np.ndarray
    columns: np.ndarray
    parent_columns: np.ndarray


class _Regression:
    """The regression of a fitted candidate's residuals on the response to each library term."""

    def __init__(
        self, problem: Problem, parent: Refit, variance_inflation: float, limit: float
    ) -> None:
        """Only essential moves are made where the predicted change is `limit` or more."""
        self.problem, self.parent, self.known = problem, parent, informed_prior(problem.model)
        self.points, self.limit = problem.record.counts.sum() / variance_inflation, limit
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
        self.parent_cost = self.cost(parent.candidate)
        self.offered = list(self._offered(fit, found.gains, unexplained))
        self._pools: dict[tuple[tuple[int, ...], int], _Pool] = {}

    def _offered(
        self, fit: Fit, gains: Gains, unexplained: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[_Offered]:
        """Yield what each unknown may take. Those with the same arguments share a library."""
        problem, model, ones = self.problem, self.problem.model, np.ones(fit.nodes.shape[1])
        at, arguments = problem.conditions(fit), problem.arguments_along(fit)
        parent_values = [[t.values(arguments) * ones for t in one] for one in self.parent.candidate]
        unknowns = np.array([sum(values, 0 * ones) for values in parent_values])
        rates = equations.known_rates(model, at, fit.nodes, unknowns)

        @cache
        def library_of(names: tuple[str, ...], vocabulary: Vocabulary) -> Library:
            library = build_library({n: arguments[n] for n in names}, len(ones), vocabulary)
            unknown = Unknown("", names, vocabulary)
            costs = [self.known.shape_cost(unknown, shape) for shape in library.shapes]
            return library._replace(costs=np.array(costs))

        for k, unknown in enumerate(model.unknowns):
            library = library_of(unknown.arguments, unknown.vocabulary)
            nudge = np.zeros_like(unknowns)
            nudge[k] = 1e-6 * (np.abs(unknowns[k]).max() or 1.0)
            entry = (equations.known_rates(model, at, fit.nodes, unknowns + nudge) - rates) / nudge[k]
            values = np.vstack([library.values, *parent_values[k]])
            [responses] = response(problem.mesh, gains, entry[None], values)
            norms = np.sqrt(np.einsum("tn,tn->t", library.values, library.values))
            natural = np.linalg.norm(unknowns[k]) / norms + 1e-300
            yield _Offered(library, natural, *np.split(unexplained(responses).T, [len(norms)]))

    def replace(
        self,
        removed: list[tuple[int, int]],
        unknowns: range | list[int],
        searches: tuple[tuple[int, int, int, int], ...],
    ) -> Iterator[Move]:
        """Yield the moves that swap the terms at `removed` for the best subsets of the library.

        The new terms go into the laws of `unknowns`.
        """
        kept, basis = self._without(removed)

        def beyond(rows: np.ndarray) -> np.ndarray:
            return rows - rows @ basis.T @ basis

        count, before = len(all_terms(kept)), self._fitness(self.residual) + self.parent_cost
        offset = self.cost(kept) - self.known.unit_cost(0, count) - before

        def moves(pool: _Pool, subset: Subset, free: int, essential: bool) -> Iterator[Move]:
            """Yield the move that adds a subset with its first `free` fitted, if it is wanted."""
            added = [pool.terms[j] for j in subset.columns]
            units = len(added) - free
            numbers = count_numbers(term for _, term in added) - units
            change = offset + subset.score + self.number_cost * numbers
            change += self.known.unit_cost(units, count + len(added))
            if not (essential or change < self.limit):
                return
            laws, values = list(kept), subset.coefficients.tolist()
            for i, (k, term) in enumerate(added):
                laws[k] += (Term(values[i], term.factors, i >= free),)
            for k in {k for k, _ in added}:
                laws[k] = law(laws[k])
            shares = np.abs(subset.coefficients) / pool.natural[list(subset.columns)]
            slight = self._slight(removed, added, shares.tolist())
            yield Move(Proposal(tuple(laws), self.parent.fit), change, essential, slight)

        lost = (self.offered[k].parent_columns[i] for k, i in removed)
        target = beyond(sum(lost, -self.residual))
        change = self._fitness(target) + self.cost(kept) - before
        if len(removed) == 1 or (removed and change < self.limit):
            yield Move(Proposal(kept, self.parent.fit), change, len(removed) == 1, False)

        def offered(tier: int) -> tuple[_Pool, np.ndarray]:
            """Return a pool, and its costs without the shapes that are kept."""
            pool = self._pool(tuple(unknowns), tier)
            costs, present = pool.costs.copy(), ((k, t.shape) for k in unknowns for t in kept[k])
            costs[[j for kind in present for j in pool.places.get(kind, ())]] = np.inf
            return pool, costs

        for tier, *sizes in searches:
            (pool, costs), seen = offered(tier), set()
            search = SubsetSearch(self.points, self.floor, *sizes)
            for subset in pool.regressors.best_subsets(target, costs, search, basis):
                size = len(subset.columns)
                yield from moves(pool, subset, size, size not in seen and size <= len(removed))
                seen.add(size)
        if searches is _ANEW and self.known.favours_units:
            pool, costs = offered(QUADRATIC)
            for subset, free in self._signed(pool, costs, beyond(pool.regressors.unit), target):
                yield from moves(pool, subset, free, False)

    def _fitness(self, residual: np.ndarray) -> float:
        """Return the negative log-likelihood of residuals, up to a constant."""
        return self.points / 2 * np.log(residual @ residual + self.floor)

    def _without(self, removed: list[tuple[int, int]]) -> tuple[Candidate, np.ndarray]:
        """Return the parent without some terms, and a basis of what the rest can be refitted to."""
        kept: list[list[Term]] = [[] for _ in self.parent.candidate]
        at = self.parent.evidence.law_block.start
        adjustable = list(range(at))
        for k, one in enumerate(self.parent.candidate):
            for i, term in enumerate(one):
                if (k, i) not in removed:
                    kept[k].append(Term(term.coefficient, term.factors))
                    adjustable += range(at, at + len(term.numbers))
                at += len(term.numbers)
        nuisance = self.jacobian[adjustable]
        nuisance = nuisance / np.maximum(np.linalg.norm(nuisance, axis=1, keepdims=True), 1e-150)
        basis, singular, _ = np.linalg.svd(nuisance.T, full_matrices=False)
        return tuple(map(law, kept)), basis.T[singular > 1e-9]

    def _signed(
        self, pool: _Pool, costs: np.ndarray, columns: np.ndarray, target: np.ndarray
    ) -> Iterator[tuple[Subset, int]]:
        """Yield the best sums with unit coefficients, and how many of their terms are fitted."""
        index = np.flatnonzero(np.isfinite(costs) & (np.linalg.norm(columns, axis=1) > 1e-7))
        columns, natural = (columns * pool.regressors.norms[:, None])[index], pool.natural[index]
        information = np.sum(columns**2, axis=1) * natural**2
        prices = Costs(costs[index], np.log1p(information) / 2, self.known.unit_cost)
        plain = (natural < NATURAL_UNITS) & (natural > 1 / NATURAL_UNITS)
        search = SubsetSearch(self.points, self.floor, *_SIGNED)
        for subset, free, _ in best_signed(columns, target, prices, plain, search):
            picks = index[list(subset.columns)]
            score = subset.score + costs[picks].sum()
            yield Subset(tuple(picks.tolist()), subset.coefficients, score), free

    def _pool(self, unknowns: tuple[int, ...], tier: int) -> _Pool:
        """Return the pool of these unknowns' terms, which many moves search."""
        if (unknowns, tier) not in self._pools:
            terms, kinds, costs, natural, columns = [], [], [], [], []
            for k in unknowns:
                library, sizes, responses, _ = self.offered[k]
                within = np.flatnonzero(library.tiers <= tier).tolist()
                terms += [(k, library.terms[j]) for j in within]
                kinds += [(k, library.shapes[j]) for j in within]
                costs.append(library.costs[within])
                natural.append(sizes[within])
                columns.append(responses[within])
            places = defaultdict(list)
            for j, kind in enumerate(kinds):
                places[kind].append(j)
            regressors = Regressors(np.vstack(columns), kinds)
            self._pools[unknowns, tier] = _Pool(
                terms, np.concatenate(costs), np.concatenate(natural), regressors, places
            )
        return self._pools[unknowns, tier]

    def _slight(
        self, removed: list[tuple[int, int]], added: list[tuple[int, Term]], shares: list[float]
    ) -> bool:
        """Whether a move keeps the shapes of the parent's terms, and adds only small ones.

        `shares` are the coefficients of the `added` terms, against their natural sizes.
        """
        kinds = [(k, term.shape) for k, term in added]
        if any((k, self.parent.structure[k][i]) not in kinds for k, i in removed):
            return False
        new = (shape not in self.parent.structure[k] for k, shape in kinds)
        return 0 < sum(compress(shares, new)) < _SLIGHT

    def cost(self, candidate: Candidate) -> float:
        """Return the predicted prior cost and Occam factor of a candidate, in nats."""
        terms = all_terms(candidate)
        unit_coefficients = sum(term.unit for term in terms)
        fitted = self.number_cost * (count_numbers(terms) - unit_coefficients)
        fitted += self.known.unit_cost(unit_coefficients, len(terms))
        return structure_cost(self.problem, candidate) + fitted
