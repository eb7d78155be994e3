"""The true states and unknowns of a synthetic study, to set beside a finished result."""

import math

import numpy as np

from hode.core.config.truth import Truth
from hode.core.data.points import Points
from hode.core.data.trajectory import Trajectory
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Call, Expr, Name, Number, call, names, substitute
from hode.core.model.system import TIME, Model
from hode.core.solvers.synthetic import solve_truth, true_observed


def true_trajectory(model: Model, truth: Truth, points: Points) -> Trajectory:
    """Return the true states, with the unknowns that `true_laws` can tell. NaN before the start."""
    early = int(np.searchsorted(points.time, truth.times[0]))
    path = solve_truth(truth, points.time[early:])
    series = dict(zip(truth.model.states, path.states, strict=True))
    scope, ones = {TIME: path.times} | series, np.ones(len(path.times))
    observed = true_observed(truth, path)
    series |= dict(zip((q.name for q in truth.model.observed), observed, strict=True))
    series |= {name: evaluate(law, scope) * ones for name, law in true_laws(model, truth).items()}
    padded = {name: np.pad(row, (early, 0), constant_values=np.nan) for name, row in series.items()}
    return Trajectory(points, padded, path.failure)


def true_laws(model: Model, truth: Truth) -> dict[str, Expr]:
    """Return each unknown that stands alone, and linearly, in an equation without estimates."""
    true = dict(zip(truth.model.states, truth.model.equations, strict=True))
    laws: dict[str, Expr] = {}
    for state, equation in zip(model.states, model.equations, strict=True):
        others = set(names(equation)) - {*true, TIME}
        if state in true and len(others) == 1 and others <= {u.name for u in model.unknowns}:
            [name] = others
            if _degree(equation, name) <= 1:
                without, once = (substitute(equation, {name: Number(u)}) for u in (0.0, 1.0))
                law = call("/", call("-", true[state], without), call("-", once, without))
                laws.setdefault(name, tidy(law))
    return laws


def _degree(tree: Expr, name: str) -> float:
    """Return an expression's degree in a name as it is written; infinite if it is no polynomial."""
    if not isinstance(tree, Call):
        return float(tree == Name(name))
    first, *others = degrees = [_degree(argument, name) for argument in tree.args]
    if tree.op in ("+", "-", "neg"):
        return max(degrees)
    if tree.op == "*":
        return sum(degrees)
    if (tree.op == "/" and not any(others)) or (tree.op == "**" and tree.args[1] == Number(1.0)):
        return first
    return math.inf if any(degrees) else 0.0
