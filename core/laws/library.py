"""The library: the likeliest terms of the grammar, evaluated along a trajectory."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from hode.core.errors import ComputationError
from hode.core.expression.tree import Call, Expr, Name, Number, names, weight_name
from hode.core.laws.argument_range import ArgumentRange
from hode.core.laws.constraints import has_operators, has_pole, keeps_rules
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


_Row = tuple[Shape, np.ndarray, float, int]  # one term's entries of a `Library`


class Instance(NamedTuple):
    """A motif with its arguments, and one start for its constants."""

    factors: tuple[Factor, ...]
    values: np.ndarray
    rarity: float  # its cost in nats, but for the choice of its arguments
    alone: bool  # as in `Motif`


class _Entry(NamedTuple):
    """A term that is not yet evaluated: a monomial times functions, at each of their starts."""

    monomial: tuple[str, ...]
    instances: Sequence[Instance]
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
        self._rows = cache(self._evaluated)

    @cached_property
    def motifs(self) -> list[list[Instance]]:
        """The instances of each motif in each choice of arguments, at the starts that suit them."""
        with np.errstate(all="ignore"):
            groups = [list(filter(self._suits, group)) for group in self._motifs()]
        return [group for group in groups if group]

    @np.errstate(all="ignore")
    def library(
        self, most: int = _MOST_TERMS, familiar: Collection[str] = (), further: Iterable[Term] = ()
    ) -> Library:
        """Return about `most` terms at most, followed by the `further` ones.

        Terms of one shape come in the order of their constants. Where there are too many, the
        quadratic ones come first, and then those with the fewest arguments that are not `familiar`.
        """
        entries: Iterable[int] = range(len(self._entries))
        most = min(most, _MOST_TERMS)
        if sum(len(entry.instances) for entry in self._entries) > most:
            entries = self._likeliest(most, set(familiar))
        found: dict[Term, _Row] = {}
        for index in entries:
            found |= {one: row for one, row in self._rows(index).items() if one not in found}
        for one in (Term(1.0, one.factors) for one in further):
            if one not in found and self._can_take(one):
                found |= self._row(one, one.values(self.arguments) * self._ones, EVERYTHING)
        if not found:
            raise ComputationError("an unknown is stated to be zero all along the training data")
        shapes, *arrays = zip(*found.values(), strict=True)
        return Library(list(found), list(shapes), *map(np.array, arrays))

    def allows(self, one: Term) -> bool:
        """Whether a term keeps to the user's counts, operators and zeros."""
        counts = Counter(form.name for form in one.shape if isinstance(form, Name))
        return all(
            power <= (1 if name in self._binary else self.vocabulary.power)
            for name, power in counts.items()
            if "polynomial" in self.vocabulary.families or len(one.shape) == counts.total()
        ) and keeps_rules(self.vocabulary, one, self.arguments)

    def _motifs(self) -> Iterator[list[Instance]]:
        """Yield the `motifs`, with the user's own last."""
        vocabulary, arguments = self.vocabulary, self.arguments
        inner = (name for name in arguments if name not in (*vocabulary.user_tokens, *self._binary))
        ranges = {name: ArgumentRange(name, arguments) for name in inner}
        varying = [name for name, extent in ranges.items() if extent.varies]
        for motif in (motif for motif in MOTIFS if motif.family in vocabulary.families):
            allowed = varying if TIME in motif.holes else vocabulary.plain(varying)
            for filling in motif.fillings(allowed):
                if all(has_operators(vocabulary, form) for form in motif.forms(filling)):
                    rarity = self.grammar._replace(arguments=1).motif_cost(motif, filling)
                    each = motif.instances(filling, ranges)
                    yield [self._instance(factors, rarity, motif.alone) for factors in each]
        for form in self.grammar.own_motifs:
            if set(arguments_of((form,))) <= set(arguments):
                yield [self._instance((Factor(form, x),)) for x in starts_of(form, arguments)]

    def _suits(self, instance: Instance) -> bool:
        """Whether an instance has values all along the trajectory."""
        return _is_usable(instance.values) and not has_pole(
            Term(1.0, instance.factors), self.arguments
        )

    def _instance(
        self, factors: tuple[Factor, ...], rarity: float = 0.0, alone: bool = True
    ) -> Instance:
        """Return the instance with these factors."""
        return Instance(factors, Term(1.0, factors).values(self.arguments), rarity, alone)

    @cached_property
    def _entries(self) -> list[_Entry]:
        """Monomials; each motif by itself and times an argument; and the commonest products."""
        power, likely = self.vocabulary.power, self.vocabulary.likely(self.arguments)
        entries, nothing = [], [Instance((), self._ones, 0.0, True)]
        for degree in range(max(power, 3) + 1):
            tier = QUADRATIC if degree <= 2 else POLYNOMIAL if degree == 3 else EVERYTHING
            for powers in monomials(self.plain if degree <= 2 else likely, degree):
                if all(powers.count(n) <= (1 if n in self._binary else power) for n in powers):
                    entries.append(
                        _Entry(powers, nothing, tier if {*powers} <= {*likely} else EVERYTHING)
                    )
        usual = [group for group in self.motifs if group[0].alone and group[0].rarity < _RARE]
        multipliers = [(), *((name,) for name in likely)]
        entries += [_Entry(powers, group, EVERYTHING) for group in usual for powers in multipliers]
        common = [g[0] for g in usual if g[0].rarity < _COMMON and not g[0].factors[-1].constants]
        for a, b in combinations_with_replacement(common, 2):
            both = a._replace(factors=a.factors + b.factors, values=a.values * b.values)
            entries.append(_Entry((), [both], EVERYTHING))
        return [entry for entry in entries if not is_redundant(_shape(entry))]

    @cached_property
    def _ranks(self) -> list[tuple[frozenset[str], float]]:
        """The arguments of each of the `_entries`, and its cost."""
        shapes = map(_shape, self._entries)
        return [(frozenset(arguments_of(shape)), self.grammar.cost(shape)) for shape in shapes]

    def _likeliest(self, most: int, familiar: set[str]) -> list[int]:
        """Return the places of the entries that hold the `most` likeliest terms, in their order."""
        entries, keys = self._entries, []
        for entry, (arguments, cost) in zip(entries, self._ranks, strict=True):
            foreign = len(arguments - familiar)
            foreign = foreign if entry.instances[0].factors else min(foreign, 1)
            keys.append((entry.tier > QUADRATIC, foreign, cost))
        order = np.lexsort(np.transpose(keys)[::-1])
        counts = np.cumsum([len(entries[i].instances) for i in order])
        return np.sort(order[counts <= most]).tolist()

    def _can_take(self, one: Term) -> bool:
        """Whether a term from elsewhere is in these arguments, and is allowed."""
        return set(arguments_of(one.shape)) <= set(self.arguments) and self.allows(one)

    def _row(self, one: Term, values: np.ndarray, tier: int) -> dict[Term, _Row]:
        """Return a term with its row of the library, or nothing if its values are of no use."""
        shape = one.shape
        return {one: (shape, values, self.grammar.cost(shape), tier)} if _is_usable(values) else {}

    def _evaluated(self, index: int) -> dict[Term, _Row]:
        """Return an entry's terms with their rows, completed to vanish where the law must."""
        entry, rows = self._entries[index], dict[Term, _Row]()
        powers, first = entry.monomial, entry.instances[0].factors

        def vanishes() -> bool:
            whole = Term(1.0, (*(Factor(Name(name)) for name in powers), *first))
            return keeps_rules(self.vocabulary, whole, self.arguments)

        if self.vocabulary.zeros and not vanishes():
            powers = self.vocabulary.completed(powers)
            if is_redundant(_shape(entry._replace(monomial=powers))) or not vanishes():
                return {}
        monomial = tuple(Factor(Name(name)) for name in powers)
        scale = Term(1.0, monomial).values(self.arguments)
        for instance in entry.instances:
            rows |= self._row(
                term(monomial + instance.factors), instance.values * scale, entry.tier
            )
        return rows


