"""The part of a field's equation that the user knows, as a law."""

from collections.abc import Collection

from hode.core.expression.tree import Expr, Name, Number, names, substitute, weight_name
from hode.core.laws.canonical import with_plain_constants
from hode.core.laws.terms import Factor, Law, law, term


def known_law(tree: Expr, arguments: Collection[str]) -> Law | None:
    """Return an expression as terms, or None if it is no sum of any.

    An inner constant is fitted if it depends on a name that is no argument, and else becomes part
    of its function. A term without any such name is held, which `unit` marks.
    """
    free = [name for name in names(tree) if name not in arguments]
    doubled = substitute(tree, {name: Number(1.7 + k / 89) for k, name in enumerate(free)})
    first, second = (with_plain_constants(one, arguments) for one in (tree, doubled))
    if not first or not second or [t.shape for t in first] != [t.shape for t in second]:
        return None
    terms = (
        term(map(_fixed, a.factors, b.factors), a.coefficient)
        for a, b in zip(first, second, strict=True)
    )
    pairs = zip(terms, second, strict=True)
    return law(one._replace(unit=one.numbers == [other.coefficient]) for one, other in pairs)


def _fixed(factor: Factor, other: Factor) -> Factor:
    """Return a factor with the constants written into it that it shares with the `other`."""
    fitted: list[float] = []
    slots: dict[str, Expr] = {}
    for k, (own, its) in enumerate(zip(factor.constants, other.constants, strict=True)):
        slots[weight_name(k)] = Number(own) if own == its else Name(weight_name(len(fitted)))
        fitted += [] if own == its else [own]
    return Factor(substitute(factor.form, slots), tuple(fitted))
