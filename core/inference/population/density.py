"""The probability of each measurement given its prediction, with the noise as numbers to fit.

Noise that grows is taken at each subject's own prediction, which is the "interaction" of FOCE.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from hode.core.inference.problem import Fit, Problem
from hode.core.model.censoring import hazard
from hode.core.model.counts import DISPERSIONS, least_cost
from hode.core.model.noise_structure import Growth, NoiseStructure, QuantityNoise
from hode.core.model.observation import ObservationModel

_STEP = 1e-3  # of a standard deviation, for differences in the prediction
_LEAST_PART = 1e-4  # of the noise, for its constant part or its growing one


class Costs(NamedTuple):
    """Minus the log probability of each measurement, with its derivatives by the prediction."""

    value: np.ndarray
    slope: np.ndarray
    bend: np.ndarray
    information: np.ndarray  # the expected bend; for a censored value, that at a fixed noise
    information_slope: np.ndarray


class _Quantity:
    """The measurements of one quantity. Its numbers are logarithms.

    They are a standard deviation; or its constant and its growing part; or a dispersion; or none.
    """

    def __init__(self, problem: Problem, j: int, size: float) -> None:
        self.observation = observation = problem.observation
        self.j, self.kind, rows = j, observation.noise[j], observation.measured[:, j]
        self.target, self.sides = observation.targets[rows, j], problem.record.sides[rows, j]
        self.growth = observation.structure.quantities[j].growth
        self.stated = j in observation.stated
        self.floor_is_free = bool(self.growth) and len(self.kind.floors) != 1
        self.relative, self.constants = np.ones(rows.sum()), np.zeros(rows.sum())
        self.constants[self.sides == 0] = observation.constants(j)
        factor, least = np.array([size, problem.floor[j]]) / observation.typical_sd[j]
        if self.stated:
            assert observation.relative_sd is not None
            self.relative, self.growth = observation.relative_sd[rows, j], None
            estimated = [observation.dispersion[j]], [DISPERSIONS[0]]
            start, lower = estimated if self.kind.dispersed else ([], [])
        elif self.growth and self.floor_is_free:
            start = [factor, factor * self.growth.floor**self.growth.power]
            lower = [_LEAST_PART * factor, max(_LEAST_PART * size, problem.floor[j])]
        else:
            start, lower = [factor], [least]
        self.start, self.lower = np.log(np.maximum(start, lower)), np.log(lower)

    def noise(self, numbers: np.ndarray) -> tuple[float, Growth | None, float]:
        """Return the factor of the standard deviation, its growth, and the dispersion."""
        sizes, growth = np.exp(numbers), self.growth
        dispersion = sizes[0] if self.kind.dispersed else self.observation.dispersion[self.j]
        if growth and self.floor_is_free:
            growth = growth._replace(floor=float((sizes[1] / sizes[0]) ** (1 / growth.power)))
        return 1.0 if self.stated else sizes[0], growth, dispersion

    def sd(self, predicted: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the standard deviations on the noise's scale."""
        factor, growth, _ = self.noise(numbers)
        return factor * (growth.relative_sd(predicted) if growth else self.relative)

    def in_units(self, predicted: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the standard deviations in the data's units."""
        if self.kind.counted:
            return np.sqrt(np.abs(predicted) + self.noise(numbers)[2] * predicted**2 + 1e-12)
        return self.sd(predicted, numbers) * (np.abs(self.kind.unit(predicted)) + 1e-100)

    def cost(self, predicted: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return minus the log probabilities, and the information on the predictions."""
        (_, growth, dispersion), sd = self.noise(numbers), self.sd(predicted, numbers)
        misses = self.kind.miss(predicted, self.target, self.sides, dispersion) / sd
        values, information = misses**2 / 2 + np.log(sd), self.in_units(predicted, numbers) ** -2.0
        if growth:
            of_noise = 2 * (growth.power * predicted / (growth.floor**2 + predicted**2)) ** 2
            information += np.where(self.sides == 0, of_noise, 0.0)
        if (limits := self.sides != 0).any():
            margins = (misses * self.sides)[..., limits]
            values[..., limits], rate = -log_ndtr(-margins), hazard(margins)
            information[..., limits] *= np.clip(rate * (rate - margins), 0, 1)
        return values, information

    def constant(self, numbers: np.ndarray) -> np.ndarray:
        """Return the rest of the costs, which no prediction changes."""
        if not self.kind.dispersed:
            return self.constants
        counts = np.round((self.target / 2) ** 2)
        return np.where(self.sides == 0, least_cost(counts, self.noise(numbers)[2]), 0.0)


class Density:
    """The costs of all measurements, in the order of `Problem.experiment_of_residuals`."""

    def __init__(self, problem: Problem, fit: Fit) -> None:
        self._problem, quantity = problem, np.nonzero(problem.mesh.measured.T)[1]
        self._parts = [_Quantity(problem, j, size) for j, size in enumerate(fit.noise)]
        self._rows = [np.flatnonzero(quantity == j) for j in range(len(fit.noise))]
        self._cuts = np.cumsum([len(part.start) for part in self._parts])[:-1]
        self.start = np.concatenate([part.start for part in self._parts])
        self.lower = np.concatenate([part.lower for part in self._parts])
        self.exact = problem.observation.exact[problem.observation.measured]

    @np.errstate(all="ignore")
    def __call__(self, predicted: np.ndarray, numbers: np.ndarray) -> Costs:
        """Return the costs of some predictions, under noise with these numbers."""
        table = np.empty((len(Costs._fields), len(predicted)))
        each = np.split(numbers, self._cuts)
        for part, rows, own in zip(self._parts, self._rows, each, strict=True):
            step = _STEP * part.in_units(at := predicted[rows], own)
            step = np.minimum(step, _STEP * np.abs(at) + 1e-12) if part.kind.counted else step
            (low, value, high), information = part.cost(at + np.outer([-1, 0, 1], step), own)
            table[:, rows] = Costs(
                value + part.constant(own),
                (high - low) / (2 * step),
                (high + low - 2 * value) / step**2,
                information[1],
                (information[2] - information[0]) / (2 * step),
            )
        return Costs(*table)

    def fitted(self, level: np.ndarray, numbers: np.ndarray) -> tuple[ObservationModel, np.ndarray]:
        """Return the observation model about a curve, (rows, quantities), and its noise sizes."""
        pairs = zip(self._parts, np.split(numbers, self._cuts), strict=True)
        factors, growths, dispersions = zip(*(part.noise(own) for part, own in pairs), strict=True)
        structure = NoiseStructure(tuple(map(QuantityNoise, growths)))
        observation = self._problem.observation.with_structure(structure, level)
        observation = replace(observation, dispersion=np.array(dispersions))
        return observation, np.array(factors) * observation.typical_sd
