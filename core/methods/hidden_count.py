"""How many hidden states the data call for: one more is tried while a pattern is left."""

from hode.core.analysis.conclusion import Conclusion
from hode.core.laws.terms import is_timed
from hode.core.methods.method import OdeDiscovery
from hode.core.search.misfit import CLEAR
from hode.core.search.ranking import laws_text


def may_lack_a_state(found: OdeDiscovery) -> bool:
    """Whether the winner leaves a pattern, or has drift or the time in place of a further state."""
    ranking, structure = found.ranking, found.scorer.problem.observation.structure
    patterned = ranking.diagnosis.refutes or ranking.diagnosis.pattern > CLEAR
    return patterned or structure.drifts or is_timed(ranking.finalists[0].refit.candidate)


def is_better(larger: OdeDiscovery, smaller: OdeDiscovery) -> bool:
    """Whether the winner with a further state is clearly the more probable one.

    The two may have set other outliers aside, so their likelihoods are compared row for row.
    """
    counts = [one.scorer.problem.record.counts.sum() for one in (larger, smaller)]
    evidences = [one.ranking.finalists[0].refit.evidence for one in (larger, smaller)]
    inflation = larger.scorer.variance_inflation
    ours, theirs = (
        one.score(inflation) + one.data_cost * (min(counts) / count - 1) / inflation
        for one, count in zip(evidences, counts, strict=True)
    )
    return ours < theirs - CLEAR


def with_no_need(conclusion: Conclusion, plain: OdeDiscovery) -> Conclusion:
    """Return the conclusion in doubt, since a system without hidden states does as well."""
    text = laws_text(plain.scorer.problem, plain.ranking.finalists[0].refit.candidate)
    reason = f"The data do not call for a hidden state: {text} explains them as well."
    return conclusion.with_findings(verdict="ambiguous", reasons=(reason,))
