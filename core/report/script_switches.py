"""What `equations.py` must know of a fit's switches, for SciPy's solvers to get across them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.config.written import WrittenModel
from hode.core.expression.evaluate import evaluate
from hode.core.expression.switches import switching_functions
from hode.core.expression.tree import Expr, delays_in, names, with_subtrees
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.model.equations import named_values
from hode.core.model.system import TIME

# A ramp's width, as a share of its threshold or, if that is 0, of the switching function's range.
# The differences by which a stiff solver finds its Jacobian still resolve it.
_WIDTH = 1e-6


class ScriptSwitches(NamedTuple):
    """The switching functions in the rates, as the user wrote them."""

    timed: list[Expr]  # those that change without any state: the solve stops at their zeros
    widths: dict[Expr, float]  # of the ramps that stand for the others


def switches_of(
    written: WrittenModel, problem: Problem, solution: Solution, laws: Sequence[Mapping[str, Expr]]
) -> ScriptSwitches:
    """Return the switches of a model with any of these laws. `solution` gives them their sizes."""
    model, found = problem.model, ScriptSwitches([], {})
    rates = [*written.equations.values(), *(law for one in laws for law in one.values())]
    functions = dict.fromkeys(switching_functions([*rates, *written.needed_for(rates).values()]))
    if not functions:
        return found
    path, at = solution.at(problem, problem.nodes), problem.conditions(solution.fit)

    def values(function: Expr, factor: float) -> np.ndarray:
        """Return a function along the solution, with the states multiplied by a factor."""
        scope = named_values(model, at, factor * path.states, path.unknowns)
        scope = {"pi": np.pi} | dict(model.fixed) | scope
        for name, tree in (*written.needed_for([function]).items(), ("", function)):
            prompt: dict[Expr, Expr] = {delay: delay.args[0] for delay in delays_in([tree])}
            scope[name] = evaluate(with_subtrees(tree, prompt), scope)
        return scope[""]

    for function in functions:
        trees = function, *written.needed_for([function]).values()
        used = {name for tree in trees for name in names(tree)}
        if not used.isdisjoint([*model.states, *(unknown.name for unknown in model.unknowns)]):
            sizes = (np.nan_to_num(np.abs(values(function, x)), posinf=0.0).max() for x in (0, 1))
            size = next(filter(None, sizes), 1.0)
            found.widths[function] = float(f"{_WIDTH * size:.1g}")
        elif not used.isdisjoint([TIME, *model.inputs]):
            found.timed.append(function)
    return found
