"""Discovery in a field: evolution and sparse regression propose, and held-out parts decide."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.analysis.field_conclusion import FieldRanking
from hode.core.config.discovery import Differentiation, Discovery
from hode.core.data.field import Field
from hode.core.findings.fit import Findings
from hode.core.laws.canonical import with_plain_constants
from hode.core.laws.relations import Relation
from hode.core.laws.tokens import ExplicitTokens, Tokens, named
from hode.core.methods.method import Method
from hode.core.model.system import TIME
from hode.core.propose.evolution import repeats
from hode.core.propose.evolution.regression import Features
from hode.core.propose.evolution.species import Evolved
from hode.core.propose.from_user import Candidates
from hode.core.propose.token_values import TokenValues, pointwise
from hode.core.propose.weak_columns import WeakRows
from hode.core.propose.weak_form import weak_forms
from hode.core.search.search import Proposers, search
from hode.core.search.weak_form_scorer import (
    AS_NOISE,
    Experiments,
    FieldProposal,
    WeakFormScorer,
)
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.smoothing.filters import smoothed
from hode.core.tasks import Tasks

_DIFFERENTIATION = Differentiation("weak", "automatic", 0, 0)
_ROUNDS = 3  # of tuning the constants inside functions
_CLOSE = 0.05  # a residual that calls for no wider test functions
_CLOSER = 0.8  # times: what wider ones must do to the residual, or it is not noise
# Grid points times terms beyond the library, after which the evolution meets no new term.
_WORK = 1e9
_STRIDE = 2  # steps in width, which make a factor of 2
_MOST_DRAWS = 4  # of further noise
_DRAWN_POINTS = 1e6  # over all draws: a large field says enough about its noise in one


def discover_pdes(
    method: Method,
    discovery: Discovery,
    fields: Sequence[FilteredField],
    candidates: Candidates,
    seed: int,
    tasks: Tasks,
) -> Findings:
    """Return the findings of a search for the equations that all experiments' fields obey."""
    scorer, witness = _pilot_search(_Scales(discovery, fields, seed, tasks))
    tokens, features = (
        method.tokens(discovery, scorer.data.extent),
        _features(discovery, scorer, seed),
    )
    runs = repeats.evolve_all(tokens, fields[0].completed, features, seed, tasks)
    proposers = Proposers[WeakFormScorer](
        [_without_the_leader, partial(_evolved, runs), partial(_entered, candidates)]
    )
    return method.report_pdes(discovery, FieldRanking(search(scorer, proposers, 1), witness), runs)


def _experiments(
    discovery: Discovery, fields: Sequence[FilteredField], seed: int, tasks: Tasks
) -> Experiments:
    """Return the fields with their tokens' values, as filtered and with further draws of noise."""

    def perturbed(draw: int) -> list[Field]:
        rng = np.random.default_rng([seed, draw])
        return [one.perturbed(rng) for one in fields]

    count = int(np.clip(_DRAWN_POINTS / _points(fields), 1, _MOST_DRAWS))
    draws, share = tasks("Drawing further noise", perturbed, range(count)), 1 / len(fields)
    return Experiments(
        fields,
        [TokenValues(discovery, one.field, share) for one in fields],
        [[TokenValues(discovery, one, 0.0) for one in draw] for draw in draws],
        _extent([one.field for one in fields]),
    )


def _points(fields: Sequence[FilteredField]) -> int:
    """Return the number of grid points in all experiments."""
    return sum(math.prod(one.field.shape) for one in fields)


