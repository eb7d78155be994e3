"""A ranking and its verdict as the plain data of a result."""

from typing import Any

import numpy as np

from hode.core.config.model import Model, initial_name
from hode.core.dynamics import system
from hode.core.expression.text import to_text
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Expr, Name, Number, substitute
from hode.core.fit.problem import Problem
from hode.core.propose.terms import Factor, Term, expression
from hode.core.selection.ranking import MOST_ALTERNATIVES, Ranking
from hode.core.selection.refit import Refit
from hode.core.selection.verdict import Verdict, standard_errors


def describe(problem: Problem, ranking: Ranking, verdict: Verdict) -> dict[str, Any]:
    model, winner = problem.model, ranking.finalists[0]
    rivals = list(zip(ranking.finalists, ranking.weights, strict=True))[1 : 1 + MOST_ALTERNATIVES]
    return {
        **_equations(model, winner.refit),
        **describe_values(problem, winner.refit.fit.theta, standard_errors(problem, ranking)),
        "verdict": verdict.label,
        "reasons": verdict.reasons,
        "weight": float(ranking.weights[0]),
        "alternatives": [_equations(model, r.refit) | {"weight": float(w)} for r, w in rivals],
        "conserved": [to_text(quantity) for quantity in ranking.conserved],
        "noise": dict(
            zip((q.name for q in model.observed), winner.checked.noise.tolist(), strict=True)
        ),
        "segments": len(winner.checked.solution.restarts) + 1,
        "scores": {
            "train_rmse": winner.checked.rmse,
            "neg_log_likelihood": winner.refit.evidence.misfit,
        },
    }


def describe_values(
    problem: Problem, theta: np.ndarray, errors: np.ndarray | None = None
) -> dict[str, Any]:
    """The estimated parameters, and every initial value."""
    model = problem.model
    estimates = system.split(model, theta)[0]
    entries: dict[str, dict[str, float]] = {}
    for index, estimate in enumerate(model.estimates):
        error = {} if errors is None else {"stderr": float(errors[index])}
        entries[estimate.name] = {"value": float(estimates[index])} | error
    initial = system.initial_state(model, estimates, problem.record.start)
    return {
        "parameters": {e.name: entries[e.name] for e in model.estimates if not e.state},
        "initial": {
            state: entries.get(initial_name(state), {"value": float(value)})
            for state, value in zip(model.states, initial, strict=True)
        },
    }


def _equations(model: Model, refit: Refit) -> dict[str, dict[str, str]]:
    order: dict[Expr, int] = {Name(name): i for i, name in enumerate(model.argument_names)}

    def place(factor: Factor) -> int:
        return order.get(factor.form, len(order))

    def in_users_order(term: Term) -> Term:
        return term._replace(factors=tuple(sorted(term.factors, key=place)))

    laws = {}
    for unknown, law in zip(model.unknowns, refit.candidate, strict=True):
        terms = sorted(
            map(in_users_order, law), key=lambda t: (len(t.factors), *map(place, t.factors))
        )
        laws[unknown.name] = expression(tuple(terms))
    formulas = dict(model.arguments)
    written_out = {name: substitute(law, formulas) for name, law in laws.items()}
    values = {
        e.name: Number(float(v)) for e, v in zip(model.estimates, refit.fit.theta, strict=False)
    }
    return {
        "equations": {
            state: to_text(tidy(substitute(substitute(equation, written_out), values)))
            for state, equation in zip(model.states, model.equations, strict=True)
        },
        "unknowns": {name: to_text(law) for name, law in laws.items()},
    }
