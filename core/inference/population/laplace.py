"""The marginal likelihood by first-order conditional estimation with interaction (FOCE-I).

A subject's effects are L u, where u is standard normal. With costs c of its measurements, its share
of the negative log-likelihood is Laplace's approximation at the most probable u:

    sum of c + |u|^2 / 2 + log det(I + A' W A) / 2,    A = J L

J holds the slopes of the predictions by the effects, and W the information of each measurement. The
gradient is exact. It needs the slopes of J, which are differences of exact slopes, and an adjoint
for how the most probable u moves (Almquist, Leander and Jirstrand, 2015).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hode.core.inference.population.density import Costs, Density
from hode.core.inference.population.descent import Descent
from hode.core.inference.population.sensitivities import Predictions, Sensitivities
from hode.core.inference.problem import Fit, Problem
from hode.core.solvers.tape import Tape

_MOST_STEPS = 40  # of Newton's method, for the most probable effects
_SETTLED = 3e-4  # the length of a step in u, in its posterior standard deviations
_NUDGE = 1e-6  # of an effect's unit; its root is the step in a logarithm of the noise
_MOST_INFORMATION = 1e15  # times the prior's, which beyond that is lost in rounding
_LEAST_BEND = 0.1  # of the expected one, in any direction


class Modes(NamedTuple):
    """A population with each subject at its most probable effects."""

    fit: Fit
    noise: np.ndarray  # the numbers of the `Density`
    standard: np.ndarray  # (subjects, effects): u
    predictions: Predictions
    costs: Costs
    covariances: np.ndarray  # (subjects, effects, effects): of u, given the measurements
    value: float  # the negative log-likelihood; infinite if some subject cannot be solved


class Gradient(NamedTuple):
    """The slopes of the negative log-likelihood."""

    common: np.ndarray
    spreads: np.ndarray  # like `Fit.spreads`
    noise: np.ndarray
    curvature: np.ndarray  # (measurements, effects, effects): the predictions' second derivatives


class Information(NamedTuple):
    """Fisher's information of the linearised model, where means and variances are independent."""

    root: np.ndarray  # R, where R'R is that on the common numbers
    variances: np.ndarray  # that on some entries of `Fit.spreads`, followed by the noise's numbers
    follows: np.ndarray  # (subjects, effects, common numbers): minus the effects' slopes by those


