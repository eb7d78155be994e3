"""Whether a field determines its best equations, and if not, why not."""

import math
from collections.abc import Iterator, Sequence

from hode.core.analysis.adequacy import USEFUL, Verdict, percent
from hode.core.analysis.verdict import AS_LIKELY, CLEAR_WIN, PINNED
from hode.core.config.discovery import Discovery
from hode.core.expression.text import readable, to_text
from hode.core.expression.tree import Name, names
from hode.core.laws.explicit import token_order
from hode.core.laws.relations import Relation, System
from hode.core.laws.terms import Term, spell
from hode.core.search.cross_validation import FLOOR, ScoredRelation
from hode.core.search.weak_form_scorer import AS_NOISE, BEYOND_NOISE, DROWNED, WeakFormScorer

_UNEXPLAINED = 0.02  # of the lead: a smaller error is put down to the grid and the instrument
_INSIGNIFICANT = 2.0  # nats gained for each further term
_LEAST_PARTS = 2.0  # independent parts of the field for each term
_ELABORATE = 6  # terms, which could mimic most laws unless they fit far better than fewer
_CLEAR_LEAD = 3.0  # times as closely as any shorter equation: what counts as far better
_REFUTED = 4.0  # standard errors between a known coefficient and its estimate
_TWINS_TRIED = 20  # the closest plausible rivals


def distinct(discovery: Discovery, ranked: Sequence[ScoredRelation]) -> list[ScoredRelation]:
    """Return the candidates without those that only add idle terms to a better one.

    A steady field also obeys every derivative of its equation, so higher orders are no rivals.
    """
    highest = math.inf if any(discovery.orders) else _order(discovery, ranked[0])
    kept: list[ScoredRelation] = []
    for rival in (rival for rival in ranked if _order(discovery, rival) <= highest):
        shapes = rival.relation.shapes
        within = (better for better in kept if better.relation.shapes < shapes)
        gains = (
            (b.neg_log_likelihood - rival.neg_log_likelihood) / len(shapes - b.relation.shapes)
            for b in within
        )
        if all(gain > _INSIGNIFICANT for gain in gains):
            kept.append(rival)
    return kept


def _order(discovery: Discovery, candidate: ScoredRelation) -> int:
    """Return the highest order of a derivative in a candidate."""
    return max(map(discovery.with_external.order, _names(candidate.relation)))


def _names(relation: Relation) -> list[str]:
    """Return the names in a relation's terms, with repeats."""
    return [name for shape in relation.shapes for form in shape for name in names(form)]


def judge_field(
    weak: WeakFormScorer,
    witness: WeakFormScorer,
    rivals: Sequence[Sequence[ScoredRelation]],
    weight: float,
) -> Verdict:
    """Return the verdict on the best system of a field.

    `rivals` are ranked for each equation, and `weight` is that of the best system.
    """
    best = tuple(ranked[0].relation for ranked in rivals)
    unexplained, doubts = [], list(_system_doubts(weak, best, weight))
    for index, (variable, ranked) in enumerate(zip(weak.discovery.variables, rivals, strict=True)):
        error, wide = best[index].error, witness.refitted(index, best[index])
        tests = {"held-out parts": (weak, best[index]), "wide averages": (witness, wide)}
        for where, (scorer, relation) in tests.items():
            noise = scorer.noise_share(index, relation)
            if relation.error > max(BEYOND_NOISE * noise, _UNEXPLAINED):
                unexplained.append(
                    f"On {where} of the field, the equation of {variable} is off by "
                    f"{relation.error:.1%}, and the noise explains {noise:.1%}."
                )
                break
        doubts += _refuted(weak, best[index])
        if error > DROWNED and not unexplained:
            doubts.append(
                f"The noise is {error:.0%} of the derivative in the equation of {variable}, "
                "and could hide further terms."
            )
        doubts += _ill_posed(weak, variable, ranked)
        doubts += _twin(weak, witness, index, ranked)
        doubts += _doubts(weak, variable, ranked)
    if unexplained:
        explained = 1 - max(relation.error for relation in best) ** 2
        if explained < USEFUL:
            return Verdict("poor-fit", unexplained + doubts)
        close = f"Of the variation in the derivatives, the equations explain {percent(explained)}."
        return Verdict("approximate", [*unexplained, close, *doubts])
    if doubts:
        return Verdict("ambiguous", doubts)
    wins = "One structure clearly wins among those tried, and predicts held-out parts of the field"
    return Verdict("determined", [f"{wins} as closely as the noise and the grid allow."])


def _system_doubts(weak: WeakFormScorer, best: System, weight: float) -> Iterator[str]:
    """Yield the doubts about the system as a whole: rivals, no coupling in space, faint terms."""
    if weight < CLEAR_WIN:
        share = f"the best holds {weight:.0%} of the weight"
        yield f"Other structures explain the field about as well; {share}."
    used = (name for relation in best for name in _names(relation))
    linked = any(weak.discovery.calculus.in_space(name)[1] for name in used)
    if not linked and max(relation.error for relation in best) > FLOOR:
        yield "No term links neighbouring points, and the noise could hide one that does."
    if faint := weak.faint_terms(best):
        listed = "; ".join(to_text(spell([t], token_order(weak.discovery)), 3) for t in faint)
        yield f"Filtering the noise could have made a term as small as {listed}."


