"""A search through the grammar for one law, by edits of the best laws so far.

With little noise, a long approximation outscores everything but the truth, and the truth is seldom
one edit from it. So the search also goes on from the laws that would lead if there were more noise.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from hode.core.laws.library import Productions
from hode.core.laws.terms import Law, Shape, arguments_of, count_numbers
from hode.core.propose.edit_screening import EditScreening
from hode.core.propose.regression import Regression, tune

# Further noise, under which the laws take turns to be edited. Beside none, it lies so far from what
# the best seed leaves to the whole target, on a logarithmic scale.
_NOISES = (0.35, 0.7, 0.1)
_MARGIN = 4.0  # nats behind the best, up to which an edit is tuned
_PROGRESS = 1.0  # nats
# A law that takes more nats to describe may only approximate a shorter one. For each further nat,
# one more law is edited in vain, if the data are precise enough to tell. The patience grows from
# nothing to that between so many nats that the best law explains.
_PLAIN_LAW, _PRECISE = 20.0, (200.0, 550.0)
# No approximation leaves so small a share of the negligible squares. Such a law can only be spelt
# more briefly, which takes this share of the patience.
_IDENTITY, _RESPELLING = 1e-4, 0.15
_AFFORDABLE = 500  # points, beyond which the patience falls in proportion
_MOST_POINTS = 20_000  # beyond these, the values of all edits would take gigabytes
_MOST_EDITED = 45
_MOST_NUMBERS = 14
_MOST_STARTS = 2  # of one shape
_BREADTHS = (2, 6)  # edits of each kind: without patience, and with it
_MOST_ARGUMENTS = 5  # those of the best laws: the work must not grow with the size of a system


class _Scored(NamedTuple):
    """A law, with the sum of squares that it leaves and the length of its own description."""

    law: Law
    squares: float
    cost: float


def searched(regression: Regression, seeds: Iterable[Law]) -> list[Law]:
    """Return the tuned `seeds` and the laws that edits lead to, one of each shape, best first."""
    found: dict[tuple[Shape, ...], _Scored] = {}
    seeds = [(), *filter(regression.keeps_rules, seeds)]
    least, most = (
        regression.squares(x) + regression.negligible
        for x in (min(seeds, key=regression.length), ())
    )
    floors = np.array([0.0, *(least * (most / least) ** np.array(_NOISES))])
    shortest = np.full(len(floors), np.inf)

    def lengths(one: _Scored) -> np.ndarray:
        return regression.fitness(one.squares + floors) + one.cost

    def keep(one: Law) -> None:
        new = _Scored(one, regression.squares(one), regression.law_cost(one))
        old = found.setdefault(_shapes(one), new)
        found[_shapes(one)] = min(old, new, key=lambda scored: scored.squares)
        np.minimum(shortest, lengths(new), out=shortest)

    def ranked(floor: float = 0.0) -> list[Law]:
        laws, squares, costs = zip(*found.values(), strict=True)
        totals = regression.fitness(np.add(squares, floor)) + costs
        return [laws[i] for i in np.argsort(totals, kind="stable") if np.isfinite(totals[i])]

    def is_promising(edit: _Scored, elaborate: float) -> bool:
        shapes = _shapes(edit.law)
        if tried[shapes] >= _MOST_STARTS or count_numbers(edit.law) > _MOST_NUMBERS:
            return False
        if shapes in found and lengths(edit)[0] > lengths(found[shapes])[0] - _MARGIN:
            return False
        return edit.cost < elaborate or bool(np.any(lengths(edit) < shortest + _MARGIN))

    for seed in seeds:
        keep(seed)
    if len(regression.values) > _MOST_POINTS:
        return ranked()
    screening = EditScreening(regression, _productions(regression, ranked()))
    edited: set[tuple[Shape, ...]] = set()
    tried: Counter[tuple[Shape, ...]] = Counter()
    idle = 0
    for floor in islice(cycle(floors), _MOST_EDITED):
        before, waiting = shortest[0], (one for one in ranked(floor) if _shapes(one) not in edited)
        best = found[_shapes(ranked()[0])]
        patience = _patience(regression, best)
        if idle > patience:  # the best itself may yet lose a factor
            waiting = (one for one in [best.law] if _shapes(one) not in edited)
        if (parent := next(waiting, None)) is None:
            break
        edited.add(_shapes(parent))
        # A prediction is only linear. Any law shorter than an elaborate one may tune to the truth.
        elaborate = best.cost if patience else 0.0
        for edit, squares in screening.edits(parent, floor, _BREADTHS[patience > 0]):
            if is_promising(_Scored(edit, squares, regression.law_cost(edit)), elaborate):
                tried[_shapes(edit)] += 1
                keep(tune(regression, edit) or ())
        idle = 0 if shortest[0] < before - _PROGRESS else idle + 1
    return ranked()


def _patience(regression: Regression, best: _Scored) -> int:
    """Return how many laws may be edited without progress, given the best so far."""
    gain = regression.fitness(regression.squares(())) - regression.fitness(best.squares)
    precise = np.interp(gain, _PRECISE, [0, 1])
    if best.squares < _IDENTITY * regression.negligible:
        precise = min(precise, _RESPELLING)
    affordable = min(_AFFORDABLE / len(regression.values), 1.0)
    return int(max(best.cost - _PLAIN_LAW, 0) * precise * affordable)


def _productions(regression: Regression, ranked: list[Law]) -> Productions:
    """Return the productions in the arguments that the best laws hold first."""
    used = (name for law in ranked for one in law for name in arguments_of(one.shape))
    needed = (name for group in regression.vocabulary.zeros for name in group)
    chosen = list(dict.fromkeys([*needed, *used, *regression.arguments]))[:_MOST_ARGUMENTS]
    arguments = {name: x for name, x in regression.arguments.items() if name in chosen}
    return Productions(arguments, len(regression.values), regression.vocabulary)


def _shapes(one: Law) -> tuple[Shape, ...]:
    """Return the shapes of a law's terms."""
    return tuple([term.shape for term in one])
