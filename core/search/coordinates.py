"""Changes of a latent state's coordinate, which alter the equations and not what is measured.

An affine change h -> s*(h + a*x + b) turns polynomials in the states into polynomials. So each law
is held as polynomials, one for each product of inputs and functions that its terms have.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from hode.core.expression.tree import Name
from hode.core.inference.problem import Problem
from hode.core.laws.constraints import keeps_rules
from hode.core.laws.terms import Factor, Term, all_terms, arguments_of, law, term
from hode.core.model.latent import latent_names, latent_states
from hode.core.propose.proposal import Proposal
from hode.core.search.latent_scale import with_nodes

_POINTS = 80  # along the trajectory, at which terms are measured
_BEAM = 4  # coordinates that the search for the sparsest goes on from
_ROUNDING = 1e-9  # of a law's size: a term that the change has cancelled
_FARTHEST = 50.0  # sizes of a state, that a shift may reach
_CANCELLED = 25  # of the largest terms, each of which a step may cancel
_SLIGHT = (0.005, 0.03, 0.12)  # shares of its law, below which a move drops a term
_OF_A_DEGREE = 0.15  # what a term counts for beyond 1


class Coordinates:
    """A candidate, ready to be written in other coordinates.

    A change is a matrix that acts on 1 and the states, each in units of its size.
    """

    def __init__(self, problem: Problem, proposal: Proposal) -> None:
        model, fit = problem.model, proposal.fit
        self._problem, self._proposal, self._sizes = problem, proposal, np.r_[1.0, fit.sizes]
        self._latent, states = latent_states(model), [Name(state) for state in model.states]
        self.same = np.eye(len(self._sizes))

        def parted(one: Term) -> tuple[tuple[int, ...], tuple[Factor, ...]]:
            powers = sorted(1 + states.index(form) for form in one.shape if form in states)
            return tuple(powers), tuple(f for f in one.factors if f.form not in states)

        parts = list(map(parted, all_terms(proposal.candidate)))
        self._rests = list(dict.fromkeys([(), *(rest for _, rest in parts)]))
        inside = {name for rest in self._rests for name in arguments_of(Term(1.0, rest).shape)}
        self.changeable = inside.isdisjoint(latent_names(model))
        degree = max([1, *(len(powers) for powers, _ in parts)])
        self._monomials, self._probes, self._solver = _basis(len(states), degree)
        self._laws = np.zeros((len(proposal.candidate), len(self._rests), len(self._monomials)))
        owners = (k for k, one in enumerate(proposal.candidate) for _ in one)
        places = {tuple(row[row > 0]): j for j, row in enumerate(self._monomials)}
        for k, one, (powers, rest) in zip(
            owners, all_terms(proposal.candidate), parts, strict=True
        ):
            self._laws[k, self._rests.index(rest), places[powers]] += one.coefficient
        self._laws *= self._values(self._sizes[:, None])[:, 0]

        # A state can be added to a latent one if its rate is a law or another state.
        unknowns = [Name(unknown.name) for unknown in model.unknowns]
        self._rates = np.zeros((len(self._sizes), *self._laws.shape[1:]))
        self._addable = [0]
        for i, equation in enumerate(model.equations, 1):
            if equation in unknowns:
                self._rates[i] = self._laws[unknowns.index(equation)] / self._sizes[i]
            elif equation in states:
                j = 1 + states.index(equation)
                self._rates[i, 0, places[j,]] = self._sizes[j] / self._sizes[i]
            self._addable += [i] if equation in (*unknowns, *states) else []

        rows = np.flatnonzero(problem.mesh.distinct)
        rows = rows[np.linspace(0, len(rows) - 1, _POINTS).astype(int)]
        self._arguments = arguments = {
            name: x[rows] for name, x in problem.arguments_along(fit).items()
        }
        self._path = np.vstack([np.ones(_POINTS), fit.nodes[:, rows]]) / self._sizes[:, None]
        self._others = np.array(
            [Term(1.0, x).values(arguments) * np.ones(_POINTS) for x in self._rests]
        )

    def changed(self, change: np.ndarray, least: float = _ROUNDING) -> Proposal:
        """Return the candidate after a change, without the terms below this share of their law."""
        model, fit = self._problem.model, self._proposal.fit
        coefficients = self._coefficients(change)
        kept = self._shares(change, coefficients) > least
        coefficients = coefficients / self._values(self._sizes[:, None])[:, 0]
        laws = []
        for unknown, row, keep in zip(model.unknowns, coefficients, kept, strict=True):
            terms = []
            for group, j in np.argwhere(keep):
                powers = [Factor(Name(model.states[i - 1])) for i in self._monomials[j] if i]
                terms.append(term([*powers, *self._rests[group]], float(row[group, j])))
            terms = [one for one in terms if set(arguments_of(one.shape)) <= {*unknown.arguments}]
            laws.append(
                law(t for t in terms if keeps_rules(unknown.vocabulary, t, self._arguments))
            )
        scaled = np.vstack([np.ones(fit.nodes.shape[1]), fit.nodes]) / self._sizes[:, None]
        nodes = (self._sizes[:, None] * (change @ scaled))[1:]
        return Proposal(
            tuple(laws), with_nodes(self._problem, fit, nodes), entered=self._proposal.entered
        )

    def apart(self) -> np.ndarray:
        """Return the change that leaves of each latent state what the others do not say of it."""
        change = self.same.copy()
        for i in (1 + state for state in self._latent):
            others, path = [j for j in self._addable if j != i], change @ self._path
            change[i] -= np.linalg.lstsq(path[others].T, path[i])[0] @ change[others]
            change[i] /= np.std(change[i] @ self._path) + 1e-12
        return change

    def sparsest(self, slight: float, count: int) -> list[np.ndarray]:
        """Return the changes that leave the fewest terms above the share `slight` of their law.

        Each step of the search cancels one term, by adding a constant or a state to a latent one.
        """
        steps = [(1 + state, j) for state in self._latent for j in self._addable if j != 1 + state]
        found, beam = dict[bytes, tuple[float, np.ndarray]](), [self.same]
        for _ in range(len(self._addable) * len(self._latent)):
            further = [
                one for change in beam for step in steps for one in self._cancelling(change, *step)
            ]
            fresh: dict[bytes, tuple[float, np.ndarray]] = {}
            for change in (*beam, *further):
                shares = self._shares(change, self._coefficients(change))
                weights = 1 + _OF_A_DEGREE * np.count_nonzero(self._monomials, axis=1)
                terms = np.sum(weights * shares**2 / (shares**2 + slight**2))
                pattern = (shares > slight).tobytes()
                if terms < (fresh.get(pattern) or found.get(pattern) or [np.inf])[0] - 1e-6:
                    fresh[pattern] = terms, change
            found |= fresh
            beam = [change for _, change in sorted(fresh.values(), key=lambda one: one[0])[:_BEAM]]
        return [
            self._upright(change)
            for _, change in sorted(found.values(), key=lambda one: one[0])[:count]
        ]

    def _upright(self, change: np.ndarray) -> np.ndarray:
        """Return a change with each latent state turned to be positive in the mean."""
        signs, latent = np.ones(len(change)), [1 + state for state in self._latent]
        signs[latent] = np.where(np.mean(change[latent] @ self._path, axis=1) < 0, -1, 1)
        return signs[:, None] * change

    def _cancelling(self, change: np.ndarray, state: int, added: int) -> Iterator[np.ndarray]:
        """Yield the change followed by each multiple of `added` that cancels a large term."""

        def stepped(multiple: float) -> np.ndarray:
            step = self.same.copy()
            step[state, added] = multiple
            return step @ change

        # Each coefficient is a polynomial in the multiple.
        multiples = np.linspace(-1, 1, self._monomials.shape[1] + 2)
        samples = np.array([self._coefficients(stepped(x)).ravel() for x in multiples])
        polynomials = np.polyfit(multiples, samples, len(multiples) - 1).T
        sizes = self._shares(change, self._coefficients(change)).ravel()
        roots = set()
        for j in np.argsort(-sizes)[: min(np.sum(sizes > _ROUNDING), _CANCELLED)]:
            clean = np.where(
                np.abs(polynomials[j]) > _ROUNDING * np.abs(polynomials[j]).max(), polynomials[j], 0
            )
            roots |= {
                x.real for x in np.roots(clean) if abs(x.imag) < 0.1 * abs(x) < 0.1 * _FARTHEST
            }
        return map(stepped, sorted(roots))

    def _coefficients(self, change: np.ndarray) -> np.ndarray:
        """Return the coefficients after a change, as (laws, products of the rest, monomials)."""
        laws = self._laws.copy()
        for state, unknown in self._latent.items():
            laws[unknown] = self._sizes[1 + state] * np.tensordot(change[1 + state], self._rates, 1)
        return laws @ (self._values(np.linalg.solve(change, self._probes)) @ self._solver)

    def _shares(self, change: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the size of each term along the trajectory, as a share of its law's."""
        values = self._others[:, None] * self._values(change @ self._path)
        whole = np.linalg.norm(np.tensordot(coefficients, values, 2), axis=1) + 1e-300
        return np.abs(coefficients) * np.linalg.norm(values, axis=2) / whole[:, None, None]

    def _values(self, points: np.ndarray) -> np.ndarray:
        """Return each monomial at points whose first row is 1."""
        return points[self._monomials].prod(axis=1)


