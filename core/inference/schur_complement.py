"""The Schur complement of a linearised fit's per-experiment values, one experiment at a time."""

from typing import NamedTuple

import numpy as np

from hode.core.inference.problem import Fit, Problem

_ROUNDING = 1e-14  # of the largest eigenvalue


class SchurComplement:
    """The per-experiment block of a Jacobian, factored so that it can be projected out.

    Rows are in the order of `whitened[mesh.measured.T]`. `local` has the columns of the
    per-experiment values, and `widths`, (values, experiments), the widths of their priors. Those of
    random effects are never ignored.
    """

    def __init__(self, problem: Problem, local: np.ndarray, widths: np.ndarray) -> None:
        self._least_ridge = float(bool(problem.model.effects))
        self.experiment = problem.experiment_of_residuals
        self._count = len(problem.record.experiments)
        self.local = local * widths.T[self.experiment] if len(widths) else local
        gram = self._moments(self.local)
        values, self.axes = np.linalg.eigh(np.nan_to_num(gram, posinf=0.0, neginf=0.0))
        limit = _ROUNDING * values.max(axis=1, keepdims=True, initial=0.0)
        self.eigenvalues = np.where(values > limit, values, 0.0)  # (experiments, values)

    def _moments(self, columns: np.ndarray) -> np.ndarray:
        """Return each experiment's products of `local` with some columns. It may have no rows."""
        first = np.flatnonzero(np.diff(self.experiment, prepend=-1))
        sums = np.zeros((self._count, self.local.shape[1], columns.shape[1]))
        sums[self.experiment[first]] = np.add.reduceat(
            self.local[:, :, None] * columns[:, None], first
        )
        return sums

    def inverse(self, ridge: float) -> np.ndarray:
        """Return each experiment's inverse information, under priors of precision `ridge`.

        Its shape is (experiments, values, values).
        """
        shrunk = self.axes / (self.eigenvalues + max(ridge, self._least_ridge))[:, None]
        return shrunk @ np.swapaxes(self.axes, 1, 2)

    def follows(self, columns: np.ndarray, ridge: float = 0.0) -> np.ndarray:
        """Return the per-experiment values that best imitate each column.

        Their shape is (experiments, values, columns).
        """
        moments = self._moments(columns)
        values = np.where(
            self.eigenvalues > 0, self.eigenvalues + max(ridge, self._least_ridge), np.inf
        )
        return self.axes @ (np.swapaxes(self.axes, 1, 2) @ moments / values[..., None])

    def beyond(self, columns: np.ndarray, ridge: float = 0.0) -> np.ndarray:
        """Return the part of each column that the per-experiment values cannot imitate.

        With a `ridge`, the rows of the prior are appended.
        """
        if not self.local.shape[1]:
            return columns
        follows = self.follows(columns, ridge := max(ridge, self._least_ridge))
        left = columns - np.einsum("ro,roc->rc", self.local, follows[self.experiment])
        return np.vstack([left, *(np.sqrt(ridge) * follows if ridge else ())])


def about_typical(problem: Problem, fit: Fit, table: np.ndarray, local: np.ndarray) -> np.ndarray:
    """Return a table whose first column has the residuals if every random effect were 0.

    Their priors are centred there, as `SchurComplement` takes them to be.
    """
    if not problem.model.effects:
        return table
    effects = fit.parameters.per_experiment.T[problem.experiment_of_residuals]
    return np.column_stack([table[:, 0] - np.sum(local * effects, axis=1), table[:, 1:]])


class PerExperimentPosterior(NamedTuple):
    """The posterior of the per-experiment values, in units of their priors' widths."""

    widths: np.ndarray  # (values, experiments)
    covariances: np.ndarray  # (experiments, values, values): if the common numbers were known
    follows: np.ndarray  # (experiments, values, common numbers)
