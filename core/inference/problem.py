"""A model and its training record, ready to fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hode.core.data.points import Points
from hode.core.data.record import Record
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Expr, Name, call
from hode.core.inference import scales
from hode.core.inference.mesh import Mesh, build_mesh
from hode.core.inference.node_noise import NodeNoise
from hode.core.model import equations
from hode.core.model.equations import Conditions
from hode.core.model.noise_structure import NoiseStructure, ProcessNoise
from hode.core.model.observation import ObservationModel
from hode.core.model.parameters import Parameters, ParameterSpace
from hode.core.model.system import TIME, Model
from hode.core.solvers.compiled import padded
from hode.core.solvers.histories import Histories

# Residuals below this share of a quantity's spread count as no better than it. Without a floor,
# extra terms would win on noise-free data by fitting the rounding errors of the solvers.
NOISE_FLOOR = 1e-6
FIRST_SPREAD = 0.5  # of a random effect, in its unit: people often differ by a factor of two
_NO_SPREAD = 1e-8  # likewise: it stands for 0 where a width is needed
ADAPTIVE = 0  # in place of a count of steps: the fit is by single shooting


class Fit(NamedTuple):
    """Where a fit stands: its numbers, its states at the nodes of the mesh, and its step size."""

    parameters: Parameters
    nodes: np.ndarray  # (states, nodes)
    noise: np.ndarray  # (quantities,): the noise sizes
    sizes: np.ndarray  # (states,): typical ones
    substeps: int = 1  # in each interval of the mesh; or `ADAPTIVE`
    implicit: bool = False
    spreads: np.ndarray = np.zeros((0, 0))  # L, where the random effects have the covariance L L'

    @property
    def effect_sd(self) -> np.ndarray:
        """The standard deviation of each random effect."""
        return np.linalg.norm(self.spreads, axis=1)

    def with_law(self, numbers: Any = ()) -> "Fit":
        """Return this fit with another law's numbers, by default none."""
        return self._replace(parameters=self.parameters._replace(law=np.asarray(numbers, float)))


