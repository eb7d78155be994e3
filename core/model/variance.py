"""The ways in which noise may grow with the value, and the one that suits a curve's residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hode.core.model.noise_structure import Growth, NoiseStructure, QuantityNoise
from hode.core.model.observation import ObservationModel

# The floor, as a share of the typical value, and the power.
GROWTHS = (
    *(Growth(floor, 1.0) for floor in (1.0, 0.4, 0.15, 0.05, 0.015, 0.004, 0.001)),
    *(Growth(floor, 0.5) for floor in (0.3, 0.03, 0.003)),
)
GROWTH_COST = 2.5  # nats: minus the log prior odds of the best of those against a constant size


def growth_at(relative: Growth, level: np.ndarray) -> Growth:
    """Return one of `GROWTHS` in the units of a quantity with these values."""
    return relative._replace(floor=relative.floor * (float(np.sqrt(np.nanmean(level**2))) or 1.0))


def growth_of_residuals(observation: ObservationModel, level: np.ndarray) -> NoiseStructure:
    """Return each quantity's most probable growth about a curve, (rows, quantities)."""
    options = dict.fromkeys(GROWTHS, GROWTH_COST) | {None: 0.0}
    each = (_best(observation, level, j, options) for j in range(len(observation.noise)))
    return NoiseStructure(tuple(each))


def named_structure(observation: ObservationModel, level: np.ndarray) -> NoiseStructure:
    """Return independent noise that grows only where its named kind says so."""
    each = (
        _best(observation, level, j, {Growth(floor, 1.0): 0.0 for floor in kind.floors})
        for j, kind in enumerate(observation.noise)
    )
    return NoiseStructure(tuple(each))


def _best(
    observation: ObservationModel, level: np.ndarray, j: int, options: Mapping[Any, float]
) -> QuantityNoise:
    """Return the most probable of some growths for one quantity. Each comes with its prior cost."""
    if j in observation.stated or not options:
        return QuantityNoise()
    rows = observation.exact[:, j]
    curve, costs = level[rows, j], {}
    squares = (observation.values[rows, j] - curve) ** 2 + 1e-300
    for option, cost in options.items():
        growth = option and growth_at(option, curve)
        sd = growth.relative_sd(curve) if growth else np.ones(len(curve))
        costs[growth] = cost + len(curve) / 2 * np.log(np.sum(squares / sd**2)) + np.log(sd).sum()
    return QuantityNoise(min(costs, key=costs.__getitem__))
