"""From the scored equations of a field to findings."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from hode.core.analysis.adequacy import Verdict
from hode.core.analysis.estimates import describe_coefficients, numbers_by_name
from hode.core.analysis.field_verdict import distinct, judge_field
from hode.core.analysis.fronts import describe_system
from hode.core.config.discovery import Discovery
from hode.core.expression.text import readable, to_text
from hode.core.expression.tree import substitute
from hode.core.findings.estimates import Covariance
from hode.core.findings.fit import Findings
from hode.core.findings.systems import RankedSystem, Scores
from hode.core.laws.explicit import token_order
from hode.core.laws.relations import Relation, System, system_error
from hode.core.laws.terms import Term, spell
from hode.core.search.ranking import MOST_ALTERNATIVES
from hode.core.search.weak_form_scorer import WeakFormScorer


class FieldRanking:
    """The candidates for each equation of a field, and the likeliest systems of them."""

    def __init__(self, scorer: WeakFormScorer, witness: WeakFormScorer) -> None:
        """The `witness` has wider test functions, which show a misfit that noise would hide."""
        self.scorer, self.discovery = scorer, scorer.discovery
        self.ranked = [scorer.ranked(index) for index in range(len(scorer.validators))]
        self.rivals = [distinct(self.discovery, ranked) for ranked in self.ranked]
        self.best = [ranked[0] for ranked in self.ranked]
        self.systems = self._weighed()  # with their weights
        self.winner, weight = self.systems[0]
        self.verdict = judge_field(scorer, witness, self.rivals, weight)

    def is_entered(self, system: System) -> bool:
        """Whether some equation of a system is one of the user's candidates."""
        pairs = zip(system, self.scorer.validators, strict=True)
        return any(relation.shapes in validator.entered for relation, validator in pairs)

    def _weighed(self) -> list[tuple[System, float]]:
        """Return the likeliest systems, whose equations are independent, and then the user's."""
        systems: list[tuple[System, float]] = [((), 1.0)]
        weights = [softmax([-one.score for one in rivals]).tolist() for rivals in self.rivals]
        for rivals, shares in zip(self.rivals, weights, strict=True):
            pairs = list(zip(rivals, shares, strict=True))[: MOST_ALTERNATIVES + 1]
            systems = [((*system, c.relation), w * v) for system, w in systems for c, v in pairs]
            systems = sorted(systems, key=lambda pair: -pair[1])[: MOST_ALTERNATIVES + 1]
        (winner, weight), listed = systems[0], [system for system, _ in systems]
        for index, validator in enumerate(self.scorer.validators):
            share = dict(zip((c.relation for c in self.rivals[index]), weights[index], strict=True))
            for relation in (c.relation for c in self.ranked[index]):
                system = (*winner[:index], relation, *winner[index + 1 :])
                if relation.shapes in validator.entered and system not in listed:
                    systems.append((system, weight * share.get(relation, 0.0) / weights[index][0]))
        return sorted(systems, key=lambda pair: -pair[1])


def conclude_field(ranking: FieldRanking, reported: System, verdict: Verdict) -> Findings:
    """Return the findings that report one system, with the ranking's others as alternatives."""
    weight, alternatives = 0.0, []
    for system, share in ranking.systems:
        if [one.shapes for one in system] == [one.shapes for one in reported]:
            weight += share
        else:
            scores = Scores(residual=system_error(system))
            fields = _system(ranking, system)
            alternatives.append(RankedSystem(**fields, weight=share, scores=scores))
    return Findings(
        **_system(ranking, reported),
        parameters={},
        initial={},
        verdict=verdict.label,
        reasons=tuple(verdict.reasons),
        notes=tuple(_notes(ranking)),
        weight=weight,
        alternatives=tuple(alternatives),
        conserved=(),
        scores=Scores(residual=system_error(ranking.winner)),
    )


def field_coefficients(ranking: FieldRanking) -> dict[str, Any]:
    """Return the fields of the findings with the winner's numbers and their covariance.

    A known coefficient has the error that it would have if it were fitted.
    """
    discovery, scorer, errors = ranking.discovery, ranking.scorer, []
    for relation in ranking.winner:
        own = iter(np.sqrt(np.diag(scorer.covariance(relation))).tolist())
        for term in relation.law:
            first, *inner = islice(own, len(term.numbers))
            errors += [scorer.if_fitted(relation, term)[1] if term.unit else first, *inner]
    laws = {_lead(discovery, relation): relation.law for relation in ranking.winner}
    order, tokens = token_order(discovery), dict(discovery.user_tokens)
    coefficients = describe_coefficients(laws, errors, order, tokens, ())
    names = tuple(numbers_by_name(coefficients))
    matrix = block_diag(*(scorer.covariance(relation) for relation in ranking.winner))
    covariances = Covariance(names=names, matrix=matrix.tolist())
    return {"coefficients": coefficients, "covariances": covariances}


def _lead(discovery: Discovery, relation: Relation) -> str:
    """Return the text of the term that the others are regressed against."""
    return to_text(spell([Term(1.0, relation.lead)], token_order(discovery)))


def _system(ranking: FieldRanking, system: System) -> dict[str, Any]:
    """Return the fields of a system, with each relation as a law for its leading term."""
    discovery = ranking.discovery
    order, tokens = token_order(discovery), dict(discovery.user_tokens)
    laws = {_lead(discovery, r): substitute(spell(r.law, order), tokens) for r in system}
    entered = ranking.is_entered(system) or None
    return describe_system(discovery, system) | {"laws": laws, "entered": entered}


def _notes(ranking: FieldRanking) -> Iterator[str]:
    """Yield notes on an equation that runs backward, and on candidates that the ranking lacks."""
    scorer = ranking.scorer
    for variable, relation in zip(ranking.discovery.variables, ranking.winner, strict=True):
        if not scorer.is_well_posed(relation) and scorer.is_well_posed(relation, backward=True):
            yield (
                f"The equation of {variable} is well posed only backward in time, and no equation "
                "that is well posed forward fits as well."
            )
    for validator, ranked in zip(ranking.scorer.validators, ranking.ranked, strict=True):
        scored = {candidate.relation.shapes for candidate in ranked}
        for relation in (r for shapes, r in validator.entered.items() if shapes not in scored):
            text = readable(spell(relation.law, token_order(ranking.discovery)), 3)
            yield f"Your candidate {text} is not ranked: it is undefined or zero in this field."
