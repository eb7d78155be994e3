"""How the residuals of a fitted candidate respond to a change in one of its laws.

Near the candidate's own trajectory that response is linear. So the choice of a law becomes a
regression on the measurements themselves, with their real noise, also where its state is hidden.
"""

import numpy as np

from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.response import response
from hode.core.inference.schur_complement import SchurComplement, about_typical
from hode.core.laws.terms import count_numbers, law_values
from hode.core.model import equations
from hode.core.propose.regression import Regression
from hode.core.search.refit import Refit, prepare

_GAPS = Round(30, 0)
# The least Occam factor of a number, in nats, and its share of that of the candidate's own.
_LEAST_NUMBER_COST, _LIKE_THE_OTHERS = 2.0, 0.7
_DIRECTIONS = 120  # of a response that are kept: it integrates, and so hardly feels the others
_FELT = 1e-7  # of the strongest direction


class LawResponse:
    """The whitened residuals of a refit, less what the per-experiment values could absorb."""

    @classmethod
    def of(cls, problem: Problem, fitted: Refit) -> "LawResponse | None":
        """Return the response of a refit, or None if it is so unstable that this overflows."""
        shooting, fit = prepare(problem, fitted)
        found = shooting.run(fit, _GAPS)[1]
        return cls(problem, fitted, fit, found) if np.isfinite(found.whitened).all() else None

    def __init__(self, problem: Problem, fitted: Refit, fit: Fit, found: Linearised) -> None:
        table = found.whitened[problem.mesh.measured.T]
        table, local = np.split(table, [1 + fit.parameters.common_size], axis=1)
        table = about_typical(problem, fit, table, local)
        widths, noise = (
            fitted.evidence.per_experiment.widths,
            problem.observation.assumed_sd(fit.noise),
        )
        self._problem, self._fitted, self._gains = problem, fitted, found.gains
        self._unexplained = SchurComplement(problem, local, widths).beyond
        # The residuals, then their Jacobian. The rest is the tape's padding.
        self.table = self._unexplained(table[:, : 1 + fitted.evidence.law_block.stop])
        self.floor = problem.record.counts @ (problem.floor / noise) ** 2  # of their sum of squares
        self.arguments, self._at = problem.arguments_along(fit), problem.conditions(fit)
        points = len(problem.mesh.time)
        self.laws = np.array([law_values(law, self.arguments, points) for law in fitted.candidate])

    def to(self, unknown: int, values: np.ndarray) -> np.ndarray:
        """Return the response, (measurements, terms), to adding each row of values to one law."""
        problem, nodes, nudge = self._problem, self._fitted.fit.nodes, np.zeros_like(self.laws)
        nudge[unknown] = 1e-6 * (np.abs(self.laws[unknown]).max() or 1.0)
        rates, nudged = (
            equations.known_rates(problem.model, self._at, nodes, laws)
            for laws in (self.laws, self.laws + nudge)
        )
        entries = (nudged - rates)[None] / nudge[unknown]
        return self._unexplained(response(problem.mesh, self._gains, entries, values)[0])

    def number_cost(self, variance_inflation: float) -> float:
        """Return the Occam factor to expect of a further number, in nats."""
        eigenvalues = self._fitted.evidence.eigenvalues
        own = 0 if self._problem.model.effects else self._fitted.parameters.per_experiment.size
        occam = np.log1p(eigenvalues[: len(eigenvalues) - own] / variance_inflation) / 2
        return max(_LEAST_NUMBER_COST, _LIKE_THE_OTHERS * occam.sum() / max(len(occam), 1))

    def regression(self, unknown: int, variance_inflation: float) -> Regression:
        """Return the regression for one whole law, while all other numbers are free to follow.

        Its values are the law's own, corrected by whatever would cancel the residuals.
        """
        candidate, stated = self._fitted.candidate, self._problem.model.unknowns[unknown]
        first = (
            1 + self._fitted.evidence.law_block.start + sum(map(count_numbers, candidate[:unknown]))
        )
        others = np.delete(
            self.table, np.r_[0, first : first + count_numbers(candidate[unknown])], 1
        )
        basis, sizes, _ = np.linalg.svd(others / (np.linalg.norm(others, axis=0) + 1e-300), False)
        both = np.column_stack([self.table[:, 0], self.to(unknown, np.eye(self.laws.shape[1]))])
        both -= basis[:, sizes > _FELT] @ (basis[:, sizes > _FELT].T @ both)
        left, gains, right = np.linalg.svd(both[:, 1:], full_matrices=False)
        count = min(int(np.sum(gains > _FELT * gains[0])), _DIRECTIONS)
        rows, along = gains[:count, None] * right[:count], both[:, 0] @ left[:, :count]
        values = self.laws[unknown] - (along / gains[:count]) @ right[:count]
        beyond = np.sum((both[:, 0] - left[:, :count] @ along) ** 2) + self.floor
        floor = float(np.sqrt(beyond / (np.sum((rows @ values) ** 2) + 1e-300)))
        arguments = {name: self.arguments[name] for name in stated.arguments}
        worth = self._problem.record.counts.sum() / variance_inflation
        costs = (self.number_cost(variance_inflation),) * 2
        return Regression(arguments, values, rows, worth, floor, stated.vocabulary, costs)
