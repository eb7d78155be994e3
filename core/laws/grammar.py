"""The probabilistic grammar of laws, and the prior that it gives, as lengths in nats.

    law      -> a Poisson number of terms
    term     -> coefficient * monomial * function * function * ...
    monomial -> its degree, then one of the monomials of that degree (mass action)
    function -> a motif, with an argument in each hole | a token of the user's | operator(law)

The library enumerates these productions, and an edit redoes one of them. A term costs what its
likeliest derivation does. The shares of each choice add up to about one, so more arguments make
each term dearer, which allows for the size of the search.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from hode.core.expression.tree import Call, Expr, Name, Number, call, names, substitute, weight_name
from hode.core.laws.motifs import MOTIFS, Motif
from hode.core.laws.own_motifs import own_forms
from hode.core.laws.terms import Shape, arguments_of
from hode.core.model.system import TIME, Vocabulary

MEAN_TERMS = 1.5  # of the Poisson prior
_DEGREE_SHARES = (0.2, 0.4, 0.3, 0.07, 0.02)  # from degree 0; each further one is a third as likely
# Chances per mille, beside those of the motifs.
_OPERATORS = {"/": 10.0, "exp": 4.0, "sin": 3.0, "cos": 3.0}
_OTHER_OPERATOR = 1.0
_OWN_MOTIF = 150.0  # the user expects it
_LAST_FUNCTION = -math.log1p(-sum([*(m.per_mille for m in MOTIFS), *_OPERATORS.values()]) / 1000)
# Any one trajectory is a function of the time, which would so stand in for every law.
_TIME_COST = 5.5


class Grammar(NamedTuple):
    """The grammar over the arguments of one law."""

    arguments: int
    autonomous: bool = False  # as in `Vocabulary`
    own_motifs: tuple[Expr, ...] = ()

    @classmethod
    def of(cls, arguments: Iterable[str], vocabulary: Vocabulary) -> "Grammar":
        """Return the grammar of an unknown."""
        count = len(vocabulary.likely(arguments))
        return cls(max(count, 1), vocabulary.autonomous, own_forms(vocabulary))

    def cost(self, shape: Shape) -> float:
        """Return the negative log prior of a term's shape."""
        return _term_cost(self, shape)

    def motif_cost(self, motif: Motif, filling: tuple[str, ...]) -> float:
        """Return the cost of choosing a motif, and these arguments for its holes."""
        timed = self.autonomous and TIME in filling and TIME not in motif.holes
        choice = len(filling) * math.log(self.arguments) + _TIME_COST * timed
        return choice - math.log(motif.per_mille / 1000)


@lru_cache(maxsize=2**17)
def _term_cost(grammar: Grammar, shape: Shape) -> float:
    """Return `Grammar.cost`."""
    return _LAST_FUNCTION - math.log(MEAN_TERMS) + _product_cost(grammar, Counter(shape))


def _product_cost(grammar: Grammar, factors: Counter[Expr]) -> float:
    """Return the cost of the likeliest derivation of a monomial times functions."""
    function = next((form for form in factors if not isinstance(form, Name)), None)
    if function is None:
        degree, listed = factors.total(), min(factors.total(), len(_DEGREE_SHARES) - 1)
        share = _DEGREE_SHARES[listed] / 3 ** (degree - listed)
        choices = math.comb(grammar.arguments + degree - 1, degree)
        return math.log(choices / share) + _TIME_COST * (
            grammar.autonomous and Name(TIME) in factors
        )
    return min(
        cost + _product_cost(grammar, factors - used)
        for used, cost in _derivations(grammar, function)
        # A further power of its numerator spoils a motif: x**2/(K + x) does not saturate.
        if used <= factors and all(factors[x] == used[x] for x in used if isinstance(x, Name))
    )


@lru_cache(maxsize=2**14)
def _derivations(grammar: Grammar, function: Expr) -> list[tuple[Counter[Expr], float]]:
    """Return the productions that yield a function: all the factors of each, and its cost."""
    found = [
        (Counter(motif.forms(filling)), grammar.motif_cost(motif, filling))
        for motif in MOTIFS
        for filling in motif.fillings(arguments_of((function,)))
        if function in motif.forms(filling)
    ]
    own = function in grammar.own_motifs
    free = -math.log(_OWN_MOTIF / 1000) if own else _operator_cost(grammar, function)
    return [*found, (Counter([function]), free)]


def _operator_cost(grammar: Grammar, function: Expr) -> float:
    """Return the cost of a function as an operator applied to laws. A bracket is one too."""
    op, laws = "()", [function]
    if isinstance(function, Call) and function.op not in ("+", "-", "neg", "*"):
        op, laws = function.op, [arg for arg in function.args if arguments_of((arg,))]
    terms = [tuple(_factors(summand)) for law in laws for summand in _summands(law)]
    if terms == [(function,)]:
        terms = []
    inside = MEAN_TERMS * len(laws) + sum(map(grammar.cost, terms))
    return inside - math.log(_OPERATORS.get(op, _OTHER_OPERATOR) / 1000)


def _summands(law: Expr) -> Iterator[Expr]:
    """Yield the terms of a sum, without their signs."""
    if isinstance(law, Call) and law.op in ("+", "-", "neg"):
        for part in law.args:
            yield from _summands(part)
    else:
        yield law


def _factors(product: Expr) -> Iterator[Expr]:
    """Yield the forms of a product's factors, without its constant ones."""
    match product:
        case _ if not arguments_of((product,)):
            return
        case Call("*" | "neg", parts):
            for part in parts:
                yield from _factors(part)
        case Call("/", (above, below)) if above != Number(1.0):
            yield from _factors(above)
            yield from _factors(call("/", 1, below))
        case Call("**", (Name() as base, Number(power))) if power in range(2, 10):
            yield from [base] * int(power)
        case _:
            slots = (name for name in names(product) if name.startswith("#"))
            yield substitute(product, {s: Name(weight_name(i)) for i, s in enumerate(slots)})
