"""Whether the data determine the best candidate, and if not, why not."""

from collections.abc import Iterator, Sequence

import numpy as np

from hode.core.analysis.adequacy import Verdict, signs_of_misfit, verdict_on_misfit
from hode.core.analysis.identifiability import unidentifiable_directions
from hode.core.analysis.optimum import as_good_as_zero, promised_gain
from hode.core.analysis.standard_errors import FREE, per_experiment_errors, standard_errors
from hode.core.expression.text import to_text
from hode.core.expression.tree import names
from hode.core.inference.problem import Problem
from hode.core.laws.terms import Term, all_terms, is_timed, spell
from hode.core.search.equivalence import Equivalence
from hode.core.search.misfit import CLEAR
from hode.core.search.population import PopulationRefit
from hode.core.search.ranking import Finalist, Ranking, is_elaborate, laws_text
from hode.core.search.refit import Refit

CLEAR_WIN = 0.95  # of the weight
# A true law fits far better once its last term is in place. An approximation improves step by step.
_CLEAR_LEAD = 30.0
_RIVAL = 0.01  # of the weight: worth mentioning
# A rival that the data cannot tell from the winner: its least weight, the nats by which it may fit
# worse, and the relative difference around the record from which it is another answer.
_PLAUSIBLE, _AS_CLOSE, _OTHERWISE = 1e-3, 2.0, 0.25
PINNED = 0.35  # a standard error, as a share of the value: its sign is then all but sure
_BEYOND_A_NETWORK = 25  # measurements: through fewer, a network can pass whatever they are
_SPARE_MEASUREMENTS = 4  # beyond the fitted numbers, without which no fit can be judged
_TANGLED = (
    2.0  # times itself: the error of a spread that is needed, and so one of several that would do
)
_NAMED = 5  # experiments in a sentence
AS_LIKELY = 3.0  # nats
_NOT_REACHED = (
    "The fit stopped short of its optimum, so its values and residuals say nothing certain about "
    "the equations or the data. Try other guesses, or smooth any switch in the equations."
)


def judge(
    problem: Problem,
    ranking: Ranking,
    network_misses: np.ndarray | None,
    other_optima: Sequence[Finalist] = (),
) -> Verdict:
    """Return the verdict on the winner of a ranking.

    `other_optima` are fits of the winner's own structure from other starts.
    """
    winner = ranking.finalists[0]
    spare = problem.record.counts.sum() - winner.refit.parameters.per_experiment.size
    network_misses = network_misses if spare >= _BEYOND_A_NETWORK else None
    misfits = list(signs_of_misfit(problem, winner.checked, ranking.diagnosis, network_misses))
    errors = standard_errors(problem, ranking)
    zeros = _near_zero(problem, winner, errors)
    doubts = [
        *_rivals(problem, ranking),
        *_undecided(problem, ranking),
        *_under_other_noise(problem, ranking),
        *_approximation(ranking),
        *_left_out(ranking),
        *_loose_values(problem, winner, errors, zeros),
        *(_loose_population if problem.model.effects else _loose_per_experiment_values)(
            problem, ranking
        ),
        *_other_optimum(problem, ranking, other_optima),
    ]
    if promised_gain(problem, winner.refit) > AS_LIKELY * ranking.variance_inflation:
        useless = verdict_on_misfit(problem, winner.checked, [])
        return Verdict(useless.label if useless else "ambiguous", [_NOT_REACHED])
    if inexact := verdict_on_misfit(problem, winner.checked, misfits):
        return Verdict(
            inexact.label, [*inexact.reasons, *_missing_state(problem, ranking), *doubts]
        )
    if doubts:
        return Verdict("ambiguous", doubts)
    wins = "One structure clearly wins among those tried. " if problem.model.unknowns else ""
    pinned = "The residuals look like noise, and the data pin down every estimated value."
    slight = "{} may be zero, and hardly matters within its error."
    remarks = (slight.format(problem.model.shared[index].name) for index in zeros)
    return Verdict("determined", [wins + pinned, *remarks])


