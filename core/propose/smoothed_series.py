"""A table's series made smooth, and their weak form: the start of every search for ODEs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from hode.core.config.discovery import Discovery
from hode.core.data.field import Field
from hode.core.data.points import Points
from hode.core.data.record import Experiment
from hode.core.inference.problem import Problem
from hode.core.model.system import TIME
from hode.core.model.variance import growth_of_residuals
from hode.core.propose.evolution.regression import Features
from hode.core.propose.front import Target
from hode.core.propose.reference import Reference, accuracy, targets
from hode.core.propose.regression import Regression
from hode.core.propose.token_values import TokenValues
from hode.core.smoothing.splines import SmoothCurve, exact_curve, smooth_curve

DerivativeSeries = Mapping[
    str, tuple[np.ndarray, np.ndarray]
]  # times and values of measured derivatives
MeasuredDerivatives = Sequence[DerivativeSeries]  # for each experiment

# A row of a regression is one test function.
_MOST_ROWS = 400
_LEAST_ROWS = 30
_NODES_PER_ROW = 2
_MOST_INDEPENDENT = 60.0  # rows that a regression is worth
_COARSE = 4.0  # measurements for each time scale, below which sampling is coarse
_DOUBTFUL = 0.1  # of the spread: residuals that may be motion
_EXACT = 1e-7  # the least relative error that a rate is believed to have
_OF_ROUGH = 0.1  # of the difference from its rough twin: the usual error of an exact curve
_AT_THE_ENDS = 30.0  # times that: there, both curves may be wrong alike
_OF_NOISE = 0.3  # of a series' relative noise: the least relative error of its smoothed rate
_NOISY_WINDOW = 0.5  # of the time scale: the half-width of a test function under noise


class SmoothedSeries:
    """Smoothing splines through the measured series, and the regressions that they give."""

    def __init__(self, discovery: Discovery, problem: Problem, exact: bool = False) -> None:
        """Fit the curves, which pass through the measurements if `exact`.

        `self.problem` also knows whether the noise grows with the values.
        """
        self.discovery, self.problem, self.exact = discovery, problem, exact
        self.curves = self._curves()
        noisy = all(curve.noise for curves in self.curves for curve in curves)
        if noisy and all(model.inferred for model in problem.model.noise):
            structure = growth_of_residuals(problem.observation, level := self._at_rows())
            if structure.grows:
                self.problem = problem.with_noise(structure, level)
                self.curves = self._curves()

    @property
    def doubtful(self) -> bool:
        """Whether the curves drop so much that it may be fast motion, and not noise."""
        record = self.problem.record
        sizes = np.sqrt(np.nanmean((self._at_rows() - record.values) ** 2, axis=0))
        gaps = np.concatenate([np.diff(np.unique(part.times)) for part in record])
        coarse = self.problem.time_scale < _COARSE * np.median(gaps)
        return bool(coarse and np.any(sizes > _DOUBTFUL * self.problem.spread))

    @cached_property
    def points(self) -> Points:
        """The distinct nodes of the fit's mesh."""
        mesh = self.problem.mesh
        keep = mesh.distinct
        return Points(self.problem.record.experiments, mesh.experiment[keep], mesh.time[keep])

    @cached_property
    def noise(self) -> np.ndarray:
        """Each quantity's noise estimate; 0 where every curve passes through its measurements."""
        variances = [[curve.noise**2 for curve in curves] for curves in self.curves]
        return np.sqrt(np.mean(variances, axis=0))

    @cached_property
    def reference(self) -> Reference:
        """The states and rates that the curves give at the nodes, as a reference."""
        problem, points = self.problem, self.problem.nodes
        nodes = np.array([self._values(name, points) for name in problem.model.states])
        rates = np.array([self._values(name, points) for name in self.discovery.rates])
        initial = nodes[:, problem.mesh.restart].ravel()
        fit = problem.first_fit(problem.space.guesses.with_flat(initial))
        fit = fit._replace(nodes=nodes, noise=np.maximum(self.noise, problem.floor))
        return Reference(fit._replace(sizes=problem.scales_along(fit).states), rates)

    def measured(self, derivatives: MeasuredDerivatives) -> list[Field]:
        """Return each experiment's rows as a field, with gaps filled from the curves."""
        fields = []
        each = zip(self.problem.record, self.curves, derivatives, strict=True)
        for record, curves, others in each:
            times, row = np.unique(record.times, return_inverse=True)
            arrays = self._exogenous(record.experiments[0], others, times)
            for j, (name, _) in enumerate(self.problem.model.observed):
                counts = np.bincount(row, record.measured[:, j])
                means = np.bincount(row, np.nan_to_num(record.values[:, j])) / np.maximum(counts, 1)
                arrays[name] = np.where(counts > 0, means, curves[j].spline(times))
            fields.append(Field({TIME: times}, arrays))
        return fields

    def smooth(self, derivatives: MeasuredDerivatives, with_derivatives: bool) -> list[Field]:
        """Return each experiment's curves as a field, at the nodes of the fit."""
        names, points = [*dict(self.problem.model.observed)], self.points
        if with_derivatives:
            names += [*self.discovery.states, *self.discovery.rates]
        arrays, fields = {name: self._values(name, points) for name in names}, []
        for index, within in _runs(points.experiment):
            times = points.time[within]
            others = self._exogenous(points.experiments[index], derivatives[index], times)
            fields.append(Field({TIME: times}, {n: x[within] for n, x in arrays.items()} | others))
        return fields

    def features(self, token_values: TokenValues, experiment: np.ndarray) -> Features:
        """Return the weak-form features of terms, where `experiment` labels each point."""
        times, ones = token_values.field.times, np.ones(len(experiment))
        rows = self._test_functions(experiment, times, ones, bool(self.noise.any()))
        count = rows.shape[0]
        return Features(lambda product: rows @ (token_values.product(product) * ones), count)

    def regressions(self) -> list[Regression]:
        """Return the weak-form regression for each rate of the curves.

        A stretch counts for less where the curves are less sure.
        """
        found, points = [], self.points
        wanted = targets(self.problem, self.reference)
        for name, target in zip(self.discovery.rates, wanted, strict=True):
            j = self._source(name)[0]
            if noisy := bool(self.noise[j]):
                record, parts = self.problem.record, []
                for index, within in _runs(points.experiment):
                    rows = record.measured[:, j] & (record.experiment == index)
                    relative_sd = 1 / self.problem.observation.weights[rows, j]
                    parts.append(np.interp(points.time[within], record.times[rows], relative_sd))
                errors = np.concatenate(parts)
                errors = maximum_filter1d(np.maximum(errors, 0.2 * np.median(errors)), 7)
            else:
                size = np.sqrt(np.mean(target.values**2)) or 1.0
                rough = self._values(name, points, rough=True)
                errors = np.abs(rough - target.values)
                for _, within in _runs(points.experiment):
                    errors[[within.start, within.stop - 1]] *= _AT_THE_ENDS
                errors = maximum_filter1d(errors, 9) + _EXACT * size
                errors += 1e-2 * np.median(errors) + 1e-3 * errors.mean()
            regression = self._regression(target, errors, noisy)
            usual = _OF_ROUGH / (np.sqrt(np.mean(regression.target**2)) or 1.0)
            own_error = _OF_NOISE * self.noise[j] / self.problem.spread[j] if noisy else usual
            found.append(replace(regression, floor=max(own_error, _EXACT)))
        return _sharing_libraries(found)

    def along(self, reference: Reference) -> list[Regression]:
        """Return the weak-form regression for each rate of a fitted system."""
        ones = np.ones(len(self.points.time))
        wanted = targets(self.problem, reference)
        each, floor = (
            (self._regression(one, ones, False) for one in wanted),
            accuracy(self.problem, reference),
        )
        return _sharing_libraries([replace(one, floor=floor) for one in each])

    def _regression(self, target: Target, errors: np.ndarray, noisy: bool) -> Regression:
        """Return the weak-form regression on a target, weighted by its `errors`."""
        rows = self._test_functions(self.points.experiment, self.points.time, errors, noisy)
        independent = min(rows.shape[0] / _NODES_PER_ROW, _MOST_INDEPENDENT)
        arguments, values, vocabulary = target
        return Regression(arguments, values, rows, independent, _EXACT, vocabulary)

    def _test_functions(
        self, experiment: np.ndarray, times: np.ndarray, errors: np.ndarray, noisy: bool
    ) -> sparse.csr_array:
        """Return overlapping test functions as rows, each a weighted mean.

        Under noise they span more of the motion.
        """
        count, runs = len(times), [within for _, within in _runs(experiment)]
        spacing = max(_NODES_PER_ROW, count / _MOST_ROWS)
        if noisy:
            span = sum(np.ptp(times[within]) for within in runs)
            wide = _NOISY_WINDOW * self.problem.time_scale * count / span / 2
            spacing = max(spacing, min(wide, count / _LEAST_ROWS))
        spacing = min(spacing, max(count / _LEAST_ROWS, 1))
        blocks = [_test_functions_along(times[within], errors[within], spacing) for within in runs]
        return sparse.block_diag(blocks, format="csr")

    def _curves(self) -> list[list[SmoothCurve]]:
        """Return a curve for each experiment and observed quantity."""
        record, found = self.problem.record, []
        for part, rows in zip(record, record.slices, strict=True):
            columns = zip(self.problem.observation.weights[rows].T, part.measured.T, strict=True)
            curves = []
            for j, (weights, keep) in enumerate(columns):
                times, values = part.series(j)
                if self.exact:
                    curve = exact_curve(times, values)
                else:
                    curve = smooth_curve(times, values, weights[keep], self.problem.time_scale)
                curves.append(curve)
            found.append(curves)
        return found

    def _at_rows(self) -> np.ndarray:
        """Return the curves' values at the record's rows, as (rows, quantities)."""
        pairs = zip(self.problem.record, self.curves, strict=True)
        blocks = [[curve.spline(part.times) for curve in curves] for part, curves in pairs]
        return np.hstack(blocks).T

    def _exogenous(
        self, experiment: Experiment, others: DerivativeSeries, times: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return an experiment's measured derivatives and exogenous inputs at these times."""
        arrays = {name: np.interp(times, *series) for name, series in others.items()}
        inputs = zip(self.problem.model.inputs, experiment.cubics(times)[0], strict=True)
        return arrays | dict(inputs)

    def _source(self, name: str) -> tuple[int, int]:
        """Return the observed quantity of which `name` is the lowest derivative, and its order."""
        calculus, observed = self.discovery.calculus, list(dict(self.problem.model.observed))
        found = calculus.split(name)
        assert found is not None
        variable, along = found
        lower = (calculus.name(variable, *along[k:]) for k in range(len(along) + 1))
        return next((observed.index(n), order) for order, n in enumerate(lower) if n in observed)

    def _values(self, name: str, points: Points, rough: bool = False) -> np.ndarray:
        """Return a variable or derivative at the points, from the curves or their rough twins."""
        (quantity, order), parts = self._source(name), []
        for index, within in _runs(points.experiment):
            curve = self.curves[index][quantity]
            sampled = self.problem.record.of(index).series(quantity)[0]
            times = np.clip(points.time[within], sampled[0], sampled[-1])
            parts.append((curve.rough if rough else curve.spline)(times, order))
        return np.concatenate(parts)


def _sharing_libraries(regressions: list[Regression]) -> list[Regression]:
    """Return the regressions with one store of libraries, since all have the same arguments."""
    return [replace(one, libraries=regressions[0].libraries) for one in regressions]


def _runs(experiment: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Return an iterator over each experiment's index and its slice of the points."""
    edges = np.searchsorted(experiment, np.arange(experiment[-1] + 2)).tolist()
    return enumerate(map(slice, edges, edges[1:]))


def _test_functions_along(
    times: np.ndarray, errors: np.ndarray, spacing: float
) -> sparse.csr_array:
    """Return the test functions of one experiment as rows, `spacing` points apart.

    Each is scaled so that its weighted sum of the `errors` is 1.
    """
    count = len(times)
    centres = np.linspace(0, count - 1, max(round(count / spacing), 1))
    reach = int(2 * spacing) + 1
    columns = centres[:, None].astype(int) + np.arange(-reach, reach + 1)
    weights = np.maximum(1 - ((columns - centres[:, None]) / (2 * spacing)) ** 2, 0) ** 2
    inside = (columns >= 0) & (columns < count)
    columns = np.clip(columns, 0, count - 1)
    weights *= inside * np.gradient(times)[columns]
    weights /= np.sum(weights * errors[columns], axis=1, keepdims=True)
    rows = np.broadcast_to(np.arange(len(centres))[:, None], columns.shape)
    shape = len(centres), count
    return sparse.csr_array((weights[inside], (rows[inside], columns[inside])), shape)
