"""Proposals for systems with latent states, whose trajectories must be found with the equations.

Full polynomials are closed under a change of coordinate. So they are fitted first, from each guess
of the trajectories, and the coordinate with the fewest terms is sought only afterwards.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from hode.core.expression.tree import Name
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import Problem
from hode.core.laws.constraints import keeps_rules
from hode.core.laws.monomials import monomials
from hode.core.laws.terms import Factor, Law, law, law_values, term
from hode.core.methods.ode_search import tuned_constants
from hode.core.model.latent import latent_names
from hode.core.model.system import TIME, Unknown
from hode.core.propose import native
from hode.core.propose.from_rates import from_library
from hode.core.propose.latent_starts import smoothed, starts
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import Reference
from hode.core.search.coordinates import Coordinates
from hode.core.search.latent_scale import with_nodes
from hode.core.search.refit import Refit, refit
from hode.core.search.search import Proposers
from hode.core.search.trajectory_scorer import TrajectoryScorer

# The gaps close in stages, after each of which only so many of the fits go on.
_STAGES = ((0.1, 24), (0.3, 24), (1.0, 8), (3.0, 5), (10.0, 3))
_ITERATIONS = 10  # in a stage
_CUBIC, _QUADRATIC = 2, 3  # arguments, up to which the polynomials are full ones of this degree
_RIDGE = 1e-4  # of a unit column's square, against terms that the trajectory cannot tell apart
_SLIGHT = (0.02, 0.07, 0.2)  # shares of a law, below which a term is dropped
_COORDINATES = 2  # that are proposed for each fit and share
_REGRESSED, _DIRECT = 10, 6  # proposals by regression in each of those, and on each guess


def latent_proposers(rounds: int) -> Proposers[TrajectoryScorer]:
    """Return the sources of candidates where no network has been trained."""
    return Proposers(
        [from_latent_starts], last={"Tuned constants": tuned_constants} if rounds else {}
    )


def from_latent_starts(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
    """Return sparse systems along each guess of the latent states, and along the best full fits."""
    problem, tasks = scorer.problem, scorer.tasks
    if not (latent_names(problem.model) and (base := smoothed(problem))):
        return []
    guesses = [
        one._replace(fit=with_nodes(problem, one.fit, one.fit.nodes))
        for one in starts(problem, base)
    ]
    # Linear systems are fitted apart: they need no good guess, but seldom fit as closely.
    fits = [
        *_best_fits(scorer, guesses, linear=False),
        *_best_fits(scorer, guesses, linear=True)[:1],
    ]
    thinned = tasks("Seeking coordinates", partial(_sparse_systems, problem), fits)
    direct = tasks(
        "Regressing on each guess", partial(from_library, problem, native.NARROW), guesses
    )
    return [*_in_turn(thinned), *_in_turn([proposals[:_DIRECT] for proposals in direct])]


def _best_fits(
    scorer: TrajectoryScorer, guesses: Sequence[Reference], linear: bool
) -> list[Proposal]:
    """Return the closest of the full systems that are fitted from each guess."""
    fits = [_full_polynomials(scorer.problem, one, linear) for one in guesses]
    for tightness, count in _STAGES:
        work = partial(_refitted, scorer.problem, Round(tightness, _ITERATIONS, 0.1))
        fitted = filter(None, scorer.tasks("Fitting the hidden states", work, fits[:count]))
        fits = [*sorted(fitted, key=lambda one: one.evidence.data_cost)]
    return fits


def _in_turn(lists: Sequence[list[Proposal]]) -> Iterator[Proposal]:
    """Yield the first of each list, then the second, and so on."""
    for rank in range(max(map(len, lists), default=0)):
        yield from (one[rank] for one in lists if rank < len(one))


def _full_polynomials(problem: Problem, reference: Reference, linear: bool) -> Proposal:
    """Return the full polynomials that follow a reference's rates."""
    arguments, latent = problem.arguments_along(reference.fit), latent_names(problem.model)

    def regressed(unknown: Unknown, rate: np.ndarray) -> Law:
        plain = [name for name in unknown.arguments if name != TIME]
        degree = 1 if linear else 3 if len(plain) <= _CUBIC else 2
        every = [m for d in range(degree + 1) for m in monomials(plain, d)]
        every = [m for m in every if len(plain) <= _QUADRATIC or sum(map(m.count, latent)) < 2]
        terms = [term(Factor(Name(name)) for name in m) for m in every]
        terms = [one for one in terms if keeps_rules(unknown.vocabulary, one, arguments)]
        columns = np.reshape(
            [law_values((t,), arguments, len(rate)) for t in terms], (-1, len(rate))
        )
        columns /= (lengths := np.linalg.norm(columns, axis=1) + 1e-300)[:, None]
        found = np.linalg.solve(
            columns @ columns.T + _RIDGE**2 * np.eye(len(terms)), columns @ rate
        )
        return law(
            t._replace(coefficient=x)
            for t, x in zip(terms, (found / lengths).tolist(), strict=True)
        )

    return Proposal(
        tuple(map(regressed, problem.model.unknowns, reference.unknowns)), reference.fit
    )


def _refitted(problem: Problem, plan: Round, proposal: Proposal) -> Refit | None:
    """Return a full system after one round, with its latent states kept apart from the others."""
    coordinates = Coordinates(problem, proposal)
    return refit(problem, (plan,), coordinates.changed(coordinates.apart(), -1.0), substeps=1)


def _sparse_systems(problem: Problem, full: Proposal) -> list[Proposal]:
    """Return a full system's largest terms in its sparsest coordinates, and regressions there."""
    coordinates, found, regressed = Coordinates(problem, full), [], []
    for slight in _SLIGHT[:-1]:
        for change in coordinates.sparsest(slight, _COORDINATES):
            found += [coordinates.changed(change, least) for least in _SLIGHT]
            whole = coordinates.changed(change)
            arguments, points = problem.arguments_along(whole.fit), len(problem.mesh.time)
            rates = np.array([law_values(one, arguments, points) for one in whole.candidate])
            reference = Reference(whole.fit.with_law(), rates)
            regressed.append(from_library(problem, native.NARROW, reference)[:_REGRESSED])
    return [*found, *_in_turn(regressed)]
