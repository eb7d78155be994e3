"""Regression on each member by itself, and how the terms vary between members.

This is Appendix C of Grigorian, George and Arridge.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np

from hode.core.expression.tree import Expr, substitute
from hode.core.findings.base import NOTHING
from hode.core.findings.fit import MemberExpression, MemberRegression, TermStatistics
from hode.core.inference.problem import Problem
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Factor, Term, spell
from hode.core.propose.front import Engine, best_allowed
from hode.core.propose.reference import Reference, targets


def across_members(
    problem: Problem, members: Mapping[int, Reference], engine: Engine, seed: int
) -> dict[str, MemberRegression]:
    """Return for each unknown what regression on each member gives."""
    model, tokens = problem.model, problem.model.tokens | problem.clock
    wanted = [t for member in members.values() for t in targets(problem, member, rows_only=True)]
    fronts = engine("Regressing on each member", wanted, seed)
    picks = list(map(best_allowed, cycle(model.unknowns), wanted, fronts))
    found = {}
    for k, unknown in enumerate(model.unknowns):
        trees = picks[k :: len(model.unknowns)]
        pairs = zip(members, trees, strict=True)
        listed = [MemberExpression(index=i, expression=substitute(e, tokens)) for i, e in pairs]
        regression = tabulate(trees, model.argument_names, tokens)
        found[unknown.name] = regression.updated(members=listed)
    return found


def tabulate(
    expressions: Sequence[Expr], arguments: Sequence[str], tokens: Mapping[str, Expr] = NOTHING
) -> MemberRegression:
    """Return the mean of the members' expressions, and the statistics of each term.

    A member without a term gives it the coefficient 0, so the mean is the mean function. Terms
    whose inner constants differ, as in exp(2*x) and exp(3*x), are different terms.
    """
    table: dict[tuple[Factor, ...], np.ndarray] = {}
    for member, tree in enumerate(expressions):
        terms = expand(tree)
        for term in [Term(1.0, (Factor(tree),))] if terms is None else terms:
            table.setdefault(term.factors, np.zeros(len(expressions)))[member] = term.coefficient
    rows = sorted(table.items(), key=lambda row: (-np.count_nonzero(row[1]), len(row[0])))
    mean = spell((Term(values.mean(), key) for key, values in rows), arguments)
    statistics = (
        TermStatistics(
            term=substitute(spell([Term(1.0, factors)], arguments), tokens),
            frequency=np.count_nonzero(values) / len(values),
            mean=float(values.mean()),
            std=float(values.std(ddof=min(1, len(values) - 1))),
        )
        for factors, values in rows
    )
    return MemberRegression(mean=substitute(mean, tokens), terms=tuple(statistics))
