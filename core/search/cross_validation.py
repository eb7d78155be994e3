"""Candidates for one equation of a field, ranked by how well they predict parts left out."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hode.core.expression.tree import Name
from hode.core.laws.field_library import varying_terms
from hode.core.laws.grammar import Grammar
from hode.core.laws.own_motifs import own_forms
from hode.core.laws.relations import Relation
from hode.core.laws.terms import Factor, Law, Shape, Term, law
from hode.core.laws.tokens import Product, Tokens, shape_of
from hode.core.propose.subsets import SubsetSearch, best_subsets
from hode.core.propose.weak_columns import Column, WeakRows, by_parts, with_coefficient
from hode.core.search.field_errors import residual
from hode.core.search.token_tuning import tuned, with_phases, without_phases

# Residuals below this share of the lead count as no better. Stored fields carry the errors of the
# solver or the instrument that made them, and further terms would fit those.
FLOOR = 3e-3
_LEAST_FLOOR = 1e-4  # where a fit shows that the field has no such errors; the quadrature has some
_MARGIN = 1e3  # between the residual of such a fit and the floor
_CLIFF = 1e6  # times closer than all shorter equations: no series in a solver's step falls so fast
_MOST_INDEPENDENT = 200.0  # beyond which a slight bias would count as evidence
_FOLDS = 5  # to which the blocks of rows are dealt
_NUMBER_COST = 3.0  # nats
_ORDER_COST = 0.6  # nats for each order of a derivative
_PRODUCT_ORDER_COST = 2.0  # in a product with no weak form: a rarer law, and a biased column
_COORDINATE_COST = 2.0  # nats for a coordinate as a factor, and twice that for a function of it
_RULED_OUT = 1e4  # nats, which leave a candidate no weight
_SUBSETS = (12, 80, 8)  # the largest, the beam's width, and those kept of each size
_PRUNED = 6  # leaders whose terms are dropped one by one
_TUNED = 3  # leaders whose parameters are tuned
_SCREENED = 12  # terms with a varying coefficient that join the library, for each candidate


class ScoredRelation(NamedTuple):
    """A candidate for one equation, with its cross-validated error and its prior cost."""

    relation: Relation  # its error is that on the parts left out
    independent: float  # how many rows its residuals are worth
    cost: float
    floor: float = FLOOR
    noise_cancellation: float = 1.0  # the factor by which its further terms only cancel noise
    ruled_out: bool = False  # whatever its fit

    @property
    def neg_log_likelihood(self) -> float:
        """The negative log-likelihood of the held-out residuals, up to a constant."""
        error = self.noise_cancellation * self.relation.error
        return self.independent / 2 * math.log(error**2 + self.floor**2)

    @property
    def score(self) -> float:
        """The negative log-likelihood plus the cost, in nats; lower is better."""
        return self.neg_log_likelihood + self.cost + (_RULED_OUT if self.ruled_out else 0.0)


Ranked = Sequence[ScoredRelation]


class CrossValidation:
    """The cross-validated candidates for one equation: the best fit of each structure.

    A lead below the size `least` is as good as zero. Every candidate holds the `known` terms.
    """

    def __init__(
        self,
        tokens: Tokens,
        rows: WeakRows,
        column: Column,
        least: float,
        products: Sequence[Product],
        known: Law = (),
    ) -> None:
        self.tokens, self.rows, self.column, self.least = tokens, rows, column, least
        self.independent = min(rows.independent, _MOST_INDEPENDENT)
        self.folds = [np.flatnonzero(rows.diagonals % _FOLDS == fold) for fold in range(_FOLDS)]
        self.products = list(products)  # the library, with the terms that the search adds
        self.known = {term.shape: term for term in known}
        self.entered: dict[frozenset[Shape], Relation] = {}
        self.cost = cache(self._cost)
        self._best: dict[frozenset[Shape], ScoredRelation] = {}
        self._screened: set[frozenset[Shape]] = set()

    def offer(self, relation: Relation) -> None:
        """Score the terms of a relation, whatever its coefficients are."""
        self._offer(relation.lead, relation.products[1:])

    def enter(self, relation: Relation) -> None:
        """Score a user's candidate with its constants tuned, and remember to list it."""
        lead, *terms = relation.products
        self.entered[relation.shapes | {*self.known}] = relation
        self._offer(lead, self._tuned(lead, terms))

    def improve(self, leads: Sequence[Product], ranked: Callable[[], Ranked]) -> bool:
        """Let coefficients vary, tune the leaders, regress with the new terms, and prune.

        Return whether there were new terms. `ranked` gives the current order of the candidates.
        """
        found = False
        for new_terms in (self._screen_varying, self._tune_leaders):
            if new := [product for product in new_terms(ranked()) if product not in self.products]:
                self.products += dict.fromkeys(new)
                found = True
                for relation in self.best_subsets(leads):
                    self.offer(relation)
        for candidate in ranked()[:_PRUNED]:
            self.prune(candidate.relation)
        return found

    def prune(self, relation: Relation) -> bool:
        """Offer a relation without each of its terms in turn. Return whether any was new."""
        (lead, *terms), before = relation.products, len(self._best)
        for dropped in terms:
            self._offer(lead, [product for product in terms if product != dropped])
        return len(self._best) > before

    def best_subsets(self, leads: Sequence[Product], but: Collection[Shape] = ()) -> list[Relation]:
        """Return the library's best subsets for each lead, without their coefficients."""
        return [
            Relation(lead, tuple(Term(1.0, product) for product in terms), 1.0)
            for lead in leads
            for terms in self._subsets(lead, {*but, *self.known})
        ]

    def ranked(self) -> list[ScoredRelation]:
        """Return the candidates, best first.

        Where the winner's residuals gather in a few places, all count as fewer independent rows.
        """
        winner = self._leader
        squares = residual(self.column, winner) ** 2
        squares += FLOOR**2 * (np.mean(self.column(winner.lead) ** 2) + self.least**2)
        relative = squares / squares.max()
        share = min(3 * np.mean(relative) ** 2 / np.mean(relative**2), 1)
        independent, floor = min(share * self.rows.independent, _MOST_INDEPENDENT), self._floor()
        each = (one._replace(independent=independent, floor=floor) for one in self._best.values())
        return sorted(each, key=lambda candidate: candidate.score)

    def candidate(self, lead: Product, terms: Sequence[Product]) -> ScoredRelation | None:
        """Return the cross-validated regression of a lead on terms; None if it is degenerate."""
        terms = [t.factors for t in law(Term(1.0, product) for product in self._fitted(terms))]
        target = self._target(lead)
        columns = np.reshape([self.column(product) for product in terms], (-1, len(target))).T
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()) or 2 * len(terms) > len(target):
            return None
        unit, misses = columns / norms, target.copy()
        gram, moments = unit.T @ unit + 1e-12 * np.eye(len(terms)), unit.T @ target
        for rows in self.folds:
            out = unit[rows]
            weights = np.linalg.solve(gram - out.T @ out, moments - out.T @ target[rows])
            misses[rows] -= out @ weights
        error = math.sqrt(np.mean(misses**2) / (np.mean(self.column(lead) ** 2) + self.least**2))
        fitted = map(Term, (np.linalg.solve(gram, moments) / norms).tolist(), terms)
        whole = law([*fitted, *(term for term in self.known.values() if term.unit)])
        cost = sum(map(self.cost, (lead, *terms)))
        return ScoredRelation(Relation(lead, whole, error), self.independent, cost)

    def _target(self, lead: Product) -> np.ndarray:
        """Return the lead's column, less the terms whose coefficients are known."""
        held = tuple(term for term in self.known.values() if term.unit)
        return residual(self.column, Relation(lead, held, 1.0))

    def _fitted(self, terms: Sequence[Product]) -> list[Product]:
        """Return the terms whose coefficients are fitted: these and the known ones, unless held."""
        shapes, held = set(map(shape_of, terms)), {s for s, t in self.known.items() if t.unit}
        every = [*terms, *(t.factors for shape, t in self.known.items() if shape not in shapes)]
        return [product for product in every if shape_of(product) not in held]

    def _tuned(self, lead: Product, terms: Sequence[Product]) -> list[Product]:
        """Return the terms and the known ones, with any constants tuned."""
        terms = self._fitted(terms)
        if not any(factor.constants for product in terms for factor in product):
            return terms
        return tuned(self.column, self.rows.axes, self._target(lead), terms)

    def _floor(self) -> float:
        """Return the residual below which none counts as better.

        It is lower where an all but exact fit shows that the field has no errors of its own. That
        fit is no longer than the leader, or closer than all shorter ones by far.
        """
        least, length = self._closest(), len(self._leader.law)
        shorter, exact = math.inf, math.inf
        for size, one in sorted(least.items()):
            if size <= length or _CLIFF * one.error < shorter:
                exact = min(exact, one.error)
            shorter = min(shorter, one.error)
        return min(max(_MARGIN * exact, _LEAST_FLOOR), FLOOR)

    def _closest(self) -> dict[int, Relation]:
        """Return the closest fit for each number of terms."""
        relations = sorted((one.relation for one in self._best.values()), key=lambda x: -x.error)
        return {len(relation.law): relation for relation in relations}

    def _offer(self, lead: Product, terms: Sequence[Product]) -> None:
        """Score a regression, and keep it if it is the best of its structure."""
        new = self.candidate(lead, terms)
        if new and new.score < self._best.setdefault(new.relation.shapes, new).score:
            self._best[new.relation.shapes] = new

    @property
    def _leader(self) -> Relation:
        """The best candidate as it was first scored."""
        return min(self._best.values(), key=lambda candidate: candidate.score).relation

    def _screen_varying(self, ranked: Ranked) -> list[Product]:
        """Return the terms with a varying coefficient that explain most of what is left.

        That is done for the leader and for the closest fits with fewer terms, since a long one may
        already imitate the coefficient.
        """
        leader, axes, found = ranked[0].relation, self.rows.axes, list[Product]()
        shorter = (one for size, one in self._closest().items() if size < len(leader.law))
        bases = [one for one in (leader, *shorter) if one.shapes not in self._screened]
        own = [with_coefficient(list(axes), product)[2] for product in leader.products[1:]]
        products = varying_terms(self.tokens, axes, own) if bases else []
        held = [term.factors for term in self.known.values() if term.unit]  # and so constant
        products = [p for p in products if with_coefficient(list(axes), p)[2] not in held]
        if not (products := [p for p in products if leader.lead[0] not in p]):
            return []
        columns = np.nan_to_num(list(map(self.column, products)), posinf=0, neginf=0)
        squares = np.einsum("cr,cr->c", columns, columns)
        for base in (one for one in bases if one.lead == leader.lead):
            self._screened.add(base.shapes)
            basis = self._basis(base.products[1:])
            free = np.maximum(squares - np.sum((columns @ basis) ** 2, axis=1), 1e-9 * squares)
            gains = (columns @ residual(self.column, base)) ** 2 / (free + 1e-300)
            best = {shape_of(products[k]): products[k] for k in np.argsort(gains)[-_SCREENED:]}
            found += best.values()
        return found

    def _basis(self, terms: Sequence[Product]) -> np.ndarray:
        """Return orthonormal columns that span the fitted terms."""
        columns = np.reshape([self.column(p) for p in self._fitted(terms)], (-1, len(self.rows)))
        return np.linalg.qr(np.nan_to_num(columns).T)[0]

    def _to_tune(self, ranked: Ranked) -> list[ScoredRelation]:
        """Return the leaders, and the best of each shorter length that has a constant to tune.

        Until that is tuned, a longer equation may well fit better. With a token of the user's, that
        goes for any length.
        """
        own, shortest = own_forms(self.tokens.discovery.vocabulary), dict[int, ScoredRelation]()
        for one in ranked:
            factors = [factor for product in one.relation.products for factor in product]
            shorter = len(one.relation.law) < len(ranked[0].relation.law)
            if any(form in own or (shorter and constants) for form, constants in factors):
                shortest.setdefault(len(one.relation.law), one)
        return [*ranked[:_TUNED], *shortest.values()]

    def _tune_leaders(self, ranked: Ranked) -> list[Product]:
        """Tune the constants of the leaders, and return the terms that this changed."""
        changed = []
        for relation, *_ in self._to_tune(ranked):
            lead, *terms = relation.products
            if not any(factor.constants for product in terms for factor in product):
                continue
            free = relation._replace(
                law=tuple(t for t in relation.law if t.shape not in self.known)
            )
            starts = [terms, with_phases(free, self.rows.axes), without_phases(free)]
            moved = (self._tuned(lead, start) for start in filter(None, starts))
            candidates = filter(None, (self.candidate(lead, products) for products in moved))
            if best := min(candidates, key=lambda candidate: candidate.score, default=None):
                self._offer(lead, best.relation.products[1:])
                changed += [p for p in best.relation.products[1:] if p not in terms]
        for term in self._leader.law:
            if term.shape in self.known:
                self.known[term.shape] = term
        return changed

    def _cost(self, product: Product) -> float:
        """Return the prior cost of a term, in nats. A known one is free.

        A derivative costs what its variable would, and the choice of its axes.
        """
        calculus, shape, cost = self.tokens.calculus, [], _NUMBER_COST
        if shape_of(product) in self.known:
            return 0.0
        own = own_forms(self.tokens.discovery.vocabulary)
        moves = by_parts(calculus, with_coefficient(calculus.axes, product)[2])
        for form, constants in product:
            cost += _NUMBER_COST * len(constants)
            if with_coefficient(calculus.axes, (Factor(form),))[0] and form not in own:
                cost += _COORDINATE_COST * (1 if isinstance(form, Name) else 2)
                cost += math.log(len(calculus.axes))
                continue
            if isinstance(form, Name) and (spatial := calculus.in_space(form.name))[1]:
                each = _ORDER_COST if moves else _PRODUCT_ORDER_COST
                cost += each * len(spatial[1]) + math.log(len(calculus.space))
                form = Name(spatial[0])
            shape.append(form)
        grammar = Grammar.of(self.tokens.plain, self.tokens.discovery.vocabulary)
        return cost + grammar.cost(tuple(shape))

    def _subsets(self, lead: Product, but: Collection[Shape]) -> Iterator[list[Product]]:
        """Yield the empty set, and then the library's best subsets for a lead."""
        yield []
        usable = (p for p in self.products if lead[0] not in p and shape_of(p) not in but)
        products = [p for p in usable if np.isfinite(self.column(p)).all()]
        columns, known = (
            np.array([*map(self.column, products), self._target(lead)]),
            self._basis([]),
        )
        if known.size:
            columns -= columns @ known @ known.T
        # The search needs only inner products, so it works on a triangular factor's few rows.
        reduced = np.transpose(np.linalg.qr(columns.T, mode="r"))
        costs, kinds = np.array(list(map(self.cost, products))), list(map(shape_of, products))
        for floor in (FLOOR, _LEAST_FLOOR / _MARGIN):
            least = floor**2 * float(self.column(lead) @ self.column(lead)) + 1e-300
            search = SubsetSearch(self.independent, least, *_SUBSETS)
            subsets = best_subsets(reduced[:-1], reduced[-1], costs, kinds, search)
            yield from ([products[j] for j in subset.columns] for subset in subsets)
            misses = (
                reduced[-1] - one.coefficients @ reduced[list(one.columns)] for one in subsets
            )
            if not any(miss @ miss < least for miss in misses):
                break
