"""The scale of a latent state: its size in a fit, and the one in which it is reported."""

import numpy as np

from hode.core.expression.tree import Name, call, substitute
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.scales import spread
from hode.core.laws.canonical import expand
from hode.core.laws.latent_terms import anchors
from hode.core.laws.terms import Term, all_terms, arguments_of
from hode.core.model.latent import latent_states
from hode.core.propose.proposal import Proposal
from hode.core.search.refit import NEARBY, Refit, natural_sizes, refit

_DIP = 0.1  # of its size, by which a state of one sign may pass zero
_ROUNDING = 1e-9


def with_nodes(problem: Problem, fit: Fit, nodes: np.ndarray) -> Fit:
    """Return a fit with other states at its nodes, and with their sizes and initial values."""
    model, first = (
        problem.model,
        dict(zip(problem.model.states, nodes[:, problem.mesh.restart], strict=True)),
    )
    shared = [
        first[e.state][0] if e.state else x
        for e, x in zip(model.shared, fit.parameters.shared, strict=True)
    ]
    each = fit.parameters.per_experiment.copy()
    for row, estimate in zip(each, model.per_experiment, strict=True):
        row[:] = first[estimate.state] if estimate.state else row
    values = problem.space.clipped(
        fit.parameters._replace(shared=np.array(shared), per_experiment=each)
    )
    latent, sizes = list(latent_states(model)), fit.sizes.copy()
    sizes[latent] = spread(nodes[latent]) + 1e-300
    return fit._replace(parameters=values, nodes=nodes, sizes=sizes)


def in_normal_scale(problem: Problem, fitted: Refit) -> Refit:
    """Return a refit with each anchor at 1, or at -1 if that keeps its state positive.

    A state that stands in a function without a constant, as in sin(h), has a scale of its own.
    """
    proposal: Proposal = fitted
    places = anchors(problem.model, fitted.candidate, natural_sizes(problem, fitted)[0])
    for state, place in places.items():
        scale = [x for one in all_terms(proposal.candidate) for x in one.numbers][place]
        values = scale * proposal.fit.nodes[state]
        scale *= -1 if values.max() < -_DIP * values.min() else 1
        scaled = (_scaled(problem, proposal, state, x) for x in (scale, abs(scale)))
        proposal = next(filter(None, scaled), proposal)
    laws = tuple(tuple(map(_held_if_one, law)) for law in proposal.candidate)
    rounds, start = (
        (NEARBY[0]._replace(iterations=2),),
        Proposal(laws, proposal.fit, entered=fitted.entered),
    )
    return refit(problem, rounds, start, substeps=fitted.fit.substeps) or fitted


def _scaled(problem: Problem, proposal: Proposal, state: int, scale: float) -> Proposal | None:
    """Return a candidate with a state multiplied by `scale`, if its terms keep their shapes."""
    name, own, laws = Name(problem.model.states[state]), latent_states(problem.model)[state], []
    for k, law in enumerate(proposal.candidate):
        terms = []
        for one in law:
            if name.name not in arguments_of(tuple(f for f in one.shape if f != name)):
                new = [one._replace(coefficient=one.coefficient / scale ** one.shape.count(name))]
            else:
                new = [
                    *(
                        expand(substitute(one.expression(), {name.name: call("/", name, scale)}))
                        or ()
                    )
                ]
            if [term.shape for term in new] != [one.shape]:
                return None
            terms.append(Term(new[0].coefficient * (scale if k == own else 1), new[0].factors))
        laws.append(tuple(terms))
    nodes = proposal.fit.nodes.copy()
    nodes[state] *= scale
    return Proposal(tuple(laws), with_nodes(problem, proposal.fit, nodes))


def _held_if_one(one: Term) -> Term:
    """Return a term with its coefficient held, if that has been scaled to 1 or -1."""
    if abs(abs(one.coefficient) - 1) < _ROUNDING:
        return Term(float(np.sign(one.coefficient)), one.factors, True)
    return one
