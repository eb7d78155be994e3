"""Which edits of a law are worth tuning: all of them are tried at once, by linear regression.

A new term comes with its slopes by its own constants, and so stands for any values near its start.
The terms that stay keep theirs, so that they can make room for it.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hode.core.expression.tree import Name
from hode.core.laws.edits import Stem, brackets, is_redundant, splits, stems, widened
from hode.core.laws.library import Productions
from hode.core.laws.terms import Factor, Law, Term, arguments_of, law, term
from hode.core.propose.regression import Regression

_SLOPES = 2  # of a motif, by its first constants
_NUDGE = 1e-7  # of a constant, for a difference
_TRUSTED = 1.0  # of a term's size: the most that a step along one of its slopes may change it
_DEPENDENT = 1e-20  # of a unit column's square, left outside the span of the others
_LOOKED_AT = 20  # for each edit: the rest are other starts of one shape, or redundant


class Edit(NamedTuple):
    """A law whose numbers are yet to be tuned, with the sum of squares that it promises."""

    law: Law
    squares: float


class EditScreening:
    """The edits of laws, for one regression."""

    def __init__(self, regression: Regression, productions: Productions) -> None:
        self._regression, self._productions = regression, productions
        self._plain = productions.vocabulary.likely(productions.arguments)
        motifs = [(one, grid.alone) for grid in productions.motifs for one in grid.instances()]
        singles = [(), *((Factor(Name(name)),) for name in productions.plain)]
        self._pieces = [*singles, *(factors for factors, _ in motifs)]
        self._alone = np.array([True] * len(singles) + [alone for _, alone in motifs])
        bare = [Term(1.0, factors) for factors in self._pieces]
        self._costs = np.array(list(map(regression.cost, bare)))
        self._constants = np.array([min(len(one.numbers) - 1, _SLOPES) for one in bare])
        self._timeless = np.array([{*arguments_of(one.shape)} <= {*self._plain} for one in bare])
        self._values = np.zeros((1 + _SLOPES, len(bare), len(regression.values)))
        for j, one in enumerate(bare):
            found = self._with_slopes(one)[: 1 + _SLOPES]
            self._values[: len(found), j] = found
        self._products = cache(self._times_pieces)

    @np.errstate(all="ignore")
    def edits(self, parent: Law, floor: float, most: int) -> list[Edit]:
        """Return the most promising edits, if further noise added `floor` to the squares.

        There are at `most` so many that remove as many terms and bring in as many constants.
        """
        return list(self._edits(parent, floor, most))

    def _edits(self, parent: Law, floor: float, most: int) -> Iterator[Edit]:
        """Yield the `edits`."""
        regression, merged = self._regression, list(brackets(parent))
        blocks = [regression.compared(self._with_slopes(one)) for one in parent]
        span, coordinates = np.linalg.qr(np.vstack([regression.target, *blocks]).T)
        owner = np.repeat(np.arange(-1, len(parent)), [1, *map(len, blocks)])
        derived = [stem for one in parent for stem in stems(one)] + [b.factors for _, b in merged]
        offered = list(dict.fromkeys([(), *((Factor(Name(n)),) for n in self._plain), *derived]))
        places, costs, columns = zip(*map(self._products, offered), strict=True)
        stem = np.repeat(np.arange(len(offered)), list(map(len, places)))
        place, cost, inside = np.concatenate(places), np.concatenate(costs), np.hstack(columns)
        inside, outside = (on := inside @ span), inside - on @ span.T
        outside = np.einsum("icr,jcr->ijc", outside, outside)
        constants, own = self._constants[place], list(map(regression.cost, parent))

        def free_of(removed: Sequence[int]) -> np.ndarray:
            """Return an orthonormal basis of what the other terms cannot fit, within the span."""
            kept = coordinates[:, ~np.isin(owner, [-1, *removed])]
            kept = kept / np.maximum(np.linalg.norm(kept, axis=0), 1e-300)
            basis, singular, _ = np.linalg.svd(kept)
            return basis[:, np.sum(singular > 1e-10) :]

        # One or two terms are replaced, or none, or all but one, or all.
        for count in (n for n in range(len(parent) + 1) if min(n, len(parent) - n + 1) <= 2):
            options = list(combinations(range(len(parent)), count))
            squares = np.empty((len(options), len(place)))
            for row, removed in enumerate(options):
                free = free_of(removed)
                target = coordinates[:, 0] @ free
                squares[row] = _left(inside @ free, outside, target)
                if count and count < len(parent):
                    yield Edit(_replaced(parent, removed), float(target @ target))
            saved = np.array([sum(own[i] for i in removed) for removed in options])
            lengths = regression.fitness(squares + floor) + cost - saved[:, None]
            for kind in range(1 + _SLOPES):
                of_kind = np.where(constants == kind, lengths, np.inf).ravel()
                looked_at = min(_LOOKED_AT * most, len(of_kind))
                best = np.argpartition(of_kind, looked_at - 1)[:looked_at]
                best, found = best[np.argsort(of_kind[best], kind="stable")], dict[tuple, Edit]()
                for row, j in (divmod(i, len(place)) for i in best[np.isfinite(of_kind[best])]):
                    if len(found) == most:
                        break
                    new = term(offered[stem[j]] + self._pieces[place[j]])
                    if (row, new.shape) not in found and self._allows(new, parent, options[row]):
                        edited = _replaced(parent, options[row], new)
                        found[row, new.shape] = Edit(edited, squares[row, j])
                yield from found.values()
        yield from self._splittings(parent, blocks)[:most]
        free = span @ free_of(())
        yield from self._widenings(parent, span, free, regression.target @ free)[:most]

    def _splittings(self, parent: Law, blocks: list[np.ndarray]) -> list[Edit]:
        """Return the edits that part a term in two, the most promising first."""
        regression, found = self._regression, []
        for i, one in enumerate(parent):
            for pair in filter(regression.keeps_rules, splits(one)):
                new = [regression.compared(self._with_slopes(part)) for part in pair]
                basis = np.linalg.qr(np.vstack([*blocks[:i], *blocks[i + 1 :], *new]).T)[0]
                left = regression.target - basis @ (regression.target @ basis)
                found.append(Edit(_replaced(parent, (i,), *pair), float(left @ left)))
        return sorted(found, key=lambda edit: edit.squares)

    def _widenings(
        self, parent: Law, span: np.ndarray, free: np.ndarray, target: np.ndarray
    ) -> list[Edit]:
        """Return the most promising edits that add a summand inside a function."""
        regression, found = self._regression, []
        for i, one in enumerate(parent):
            for new in widened(one, self._plain, regression.arguments):
                change = regression.compared(regression.at_points(new) - regression.at_points(one))
                beyond, along = change - span @ (change @ span), change @ free
                squares = target @ target - (along @ target) ** 2 / np.sum(
                    np.r_[beyond, along] ** 2
                )
                if np.isfinite(squares) and self._allows(new, parent, (i,)):
                    found.append(Edit(_replaced(parent, (i,), new), max(float(squares), 0.0)))
        return sorted(found, key=lambda edit: edit.squares)

    def _allows(self, new: Term, parent: Law, removed: Sequence[int]) -> bool:
        """Whether a term is in its shortest spelling, keeps to the user's rules, and is new."""
        if any(new.shape == parent[i].shape for i in removed) and len(removed) == 1:
            return False
        repeats = len(new.numbers) == 1 and any(new.shape == one.shape for one in parent)
        return not (repeats or is_redundant(new.shape)) and self._productions.allows(new)

    def _times_pieces(self, stem: Stem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pieces that go with a stem, what each product costs, and its unit columns.

        The columns are (the term and its slopes, pieces, rows).
        """
        regression, plain = self._regression, all(isinstance(f.form, Name) for f in stem)
        usable = self._alone if plain else np.ones(len(self._pieces), bool)
        places = np.flatnonzero(usable & (self._timeless | (plain and len(stem) < 2)))
        own, *slopes = self._with_slopes(Term(1.0, stem))
        values, used = self._values[:, places] * own, self._constants[places]
        for k, slope in enumerate(slopes[:_SLOPES]):  # in the places that the piece leaves
            spare = np.flatnonzero(used + k < _SLOPES)
            values[1 + used[spare] + k, spare] = self._values[0, places[spare]] * slope
        columns = regression.compared(values)
        norms = np.linalg.norm(columns, axis=2, keepdims=True)
        columns = np.nan_to_num(columns / norms, posinf=0, neginf=0)
        extra = regression.cost(Term(1.0, stem)) - regression.cost(Term(1.0, ()))
        return places, self._costs[places] + extra, columns

    @np.errstate(all="ignore")
    def _with_slopes(self, one: Term) -> np.ndarray:
        """Return a term's values at the points, then its changes with each inner constant."""
        at_points, numbers = self._regression.at_points, np.array([1.0, *one.numbers[1:]])
        steps = np.diag(_NUDGE * np.where(numbers == 0, 1.0, numbers))[1:]
        values = np.array(
            [at_points(one.with_numbers(iter(x))) for x in (numbers, *numbers + steps)]
        )
        values[1:] -= values[0]
        return np.where(np.isfinite(values), values, 0.0)


def _left(inside: np.ndarray, outside: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the sum of squares that each term leaves, after a trusted step along its slopes.

    `inside` has the coordinates of the term and of its two slopes in the space of the target.
    `outside` has the inner products of the rest of them.
    """
    gram, along = outside + np.einsum("icm,jcm->ijc", inside, inside), inside @ target
    (aa, ab, ac), (_, bb, bc), cc = gram[0] + [[_DEPENDENT], [0], [0]], gram[1], gram[2, 2]
    # Gaussian elimination of the term itself, and then of its first slope.
    b, c = along[1] - ab / aa * along[0], along[2] - ac / aa * along[0]
    bb, bc, cc = bb - ab**2 / aa, bc - ab * ac / aa, cc - ac**2 / aa
    bb = np.maximum(bb, 0) + _DEPENDENT
    second = (c - bc / bb * b) / (np.maximum(cc - bc**2 / bb, 0) + _DEPENDENT)
    first = (b - bc * second) / bb
    size = (along[0] - ab * first - ac * second) / aa
    reach = np.maximum(np.hypot(first, second) / _TRUSTED, np.abs(size)) + 1e-300
    mix = np.array([np.ones_like(size), first, second])
    mix[1:] *= np.sign(size) / reach
    square = np.einsum("ic,ijc,jc->c", mix, gram, mix) + _DEPENDENT
    gain = np.fmax(np.sum(mix * along, axis=0) ** 2 / square, along[0] ** 2 / aa)
    whole = target @ target
    return np.maximum(whole - gain, 1e-14 * whole)


def _replaced(parent: Law, removed: Sequence[int], *new: Term) -> Law:
    """Return the law with new terms in place of those at some places."""
    return law([*(one for i, one in enumerate(parent) if i not in removed), *new])
