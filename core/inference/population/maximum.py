"""The typical values, spreads and noise that make a population most likely."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hode.core.inference.multiple_shooting import MOST_SUBSTEPS, Shooting
from hode.core.inference.population.descent import bfgs_update
from hode.core.inference.population.laplace import Gradient, Information, Laplace, Modes
from hode.core.inference.problem import FIRST_SPREAD, Fit
from hode.core.solvers.tape import Tape

_MOST_ITERATIONS, _MOST_SHORTENINGS = 80, 5
_REACHED = 1e-3  # nats that a further step promises
_PATIENCE, _STALLED = 4, 0.01  # steps, and nats that they gain where kinks keep that promise false
_SURPRISE = 5.0  # times the promise, which all further steps may yet gain
_LONGEST = 1.0  # step, in a logarithm or a natural size
_STEP_ERROR = 1e-3  # the squared errors of a subject's predictions, in units of the noise
_LEAST_START = 0.05  # of a spread, in its unit. At 0, the likelihood has no slope.


class Maximum(NamedTuple):
    """A population at its greatest marginal likelihood."""

    laplace: Laplace
    modes: Modes
    entries: tuple[np.ndarray, np.ndarray]  # of `Fit.spreads` that were free
    information: Information
    slope: np.ndarray  # by the common numbers


class _Space:
    """The free numbers of a population as one vector, each in its logarithm or its natural size."""

    def __init__(self, shooting: Shooting, laplace: Laplace, fit: Fit, varying: np.ndarray) -> None:
        problem, values = shooting.problem, fit.parameters
        sizes = problem.typical_sizes(fit, shooting.scale).common
        self.free = np.flatnonzero(sizes * (1 - shooting.frozen.common if shooting.frozen else 1))
        flags = problem.space.logarithmic(len(values.law)).common * (values.common > 0)
        self.sizes, self.logarithmic = sizes[self.free], flags[self.free] > 0
        groups = np.array([np.nan if e.group is None else e.group for e in problem.model.effects])
        related = (groups[:, None] == groups) | np.eye(len(groups), dtype=bool)
        rows, columns = np.nonzero(np.tril(related) & varying & varying[:, None])
        self.entries, self.units = (rows, columns), FIRST_SPREAD * problem.effect_units(fit)[rows]
        self.cuts = np.cumsum([len(self.free), len(rows)])
        (lower, upper), endless = problem.space.bounds(len(values.law)), np.full(len(rows), np.inf)
        self.lower = np.r_[self._of_common(lower.common), -endless, laplace.density.lower]
        self.upper = np.r_[self._of_common(upper.common), endless, np.inf + laplace.density.lower]

    @np.errstate(all="ignore")
    def _of_common(self, common: np.ndarray) -> np.ndarray:
        """Return the part of a vector for the common numbers."""
        return np.where(self.logarithmic, np.log(common[self.free]), common[self.free] / self.sizes)

    def vector(self, at: Modes) -> np.ndarray:
        """Return the vector of some modes."""
        spreads = at.fit.spreads[self.entries] / self.units
        return np.r_[self._of_common(at.fit.parameters.common), spreads, at.noise]

    def point(self, vector: np.ndarray, like: Fit) -> tuple[Fit, np.ndarray]:
        """Return the fit and the numbers of the noise that a vector stands for."""
        (own, entries, noise), common = np.split(vector, self.cuts), like.parameters.common
        common[self.free] = np.where(
            self.logarithmic, np.exp(own * self.logarithmic), own * self.sizes
        )
        spreads = np.zeros(like.spreads.shape)
        spreads[self.entries] = entries * self.units
        return like._replace(parameters=like.parameters.with_common(common), spreads=spreads), noise

    def scales(self, at: Modes) -> np.ndarray:
        """Return the slope of each number by its entry of the vector."""
        own = np.where(self.logarithmic, at.fit.parameters.common[self.free], self.sizes)
        return np.r_[own, self.units, np.ones(len(at.noise))]

    def slope(self, at: Modes, gradient: Gradient) -> np.ndarray:
        """Return a gradient by the vector."""
        parts = gradient.common[self.free], gradient.spreads[self.entries], gradient.noise
        return np.concatenate(parts) * self.scales(at)

    def bend(self, at: Modes, information: Information) -> np.ndarray:
        """Return the information on the vector, with a little more for what the data leave free."""
        root, scales = information.root[:, self.free], self.scales(at)
        matrix = block_diag(root.T @ root, information.variances)
        return matrix * scales * scales[:, None] + np.eye(len(scales))


def maximise(
    shooting: Shooting, fit: Fit, varying: np.ndarray, hopeless: float = np.inf
) -> Maximum | None:
    """Return the maximum near a fit, or None if that cannot be solved.

    Only the effects that are `varying` have a spread. The steps are BFGS's, from Fisher's scoring.
    They stop early once the negative log-likelihood will clearly not fall below `hopeless`.
    """
    assert isinstance(shooting.law, Tape)
    laplace = Laplace(shooting.problem, shooting.law, fit)
    at = _resolved(laplace, _start(laplace, fit, varying))
    if not np.isfinite(at.value):
        return None
    space = _Space(shooting, laplace, at.fit, varying)
    while True:
        at, gradient = _descended(laplace, space, at, hopeless)
        if (finer := _resolved(laplace, at)) is at or not np.isfinite(finer.value):
            break
        at = finer
    information = laplace.information(at, space.entries)
    return Maximum(laplace, at, space.entries, information, gradient.common)


def _start(laplace: Laplace, fit: Fit, varying: np.ndarray) -> Modes:
    """Return the modes nearest to a fit's own effects, at steps that are fine enough for those."""
    problem = laplace.problem
    covariance = fit.spreads @ fit.spreads.T * np.outer(varying, varying)
    least = (_LEAST_START * problem.effect_units(fit)) ** 2
    covariance += np.diag(np.maximum(least - np.diag(covariance), 1e-3 * least))
    spreads = np.linalg.cholesky(covariance)
    first = problem.record.first_occasions
    standard = np.linalg.solve(spreads, fit.parameters.per_experiment[:, first]).T * varying
    fit = fit._replace(spreads=spreads * varying, substeps=fit.substeps or MOST_SUBSTEPS)
    fit, noise = laplace.with_effects(fit, standard), laplace.density.start
    while not _is_resolved(laplace, fit, noise):
        fit = fit._replace(substeps=2 * fit.substeps)
    return laplace.modes(fit, noise, standard)


