"""The library: the likeliest terms of the grammar, evaluated along a trajectory."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, combinations_with_replacement, compress, groupby
from typing import Any, NamedTuple

import numpy as np

from hode.core.errors import ComputationError
from hode.core.expression.tree import Name
from hode.core.laws.argument_range import ArgumentRange
from hode.core.laws.constraints import denominators, has_operators, keeps_rules
from hode.core.laws.edits import is_redundant
from hode.core.laws.grammar import Grammar
from hode.core.laws.monomials import monomials
from hode.core.laws.motifs import MOTIFS
from hode.core.laws.own_motifs import starts_of
from hode.core.laws.terms import Factor, Shape, Term, arguments_of, term
from hode.core.model.system import TIME, Vocabulary

QUADRATIC, POLYNOMIAL, EVERYTHING = range(3)  # nested tiers, each of which is searched by itself

_MOST_TERMS = 6000
# Nats of a motif, with the choice of its arguments left out, from which only an edit brings it in.
_RARE = 11.0
_COMMON = 4.1  # the same, up to which two motifs without constants are multiplied
_EVERY_FAMILY = Vocabulary()


class Library(NamedTuple):
    """Candidate terms, each with its values, its prior cost in nats and its tier."""

    terms: list[Term]  # with coefficient 1
    shapes: list[Shape]
    values: np.ndarray  # (terms, points)
    costs: np.ndarray
    tiers: np.ndarray


class Grid(NamedTuple):
    """A motif in some arguments, at each start of its constants. The last form has those."""

    forms: Shape
    starts: Sequence[tuple[float, ...]]
    values: np.ndarray  # (starts, points)
    rarity: float = 0.0  # its cost in nats, but for the choice of its arguments
    alone: bool = True  # as in `Motif`

    def instances(self) -> list[tuple[Factor, ...]]:
        """Return the factors at each start."""
        plain = tuple(map(Factor, self.forms[:-1]))
        return (
            [(*plain, Factor(self.forms[-1], one)) for one in self.starts] if self.forms else [()]
        )


class _Entry(NamedTuple):
    """The terms of one shape, not yet evaluated: a monomial times a grid."""

    monomial: tuple[str, ...]
    grid: Grid
    tier: int


class Productions:
    """The monomials and motifs that a vocabulary allows, along one trajectory."""

    def __init__(
        self, arguments: Mapping[str, np.ndarray], points: int, vocabulary: Vocabulary
    ) -> None:
        self.arguments, self.vocabulary, self._ones = arguments, vocabulary, np.ones(points)
        self.grammar, self.plain = Grammar.of(arguments, vocabulary), vocabulary.plain(arguments)
        # Every function of an argument that takes two values is a linear one.
        self._binary = {name for name, x in arguments.items() if len(np.unique(x)) == 2}
        self._library_of = lru_cache(maxsize=1)(self._evaluated)  # unknowns often share one

    @cached_property
    def motifs(self) -> list[Grid]:
        """Each motif in each choice of arguments that suits it, with the user's own last."""
        with np.errstate(all="ignore"):
            return [grid for grid in self._motifs() if grid.starts]

    @np.errstate(all="ignore")
    def library(
        self, most: int = _MOST_TERMS, familiar: Collection[str] = (), further: Iterable[Term] = ()
    ) -> Library:
        """Return `most` terms at most, followed by the `further` ones that are new and allowed.

        Terms of one shape come in the order of their constants. Where there are too many, the
        quadratic ones come first, and then those with the fewest arguments that are not `familiar`.
        """
        usual = self._library_of(self._likeliest(min(most, _MOST_TERMS), set(familiar)))
        bare = dict.fromkeys(Term(1.0, one.factors) for one in further)
        new = [one for one in bare if len(one.numbers) > 1 or one.shape not in self._entries]
        new = [one for one in new if set(arguments_of(one.shape)) <= set(self.arguments)]
        if not (new := list(filter(self.allows, new))):
            return usual
        values = np.array([one.values(self.arguments) * self._ones for one in new])
        added = self._usable(new, [one.shape for one in new], values, [EVERYTHING] * len(new))
        arrays = map(np.concatenate, zip(usual[2:], added[2:], strict=True))
        return Library(usual.terms + added.terms, usual.shapes + added.shapes, *arrays)

    def allows(self, one: Term) -> bool:
        """Whether a term keeps to the user's powers, operators and zeros."""
        powers = Counter(form.name for form in one.shape if isinstance(form, Name))
        # Without the polynomials, a motif still has its own numerator.
        limited = "polynomial" in self.vocabulary.families or len(one.shape) == powers.total()
        if limited and any(power > self._highest(name) for name, power in powers.items()):
            return False
        return keeps_rules(self.vocabulary, one, self.arguments)

    def _highest(self, name: str) -> int:
        """Return the highest power of an argument."""
        return 1 if name in self._binary else self.vocabulary.power

    def _motifs(self) -> Iterator[Grid]:
        """Yield the `motifs`, and also those that no start suits."""
        vocabulary, arguments = self.vocabulary, self.arguments
        inner = (name for name in arguments if name not in (*vocabulary.user_tokens, *self._binary))
        ranges = {name: ArgumentRange(name, arguments) for name in inner}
        varying = [name for name, extent in ranges.items() if extent.varies]
        plain, unchosen = vocabulary.plain(varying), self.grammar._replace(arguments=1)
        for motif in (motif for motif in MOTIFS if motif.family in vocabulary.families):
            for filling in motif.fillings(tuple(varying if TIME in motif.holes else plain)):
                forms, starts = motif.forms(filling), motif.starts_in(filling, ranges)
                if starts and all(has_operators(vocabulary, form) for form in forms):
                    yield self._grid(
                        forms, starts, unchosen.motif_cost(motif, filling), motif.alone
                    )
        for form in self.grammar.own_motifs:
            if set(arguments_of((form,))) <= set(arguments) and (own := starts_of(form, arguments)):
                yield self._grid((form,), own)

    def _grid(self, forms: Shape, starts: Sequence[tuple[float, ...]], *rest: Any) -> Grid:
        """Return the grid of the starts at which a motif has values all along the trajectory."""
        constants: Any = tuple(np.transpose(starts)[..., None])  # a column for each
        factors = (*map(Factor, forms[:-1]), Factor(forms[-1], constants))
        values = np.atleast_2d(Term(1.0, factors).values(self.arguments))
        suits = _is_usable(values)
        for part in denominators(forms[-1]):
            below = Factor(part, constants).values(self.arguments)
            suits &= below.min(axis=-1) * below.max(axis=-1) >= 0
        return Grid(forms, list(compress(starts, suits)), values[suits], *rest)

    @cached_property
    def _entries(self) -> dict[Shape, _Entry]:
        """The entries by their shapes, completed to vanish where the law must."""
        found: dict[Shape, _Entry] = {}
        for entry in self._productions():
            if self.vocabulary.zeros and not self._vanishes(entry):
                entry = entry._replace(monomial=self.vocabulary.completed(entry.monomial))
                if not self._vanishes(entry):
                    continue
            if not is_redundant(shape := _shape(entry.monomial, entry.grid.forms)):
                found.setdefault(shape, entry)
        return found

    def _productions(self) -> Iterator[_Entry]:
        """Yield monomials, each motif alone and times an argument, and the commonest products."""
        likely, nothing = self.vocabulary.likely(self.arguments), Grid((), [()], self._ones[None])
        for degree in range(max(self.vocabulary.power, 3) + 1):
            tier = QUADRATIC if degree <= 2 else POLYNOMIAL if degree == 3 else EVERYTHING
            for names in monomials(self.plain if degree <= 2 else likely, degree):
                if all(names.count(name) <= self._highest(name) for name in names):
                    yield _Entry(names, nothing, tier if {*names} <= {*likely} else EVERYTHING)
        usual = [grid for grid in self.motifs if grid.alone and grid.rarity < _RARE]
        multipliers = [(), *((name,) for name in likely)]
        yield from (_Entry(names, grid, EVERYTHING) for grid in usual for names in multipliers)
        common = [grid for grid in usual if grid.rarity < _COMMON and not grid.starts[0]]
        for a, b in combinations_with_replacement(common, 2):
            yield _Entry((), Grid(a.forms + b.forms, [()], a.values * b.values), EVERYTHING)

    def _vanishes(self, entry: _Entry) -> bool:
        """Whether an entry's terms are zero where the law must be."""
        whole = Term(1.0, _factors(entry.monomial) + entry.grid.instances()[0])
        return keeps_rules(self.vocabulary, whole, self.arguments)

    def _likeliest(self, most: int, familiar: set[str]) -> tuple[int, ...]:
        """Return the places of the entries that hold the `most` likeliest terms, in their order."""
        counts = np.array([len(entry.grid.starts) for entry in self._entries.values()])
        if counts.sum() <= most:
            return tuple(range(len(counts)))
        keys = []
        for entry, (arguments, cost) in zip(self._entries.values(), self._ranks, strict=True):
            foreign = len(arguments - familiar)
            keys.append(
                (cost, foreign if entry.grid.forms else min(foreign, 1), entry.tier > QUADRATIC)
            )
        order = np.lexsort(np.transpose(keys))
        return tuple(np.sort(order[np.cumsum(counts[order]) <= most]).tolist())

    @cached_property
    def _ranks(self) -> list[tuple[frozenset[str], float]]:
        """The arguments of each of the `_entries`, and its cost."""
        return [(frozenset(arguments_of(one)), self.grammar.cost(one)) for one in self._entries]

    def _evaluated(self, places: tuple[int, ...]) -> Library:
        """Return the library of some entries."""
        every, terms, shapes, tiers, blocks = list(self._entries.items()), [], [], [], []
        for shape, (monomial, grid, tier) in map(every.__getitem__, places):
            factors = tuple(map(Factor, shape))
            blocks.append(grid.values * Term(1.0, _factors(monomial)).values(self.arguments))
            if grid.starts[0]:
                at = shape.index(form := grid.forms[-1])
                each = ((*factors[:at], Factor(form, x), *factors[at + 1 :]) for x in grid.starts)
                terms += [Term(1.0, one) for one in each]
            else:
                terms.append(Term(1.0, factors))
            shapes.append([shape] * len(grid.starts))
            tiers += [tier] * len(grid.starts)
        values = np.concatenate([np.zeros((0, len(self._ones))), *blocks])
        if not (library := self._usable(terms, list(chain(*shapes)), values, tiers)).terms:
            raise ComputationError("an unknown is stated to be zero all along the training data")
        return library

    def _usable(
        self, terms: list[Term], shapes: list[Shape], values: np.ndarray, tiers: list[int]
    ) -> Library:
        """Return the library of those terms whose values are of use."""
        keep = _is_usable(values)
        terms, shapes = list(compress(terms, keep)), list(compress(shapes, keep))
        runs = [(self.grammar.cost(shape), len(list(same))) for shape, same in groupby(shapes)]
        costs = np.array([cost for cost, count in runs for _ in range(count)])
        return Library(terms, shapes, values[keep], costs, np.array(tiers, int)[keep])


def build_library(
    arguments: Mapping[str, np.ndarray], points: int, vocabulary: Vocabulary = _EVERY_FAMILY
) -> Library:
    """Return the library that a vocabulary allows, evaluated at the arguments."""
    return Productions(arguments, points, vocabulary).library()


@cache
def _factors(monomial: tuple[str, ...]) -> tuple[Factor, ...]:
    """Return the factors of a monomial."""
    return tuple(Factor(Name(name)) for name in monomial)


@lru_cache(maxsize=2**17)
def _shape(monomial: tuple[str, ...], forms: Shape) -> Shape:
    """Return the shape of a monomial times some forms."""
    return term([*_factors(monomial), *map(Factor, forms)]).shape


def _is_usable(values: np.ndarray) -> np.ndarray:
    """Return which rows of values are finite, and not all zero."""
    squares = np.einsum("tn,tn->t", values, values)
    return (squares > 0) & (squares < np.inf)
