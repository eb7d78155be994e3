"""The user's tokens with free constants, as motifs. Nothing is known of the constants' sizes."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Call, Expr, names, walk
from hode.core.laws.terms import arguments_of
from hode.core.laws.typed_law import without_scale
from hode.core.model.system import Vocabulary

_DRAWS, _STARTS = 400, 16
_POINTS = 60  # at which the draws are compared
_EXPONENTS = (0.5, 4.0)
_POWERS = (-2, -1, -1, 0, 1, 1, 1, 2)  # of an argument's size, in the unit of a constant
_SPREAD = 1.5  # of the logarithm of a constant
_NEGATIVE = 0.25  # the chance of that sign
_SPIKE = 0.05  # of the points: a function that lives on fewer has a pole, or a useless constant


@cache
def own_forms(vocabulary: Vocabulary) -> tuple[Expr, ...]:
    """Return the forms of the user's motifs, without any constant that only sets their scale."""
    return tuple(without_scale(tree, arguments_of((tree,))) for tree in vocabulary.own_motifs)


def _drawn_constants(
    tree: Expr, constants: list[str], sizes: list[float], count: int
) -> np.ndarray:
    """Return seeded draws of the constants in a tree, as (count, constants).

    An exponent is a small number. Any other constant is about a power of one of the `sizes`.
    """
    rng, shape = np.random.default_rng(0), (count, len(constants))
    powers = (node for node in walk(tree) if isinstance(node, Call) and node.op == "**")
    exponents = {name for node in powers for name in names(node.args[1])}
    draws = rng.choice(sizes, shape) ** rng.choice(_POWERS, shape) * rng.lognormal(
        0, _SPREAD, shape
    )
    draws *= np.where(rng.random(shape) < _NEGATIVE, -1, 1)
    return np.where(
        [name in exponents for name in constants], rng.uniform(*_EXPONENTS, shape), draws
    )


@np.errstate(all="ignore")
def starts_of(form: Expr, arguments: Mapping[str, np.ndarray]) -> list[tuple[float, ...]]:
    """Return values of a form's constants that give it the most different shapes along the data."""
    used = {name: arguments[name] for name in arguments_of((form,))}
    constants = [name for name in names(form) if name not in used]
    if not constants:
        return [()]
    draws = _drawn_constants(
        form, constants, [np.abs(x).mean() or 1.0 for x in used.values()], _DRAWS
    )
    scope = {name: x[:: 1 + len(x) // _POINTS] for name, x in used.items()}
    values = evaluate(form, scope | dict(zip(constants, draws.T[..., None], strict=True)))
    shapes = values / np.linalg.norm(values, axis=1, keepdims=True)
    usable = 1 / np.sum(shapes**4, axis=1) > _SPIKE * shapes.shape[1]
    # Half of the starts are positive, as most constants are.
    chosen: list[int] = []
    for among in (usable & np.all(draws > 0, axis=1), usable):
        for _ in range(min(_STARTS // 2, among.sum())):
            likeness = np.abs(shapes @ shapes[chosen].T).max(axis=1, initial=0)
            chosen.append(int(np.argmin(np.where(among, likeness, np.inf))))
    return sorted({tuple(draws[i].tolist()) for i in chosen})
