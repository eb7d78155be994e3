"""The numbers of a fit as findings: estimates, coefficients and their covariance."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from hode.core.analysis.standard_errors import covariance, standard_errors
from hode.core.expression.tree import Call, Expr, Name, substitute, walk, weight_name
from hode.core.findings.estimates import Coefficient, Covariance, FittedExperiment, FittedValue
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Fit, Problem
from hode.core.laws.terms import Factor, Law, Term, spell
from hode.core.model import equations
from hode.core.model.parameters import Parameters
from hode.core.model.system import initial_name
from hode.core.search.ranking import Ranking
from hode.core.solvers.adaptive import SolverSettings

# The letters that name a constant, by the operation that it stands in.
_ROLES = {"/": "K", "**": "n", "exp": "k", "tanh": "k", "sin": "omega", "cos": "omega"}


def describe_values(problem: Problem, fit: Fit, errors: Parameters | None = None) -> Findings:
    """Return the estimates and initial values. What differs by experiment is the first one's.

    In a population they are the typical ones, also in each experiment.
    """
    model, record = problem.model, problem.record
    experiments = list(_experiments(problem, fit, errors))
    differing = {estimate.name for estimate in model.per_experiment}

    def flagged(name: str, entry: FittedValue) -> FittedValue:
        return entry.updated(per_experiment=True) if name in differing else entry

    optional = {
        "inputs": model.inputs,
        "doses": [dose.state for dose in model.doses],
        "experiments": experiments if record.experiments[0].name else (),
    }
    return Findings(
        parameters={name: flagged(name, one) for name, one in experiments[0].parameters.items()},
        initial={s: flagged(initial_name(s), one) for s, one in experiments[0].initial.items()},
        solver=SolverSettings(fit.sizes, fit.implicit).name,
    ).updated(**{key: value for key, value in optional.items() if value})


def _experiments(
    problem: Problem, fit: Fit, errors: Parameters | None
) -> Iterator[FittedExperiment]:
    """Yield the values that hold in each experiment."""
    model = problem.model
    starts = problem.conditions(fit).at(problem.mesh.restart)
    starts.estimates[len(model.declared) :] = 0
    initial = equations.initial_state(model, starts)
    for index, experiment in enumerate(problem.record.experiments):
        stderrs = errors.of_experiment(index).tolist() if errors else [None] * len(model.estimated)
        columns = model.estimated, starts.estimates[:, index], stderrs
        fitted = {e.name: FittedValue(value=x, stderr=s) for e, x, s in zip(*columns, strict=True)}
        yield FittedExperiment(
            name=experiment.name,
            parameters={e.name: fitted[e.name] for e in model.declared if not e.state},
            initial={
                state: fitted.get(initial_name(state), FittedValue(value=value)).updated(
                    estimated=initial_name(state) in fitted
                )
                for state, value in zip(model.states, initial[:, index], strict=True)
            },
            covariates=dict(zip(model.covariates, starts.exogenous[:, index], strict=False)),
        )


def describe_coefficients(
    laws: Mapping[str, Law],
    errors: Iterable[float],
    order: Sequence[str],
    tokens: Mapping[str, Expr],
    taken: Collection[str],
) -> dict[str, tuple[Coefficient, ...]]:
    """Return the numbers of each law, under names that are not `taken`.

    `errors` has a standard error for each number, and `order` is that of the factors in print.
    """
    stderrs, used = iter(errors), {*taken, *order}

    def fresh(letter: str) -> str:
        name = next(name for k in count(1) if (name := f"{letter}{k}") not in used)
        used.add(name)
        return name

    def describe(term: Term) -> Coefficient:
        name, stderr = fresh("c"), next(stderrs)
        inner = [
            FittedValue(name=fresh(_role(form, k)), value=value, stderr=next(stderrs))
            for form, constants in term.factors
            for k, value in enumerate(constants)
        ]
        labels = (Name(str(constant.name)) for constant in inner)
        named_factors = tuple(
            Factor(substitute(form, {weight_name(k): next(labels) for k in range(len(constants))}))
            for form, constants in term.factors
        )
        return Coefficient(
            name=name,
            term=substitute(spell([Term(1.0, term.factors)], order), tokens),
            form=substitute(spell([Term(1.0, named_factors)], order), tokens),
            value=term.coefficient,
            stderr=stderr,
            held=term.unit,
            constants=tuple(inner),
        )

    return {name: tuple(map(describe, law)) for name, law in laws.items()}


def _role(form: Expr, index: int, letter: str = "b") -> str:
    """Return the customary letter for a constant, from the innermost operation around it."""
    if not isinstance(form, Call):
        return letter
    slot = Name(weight_name(index))
    inner = next(arg for arg in form.args if slot in walk(arg))
    if letter == "omega" and form.op == "+" and inner == slot:
        return "phi"
    in_base = form.op == "**" and inner is form.args[0]
    return _role(inner, index, letter if in_base else _ROLES.get(form.op, letter))


def numbers_by_name(coefficients: Mapping[str, Sequence[Coefficient]]) -> dict[str, FittedValue]:
    """Return every number of the laws, in the order of `Parameters.law`."""
    terms = (term for law in coefficients.values() for term in law)
    return {str(one.name): one for term in terms for one in (term, *term.constants)}


def with_numbers_changed(
    findings: Findings, change: Callable[[str | None, FittedValue], FittedValue]
) -> Findings:
    """Return the findings with `change` applied to each estimate and each number of a law."""
    coefficients = {
        law: [
            change(term.name, term).updated(constants=[change(c.name, c) for c in term.constants])
            for term in terms
        ]
        for law, terms in findings.coefficients.items()
    }
    return findings.updated(
        parameters={name: change(name, entry) for name, entry in findings.parameters.items()},
        initial={s: change(initial_name(s), entry) for s, entry in findings.initial.items()},
        coefficients=coefficients,
    )


def describe_covariance(problem: Problem, ranking: Ranking, laws: Iterable[str]) -> Covariance:
    """Return the winner's covariance, given the names of the numbers of its `laws`."""
    free = np.isinf(standard_errors(problem, ranking))
    matrix = np.where(free | free[:, None], np.nan, covariance(problem, ranking))
    names = *(estimate.name for estimate in problem.model.shared), *laws
    return Covariance(names=names, matrix=matrix.tolist())