def _refuted(weak: WeakFormScorer, relation: Relation) -> Iterator[str]:
    """Yield a doubt for each known coefficient that the field would give another value."""
    for term in (term for term in relation.law if term.unit):
        fitted, error = weak.if_fitted(relation, term)
        if abs(fitted - term.coefficient) > max(_REFUTED * error, _UNEXPLAINED * abs(fitted)):
            text = to_text(spell([term], token_order(weak.discovery)), 3)
            yield f"The known term {text} would be fitted with a coefficient of {fitted:.3g}."


def _ill_posed(
    weak: WeakFormScorer, variable: str, ranked: Sequence[ScoredRelation]
) -> Iterator[str]:
    """Yield a doubt about an ill-posed equation, unless it clearly is one that runs backward."""
    best = ranked[0]
    if weak.is_well_posed(best.relation):
        return
    near = _CLEAR_LEAD**2 * max(best.relation.error, best.floor)
    parts = (one.relation for one in ranked if one.relation.shapes < best.relation.shapes)
    needless = any(one.error < near and weak.is_well_posed(one) for one in parts)
    if needless or not weak.is_well_posed(best.relation, backward=True):
        yield f"The equation of {variable} is ill posed: ever finer ripples grow ever faster."


def _twin(
    weak: WeakFormScorer, witness: WeakFormScorer, index: int, ranked: Sequence[ScoredRelation]
) -> Iterator[str]:
    """Yield a doubt if the field cannot tell the best equation from a twin.

    A twin is as simple as the best, or has none of its terms, and only noise makes it fit worse.
    The prior must not settle what the field leaves open, as a single wave does.
    """
    best, *others = ranked
    (terms, functions), shapes = _size(weak.discovery, best), {t.shape for t in best.relation.law}

    def is_plausible(rival: ScoredRelation) -> bool:
        longer = 2 if shapes and shapes.isdisjoint(rival.relation.shapes) else 0
        its_terms, its_functions = _size(weak.discovery, rival)
        simple = its_terms <= terms + longer and its_functions <= functions
        return simple and not rival.ruled_out

    def is_noise(rival: Relation) -> bool:
        if rival.error > AS_NOISE * weak.noise_share(index, rival):
            return False
        wide = witness.refitted(index, rival)
        return witness.is_noise(index, wide, best.relation.error, best.floor)

    closest = sorted(filter(is_plausible, others), key=lambda rival: rival.neg_log_likelihood)
    for rival in sorted(closest[:_TWINS_TRIED], key=lambda rival: rival.cost):
        levelled = weak.levelled(index, rival, best.relation)
        as_likely = levelled.neg_log_likelihood < best.neg_log_likelihood + AS_LIKELY
        if as_likely or is_noise(rival.relation):
            text = relation_text(weak.discovery, rival)
            yield f"This field cannot tell its equation from {text}."
            return


def _doubts(weak: WeakFormScorer, variable: str, ranked: Sequence[ScoredRelation]) -> Iterator[str]:
    """Yield the doubts about one equation: loose coefficients, too little data, too many terms."""
    best, order, independent = ranked[0], token_order(weak.discovery), weak.rows.independent
    pairs = zip(best.relation.law, weak.errors(best.relation), strict=True)
    if loose := [t for t, error in pairs if error > PINNED * abs(t.coefficient)]:
        listed = "; ".join(to_text(spell([t], order), 3) for t in loose)
        yield f"The field only loosely fixes {listed}."
    length = len(best.relation.shapes)
    if independent < _LEAST_PARTS * length:
        parts = f"about {independent:.0f} independent parts"
        yield f"The field has {parts}, too few to test the equation of {variable}."
    shorter = [c.relation.error for c in ranked if len(c.relation.shapes) < length]
    clearly_worse = _CLEAR_LEAD * max(best.relation.error, best.floor)
    if length > _ELABORATE and min(shorter, default=1.0) < clearly_worse:
        yield (
            f"The equation of {variable} is long, and shorter ones fit almost as closely, so it "
            "may only approximate a law that the search did not find."
        )


def _size(discovery: Discovery, candidate: ScoredRelation) -> tuple[int, int]:
    """Return a candidate's number of terms, and of functions, coordinates and constants."""
    products, axes = candidate.relation.products, discovery.calculus.axes
    factors = (factor for product in products for factor in product)
    functions = (f for f in factors if not isinstance(f.form, Name) or f.form.name in axes)
    return len(products), sum(1 + len(factor.constants) for factor in functions)


def relation_text(discovery: Discovery, candidate: ScoredRelation) -> str:
    """Return a candidate as a readable equation."""
    sides = [Term(1.0, candidate.relation.lead)], candidate.relation.law
    return " = ".join(readable(spell(side, token_order(discovery)), 4) for side in sides)
