"""Candidates for one equation of a field, ranked by how well they predict parts left out."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hode.core.expression.tree import Name
from hode.core.laws.grammar import Grammar
from hode.core.laws.own_motifs import own_forms
from hode.core.laws.relations import Relation
from hode.core.laws.terms import Shape, Term, law
from hode.core.laws.tokens import Product, Tokens, shape_of
from hode.core.propose.subsets import SubsetSearch, best_subsets
from hode.core.propose.weak_form import WeakForm, by_parts
from hode.core.search.token_tuning import tuned, with_phases, without_phases

# Residuals below this share of the lead count as no better. Stored fields carry the errors of the
# solver or the instrument that made them, and further terms would fit those.
FLOOR = 3e-3
_MOST_INDEPENDENT = 200.0  # beyond which a slight bias would count as evidence
_FOLDS, _PARTS = 5, 4  # each axis is cut into parts, and the blocks are dealt to the folds
_NUMBER_COST = 3.0  # nats
_ORDER_COST = 0.6  # nats for each order of a derivative
_PRODUCT_ORDER_COST = 2.0  # in a product with no weak form: a rarer law, and a biased column
_SUBSETS = (12, 80, 8)  # the largest, the beam's width, and those kept of each size
_PRUNED = 6  # leaders whose terms are dropped one by one
_TUNED = 3  # leaders whose parameters are tuned


class ScoredRelation(NamedTuple):
    """A candidate for one equation, with its cross-validated error and its prior cost."""

    relation: Relation  # its error is that on the parts left out
    independent: float  # how many rows its residuals are worth
    cost: float
    errors: np.ndarray  # of the coefficients
    noise_cancellation: float = 1.0  # the factor by which its further terms only cancel noise

    @property
    def neg_log_likelihood(self) -> float:
        """The negative log-likelihood of the held-out residuals, up to a constant."""
        error = self.noise_cancellation * self.relation.error
        return self.independent / 2 * math.log(error**2 + FLOOR**2)

    @property
    def score(self) -> float:
        """The negative log-likelihood plus the cost, in nats; lower is better."""
        return self.neg_log_likelihood + self.cost


class CrossValidation:
    """The cross-validated candidates for one equation: the best fit of each structure.

    A lead below the size `least` is as good as zero.
    """

    def __init__(
        self,
        tokens: Tokens,
        form: WeakForm,
        column: Callable[[Product], np.ndarray],
        least: float,
        products: Sequence[Product],
    ) -> None:
        self.tokens, self.form, self.column, self.least = tokens, form, column, least
        self.independent = min(form.independent, _MOST_INDEPENDENT)
        parts = np.meshgrid(*(np.arange(n) * _PARTS // n for n in form.shape), indexing="ij")
        self.folds = np.ravel(sum((i + 1) * part for i, part in enumerate(parts))) % _FOLDS
        self.products = list(products)  # the library, with the terms that tuning adds
        self.entered: dict[frozenset[Shape], Relation] = {}
        self.cost = cache(self._cost)
        self._best: dict[frozenset[Shape], ScoredRelation] = {}

    def offer(self, relation: Relation) -> None:
        """Score the terms of a relation, whatever its coefficients are."""
        self._offer(relation.lead, relation.products[1:])

    def enter(self, relation: Relation) -> None:
        """Score a user's candidate with its constants tuned, and remember to list it."""
        lead, *terms = relation.products
        if any(factor.constants for product in terms for factor in product):
            axes = {axis: tests.points for axis, tests in self.form.test_functions.items()}
            terms = tuned(self.column, axes, lead, terms)
        self.entered[relation.shapes] = relation
        self._offer(lead, terms)

    def improve(self, leads: Sequence[Product]) -> bool:
        """Tune the leaders' constants, regress again with the new terms, and prune.

        Return whether tuning gave new terms.
        """
        if changed := self._tune_leaders():
            self.products += changed
            for relation in self.best_subsets(leads):
                self.offer(relation)
        self._prune_leaders()
        return bool(changed)

    def best_subsets(self, leads: Sequence[Product]) -> list[Relation]:
        """Return the library's best subsets for each lead, without their coefficients."""
        return [
            Relation(lead, tuple(Term(1.0, product) for product in terms), 1.0)
            for lead in leads
            for terms in self._subsets(lead, self.products)
        ]

    def ranked(self) -> list[ScoredRelation]:
        """Return the candidates, best first.

        Where the winner's residuals gather in a few places, all count as fewer independent rows.
        """
        winner = self._leaders(1)[0].relation
        target = self.column(winner.lead)
        squares = (target - sum(c * self.column(p) for c, p, _ in winner.law)) ** 2
        squares += FLOOR**2 * (np.mean(target**2) + self.least**2)
        relative = squares / squares.max()
        share = min(3 * np.mean(relative) ** 2 / np.mean(relative**2), 1)
        independent = min(share * self.form.independent, _MOST_INDEPENDENT)
        fewer = (candidate._replace(independent=independent) for candidate in self._best.values())
        return sorted(fewer, key=lambda candidate: candidate.score)

    def candidate(self, lead: Product, terms: Sequence[Product]) -> ScoredRelation | None:
        """Return the cross-validated regression of a lead on terms; None if it is degenerate."""
        terms = [t.factors for t in law(Term(1.0, product) for product in terms)]
        target = self.column(lead)
        columns = np.reshape([self.column(product) for product in terms], (-1, len(target))).T
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()) or 2 * len(terms) > len(target):
            return None
        unit, misses = columns / norms, target.copy()
        gram, moments = unit.T @ unit + 1e-12 * np.eye(len(terms)), unit.T @ target
        for rows in (self.folds == fold for fold in range(_FOLDS)):
            out = unit[rows]
            weights = np.linalg.solve(gram - out.T @ out, moments - out.T @ target[rows])
            misses[rows] -= out @ weights
        size = np.mean(target**2) + self.least**2
        error = math.sqrt(np.mean(misses**2) / size)
        variance = (error**2 + (FLOOR / 3) ** 2) * size * len(target) / self.form.independent
        coefficients = (np.linalg.solve(gram, moments) / norms).tolist()
        return ScoredRelation(
            Relation(lead, tuple(map(Term, coefficients, terms)), error),
            self.independent,
            sum(map(self.cost, (lead, *terms))),
            np.sqrt(variance * np.abs(np.diag(np.linalg.inv(gram)))) / norms,
        )

    def _offer(self, lead: Product, terms: Sequence[Product]) -> None:
        """Score a regression, and keep it if it is the best of its structure."""
        new = self.candidate(lead, terms)
        if new and new.score < self._best.setdefault(new.relation.shapes, new).score:
            self._best[new.relation.shapes] = new

    def _leaders(self, count: int) -> list[ScoredRelation]:
        """Return the best `count` candidates."""
        return sorted(self._best.values(), key=lambda candidate: candidate.score)[:count]

    def _prune_leaders(self) -> None:
        """Offer each leader without each of its terms in turn."""
        for candidate in self._leaders(_PRUNED):
            lead, *terms = candidate.relation.products
            for dropped in terms:
                self._offer(lead, [product for product in terms if product != dropped])

    def _to_tune(self) -> list[ScoredRelation]:
        """Return the leaders, and the best of each length with one of the user's free constants.

        Until that is tuned, a longer equation may well fit better.
        """
        own, shortest = own_forms(self.tokens.discovery.vocabulary), dict[int, ScoredRelation]()
        for one in self._leaders(len(self._best)) if own else ():
            if any(form in own for shape in one.relation.shapes for form in shape):
                shortest.setdefault(len(one.relation.law), one)
        return [*self._leaders(_TUNED), *shortest.values()]

    def _tune_leaders(self) -> list[Product]:
        """Tune the constants of the leaders, and return the terms that this changed."""
        axes, changed = {axis: tests.points for axis, tests in self.form.test_functions.items()}, []
        for relation, *_ in self._to_tune():
            lead, *terms = relation.products
            starts = [terms, with_phases(relation, axes), without_phases(relation)]
            if not any(factor.constants for product in terms for factor in product):
                continue
            moved = (tuned(self.column, axes, lead, start) for start in filter(None, starts))
            candidates = filter(None, (self.candidate(lead, products) for products in moved))
            if best := min(candidates, key=lambda candidate: candidate.score, default=None):
                self._offer(lead, best.relation.products[1:])
                changed += [p for p in best.relation.products[1:] if p not in terms]
        return changed

    def _cost(self, product: Product) -> float:
        """Return the prior cost of a term, in nats.

        A derivative costs what its variable would, and the choice of its axes.
        """
        calculus, shape, cost = self.tokens.discovery.calculus, [], 0.0
        for form, constants in product:
            cost += _NUMBER_COST * len(constants)
            if isinstance(form, Name) and (spatial := calculus.in_space(form.name))[1]:
                each = _ORDER_COST if by_parts(calculus, product) else _PRODUCT_ORDER_COST
                cost += each * len(spatial[1]) + math.log(len(calculus.space))
                form = Name(spatial[0])
            shape.append(form)
        return (
            cost
            + _NUMBER_COST
            + Grammar.of(self.tokens.plain, self.tokens.discovery.vocabulary).cost(tuple(shape))
        )

    def _subsets(self, lead: Product, products: Sequence[Product]) -> Iterator[list[Product]]:
        """Yield the empty set, and then the best subsets of `products` for a lead."""
        yield []
        products = [p for p in products if lead[0] not in p and np.isfinite(self.column(p)).all()]
        target, columns = self.column(lead), np.array([self.column(p) for p in products])
        # The search needs only inner products, so it works on a triangular factor's few rows.
        reduced = np.transpose(np.linalg.qr(np.vstack([columns, target]).T, mode="r"))
        floor = FLOOR**2 * float(target @ target) + 1e-300
        search = SubsetSearch(self.independent, floor, *_SUBSETS)
        costs, kinds = np.array(list(map(self.cost, products))), list(map(shape_of, products))
        for subset in best_subsets(reduced[:-1], reduced[-1], costs, kinds, search):
            yield [products[j] for j in subset.columns]