@np.errstate(all="ignore")
def _is_resolved(laplace: Laplace, fit: Fit, noise: np.ndarray) -> bool:
    """Whether steps of half the size would hardly change any prediction, or are not allowed."""
    if fit.substeps >= MOST_SUBSTEPS:
        return True
    own, finer = (laplace.predict(fit._replace(substeps=k * fit.substeps)).values for k in (1, 2))
    squares = laplace.density(finer, noise).information * (finer - own) ** 2
    return bool(np.all(laplace.total(squares) < _STEP_ERROR))


def _resolved(laplace: Laplace, at: Modes) -> Modes:
    """Return the same modes if their steps are fine enough, and else those at finer ones."""
    while not _is_resolved(laplace, at.fit, at.noise):
        at = laplace.modes(at.fit._replace(substeps=2 * at.fit.substeps), at.noise, at.standard)
    return at


def _descended(
    laplace: Laplace, space: _Space, at: Modes, hopeless: float
) -> tuple[Modes, Gradient]:
    """Return the modes where no step gains any more, and their gradient."""
    gradient, vector = laplace.gradient(at), space.vector(at)
    slope, bend, fresh = space.slope(at, gradient), None, True
    values = [np.inf] * _PATIENCE
    for _ in range(_MOST_ITERATIONS):
        values.append(at.value)
        if values[-1 - _PATIENCE] - at.value < _STALLED:
            break
        if bend is None:
            bend, fresh = space.bend(at, laplace.information(at, space.entries)), True
        if not np.isfinite(slope.sum() + bend.sum()):
            break
        free = ~(((vector <= space.lower) & (slope > 0)) | ((vector >= space.upper) & (slope < 0)))
        step = np.zeros(len(vector))
        step[free] = -np.linalg.solve(bend[np.ix_(free, free)], slope[free])
        if (promised := -step @ slope / 2) < _REACHED or at.value - _SURPRISE * promised > hopeless:
            break
        step /= max(np.abs(step).max() / _LONGEST, 1)
        if not (found := _along(laplace, space, at, gradient, vector, step)):
            if fresh:
                break
            bend = None
            continue
        at, step, gradient = found[0], found[1] - vector, laplace.gradient(found[0])
        vector, change = found[1], space.slope(at, gradient) - slope
        slope, bend, fresh = slope + change, bfgs_update(bend, step, change), False
    return at, gradient


def _along(
    laplace: Laplace,
    space: _Space,
    at: Modes,
    gradient: Gradient,
    vector: np.ndarray,
    step: np.ndarray,
) -> tuple[Modes, np.ndarray] | None:
    """Return the first point along ever shorter steps that is more likely, and its vector."""
    for shortening in range(_MOST_SHORTENINGS):
        moved = np.clip(vector + step / 3**shortening, space.lower, space.upper)
        (fit, noise), change = space.point(moved, at.fit), np.zeros(at.fit.parameters.common_size)
        change[space.free] = ((moved - vector) * space.scales(at))[: len(space.free)]
        start = laplace.predicted_effects(at, fit.spreads, change)
        if (found := laplace.modes(fit, noise, start, gradient.curvature)).value < at.value:
            return found, moved
    return None
