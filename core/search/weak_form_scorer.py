"""The scorer for fields: equations in the weak form, cross-validated on parts of the field."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np

from hode.core.data.field import Field
from hode.core.expression.tree import substitute
from hode.core.laws.field_library import field_library
from hode.core.laws.known_terms import known_law
from hode.core.laws.posedness import is_well_posed
from hode.core.laws.relations import Relation, System
from hode.core.laws.terms import Law, Term, arguments_of, expression
from hode.core.laws.tokens import Tokens, named, shape_of
from hode.core.propose.token_values import TokenValues, sampled
from hode.core.propose.weak_columns import WeakRows
from hode.core.search.cross_validation import FLOOR, CrossValidation, ScoredRelation
from hode.core.search.field_errors import covariance, residual
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.tasks import Tasks

DROWNED = 0.25  # an error at which noise could hide whole terms
AS_NOISE = 1.4  # times what further noise gives: an error that is noise
BEYOND_NOISE = 2.5  # and one that surely is not

_NEAR = 5.0  # times the least error
_BEST_OF_A_SIZE = 2  # candidates, which are held against the noise
_AS_GOOD = 3.0  # nats: a factor of 20 in probability
_REACH = 10.0  # nats
_FILTER_BIAS = 0.4  # of the lead, times the square of the noise's share
_STILL = 1e-6  # of a variable's size: a change over the record that counts as none
_FROZEN_AT = 500  # points, at which an equation must be well posed


class FieldProposal(NamedTuple):
    """A candidate for one equation of a field."""

    equation: int
    relation: Relation
    entered: bool = False  # by the user, so it is always listed


class Experiments(NamedTuple):
    """The filtered field of each experiment, with the values of the tokens in it."""

    fields: Sequence[FilteredField]
    values: Sequence[TokenValues]
    perturbed: Sequence[Sequence[TokenValues]]  # for each further draw of the noise, as `values`
    extent: Field  # the range of every array and axis, over all experiments


class WeakFormScorer:
    """The scorer that cross-validates each equation by itself, on one set of test functions."""

    conclusive, settled, doubtful = False, True, False

    def __init__(self, tokens: Tokens, data: Experiments, rows: WeakRows, tasks: Tasks) -> None:
        self.discovery, self.tokens, self.data = tokens.discovery, tokens, data
        self.rows, self.tasks = rows, tasks
        self.leads = [list(map(named, anchors)) for anchors in tokens.anchors]
        self.products = field_library(tokens, data.extent)
        self.column = rows.columns(data.values)
        self._shaken = list(map(rows.columns, data.perturbed))
        self._points = sampled(data.values[0], _FROZEN_AT, 0)
        self.covariance = cache(partial(covariance, rows, self.column, self._shaken))
        self.noise_share = cache(self._noise_share)
        self.clear()

    def clear(self) -> None:
        """Forget every candidate."""
        self.validators = [
            CrossValidation(
                self.tokens, self.rows, self.column, self._least(k), self.products, self._known(k)
            )
            for k in range(len(self.leads))
        ]

    def offer(self, label: str, proposals: Sequence[FieldProposal]) -> None:
        """Fit and score these proposals."""

        def score(index: int) -> None:
            validator = self.validators[index]
            for equation, relation, entered in proposals:
                if equation == index:
                    (validator.enter if entered else validator.offer)(relation)

        self.tasks(f"{label}: cross-validating", score, range(len(self.validators)))

    def improve(self, label: str) -> bool:
        """Tune and prune each equation's leaders. Return whether that gave new terms."""

        def improve(index: int) -> bool:
            ranked = partial(self._noise_levelled, index)
            return self.validators[index].improve(self.leads[index], ranked)

        return any(self.tasks(f"{label}: tuning", improve, range(len(self.validators))))

    def revised(self) -> None:
        """Return None, since the test functions are chosen before the search."""

    @property
    def leader(self) -> System:
        """The best relation for each equation."""
        return tuple(self._noise_levelled(k)[0].relation for k in range(len(self.validators)))

    @property
    def blur(self) -> float:
        """The largest error of a leader, or of a simpler equation that noise may be hiding."""
        errors = []
        for index in range(len(self.validators)):
            ranked = self._noise_levelled(index)
            hidden = islice(self._adequate(index, ranked), 1)
            errors += [one.relation.error for one in (ranked[0], *hidden)]
        return max(errors)

    def ranked(self, index: int) -> list[ScoredRelation]:
        """Return the candidates for one equation, best first.

        A leader is ruled out, and offered without each term, while one of its terms is smaller than
        its own error, or while it is ill posed and a well-posed rival fits.
        """
        validator, out = self.validators[index], set()
        while True:
            ranked = self._noise_levelled(index)
            kept = [one for one in ranked if one.relation.shapes not in out]
            idle = self._insignificant(index, leader := kept[0].relation)
            if (idle or not self.is_well_posed(leader)) and validator.prune(leader):
                continue
            doubtful = [kept[0]] if idle else self._ill_posed(index, kept)
            out |= {one.relation.shapes for one in doubtful}
            if leader.shapes not in out:
                each = (one._replace(ruled_out=one.relation.shapes in out) for one in ranked)
                return sorted(each, key=lambda candidate: candidate.score)

    def errors(self, relation: Relation) -> list[float]:
        """Return the standard error of each coefficient of a relation."""
        places = np.cumsum([0, *(len(term.numbers) for term in relation.law)])[:-1]
        return np.sqrt(np.diag(self.covariance(relation)))[places].tolist()

    def if_fitted(self, relation: Relation, held: Term) -> tuple[float, float]:
        """Return the estimate and the error that a known coefficient would have if it were free."""
        free = [term for term in relation.law if not term.unit or term == held]
        columns = np.transpose([self.column(term.factors) for term in free])
        norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-150)
        moves = np.linalg.lstsq(columns / norms, residual(self.column, relation))[0] / norms
        moved = {t: Term(t.coefficient + x, t.factors) for t, x in zip(free, moves, strict=True)}
        freed = relation._replace(law=tuple(moved.get(term, term) for term in relation.law))
        return moved[held].coefficient, self.errors(freed)[relation.law.index(held)]

    def is_well_posed(self, relation: Relation, backward: bool = False) -> bool:
        """Whether a relation is well posed, forward in time or `backward`. A steady one is."""
        discovery, field = self.discovery, self.data.values[0].field
        if field.steady:
            return True
        law = substitute(expression(relation.law), dict(discovery.user_tokens))
        steps = {axis: float(np.diff(x).mean()) for axis, x in field.space.items()}
        [rate] = arguments_of(shape_of(relation.lead))
        return is_well_posed(discovery.calculus, rate, law, self._points, steps, backward)

    def is_noise(self, index: int, relation: Relation, least: float, floor: float) -> bool:
        """Whether noise explains a relation's error, and that is not far above the `least`."""
        near = relation.error < min(_NEAR * least + floor, DROWNED)
        return near and relation.error < AS_NOISE * self.noise_share(index, relation)

    def _noise_share(self, index: int, relation: Relation) -> float:
        """Return the error that the noise and the gaps alone give a candidate for this equation."""
        misses = residual(self.column, relation)
        moved = [residual(other, relation) - misses for other in self._shaken]
        return self._share(index, relation, np.array(moved))

    def levelled(self, index: int, candidate: ScoredRelation, other: Relation) -> ScoredRelation:
        """Return a candidate that gains nothing by holding less noise than the `other`."""
        own, its = (self.noise_share(index, one) for one in (candidate.relation, other))
        return candidate._replace(noise_cancellation=max(its / own, 1.0) if own else 1.0)

    def refitted(self, index: int, relation: Relation) -> Relation:
        """Return a relation of another scorer as fitted to all of these rows, with that error."""
        found = self.validators[index].candidate(relation.lead, relation.products[1:])
        fitted = found.relation if found else relation
        return fitted._replace(error=self._share(index, fitted, residual(self.column, fitted)))

    def excess(self, system: System) -> float:
        """Return how many times the noise and the floor a refitted system leaves, at the most."""
        each = enumerate(starmap(self.refitted, enumerate(system)))
        return max(one.error / math.hypot(self.noise_share(k, one), FLOOR) for k, one in each)

    def _share(self, index: int, relation: Relation, misses: np.ndarray) -> float:
        """Return the root mean square of some residuals, as a share of the relation's lead."""
        size = np.mean(self.column(relation.lead) ** 2) + self.validators[index].least ** 2
        return math.sqrt(np.mean(misses**2) / size)

    def faint_terms(self, system: System) -> list[Term]:
        """Return the terms that are so small that filtering could have made them.

        Filtering biases products by about the square of the noise's share.
        """
        each = (x.variables[name] for x in self.data.fields for name in self.discovery.variables)
        bias = _FILTER_BIAS * max(one.noise.sd / (one.smooth.std() or 1.0) for one in each) ** 2
        return [
            term
            for (lead, law, _), validator in zip(system, self.validators, strict=True)
            for term in law
            if term.shape not in validator.known
            and np.linalg.norm(term.coefficient * self.column(term.factors))
            < bias * np.linalg.norm(self.column(lead))
        ]

    def _adequate(self, index: int, ranked: Sequence[ScoredRelation]) -> Iterator[ScoredRelation]:
        """Yield the candidates below the leader's cost whose error is noise, the cheapest first."""
        by_size: dict[int, list[ScoredRelation]] = {}
        for one in (one for one in ranked if one.cost < ranked[0].cost):
            by_size.setdefault(len(one.relation.law), []).append(one)
        best = (one for own in by_size.values() for one in own[:_BEST_OF_A_SIZE])
        for one in sorted(best, key=lambda one: one.cost):
            if one.relation.error < AS_NOISE * self.noise_share(index, one.relation):
                yield one

    def _noise_levelled(self, index: int) -> list[ScoredRelation]:
        """Return the ranking in which no equation gains by holding less noise than a simpler one.

        High derivatives amplify noise, and terms whose signals cancel can still cancel it. Both
        hold in held-out parts too, and would favour a long equation over the true one.
        """
        ranked = self.validators[index].ranked()
        least, floor = ranked[0].relation.error, ranked[0].floor
        adequate = (
            one
            for one in self._adequate(index, ranked)
            if self.is_noise(index, one.relation, least, floor)
        )
        if base := next(adequate, None):
            for at, one in enumerate(ranked):
                if one.cost > base.cost and one.score < base.score + _REACH:
                    ranked[at] = self.levelled(index, one, base.relation)
        return sorted(ranked, key=lambda candidate: candidate.score)

    def _insignificant(self, index: int, relation: Relation) -> bool:
        """Whether a term that the search chose is smaller than its standard error."""
        known = self.validators[index].known
        pairs = zip(relation.law, self.errors(relation), strict=True)
        return any(abs(t.coefficient) < error for t, error in pairs if t.shape not in known)

    def _ill_posed(self, index: int, ranked: Sequence[ScoredRelation]) -> list[ScoredRelation]:
        """Return the ill-posed leaders and rivals, provided that a well-posed candidate fits.

        A longer one must also be about as probable, since one more term can regularise anything.
        """
        leader = ranked[0]
        least, floor, length = leader.relation.error, leader.floor, len(leader.relation.law)

        def fits(one: ScoredRelation) -> bool:
            if len(one.relation.law) > length:
                return one.score < leader.score + _AS_GOOD
            close = one.relation.error < AS_NOISE * math.hypot(least, floor)
            return close or self.is_noise(index, one.relation, least, floor)

        sound = next(
            (one for one in ranked if fits(one) and self.is_well_posed(one.relation)), None
        )
        within = (one for one in ranked if sound and one.score < sound.score + _REACH)
        return [one for one in within if not self.is_well_posed(one.relation)]

    def _known(self, index: int) -> Law:
        """Return the terms that an equation is known to hold."""
        tree = dict(self.discovery.known).get(self.discovery.rates[index])
        return (tree and known_law(tree, self.discovery.variables_in(tree))) or ()

    def _least(self, index: int) -> float:
        """Return the size below which a variable's leading derivative counts as zero."""
        field, discovery = self.data.extent, self.discovery
        size = np.abs(field.arrays[discovery.variables[index]]).max() or 1.0
        span = np.ptp(next(iter(field.axes.values())))
        return _STILL * size / span ** (discovery.orders[index] or discovery.space_order)
