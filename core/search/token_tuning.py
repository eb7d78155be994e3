"""Tuning the parameters of a field's tokens, and giving its waves a phase."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import least_squares

from hode.core.data.field import Axes
from hode.core.expression.tree import Call, Expr, Name, call
from hode.core.laws.relations import Relation
from hode.core.laws.terms import Factor, Term
from hode.core.laws.tokens import Product, product_of
from hode.core.propose.weak_columns import Column

_STEPS = 12  # the most evaluations of the residual, besides those for its slopes
_SHIFT = 1e-4  # for those slopes
_FIRST, _SECOND = Name("#0"), Name("#1")


def tuned(
    column: Column, axes: Axes, target: np.ndarray, terms: Sequence[Product]
) -> list[Product]:
    """Return the terms with the constants of their tokens tuned to leave the least of a target."""
    target = target / (np.linalg.norm(target) or 1.0)

    def moved(shifts: np.ndarray) -> list[Product]:
        supply = iter(shifts.tolist())
        return [tuple(_moved(factor, axes, supply) for factor in product) for product in terms]

    def misses(shifts: np.ndarray) -> np.ndarray:
        columns = np.nan_to_num(np.transpose(list(map(column, moved(shifts)))), posinf=0, neginf=0)
        columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-150)
        return target - columns @ np.linalg.lstsq(columns, target)[0]

    count = sum(len(factor.constants) for product in terms for factor in product)
    fit = least_squares(lambda x: misses(x - 1), np.ones(count), max_nfev=_STEPS, diff_step=_SHIFT)
    return [tuple(map(_with_least_phase, product)) for product in moved(fit.x - 1)]


def _with_least_phase(factor: Factor) -> Factor:
    """Return a wave with its phase within a quarter turn of zero, which may change its sign."""
    match factor:
        case Factor(Call("sin", (Call("+", (Name("#0"), Call("*", _))),)), (phase, frequency)):
            return Factor(factor.form, (math.remainder(phase, math.pi), frequency))
    return factor


def constant_slopes(column: Column, axes: Axes, product: Product) -> list[np.ndarray]:
    """Return the slope of a term's column in each of its constants."""
    start = Term(1.0, product).numbers[1:]
    shifted = [
        tuple(_moved(factor, axes, supply) for factor in product)
        for supply in map(iter, (_SHIFT * np.eye(len(start))).tolist())
    ]
    if not shifted:
        return []
    steps = np.subtract([Term(1.0, one).numbers[1:] for one in shifted], start)
    return list(np.linalg.pinv(steps) @ [column(one) - column(product) for one in shifted])


def with_phases(relation: Relation, axes: Axes) -> list[Product] | None:
    """Return the terms with their plain waves given a phase, or None if there is no such wave.

    Waves along one axis that share their other factors become one.
    """
    groups: dict[tuple[str, Product], list[tuple[Term, Factor]]] = {}
    terms = []
    for term in relation.law:
        wave = next((factor for factor in term.factors if _plain_axis(factor.form) in axes), None)
        if wave is None:
            terms.append(term.factors)
        else:
            rest = tuple(factor for factor in term.factors if factor != wave)
            groups.setdefault((_plain_axis(wave.form), rest), []).append((term, wave))
    for (axis, rest), group in groups.items():
        [frequency] = max(group, key=lambda pair: abs(pair[0].coefficient))[1].constants
        middle, phasor = axes[axis].mean(), 0j
        for term, (form, (its_frequency,)) in group:
            turn = 1j if isinstance(form, Call) and form.op == "cos" else 1
            phasor += term.coefficient * turn * np.exp(1j * (its_frequency - frequency) * middle)
        form = call("sin", call("+", _FIRST, call("*", _SECOND, Name(axis))))
        terms.append(product_of([*rest, Factor(form, (float(np.angle(phasor)), frequency))]))
    return terms if groups else None


def without_phases(relation: Relation) -> list[Product] | None:
    """Return the terms with each phased wave as the nearer of a sine and a cosine.

    It is None if no wave has a phase.
    """

    def plain(factor: Factor) -> Factor:
        match factor:
            case Factor(Call("sin", (Call("+", (_, Call("*", (_, axis)))),)), (phase, frequency)):
                op = "sin" if abs(phase) < math.pi / 4 else "cos"
                return Factor(call(op, call("*", _FIRST, axis)), (frequency,))
        return factor

    terms = [product_of(map(plain, term.factors)) for term in relation.law]
    return None if terms == relation.products[1:] else terms


def _plain_axis(form: Expr) -> str:
    """Return the axis of a sine or cosine without a phase, or "" for any other form."""
    match form:
        case Call("sin" | "cos", (Call("*", (Name("#0"), Name(axis))),)):
            return axis
    return ""


def _moved(factor: Factor, axes: Axes, shifts: Iterator[float]) -> Factor:
    """Return a factor with its constants moved by the next `shifts`.

    A wave's shifts are in radians at the ends of its axis, wherever its origin lies.
    """
    match factor:
        case Factor(
            Call("sin", (Call("+", (_, Call("*", (_, Name(axis))))),)), (phase, frequency)
        ) if axis in axes:
            change = next(shifts) / float(np.ptp(axes[axis]))
            phase += next(shifts) - change * float(axes[axis].mean())
            return Factor(factor.form, (phase, frequency + change))
        case Factor(form, (frequency,)) if (axis := _plain_axis(form)) in axes:
            return Factor(form, (frequency + next(shifts) / float(np.abs(axes[axis]).max()),))
    return Factor(factor.form, tuple(c * (1 + 0.2 * next(shifts)) for c in factor.constants))
