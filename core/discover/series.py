"""A table's series made smooth, and their weak form: the start of every search for ODEs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from hode.core.config.discovery import Discovery
from hode.core.config.model import TIME
from hode.core.data.field import Field
from hode.core.discover.features import Features
from hode.core.discover.signals import Signals
from hode.core.discover.spline import Curve, exact_curve, smooth_curve
from hode.core.dynamics import system
from hode.core.fit.problem import Problem
from hode.core.fit.scatter import rescattered
from hode.core.fit.shooting import Fit
from hode.core.propose.front import Target
from hode.core.propose.tuned import Regression
from hode.core.selection.reference import Reference, targets

Given = Mapping[str, tuple[np.ndarray, np.ndarray]]  # times and values, by name

_MOST_ROWS = 400
_LEAST_ROWS = 30
_NODES_PER_ROW = 2
_MOST_INDEPENDENT = 60.0
_COARSE = 4.0  # rows for each time scale
_DOUBTFUL = 0.1  # of the spread
_EXACT = 1e-7  # the least relative error that a rate is believed to have
_NOISY_WINDOW = 0.5  # of the time scale: the half-width of a test function under noise


class Series:
    def __init__(self, discovery: Discovery, problem: Problem, exact: bool = False) -> None:
        """Its own `problem` also knows whether the noise grows with the values.

        `exact` curves pass through the measurements.
        """
        self.discovery, self.problem, self.exact = discovery, problem, exact
        self.curves = self._curves()
        predicted = np.transpose([curve.spline(problem.record.times) for curve in self.curves])
        noisy = all(curve.noise for curve in self.curves)
        if noisy and (record := rescattered(problem.record, predicted)):
            self.problem = replace(problem, record=record)
            self.curves = self._curves()

    @property
    def doubtful(self) -> bool:
        """Whether the curves drop so much that it may be fast motion, and not noise."""
        record = self.problem.record
        dropped = (
            c.spline(record.times) - v for c, v in zip(self.curves, record.values.T, strict=True)
        )
        sizes = np.array([np.sqrt(np.nanmean(misses**2)) for misses in dropped])
        coarse = self.problem.time_scale < _COARSE * np.median(np.diff(np.unique(record.times)))
        return bool(coarse and np.any(sizes > _DOUBTFUL * self.problem.spread))

    @cached_property
    def times(self) -> np.ndarray:
        return self.problem.mesh.time[self.problem.mesh.distinct]

    @cached_property
    def reference(self) -> Reference:
        problem, time = self.problem, self.problem.mesh.time
        nodes = np.array([self._values(name, time) for name in problem.model.states])
        rates = np.array([self._values(name, time) for name in self.discovery.rates])
        noise = np.maximum([curve.noise for curve in self.curves], problem.floor)
        sizes = problem.scales_along(nodes[:, 0], nodes).states
        return Reference(Fit(nodes[:, 0], nodes, noise, sizes), rates)

    def measured(self, given: Given) -> Field:
        """The rows as a field. The curves fill the gaps, and `given` holds further series."""
        record, model = self.problem.record, self.problem.model
        times, row = np.unique(record.times, return_inverse=True)
        arrays = {name: np.interp(times, *series) for name, series in given.items()}
        for j, (name, _) in enumerate(model.observed):
            counts = np.bincount(row, record.measured[:, j])
            means = np.bincount(row, np.nan_to_num(record.values[:, j])) / np.maximum(counts, 1)
            arrays[name] = np.where(counts > 0, means, self.curves[j].spline(times))
        return Field({TIME: times}, arrays)

    def smooth(self, given: Given, with_derivatives: bool) -> Field:
        """The curves as a field, at the nodes of the fit."""
        names = [*dict(self.problem.model.observed)]
        names += [*self.discovery.states, *self.discovery.rates] * with_derivatives
        arrays = {name: self._values(name, self.times) for name in names}
        arrays |= {name: np.interp(self.times, *series) for name, series in given.items()}
        arrays |= {i.name: system.input_values(i, self.times) for i in self.problem.model.inputs}
        return Field({TIME: self.times}, arrays)

    def features(self, signals: Signals) -> Features:
        times, noisy = signals.field.times, any(curve.noise for curve in self.curves)
        rows, ones = self._bumps(times, np.ones(len(times)), noisy), np.ones(len(times))
        return Features(lambda product: rows @ (signals.product(product) * ones), rows.shape[0])

    def regressions(self) -> list[Regression]:
        """On the curves. A stretch counts for less where they are less sure."""
        found, record = [], self.problem.record
        wanted = targets(self.problem, self.reference)
        for name, target in zip(self.discovery.rates, wanted, strict=True):
            j = self._source(name)[0]
            if noisy := bool(self.curves[j].noise):
                rows = record.measured[:, j]
                errors = np.interp(self.times, record.times[rows], 1 / record.weights[rows, j])
                errors = maximum_filter1d(np.maximum(errors, 0.2 * np.median(errors)), 7)
            else:
                size = np.sqrt(np.mean(target.values**2)) or 1.0
                rough = self._values(name, self.times, rough=True)
                errors = maximum_filter1d(np.abs(rough - target.values), 9) + _EXACT * size
                errors += 1e-2 * np.median(errors) + 1e-3 * errors.mean()
            found.append(self._regression(target, errors, noisy))
        return found

    def along(self, reference: Reference) -> list[Regression]:
        """On a fitted system's own rates."""
        ones = np.ones(len(self.times))
        return [
            self._regression(target, ones, False) for target in targets(self.problem, reference)
        ]

    def _regression(self, target: Target, errors: np.ndarray, noisy: bool) -> Regression:
        rows = self._bumps(self.times, errors, noisy)
        independent = min(rows.shape[0] / _NODES_PER_ROW, _MOST_INDEPENDENT)
        return Regression(*target, rows, independent, _EXACT, self.discovery.vocabulary)

    def _bumps(self, times: np.ndarray, errors: np.ndarray, noisy: bool) -> sparse.csr_array:
        """Overlapping bumps, each as a weighted mean. Under noise they span more of the motion."""
        count = len(times)
        spacing = max(_NODES_PER_ROW, count / _MOST_ROWS)
        if noisy:
            wide = _NOISY_WINDOW * self.problem.time_scale * count / np.ptp(times) / 2
            spacing = max(spacing, min(wide, count / _LEAST_ROWS))
        spacing = min(spacing, max(count / _LEAST_ROWS, 1))
        centres = np.linspace(0, count - 1, round(count / spacing))
        reach = int(2 * spacing) + 1
        columns = centres[:, None].astype(int) + np.arange(-reach, reach + 1)
        bumps = np.maximum(1 - ((columns - centres[:, None]) / (2 * spacing)) ** 2, 0) ** 2
        inside = (columns >= 0) & (columns < count)
        columns = np.clip(columns, 0, count - 1)
        bumps *= inside * np.gradient(times)[columns]
        bumps /= np.sum(bumps * errors[columns], axis=1, keepdims=True)
        rows = np.broadcast_to(np.arange(len(centres))[:, None], columns.shape)
        return sparse.csr_array((bumps[inside], (rows[inside], columns[inside])))

    def _curves(self) -> list[Curve]:
        record = self.problem.record
        if self.exact:
            return [exact_curve(*record.series(j)) for j in range(len(self.problem.model.observed))]
        return [
            smooth_curve(*record.series(j), record.weights[rows, j], self.problem.time_scale)
            for j, rows in enumerate(record.measured.T)
        ]

    def _source(self, name: str) -> tuple[int, int]:
        """The observed quantity of which `name` is the lowest derivative, and its order."""
        calculus, observed = self.discovery.calculus, list(dict(self.problem.model.observed))
        found = calculus.split(name)
        assert found is not None
        variable, along = found
        lower = (calculus.name(variable, *along[k:]) for k in range(len(along) + 1))
        return next((observed.index(n), order) for order, n in enumerate(lower) if n in observed)

    def _values(self, name: str, times: np.ndarray, rough: bool = False) -> np.ndarray:
        quantity, order = self._source(name)
        curve, own = self.curves[quantity], self.problem.record.series(quantity)[0]
        return (curve.rough if rough else curve.spline)(np.clip(times, own[0], own[-1]), order)