def _extent(fields: Sequence[Field]) -> Field:
    """Return a field with the range of every axis and array: the experiments, interleaved."""
    first, *others = fields
    if not others:
        return first
    ends = {axis: np.concatenate([one.axes[axis] for one in fields]) for axis in first.axes}
    axes = {a: np.linspace(x.min(), x.max(), len(first.axes[a])) for a, x in ends.items()}
    arrays = {name: x.copy() for name, x in first.arrays.items()}
    for k, one in enumerate(others, 1):
        cells = np.ix_(
            *(np.arange(n) * m // n for n, m in zip(first.shape, one.shape, strict=True))
        )
        for name, values in arrays.items():
            values[k :: len(fields)] = one.arrays[name][cells][k :: len(fields)]
    return Field(axes, arrays)


class _Scales:
    """The scorers of some fields, on test functions of any width.

    They are the same for every method and setting of the evolution, since they are its judge.
    """

    def __init__(
        self, discovery: Discovery, fields: Sequence[FilteredField], seed: int, tasks: Tasks
    ) -> None:
        evolution = discovery.evolution._replace(factors=max(discovery.evolution.factors, 3))
        discovery = replace(discovery, differentiation=_DIFFERENTIATION, evolution=evolution)
        self._data, self._tasks = _experiments(discovery, fields, seed, tasks), tasks
        self._tokens = ExplicitTokens(discovery, self._data.extent)
        self._in_time = dict(zip(discovery.variables, discovery.orders, strict=True))
        orders = dict.fromkeys(self._data.extent.axes, discovery.space_order)
        orders[TIME], self._forms = max(discovery.orders), []
        for one in fields:
            noise = {name: one.variables[name].white_noise for name in discovery.variables}
            self._forms.append(weak_forms(one.field, noise, orders, len(fields)))
        self.narrowest = -max(first for _, first in self._forms)
        self.widest = max(len(forms) - 1 - first for forms, first in self._forms)

    def scorer(self, step: int, obstacles: bool) -> WeakFormScorer:
        """Return the scorer so many steps wider than the first that tolerates the noise."""
        forms = [own[np.clip(first + step, 0, len(own) - 1)] for own, first in self._forms]
        fields, perturbed = self._data.fields, self._data.perturbed
        draws = [[draw[k].field for draw in perturbed] for k in range(len(fields))]
        rows = WeakRows(forms, fields, draws, self._in_time, obstacles)
        return WeakFormScorer(self._tokens, self._data, rows, self._tasks)

    def searched(self, step: int, obstacles: bool) -> WeakFormScorer:
        """Return that scorer after a search of the library."""
        return search(self.scorer(step, obstacles), Proposers([_from_library]), _ROUNDS)


def _pilot_search(scales: _Scales) -> tuple[WeakFormScorer, WeakFormScorer]:
    """Return the scorer whose test functions suit the fields, and one with wider ones.

    They keep clear of what was never measured if the equations then fit clearly better, as beside
    an obstacle. They grow while that brings a large error down. Where a misfit stands far above the
    noise, they shrink while that finds a closer equation, since narrow ones tell more terms apart.
    """
    best, step, obstacles = scales.searched(0, False), 0, False
    excess = best.excess(best.leader)
    if excess > AS_NOISE and any(one.never_measured.any() for one in best.data.fields):
        clear = scales.searched(0, True)
        obstacles = clear.excess(clear.leader) < _CLOSER * excess
        best = clear if obstacles else best
    while best.blur > _CLOSE and step < scales.widest:
        if (wider := scales.searched(step + 1, obstacles)).blur >= _CLOSER * best.blur:
            break
        best, step = wider, step + 1
    witness = scales.scorer(step + _STRIDE, obstacles)
    judges = best, witness

    def misfit(scorer: WeakFormScorer) -> float:
        return max(judge.excess(scorer.leader) for judge in judges)

    while step > scales.narrowest and misfit(best) > AS_NOISE:
        narrower = scales.searched(step := step - _STRIDE, obstacles)
        best = narrower if misfit(narrower) < _CLOSER * misfit(best) else best
    return best, witness


def _from_library(scorer: WeakFormScorer, number: int) -> list[FieldProposal]:
    """Return the best subsets of the library for each equation."""

    def regress(index: int) -> list[Relation]:
        return scorer.validators[index].best_subsets(scorer.leads[index])

    scorer.tasks("Evaluating terms", scorer.column, scorer.products)
    found = scorer.tasks("Regressing", regress, range(len(scorer.leads)))
    return [FieldProposal(index, one) for index, relations in enumerate(found) for one in relations]


def _without_the_leader(scorer: WeakFormScorer, number: int) -> list[FieldProposal]:
    """Return the best subsets that share no term with the leader, which hides them otherwise."""
    return [
        FieldProposal(index, relation)
        for index, leader in enumerate(scorer.leader)
        for relation in scorer.validators[index].best_subsets([leader.lead], leader.shapes)
    ]


def _evolved(runs: Sequence[Evolved], scorer: WeakFormScorer, number: int) -> list[FieldProposal]:
    """Return the equations that the evolution met, where the scorer's tokens can spell them."""
    return [
        FieldProposal(index, relation)
        for run in runs
        for index, relations in enumerate(run.met)
        for relation in relations
        if _is_plain(scorer.tokens, index, relation)
    ]


def _entered(candidates: Candidates, scorer: WeakFormScorer, number: int) -> list[FieldProposal]:
    """Return the user's candidates."""
    discovery, proposals = scorer.discovery, []
    for index, rate in enumerate(discovery.rates):
        for tree in candidates.get(rate, ()):
            law = with_plain_constants(tree, discovery.variables_in(tree)) or ()
            proposals.append(FieldProposal(index, Relation(named(rate), law, 1.0), entered=True))
    return proposals


def _features(discovery: Discovery, weak: WeakFormScorer, seed: int) -> repeats.MakeFeatures:
    """Return the maker of the evolution's columns.

    They follow `discover.derivatives` and `discover.smoothing`. Point by point, they are those of
    the first experiment.
    """
    (derivatives, smoothing, _, _), fields = discovery.differentiation, weak.data.fields
    rows, budget = len(weak.rows), _WORK / _points(fields)
    known = [*weak.products, *(lead for leads in weak.leads for lead in leads)]
    if (derivatives, smoothing) == _DIFFERENTIATION[:2]:
        return lambda: Features(weak.column, rows, budget, known)
    if derivatives == "weak":
        each = [smoothed(discovery, one.completed, seed) for one in fields]
        column = weak.rows.columns([TokenValues(discovery, x, 1 / len(each)) for x in each])
        return lambda: Features(column, rows, budget + len(known))
    signals = TokenValues(discovery, smoothed(discovery, fields[0].completed, seed))
    return lambda: pointwise(signals, seed)


def _is_plain(tokens: Tokens, index: int, relation: Relation) -> bool:
    """Whether the default method's evolution could have made a relation."""
    lead, *others = relation.products
    allowed = (
        tokens.admits(product) and tokens.may_join(product, lead, index) for product in others
    )
    return tokens.may_lead(lead, index) and all(allowed)