class Laplace:
    """The marginal likelihood of a law in a problem."""

    def __init__(self, problem: Problem, law: Tape, fit: Fit) -> None:
        self.problem, self.density = problem, Density(problem, fit)
        self.predict = Sensitivities(problem, law)
        self.subject = problem.record.subjects[problem.experiment_of_residuals]
        count = len(self.subject)
        entries = np.ones(count), (self.subject, np.arange(count))
        self._sums = sparse.csr_array(entries, (problem.record.subject_count, count))

    def total(self, rows: np.ndarray) -> np.ndarray:
        """Return the sum over each subject's measurements, which are the first axis."""
        return (self._sums @ rows.reshape(len(rows), -1)).reshape(-1, *rows.shape[1:])

    def _gram(self, left: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return left' diag(weights) right for each subject."""
        return self.total((left * weights[:, None])[:, :, None] * right[:, None])

    def with_effects(self, fit: Fit, standard: np.ndarray) -> Fit:
        """Return a fit in which each experiment has the effects L u of its subject."""
        effects = (fit.spreads @ standard.T)[:, self.problem.record.subjects]
        return fit._replace(parameters=fit.parameters._replace(per_experiment=effects))

    @np.errstate(all="ignore")
    def modes(
        self, fit: Fit, noise: np.ndarray, start: np.ndarray, curvature: np.ndarray | None = None
    ) -> Modes:
        """Return the most probable effects, by Newton's method from the u in `start`.

        Each subject goes on until it has settled. Its second derivatives start from the `curvature`
        of a nearby point, if that is known, and are updated as in BFGS.
        """
        trial, predictions, moving = start, None, np.ones(len(start), bool)
        identity, best = np.eye(len(fit.spreads)), None
        for _ in range(_MOST_STEPS):
            only = moving[self.problem.record.subjects]
            predictions = self.predict(self.with_effects(fit, trial), only, predictions)
            costs = self.density(predictions.values, noise)
            slopes = predictions.by_effects @ fit.spreads
            merit = self.total(costs.value) + np.sum(trial**2, axis=1) / 2
            expected = identity + self._gram(slopes, costs.information, slopes)
            uphill = self.total(slopes * costs.slope[:, None]) + trial
            lost = ~np.isfinite(merit + uphill.sum(axis=1))
            lost |= ~(np.abs(expected).max(axis=(1, 2)) < _MOST_INFORMATION)
            merit[lost], expected[lost], uphill[lost] = np.inf, identity, trial[lost]
            if best is None:
                bend = self._bend(fit.spreads, slopes, costs, curvature, expected)
                best = Descent(trial, merit, uphill, bend, np.ones(len(trial)))
            else:
                best = best.after(trial, merit, uphill, expected, moving)
            steps, at = best.steps, trial
            moving = np.einsum("sa,sab,sb->s", steps, expected, steps) > _SETTLED**2
            if not moving.any():
                break
            trial = np.where(moving[:, None], best.point + steps, trial)
        value = np.sum(merit + np.linalg.slogdet(expected)[1] / 2)
        assert predictions is not None
        fit = self.with_effects(fit, at)._replace(nodes=predictions.states.T)
        return Modes(fit, noise, at, predictions, costs, np.linalg.inv(expected), float(value))

    def _bend(
        self,
        spreads: np.ndarray,
        slopes: np.ndarray,
        costs: Costs,
        curvature: np.ndarray | None,
        expected: np.ndarray,
    ) -> np.ndarray:
        """Return each subject's second derivatives by u, kept positive by the `expected` ones."""
        if curvature is None:
            return expected
        found = np.eye(len(spreads)) + self._gram(slopes, costs.bend, slopes)
        found += spreads.T @ self.total(costs.slope[:, None, None] * curvature) @ spreads
        root = np.linalg.cholesky(expected)
        inverse = np.linalg.inv(root)
        relative = inverse @ np.nan_to_num(found, posinf=0, neginf=0) @ inverse.mT
        values, axes = np.linalg.eigh(relative)
        axes = root @ axes
        return axes * np.maximum(values, _LEAST_BEND)[:, None] @ axes.mT

    def predicted_effects(self, at: Modes, spreads: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the most probable u of the linearised model, after a step in common numbers."""
        (_, by_common, by_effects, _), costs = at.predictions, at.costs
        effects = (at.standard @ at.fit.spreads.T)[self.subject]
        shift = by_common @ step - np.sum(by_effects * effects, axis=1)
        slopes = by_effects @ spreads
        expected = np.eye(len(spreads)) + self._gram(slopes, costs.information, slopes)
        uphill = self.total(slopes * (costs.slope + costs.information * shift)[:, None])
        return -np.linalg.solve(expected, uphill[..., None])[..., 0]

    @np.errstate(all="ignore")
    def gradient(self, at: Modes) -> Gradient:
        """Return the gradient at some modes."""
        (_, by_common, by_effects, _), costs, spreads = at.predictions, at.costs, at.fit.spreads
        whole, count = np.hstack([by_common, by_effects]), len(spreads)
        second = self._second_derivatives(at.fit, whole)
        curvature = np.nan_to_num(second[..., -count:], posinf=0, neginf=0)
        curvature = (curvature + curvature.mT) / 2
        slopes = by_effects @ spreads
        spread = np.einsum("rab,rb->ra", at.covariances[self.subject], slopes)
        leverage, weighted = np.sum(spread * slopes, axis=1), costs.information[:, None] * spread

        def passed_on(of_prediction: np.ndarray, of_slopes: np.ndarray) -> np.ndarray:
            """Return each subject's slopes by all numbers, from those by predictions and by J."""
            through_slopes = np.einsum("ra,rac->rc", of_slopes, second)
            return self.total(of_prediction[:, None] * whole + through_slopes)

        own = leverage * costs.information_slope / 2
        of_determinant = passed_on(own, weighted @ spreads.T)[:, -count:] @ spreads
        bend = self._bend(spreads, slopes, costs, curvature, np.linalg.inv(at.covariances))
        adjoint = np.linalg.solve(bend, of_determinant[..., None])[..., 0]
        along = np.sum(slopes * adjoint[self.subject], axis=1)
        weighted -= costs.slope[:, None] * adjoint[self.subject]
        total = passed_on(costs.slope + own - costs.bend * along, weighted @ spreads.T)
        by_noise = [
            np.sum(one.value + leverage * one.information / 2 - one.slope * along)
            for one in self._by_noise(at)
        ]
        by_spreads = total[:, -count:].T @ at.standard + by_effects.T @ weighted
        return Gradient(total[:, :-count].sum(axis=0), by_spreads, np.array(by_noise), curvature)

    def _second_derivatives(self, fit: Fit, slopes: np.ndarray) -> np.ndarray:
        """Return how the predictions' `slopes` change with each effect, as a middle axis."""
        second = np.zeros((len(slopes), len(fit.spreads), slopes.shape[1]))
        nudges = np.diag(_NUDGE * self.problem.effect_units(fit))
        for a in np.flatnonzero(fit.effect_sd):
            effects = fit.parameters.per_experiment + nudges[a, :, None]
            nudged = fit._replace(parameters=fit.parameters._replace(per_experiment=effects))
            _, by_common, by_effects, _ = self.predict(nudged)
            second[:, a] = (np.hstack([by_common, by_effects]) - slopes) / nudges[a, a]
        return second

    def _by_noise(self, at: Modes) -> list[Costs]:
        """Return the slopes of the costs by each number of the noise."""
        step, values = np.sqrt(_NUDGE), at.predictions.values
        sides = (
            [self.density(values, at.noise + s * x) for s in (step, -step)]
            for x in np.eye(len(at.noise))
        )
        return [Costs(*np.subtract(above, below) / (2 * step)) for above, below in sides]

    @np.errstate(all="ignore")
    def information(self, at: Modes, entries: tuple[np.ndarray, np.ndarray]) -> Information:
        """Return the information at some modes, where `entries` index the spreads that are free.

        Whitened by W, a subject's measurements have the covariance V = I + A A'. The information on
        two variances is half the trace of the product of their slopes of V, each divided by V.
        """
        _, by_common, by_effects, _ = at.predictions
        weights, spreads = at.costs.information, at.fit.spreads
        slopes, covariances = by_effects @ spreads, at.covariances

        def beyond(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return what the effects leave of some columns, and the u that takes the rest."""
            taken = covariances @ self._gram(slopes, weights, columns)
            return columns - np.einsum("ra,rac->rc", slopes, taken[self.subject]), taken

        (left, taken), of_effects = beyond(by_common), beyond(by_effects)[0]
        root = np.linalg.qr(np.vstack([np.sqrt(weights)[:, None] * left, *taken]), mode="r")
        # Each spread changes V by J dOmega J', and each number of the noise by a diagonal.
        changes = covariance_slopes(spreads, entries)
        by_spreads = changes[:, None] @ self._gram(by_effects, weights, of_effects)
        diagonals = np.zeros((len(at.noise), len(weights)))
        seen, absorbed = (np.zeros((len(at.noise), *covariances.shape)) for _ in range(2))
        for k, one in enumerate(self._by_noise(at)):
            diagonals[k] = np.nan_to_num(-one.information / weights) * self.density.exact
            seen[k] = self._gram(of_effects, weights * diagonals[k], of_effects)
            absorbed[k] = covariances @ self._gram(slopes, weights * diagonals[k], slopes)
        leverage = weights * np.einsum("ra,rab,rb->r", slopes, covariances[self.subject], slopes)
        traces = partial(np.einsum, "jsab,ksba->jk")
        mixed = np.einsum("jab,ksab->jk", changes, seen)
        of_noise = diagonals * (1 - 2 * leverage) @ diagonals.T + traces(absorbed, absorbed)
        variances = np.block([[traces(by_spreads, by_spreads), mixed], [mixed.T, of_noise]]) / 2
        return Information(np.asarray(root), variances, spreads @ taken)


def covariance_slopes(spreads: np.ndarray, entries: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return the slope of the effects' covariance, L L', by each of some entries of L."""
    halves = np.eye(len(spreads))[entries[0], :, None] * spreads.T[entries[1], None]
    return halves + halves.mT
