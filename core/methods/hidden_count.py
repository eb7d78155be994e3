"""How many hidden states the data call for: one more is tried while a pattern is left."""

from dataclasses import replace

import numpy as np

from hode.core.analysis.conclusion import Conclusion
from hode.core.laws.terms import is_timed
from hode.core.methods.method import OdeDiscovery
from hode.core.methods.smoothing_proposers import smoothing_proposers
from hode.core.model.latent import latent_states, without_latent
from hode.core.propose.smoothed_series import SmoothedSeries
from hode.core.search.misfit import CLEAR
from hode.core.search.ranking import laws_text
from hode.core.search.trajectory_scorer import TrajectoryScorer

_REPEATED = 0.02  # of its standard deviation: what the others may leave of such a state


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
    return ours < theirs - CLEAR and not _repeats_a_state(larger)


def _repeats_a_state(found: OdeDiscovery) -> bool:
    """Whether a hidden state is only a linear function of the others, all along the record."""
    nodes = found.ranking.finalists[0].refit.fit.nodes
    for state in latent_states(found.scorer.problem.model):
        others = np.vstack([np.delete(nodes, state, axis=0), np.ones(nodes.shape[1])]).T
        others /= np.linalg.norm(others, axis=0) + 1e-300
        left = nodes[state] - others @ np.linalg.lstsq(others, nodes[state])[0]
        if left.std() <= _REPEATED * nodes[state].std():
            return True
    return False


def doubted_if_needless(conclusion: Conclusion, found: OdeDiscovery) -> Conclusion:
    """Return the conclusion in doubt, if a system without the hidden states does as well.

    Proposals are enough to show that. As a rule, none of them comes near.
    """
    tasks, winner, whole = (
        found.scorer.tasks,
        found.ranking.finalists[0].refit,
        found.scorer.problem,
    )
    problem = replace(whole, model=without_latent(whole.model))
    series = SmoothedSeries(replace(found.series.discovery, hidden=()), problem)
    scorer, nothing = TrajectoryScorer(problem, tasks), [()] * len(problem.model.unknowns)
    [propose] = smoothing_proposers(series, nothing, found.seed, tasks).first
    scorer.offer("Without hidden states", propose(scorer, 0))
    rivals = scorer.ranked(1.0)
    if not rivals or winner.evidence.score() < rivals[0].evidence.score() - CLEAR:
        return conclusion
    text = laws_text(problem, rivals[0].candidate)
    reason = f"The data do not call for a hidden state: {text} explains them as well."
    return conclusion.with_findings(verdict="ambiguous", reasons=(reason,))
