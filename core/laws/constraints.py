"""What the user has stated about an unknown, as tests that its laws must pass."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Call, Expr, Number, call, walk
from hode.core.laws.own_motifs import own_forms
from hode.core.laws.terms import Factor, Law, Term, arguments_of, expression
from hode.core.model.system import OPERATORS, Unknown, Vocabulary

Arguments = Mapping[str, np.ndarray]

_ALL_BUT_ZERO = 1e-300  # at which x*log(x) still has a value
_VANISHED = 1e-12  # of the law's size
_WRONG_SIDE = 0.02  # of the law's size, since a fitted amount that decays may dip below zero
_DECADES = (-6, 4)  # around an argument's size, over which a sign is checked
_SAMPLES = 4000  # random points at which it is checked


def is_restricted(unknown: Unknown) -> bool:
    """Whether the user has constrained the unknown's sign, zeros or operators."""
    vocabulary = unknown.vocabulary
    return bool(unknown.sign or vocabulary.zeros or vocabulary.operators != OPERATORS)


def has_operators(vocabulary: Vocabulary, expr: Expr) -> bool:
    """Whether the expression uses only the allowed operators.

    Sums, products and whole powers are always allowed.
    """

    def allowed(node: Expr) -> bool:
        match node:
            case Call("**", (_, Number(power))) if power > 0 and power.is_integer():
                return True
            case Call(op):
                return op in ("+", "-", "*", "neg", *vocabulary.operators)
        return True

    return vocabulary.operators == OPERATORS or all(map(allowed, walk(expr)))


def vanishes(vocabulary: Vocabulary, expr: Expr, arguments: Arguments) -> bool:
    """Whether the expression is zero where it must be."""
    for group in vocabulary.zeros:
        there = evaluate(expr, {**arguments, **dict.fromkeys(group, np.float64(_ALL_BUT_ZERO))})
        if not np.all(np.abs(there) <= _VANISHED * np.abs(evaluate(expr, arguments)).max()):
            return False
    return True


def keeps_rules(vocabulary: Vocabulary, term: Term, arguments: Arguments) -> bool:
    """Whether a term is zero where it must be, with other operators only in the user's tokens."""
    forms = (form for form in term.shape if form not in own_forms(vocabulary))
    allowed = all(has_operators(vocabulary, form) for form in forms)
    return allowed and (not vocabulary.zeros or vanishes(vocabulary, term.expression(), arguments))


def has_pole(term: Term, arguments: Arguments) -> bool:
    """Whether a denominator changes its sign along a trajectory, which no solution survives.

    Fixed steps and sums over points can pass such a pole, and even fit an outlier with it.
    """
    below = (
        Factor(part, constants) for form, constants in term.factors for part in denominators(form)
    )
    return any(np.min(x := part.values(arguments)) < 0 < np.max(x) for part in below)


@cache
def denominators(form: Expr) -> list[Expr]:
    """Return the denominators in a form that hold an argument."""
    below = (node.args[1] for node in walk(form) if isinstance(node, Call) and node.op == "/")
    return [part for part in below if arguments_of((part,))]


def has_sign(unknown: Unknown, expr: Expr, arguments: Arguments) -> bool:
    """Whether the expression has the stated sign along a trajectory."""
    values = unknown.sign * np.asarray(evaluate(expr, arguments))
    return not unknown.sign or bool(values.min() >= -_WRONG_SIDE * np.abs(values).max())


def admits(unknown: Unknown, expr: Expr, arguments: Arguments) -> bool:
    """Whether a whole expression has the stated operators, zeros and sign."""
    formed = has_operators(unknown.vocabulary, expr) and vanishes(
        unknown.vocabulary, expr, arguments
    )
    return formed and has_sign(unknown, expr, arguments)


def obeys(unknown: Unknown, law: Law, arguments: Arguments, signed: bool = True) -> bool:
    """Whether each term of a law keeps the rules, and if `signed` their sum has the stated sign."""
    formed = all(keeps_rules(unknown.vocabulary, term, arguments) for term in law)
    return formed and (not signed or has_sign(unknown, expression(law), arguments))


def clipped(unknown: Unknown, expr: Expr) -> Expr:
    """Return the expression clipped at zero, so that a stated sign also holds in a forecast."""
    return call("max" if unknown.sign > 0 else "min", expr, 0) if unknown.sign else expr


def clipped_if_needed(unknown: Unknown, expr: Expr, arguments: Arguments) -> Expr:
    """Return the expression, clipped at zero only if it could take the wrong sign.

    The sign is checked at random points far beyond the trajectory, where amounts stay positive.
    """
    if not unknown.sign:
        return expr
    rng, wide = np.random.default_rng(0), {}
    for name, values in arguments.items():
        size = np.abs(values).max() or 1.0
        signs = rng.choice([-1, 1], _SAMPLES) if values.min() < -1e-6 * size else 1
        wide[name] = signs * size * 10 ** rng.uniform(*_DECADES, _SAMPLES)
    return clipped(unknown, expr) if np.any(unknown.sign * evaluate(expr, wide) < 0) else expr
