"""Which candidates say nothing that a better one does not."""

import numpy as np

from hode.core.expression.tree import Expr
from hode.core.inference.problem import Problem
from hode.core.laws.terms import Law, law_values
from hode.core.model import equations
from hode.core.model.latent import latent_states
from hode.core.search.evidence import structure_cost
from hode.core.search.first_integrals import FirstIntegrals
from hode.core.search.latent_equivalence import ShortSolutions
from hode.core.search.refit import Refit

_POINTS = 400  # at which laws are compared
_MARGIN = 0.3  # of its range, by which the points go beyond each state's trajectory
# Relative differences: up to which a longer law behaves like a shorter one, and two are one law.
_ALIKE, _SAME = 0.05, 0.003
_SAME_SOLUTIONS = 0.01  # the second of those, for solutions from latent starts that were fitted
_INSIGNIFICANT = 3.0  # nats gained for each further number: the best of many gains that by chance
_LONGER = 2.0  # nats of description, where the numbers are as many


class Equivalence:
    """A comparison of laws at random states near the winner's trajectory, and on its level set."""

    def __init__(self, problem: Problem, winner: Refit) -> None:
        self._problem, self._winner = problem, winner
        self._solutions = ShortSolutions(problem, winner) if latent_states(problem.model) else None
        model, nodes, rng = problem.model, winner.fit.nodes, np.random.default_rng(0)
        low, high = nodes.min(axis=1), nodes.max(axis=1)
        margin = _MARGIN * np.maximum(high - low, 0.1 * winner.fit.sizes)
        amounts = low > -_ALIKE * high  # which stay positive, though noise may not
        low = np.where(amounts, np.maximum(low - margin, np.maximum(low, 0) / 2), low - margin)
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
        late = any(dose.delayed for dose in model.doses)  # such boluses fall between the nodes
        integrals.keep_equal_at(
            nodes[:, mesh.distinct if late else mesh.restart | mesh.boluses.any(axis=0)]
        )
        self._level = sample(integrals.project(states, nodes[:, 0])) if integrals.weights else None
        self._quantities = integrals.expressions(model.states)
        self.conserved: list[Expr] = []  # filled once they have made two candidates the same

    def adds_nothing(self, rival: Refit, better: Refit, variance_inflation: float) -> bool:
        """Whether the rival gains nothing, is no shorter, and behaves alike around the record."""
        if self._solutions:
            return better is self._winner and self._in_other_coordinates(rival, variance_inflation)
        extra = len(rival.evidence.widths) - len(better.evidence.widths)
        gain = better.evidence.data_cost - rival.evidence.data_cost
        if extra < 0 or gain / variance_inflation > _INSIGNIFICANT * max(extra, 0.25):
            return False
        costs = [structure_cost(self._problem, one.candidate) for one in (rival, better)]
        longer = extra > 0 or costs[0] > costs[1] + _LONGER
        limit, pairs = (
            _ALIKE if longer else _SAME,
            [*zip(rival.candidate, better.candidate, strict=True)],
        )
        if all(self._anywhere.difference(*pair) <= limit for pair in pairs):
            return True
        if self._level and all(self._level.difference(*pair) <= limit for pair in pairs):
            self.conserved = self._quantities
            return True
        return False

    def _in_other_coordinates(self, rival: Refit, variance_inflation: float) -> bool:
        """Whether a rival gains nothing, and follows the winner around the record."""
        ours, theirs = self._winner.evidence, rival.evidence
        extra, gain = len(theirs.widths) - len(ours.widths), ours.data_cost - theirs.data_cost
        if not -_INSIGNIFICANT < gain / variance_inflation <= _INSIGNIFICANT * max(extra, 0.25):
            return False
        return self.difference(rival, self._winner) <= (_ALIKE if extra > 0 else _SAME_SOLUTIONS)

    def difference(self, rival: Refit, winner: Refit) -> float:
        """Return the largest relative difference between two fits' laws, around the record."""
        if self._solutions:
            return self._solutions.difference(rival)
        sample = self._level or self._anywhere
        return max(map(sample.difference, rival.candidate, winner.candidate))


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
    def difference(self, rival: Law, better: Law) -> float:
        """Return the RMS difference of two laws where both are defined, against the better one."""
        keep = np.isfinite(self.values(rival) + self.values(better))
        values, goal = self.values(rival)[keep], self.values(better)[keep]
        if len(goal) < _POINTS // 4:
            return np.inf
        return float(np.linalg.norm(values - goal) / (np.linalg.norm(goal) + 1e-300))