def _missing_state(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a hint if a misfit has a memory, or if only terms in the time could follow the data."""
    presumed = any(unknown.vocabulary.autonomous for unknown in problem.model.unknowns)
    timed = presumed and is_timed(ranking.finalists[0].refit.candidate)
    if timed or ranking.diagnosis.memory > CLEAR:
        sign = "The equations need the time" if timed else "The misfit depends on the past"
        yield (
            f"{sign}, which a further state that was not measured would explain. "
            "`discover.hidden`, or a state whose equation is an unknown, looks for one."
        )


def _rivals(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a doubt if other structures hold much of the weight, and the terms that all share."""
    if ranking.weights[0] >= CLEAR_WIN:
        if ranking.neutral_weight < CLEAR_WIN:
            yield (
                "This structure leads only if coefficients of 1 and -1 are favoured. With free "
                f"coefficients it holds {ranking.neutral_weight:.0%} of the weight."
            )
        return
    count = max(int(np.sum(ranking.weights >= _RIVAL)), 2)
    others = "1 other structure explains" if count == 2 else f"{count - 1} other structures explain"
    yield f"{others} the data about as well; the best holds {ranking.weights[0]:.0%} of the weight."
    good = [finalist.refit.candidate for finalist in ranking.finalists[:count]]
    for k, unknown in enumerate(problem.model.unknowns):
        shared = [t for t in good[0][k] if all(any(_same(t, o) for o in c[k]) for c in good)]
        if shared:
            bare = (spell([t._replace(coefficient=1.0)], unknown.arguments) for t in shared)
            terms = ", ".join(to_text(term, 3) if names(term) else "a constant" for term in bare)
            yield f"They all have these terms in {unknown.name}: {terms}."


def _undecided(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a doubt if only the prior sets back a rival that behaves otherwise off the record.

    A state that passes once through its range traces one curve, and many laws follow one curve.
    """
    winner, *rivals = (finalist.refit for finalist in ranking.finalists)
    limit = winner.evidence.data_cost + _AS_CLOSE * ranking.variance_inflation
    pairs = zip(rivals, ranking.weights[1:], strict=True)
    close = [
        one
        for one, weight in pairs
        if weight >= _PLAUSIBLE
        and one.evidence.data_cost < limit
        and not _retraces(problem, one, winner)
    ]
    if ranking.weights[0] < CLEAR_WIN or not close:
        return
    around = Equivalence(problem, winner)
    if rival := next((one for one in close if around.difference(one, winner) > _OTHERWISE), None):
        text = laws_text(problem, rival.candidate)
        yield f"{text} fits as well, and behaves otherwise just beyond the range of the data."


def _retraces(problem: Problem, rival: Refit, winner: Refit) -> bool:
    """Whether only the rival holds the time, against presumption. Every curve has such a law."""
    presumed = all(unknown.vocabulary.autonomous for unknown in problem.model.unknowns)
    return presumed and is_timed(rival.candidate) and not is_timed(winner.candidate)


def _under_other_noise(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a doubt if a rival leads once the data count for as little as the errors assume.

    Further terms can absorb noise that drifts, and the residuals then look independent.
    """
    refits = [finalist.refit for finalist in ranking.finalists]
    best = min(refits, key=lambda one: one.evidence.score(ranking.variance_inflation))
    if ranking.weights[0] >= CLEAR_WIN and best.structure != refits[0].structure:
        text = laws_text(problem, best.candidate)
        yield f"The kind of noise is in doubt, and with allowance for that, {text} comes first."


def _same(term: Term, other: Term) -> bool:
    """Whether two terms have one shape, and about the same constants inside it."""
    return term.shape == other.shape and np.allclose(term.numbers[1:], other.numbers[1:], PINNED, 0)


def _approximation(ranking: Ranking) -> Iterator[str]:
    """Yield a doubt if the winner is long, and shorter candidates fit almost as closely."""
    if is_elaborate(ranking.finalists[0].refit) and ranking.lead < _CLEAR_LEAD:
        yield (
            "The best equation is long, and shorter ones fit almost as closely, so it may only "
            "approximate a law that the search did not find."
        )


def _left_out(ranking: Ranking) -> Iterator[str]:
    """Yield a doubt if the time ran out, or a law that was too long to refit promised to win."""
    if ranking.timed_out:
        yield "The time limit ended the search, so this is only the best equation so far."
    if ranking.outgrown:
        yield "A law that is too long to be refitted promised to explain the data better."


def value_sizes(problem: Problem, refit: Refit) -> np.ndarray:
    """Return the size that the standard error of each common number is compared with."""
    values = refit.parameters
    typical = problem.typical_sizes(refit.fit, 0 * values.law)
    return np.maximum(np.abs(values.common), typical.common)


def _on_a_bound(problem: Problem, winner: Finalist) -> np.ndarray:
    """Return which shared estimates sit on a bound."""
    values, sizes = winner.refit.parameters, value_sizes(problem, winner.refit)
    lower, upper = (bound.shared for bound in problem.space.bounds(0))
    room = np.minimum(values.shared - lower, upper - values.shared)
    return room <= 1e-9 * sizes[: len(room)]


def _near_zero(problem: Problem, winner: Finalist, errors: np.ndarray) -> list[int]:
    """Return the shared estimates that are loose or on a bound only because they are about zero."""
    bound = _on_a_bound(problem, winner)
    loose = (errors > PINNED * value_sizes(problem, winner.refit))[: len(bound)]
    suspects = np.flatnonzero(bound | loose).tolist()
    return [i for i in suspects if as_good_as_zero(problem, winner, i, errors[i])]


def _loose_values(
    problem: Problem, winner: Finalist, errors: np.ndarray, zeros: list[int]
) -> Iterator[str]:
    """Yield doubts about common numbers but `zeros`: on a bound, free, loose, or too many."""
    model, parameters = problem.model, winner.refit.parameters
    labels, sizes = [e.name for e in model.shared], value_sizes(problem, winner.refit)
    for i in np.setdiff1d(np.flatnonzero(_on_a_bound(problem, winner)), zeros).astype(int):
        yield f"{labels[i]} sits on its bound, {parameters.shared[i]:.6g}."
    for term in all_terms(winner.refit.candidate):
        text = to_text(spell([term], model.argument_names), 3)
        labels += [f"the coefficient of {text}"] + [f"a constant in {text}"] * len(term.numbers[1:])
    if np.isinf(errors).any():
        yield from unidentifiable_directions(problem, winner, labels, FREE)
    loose = np.isfinite(errors) & (errors > PINNED * sizes)
    loose[zeros] = False
    if loose.any():
        listed = "; ".join(f"{labels[i]} (± {errors[i]:.2g})" for i in np.flatnonzero(loose))
        yield f"The data only loosely fix {listed}."
    spreads = np.count_nonzero(winner.refit.fit.spreads)
    count = problem.record.counts.sum()
    fitted = len(errors) + (spreads if model.effects else parameters.per_experiment.size)
    if count < fitted + _SPARE_MEASUREMENTS:
        yield f"{count} measurements are too few to test {fitted} fitted numbers."


def _loose_per_experiment_values(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield doubts about per-experiment values: on a bound, unidentifiable, or loose."""
    winner, labels = ranking.finalists[0].refit, [one.name for one in problem.record.experiments]

    def among(which: np.ndarray) -> str:
        listed = ", ".join(labels[i] for i in np.flatnonzero(which)[:_NAMED])
        more = ", ..." if which.sum() > _NAMED else ""
        return f"in {which.sum()} of {len(labels)} experiments ({listed}{more})"

    columns = (
        problem.model.per_experiment,
        winner.parameters.per_experiment,
        winner.evidence.per_experiment.widths,
        per_experiment_errors(problem, ranking),
    )
    for estimate, values, widths, errors in zip(*columns, strict=True):
        sizes = np.maximum(widths, np.abs(values))
        bound = np.minimum(values - estimate.lower, estimate.upper - values) <= 1e-9 * sizes
        if bound.any():
            yield f"{estimate.name} sits on a bound {among(bound)}."
        if (free := np.isinf(errors)).any():
            yield f"The data leave {estimate.name} free {among(free)}."
        if (loose := ~free & ~bound & (errors > PINNED * sizes)).any():
            yield f"The data only loosely fix {estimate.name} {among(loose)}."


def _loose_population(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a doubt about each spread that the data cannot tell from the others or from noise."""
    winner = ranking.finalists[0].refit
    errors = (
        winner.errors.of_sd if isinstance(winner, PopulationRefit) else 0 * winner.fit.effect_sd
    )
    for effect, sd, error in zip(problem.model.effects, winner.fit.effect_sd, errors, strict=True):
        if error > _TANGLED * sd > 0:
            yield f"The data do not tell how much of the spread between subjects is in {effect.of}."


def _other_optimum(problem: Problem, ranking: Ranking, others: Sequence[Finalist]) -> Iterator[str]:
    """Yield a doubt with the values of another optimum that is as likely and lies far away."""
    winner = ranking.finalists[0].refit
    evidence, best = winner.evidence, winner.parameters
    common = standard_errors(problem, ranking) + 1e-4 * evidence.widths
    per_experiment = per_experiment_errors(problem, ranking) + 1e-4 * evidence.per_experiment.widths
    errors = best.with_common(common)._replace(per_experiment=per_experiment)
    for other in others:
        behind = other.refit.evidence.data_cost - evidence.data_cost
        values = other.refit.parameters.estimates
        differing = np.flatnonzero(np.abs(values - best.estimates) > 3 * errors.estimates)
        differing = differing[differing < len(best.shared)] if problem.model.effects else differing
        if behind / ranking.variance_inflation < AS_LIKELY and len(differing):
            labels, shown = problem.space.labels, differing[: len(best.shared) + _NAMED]
            listed = ", ".join(f"{labels[i]} = {values[i]:.4g}" for i in shown)
            better = " or better" if behind < -AS_LIKELY else ""
            yield f"Quite different values fit as well{better}: {listed}."
            return