def build_library(
    arguments: Mapping[str, np.ndarray], points: int, vocabulary: Vocabulary = _EVERY_FAMILY
) -> Library:
    """Return the library that a vocabulary allows, evaluated at the arguments."""
    return Productions(arguments, points, vocabulary).library()


@lru_cache(maxsize=2**17)
def is_redundant(shape: Shape) -> bool:
    """Whether a product has a shorter spelling, as x/x, x*x**n and sqrt(x)*sqrt(x) have."""
    for place, form in enumerate(shape):
        others = shape[:place] + shape[place + 1 :]
        if any(absorbed in others for absorbed in _absorbs(form)):
            return True
    return False


def _absorbs(form: Expr) -> tuple[Expr, ...]:
    """Return the factors whose product with this one is a single function."""
    match form:
        case Call("/", (Number(), Call("**", (base, Number())))):
            return (base,)
        case Call("/", (Number(), below)) if weight_name(0) not in names(below):
            return below, form, Call("sqrt", (below,))
        case Call("**", (Name() as base, Name())):
            return base, form, Call("sqrt", (base,)), Call("/", (Number(1.0), base))
        case Call("sign", (inner,)):
            return inner, form, Call("abs", (inner,))
        case Call("sqrt" | "abs" | "exp"):
            return (form,)
    return ()


def _shape(entry: _Entry) -> Shape:
    """Return the forms of an entry's factors, in no particular order."""
    return *map(Name, entry.monomial), *(form for form, _ in entry.instances[0].factors)


def _is_usable(values: np.ndarray) -> bool:
    """Whether values are finite, and not all zero."""
    return bool(0 < values.dot(values) < np.inf)
