"""The moves of the grammar: each undoes or adds one production in a term.

What is left of a term without one factor is a stem. A stem times a motif or an argument is a new
term, so products and ratios of motifs are reached one factor at a time.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import permutations

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import (
    Call,
    Expr,
    Name,
    Number,
    call,
    names,
    walk,
    weight_name,
    with_subtrees,
)
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Factor, Law, Shape, Term, arguments_of, term

Stem = tuple[Factor, ...]

_WIDENED = ("/", "exp", "sin", "cos", "tanh", "log", "sqrt")
_PARTED = (0.7, 1.4)  # times a constant
_SLIGHT = 0.02  # of the sum inside a function: the size at which a further summand starts


def stems(one: Term) -> Iterator[Stem]:
    """Yield a term's factors: all of them, and without each factor or each power.

    A function also goes with one or more of its own argument, as 1/(K + x) does with x.
    """
    yield one.factors
    for factor in dict.fromkeys(one.factors):
        yield tuple(other for other in one.factors if other != factor)
        yield (rest := _without(one.factors, factor))
        own = [Factor(Name(name)) for name in arguments_of((factor.form,))]
        while factor not in own and (above := next((x for x in own if x in rest), None)):
            yield (rest := _without(rest, above))


def brackets(law: Law) -> Iterator[tuple[tuple[int, int], Term]]:
    """Yield the places of two terms a*f and b*x*f, and the one term -b*f*(K - x) that they make."""
    for (i, plain), (j, times) in permutations(enumerate(law), 2):
        for x in dict.fromkeys(f for f in times.factors if isinstance(f.form, Name)):
            if term(_without(times.factors, x)).shape == plain.shape and times.coefficient:
                form = call("-", Name(weight_name(0)), x.form)
                bracket = Factor(form, (-plain.coefficient / times.coefficient,))
                yield (i, j), term([*plain.factors, bracket], -times.coefficient)


def splits(one: Term) -> Iterator[Law]:
    """Yield each stem of a term that has one constant twice, with that constant on either side.

    Two exponentials of one argument look like one, or like x*exp(k*x), until they are parted.
    """
    for stem in dict.fromkeys(stems(one)):
        if len((bare := Term(1.0, stem)).numbers) == 2:
            yield tuple(bare.with_numbers(iter([1.0, bare.numbers[1] * x])) for x in _PARTED)


def widened(one: Term, further: list[str], arguments: Mapping[str, np.ndarray]) -> Iterator[Term]:
    """Yield the term with a slight further summand inside one of its functions.

    The summand is a constant, one of the `further` arguments, or the square of one of its own.
    """
    for factor in dict.fromkeys(f for f in one.factors if not isinstance(f.form, Name)):
        slot, own = Name(weight_name(len(factor.constants))), arguments_of((factor.form,))
        summands: list[Expr | None] = [
            None,
            *map(Name, further),
            *(call("**", Name(name), 2) for name in own),
        ]
        for function, place in _insides(factor.form):
            inside = function.args[place]
            size = np.abs(Factor(inside, factor.constants).values(arguments)).mean()
            for summand in summands:
                added = call("*", slot, summand) if summand else slot
                unit = np.abs(evaluate(summand, arguments)).mean() if summand else 1.0
                args = (
                    *function.args[:place],
                    call("+", inside, added),
                    *function.args[place + 1 :],
                )
                form = with_subtrees(factor.form, {function: Call(function.op, args)})
                wider = Factor(form, (*factor.constants, float(_SLIGHT * size / unit)))
                new = term([*_without(one.factors, factor), wider], one.coefficient)
                match expand(new.expression()):
                    case [spelt] if len(spelt.numbers) > len(one.numbers):
                        yield spelt if len(spelt.numbers) == len(new.numbers) else new


@lru_cache(maxsize=2**17)
def is_redundant(shape: Shape) -> bool:
    """Whether a product has a shorter spelling, as x/x, x*x**n and sqrt(x)*sqrt(x) have.

    So has a bracket with no function beside it, which is a polynomial.
    """
    match [form for form in shape if not isinstance(form, Name)]:
        case [Call("-", (Name(), Name()))]:
            return True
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


def _insides(form: Expr) -> Iterator[tuple[Call, int]]:
    """Yield each function in a form, with the place of the operand that holds its arguments."""
    for node in walk(form):
        if isinstance(node, Call) and node.op in _WIDENED and arguments_of(node.args[-1:]):
            yield node, len(node.args) - 1


def _without(factors: Stem, factor: Factor) -> Stem:
    """Return the factors with one fewer of this one."""
    place = factors.index(factor)
    return factors[:place] + factors[place + 1 :]