@cache
def _basis(states: int, degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all monomials as the rows of their factors, some points, and their values' inverse."""
    monomials = np.array(list(combinations_with_replacement(range(states + 1), degree)))
    points = np.random.default_rng(0).uniform(-1, 1, (states + 1, 2 * len(monomials)))
    points[0] = 1
    return monomials, points, np.linalg.pinv(points[monomials].prod(axis=1))


def in_sparser_coordinates(problem: Problem, parent: Proposal) -> list[Proposal]:
    """Return a candidate in its sparsest coordinates, without the terms that all but cancel."""
    if not latent_states(problem.model) or not (found := Coordinates(problem, parent)).changeable:
        return []
    changes = found.sparsest(_SLIGHT[1], _BEAM + 2)
    affine = [found.changed(change, least) for change in changes for least in _SLIGHT]
    return [*affine, *_in_powers(problem, parent)]


def _in_powers(problem: Problem, parent: Proposal) -> Iterator[Proposal]:
    """Yield a candidate with h**p as its state, where h and h'/h enter only through that power."""
    for state, own in latent_states(problem.model).items():
        h, laws = Factor(Name(problem.model.states[state])), list(enumerate(parent.candidate))
        power = math.gcd(*(t.factors.count(h) - (k == own) for k, one in laws for t in one))
        if power < 2:
            continue
        candidate, nodes = [], parent.fit.nodes.copy()
        for k, one in laws:
            terms = []
            for old in one:
                degree = (old.factors.count(h) - (k == own)) // power + (k == own)
                factors = [*(factor for factor in old.factors if factor != h), *[h] * degree]
                terms.append(term(factors, old.coefficient * (power if k == own else 1)))
            candidate.append(law(terms))
        nodes[state] **= power
        yield Proposal(tuple(candidate), with_nodes(problem, parent.fit, nodes))
