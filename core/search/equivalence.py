"""Which candidates say nothing that a better one does not."""

from itertools import product

import numpy as np

from hode.core.expression.tree import Expr
from hode.core.inference.problem import Problem
from hode.core.laws.terms import Law, Term, law_values
from hode.core.model import equations
from hode.core.search.first_integrals import EXACT, FirstIntegrals
from hode.core.search.refit import Refit

_POINTS = 400  # at which laws are compared
_MARGIN = 0.3  # of its range, by which the points go beyond each state's trajectory
_ALIKE = 0.03  # relative: laws that differ by more are rivals, even if one contains the other
_INSIGNIFICANT = 2.0  # nats gained for each further number
_NUDGE = 1e-7  # relative
_LIMITS = (1e-12, 1e12)  # factors that take a constant to zero and to infinity
_MOST_STEPS, _CONVERGING = 5, 0.2  # each step leaves at most this share of the difference


class Equivalence:
    """A comparison of laws at random states near the winner's trajectory, and on its level set."""

    def __init__(self, problem: Problem, winner: Refit) -> None:
        model, nodes, rng = problem.model, winner.fit.nodes, np.random.default_rng(0)
        low, high = nodes.min(axis=1), nodes.max(axis=1)
        margin = _MARGIN * np.maximum(high - low, 0.1 * winner.fit.sizes)
        low = np.where(low > 0, np.maximum(low - margin, low / 2), low - margin)
        states = rng.uniform(low, high + margin, (_POINTS, len(nodes))).T
        times = rng.uniform(problem.mesh.time.min(), problem.mesh.time.max(), _POINTS)
        anywhen = rng.choice(np.flatnonzero(problem.mesh.distinct), _POINTS)
        at = problem.conditions(winner.fit).at(anywhen)._replace(t=times)

        def sample(states: np.ndarray) -> _Sample:
            return _Sample(problem.arguments_at(at, states))

        self._anywhere = sample(states)
        unknowns = list(map(self._anywhere.values, winner.candidate))
        integrals = FirstIntegrals(states, equations.known_rates(model, at, states, unknowns))
        mesh = problem.mesh
        integrals.keep_equal_at(nodes[:, mesh.restart | mesh.boluses.any(axis=0)])
        self._level = sample(integrals.project(states, nodes[:, 0])) if integrals.weights else None
        self._quantities = integrals.expressions(model.states)
        self.conserved: list[Expr] = []  # filled once they have made two candidates the same

    def adds_nothing(self, rival: Refit, better: Refit, variance_inflation: float) -> bool:
        """Whether the rival can express the better laws, all but does, and gains nothing."""
        extra = len(rival.evidence.widths) - len(better.evidence.widths)
        gain = better.evidence.data_cost - rival.evidence.data_cost
        if gain / variance_inflation > _INSIGNIFICANT * max(extra, 0.25):
            return False
        if all(map(self._anywhere.spans, rival.candidate, better.candidate)):
            return True
        if self._level and all(map(self._level.spans, rival.candidate, better.candidate)):
            self.conserved = self._quantities
            return True
        return False


class _Sample:
    """The arguments of the unknowns at some points, at which laws are compared."""

    def __init__(self, arguments: dict[str, np.ndarray]) -> None:
        self._arguments = arguments
        self._values: dict[Law, np.ndarray] = {}

    def values(self, law: Law) -> np.ndarray:
        """Return a law's values at the points."""
        if law not in self._values:
            self._values[law] = law_values(law, self._arguments, _POINTS)
        return self._values[law]

    @np.errstate(all="ignore")
    def spans(self, rival: Law, better: Law) -> bool:
        """Whether the rival's terms, with slightly other numbers, equal the better law."""
        if not (rival and better):
            return rival == better
        keep = np.isfinite(self.values(rival) + self.values(better))
        values, goal = self.values(rival)[keep], self.values(better)[keep]
        if len(goal) < _POINTS // 4:
            return False
        misses = np.linalg.norm(values - goal)
        if not misses <= _ALIKE * np.linalg.norm(goal):
            return False
        if self._covers(rival, better, keep):
            return True
        # Constants inside a function reach the better law's only over several Gauss-Newton steps.
        for _ in range(_MOST_STEPS):
            if not (rival := self._closer(rival, keep, goal)):
                return False
            before, misses = misses, np.linalg.norm(self.values(rival)[keep] - goal)
            if misses < 10 * EXACT * np.linalg.norm(goal):
                return True
            if not misses < _CONVERGING * before:
                return False
        return False

    def _covers(self, rival: Law, better: Law, keep: np.ndarray) -> bool:
        """Whether each of the better terms is one of the rival's, or the limit of a spare one."""
        ours, theirs = ({t.shape for t in law} for law in (better, rival))
        spare = [term for term in rival if term.shape not in ours]
        for goal in (self.values((t,))[keep] for t in better if t.shape not in theirs):
            if not (match := next((t for t in spare if self._tends_to(t, keep, goal)), None)):
                return False
            spare.remove(match)
        return True

    def _tends_to(self, term: Term, keep: np.ndarray, goal: np.ndarray) -> bool:
        """Whether a term tends to a multiple of `goal` as a constant goes to zero or infinity.

        For example, `x/(K + x)` becomes `x` for a huge K and 1 for a tiny one.
        """
        for index, factor in product(range(1, len(term.numbers)), _LIMITS):
            numbers = np.array(term.numbers)
            numbers[index] *= factor
            limit = self.values((term.with_numbers(iter(numbers)),))[keep]
            misses = np.linalg.norm(goal - limit * (limit @ goal) / (limit @ limit))
            if misses < 10 * EXACT * np.linalg.norm(goal):
                return True
        return False

    def _closer(self, law: Law, keep: np.ndarray, goal: np.ndarray) -> Law:
        """Return the law after a Gauss-Newton step towards `goal`; empty if it has no slopes."""
        nudged = [
            self.values((term.with_numbers(iter(term.numbers * (1 + _NUDGE * nudge))),))
            - self.values((term,))
            for term in law
            for nudge in np.eye(len(term.numbers))
        ]
        columns = np.transpose(nudged)[keep] / _NUDGE
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()):
            return ()
        step = np.linalg.lstsq(columns / norms, goal - self.values(law)[keep])[0]
        numbers = iter([n for term in law for n in term.numbers] * (1 + step / norms))
        return tuple(term.with_numbers(numbers) for term in law)
