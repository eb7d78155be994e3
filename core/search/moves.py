"""Neighbours of a fitted candidate: terms dropped, added, swapped, pruned or chosen anew.

Every library term is passed through the candidate's `LawResponse`. That is one Gauss-Newton step
for all structures at once, and predicts which of them deserve a refit.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.laws.informed_prior import InformedPrior, informed_prior, with_functions
from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, Library, Productions
from hode.core.laws.terms import Candidate, Shape, Term, all_terms, arguments_of, count_numbers, law
from hode.core.model.system import Unknown, Vocabulary
from hode.core.propose.proposal import Proposal
from hode.core.propose.signed_sums import Costs, best_signed
from hode.core.propose.subsets import Regressors, Subset, SubsetSearch, numbered
from hode.core.search.coordinates import in_sparser_coordinates
from hode.core.search.evidence import structure_cost
from hode.core.search.law_response import LawResponse
from hode.core.search.pruning import without_a_constant
from hode.core.search.refit import Refit
from hode.core.search.unit_coefficients import NATURAL_UNITS

# (tier, largest subset, beam width, subsets kept of each size)
_LOCAL = ((POLYNOMIAL, 2, 20, 3), (EVERYTHING, 2, 20, 2))
_ANEW = ((QUADRATIC, 7, 120, 12), (POLYNOMIAL, 6, 80, 3), (EVERYTHING, 4, 40, 3))
_JOINTLY_ANEW = 4  # laws, whose terms together may be as few as the first of those allows
# A response is a number for each term, unknown and measurement. So many take 320 MB.
_MOST_RESPONSES, _FEWEST_TERMS = 40_000_000, 100
_SLIGHT = 0.1  # of a law's size
_SIGNED = (4, 0, 10)  # of the quadratic tier, for one law at a time


class Move(NamedTuple):
    """A neighbour of a fitted candidate, with the predicted change of the score."""

    proposal: Proposal
    change: float  # the predicted change of the score
    essential: bool  # worth a refit whatever the prediction
    slight: bool  # it only adds small terms, for which the prediction is all but exact
    rewritten: bool = False  # it is its parent in another coordinate, with a trajectory of its own


def neighbours(
    problem: Problem,
    variance_inflation: float,
    parent: Refit,
    worst: float = np.inf,
    anew: bool = True,
    proposed: Sequence[Sequence[Term]] = (),
) -> list[Move]:
    """Return the moves from a fitted candidate.

    Those whose predicted score is not below `worst` are left out, unless they are essential.
    Whole laws are chosen `anew` too, or else only single terms change. The terms come from the
    library, from the parent's other laws, and from those that were `proposed` for each unknown.
    """
    limit = worst - parent.evidence.score(variance_inflation)
    if not (response := LawResponse.of(problem, parent)):
        return []
    regression = _Regression(problem, parent, response, variance_inflation, limit, proposed)
    places = [(k, i) for k, one in enumerate(parent.candidate) for i in range(len(one))]
    unknowns = range(len(parent.candidate))
    moves = list(regression.replace([], unknowns, _LOCAL))
    for k, i in places:
        moves += regression.replace([(k, i)], [k], _LOCAL)
    for k in unknowns if anew else ():
        moves += regression.replace([place for place in places if place[0] == k], [k], _ANEW)
    if anew and 1 < len(unknowns) <= _JOINTLY_ANEW:
        moves += regression.replace(places, unknowns, _ANEW[:1])
    for candidate, rise in without_a_constant(problem, parent, variance_inflation):
        change = rise + regression.cost(candidate) - regression.parent_cost
        if change < limit:
            moves.append(Move(Proposal(candidate, parent.fit), change, False, False))
    for other in in_sparser_coordinates(problem, parent) if anew else ():
        change = regression.cost(other.candidate) - regression.parent_cost
        moves.append(Move(other, change, essential=True, slight=False, rewritten=True))
    return [*moves, *_all_at_once(parent, moves)]


def _all_at_once(parent: Refit, moves: Sequence[Move]) -> Iterator[Move]:
    """Yield the move that makes the best change to each law together, if several gain."""
    best: dict[int, Move] = {}
    for move in sorted(moves, key=lambda move: move.change):
        pairs = enumerate(zip(move.proposal.structure, parent.structure, strict=True))
        changed = [k for k, (new, old) in pairs if new != old]
        if len(changed) == 1 and move.change < 0 and move.proposal.fit is parent.fit:
            best.setdefault(changed[0], move)
    if len(best) > 1:
        laws = (
            best[k].proposal.candidate[k] if k in best else one
            for k, one in enumerate(parent.candidate)
        )
        change = sum(move.change for move in best.values())
        yield Move(Proposal(tuple(laws), parent.fit), change, True, False)


class _Terms(NamedTuple):
    """The library of an unknown, with the costs that the known equations suggest."""

    library: Library
    norms: np.ndarray  # of the values
    kind: np.ndarray  # the number of each term's shape
    kinds: dict[Shape, int]

    @classmethod
    def of(
        cls, library: Library, unknown: Unknown, known: InformedPrior, elsewhere: set[Shape]
    ) -> "_Terms":
        """Return the terms of a library, given the shapes that other laws have."""
        kind, kinds = numbered(library.shapes)
        costs = np.array([known.shape_cost(unknown, shape, elsewhere) for shape in kinds])
        norms = np.sqrt(np.einsum("tn,tn->t", library.values, library.values))
        return cls(library._replace(costs=costs[kind]), norms, kind, kinds)


class _Pool(NamedTuple):
    """The library terms of some unknowns up to a tier, with the response to each."""

    unknown: np.ndarray
    place: np.ndarray  # in the library of that unknown
    costs: np.ndarray
    natural: np.ndarray  # the natural size of each coefficient
    regressors: Regressors


class _Regression:
    """The regression of a fitted candidate's residuals on the response to each library term.

    The residuals, the Jacobian and the responses to the parent's terms make up every target. They
    are held in an orthonormal basis of their span, on which the library is projected only once.
    """

    def __init__(
        self,
        problem: Problem,
        parent: Refit,
        response: LawResponse,
        variance_inflation: float,
        limit: float,
        proposed: Sequence[Sequence[Term]],
    ) -> None:
        """Only essential moves are made where the predicted change is `limit` or more."""
        self.problem, self.parent, self.known = problem, parent, informed_prior(problem.model)
        self.proposed = proposed or [()] * len(parent.candidate)
        self.points, self.limit = problem.record.counts.sum() / variance_inflation, limit
        table, self.floor = response.table, response.floor
        self.number_cost = response.number_cost(variance_inflation)
        self.parent_cost = self.cost(parent.candidate)

        self.libraries, self.sizes, responses, own = [], [], [], []
        for terms, size, rows in self._responses(response):
            columns = np.split(rows, [len(terms.kind)], axis=1)
            self.libraries.append(terms)
            self.sizes.append(size)
            responses.append(columns[0].T)
            own.append(columns[1])
        span, coordinates = np.linalg.qr(np.hstack([table, *own]))
        edges = np.cumsum([1, table.shape[1] - 1, *map(len, parent.candidate[:-1])])
        [self.residual], self.jacobian, *self.parent_columns = np.split(coordinates.T, edges)
        self.regressors = [
            Regressors.of(columns, self._kind(k, self.libraries[k].kind), span.T)
            for k, columns in enumerate(responses)
        ]
        self._pools: dict[tuple[tuple[int, ...], int], _Pool] = {}

    def _responses(self, response: LawResponse) -> Iterator[tuple[_Terms, float, np.ndarray]]:
        """Yield each unknown's library, the norm of its values, and the response to its terms.

        The parent's terms follow the library's.
        """
        problem, arguments, unknowns = self.problem, response.arguments, response.laws
        ones = np.ones(unknowns.shape[1])
        most = max(_MOST_RESPONSES // (problem.record.counts.sum() * len(unknowns)), _FEWEST_TERMS)

        @cache
        def productions(used: tuple[str, ...], vocabulary: Vocabulary) -> Productions:
            return Productions({n: arguments[n] for n in used}, len(ones), vocabulary)

        for k, unknown in enumerate(problem.model.unknowns):
            familiar = {name for one in self.parent.structure[k] for name in arguments_of(one)}
            further = [*all_terms(self.parent.candidate), *self.proposed[k]]
            source = productions(unknown.arguments, unknown.vocabulary)
            others = (*self.parent.structure[:k], *self.parent.structure[k + 1 :])
            library, elsewhere = (
                source.library(most, familiar, further),
                with_functions(chain(*others)),
            )
            terms = _Terms.of(library, unknown, self.known, elsewhere)
            own = [term.values(arguments) * ones for term in self.parent.candidate[k]]
            rows = response.to(k, np.vstack([terms.library.values, *own]))
            yield terms, float(np.linalg.norm(unknowns[k])), rows

    def _kind(self, unknown: int, shape: Any) -> Any:
        """Return the kind of an unknown's term among those of all unknowns, from its shape's."""
        return shape * len(self.libraries) + unknown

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

        count, before = len(all_terms(kept)), self._fitness(self.residual) + self.parent_cost
        kept_cost = self.cost(kept)
        offset = kept_cost - self.known.unit_cost(0, count) - before

        def moves(pool: _Pool, subset: Subset, free: int, essential: bool) -> Iterator[Move]:
            """Yield the move that adds a subset with its first `free` fitted, if it is wanted."""
            picks = list(subset.columns)
            places = zip(pool.unknown[picks].tolist(), pool.place[picks].tolist(), strict=True)
            added = [(k, self.libraries[k].library.terms[j]) for k, j in places]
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
            with np.errstate(over="ignore"):  # beside an empty law, nothing is small
                shares = np.abs(subset.coefficients) / pool.natural[picks]
            slight = self._slight(removed, added, shares.tolist())
            yield Move(Proposal(tuple(laws), self.parent.fit), change, essential, slight)

        lost = (self.parent_columns[k][i] for k, i in removed)
        target = sum(lost, -self.residual)
        target = target - target @ basis.T @ basis
        change = self._fitness(target) + kept_cost - before
        if len(removed) == 1 or (removed and change < self.limit):
            yield Move(Proposal(kept, self.parent.fit), change, len(removed) == 1, False)

        def offered(tier: int) -> tuple[_Pool, np.ndarray]:
            """Return a pool, and its costs without the shapes that are kept."""
            pool = self._pool(tuple(unknowns), tier)
            costs = pool.costs.copy()
            for k in unknowns:
                for term in kept[k]:
                    kind = self._kind(k, self.libraries[k].kinds.get(term.shape, -1))
                    costs[pool.regressors.kind == kind] = np.inf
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
            for subset, free in self._signed(pool, costs, target, basis):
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
        self, pool: _Pool, costs: np.ndarray, target: np.ndarray, given: np.ndarray
    ) -> Iterator[tuple[Subset, int]]:
        """Yield the best sums with unit coefficients, and how many of their terms are fitted."""
        span, columns = pool.regressors.span, pool.regressors.columns(np.arange(len(costs)))
        target, columns = target @ span, columns - columns @ span.T @ given.T @ given @ span
        independent = np.linalg.norm(columns, axis=1) > 1e-7 * pool.regressors.norms
        index = np.flatnonzero(np.isfinite(costs) & independent)
        columns, natural = columns[index], pool.natural[index]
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
            parts = []
            for k in unknowns:
                library, norms, _, _ = self.libraries[k]
                index = np.flatnonzero(library.tiers <= tier)
                natural = self.sizes[k] / norms[index] + 1e-300
                regressors = self.regressors[k].only(index)
                parts.append(
                    (np.full(len(index), k), index, library.costs[index], natural, regressors)
                )
            *arrays, each = zip(*parts, strict=True)
            joined = Regressors.joined(each).compressed()
            self._pools[unknowns, tier] = _Pool._make([*map(np.concatenate, arrays), joined])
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
