"""The observation model laid out on the nodes of a mesh."""

from typing import NamedTuple

import numpy as np

from hode.core.data.record import Record
from hode.core.inference.mesh import Mesh
from hode.core.model.noise_structure import Correlation, correlated_draw
from hode.core.model.observation import ObservationModel


class NodeNoise(NamedTuple):
    """Each measurement's weight, and the persistent part of each quantity's noise.

    `share` and `persistence` have no rows unless some noise is correlated.
    """

    weight: np.ndarray  # (quantities, nodes)
    share: np.ndarray  # (quantities,): of the variance
    persistence: np.ndarray  # (quantities, nodes): from the node before
    censored: np.ndarray | None  # (quantities, nodes), with the values of `Record.censored`

    @classmethod
    def of(cls, record: Record, observation: ObservationModel, mesh: Mesh) -> "NodeNoise":
        """Return the noise of a record's measurements."""
        weight, structure = mesh.at_nodes(observation.weights, 1.0), observation.structure
        censored = None if record.censored is None else mesh.at_nodes(record.censored, 0.0)
        if not structure.correlated:
            return cls(weight, np.zeros(0), weight[:0], censored)
        assert observation.level is not None
        share, persistence = np.zeros(len(weight)), np.ones(weight.shape)
        for j, (_, correlation) in enumerate(structure.quantities):
            if correlation:
                between = persistence_of(record, j, correlation, observation.level)
                share[j], persistence[j, mesh.measured[j]] = correlation.share, between
        return cls(weight, share, persistence, censored)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return random noise, (quantities, nodes), for noise sizes of 1."""
        if not len(self.share):
            return rng.normal(size=self.weight.shape) / self.weight
        each = zip(self.share, self.persistence, strict=True)
        return np.array([correlated_draw(*one, rng) for one in each]) / self.weight


def persistence_of(
    record: Record, quantity: int, correlation: Correlation, level: np.ndarray
) -> np.ndarray:
    """Return the persistence into each measurement of a quantity; 0 for an experiment's first."""
    rows = record.measured[:, quantity]
    between = correlation.persistence(record.times[rows], level[rows, quantity])
    return np.r_[0.0, between * (np.diff(record.experiment[rows]) == 0)]
