"""A user's own candidate as a law, with exactly the constants that they left open.

Multiplied out, `r*x*(1 - x/K)` is two terms with two numbers, and so the same law as the search's
own. But in `k*x/(20 + x)` that would set the 20 free, and elsewhere it would untie a constant that
stands twice. Such a candidate stays one term, in the form in which it was typed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Call, Expr, Name, Number, call, names, substitute, weight_name
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Factor, Law, Term, structure

Arguments = Mapping[str, np.ndarray]

_SCALE = "scale()"  # a name that no user can write
_STEP = 1e-6  # for differences in the constants
_DEPENDENT = 1e-4  # what is left of a column that the others span, relative


class TypedLaw:
    """A candidate, ready for values of its `constants`. `arguments` lie along the data."""

    def __init__(self, tree: Expr, arguments: Arguments) -> None:
        self.tree, self._arguments = _with_real_powers(tree, arguments), list(arguments)
        self._multiplied_out = self._expands_exactly()
        if not self._multiplied_out:
            self.tree = _with_scale(self.tree, self._arguments)

    @property
    def constants(self) -> list[str]:
        """The names in `tree` that are to be fitted."""
        return [name for name in names(self.tree) if name not in self._arguments]

    def law(self, values: np.ndarray) -> Law:
        """Return the law with these values of the constants."""
        if self._multiplied_out:
            return self._expanded(values)
        given = dict(zip(self.constants, values.tolist(), strict=True))
        scale = given.pop(_SCALE, None)
        slots: dict[str, Expr] = {name: Name(weight_name(k)) for k, name in enumerate(given)}
        form = tidy(substitute(self.tree, slots | {_SCALE: Number(1.0)}))
        factor = Factor(form, tuple(given.values()))
        return (Term(1.0, (factor,), True) if scale is None else Term(scale, (factor,)),)

    def _expanded(self, values: np.ndarray) -> Law:
        """Return the terms, with coefficients of 1 and -1 held; none if it is no sum of terms."""
        numbers = dict(zip(self.constants, map(Number, values.tolist()), strict=True))
        terms = expand(substitute(self.tree, numbers)) or ()
        return tuple(term._replace(unit=abs(term.coefficient) == 1) for term in terms)

    def _expands_exactly(self) -> bool:
        """Whether the constants can move every number of the expanded law independently."""
        values = _generic(len(self.constants))
        laws = [self._expanded(x) for x in (values, *(values + _STEP * np.eye(len(values))))]
        if not laws[0] or len({structure((law,)) for law in laws}) > 1:
            return False
        base, *moved = ([x for t in law for x in t.numbers[int(t.unit) :]] for law in laws)
        if not (base and moved):
            return not base
        changes = (np.array(moved) / base - 1) / _STEP
        return bool(np.linalg.matrix_rank(changes, _DEPENDENT) == len(base))


def without_scale(tree: Expr, arguments: Sequence[str]) -> Expr:
    """Return the tree as the form of a factor, whose coefficient then sets the scale."""
    bare = tidy(substitute(_with_scale(tree, arguments), {_SCALE: Number(1.0)}))
    constants = (name for name in names(bare) if name not in arguments)
    return substitute(bare, {name: Name(weight_name(k)) for k, name in enumerate(constants)})


def _generic(count: int) -> np.ndarray:
    """Return values of so many constants, among which nothing cancels by chance."""
    return np.random.default_rng(0).uniform(1.1, 1.9, count)


def _with_scale(tree: Expr, arguments: Sequence[str]) -> Expr:
    """Return the tree with a leading factor in place of a constant that only sets its scale."""
    constants = [name for name in names(tree) if name not in arguments]
    rng, values = np.random.default_rng(0), _generic(len(constants))
    sample = {name: rng.uniform(0.2, 1, 20 + 2 * len(values)) for name in arguments}

    def at(values: np.ndarray) -> np.ndarray:
        scope = sample | dict(zip(constants, values, strict=True))
        return np.nan_to_num(np.atleast_1d(evaluate(tree, scope)), posinf=0, neginf=0)

    whole, steps = at(values), _STEP * np.diag(values)
    if not (len(values) and whole.any()):
        return tree
    slopes = np.array([(at(values + step) - whole) / _STEP for step in steps]).T
    powers = np.linalg.lstsq(slopes, whole)[0]
    if np.linalg.norm(slopes @ powers - whole) > _DEPENDENT * np.linalg.norm(whole):
        return tree
    replaced = constants[np.argmax(np.abs(powers).round(2))]
    return call("*", Name(_SCALE), substitute(tree, {replaced: Number(1.0)}))


def _with_real_powers(node: Expr, arguments: Arguments) -> Expr:
    """Return the tree with `abs` around each base that reaches zero, unless the power is whole.

    A solver may overshoot zero by a little, where the power would be undefined.
    """
    if not isinstance(node, Call):
        return node
    first, *rest = (_with_real_powers(operand, arguments) for operand in node.args)
    if node.op == "**" and not (isinstance(rest[0], Number) and (2 * rest[0].value).is_integer()):
        reaches_zero = any(arguments[name].min() <= 0 for name in names(first) if name in arguments)
        first = call("abs", first) if reaches_zero else first
    return Call(node.op, (first, *rest))
