"""A model and its training record, ready to fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hode.core.config.model import Model
from hode.core.data.record import Record
from hode.core.dynamics import system
from hode.core.fit import scales
from hode.core.fit.mesh import Mesh, build_mesh

# Residuals below this share of a quantity's spread count as no better than it. Without a floor,
# extra terms would win on noise-free data by fitting the rounding errors of the solvers.
NOISE_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    record: Record

    @cached_property
    def transformed(self) -> Record:
        """The record on the scale where its noise is additive."""
        if self.model.noise == "lognormal":
            return replace(self.record, values=np.log(self.record.values))
        return self.record

    @cached_property
    def time_scale(self) -> float:
        return scales.time_scale(self.transformed)

    @cached_property
    def mesh(self) -> Mesh:
        return build_mesh(self.transformed, self.time_scale)

    @cached_property
    def spread(self) -> np.ndarray:
        """Of each observed quantity, on the noise's scale."""
        spread = scales.spread(self.transformed.values.T)
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def roughness(self) -> np.ndarray:
        series = map(self.transformed.series, range(len(self.model.observed)))
        return np.array([scales.roughness(*one) for one in series])

    @cached_property
    def has_negatives(self) -> bool:
        """Among the measurements, or the initial values as given or guessed."""
        return bool(np.nanmin(self.record.values) < 0 or np.any(self.first_nodes(self.guesses) < 0))

    @property
    def floor(self) -> np.ndarray:
        return NOISE_FLOOR * self.spread

    @property
    def guesses(self) -> np.ndarray:
        return np.array([estimate.guess for estimate in self.model.estimates])

    def first_nodes(self, estimates: np.ndarray) -> np.ndarray:
        """Measured states follow their data, and hidden ones stay at their initial values."""
        nodes = system.initial_state(self.model, estimates, self.mesh.time).astype(float)
        for state, quantity in self.model.measured_states.items():
            nodes[state] = np.interp(self.mesh.time, *self.record.series(quantity))
        return nodes

    def scales_along(self, estimates: np.ndarray, nodes: np.ndarray) -> scales.Scales:
        keep = self.mesh.distinct
        time = self.mesh.time[keep]
        return scales.scales_along(self.model, estimates, time, nodes[:, keep], self.time_scale)

    def arguments_along(self, estimates: np.ndarray, nodes: np.ndarray) -> dict[str, np.ndarray]:
        values = system.arguments(self.model, estimates, self.mesh.time, nodes)
        return dict(zip(self.model.argument_names, values, strict=True))
