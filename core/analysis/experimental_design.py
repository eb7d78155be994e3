"""What to measure next, so that the leading candidates come apart and their numbers settle.

Each candidate in turn is taken for the truth. New measurements then move a rival behind it by the
part of their difference that the rival's numbers cannot absorb, and by the change in both Occam
factors. All of it is linear in the numbers, so no candidate is refitted.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hode.core.analysis.verdict import PINNED, value_sizes
from hode.core.data.points import Points
from hode.core.findings.fit import MeasurementPlan
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.model import equations
from hode.core.model.latent import latent_names
from hode.core.model.noise import linked
from hode.core.search.ranking import Ranking
from hode.core.solvers.adaptive import Integration
from hode.core.tasks import Tasks

_MOST_CANDIDATES = 12
_LEAST_WEIGHT = 1e-3  # of the winner's
_ENOUGH = 0.95  # the weight that the true candidate is expected to hold
_HELPS = 0.1  # of that weight: a smaller gain is not worth advising
_MOST_EXPERIMENTS = 6  # that stand for all
_POINTS = 50  # that stand for the rows of one window
_EXTENSIONS = (0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0)  # of the window
# A longer record also brings rivals that the present one gave no reason to try.
_MARGIN = 2.0
_MOST_TIMES = 8  # at which a hidden state is to be measured
_START_SHIFT = 2.0  # of one initial value, in spreads of its state
_NUDGE = 1e-6  # of a prior width
_HUGE = 1e50  # whose square is still a number
_FAR = 10.0  # spreads: the difference that a diverging candidate is given


class _Prediction(NamedTuple):
    """A candidate's linearised predictions, in units of the noise.

    Rows are flattened from (quantities, times).
    """

    values: np.ndarray  # (rows,)
    slopes: np.ndarray  # (rows, numbers), by standard deviations of the present posterior

    def rows(self, keep: np.ndarray | slice, weight: float = 1.0) -> "_Prediction":
        """Return some of the rows, times a weight."""
        return _Prediction(weight * self.values[keep], weight * self.slopes[keep])


def plan_measurements(problem: Problem, ranking: Ranking, tasks: Tasks) -> list[MeasurementPlan]:
    """Return the plans that should settle the doubt, or else the one that helps most."""
    planner = _Planner(problem, ranking, tasks)
    if planner.now >= _ENOUGH:
        return []  # the doubt is not one between these candidates, or about their numbers
    experiment = problem.record.experiments[planner.main].name or None
    plans = [
        plan.updated(experiment=experiment, settles=plan.expected_weight >= _ENOUGH)
        for plan in planner.plans()
    ]
    if enough := [plan for plan in plans if plan.settles]:
        return enough
    best = max(plans, key=lambda plan: plan.expected_weight)
    return [best] if best.expected_weight > planner.now + _HELPS else []


class _Planner:
    """The plausible candidates of a ranking, and what new measurements would do to them."""

    def __init__(self, problem: Problem, ranking: Ranking, tasks: Tasks) -> None:
        self.problem, self.tasks = problem, tasks
        plausible = ranking.weights >= _LEAST_WEIGHT * ranking.weights[0]
        count = min(int(plausible.sum()), _MOST_CANDIDATES)
        self.candidates = ranking.finalists[:count]
        self.weights = ranking.weights[:count] / ranking.weights[:count].sum()
        self.roots = [
            one.refit.evidence.covariance_root(ranking.variance_inflation)
            for one in self.candidates
        ]
        self.sizes = [value_sizes(problem, one.refit) for one in self.candidates]
        record, winner = problem.record, self.candidates[0]
        spans, count = record.ends - record.starts, len(record.experiments)
        longest = np.argsort(-spans, kind="stable")[: np.count_nonzero(spans)]
        self.sample = np.sort(longest[:: 1 + len(longest) // _MOST_EXPERIMENTS])
        self.main = int(longest[0])  # the experiment that plans name times in
        self.first, self.last = float(record.starts[self.main]), float(record.ends[self.main])
        observation = problem.observation
        counted = np.sqrt(1 + observation.dispersion * np.nanmean(record.values, axis=0).clip(0))
        noise = observation.assumed_sd(winner.checked.noise)
        noise = np.where([kind.dispersed for kind in observation.noise], counted, noise)
        self.noise = noise * np.sqrt(ranking.variance_inflation)
        # Each planned point stands for this many rows at the record's own density.
        self.density = np.sqrt(record.counts.mean() / _POINTS / len(self.sample))
        self.one_more = np.sqrt(record.counts.mean() / _POINTS / count)
        no_rows = [_Prediction(np.zeros(0), np.zeros((0, len(r)))) for r in self.roots]
        self.now = self._expected(no_rows)

    def plans(self) -> Iterator[MeasurementPlan]:
        """Yield the best plan of each kind: a longer record, a hidden state, another start."""
        model, span = self.problem.model, self.last - self.first
        window = np.linspace(self.first, self.last, _POINTS + 1)[1:]
        shares = np.arange(1, round((1 + _EXTENSIONS[-1]) * _POINTS) + 1) / _POINTS
        everything = self._predict(partial(self._continued, self._points(self.sample, shares)))
        shape = len(model.observed) + len(model.states), len(self.sample), len(shares)
        quantity, experiment, at = np.indices(shape).reshape(3, -1)
        observed = quantity < len(model.observed)
        for extension in _EXTENSIONS:
            keep = observed & (at >= _POINTS) & (at < (1 + extension) * _POINTS)
            expected = self._expected([one.rows(keep, self.density) for one in everything])
            if expected >= _ENOUGH:
                break
        until = self.last + _rounded(_MARGIN * extension * span)
        yield MeasurementPlan(kind="longer", until=until, expected_weight=expected)
        states = []
        for state in (s for s in model.hidden_states if s not in latent_names(model)):
            keep = (quantity == len(model.observed) + model.states.index(state)) & (at < _POINTS)
            keep &= self.sample[experiment] == self.main
            states.append(self._times(state, [one.rows(keep) for one in everything], window))
        if states:
            yield max(states, key=lambda p: (min(p.expected_weight, _ENOUGH), -len(p.times)))
        # Each candidate has its own coordinate for a latent state, so none has a value to set.
        if len(self.candidates) > 1 and not latent_names(model):
            yield self._other_start(self._points([self.main], shares[:_POINTS]))

    def _points(self, chosen: Iterable[int], shares: np.ndarray) -> Points:
        """Return the points at these shares of the length of each chosen experiment."""
        record = self.problem.record
        times = [np.zeros(0)] * len(record.experiments)
        for e in chosen:
            times[e] = record.starts[e] + shares * (record.ends[e] - record.starts[e])
        return Points.of(record.experiments, times)

    def _times(
        self, state: str, predictions: Sequence[_Prediction], window: np.ndarray
    ) -> MeasurementPlan:
        """Return the plan to measure a hidden state at its most telling times, chosen greedily."""
        chosen: list[int] = []
        expected, choices = self.now, range(len(window) - 1, -1, -2)
        while expected < _ENOUGH and len(chosen) < _MOST_TIMES:
            options = [i for i in choices if i not in chosen]
            outcomes = [
                self._expected([p.rows(np.array([*chosen, i])) for p in predictions])
                for i in options
            ]
            chosen.append(options[int(np.argmax(outcomes))])
            expected = max(outcomes)
        times = tuple(self.first + _rounded(window[i] - self.first, 3) for i in sorted(chosen))
        return MeasurementPlan(kind="state", state=state, times=times, expected_weight=expected)

    def _other_start(self, window: Points) -> MeasurementPlan:
        """Return the plan to repeat the main experiment from other initial values.

        Starts are screened by how far apart they take the candidates as they are.
        """
        model, fit = self.problem.model, self.candidates[0].refit.fit
        origins = self.problem.conditions(fit).at(self.problem.mesh.restart)
        first = equations.initial_state(model, origins)[:, self.main]
        starts = []
        for index, shift in product(range(len(first)), (-1, 1)):
            start = first.astype(float)
            start[index] += shift * _START_SHIFT * fit.sizes[index]
            if first[index] >= 0 and not self.problem.has_negatives:
                start[index] = max(start[index], first[index] / 3)
            starts.append(np.array([_rounded(value, 3) for value in start]))

        def apart(start: np.ndarray) -> float:
            paths = [
                self._restarted(window, start, one.checked.solution, rough=True)
                for one in self.candidates
            ]
            if not np.isfinite(paths[0]).all():
                return 0.0
            gaps = np.nansum(np.clip(np.array(paths) - paths[0], -_HUGE, _HUGE) ** 2, axis=1)
            return float(self.weights @ np.log1p(gaps))

        start = starts[int(np.argmax(self.tasks("Planning measurements: starts", apart, starts)))]
        predictions = self._predict(partial(self._restarted, window, start))
        expected = self._expected([one.rows(slice(None), self.one_more) for one in predictions])
        initial = dict(zip(model.states, start.tolist(), strict=True))
        return MeasurementPlan(kind="start", initial=initial, expected_weight=expected)

    def _continued(self, points: Points, solution: Solution) -> np.ndarray:
        """Return the observed quantities and then the states at the points, over their noise.

        The states get the same share of noise as the observed quantities have.
        """
        path = solution.at(self.problem, points)
        share = np.exp(np.mean(np.log(self.noise / self.problem.spread)))
        states = path.states / (share * self.candidates[0].refit.fit.sizes[:, None])
        return np.concatenate([self._observed(solution, points, path), states.ravel()])

    def _restarted(
        self, points: Points, start: np.ndarray, solution: Solution, rough: bool = False
    ) -> np.ndarray:
        """Return the observed quantities over their noise, solved from other initial values."""
        solution = replace(solution, restarts={(self.main, self.first): start})
        return self._observed(solution, points, solution.at(self.problem, points, rough))

    def _observed(self, solution: Solution, points: Points, path: Integration) -> np.ndarray:
        """Return the observed quantities in units of the noise, flattened."""
        values = solution.observed(self.problem, points, path)
        return np.ravel(linked(self.problem.model.noise, values) / self.noise[:, None])

    def _predict(self, function: Callable[[Solution], np.ndarray]) -> list[_Prediction]:
        """Return a function of each candidate's solution, linearised by finite differences."""

        @np.errstate(all="ignore")
        def linearised(index: int) -> _Prediction:
            finalist = self.candidates[index]
            solution, evidence = finalist.checked.solution, finalist.refit.evidence
            fitted, steps = solution.fit.parameters, _NUDGE * evidence.widths
            per_experiment = evidence.per_experiment

            def nudged(i: int) -> np.ndarray:
                moved = fitted.with_common(fitted.common + steps[i] * np.eye(fitted.common_size)[i])
                if len(fitted.per_experiment):
                    follows = _NUDGE * per_experiment.follows[..., i].T * per_experiment.widths
                    moved = moved._replace(per_experiment=fitted.per_experiment - follows)
                return function(solution.with_parameters(moved))

            values = function(solution)
            changes = np.array([nudged(i) - values for i in range(len(steps))])
            slopes = np.nan_to_num(changes.reshape(-1, len(values)).T / steps, posinf=0, neginf=0)
            slopes = np.nan_to_num(slopes @ self.roots[index])
            return _Prediction(values, np.clip(slopes, -_HUGE, _HUGE))

        return self.tasks("Planning measurements", linearised, range(len(self.candidates)))

    def _expected(self, predictions: Sequence[_Prediction]) -> float:
        """Return the weight that the true candidate is expected to hold after the measurements.

        A candidate counts only where its numbers are then pinned down too.
        """
        far = _FAR * np.max(self.problem.spread / self.noise)
        values = np.array([one.values for one in predictions])
        scores = np.empty((len(predictions), len(predictions)))  # of each rival, under each truth
        pinned = []
        for j, (rival, slopes) in enumerate(predictions):
            with np.errstate(invalid="ignore"):
                comparable = np.isnan(values) == np.isnan(rival)
                gaps = np.where(comparable, np.nan_to_num(values - rival), far)
            gaps = np.clip(gaps, -far, far)
            left, singular, right = np.linalg.svd(slopes, full_matrices=False)
            absorbed = (gaps @ left) ** 2 @ (singular**2 / (1 + singular**2))
            squares = np.maximum(np.sum(gaps**2, axis=1) - absorbed, 0)
            scores[:, j] = (squares + np.sum(np.log1p(singular**2))) / 2 - np.log(self.weights[j])
            root = self.roots[j]
            gained = (root @ right.T) ** 2 @ (singular**2 / (1 + singular**2))
            pinned.append(np.all(np.sum(root**2, axis=1) - gained <= (PINNED * self.sizes[j]) ** 2))
        return float(self.weights @ (np.diag(softmax(-scores, axis=1)) * pinned))


def _rounded(value: float, digits: int = 2) -> float:
    """Return a value rounded to so many significant digits."""
    return float(f"{value:.{digits}g}")
