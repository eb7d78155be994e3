"""Whether a system is stiff: whether stability, and not accuracy, would limit explicit steps."""

import numpy as np

from hode.core.inference.problem import Fit, Problem
from hode.core.model import equations
from hode.core.solvers.adaptive import Integration, SolverSettings, solve, unknowns_at
from hode.core.solvers.hybrid import LawFunction

_STIFF = 50.0  # e-foldings of decay within an interval; Tsit5 is stable for about 3 in a step
_NUDGE = 1e-7  # of a state's size

Effort = tuple[float, int]  # a solver's tolerance, and its most steps
ROUGH = (1e-6, 20_000)
SKETCHY = (1e-3, 1000)  # only to rank random starts, of which the wild ones may as well fail


@np.errstate(all="ignore")
def is_stiff(problem: Problem, law: LawFunction, fit: Fit) -> bool:
    """Whether the system is stiff at any node of the fit.

    Minus the Jacobian's trace is the sum of the rates of decay, in any units. Each slope is the
    milder one of the two sides, so that a switch does not count, and is taken just beside the node,
    since a sign jumps on both sides of zero.
    """
    model, at, nodes = problem.model, problem.conditions(fit), np.nextafter(fit.nodes, np.inf)

    def rates(states: np.ndarray) -> np.ndarray:
        unknowns = unknowns_at(model, law, fit.parameters.law, at, states)
        return equations.known_rates(model, at, states, unknowns)

    here, decay = rates(nodes), np.zeros(nodes.shape[1])
    for i, nudge in enumerate(_NUDGE * fit.sizes):
        shift = nudge * np.eye(len(nodes))[i, :, None]
        sides = here[i] - rates(nodes + shift)[i], rates(nodes - shift)[i] - here[i]
        decay += np.minimum(*sides) / nudge
    return bool(np.any(decay * problem.mesh.length > _STIFF))


def rough_path(problem: Problem, law: LawFunction, fit: Fit, effort: Effort = ROUGH) -> Integration:
    """Return a quick solution along the nodes, at a loose tolerance."""
    solver = SolverSettings(fit.sizes, fit.implicit, *effort)
    return solve(problem.model, law, fit.parameters, problem.nodes, solver)


def with_solver(problem: Problem, law: LawFunction, fit: Fit) -> Fit:
    """Return the fit, made implicit if the system is stiff on its way from the initial values."""
    if problem.model.solver != "automatic" or fit.implicit:
        return fit
    path = rough_path(problem, law, fit)
    if path.failure and path.stuck is None:
        return fit  # on the way to a blow-up, anything may look stiff
    nodes = path.states
    if path.stuck is not None:
        nodes = np.where(np.isnan(nodes), path.stuck[:, None], nodes)
    return fit._replace(implicit=is_stiff(problem, law, fit._replace(nodes=nodes)))


def with_hidden_solved(problem: Problem, law: LawFunction, fit: Fit) -> Fit:
    """Return the fit with its hidden states taken from a rough solution.

    Stiff steps need hidden states of about the right size, which constants seldom are.
    """
    path, model = rough_path(problem, law, fit), problem.model
    if path.failure:
        return fit
    hidden = np.isin(model.states, model.hidden_states)[:, None]
    fit = fit._replace(nodes=np.where(hidden, path.states, fit.nodes))
    return fit._replace(sizes=problem.scales_along(fit).states)
