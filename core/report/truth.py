"""What a synthetic study's truth says about a finished result."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from hode.core.config.model import TIME, Model
from hode.core.config.truth import Truth
from hode.core.dynamics import system
from hode.core.dynamics.synthetic import true_path
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import read_back
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Expr, Name, Number, call, names, substitute, walk
from hode.core.fit.forecast import Course
from hode.core.propose.algebra import to_law, to_sympy
from hode.core.propose.terms import count_numbers

RECOVERED = 0.25  # the largest relative error of a coefficient in a recovered equation
_SAME_FUNCTION = 0.005  # relative, for another spelling of a law that is no polynomial
_LONGER = 4  # nodes that such a spelling may add
_POINTS = 400


def true_course(model: Model, truth: Truth, times: np.ndarray) -> Course:
    """With the unknowns that `true_laws` can tell. NaN before the truth's own start."""
    early = int(np.searchsorted(times, truth.times[0]))
    path = true_path(truth, times[early:])
    series = dict(zip(truth.model.states, path.states, strict=True))
    scope, ones = {TIME: path.times} | series, np.ones(len(path.times))
    observed = system.observe(truth.model, np.zeros(0), path.times, path.states)
    series |= dict(zip((q.name for q in truth.model.observed), observed, strict=True))
    series |= {name: evaluate(law, scope) * ones for name, law in true_laws(model, truth).items()}
    padded = {name: np.pad(row, (early, 0), constant_values=np.nan) for name, row in series.items()}
    return Course(times, padded, path.failure)


def true_laws(model: Model, truth: Truth) -> dict[str, Expr]:
    """Each unknown that stands alone, and linearly, in an equation without estimates."""
    true = dict(zip(truth.model.states, truth.model.equations, strict=True))
    laws: dict[str, Expr] = {}
    for state, equation in zip(model.states, model.equations, strict=True):
        others = set(names(equation)) - {*true, TIME}
        if state in true and len(others) == 1 and others <= {u.name for u in model.unknowns}:
            [name] = others
            if sp.diff(to_sympy(equation), sp.Symbol(name), 2) == 0:
                without, once = (substitute(equation, {name: Number(u)}) for u in (0.0, 1.0))
                law = call("/", call("-", true[state], without), call("-", once, without))
                laws.setdefault(name, tidy(law))
    return laws


def recovery(truth: Truth, equations: Mapping[str, str], course: Course) -> dict[str, Any]:
    """Whether the equations have the true terms. Empty if their states are not the truth's."""
    if set(equations) != set(truth.model.states):
        return {}
    rng, ranges = np.random.default_rng(0), {TIME: course.times} | course.series
    points = {
        name: rng.uniform(np.nanmin(ranges[name]), np.nanmax(ranges[name]), _POINTS)
        for name in (TIME, *equations)
    }
    error = max(
        coefficient_error(read_back(equations[state]), true, points)
        for state, true in zip(truth.model.states, truth.model.equations, strict=True)
    )
    return {"recovered": bool(error <= RECOVERED), "coefficient_error": error}


def coefficient_error(found: Expr, true: Expr, points: Mapping[str, np.ndarray]) -> float:
    """The largest relative error of a number; infinite if the terms differ."""
    parts = [set(sp.Add.make_args(to_sympy(tree))) for tree in (found, true)]
    ours, theirs = (to_law(sp.Add(*(own - (parts[0] & parts[1])))) for own in parts)
    if ours is not None and theirs is not None:
        if [t.shape for t in ours] == [t.shape for t in theirs]:
            pairs = zip(
                *([n for t in law for n in t.numbers] for law in (ours, theirs)), strict=True
            )
            return max((abs(a / b - 1) for a, b in pairs), default=0.0)
        polynomial = all(isinstance(form, Name) for t in theirs for form in t.shape)
        if polynomial or count_numbers(ours) > count_numbers(theirs) + 1:
            return math.inf
    if len(list(walk(found))) > len(list(walk(true))) + _LONGER:
        return math.inf
    got, wanted = (evaluate(tree, points) * np.ones(_POINTS) for tree in (found, true))
    inside = np.isfinite(wanted)
    error = np.linalg.norm((got - wanted)[inside]) / (np.linalg.norm(wanted[inside]) or 1.0)
    return float(error) if error <= _SAME_FUNCTION else math.inf