@dataclass(frozen=True, eq=False)
class Problem:
    """An estimation problem: a model, its measurements and their observation model."""

    model: Model
    record: Record
    observation: ObservationModel
    time_scale: float  # in which the fastest quantity moves by its standard deviation
    origin: float = 0.0  # the time that the terms of a learned law count from

    @classmethod
    def of(cls, model: Model, record: Record) -> "Problem":
        """Return the problem with the observation model that the user stated."""
        observation = ObservationModel.of(
            model.noise, record.values, record.sd, record.stated, record.censored
        )
        time_scale = scales.time_scale(replace(record, values=observation.targets))
        return cls(model, record, observation, time_scale)

    def __reduce__(self) -> tuple:
        """Return the arguments for pickling, without the cached properties."""
        return Problem, (self.model, self.record, self.observation, self.time_scale, self.origin)

    def with_noise(self, structure: NoiseStructure, level: np.ndarray) -> "Problem":
        """Return the problem with another structure of its noise, about the curve `level`."""
        return self.with_observation(self.observation.with_structure(structure, level))

    def with_observation(self, observation: ObservationModel) -> "Problem":
        """Return the problem with another model of the same measurements."""
        other = replace(self, observation=observation)
        shared = self.__dict__.keys() - other.__dict__.keys() - {"node_noise"}
        other.__dict__.update({name: self.__dict__[name] for name in shared})
        return other

    def without(self, outliers: np.ndarray) -> "Problem":
        """Return the problem with these measurements set aside, on the same nodes."""
        if (record := self.record.without(outliers)) is self.record:
            return self
        return replace(
            self, record=record, observation=replace(self.observation, values=record.values)
        )

    @cached_property
    def node_noise(self) -> NodeNoise:
        """The weights and correlations of the measurements, at the nodes."""
        return NodeNoise.of(self.record, self.observation, self.mesh)

    @property
    def clock(self) -> dict[str, Expr]:
        """The substitution that takes a learned law from its own time to the data's."""
        return {TIME: tidy(call("-", Name(TIME), self.origin))} if self.origin else {}

    @cached_property
    def space(self) -> ParameterSpace:
        """The parameter space."""
        model, names = self.model, tuple(one.name for one in self.record.experiments)
        space = ParameterSpace(model.shared, model.per_experiment, model.states, names)
        if all(estimate.guess or estimate.state for estimate in model.declared):
            return space
        at, nodes = self.nodes.conditions(model, space.guesses), self._first_nodes(space.guesses)
        sizes = scales.sizes_at_zero(model, at, nodes, self.time_scale, self.spread)
        return replace(space, sizes_at_zero=sizes)

    @cached_property
    def transformed(self) -> Record:
        """The record on the scale where its noise is additive."""
        return replace(self.record, values=self.observation.targets)

    @cached_property
    def mesh(self) -> Mesh:
        """The mesh of multiple shooting. It has no delayed boluses, which come between nodes."""
        mesh = build_mesh(self.transformed, self.time_scale)
        mesh.boluses[[dose.delayed for dose in self.model.doses]] = 0
        return mesh

    @cached_property
    def experiment_of_residuals(self) -> np.ndarray:
        """The experiment of each measurement, in the order of `whitened[mesh.measured.T]`."""
        return self.mesh.experiment[np.nonzero(self.mesh.measured.T)[0]]

    @cached_property
    def histories(self) -> Histories:
        """The histories of the model's delays."""
        return Histories.of(self.model, self.record.experiments)

    @cached_property
    def padded_mesh(self) -> Callable[[int], Mesh]:
        """The mesh for a compiled fit, as a function of how many nodes that has room for."""
        return cache(partial(padded, self.mesh, 0))

    @cached_property
    def rows(self) -> Points:
        """The points of the record's rows."""
        return Points(self.record.experiments, self.record.experiment, self.record.times)

    @cached_property
    def nodes(self) -> Points:
        """The points of the mesh's nodes."""
        return Points(self.record.experiments, self.mesh.experiment, self.mesh.time)

    @cached_property
    def spread(self) -> np.ndarray:
        """How much each observed quantity varies, on the noise's scale."""
        rows = self.transformed.values.T
        spread = scales.spread(np.where(self.record.counts[:, None] > 0, rows, 0.0))
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def noise_estimate(self) -> np.ndarray:
        """Each quantity's noise size, from the data alone."""
        quantities = range(len(self.model.observed))
        return np.array([scales.pooled_noise_estimate(self.transformed, j) for j in quantities])

    @cached_property
    def ceilings(self) -> np.ndarray:
        """Bounds on each state's size at each node: its measured value, under relative noise."""
        model = self.model
        relative = {s: j for s, j in model.measured_states.items() if model.noise[j].relative}
        return self._with_data(np.full((len(model.states), len(self.mesh.time)), np.inf), relative)

    @cached_property
    def has_negatives(self) -> bool:
        """Whether a measurement is negative, or an initial value as stated or guessed."""
        return bool(np.nanmin(self.record.values) < 0 or np.any(self.first_fit().nodes < 0))

    @property
    def independent(self) -> bool:
        """Whether the residuals of a solution are, and so give its likelihood by themselves."""
        return not (self.observation.structure.dependent or self.model.effects)

    @property
    def floor(self) -> np.ndarray:
        """The least noise size of each quantity."""
        return NOISE_FLOOR * self.spread

    def noise_level(self, fit: Fit) -> float:
        """Return the noise as a share of the spread, in the geometric mean over the quantities."""
        return float(np.exp(np.mean(np.log(self.observation.assumed_sd(fit.noise) / self.spread))))

    def process_sd(self, fit: Fit, process: ProcessNoise) -> np.ndarray:
        """Return how far process noise moves each state, at its mean size, in one unit of time."""
        return process.drift * self.noise_level(fit) * fit.sizes / np.sqrt(self.time_scale)

    def bessel_correction(self, common: int) -> float:
        """Return the noise's variance over the residuals', after fitting `common` numbers.

        In a population, it is that of the spreads, each of which is taken about a fitted centre.
        """
        if self.model.effects:
            return self.record.subject_count / (self.record.subject_count - 1)
        each = len(self.model.per_experiment) * len(self.record.experiments)
        return self.observation.bessel_correction(common + each)

    def first_fit(self, parameters: Parameters | None = None) -> Fit:
        """Return a start at the guesses, in which hidden states keep their initial values."""
        model, parameters = self.model, parameters or self.space.guesses
        nodes = self._first_nodes(parameters)
        fit = Fit(parameters, nodes, self.spread, nodes[:, 0], implicit=model.solver == "implicit")
        fit = fit._replace(sizes=self.scales_along(fit).states)
        return fit._replace(spreads=np.diag(FIRST_SPREAD * self.effect_units(fit)))

    def effect_units(self, fit: Fit) -> np.ndarray:
        """Return the natural unit of each random effect: 1, or if normal its estimate's size."""
        if not self.model.effects:
            return np.zeros(0)
        sizes = self.space.typical_sizes(fit.parameters, fit.sizes).shared
        named = dict(zip((estimate.name for estimate in self.model.shared), sizes, strict=True))
        return np.array(
            [named[e.of] if e.distribution == "normal" else 1 for e in self.model.effects]
        )

    def conditions(self, fit: Fit, points: Points | None = None) -> Conditions:
        """Return the conditions at `points`, by default the nodes."""
        return (points or self.nodes).conditions(self.model, fit.parameters)

    def typical_sizes(self, fit: Fit, law: Any = ()) -> Parameters:
        """Return the size of each fitted number, given those of the `law`.

        That of a random effect is its standard deviation.
        """
        sizes = self.space.typical_sizes(fit.parameters, fit.sizes, law)
        if not self.model.effects:
            return sizes
        widths = np.maximum(fit.effect_sd, _NO_SPREAD * self.effect_units(fit))
        return sizes._replace(per_experiment=widths[:, None] * np.ones(sizes.per_experiment.shape))

    def scales_along(self, fit: Fit) -> scales.Scales:
        """Return the typical sizes of the states and unknowns along a fit."""
        keep = self.mesh.distinct
        at = self.conditions(fit).at(keep)
        return scales.scales_along(self.model, at, fit.nodes[:, keep], self.time_scale)

    def arguments_along(self, fit: Fit) -> dict[str, np.ndarray]:
        """Return the arguments of the unknowns at the nodes of a fit."""
        return self.arguments_at(self.conditions(fit), fit.nodes)

    def arguments_at(self, at: Conditions, states: np.ndarray) -> dict[str, np.ndarray]:
        """Return the arguments of the unknowns, with the time counted from `origin`."""
        values = equations.arguments(self.model, at, states)
        arguments = dict(zip(self.model.argument_names, values, strict=True))
        return arguments | ({TIME: at.t - self.origin} if TIME in arguments else {})

    def fitted_values(self, fit: Fit) -> np.ndarray:
        """Return the observed quantities at a fit's own nodes, as (rows, quantities)."""
        formulas = equations.observe(self.model, self.conditions(fit), fit.nodes)
        return self.with_increments(formulas)[:, self.mesh.rows].T

    def standardised_residuals(self, fit: Fit) -> np.ndarray:
        """Return the residuals of a fit's own nodes in standard deviations, (rows, quantities)."""
        residuals = self.observation.residuals(self.fitted_values(fit).T)
        return residuals.T / self.observation.assumed_sd(fit.noise)

    def with_increments(self, formulas: np.ndarray) -> np.ndarray:
        """Return the observed quantities from their formulas, both (quantities, ..., nodes)."""
        observed = formulas.copy()
        for j, since in zip(self.model.incremental, self.mesh.since, strict=True):
            observed[j] -= formulas[j][..., since]
        return observed

    def _first_nodes(self, parameters: Parameters) -> np.ndarray:
        """Return the measured states as interpolated, and the hidden ones at their start."""
        at = self.nodes.conditions(self.model, parameters)
        return self._with_data(equations.initial_state(self.model, at), self.model.measured_states)

    def _with_data(self, nodes: np.ndarray, quantities: Mapping[int, int]) -> np.ndarray:
        """Overwrite the rows of some states with their interpolated measurements."""
        edges = [*np.flatnonzero(self.mesh.restart), len(self.mesh.time)]
        for one, within in zip(self.record, map(slice, edges, edges[1:]), strict=True):
            for state, quantity in quantities.items():
                if one.counts[quantity]:
                    nodes[state, within] = np.interp(self.mesh.time[within], *one.series(quantity))
        return nodes
