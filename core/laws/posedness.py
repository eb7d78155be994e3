"""Whether an equation of a field is well posed: whether ever finer ripples grow ever faster.

The equation is linearised with its coefficients frozen at some points of the field. A ripple
exp(i k x) then grows at the rates that are the roots of its symbol (Petrowsky's condition).
"""

from collections.abc import Mapping

import numpy as np

from hode.core.config.calculus import DerivativeNames
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, names
from hode.core.model.system import TIME

_FINE = 1e3  # radians over a step of the grid: where only the highest orders matter
_STEP = 1e-6  # of a token's size, for the slope
_ROUNDING = 1e-9  # of a rate's modulus: a real part that counts as none
_TOLERATED = 0.05  # of all growth and decay: what noise may do to a coefficient that nears zero


def is_well_posed(
    calculus: DerivativeNames,
    rate: str,
    law: Expr,
    points: Mapping[str, np.ndarray],
    steps: Mapping[str, float],
    backward: bool = False,
) -> bool:
    """Whether `rate` = `law` is well posed in its own variable, forward in time or `backward`.

    `points` have the values of the law's names, and `steps` the grid's along each axis in space.
    """
    lead = calculus.split(rate)
    assert lead is not None
    here, slopes = evaluate(law, points), {}
    for name in names(law):
        if (found := calculus.split(name)) and found.variable == lead.variable:
            step = _STEP * (np.abs(points[name]).max() or 1.0)
            moved = evaluate(law, {n: points[n] for n in names(law)} | {name: points[name] + step})
            slopes[found.along] = np.nan_to_num((moved - here) / step, posinf=0, neginf=0)
    directions = [{axis: 1.0} for axis in steps] + [dict.fromkeys(steps, 1.0)]
    for direction in directions if slopes else ():
        coarse, fine = (
            _growth(slopes, len(lead.along), {a: scale / steps[a] for a in direction}, backward)
            for scale in (_FINE, 4 * _FINE)
        )
        unbounded = np.where(fine > 1.5 * np.abs(coarse), fine, 0.0)
        if unbounded.sum() > _TOLERATED * np.abs(fine).sum():
            return False
    return True


def _growth(
    slopes: Mapping[tuple[str, ...], np.ndarray],
    order: int,
    wavenumbers: Mapping[str, float],
    backward: bool,
) -> np.ndarray:
    """Return the fastest growth rate of one ripple at each point."""
    companion = np.zeros((np.size(next(iter(slopes.values()))), order, order), complex)
    companion += np.eye(order, k=1)
    for along, slope in slopes.items():
        symbol = np.prod([1j * wavenumbers.get(axis, 0.0) for axis in along if axis != TIME])
        companion[:, -1, along.count(TIME)] += slope * symbol
    roots = np.linalg.eigvals(companion) * (-1 if backward else 1)
    exact = order == 1  # then the real part has no rounding from the imaginary one
    return np.where(exact | (np.abs(roots.real) > _ROUNDING * np.abs(roots)), roots.real, 0).max(1)
