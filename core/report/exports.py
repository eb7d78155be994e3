"""The equations for use elsewhere: as LaTeX, and as a script that needs only SciPy."""

import keyword
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hode.core.config.model import TIME
from hode.core.dynamics.solve import TOLERANCE
from hode.core.expression import latex
from hode.core.expression.parse import read_back
from hode.core.expression.text import to_text
from hode.core.expression.tree import FUNCTIONS, Call, Name, substitute, walk
from hode.core.fit.problem import Problem
from hode.core.fit.trajectory import Solution
from hode.core.report.templating import fill

_DIGITS = 7
_LINE = 130  # characters of LaTeX that about fill a line of the page


def derivative(state: str, partial: bool = False) -> str:
    if partial:
        return rf"\frac{{\partial {latex.symbol(state)}}}{{\partial t}}"
    return rf"\frac{{\mathrm{{d}}{latex.symbol(state)}}}{{\mathrm{{d}}t}}"


def latex_sides(result: Mapping[str, Any], entry: Mapping[str, Any]) -> list[tuple[str, str]]:
    """For each equation of a system, its left side in LaTeX and its right side as text."""
    explicit = [(derivative(s, "space" in result), text) for s, text in entry["equations"].items()]
    return explicit + [("0", text) for text in entry.get("implicit", [])]


def as_latex(result: Mapping[str, Any]) -> str:
    rows = []
    for left, text in latex_sides(result, result):
        lines = [f"{left} &="]
        for number, piece in enumerate(latex.summands(read_back(text), _DIGITS)):
            if number and len(lines[-1]) + len(piece) > _LINE:
                lines.append(r"&\quad")
            lines[-1] += f" {piece}"
        rows += lines
    return fill("equations.tex", rows=rows)


def as_script(
    problem: Problem, solution: Solution, result: Mapping[str, Any], times: np.ndarray
) -> str:
    """`times` is the even part of the run's grid."""
    states = problem.model.states
    inputs = problem.model.inputs
    declared = (*states, *(given.name for given in inputs))
    variables = _identifiers(declared)
    renamed = {name: Name(variable) for name, variable in zip(declared, variables, strict=True)}
    trees = [substitute(read_back(result["equations"][state]), renamed) for state in states]
    used = {node.op for tree in trees for node in walk(tree) if isinstance(node, Call)}
    starts = [(float(times[0]), [result["initial"][state]["value"] for state in states])]
    starts += [
        (float(problem.mesh.time[node]), solution.fit.nodes[:, node].tolist())
        for node in solution.restarts
    ]
    return fill(
        "equations.py.jinja",
        states=list(states),
        variables=variables[: len(states)],
        inputs=dict(zip(variables[len(states) :], inputs, strict=True)),
        rates=list(map(to_text, trees)),
        functions=sorted(used.intersection(FUNCTIONS) - {"abs", "min", "max", "sqrt"}),
        needs_sqrt="sqrt" in used,
        starts=starts,
        times=(float(times[0]), float(times[-1]), len(times)),
        tolerance=TOLERANCE,
        absolute=[float(f"{TOLERANCE * size:.1g}") for size in solution.fit.sizes],
    )


def _identifiers(names: tuple[str, ...]) -> list[str]:
    """Users' names, made safe as Python variables beside the time and the functions."""
    taken, found = {TIME, *FUNCTIONS, *keyword.kwlist, "__debug__", "INPUTS"}, []
    for index, name in enumerate(names):
        variable = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else f"state{index}"
        while variable in taken:
            variable += "_"
        taken.add(variable)
        found.append(variable)
    return found
