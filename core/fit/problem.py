"""A model and its training record, ready to fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hode.core.config.model import Model
from hode.core.data.points import Points
from hode.core.data.record import Record
from hode.core.dynamics import system
from hode.core.dynamics.system import Setting
from hode.core.fit import scales
from hode.core.fit.mesh import Mesh, build_mesh

# Residuals below this share of a quantity's spread count as no better than it. Without a floor,
# extra terms would win on noise-free data by fitting the rounding errors of the solvers.
NOISE_FLOOR = 1e-6


class Fit(NamedTuple):
    """Where a fit stands. `theta` is the model's estimates followed by the law's weights."""

    theta: np.ndarray
    nodes: np.ndarray  # (states, nodes)
    noise: np.ndarray  # (quantities,)
    sizes: np.ndarray  # (states,)
    own: np.ndarray = np.zeros((0, 1))  # (model.own, experiments)
    substeps: int = 1
    implicit: bool = False

    @property
    def flat(self) -> np.ndarray:
        """Every fitted number."""
        return np.concatenate([self.theta, self.own.ravel()])

    def with_flat(self, flat: np.ndarray) -> "Fit":
        size = len(self.theta)
        return self._replace(theta=flat[:size], own=flat[size:].reshape(self.own.shape))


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
    def rows(self) -> Points:
        return Points(self.record.experiments, self.record.experiment, self.record.times)

    @cached_property
    def nodes(self) -> Points:
        return Points(self.record.experiments, self.mesh.experiment, self.mesh.time)

    @cached_property
    def spread(self) -> np.ndarray:
        """Of each observed quantity, on the noise's scale."""
        rows = self.transformed.values.T
        spread = scales.spread(np.where(self.record.counts[:, None] > 0, rows, 0.0))
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def roughness(self) -> np.ndarray:
        quantities = range(len(self.model.observed))
        return np.array([scales.noise_guess(self.transformed, j) for j in quantities])

    @cached_property
    def ceilings(self) -> np.ndarray:
        """(states, nodes): under relative noise, a state's size is at most its measured value."""
        ceilings = np.full((len(self.model.states), len(self.mesh.time)), np.inf)
        return self._with_data(ceilings) if self.model.noise == "lognormal" else ceilings

    @cached_property
    def has_negatives(self) -> bool:
        """Among the measurements, or the initial values as given or guessed."""
        return bool(np.nanmin(self.record.values) < 0 or np.any(self.first_fit().nodes < 0))

    @property
    def floor(self) -> np.ndarray:
        return NOISE_FLOOR * self.spread

    @property
    def guesses(self) -> np.ndarray:
        """Of the shared estimates, then of each experiment's own, as `Fit.flat` has them."""
        return self.for_each([estimate.guess for estimate in self.model.estimated])

    def for_each(self, values: Any, weights: Any = ()) -> np.ndarray:
        """A value for each of `model.estimated` and for each weight, as `Fit.flat` has them."""
        shared, own = np.split(np.asarray(values, float), [len(self.model.estimates)])
        return np.concatenate([shared, weights, np.repeat(own, len(self.record.experiments))])

    def inflation(self, numbers: int) -> float:
        """How many times larger the noise's variance is than that of the residuals."""
        count, own = self.record.counts.sum(), len(self.model.own) * len(self.record.experiments)
        stated = len(self.record.stated) == len(self.model.observed)
        return 1.0 if stated else float(count / max(count - numbers - own, 1))

    def first_fit(self, values: np.ndarray | None = None) -> Fit:
        """Measured states follow their data, and hidden ones stay at their initial values."""
        model, values = self.model, self.guesses if values is None else values
        theta, own = np.split(values, [len(model.estimates)])
        own = own.reshape(len(model.own), len(self.record.experiments))
        nodes = self._with_data(
            system.initial_state(model, system.setting(model, self.mesh, theta, own))
        )
        fit = Fit(theta, nodes, self.spread, nodes[:, 0], own, implicit=model.solver == "implicit")
        return fit._replace(sizes=self.scales_along(fit).states)

    def setting(self, fit: Fit, places: Any = None) -> Setting:
        """At the nodes by default."""
        return system.setting(self.model, places or self.mesh, fit.theta, fit.own)

    def scales_along(self, fit: Fit) -> scales.Scales:
        keep = self.mesh.distinct
        at = self.setting(fit).at(keep)
        return scales.scales_along(self.model, at, fit.nodes[:, keep], self.time_scale)

    def arguments_along(self, fit: Fit) -> dict[str, np.ndarray]:
        values = system.arguments(self.model, self.setting(fit), fit.nodes)
        return dict(zip(self.model.argument_names, values, strict=True))

    def _with_data(self, nodes: np.ndarray) -> np.ndarray:
        edges = [*np.flatnonzero(self.mesh.restart), len(self.mesh.time)]
        for own, within in zip(self.record, map(slice, edges, edges[1:]), strict=True):
            for state, quantity in self.model.measured_states.items():
                if own.counts[quantity]:
                    nodes[state, within] = np.interp(self.mesh.time[within], *own.series(quantity))
        return nodes
