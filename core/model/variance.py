"""The ways in which noise may grow with the value, and the one that suits a curve's residuals."""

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
    found = []
    for j, rows in enumerate(observation.measured.T):
        curve, costs = level[rows, j], dict[Growth | None, float]()
        squares = (observation.values[rows, j] - curve) ** 2 + 1e-300
        costs[None] = len(curve) / 2 * np.log(squares.sum()) - GROWTH_COST
        for growth in (growth_at(one, curve) for one in GROWTHS if j not in observation.stated):
            sd = growth.relative_sd(curve)
            costs[growth] = len(curve) / 2 * np.log(np.sum(squares / sd**2)) + np.log(sd).sum()
        found.append(QuantityNoise(min(costs, key=costs.__getitem__)))
    return NoiseStructure(tuple(found))
